"""Statements as people write them, unchanged, on plain SQLite, gpumap and DuckDB.

Each time covers preparing, every build, and reading every column of every row.
"""

from __future__ import annotations

import math
import os
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

from harness import duck
from harness.data import DuckShop, File, Shop
from harness.driver import Answer, Driver, drive
from harness.report import M, at_least, at_most
from harness.session import Group, Options, Session, check, quote

TABLES = ("users", "events", "imports")

LINK_BYTES_PER_MS = 52e6  # What an H100's PCIe link gives from pinned memory.

ORPHANS = "SELECT * FROM orphans"


@dataclass(frozen=True)
class Statement:
    case: str
    sql: str
    answer: str  # The same rows in the same order, from the tables of answers.c.
    for_sqlite: str = ""  # What plain SQLite runs, if `sql` would take it quadratic time.
    over_sqlite: tuple[float, float] = (200, 12)  # The targets for the GPU and for the CPU.

    @property
    def tables(self) -> list[str]:
        return [name for name in TABLES if name in self.sql]


Times = dict[Statement, float]

STATEMENTS = [
    Statement(
        "count",
        "SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM users)",
        "SELECT sum(events) AS events FROM days",
    ),
    Statement(
        "not in", "SELECT * FROM events WHERE user_id NOT IN (SELECT id FROM users)", ORPHANS
    ),
    Statement(
        "not in, as NOT EXISTS",
        "SELECT * FROM events e WHERE NOT EXISTS (SELECT 1 FROM users u WHERE u.id = e.user_id)",
        ORPHANS,
    ),
    Statement(
        "not in, as LEFT JOIN",
        "SELECT e.* FROM events e LEFT JOIN users u ON u.id = e.user_id WHERE u.id IS NULL",
        ORPHANS,
    ),
    Statement(
        "filters",
        "SELECT day, count(*), sum(amount) FROM events WHERE day >= '2026-10-01'"
        " AND user_id IN (SELECT id FROM users WHERE country = 'C7') GROUP BY day",
        "SELECT day, c7_events, c7_amount FROM days WHERE day >= '2026-10-01' AND c7_events",
        over_sqlite=(100, 6),
    ),
    Statement(
        "two columns",
        "SELECT * FROM imports i WHERE NOT EXISTS"
        " (SELECT 1 FROM events e WHERE e.user_id = i.user_id AND e.day = i.day)",
        "SELECT * FROM changed",
        for_sqlite="SELECT i.* FROM imports i LEFT JOIN events e"
        " ON e.user_id = i.user_id AND e.day = i.day WHERE e.user_id IS NULL",
    ),
    Statement(
        "except",
        "SELECT user_id, day FROM imports EXCEPT SELECT user_id, day FROM events",
        "SELECT * FROM changed ORDER BY user_id",
    ),
    Statement(
        "totals",
        "SELECT day, count(*), sum(amount) FROM events"
        " WHERE user_id IN (SELECT id FROM users) GROUP BY day",
        "SELECT day, events, amount FROM days WHERE events",
    ),
]

# Without the other ways to write one of them.
DISTINCT_STATEMENTS = [each for each in STATEMENTS if ", as " not in each.case]


def open_shop(
    s: Session, engine: str, rows: int, tables: Sequence[str] = TABLES
) -> AbstractContextManager[Driver]:
    """Each table has a file of its own, so that they can be made side by side."""
    attached = {name[0]: Shop(rows, name) for name in tables if name != "events"}
    return drive(s, engine, Shop(rows, "events"), tuned=False, **attached)


def known_answers(
    s: Session, rows: int, statements: Sequence[Statement] = STATEMENTS
) -> dict[Statement, Answer]:
    with drive(s, "sqlite", Shop(rows, "answers")) as db:
        return {each: db.run(each.answer) for each in statements}


def compare_with_link(s: Session, db: Driver, statement: Statement, ms: float) -> None:
    """Handing the rows over is taken to cost what reading them from a table does."""
    db.run(f"ATTACH {quote(s.path(Shop(s.rows, 'answers')))} AS answers")
    for _ in range(2):
        db.run(statement.answer.partition(" ORDER BY")[0])
    size = sum(s.path(Shop(s.rows, name)).stat().st_size for name in statement.tables)
    floor = size / LINK_BYTES_PER_MS
    s.add(
        f"{statement.case}: time over the PCIe floor",
        "gpu",
        (ms - db.ms) / floor,
        "x",
        at_most(1.5, rows=100 * M),
        note=f"floor {floor:.0f} ms; less {db.ms:.0f} ms for the rows",
    )


def time_gpumap(s: Session, device: str, statement: Statement, expected: Answer) -> float:
    """A new process for each statement, so that none gains by another's work."""
    times = []

    def measure() -> float:
        times.append(db.time(statement.sql, expected))
        return times[-1]

    def note() -> str:
        return f"{db.way}; first run {times[0]:,.0f} ms"

    with s.attempt(statement.case, device), open_shop(s, device, s.rows) as db:
        ms = s.median(statement.case, device, measure, note=note)
        if device == "gpu":
            compare_with_link(s, db, statement, ms)
        return ms
    return math.nan


