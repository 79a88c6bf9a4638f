"""Unchanged statements beyond the shop's: writes, lookups row by row, and where SQLite wins.

Both sides have the same large cache, and each time includes preparing and rewriting. What plain
SQLite gives is the answer.
"""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.data import File, Shop
from harness.driver import Answer, Driver, drive
from harness.report import M, at_least, at_most
from harness.session import Group, Options, Session, check

from .writes import scratch

# The most rows for the cases that SQLite wins. A needless build is then far over the 2 ms allowed.
SPREAD_ROWS = 2 * M

TWO_TABLES = """
    CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);
    CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER);
    INSERT INTO main.users SELECT * FROM u.users;
    INSERT INTO main.events SELECT * FROM e.events"""

MORE_TABLES = """
    CREATE TABLE orders(user_id INTEGER REFERENCES users, day TEXT, amount INTEGER);
    INSERT INTO orders SELECT * FROM main.events;
    CREATE INDEX orders_by_user ON orders(user_id);
    CREATE INDEX orders_by_day ON orders(day);
    CREATE TABLE few_users(id INTEGER PRIMARY KEY, country TEXT);
    INSERT INTO few_users SELECT * FROM main.users
        WHERE id IN (SELECT user_id FROM main.events LIMIT 20);
    CREATE TABLE few_events AS SELECT * FROM main.events LIMIT 20 OFFSET 10;
    CREATE TABLE countries(code TEXT PRIMARY KEY, name TEXT);
    INSERT INTO countries SELECT DISTINCT country, 'Land ' || country FROM main.users
        WHERE country <> 'C0'"""

EVENTS_LEFT = "SELECT changes(), count(*), sum(rowid), sum(amount) FROM main.events"
USERS_LEFT = "SELECT changes(), count(*), sum(id % 1000003) FROM main.users"


@dataclass(frozen=True)
class Case:
    name: str
    sql: str
    effects: str = ""  # For a write, a query that shows what it did.


IS_USER = "user_id IN (SELECT id FROM users)"
DELETE_ORPHANS = Case(
    "delete orphans", "DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users)", EVENTS_LEFT
)
INSERT_NEW = Case(
    "insert only new rows",
    "INSERT INTO users(id) SELECT user_id FROM events e"
    " WHERE NOT EXISTS (SELECT 1 FROM users u WHERE u.id = e.user_id)",
    USERS_LEFT,
)
UNDER_OR = Case(
    "membership under OR", f"SELECT count(*) FROM events WHERE amount < 10 OR {IS_USER}"
)

# A case, and the least of its speed over SQLite's.
GAINS = [(DELETE_ORPHANS, 5), (INSERT_NEW, 5), (UNDER_OR, 3)]

FIRST_TEN = Case("LIMIT 10", f"SELECT * FROM events WHERE {IS_USER} LIMIT 10")
TWENTY_ROWS = "FROM few_events WHERE user_id IN (SELECT id FROM few_users)"
IN_COUNTRIES = "FROM users WHERE country IN (SELECT code FROM countries)"

ON_FILE = [
    FIRST_TEN,
    Case(
        "LIMIT 10 of the orphans",
        "SELECT * FROM events WHERE user_id NOT IN (SELECT id FROM users) LIMIT 10",
    ),
    Case("rowid range", f"SELECT * FROM events WHERE rowid BETWEEN 500 AND 600 AND {IS_USER}"),
    Case("indexed outer side", "SELECT * FROM orders WHERE user_id IN (SELECT id FROM few_users)"),
    Case("indexed inner side", f"SELECT * FROM few_events WHERE {IS_USER}"),
    Case(
        "indexed inner side, by EXISTS",
        "SELECT * FROM few_users u WHERE EXISTS (SELECT 1 FROM orders o WHERE o.user_id = u.id)",
    ),
    Case("selective index", f"SELECT count(*) FROM orders WHERE day = '2026-03-07' AND {IS_USER}"),
    Case("20 rows", f"SELECT * {TWENTY_ROWS}"),
    Case("20 rows, totals", f"SELECT day, count(*), sum(amount) {TWENTY_ROWS} GROUP BY day"),
    Case("20 rows, EXCEPT", "SELECT user_id FROM few_events EXCEPT SELECT id FROM few_users"),
    Case("tiny inner table", f"SELECT * {IN_COUNTRIES}"),
    Case("tiny inner table, DELETE", f"DELETE {IN_COUNTRIES}", USERS_LEFT),
    Case(
        "tiny inner table, three-table join",
        "SELECT c.name, e.amount FROM events e JOIN users u ON u.id = e.user_id"
        " JOIN countries c ON c.code = u.country",
    ),
    Case(
        "foreign-key join", "SELECT u.country, o.day FROM orders o JOIN users u ON u.id = o.user_id"
    ),
    Case("EXISTS with an early hit", f"SELECT EXISTS (SELECT 1 FROM events WHERE {IS_USER})"),
    Case(
        "min by an index",
        "SELECT min(day) FROM orders o WHERE EXISTS (SELECT 1 FROM users u WHERE u.id = o.user_id)",
    ),
    Case("max by the rowid", f"SELECT max(id) {IN_COUNTRIES}"),
]
UNDER_WAL = [
    Case("WAL, delete orphans", DELETE_ORPHANS.sql, EVENTS_LEFT),
    Case(
        "WAL, update one row",
        f"UPDATE events SET amount = 0 WHERE rowid = 500 AND {IS_USER}",
        "SELECT changes(), * FROM events WHERE rowid = 500",
    ),
]
IN_MEMORY = [
    Case("in memory, count", f"SELECT count(*) FROM events WHERE {IS_USER}"),
    Case("in memory, LIMIT 10", FIRST_TEN.sql),
]


