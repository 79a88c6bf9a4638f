"""DuckDB as a peer. It is optional, so nothing imports it until it is used.

As a program, `duck.py make FILE SPELLING ROWS` fills a file with the rows that generate.c gives
SQLite, and `duck.py query FILE SQL` prints one answer.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any


def installed() -> bool:
    return importlib.util.find_spec("duckdb") is not None


def connect(path: Path, read_only: bool = True) -> Any:
    db = importlib.import_module("duckdb").connect(str(path), read_only=read_only)
    db.execute("SET enable_progress_bar = false")
    return db


def mix(source: str, column: str, salt: int) -> str:
    """`source` with generate.c's mix(column, salt) as one more column, named m and the salt."""
    name = f"m{salt}"
    first = f"SELECT *, ((({column} + {salt}) & 4294967295) * {0x2C1B3C6D}) & 4294967295 AS {name}"
    second = f"SELECT * REPLACE ((xor({name}, {name} >> 15) * {0x297A2D39}) & 4294967295 AS {name})"
    third = f"SELECT * REPLACE (xor({name}, {name} >> 15) AS {name})"
    return f"({third} FROM ({second} FROM ({first} FROM {source})))"


def spelled(source: str, spelling: str, rows: int) -> str:
    """The columns `key` and `i`, given key numbers `i` and a 0 or 1 in `miss`."""
    stride = 2**40 // rows
    value = f"i * {stride} + (m5 + miss * {stride // 2}) % {stride}"
    source = f"(SELECT {value} AS key, i FROM {mix(source, 'i', 5)})"
    if spelling == "integer":
        return source
    for salt in range(6, 10):
        source = mix(source, "key", salt)
    text = "printf('%010x%08x%08x%08x%06x', key, m6, m7, m8, m9 & 16777215)"
    return f"(SELECT {text} AS key, i FROM {source})"


def shuffled(rows: int) -> str:
    """Each event's key number `i`, and whether it is a `miss`."""
    source = "(SELECT j, j // 1000 AS block, j % 1000 AS place FROM numbers)"
    rounds = (("place", "block", 1000), ("block", "place", rows // 1000), ("place", "block", 1000))
    for salt, (half, other, limit) in enumerate(rounds, 1):
        turned = f"({half} + m{salt}) % {limit} AS {half}"
        source = f"(SELECT * REPLACE ({turned}) FROM {mix(source, other, salt)})"
    miss = "(j % 2 = m4 % 2)::BIGINT"
    return f"(SELECT block * 1000 + place AS i, {miss} AS miss FROM {mix(source, '(j // 2)', 4)})"


def make(path: Path, spelling: str, rows: int) -> None:
    keys = spelled("(SELECT j AS i, 0 AS miss FROM numbers)", spelling, rows)
    events = spelled(shuffled(rows), spelling, rows)
    with connect(path, read_only=False) as db:
        if spelling != "integer":  # Compressed text is slower both to load and to join.
            db.execute("SET force_compression = 'uncompressed'")
        # range() runs on one thread, a table's scan on all.
        db.execute(f"CREATE TEMP TABLE numbers AS SELECT j FROM range({rows}) t(j)")
        db.execute(f"CREATE TABLE keys AS SELECT key AS id FROM {keys}")
        db.execute(
            f"CREATE TABLE events AS SELECT key AS user_id, i % 1000 + 1 AS amount FROM {events}"
        )


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
    else:
        print(connect(Path(sys.argv[2])).execute(sys.argv[3]).fetchone()[0])