def time_plain(s: Session, statement: Statement, expected: Answer) -> float:
    with s.attempt(statement.case, "sqlite"), open_shop(s, "sqlite", s.rows // s.share) as db:
        db.run("".join(f"SELECT count(*) FROM {name};" for name in TABLES))  # Warms its cache.
        measure = partial(db.time, statement.for_sqlite or statement.sql, expected)
        note = db.version + (", as a LEFT JOIN" if statement.for_sqlite else "")
        return s.median(statement.case, "sqlite", measure, note=lambda: note, scaled_by=s.share)
    return math.nan


def time_all_plain(s: Session) -> list[float]:
    """Side by side, on at most half of the cores, so that they hardly slow each other."""
    expected = known_answers(s, s.rows // s.share)
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
        return list(pool.map(lambda each: time_plain(s, each, expected[each]), STATEMENTS))


def checksum(db: Any, select: str) -> Any:
    """Sums that ignore the order of rows, in SQL that both SQLite and DuckDB take."""
    names = [column[0] for column in db.execute(f"SELECT * FROM ({select}) LIMIT 0").description]
    numbers = ["replace(day, '-', '')" if name == "day" else f'"{name}"' for name in names]
    residues = [f"(CAST({number} AS BIGINT) % 10007 + 1)" for number in numbers]
    sums = ", ".join(f"sum({each})" for each in [*residues, " * ".join(residues)])
    return db.execute(f"SELECT count(*), {sums} FROM ({select})").fetchall()


def keep(db: Any, sql: str) -> Any:
    """Count DuckDB's rows into a table, which spares it Python and makes it finish the query."""
    return db.execute(f"CREATE OR REPLACE TEMP TABLE answer AS {sql}").fetchone()[0]


def time_duck(s: Session, statements: Sequence[Statement]) -> Times:
    with (
        s.attempt("set-up", "duckdb"),
        duck.connect(s.path(DuckShop(s.rows))) as db,
        s.connect("sqlite", Shop(s.rows, "answers")) as answers,
    ):
        for name in TABLES:  # Brings every column into its buffers.
            db.execute(f"SELECT min(hash(COLUMNS(*))) FROM {name}").fetchall()
        times = {}
        for each in statements:
            expected = checksum(answers, each.answer)
            times[each] = s.time(each.case, "duckdb", partial(keep, db, each.sql), expected[0][0])
            check(checksum(db, "SELECT * FROM answer"), expected)
        return times
    return {}


def compare_with_duck(s: Session, device: str, ours: Times, theirs: Times) -> None:
    speeds = [theirs[each] / ours[each] for each in DISTINCT_STATEMENTS]
    for each, speed in zip(DISTINCT_STATEMENTS, speeds, strict=True):
        least = at_least(1.3, "gpu", 100 * M), at_least(1, "cpu", 10 * M)
        s.ratio(f"{each.case}: speed over DuckDB", device, speed, *least)
    mean = at_least(5, "gpu", 100 * M), at_least(1.5, "cpu", 10 * M)
    s.ratio("geometric mean: speed over DuckDB", device, statistics.geometric_mean(speeds), *mean)


def shop(s: Session) -> None:
    expected = known_answers(s, s.rows)
    times = {
        device: {each: time_gpumap(s, device, each, expected[each]) for each in STATEMENTS}
        for device in s.devices
    }
    plain = time_all_plain(s)
    peer = time_duck(s, DISTINCT_STATEMENTS) if s.options.duckdb else {}
    for device in s.back_ends:
        for each, theirs in zip(STATEMENTS, plain, strict=True):
            gpu, cpu = each.over_sqlite
            targets = at_least(gpu, "gpu", 100 * M), at_least(cpu, "cpu", 10 * M)
            speed = theirs / times[device][each]
            s.ratio(f"{each.case}: speed over SQLite", device, speed, *targets)
        if peer:
            compare_with_duck(s, device, times[device], peer)
    for each in STATEMENTS if len(times) == 3 else ():
        ratio = times["auto"][each] / min(times[device][each] for device in s.back_ends)
        s.ratio(f"{each.case}: time over the better", "auto", ratio, at_most(1.15))


def files(options: Options, rows: int) -> Sequence[File]:
    sizes = (rows, rows // options.share(rows))
    parts = [Shop(size, part) for size in sizes for part in (*TABLES, "answers")]
    return [*parts, *([DuckShop(rows)] if options.duckdb else [])]


# SQLite's time for a row grows with the tables, so a smaller shop than this would flatter it more.
SHOP = Group(shop, files, [10 * M], [100 * M], sqlite_rows=10 * M)
