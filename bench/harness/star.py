"""Loads the tables of the Star Schema Benchmark, as star.c makes them, into SQLite or DuckDB.

    star.py FILE indexed|unindexed|duckdb SCALE GENERATOR

The schema is derived from the benchmark's definition, by O'Neil, O'Neil and Chen.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import duck
from harness.loading import CORES, DUCK_TYPES, Table, load_sqlite

COMPANY = "name address city nation region phone"

TABLES = {
    "customer": Table("c", f"custkey:integer {COMPANY} mktsegment", "c_custkey"),
    "supplier": Table("s", f"suppkey:integer {COMPANY}", "s_suppkey"),
    "part": Table(
        "p",
        "partkey:integer name mfgr category brand1 color type size:integer container",
        "p_partkey",
    ),
    "date": Table(
        "d",
        "datekey:integer date dayofweek month year:integer yearmonthnum:integer yearmonth"
        " daynuminweek:integer daynuminmonth:integer daynuminyear:integer monthnuminyear:integer"
        " weeknuminyear:integer sellingseason lastdayinweekfl:integer lastdayinmonthfl:integer"
        " holidayfl:integer weekdayfl:integer",
        "d_datekey",
    ),
    "lineorder": Table(
        "lo",
        "orderkey:integer linenumber:integer custkey:integer partkey:integer suppkey:integer"
        " orderdate:integer orderpriority shippriority quantity:integer extendedprice:integer"
        " ordtotalprice:integer discount:integer revenue:integer supplycost:integer tax:integer"
        " commitdate:integer shipmode",
        "lo_orderkey, lo_linenumber",
        is_large=True,
    ),
}


def insert_part(generator: str, scale: str, name: str, part: int, parts: int, path: Path) -> None:
    subprocess.run([generator, name, scale, str(part), str(parts), str(path)], check=True)


def print_part(generator: str, scale: str, name: str, folder: Path, part: int) -> str:
    """Returns the path of the text."""
    with open(folder / f"{name}-{part}.txt", "w") as file:
        command = [generator, name, scale, str(part), str(len(TABLES[name].parts))]
        subprocess.run(command, stdout=file, check=True)
        return file.name


def load_duck(path: Path, scale: str, generator: str, folder: Path) -> None:
    reading = "read_csv(?, delim = '|', header = false, all_varchar = true)"
    with duck.connect(path, read_only=False) as db, ThreadPoolExecutor(CORES) as pool:
        for name, table in TABLES.items():
            texts = list(pool.map(partial(print_part, generator, scale, name, folder), table.parts))
            db.execute(table.creating(name, DUCK_TYPES, keyed=False))
            db.execute(f"INSERT INTO {name} SELECT * FROM {reading}", [texts])


def main(file: str, form: str, scale: str, generator: str) -> None:
    path = Path(file)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        if form == "duckdb":
            load_duck(path, scale, generator, Path(folder))
        else:
            fill = partial(insert_part, generator, scale)
            load_sqlite(path, TABLES, fill, Path(folder), form == "indexed")


if __name__ == "__main__":
    main(*sys.argv[1:])
