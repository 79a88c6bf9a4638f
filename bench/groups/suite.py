"""Times a suite of reports on one file: a new process's first run, and warm with new constants.

Each time is from the statement's text to its last row. A warm run follows three runs with other
constants, and has constants that the process has not seen. gpumap has its default settings.
"""

from __future__ import annotations

import datetime
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from harness import duck
from harness.data import File
from harness.driver import CutOff, Driver, Rows, Value, drive
from harness.report import Target, figure
from harness.session import TUNING, Session, check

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

Constants = Mapping[str, object]


@dataclass(frozen=True)
class Statement:
    """`constants(n)` fills the braces of `sql` for run n. With none, the text is run again."""

    name: str
    sql: str
    constants: Callable[[int], Constants] | None = None
    sums: Sequence[int] = ()  # The result's columns that come from sums of reals.
    for_duck: str = ""  # If DuckDB needs another spelling.
    first_over_sqlite: Sequence[Target] = ()
    warm_over_duck: Sequence[Target] = ()
    warm_ms: Sequence[Target] = ()

    def text(self, run: int, engine: str = "sqlite") -> str:
        sql = self.for_duck if engine == "duckdb" and self.for_duck else self.sql
        return sql.format_map(self.constants(run) if self.constants else {})


@dataclass(frozen=True)
class Expected:
    rows: Rows
    rounded: Sequence[int]  # The columns whose reals may differ in their last digits.
    source: str


def check_rows(rows: Rows, expected: Expected, typed: bool) -> None:
    """The same values in the same order. Unless `typed`, an integer may stand for a real."""

    def agree(column: int, ours: Value, theirs: Value) -> bool:
        if column in expected.rounded and isinstance(ours, float) and isinstance(theirs, float):
            return math.isclose(ours, theirs, rel_tol=LAST_DIGITS)
        return ours == theirs and (not typed or type(ours) is type(theirs))

    check(f"{len(rows)} rows", f"{len(expected.rows)} rows")
    for ours, theirs in zip(rows, expected.rows, strict=True):
        if len(ours) != len(theirs) or not all(map(agree, range(len(ours)), ours, theirs)):
            raise ValueError(f"wrong row: {ours!r}, not {expected.source}'s {theirs!r}")


def as_sqlite_has_it(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime.date) else value


@dataclass
class Trial:
    """One statement on every engine. The peers go first, and leave the answers by their texts."""

    s: Session
    statement: Statement
    file: File
    answers: dict[str, Expected] = field(default_factory=dict)
    was_cut_off: bool = False

    @property
    def runs(self) -> range:
        return range(WARMING_RUNS + self.s.options.repeats)

    def run_plain(self, db: Driver, sql: str) -> float:
        is_exact = tuple(map(int, db.version.split("."))) >= EXACT_SUMS
        self.answers[sql] = Expected(
            db.fetch(sql), () if is_exact else self.statement.sums, "SQLite"
        )
        return db.ms

    def choose_cache(self, db: Driver, tables: Sequence[str], cutoff: int) -> str | None:
        """Leaves the faster one set and warm. There is none if both are cut off."""

        def set_up(cache: str, seconds: int) -> None:
            db.seconds = 0
            db.run(CACHES[cache])
            db.run("".join(f"SELECT count(*) FROM {table} NOT INDEXED;" for table in tables))
            db.seconds = seconds

        times: dict[str, float] = {}
        for cache in CACHES:
            set_up(cache, math.ceil(min(times.values()) / 1e3) if times else cutoff)
            with suppress(CutOff):
                times[cache] = self.run_plain(db, self.statement.text(0))
        if not times:
            return None
        faster = min(times, key=times.__getitem__)
        set_up(faster, 0)
        return faster

    def time_plain(self, tables: Sequence[str], cutoff: int) -> float:
        """Times the first run's text. The other texts then share one `cutoff`, unless that is 0."""
        s, each = self.s, self.statement
        with drive(s, "sqlite", self.file) as db:
            cache = self.choose_cache(db, tables, cutoff)
            if not cache:
                self.was_cut_off = True
                s.add(each.name, "sqlite", cutoff * 1e3, "ms", note=f"{db.version}, cut off")
                return cutoff * 1e3
            measure = partial(self.run_plain, db, each.text(0))
            ms = s.median(each.name, "sqlite", measure, note=lambda: f"{db.version}, {cache}")
            left = cutoff * 1e3 if cutoff else math.inf
            for sql in map(each.text, self.runs):
                if sql not in self.answers and left > ms:
                    left -= self.run_plain(db, sql)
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
            check_rows(rows, Expected(known.rows, each.sums, known.source), typed=False)
        return self.report_warm("duckdb", times)

    def run_gpumap(self, device: str, runs: range) -> tuple[list[float], str]:
        """The times of these runs in one new process, and what is to be said of them."""
        times, sources = [], set()
        with drive(self.s, device, self.file) as db:
            for sql in map(self.statement.text, runs):
                if sql not in self.answers:
                    raise RuntimeError("no peer gave an answer to check against")
                expected = self.answers[sql]
                check_rows(db.fetch(sql), expected, typed=expected.source == "SQLite")
                times.append(db.ms)
                sources.add(expected.source)
            return times, f"{db.way}; checked by {' and '.join(sorted(sources, reverse=True))}"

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


def time_statement(trial: Trial, tables: Sequence[str], peer: Any) -> dict[tuple[str, str], float]:
    """Returns gpumap's speed over its peers, by the kind of comparison and the device."""
    s, each = trial.s, trial.statement
    if each.constants and len(set(map(each.text, trial.runs))) < len(trial.runs):
        raise ValueError(f"{each.name} has too few constants for so many repeats")
    cutoff = s.options.cutoff if peer else 0
    plain = trial.attempt("sqlite", partial(trial.time_plain, tables, cutoff))
    theirs = trial.attempt("duckdb", partial(trial.time_duck, peer)) if peer else math.nan
    bound = "at least: SQLite was cut off" if trial.was_cut_off else ""
    speeds = {}
    for device in s.devices:
        first = trial.time_first(device)
        warm = trial.attempt(device, partial(trial.time_warm, device))
        for kind, speed, targets, note in (
            ("first run: speed over SQLite", plain / first, each.first_over_sqlite, bound),
            ("warm: speed over SQLite", plain / warm, (), bound),
            ("warm: speed over DuckDB", theirs / warm, each.warm_over_duck, ""),
        ):
            s.add(f"{each.name}, {kind}", device, speed, "x", *targets, note=note)
            speeds[kind, device] = speed
    return speeds


def time_suite(
    s: Session, statements: Sequence[Statement], tables: Sequence[str], file: File, peer: Any = None
) -> None:
    """`peer` is a connection to DuckDB's own copy of the tables."""
    speeds = [time_statement(Trial(s, each, file), tables, peer) for each in statements]
    for kind, device in speeds[0] if len(speeds) > 1 else ():
        mean = statistics.geometric_mean(each[kind, device] for each in speeds)
        s.ratio(f"geometric mean, {kind}", device, mean)
