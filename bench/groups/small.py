"""Statements that SQLite is quick at, which gpumap must not slow down, on the store's tables.

Each is run through gpumap_prepare in C, `gpumap --run`, gpumap_query and the Python package, with
`device` left at auto. It also times what the command adds to a program's start.

gpumap and plain SQLite have the same large cache and the same keys, and take turns, since their
difference is smaller than a machine's changes of pace. What plain SQLite gives is the answer.
"""

from __future__ import annotations

import importlib
import itertools
import os
import resource
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import store
from harness.data import File, Store
from harness.driver import UNCHANGED, Driver, drive
from harness.report import M, at_most, figure
from harness.session import Group, Options, Session

CONNECTIONS = 2000
THREADS = 8
STARTS = 200

# A batch has as many runs as the slower side needs for this time, within these limits.
BATCH_MICROSECONDS, FEWEST_RUNS, MOST_RUNS = 2000, 2, 500
BATCHES_FOR_EACH_REPEAT = 4

Executor = sqlite3.Connection | sqlite3.Cursor


@dataclass(frozen=True)
class Statement:
    name: str
    sql: str
    table: str  # The parameter is an id of this table.


STATEMENTS = [
    Statement("point lookup", "SELECT * FROM sale WHERE id = ?", "sale"),
    Statement("index lookup", "SELECT id, name FROM track WHERE album = ?", "album"),
    Statement(
        "point join",
        "SELECT t.name, a.title FROM track t JOIN album a ON a.id = t.album WHERE t.id = ?",
        "track",
    ),
    Statement(
        "filtering join",
        "SELECT t.name FROM track t JOIN album a ON a.id = t.album"
        " WHERE t.id = ? AND a.year > 1990",
        "track",
    ),
    Statement(
        "IN a few",
        "SELECT id, name FROM track WHERE album IN (SELECT id FROM album WHERE artist = ?)",
        "artist",
    ),
    Statement(
        "IN a few, totals",
        "SELECT count(*), sum(seconds) FROM track"
        " WHERE album IN (SELECT id FROM album WHERE artist = ?)",
        "artist",
    ),
    Statement(
        "a page, joined",
        "SELECT t.name, al.title, ar.name FROM track t JOIN album al ON al.id = t.album"
        " LEFT JOIN artist ar ON ar.id = al.artist WHERE al.id = ? ORDER BY t.name LIMIT 20",
        "album",
    ),
    Statement(
        "a few groups, joined",
        "SELECT t.genre, count(*), sum(t.seconds) FROM album al JOIN track t ON t.album = al.id"
        " WHERE al.id = ? GROUP BY t.genre",
        "album",
    ),
    Statement(
        "a count for each of a few",
        "SELECT title, (SELECT count(*) FROM track WHERE track.album = album.id) FROM album"
        " WHERE id BETWEEN ?1 AND ?1 + 4",
        "album",
    ),
    Statement(
        "a small window",
        "SELECT name, sum(seconds) OVER (ORDER BY id) FROM track WHERE album = ?",
        "album",
    ),
    Statement(
        "range count", "SELECT count(*) FROM track WHERE album BETWEEN ?1 AND ?1 + 10", "album"
    ),
    Statement("small scan", "SELECT count(*) FROM artist WHERE name > 'M' AND +id < ?", "artist"),
    Statement(
        "names",
        "SELECT name, count(*) FROM track WHERE name < 'Brud' AND id <> ? GROUP BY name",
        "track",
    ),
    Statement(
        "names, NOT IN",
        "SELECT name, count(*) FROM track WHERE name < 'Brud'"
        " AND name NOT IN (SELECT title FROM album WHERE artist = ?) GROUP BY name",
        "artist",
    ),
]

# The microseconds for each run of a batch, and the answers.
Result = tuple[float, object]

# Runs a statement once for each key.
Runner = Callable[[str, Sequence[int]], Result]


@dataclass(frozen=True)
class Way:
    name: str
    plain: Runner
    ours: Runner
    has_new_text: bool = False

    def allowed(self, plain_us: float) -> float:
        return 2 * plain_us if self.has_new_text else 1.2 * plain_us + 4


def with_literal(sql: str, key: int) -> str:
    return sql.replace("?1", "?").replace("?", str(key))


def new_texts(serials: Iterator[int], sql: str, keys: Sequence[int]) -> list[str]:
    """The comment keeps a text new when a small table's keys come round again."""
    return [f"{with_literal(sql, key)} /* {next(serials)} */" for key in keys]