class Timer:
    """Times one case on one engine after another. The first to run it sets the answer."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.expected: list[Answer] = []
        self.way = ""

    def run(self, db: Driver) -> float:
        answers = [db.run(self.case.sql)]
        ms, self.way = db.ms, db.way
        answers.append(db.run(self.case.effects))
        self.expected = self.expected or answers
        check(answers, self.expected)
        return ms

    def run_and_undo(self, db: Driver) -> float:
        if not self.case.effects:
            return self.run(db)
        db.run("BEGIN")
        try:
            return self.run(db)
        finally:
            db.run("ROLLBACK")

    def run_on_copy(self, s: Session, engine: str, path: Path) -> float:
        """A write is committed, though without waiting for the disk."""
        if self.case.effects:
            path = Path(shutil.copy(path, path.with_stem("copy")))
        with drive(s, engine, path, tuned=True) as db:
            db.run("PRAGMA synchronous = OFF")
            db.run("SELECT count(*) FROM users; SELECT count(*) FROM events")  # Warms its cache.
            return self.run(db)

    def note(self) -> str:
        return self.way


def sources(rows: int) -> dict[str, File]:
    return {"u": Shop(rows, "users"), "e": Shop(rows, "events")}


def gains(s: Session) -> None:
    with scratch(s, TWO_TABLES, **sources(s.rows)) as path:
        for case, least in GAINS:
            timer = Timer(case)
            plain = s.median(case.name, "sqlite", partial(timer.run_on_copy, s, "sqlite", path))
            for device in s.devices:
                measure = partial(timer.run_on_copy, s, device, path)
                ms = s.median(case.name, device, measure, note=timer.note)
                target = at_least(least, "cpu", 10 * M)
                s.ratio(f"{case.name}: speed over SQLite", device, plain / ms, target)


def never_much_slower(
    s: Session, cases: Sequence[Case], connect: Callable[[str], AbstractContextManager[Driver]]
) -> None:
    """A write is rolled back, so its time has no commit to hide behind."""
    for device in s.devices:
        with s.attempt("set-up", device), connect("sqlite") as theirs, connect(device) as ours:
            for case in cases:
                timer = Timer(case)
                plain = s.median(case.name, "sqlite", partial(timer.run_and_undo, theirs))
                if not math.isnan(plain):
                    target = at_most(round(1.5 * plain + 2, 2))
                    measure = partial(timer.run_and_undo, ours)
                    s.median(case.name, device, measure, target, note=timer.note)


@contextmanager
def in_memory(s: Session, rows: int, engine: str) -> Iterator[Driver]:
    with drive(s, engine, None, tuned=True, **sources(rows)) as db:
        db.run(f"{TWO_TABLES}; DETACH u; DETACH e")
        yield db


def spread(s: Session) -> None:
    rows = min(s.rows, SPREAD_ROWS)
    with scratch(s, f"{TWO_TABLES}; {MORE_TABLES}", **sources(rows)) as path:
        on_file = partial(drive, s, main=path, tuned=True)
        never_much_slower(s, ON_FILE, on_file)
        with on_file("sqlite") as db:
            db.run("PRAGMA journal_mode = WAL")
        never_much_slower(s, UNDER_WAL, on_file)
    never_much_slower(s, IN_MEMORY, partial(in_memory, s, rows))


def plain(s: Session) -> None:
    gains(s)
    spread(s)


def files(options: Options, rows: int) -> Sequence[File]:
    return [*sources(rows).values(), *sources(min(rows, SPREAD_ROWS)).values()]


PLAIN = Group(plain, files, [10 * M], [10 * M])
