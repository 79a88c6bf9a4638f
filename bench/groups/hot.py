"""The shop's statements asked again and again, while the cache keeps their maps and columns."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace

from harness.data import DuckShop, File, Shop
from harness.driver import Answer, Driver
from harness.report import M, at_least, at_most
from harness.session import Group, Options, Session, check

from . import shop
from .shop import Statement, known_answers, open_shop, time_duck

TABLES = ("users", "events")

STATEMENTS = [each for each in shop.STATEMENTS if each.case in ("count", "filters", "totals")]
FILTERS = next(each for each in STATEMENTS if each.case == "filters")

# Each is run once, so that its constant is always new to the cache.
OTHER_DAYS = [
    replace(
        FILTERS,
        sql=FILTERS.sql.replace("2026-10-01", day),
        answer=FILTERS.answer.replace("2026-10-01", day),
    )
    for day in ("2026-10-02", "2026-09-28", "2026-10-03", "2026-09-27", "2026-10-04")
]
OTHER_COUNTRIES = [FILTERS.sql.replace("'C7'", f"'C{number}'") for number in range(8, 13)]

TARGET = at_most(10, "gpu", 100 * M)

# A case's runs: the text of each, and its answer.
Runs = dict[str, Answer]


def other_constants(s: Session, known: dict[Statement, Answer]) -> dict[str, Runs]:
    """The recipe's answers cover one country. gpumap gives the others', with nothing cached."""
    with open_shop(s, s.back_ends[-1], s.rows, TABLES) as db:
        db.run("SELECT gpumap_config('cache_limit', 0)")
        check(db.run(FILTERS.sql), known[FILTERS])
        countries = {sql: db.run(sql) for sql in OTHER_COUNTRIES}
    return {
        "filters, other days": {each.sql: known[each] for each in OTHER_DAYS},
        "filters, other countries": countries,
    }


def time_again(s: Session, device: str, db: Driver, each: Statement, expected: Answer) -> float:
    """Returns the median from the third run on."""
    for run in ("first", "second"):
        s.add(f"{each.case}, {run} run", device, db.time(each.sql, expected), "ms", runs=1)
    times = []

    def measure() -> float:
        times.append(db.time(each.sql, expected))
        return times[-1]

    def note() -> str:
        way = db.way
        entries = db.run("SELECT * FROM gpumap_cache").rows
        return f"{way}; third run {times[0]:,.1f} ms; {entries} entries in the cache"

    return s.median(f"{each.case}, from the third run", device, measure, TARGET, note=note)


def time_once_each(s: Session, device: str, db: Driver, case: str, runs: Runs) -> float:
    times = [db.time(sql, expected) for sql, expected in runs.items()]
    ms = statistics.median(times)
    s.add(case, device, ms, "ms", TARGET, runs=len(times), note=f"slowest {max(times):,.1f} ms")
    return ms


def hot(s: Session) -> None:
    known = known_answers(s, s.rows, [*STATEMENTS, *OTHER_DAYS])
    others = other_constants(s, known)
    results = []
    for device in s.devices:
        for each in STATEMENTS:
            with s.attempt(each.case, device), open_shop(s, device, s.rows, TABLES) as db:
                ms = time_again(s, device, db, each, known[each])
                results.append((each.case, device, each, ms))
                for case, runs in others.items() if each is FILTERS else ():
                    results.append((case, device, each, time_once_each(s, device, db, case, runs)))

    # DuckDB gains nothing by a repeated constant, so its one time for the filters stands for all.
    peer = time_duck(s, STATEMENTS) if s.options.duckdb else {}
    for case, device, each, ms in results:
        if each in peer:
            target = at_least(3, "cpu", 10 * M)
            s.ratio(f"{case}: speed over DuckDB", device, peer[each] / ms, target)


def files(options: Options, rows: int) -> Sequence[File]:
    parts = [Shop(rows, part) for part in (*TABLES, "answers")]
    return [*parts, *([DuckShop(rows)] if options.duckdb else [])]


HOT = Group(hot, files, [10 * M], [100 * M], cached=True)
