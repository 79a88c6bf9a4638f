"""One group at one size: its connections, its timed and checked cases, and their results."""

from __future__ import annotations

import math
import re
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.data import File
from harness.report import M, Report, Row, Target, progress, short

# Plain SQLite at its best: a cache larger than the data, mmap, and temporary b-trees in memory.
TUNING = """
    PRAGMA {schema}.cache_size = -16000000;
    PRAGMA {schema}.mmap_size = 17179869184;
    PRAGMA temp_store = MEMORY;
"""

# Cases quicker than this are repeated until they have taken it, for a steady median.
SHORTEST_SECONDS = 0.05


@dataclass(frozen=True)
class Options:
    extension: Path
    driver: Path
    command: Path
    package: Path
    shell: list[str]
    data: Path
    devices: list[str]
    duckdb: bool
    sqlite: bool
    repeats: int
    seconds: float
    sqlite_rows: int
    cutoff: int
    indexes: bool
    statements: list[str]

    def share(self, rows: int) -> int:
        """The power of ten by which plain SQLite's rows are cut."""
        share = 1
        while rows // share > self.sqlite_rows:
            share *= 10
        return share

    def wants(self, statement: str) -> bool:
        """Whether --statements lets one of this name run."""
        starts = [re.escape(start) + r"\b" for start in self.statements]
        return bool(re.match("|".join(starts), statement))


@dataclass(frozen=True)
class Group:
    """`run` measures one size, reading `files`. The sizes are the defaults, by machine."""

    run: Callable[[Session], None]
    files: Callable[[Options, int], Sequence[File]]
    cpu_sizes: Sequence[int]
    gpu_sizes: Sequence[int]
    sqlite_rows: int = 4 * M  # The default for the option of that name.
    cached: bool = False  # Whether cache_limit has its default. If not, it is 0.
    rows_per_scale: int = 0  # If set, --group takes scale factors in place of rows.
    lacks: Callable[[], str] = str  # Names what it needs that is not installed.


class Database(sqlite3.Connection):
    def one(self, sql: str, *parameters: object) -> Any:
        """The first value of the first row, with the statement run to its end."""
        return self.execute(sql, parameters).fetchall()[0][0]

    def stat(self, column: str, name: str = "known") -> Any:
        return self.one(f"SELECT {column} FROM gpumap_stats WHERE name = ?", name)

    def path_taken(self, name: str = "known") -> str:
        """Where and how the map's last call ran."""
        facts = [self.stat(column, name) for column in ("device", "last_reader", "last_note")]
        return ", ".join(filter(None, facts))

    def unload(self) -> None:
        """The next call builds the map, provided that no other open connection shares it."""
        self.one("SELECT gpumap_unload('known')")

    def load(self) -> Any:
        return self.one("SELECT gpumap_load('known')")

    def reload(self) -> None:
        self.unload()
        self.load()


def quote(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def peak_megabytes(process: int | str = "self") -> float:
    """Unlike getrusage's, this peak leaves out the process that started that one."""
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]
    return int(kilobytes) * 1024 / 1e6


def check(answer: object, expected: object) -> None:
    if answer != expected:
        raise ValueError(f"wrong answer: {answer!r}, not {expected!r}")


def output(command: Sequence[str], script: str = "") -> str:
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr.strip()}")
    return done.stdout.strip()


def run_shell(options: Options, path: Path | str, script: str) -> str:
    """What a new, read-only sqlite3 shell prints for a script."""
    flags = ["-batch", "-bail", "-readonly", "-init", "/dev/null"]
    return output([*options.shell, *flags, str(path)], script)


