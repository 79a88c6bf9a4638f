"""Tables that are described once for SQLite and DuckDB, and loading them into SQLite in parts.

Decimals are REAL or DOUBLE. Dates are ISO text in SQLite, and DATE in DuckDB.
"""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

CORES = len(os.sched_getaffinity(0))

SQLITE_TYPES = {"integer": "INTEGER", "decimal": "REAL", "date": "TEXT", "text": "TEXT"}
DUCK_TYPES = {"integer": "INTEGER", "decimal": "DOUBLE", "date": "DATE", "text": "VARCHAR"}

# fill(name, part, parts, path) adds one part of a table's rows to that table, in a file of its own.
Filler = Callable[[str, int, int, Path], None]


@dataclass(frozen=True)
class Table:
    prefix: str
    columns: str  # Each is a name without the prefix, then a colon and a type unless it is text.
    key: str
    index: str = ""
    is_large: bool = False  # Whether loading it in parts repays the time that each takes to start.

    @property
    def has_compound_key(self) -> bool:
        return "," in self.key

    @property
    def parts(self) -> range:
        return range(1, 1 + (CORES if self.is_large else 1))

    def creating(self, name: str, types: Mapping[str, str], keyed: bool) -> str:
        columns = [each.partition(":") for each in self.columns.split()]
        parts = [
            f"{self.prefix}_{end} {types[kind or 'text']} NOT NULL" for end, _, kind in columns
        ]
        parts += [f"PRIMARY KEY ({self.key})"] if keyed else []
        return f"CREATE TABLE {name}({', '.join(parts)})"


def load_table(db: sqlite3.Connection, name: str, table: Table, fill: Filler, folder: Path) -> None:
    """SQLite appends the parts' records without decoding them, provided that there is no index."""
    creating = table.creating(name, SQLITE_TYPES, keyed=not table.has_compound_key)

    def make_part(part: int) -> Path:
        path = folder / f"{name}-{part}.db"
        with closing(sqlite3.connect(path)) as piece:
            piece.executescript(creating)
        fill(name, part, len(table.parts), path)
        return path

    db.execute(creating)
    with ThreadPoolExecutor(len(table.parts)) as pool:
        for path in pool.map(make_part, table.parts):
            db.execute("ATTACH ? AS piece", (str(path),))
            db.executescript(f"INSERT INTO main.{name} SELECT * FROM piece.{name}; DETACH piece")
            path.unlink()


def add_compound_key(db: sqlite3.Connection, name: str, table: Table) -> None:
    """ALTER TABLE cannot add a primary key. SQLite stores one as a unique index, so rename that."""
    db.execute(f"CREATE UNIQUE INDEX new_key ON {name}({table.key})")
    db.execute("PRAGMA writable_schema = ON")
    edit = "UPDATE sqlite_schema SET name = ?, sql = ? WHERE name = ?"
    db.execute(edit, (f"sqlite_autoindex_{name}_1", None, "new_key"))
    db.execute(edit, (name, table.creating(name, SQLITE_TYPES, keyed=True), name))
    db.execute("PRAGMA writable_schema = RESET")


def load_sqlite(
    path: Path, tables: Mapping[str, Table], fill: Filler, folder: Path, indexed: bool
) -> None:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            PRAGMA cache_size = -64000; PRAGMA threads = {CORES - 1}""")
        for name, table in tables.items():
            load_table(db, name, table, fill, folder)
            if indexed and table.has_compound_key:
                add_compound_key(db, name, table)
            if indexed and table.index:
                db.execute(f"CREATE INDEX {name}_index ON {name}({table.index})")
        db.execute("ANALYZE")
