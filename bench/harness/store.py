"""Makes the database of a music store, as an application would have it: `store.py FILE SALES`.

Foreign keys have indexes. A few artists, tracks and customers account for most rows, and so do a
few values of each label. Prices are NUMERIC, so the whole ones are stored as integers. Sales are
in the order of their timestamps. Every run makes the same rows.
"""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from random import Random
from typing import TypeVar

T = TypeVar("T")

SCHEMA = """
    CREATE TABLE artist(id INTEGER PRIMARY KEY, name TEXT NOT NULL, country TEXT);
    CREATE TABLE album(
        id INTEGER PRIMARY KEY, artist INTEGER NOT NULL REFERENCES artist, title TEXT NOT NULL,
        year INTEGER);
    CREATE TABLE track(
        id INTEGER PRIMARY KEY, album INTEGER NOT NULL REFERENCES album, name TEXT NOT NULL,
        genre TEXT, seconds INTEGER NOT NULL);
    CREATE TABLE customer(
        id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL UNIQUE, country TEXT);
    CREATE TABLE sale(
        id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customer,
        track INTEGER NOT NULL REFERENCES track, sold_at DATETIME NOT NULL,
        status VARCHAR(16) NOT NULL, channel VARCHAR(16) NOT NULL, country TEXT,
        quantity INTEGER NOT NULL, price NUMERIC(10, 2) NOT NULL, coupon TEXT,
        receipt TEXT NOT NULL, note TEXT);
    CREATE VIEW billed AS
        SELECT id, customer, channel, country, date(sold_at) AS day, price * quantity AS amount
        FROM sale WHERE status <> 'cancelled'"""

INDEXED = {
    "album": ["artist"],
    "track": ["album", "name"],
    "sale": ["customer", "track", "sold_at", "status"],
}

# How many sales there are for each row of a table.
SALES_FOR_EACH = {"artist": 200, "album": 40, "track": 4, "customer": 20, "sale": 1}

FIRST_SALE = datetime(2023, 1, 1)
SELLING = timedelta(days=3 * 365)

STATUSES = ("paid", "delivered", "pending", "refunded", "cancelled", "disputed")
CHANNELS = ("web", "android", "iphone", "partner", "gift card", "kiosk", "telephone")
GENRES = ("Rock", "Pop", "Hip hop", "Jazz", "Classical", "Folk", "Metal", "Blues", "Música latina")
PRICES = (0.99, 1.29, 1, 1.99, 2, 0.69, 5, 9.99, 10, 14.5, 25, 49.95)
COUNTRIES = [first + second for first in "UDGFJBCN" for second in "SEBRPAL"]
SYLLABLES = ("la", "mor", "ti", "ven", "so", "ka", "rin", "del", "o", "bru", "né", "sha")
PHRASES = (
    "the order was for a friend and card please send again download failed twice wrong edition"
    " asked about refund thanks late invoice address changed birthday present café"
)
WORDS = PHRASES.split()

# Coprime with any number of rows, so that multiplying by it shuffles them.
LARGE_PRIME = 2_147_483_647

# Python promises the same numbers in every version only from this method.
random = Random(1).random


def count(table: str, sales: int) -> int:
    return sales // SALES_FOR_EACH[table]


def below(limit: int) -> int:
    return int(random() * limit)


def rank(limit: int) -> int:
    """A number below `limit`, whose chance is nearly in inverse proportion to it, as by Zipf."""
    return int((limit + 1) ** random()) - 1


def label(choices: Sequence[T]) -> T:
    return choices[rank(len(choices))]


def or_null(share: float, value: T) -> T | None:
    return None if random() < share else value


def word(number: int) -> str:
    rest, last = divmod(number, len(SYLLABLES))
    return (word(rest) if rest else "") + SYLLABLES[last]


def name(variety: int) -> str:
    return f"{word(rank(variety) + 12)} {word(rank(variety // 50 + 1) + 12)}".title()


def note() -> str | None:
    """Most sales have none. About one note in 500 is longer than a page."""
    if random() < 0.85:
        return None
    words = 1000 if random() < 0.002 else 3 + rank(80)
    return " ".join(WORDS[below(len(WORDS))] for _ in range(words))


class Maker:
    """Each public method gives the row of that table with an id."""

    def __init__(self, sales: int) -> None:
        self.sales = sales

    def _popular(self, table: str) -> int:
        rows = count(table, self.sales)
        return rank(rows) * LARGE_PRIME % rows + 1

    def artist(self, key: int) -> Sequence[object]:
        return key, name(100_000), or_null(0.1, label(COUNTRIES))

    def album(self, key: int) -> Sequence[object]:
        artist = key if key <= count("artist", self.sales) else self._popular("artist")
        return key, artist, name(100_000), or_null(0.05, 2025 - rank(70))

    def track(self, key: int) -> Sequence[object]:
        album = below(count("album", self.sales)) + 1
        return key, album, name(2000), or_null(0.08, label(GENRES)), 90 + below(400)

    def customer(self, key: int) -> Sequence[object]:
        email = f"{word(key)}{key}@{word(rank(500))}.example"
        return key, name(5000), email, or_null(0.03, label(COUNTRIES))

    def sale(self, key: int) -> Sequence[object]:
        """Business grows, so later days have more. One receipt in 1,000 repeats an earlier one."""
        sold_at = FIRST_SALE + SELLING * (key / self.sales) ** 0.7
        receipt = below(key) + 1 if random() < 0.001 else key
        return (
            key,
            or_null(0.04, self._popular("customer")),
            self._popular("track"),
            sold_at.isoformat(" ", "seconds"),
            label(STATUSES),
            label(CHANNELS),
            or_null(0.03, label(COUNTRIES)),
            1 if random() < 0.8 else 2 + rank(40),
            label(PRICES),
            None if random() < 0.9 else word(rank(300) + 144).upper(),
            f"R-{receipt * 0x9E3779B97F % 2**40:010X}",
            note(),
        )


def make(path: str, sales: int) -> None:
    maker = Maker(sales)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
        for table in SALES_FOR_EACH:
            row: Callable[[int], Sequence[object]] = getattr(maker, table)
            marks = ", ".join("?" for _ in db.execute(f"PRAGMA table_info({table})"))
            rows = map(row, range(1, count(table, sales) + 1))
            db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            for column in INDEXED.get(table, []):
                db.execute(f"CREATE INDEX {table}_by_{column} ON {table}({column})")
        db.commit()


if __name__ == "__main__":
    make(sys.argv[1], int(sys.argv[2]))
