"""Times one statement on every engine: a new process's first run, and warm with new constants.

Each time is from the statement's text to its last row. A warm run follows three runs with other
constants, and has constants that the process has not seen. gpumap has its default settings.
A write runs in a transaction that is then rolled back, so its time leaves out the commit.
"""

from __future__ import annotations

import datetime
import math
import re
import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from harness import duck
from harness.data import File
from harness.driver import LEFT_ALONE, CutOff, Driver, Rows, Value, drive
from harness.report import figure
from harness.session import TUNING, Session, check
from statements import Statement

WARMING_RUNS = 3

# From this version on, SQLite's sums of reals are exact.
EXACT_SUMS = (3, 43)
# Adding tens of millions of reals in turn loses less than this share, and dropping one loses more.
LAST_DIGITS = 1e-9

# A large cache also makes SQLite sort in one piece, which can take twice as long as in small ones.
# So it gets whichever of these is faster for the statement. Both have mmap.
CACHES = {
    "default cache": "PRAGMA cache_size = -2000; PRAGMA temp_store = DEFAULT",
    "large cache": TUNING.format(schema="main"),
}


@dataclass(frozen=True)
class Expected:
    rows: Rows
    rounded: Sequence[int]  # The columns whose reals may differ in their last digits.
    source: str


def check_rows(rows: Rows, expected: Expected, typed: bool, may_tie: bool) -> None:
    """The same values in the same order. Unless `typed`, an integer may stand for a real.

    If `may_tie`, rows whose rounded columns agree may be in another order.
    """

    def agree(column: int, ours: Value, theirs: Value) -> bool:
        if column in expected.rounded and isinstance(ours, float) and isinstance(theirs, float):
            return math.isclose(ours, theirs, rel_tol=LAST_DIGITS)
        return ours == theirs and (not typed or type(ours) is type(theirs))

    def compare(all_ours: Rows, all_theirs: Rows, columns: Sequence[int] = ()) -> None:
        for ours, theirs in zip(all_ours, all_theirs, strict=True):
            if len(ours) != len(theirs) or not all(
                agree(i, ours[i], theirs[i]) for i in columns or range(len(ours))
            ):
                raise ValueError(f"wrong row: {ours!r}, not {expected.source}'s {theirs!r}")

    check(f"{len(rows)} rows", f"{len(expected.rows)} rows")
    if may_tie and expected.rounded:
        compare(rows, expected.rows, expected.rounded)
        compare(sorted(rows), sorted(expected.rows))
    else:
        compare(rows, expected.rows)