def c_ways(name: str, plain: Driver, ours: Driver) -> list[Way]:
    serials = itertools.count()

    def bound(db: Driver, sql: str, keys: Sequence[int]) -> Result:
        answer = db.ask("bind", "\n".join([sql, *map(str, [keys[0], *keys])]))
        return db.ms * 1e3 / len(keys), answer

    def lines(db: Driver, texts: Sequence[str]) -> Result:
        answer = db.ask("lines", "\n".join(texts))
        return db.ms * 1e3 / len(texts), answer

    def same_text(db: Driver, sql: str, keys: Sequence[int]) -> Result:
        text = with_literal(sql, keys[0])
        db.run(text)
        return lines(db, [text] * len(keys))

    def new_text(db: Driver, sql: str, keys: Sequence[int]) -> Result:
        return lines(db, new_texts(serials, sql, keys))

    return [
        Way(f"{name}, run again", partial(bound, plain), partial(bound, ours)),
        Way(f"{name}, prepared again", partial(same_text, plain), partial(same_text, ours)),
        Way(
            f"{name}, new text",
            partial(new_text, plain),
            partial(new_text, ours),
            has_new_text=True,
        ),
    ]


def crowded_way(plain: Driver, ours: Driver) -> Way:
    """Each thread has a connection, and runs the keys many times, as starting it takes a while."""
    rounds = 10

    def crowd(db: Driver, sql: str, keys: Sequence[int]) -> Result:
        answer = db.ask("crowd", "\n".join([sql, *map(str, rounds * list(keys))]))
        return db.ms * 1e3 / (len(keys) * rounds * THREADS), answer

    for db in (plain, ours):
        db.ask("open", str(THREADS))
    return Way(f"--run, {THREADS} threads", partial(crowd, plain), partial(crowd, ours))


def python_ways(plain: sqlite3.Connection, ours: sqlite3.Connection) -> list[Way]:
    serials = itertools.count()

    def timed(db: Executor, runs: Sequence[tuple[str, Sequence[int]]]) -> Result:
        started = time.perf_counter()
        rows = [db.execute(sql, parameters).fetchall() for sql, parameters in runs]
        return (time.perf_counter() - started) * 1e6 / len(runs), repr(rows)

    def bound(db: Executor, sql: str, keys: Sequence[int]) -> Result:
        return timed(db, [(sql, (key,)) for key in keys])

    def new_text(db: Executor, sql: str, keys: Sequence[int]) -> Result:
        return timed(db, [(text, ()) for text in new_texts(serials, sql, keys)])

    return [
        Way("Python, run again", partial(bound, plain), partial(bound, ours)),
        Way("Python, on a cursor", partial(bound, plain.cursor()), partial(bound, ours.cursor())),
        Way(
            "Python, new text", partial(new_text, plain), partial(new_text, ours), has_new_text=True
        ),
    ]


def query_table_way(plain: Driver, ours: Driver) -> Way:
    """gpumap_query beside a view. Neither takes a parameter, so both keep their first key."""
    names: dict[str, str] = {}

    def read(db: Driver, sql: str, keys: Sequence[int]) -> Result:
        if sql not in names:
            name, select = names.setdefault(sql, f"q{len(names)}"), with_literal(sql, keys[0])
            plain.run(f"CREATE TEMP VIEW {name} AS {select}")
            ours.run(f"CREATE VIRTUAL TABLE temp.{name} USING gpumap_query({select})")
        answer = db.ask(
            "bind", "\n".join([f"SELECT * FROM {names[sql]}", *["0"] * (1 + len(keys))])
        )
        return db.ms * 1e3 / len(keys), answer

    return Way("gpumap_query, run again", partial(read, plain), partial(read, ours))


