"""DuckDB as a peer. It is optional, so nothing imports it until it is used.

As a program, `duck.py make FILE SPELLING ROWS` and `duck.py shop FILE ROWS` fill a file with the
rows that generate.c gives SQLite, and `duck.py query FILE SQL` prints one answer.
"""

from __future__ import annotations

import importlib
import importlib.util
import sys
import time
from pathlib import Path
from typing import Any

IN_ORDER = "(SELECT j, j AS i, 0 AS miss FROM numbers)"
ERAS = 8  # Of the shop's skewed ids, as in recipe.h.


def installed() -> bool:
    return importlib.util.find_spec("duckdb") is not None


def connect(path: Path, read_only: bool = True) -> Any:
    db = importlib.import_module("duckdb").connect(str(path), read_only=read_only)
    db.execute("SET enable_progress_bar = false")
    return db


def timed_fetch(db: Any, sql: str) -> tuple[float, list[tuple[Any, ...]]]:
    """The milliseconds from a statement's text to its last row, and the rows."""
    started = time.perf_counter()
    rows = db.execute(sql).fetchall()
    return (time.perf_counter() - started) * 1e3, rows


def mix(source: str, column: str, salt: int) -> str:
    """`source` with recipe.h's mix(column, salt) as one more column, named m and the salt."""
    name = f"m{salt}"
    first = f"SELECT *, ((({column} + {salt}) & 4294967295) * {0x2C1B3C6D}) & 4294967295 AS {name}"
    second = f"SELECT * REPLACE ((xor({name}, {name} >> 15) * {0x297A2D39}) & 4294967295 AS {name})"
    third = f"SELECT * REPLACE (xor({name}, {name} >> 15) AS {name})"
    return f"({third} FROM ({second} FROM ({first} FROM {source})))"


def spelled(source: str, spelling: str, rows: int, eras: int = 1) -> str:
    """The columns `key`, `i` and `j`, given rows `j`, key numbers `i` and a 0 or 1 in `miss`."""
    each = rows // eras
    first = 2**40 // (each * (2**eras - 1))
    stride = f"({first}::BIGINT << (i // {each}))"
    start = f"{each} * ({stride} - {first}) + i % {each} * {stride}"
    value = f"{start} + (m5 + miss * ({stride} // 2)) % {stride}"
    source = f"(SELECT {value} AS key, i, j FROM {mix(source, 'i', 5)})"
    if spelling == "integer":
        return source
    for salt in range(6, 10):
        source = mix(source, "key", salt)
    text = "printf('%010x%08x%08x%08x%06x', key, m6, m7, m8, m9 & 16777215)"
    return f"(SELECT {text} AS key, i, j FROM {source})"


def picked(source: str, every: int, salt: int, name: str) -> str:
    """`source` with recipe.h's is_picked(j, every, salt) as one more column."""
    runs = mix(source, f"(j // {every})", salt)
    return f"(SELECT *, (j % {every} = m{salt} % {every})::BIGINT AS {name} FROM {runs})"


def shuffled(rows: int, miss_every: int) -> str:
    """Each event's row `j`, its key number `i`, and whether it is a `miss`."""
    source = "(SELECT j, j // 1000 AS block, j % 1000 AS place FROM numbers)"
    rounds = (("place", "block", 1000), ("block", "place", rows // 1000), ("place", "block", 1000))
    for salt, (half, other, limit) in enumerate(rounds, 1):
        turned = f"({half} + m{salt}) % {limit} AS {half}"
        source = f"(SELECT * REPLACE ({turned}) FROM {mix(source, other, salt)})"
    source = picked(source, miss_every, 4, "miss")
    return f"(SELECT j, block * 1000 + place AS i, miss FROM {source})"


def make_numbers(db: Any, rows: int) -> None:
    """range() runs on one thread, a table's scan on all."""
    db.execute(f"CREATE TEMP TABLE numbers AS SELECT j FROM range({rows}) t(j)")


def make(path: Path, spelling: str, rows: int) -> None:
    keys = spelled(IN_ORDER, spelling, rows)
    events = spelled(shuffled(rows, 2), spelling, rows)
    with connect(path, read_only=False) as db:
        if spelling != "integer":  # Compressed text is slower both to load and to join.
            db.execute("SET force_compression = 'uncompressed'")
        make_numbers(db, rows)
        db.execute(f"CREATE TABLE keys AS SELECT key AS id FROM {keys}")
        db.execute(
            f"CREATE TABLE events AS SELECT key AS user_id, i % 1000 + 1 AS amount FROM {events}"
        )


def make_shop(path: Path, rows: int) -> None:
    users = mix(spelled(IN_ORDER, "integer", rows, ERAS), "i", 10)
    events = mix(spelled(shuffled(rows, 100), "integer", rows, ERAS), "j", 11)
    days = [f"2026-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 29)]
    selects = {
        "users": f"key AS id, 'C' || m10 % 47 AS country FROM {users}",
        "events": f"key AS user_id, {days}[m11 % 336 + 1] AS day, i % 1000 + 1 AS amount"
        f" FROM {events}",
        "imports": f"key AS user_id, {days}[(m11 + changed) % 336 + 1] AS day"
        f" FROM {picked(events, 100, 12, 'changed')}",
    }
    with connect(path, read_only=False) as db:
        make_numbers(db, rows)
        for name, select in selects.items():
            db.execute(f"CREATE TABLE {name} AS SELECT {select}")


if __name__ == "__main__":
    if sys.argv[1] == "make":
        make(Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))
    elif sys.argv[1] == "shop":
        make_shop(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        print(connect(Path(sys.argv[2])).execute(sys.argv[3]).fetchone()[0])