class Session:
    """Times are in milliseconds. A failed case gives NaN, and so drops the ratios made from it.

    An engine is `sqlite`, `duckdb`, or gpumap's device: `cpu`, `gpu` or `auto`.
    """

    def __init__(self, options: Options, report: Report, group: str, rows: int) -> None:
        self.options = options
        self.report = report
        self.group = group
        self.rows = rows
        self.share = options.share(rows)
        self.devices = options.devices
        self.back_ends = [device for device in self.devices if device != "auto"] or ["auto"]
        self.failed = False

    def path(self, file: File | Path) -> Path:
        return file if isinstance(file, Path) else self.options.data / file.name

    def uri(self, file: File | Path) -> str:
        """Generated files are kept for later runs, so only a scratch file may be written."""
        return f"{self.path(file).as_uri()}?mode={'rw' if isinstance(file, Path) else 'ro'}"

    def preamble(self, engine: str, attached: dict[str, File], tuned: bool) -> str:
        sql = "".join(f"ATTACH {quote(self.path(f))} AS {name};\n" for name, f in attached.items())
        if engine != "sqlite":
            sql += f"SELECT gpumap_config('device', '{engine}');\n"
        if engine == "sqlite" or tuned:
            sql += "".join(TUNING.format(schema=name) for name in ("main", *attached))
        return sql

    @contextmanager
    def attempt(self, case: str, engine: str) -> Iterator[None]:
        """Report whatever goes wrong inside, and go on after it."""
        try:
            yield
        except Exception as error:
            self.failed = True
            note = " ".join(f"{type(error).__name__}: {error}".split())
            self.report.add(Row(self.group, self.rows, case, engine, target="FAILED", note=note))

    @contextmanager
    def connect(
        self, engine: str, main: File | Path, *, tuned: bool = False, **attached: File
    ) -> Iterator[Database]:
        """A connection in autocommit mode. gpumap gets SQLite's defaults unless `tuned`."""
        db = sqlite3.connect(
            self.uri(main),
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            factory=Database,
        )
        with closing(db):
            if engine != "sqlite":
                db.enable_load_extension(True)
                db.load_extension(str(self.options.extension))
            db.executescript(self.preamble(engine, attached, tuned))
            yield db

    def shell(self, engine: str, sql: str, main: File | Path, **attached: File) -> int:
        """Set up a new shell as `connect` would, and return the last number that it prints."""
        load = "" if engine == "sqlite" else f'.load "{self.options.extension}"\n'
        script = f"{load}{self.preamble(engine, attached, tuned=False)}{sql};\n"
        return int(run_shell(self.options, self.path(main), script).splitlines()[-1])

    def samples(self, case: str, engine: str, measure: Callable[[], float]) -> list[float]:
        """Repeat a measurement, within the limits on runs and time."""
        progress(f"{self.group} {short(self.rows)}: {case}, {engine}")
        started, values = time.perf_counter(), [measure()]
        while (spent := time.perf_counter() - started) < self.options.seconds and (
            len(values) < self.options.repeats or spent < SHORTEST_SECONDS
        ):
            values.append(measure())
        return values

    def time(
        self,
        case: str,
        engine: str,
        action: Callable[[], object],
        expected: object,
        *targets: Target,
        before: Callable[[], object] | None = None,
        note: Callable[[], str] = str,
        scaled_by: int = 1,
        scale: Callable[[float], float] | None = None,
        once: bool = False,
    ) -> float:
        """Report and return the median time of `action`, whose every answer must be `expected`.

        `before` runs untimed ahead of each run. The other options are `median`'s.
        """

        def measure() -> float:
            if before:
                before()
            started = time.perf_counter()
            answer = action()
            seconds = time.perf_counter() - started
            check(answer, expected)
            return seconds * 1e3

        return self.median(
            case, engine, measure, *targets, note=note, scaled_by=scaled_by, scale=scale, once=once
        )

    def median(
        self,
        case: str,
        engine: str,
        measure: Callable[[], float],
        *targets: Target,
        note: Callable[[], str] = str,
        scaled_by: int = 1,
        scale: Callable[[float], float] | None = None,
        once: bool = False,
    ) -> float:
        """Report and return the median of the times that `measure` gives.

        If it covers only 1/`scaled_by` of the rows, its time is multiplied by that, or else passed
        through `scale`.
        """
        with self.attempt(case, engine):
            values = [measure()] if once else self.samples(case, engine, measure)
            ms = statistics.median(values)
            ms = scale(ms) if scale else ms * scaled_by
            self.add(
                case, engine, ms, "ms", *targets, runs=len(values), scaled_by=scaled_by, note=note()
            )
            return ms
        return math.nan

    def add(
        self,
        case: str,
        engine: str,
        value: float,
        unit: str,
        *targets: Target,
        runs: int | None = None,
        scaled_by: int = 1,
        note: str = "",
    ) -> None:
        """Report a figure, beside the target that applies to it."""
        if math.isnan(value):
            return
        verdicts = [each.verdict(value) for each in targets if each.applies(engine, self.rows)]
        where = (self.group, self.rows, case, engine)
        value = float(f"{value:.6g}")
        self.report.add(Row(*where, value, unit, runs, ", ".join(verdicts), scaled_by, note))

    def ratio(self, case: str, engine: str, value: float, *targets: Target) -> None:
        """Report a ratio that belongs to the rows above it."""
        self.add(case, engine, value, "x", *targets)
