"""Loads the tables of TPC-H, as tpchgen-cli makes them, into a SQLite or a DuckDB file.

    dbgen.py FILE indexed|unindexed|duckdb SCALE SHELL TABLE...

The schema is derived from the TPC-H specification, of the Transaction Processing Performance
Council. Decimals are REAL or DOUBLE. Dates are ISO text in SQLite, and DATE in DuckDB.
"""

from __future__ import annotations

import importlib
import importlib.metadata
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

PROGRAM = "tpchgen-cli"
CORES = len(os.sched_getaffinity(0))

SQLITE_TYPES = {"integer": "INTEGER", "decimal": "REAL", "date": "TEXT", "text": "TEXT"}
DUCK_TYPES = {"integer": "INTEGER", "decimal": "DOUBLE", "date": "DATE", "text": "VARCHAR"}


@dataclass(frozen=True)
class Table:
    prefix: str
    columns: str  # Each is a name without the prefix, then a colon and a type unless it is text.
    key: str
    index: str = ""
    is_large: bool = (
        False  # Whether loading it in parts repays the second that each takes to start.
    )

    @property
    def has_compound_key(self) -> bool:
        return "," in self.key

    def definition(self, types: dict[str, str], keyed: bool) -> str:
        columns = [each.partition(":") for each in self.columns.split()]
        parts = [
            f"{self.prefix}_{name} {types[kind or 'text']} NOT NULL" for name, _, kind in columns
        ]
        return ", ".join([*parts, f"PRIMARY KEY ({self.key})"] if keyed else parts)


TABLES = {
    "region": Table("r", "regionkey:integer name comment", "r_regionkey"),
    "nation": Table("n", "nationkey:integer name regionkey:integer comment", "n_nationkey"),
    "supplier": Table(
        "s",
        "suppkey:integer name address nationkey:integer phone acctbal:decimal comment",
        "s_suppkey",
    ),
    "customer": Table(
        "c",
        "custkey:integer name address nationkey:integer phone acctbal:decimal mktsegment comment",
        "c_custkey",
    ),
    "part": Table(
        "p",
        "partkey:integer name mfgr brand type size:integer container retailprice:decimal comment",
        "p_partkey",
    ),
    "partsupp": Table(
        "ps",
        "partkey:integer suppkey:integer availqty:integer supplycost:decimal comment",
        "ps_partkey, ps_suppkey",
        is_large=True,
    ),
    "orders": Table(
        "o",
        "orderkey:integer custkey:integer orderstatus totalprice:decimal orderdate:date"
        " orderpriority clerk shippriority:integer comment",
        "o_orderkey",
        index="o_custkey",
        is_large=True,
    ),
    "lineitem": Table(
        "l",
        "orderkey:integer partkey:integer suppkey:integer linenumber:integer quantity:decimal"
        " extendedprice:decimal discount:decimal tax:decimal returnflag linestatus shipdate:date"
        " commitdate:date receiptdate:date shipinstruct shipmode comment",
        "l_orderkey, l_linenumber",
        index="l_partkey, l_suppkey",
        is_large=True,
    ),
}


def find_program() -> str | None:
    """It is on the PATH, or in the bin folder of wherever pip put it for this Python."""
    folders = [*os.get_exec_path(), str(Path(sys.executable).parent)]
    with suppress(importlib.metadata.PackageNotFoundError):
        folders.append(str(importlib.metadata.distribution(PROGRAM).locate_file("bin")))
    return shutil.which(PROGRAM, path=os.pathsep.join(folders))


def generating(form: str, scale: str, name: str) -> list[str]:
    program = find_program()
    if not program:
        sys.exit(f"TPC-H's data needs {PROGRAM}: pip install {PROGRAM}")
    return [program, form, "--quiet", "--scale-factor", scale, "--tables", name]


def creating(name: str, keyed: bool) -> str:
    return f"CREATE TABLE {name}({TABLES[name].definition(SQLITE_TYPES, keyed)})"


def import_part(shell: Sequence[str], source: Sequence[str], name: str, path: Path) -> Path:
    """Pipes CSV into a shell, which fills a file of its own."""
    commands = [
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF",
        creating(name, keyed=not TABLES[name].has_compound_key),
        f".import --csv --skip 1 /dev/stdin {name}",
    ]
    command = [*shell, "-batch", "-bail", "-init", "/dev/null", str(path), *commands]
    with subprocess.Popen(source, stdout=subprocess.PIPE) as writer:
        subprocess.run(command, stdin=writer.stdout, stdout=subprocess.DEVNULL, check=True)
    if writer.returncode:
        raise subprocess.CalledProcessError(writer.returncode, source)
    return path


def import_table(
    db: sqlite3.Connection, shell: Sequence[str], scale: str, name: str, folder: Path
) -> None:
    """SQLite appends the parts' records without decoding them, provided that there is no index."""
    count = CORES if TABLES[name].is_large else 1

    def make_part(part: int) -> Path:
        source = [*generating("csv", scale, name), "--stdout", "--num-threads", "1"]
        source += ["--parts", str(count), "--part", str(part)]
        return import_part(shell, source, name, folder / f"{name}-{part}.db")

    db.execute(creating(name, keyed=not TABLES[name].has_compound_key))
    with ThreadPoolExecutor(count) as pool:
        for path in pool.map(make_part, range(1, count + 1)):
            db.execute("ATTACH ? AS piece", (str(path),))
            db.executescript(f"INSERT INTO main.{name} SELECT * FROM piece.{name}; DETACH piece")
            path.unlink()


def add_compound_key(db: sqlite3.Connection, name: str) -> None:
    """ALTER TABLE cannot add a primary key. SQLite stores one as a unique index, so rename that."""
    db.execute(f"CREATE UNIQUE INDEX new_key ON {name}({TABLES[name].key})")
    db.execute("PRAGMA writable_schema = ON")
    edit = "UPDATE sqlite_schema SET name = ?, sql = ? WHERE name = ?"
    db.execute(edit, (f"sqlite_autoindex_{name}_1", None, "new_key"))
    db.execute(edit, (name, creating(name, keyed=True), name))
    db.execute("PRAGMA writable_schema = RESET")


def load_sqlite(
    path: Path, scale: str, names: Sequence[str], folder: Path, shell: Sequence[str], indexed: bool
) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            PRAGMA cache_size = -64000; PRAGMA threads = {CORES - 1}""")
        for name in names:
            import_table(db, shell, scale, name, folder)
            if indexed and TABLES[name].has_compound_key:
                add_compound_key(db, name)
            if indexed and TABLES[name].index:
                db.execute(f"CREATE INDEX {name}_index ON {name}({TABLES[name].index})")
        db.execute("ANALYZE")


def load_duck(path: Path, scale: str, names: Sequence[str], folder: Path) -> None:
    with importlib.import_module("duckdb").connect(str(path)) as db:
        db.execute("SET enable_progress_bar = false")
        for name in names:
            subprocess.run(
                [*generating("parquet", scale, name), "--output-dir", str(folder)], check=True
            )
            source = str(folder / f"{name}.parquet")
            db.execute(f"CREATE TABLE {name}({TABLES[name].definition(DUCK_TYPES, keyed=False)})")
            db.execute(f"INSERT INTO {name} SELECT * FROM read_parquet(?)", [source])


def main(file: str, form: str, scale: str, shell: str, *names: str) -> None:
    path = Path(file)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        if form == "duckdb":
            load_duck(path, scale, names, Path(folder))
        else:
            load_sqlite(path, scale, names, Path(folder), shlex.split(shell), form == "indexed")


if __name__ == "__main__":
    main(*sys.argv[1:])
