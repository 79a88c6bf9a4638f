"""Speed beside writes. Keys and events share one scratch file, so each write bears on the map."""

from __future__ import annotations

import itertools
import math
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness.data import Events, File, Keys
from harness.report import M, at_most
from harness.session import Database, Group, Options, Session, check

from .job import first, warm

MISSING = "FROM gpumap_anti('known', 'events', 'user_id')"
READ = f"SELECT count(key) {MISSING}"

# A case, its statement, and a query that then counts the missing rows it handled.
STATEMENTS = [
    ("CREATE TABLE AS", f"CREATE TABLE made AS SELECT key {MISSING}", "SELECT count(*) FROM made"),
    ("INSERT ... SELECT", f"INSERT INTO orphans SELECT key {MISSING}", "SELECT changes()"),
    (
        "DELETE",
        f"DELETE FROM events WHERE rowid IN (SELECT probe_rowid {MISSING})",
        "SELECT changes()",
    ),
]

LOOP_TURNS = 1000


@contextmanager
def scratch(s: Session, sql: str, **attached: File) -> Iterator[Path]:
    """A database that `sql` fills from the attached files."""
    with tempfile.TemporaryDirectory(dir=s.options.data) as folder:
        path = Path(folder) / "scratch.db"
        path.touch()
        with s.connect("cpu", path, tuned=True, **attached) as db:
            db.executescript(f"PRAGMA synchronous = OFF; BEGIN; {sql}; COMMIT")
        yield path


def own_time(s: Session, case: str, device: str, db: Database, sql: str, count: str = "") -> float:
    """gpumap's part of a statement, which leaves out SQLite's writing. A write is rolled back."""
    notes = set()

    def measure() -> float:
        if count:
            db.execute("BEGIN")
        try:
            rows = db.execute(sql).fetchall()
            ms: float = db.stat("last_ms")
            notes.add(db.path_taken())
            check(db.one(count) if count else rows[0][0], s.rows // 100)
            return ms
        finally:
            db.rollback()

    with s.attempt(case, device):
        check(db.load(), s.rows)
        builds = db.stat("builds")
        values = s.samples(case, device, measure)
        note = "; ".join([*sorted(notes), f"{db.stat('builds') - builds} rebuilds"])
        s.add(case, device, statistics.median(values), "ms", runs=len(values), note=note)
        return statistics.median(values)
    return math.nan


def writes_on(s: Session, device: str, path: Path) -> None:
    with s.attempt("set-up", device), s.connect(device, path) as db:
        db.executescript("""
            PRAGMA synchronous = OFF;
            PRAGMA journal_mode = DELETE;
            CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='keys')""")
        read = own_time(s, "plain read", device, db, READ)
        for case, sql, count in STATEMENTS:
            ms = own_time(s, case, device, db, sql, count)
            s.ratio(f"{case}: time over the plain read", device, ms / read, at_most(1.5))

        db.execute("PRAGMA journal_mode = WAL").fetchall()
        with s.connect("sqlite", path) as writer:
            writer.executescript("""
                PRAGMA synchronous = OFF;
                PRAGMA wal_autocheckpoint = 0;
                UPDATE events SET amount = amount + 1 WHERE rowid % 10000 = 1""")
            ms = own_time(s, "live WAL", device, db, READ)
            s.ratio("live WAL: time over the plain read", device, ms / read, at_most(1.5))


def writes_files(options: Options, rows: int) -> Sequence[File]:
    return [Keys(rows), Events(rows, rows, 100)]


def writes(s: Session) -> None:
    keys, events = writes_files(s.options, s.rows)
    fill = """
        CREATE TABLE keys(id INTEGER PRIMARY KEY);
        CREATE TABLE events(user_id INTEGER, amount INTEGER);
        CREATE TABLE orphans(user_id INTEGER);
        INSERT INTO main.keys SELECT * FROM k.keys;
        INSERT INTO main.events SELECT * FROM e.events"""
    with scratch(s, fill, k=keys, e=events) as path:
        with s.connect("sqlite", path) as db:
            warm(db)
            part = s.rows // s.share
            sql = "SELECT count(*) FROM events WHERE user_id NOT IN (SELECT id FROM keys)"
            query = partial(db.one, sql + first(part))
            s.time("plain read", "sqlite", query, part // 100, scaled_by=s.share)
        for device in s.back_ends:
            writes_on(s, device, path)


def loop(db: Database, written: str, read: str, fresh: Iterator[int], batched: bool) -> int:
    """Insert new keys and look each up at once. Returns how many were found."""
    insert, lookup = (
        f"INSERT INTO {written} VALUES (?)",
        f"SELECT count(*) FROM {read} WHERE id = ?",
    )
    found = 0
    if batched:
        db.execute("BEGIN")
    for key in itertools.islice(fresh, LOOP_TURNS):
        db.execute(insert, (key,))
        found += db.one(lookup, key)
    db.commit()
    return found


def time_lookups(
    s: Session, engine: str, path: Path, written: str, read: str, fresh: Iterator[int]
) -> dict[str, float]:
    """The write-and-lookup loop in both ways of committing, and one lookup in a new process."""
    times = {}
    kind = {"keys": "table", "known": "index", "stored": "stored"}[read]
    with s.attempt(f"{kind}, set-up", engine):
        with s.connect(engine, path, tuned=True) as db:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            key = db.one("SELECT id FROM keys LIMIT 1 OFFSET ?", s.rows // 2)
            for case, batched in (("loop of commits", False), ("loop in a transaction", True)):
                if engine != "sqlite":
                    db.one("SELECT gpumap_load(?)", read)
                times[case] = s.time(
                    f"{kind}, {case}",
                    engine,
                    partial(loop, db, written, read, fresh, batched),
                    LOOP_TURNS,
                    note=lambda: f"{LOOP_TURNS} writes and lookups, WAL",
                )
            db.executescript("PRAGMA journal_mode = DELETE")
        process = partial(s.shell, engine, f"SELECT count(*) FROM {read} WHERE id = {key}", path)
        times["new process"] = s.time(f"{kind}, new process", engine, process, 1)
    return times


def lookups(s: Session) -> None:
    fill = """
        CREATE TABLE keys(id INTEGER PRIMARY KEY);
        INSERT INTO main.keys SELECT * FROM k.keys;
        CREATE VIRTUAL TABLE known USING gpumap(id, content='keys');
        CREATE VIRTUAL TABLE stored USING gpumap(id INTEGER);
        INSERT INTO stored SELECT id FROM k.keys"""
    with scratch(s, fill, k=Keys(s.rows)) as path:
        with s.connect("sqlite", Keys(s.rows)) as db:
            taken = {key for (key,) in db.execute("SELECT id FROM keys")}
        scattered = (turn * 0x9E3779B97F % 2**40 for turn in itertools.count())
        fresh = (key for key in scattered if key not in taken)
        plain = time_lookups(s, "sqlite", path, "keys", "keys", fresh)
        for device in s.devices:
            for kind, written, read in (("index", "keys", "known"), ("stored", "stored", "stored")):
                for case, ms in time_lookups(s, device, path, written, read, fresh).items():
                    ratio = ms / plain.get(case, math.nan)
                    s.ratio(f"{kind}, {case}: time over SQLite", device, ratio, at_most(3))


WRITES = Group(writes, writes_files, [2 * M], [10 * M])
LOOKUPS = Group(lookups, lambda _, rows: [Keys(rows)], [M], [M])