def as_sqlite_has_it(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value


@dataclass
class Trial:
    """One statement on every engine. The peers go first, and leave the answers by their texts."""

    s: Session
    statement: Statement
    file: File | Path
    answers: dict[str, Expected] = field(default_factory=dict)
    was_cut_off: bool = False
    # Medians in milliseconds, and gpumap's by device. One that failed or did not run is NaN.
    plain_ms: float = math.nan
    duck_ms: float = math.nan
    first_ms: dict[str, float] = field(default_factory=dict)
    warm_ms: dict[str, float] = field(default_factory=dict)
    plain_ms_by_text: dict[str, float] = field(default_factory=dict)

    @property
    def runs(self) -> range:
        return range(WARMING_RUNS + self.s.options.repeats)

    @property
    def later_plain_ms(self) -> float:
        """SQLite's time for the warm runs' texts if it ran them, or else for the first run's."""
        texts = map(self.statement.text, self.runs[WARMING_RUNS:])
        times = [self.plain_ms_by_text[sql] for sql in texts if sql in self.plain_ms_by_text]
        return statistics.median(times or [self.plain_ms])

    def execute(self, db: Driver, sql: str, traced: bool = False) -> Rows:
        """The rows of a write are one that sums up what it left. `db` has its time and its way."""
        if not self.statement.writes:
            return db.fetch(sql, traced)
        db.run("BEGIN")
        db.fetch(sql, traced)
        ms, way = db.ms, db.way
        left = db.run(f"SELECT changes(); SELECT rowid, * FROM {self.statement.writes}")
        check(db.way, LEFT_ALONE)
        db.run("ROLLBACK")
        db.ms, db.way = ms, way
        return [tuple(left)]

    def run_plain(self, db: Driver, sql: str) -> float:
        is_exact = tuple(map(int, db.version.split("."))) >= EXACT_SUMS
        rounded = () if is_exact else self.statement.sums
        self.answers[sql] = Expected(self.execute(db, sql), rounded, "SQLite")
        return db.ms

    def choose_cache(self, db: Driver, cutoff: int) -> str | None:
        """Leaves the faster one set and warm. There is none if both are cut off."""
        words = set(re.findall(r"\w+", self.statement.sql))
        names = db.fetch("SELECT name FROM sqlite_schema WHERE type = 'table'")
        tables = [str(name) for (name,) in names if name in words]

        def set_up(cache: str, seconds: int) -> None:
            db.seconds = 0
            db.run(CACHES[cache])
            db.run("".join(f"SELECT count(*) FROM {table} NOT INDEXED;" for table in tables))
            db.seconds = seconds

        times: dict[str, float] = {}
        for cache in CACHES:
            seconds = math.ceil(min(times.values()) / 1e3) if times else cutoff
            set_up(cache, 0 if self.statement.writes else seconds)
            with suppress(CutOff):
                times[cache] = self.run_plain(db, self.statement.text(0))
        if not times:
            return None
        faster = min(times, key=times.__getitem__)
        set_up(faster, 0)
        return faster

    def time_plain(self, cutoff: int) -> float:
        """Times the first run's text. The other texts then share one `cutoff`, unless that is 0."""
        s, each = self.s, self.statement
        with drive(s, "sqlite", self.file) as db:
            cache = self.choose_cache(db, cutoff)
            if not cache:
                self.was_cut_off = True
                s.add(each.name, "sqlite", cutoff * 1e3, "ms", note=f"{db.version}, cut off")
                return cutoff * 1e3
            measure = partial(self.run_plain, db, each.text(0))
            ms = s.median(each.name, "sqlite", measure, note=lambda: f"{db.version}, {cache}")
            left = cutoff * 1e3 if cutoff else math.inf
            for sql in map(each.text, self.runs):
                if sql not in self.answers and left > ms:
                    db.seconds = cutoff
                    try:
                        self.plain_ms_by_text[sql] = self.run_plain(db, sql)
                    except CutOff:
                        break
                    left -= db.ms
            return ms

    def report_warm(self, engine: str, times: list[float], note: str = "") -> float:
        ms, timed = statistics.median(times[WARMING_RUNS:]), times[WARMING_RUNS:]
        note += (
            f"after {', '.join(map(figure, times[:WARMING_RUNS]))} ms; slowest {figure(max(timed))}"
        )
        targets = self.statement.warm_ms
        self.s.add(
            f"{self.statement.name}, warm", engine, ms, "ms", *targets, runs=len(timed), note=note
        )
        return ms

    def time_duck(self, db: Any) -> float:
        each, times = self.statement, []
        for run in self.runs:
            ms, fetched = duck.timed_fetch(db, each.text(run, "duckdb"))
            times.append(ms)
            rows = [tuple(map(as_sqlite_has_it, row)) for row in fetched]
            known = self.answers.setdefault(each.text(run), Expected(rows, each.sums, "DuckDB"))
            expected = Expected(known.rows, each.sums, known.source)
            check_rows(rows, expected, typed=False, may_tie=each.may_tie)
        return self.report_warm("duckdb", times)

    def run_checked(self, db: Driver, sql: str, traced: bool = False) -> float:
        """The time of one of gpumap's runs. With both peers left out, it may have no answer."""
        if sql not in self.answers and self.s.options.sqlite:
            raise RuntimeError("no peer gave an answer to check against")
        rows = self.execute(db, sql, traced)
        if expected := self.answers.get(sql):
            check_rows(rows, expected, expected.source == "SQLite", self.statement.may_tie)
        return db.ms

    def run_gpumap(self, device: str, runs: range) -> tuple[list[float], str]:
        """The times of these runs in one new process, and what is to be said of them."""
        texts = [self.statement.text(run) for run in runs]
        with drive(self.s, device, self.file, tuned=True) as db:
            times = [self.run_checked(db, sql) for sql in texts]
        if not all(sql in self.answers for sql in texts):
            return times, f"{db.way}; NOT CHECKED"
        sources = sorted({self.answers[sql].source for sql in texts}, reverse=True)
        return times, f"{db.way}; checked by {' and '.join(sources)}"

    def time_first(self, device: str) -> float:
        notes = []

        def measure() -> float:
            times, note = self.run_gpumap(device, range(1))
            notes.append(note)
            return times[0]

        return self.s.median(f"{self.statement.name}, first run", device, measure, note=notes.pop)

    def time_warm(self, device: str) -> float:
        times, note = self.run_gpumap(device, self.runs)
        return self.report_warm(device, times, f"{note}; ")

    def attempt(self, engine: str, measure: Callable[[], float]) -> float:
        with self.s.attempt(self.statement.name, engine):
            return measure()
        return math.nan
