"""The files that benchmarks read: what each holds, and making those that are missing.

A file is reused by its name, so a change to what it holds needs a new name.
"""

from __future__ import annotations

import fcntl
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness import dbgen
from harness.report import M, progress, short

BENCH = Path(__file__).resolve().parents[1]
APPLICATIONS_SCRIPT = Path(__file__).with_name("applications.py")
DUCK_SCRIPT = Path(__file__).with_name("duck.py")
STAR_SCRIPT = Path(__file__).with_name("star.py")
STORE_SCRIPT = Path(__file__).with_name("store.py")
TPCH_SCRIPT = Path(__file__).with_name("dbgen.py")

# Nearly the rows of TPC-H's lineitem, and of the Star Schema Benchmark's lineorder.
SCALE_1, SCALE_10 = 6 * M, 60 * M

Form = Literal["indexed", "unindexed", "duckdb"]


@dataclass(frozen=True)
class Tools:
    generator: Path
    star: Path
    shell: list[str]


@dataclass(frozen=True)
class Keys:
    """keys(id): distinct keys, as the primary key. See generate.c."""

    rows: int
    spelling: str = "integer"

    @property
    def name(self) -> str:
        return f"keys-{self.spelling}-{short(self.rows)}.db"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [str(tools.generator), str(path), "keys", self.spelling, str(self.rows)]


@dataclass(frozen=True)
class Events:
    """events(user_id, amount): keys in random order, with a miss in each `miss_every` rows."""

    rows: int
    keys: int
    miss_every: int
    spelling: str = "integer"

    @property
    def name(self) -> str:
        spelling = "upper" if self.spelling == "HEX" else self.spelling
        return f"events-{spelling}-{short(self.rows)}-{short(self.keys)}-{self.miss_every}.db"

    def command(self, tools: Tools, path: Path) -> list[str]:
        numbers = (self.rows, self.keys, self.miss_every)
        return [str(tools.generator), str(path), "events", self.spelling, *map(str, numbers)]


@dataclass(frozen=True)
class Duck:
    """Both tables of `pair(rows, spelling)` in one DuckDB file."""

    rows: int
    spelling: str = "integer"

    @property
    def name(self) -> str:
        return f"pair-{self.spelling}-{short(self.rows)}.duckdb"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [sys.executable, str(DUCK_SCRIPT), "make", str(path), self.spelling, str(self.rows)]


@dataclass(frozen=True)
class Shop:
    """One of the shop's tables, or the answers to its statements. See generate.c."""

    rows: int
    part: str

    @property
    def name(self) -> str:
        return f"shop-skewed-{self.part}-{short(self.rows)}.db"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [str(tools.generator), str(path), "shop", self.part, str(self.rows)]


@dataclass(frozen=True)
class DuckShop:
    """The shop's tables in one DuckDB file."""

    rows: int

    @property
    def name(self) -> str:
        return f"shop-skewed-{short(self.rows)}.duckdb"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [sys.executable, str(DUCK_SCRIPT), "shop", str(path), str(self.rows)]


@dataclass(frozen=True)
class Store:
    """An application's tables, with `rows` sales. See store.py."""

    rows: int

    @property
    def name(self) -> str:
        return f"store-{short(self.rows)}.db"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [sys.executable, str(STORE_SCRIPT), str(path), str(self.rows)]


@dataclass(frozen=True)
class Application:
    """Another application's tables, of which the largest has `rows`. See applications.py."""

    rows: int
    which: str

    @property
    def name(self) -> str:
        return f"{self.which}-{short(self.rows)}.db"

    def command(self, tools: Tools, path: Path) -> list[str]:
        return [sys.executable, str(APPLICATIONS_SCRIPT), str(path), self.which, str(self.rows)]


def ending(form: Form) -> str:
    return ".duckdb" if form == "duckdb" else f"-{form}.db"


@dataclass(frozen=True)
class Tpch:
    """Some of TPC-H's tables, at the scale where lineitem has about `rows`. See dbgen.py."""

    rows: int
    tables: tuple[str, ...]
    form: Form

    @property
    def name(self) -> str:
        tables = "all" if set(self.tables) == set(dbgen.TABLES) else "-".join(self.tables)
        return f"tpch-{short(self.rows)}-{tables}{ending(self.form)}"

    def command(self, tools: Tools, path: Path) -> list[str]:
        what = (self.form, str(self.rows / SCALE_1), shlex.join(tools.shell), *self.tables)
        return [sys.executable, str(TPCH_SCRIPT), str(path), *what]


@dataclass(frozen=True)
class Star:
    """The Star Schema Benchmark, at the scale where lineorder has about `rows`. See star.py."""

    rows: int
    form: Form

    @property
    def name(self) -> str:
        return f"ssb-{short(self.rows)}{ending(self.form)}"

    def command(self, tools: Tools, path: Path) -> list[str]:
        what = (self.form, str(self.rows / SCALE_1), str(tools.star))
        return [sys.executable, str(STAR_SCRIPT), str(path), *what]


File = Keys | Events | Duck | Shop | DuckShop | Store | Application | Tpch | Star


def pair(rows: int, spelling: str = "integer") -> tuple[Keys, Events]:
    """The main job: as many events as keys, and exactly half of them match."""
    return Keys(rows, spelling), Events(rows, rows, 2, spelling)


def make(file: File, folder: Path, tools: Tools) -> bool:
    """Make a file unless it exists. Waits if another run is making it."""
    path = folder / file.name
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists():
            return True
        started = time.perf_counter()
        partial = Path(f"{path}.partial")
        partial.unlink(missing_ok=True)
        # The scripts import the harness.
        search = os.pathsep.join(filter(None, (str(BENCH), os.environ.get("PYTHONPATH"))))
        environment = {**os.environ, "PYTHONPATH": search}
        if subprocess.run(file.command(tools, partial), env=environment, check=False).returncode:
            progress(f"could not make {file.name}")
            return False
        partial.rename(path)
    seconds = time.perf_counter() - started
    progress(f"made {file.name}: {path.stat().st_size / 1e6:,.0f} MB in {seconds:.1f} s")
    return True


def make_all(files: Iterable[File], folder: Path, tools: Tools) -> bool:
    """Make files side by side, the largest first. Returns whether all now exist."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = {file for file in files if not (folder / file.name).exists()}
    if missing:
        progress(f"making {len(missing)} files in {folder}")
    ordered = sorted(missing, key=lambda file: (-file.rows, file.name))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda file: make(file, folder, tools), ordered)))


def evict(paths: Iterable[Path]) -> None:
    """Drop files from the page cache, which lets go only of pages that are written."""
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
