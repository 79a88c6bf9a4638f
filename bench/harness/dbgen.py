"""Loads the tables of TPC-H, as tpchgen-cli makes them, into a SQLite or a DuckDB file.

    dbgen.py FILE indexed|unindexed|duckdb SCALE SHELL TABLE...

The schema is derived from the TPC-H specification, of the Transaction Processing Performance
Council.
"""

from __future__ import annotations

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness import duck
from harness.loading import DUCK_TYPES, Table, load_sqlite

PROGRAM = "tpchgen-cli"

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


def import_part(shell: str, scale: str, name: str, part: int, parts: int, path: Path) -> None:
    """Pipes CSV into a shell."""
    source = [*generating("csv", scale, name), "--stdout", "--num-threads", "1"]
    source += ["--parts", str(parts), "--part", str(part)]
    commands = [
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF",
        f".import --csv --skip 1 /dev/stdin {name}",
    ]
    command = [*shlex.split(shell), "-batch", "-bail", "-init", "/dev/null", str(path), *commands]
    with subprocess.Popen(source, stdout=subprocess.PIPE) as writer:
        subprocess.run(command, stdin=writer.stdout, stdout=subprocess.DEVNULL, check=True)
    if writer.returncode:
        raise subprocess.CalledProcessError(writer.returncode, source)


def load_duck(path: Path, scale: str, names: Sequence[str], folder: Path) -> None:
    with duck.connect(path, read_only=False) as db:
        for name in names:
            subprocess.run(
                [*generating("parquet", scale, name), "--output-dir", str(folder)], check=True
            )
            source = str(folder / f"{name}.parquet")
            db.execute(TABLES[name].creating(name, DUCK_TYPES, keyed=False))
            db.execute(f"INSERT INTO {name} SELECT * FROM read_parquet(?)", [source])


def main(file: str, form: str, scale: str, shell: str, *names: str) -> None:
    path = Path(file)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        if form == "duckdb":
            load_duck(path, scale, names, Path(folder))
        else:
            tables, fill = (
                {name: TABLES[name] for name in names},
                partial(import_part, shell, scale),
            )
            load_sqlite(path, tables, fill, Path(folder), form == "indexed")


if __name__ == "__main__":
    main(*sys.argv[1:])