def compare(s: Session, case: str, each: Statement, way: Way) -> None:
    rows = store.count(each.table, s.rows)
    keys = (turn * store.LARGE_PRIME % rows + 1 for turn in itertools.count(rows // 2))

    def batch(runs: int, ours_first: bool = False) -> tuple[float, float]:
        """Whichever goes second finds the pages in the processor's cache."""
        chosen = list(itertools.islice(keys, runs))
        order = (way.ours, way.plain) if ours_first else (way.plain, way.ours)
        results = {runner: runner(each.sql, chosen) for runner in order}
        (plain_us, expected), (us, answer) = results[way.plain], results[way.ours]
        if answer != expected:
            raise ValueError(f"wrong answer for a key among {chosen[:10]}")
        return plain_us, us

    batch(FEWEST_RUNS)
    runs = min(max(int(BATCH_MICROSECONDS / max(batch(FEWEST_RUNS))), FEWEST_RUNS), MOST_RUNS)
    times = [
        batch(runs, turn % 2 == 1) for turn in range(BATCHES_FOR_EACH_REPEAT * s.options.repeats)
    ]
    plain_us, us = map(statistics.median, zip(*times, strict=True))
    note = f"{figure(us / plain_us)} times SQLite's {figure(plain_us)} us"
    target = at_most(round(way.allowed(plain_us), 1))
    s.add(case, "auto", us, "us", target, runs=len(times) * runs, note=note)


def compare_all(s: Session, setting: str, ways: Sequence[Way]) -> None:
    for way, each in itertools.product(ways, STATEMENTS):
        case = f"{each.name}: {way.name}{setting}"
        if s.options.wants(each.name):
            with s.attempt(case, "auto"):
                compare(s, case, each, way)


def through_c(s: Session, setting: str, file: File | Path, idle: int) -> None:
    with drive(s, "sqlite", file) as plain, drive(s, "auto", file, tuned=True) as ours:
        for db in (plain, ours) if idle else ():
            db.ask("open", str(idle))
        compare_all(s, setting, [*c_ways("C", plain, ours), query_table_way(plain, ours)])


def through_command(s: Session, setting: str, file: File | Path, idle: int) -> None:
    with (
        drive(s, "sqlite", file) as plain,
        drive(s, UNCHANGED, file) as ours,
    ):
        for db in (plain, ours) if idle else ():
            db.ask("open", str(idle))
        crowded = [] if idle else [crowded_way(plain, ours)]
        compare_all(s, setting, [*c_ways("--run", plain, ours), *crowded])


def time_starts(s: Session) -> None:
    def ms(command: list[str]) -> float:
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
        return (time.perf_counter() - started) * 1e3

    command, shell, query = str(s.options.command), s.options.shell[-1], [":memory:", "SELECT 1"]
    environment = os.environ | {"GPUMAP_SQLITE3": shell}
    for case, plain, ours, most_ms in [
        ("the shell", [shell, *query], [command, *query], 3),
        ("a program that opens no database", ["true"], [command, "--run", "true"], 2),
    ]:
        more_ms = statistics.median(ms(ours) - ms(plain) for _ in range(STARTS))
        s.add(f"added to the start of {case}", "auto", more_ms, "ms", at_most(most_ms), runs=STARTS)


def through_python(s: Session, setting: str, file: File | Path, idle: int) -> None:
    connect = importlib.import_module("gpumap").connect
    with ExitStack() as stack:
        plain, ours, *_ = (
            stack.enter_context(closing(opener(s.uri(file), uri=True)))
            for opener in (sqlite3.connect, *[connect] * (1 + idle))
        )
        for db in (plain, ours):
            db.executescript(s.preamble("sqlite", {}, tuned=True))
        compare_all(s, setting, python_ways(plain, ours))


@contextmanager
def beside_large_wal(s: Session) -> Iterator[Path]:
    """A copy of the store, with every page of its sales in a WAL that a writer keeps open."""
    with tempfile.TemporaryDirectory(dir=s.options.data) as folder:
        path = Path(shutil.copy(s.path(Store(s.rows)), folder))
        with drive(s, "sqlite", path) as writer:
            writer.run("""
                PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
                UPDATE sale SET quantity = quantity + 1 WHERE id % 8 = 0""")
            s.add("the WAL", "sqlite", Path(f"{path}-wal").stat().st_size / 1e6, "MB")
            yield path


def in_setting(s: Session, setting: str, file: File | Path, idle: int = 0) -> None:
    for through in (through_c, through_command, through_python):
        with s.attempt(f"set-up{setting}", "auto"):
            through(s, setting, file, idle)


def small(s: Session) -> None:
    sys.path.insert(0, str(s.options.package))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    time_starts(s)
    in_setting(s, "", Store(s.rows))
    with beside_large_wal(s) as path:
        in_setting(s, ", WAL", path)
    in_setting(s, f", {CONNECTIONS} open", Store(s.rows), idle=CONNECTIONS - 1)


def files(options: Options, rows: int) -> Sequence[File]:
    return [Store(rows)]


SMALL = Group(small, files, [M], [M], cached=True)
