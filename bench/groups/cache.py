"""The cache as an application meets it: through a pool of connections, and beside writers."""

from __future__ import annotations

import importlib
import json
import math
import multiprocessing
import shutil
import statistics
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from harness.data import File, Shop
from harness.driver import drive
from harness.report import M, at_most
from harness.session import Database, Group, Options, Session, check, peak_megabytes

from .plain import DELETE_ORPHANS, TWO_TABLES, sources
from .writes import scratch

CONNECTIONS = 50

COMMITS = 40
COMMIT_SECONDS = 0.05
COMMITS_TO_A_CHECKPOINT = 10

APPENDED = 1000

# The recipe's keys are all below this.
NEW_KEYS = 2**40

KEY_OF = {"users": "id", "events": "user_id"}


def create_map(db: Database, table: str) -> None:
    db.execute(f"CREATE VIRTUAL TABLE temp.known USING gpumap({KEY_OF[table]}, content='{table}')")


def look_up(db: Database, keys: Sequence[int]) -> tuple[int, int]:
    """The map's keys, and how many of `keys` it has. The load keeps an index from answering."""
    sql = "SELECT gpumap_load('known'), gpumap_count('known', ?)"
    distinct, found = db.execute(sql, (json.dumps(list(keys)),)).fetchall()[0]
    return distinct, found


def one_hit_one_miss(db: Database) -> list[int]:
    return [db.one("SELECT min(id) FROM users"), -1]


class Pool(NamedTuple):
    ms: float
    peak_mb: float
    cache_mb: float
    builds: int


def start_device(db: Database) -> None:
    """Keeps the start of CUDA out of the times that follow."""
    db.executescript("""
        CREATE VIRTUAL TABLE temp.starter USING gpumap(id INTEGER);
        INSERT INTO starter VALUES (1);
        SELECT gpumap_load('starter');
        DROP TABLE starter""")


def ask_together(s: Session, device: str, connections: int) -> Pool:
    """Each connection asks from a thread of its own, and all are open until the end."""
    with ExitStack() as stack:
        users = Shop(s.rows, "users")
        pool = [stack.enter_context(s.connect(device, users)) for _ in range(connections)]
        start_device(pool[0])
        keys = one_hit_one_miss(pool[0])
        for db in pool:
            create_map(db, "users")
        ready = threading.Barrier(connections)

        def ask(db: Database) -> tuple[float, float]:
            ready.wait()
            started = time.perf_counter()
            check(look_up(db, keys), (s.rows, 1))
            return started, time.perf_counter()

        with ThreadPoolExecutor(connections) as threads:
            starts, ends = zip(*threads.map(ask, pool), strict=True)
        return Pool(
            ms=(max(ends) - min(starts)) * 1e3,
            peak_mb=peak_megabytes(),
            cache_mb=pool[0].one("SELECT total(bytes) FROM gpumap_cache") / 1e6,
            builds=sum(db.stat("builds") for db in pool),
        )


def time_pool(s: Session, device: str, connections: int, case: str) -> Pool:
    """Each run has a new process. Returns the medians, and the most builds."""
    runs = []

    def measure() -> float:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            runs.append(process.submit(ask_together, s, device, connections).result())
        return runs[-1].ms

    pool = Pool(
        ms=statistics.median(s.samples(case, device, measure)),
        peak_mb=statistics.median(each.peak_mb for each in runs),
        cache_mb=statistics.median(each.cache_mb for each in runs),
        builds=max(each.builds for each in runs),
    )
    s.add(f"{case}: all answered", device, pool.ms, "ms", runs=len(runs))
    s.add(f"{case}: peak host memory", device, pool.peak_mb, "MB", runs=len(runs))
    s.add(f"{case}: cached on all devices", device, pool.cache_mb, "MB", runs=len(runs))
    s.add(f"{case}: builds", device, pool.builds, "", at_most(1), runs=len(runs))
    return pool


def pools(s: Session, device: str) -> None:
    case = f"{CONNECTIONS} connections"
    with s.attempt(case, device):
        one = time_pool(s, device, 1, "1 connection")
        many = time_pool(s, device, CONNECTIONS, case)
        s.ratio(f"{case}: time over one's", device, many.ms / one.ms)
        s.ratio(f"{case}: peak memory over one's", device, many.peak_mb / one.peak_mb, at_most(1.2))
        s.ratio(f"{case}: cached over one's", device, many.cache_mb / one.cache_mb, at_most(1.2))


def set_journal(s: Session, path: Path, mode: str) -> None:
    with s.connect("sqlite", path) as db:
        check(db.one(f"PRAGMA journal_mode = {mode}"), mode)


def commit_steadily(s: Session, path: Path, checkpoints: bool) -> None:
    """The writer is plain SQLite in another process."""
    with drive(s, "sqlite", path) as writer:
        writer.run("""
            PRAGMA busy_timeout = 5000; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0""")
        for commit in range(1, COMMITS + 1):
            writer.run("INSERT INTO log VALUES (zeroblob(1000))")
            time.sleep(COMMIT_SECONDS)
            if checkpoints and commit % COMMITS_TO_A_CHECKPOINT == 0:
                writer.run("PRAGMA wal_checkpoint(TRUNCATE)")


def beside_writer(s: Session, device: str, path: Path, checkpoints: bool) -> None:
    case = "beside a writer" + (" that checkpoints" if checkpoints else "")
    with s.attempt(case, device), s.connect(device, path) as db, ThreadPoolExecutor(1) as thread:
        create_map(db, "users")
        keys = one_hit_one_miss(db)
        check(look_up(db, keys), (s.rows, 1))
        builds, times = db.stat("builds"), list[float]()
        writing = thread.submit(commit_steadily, s, path, checkpoints)
        while not writing.done():
            started = time.perf_counter()
            check(look_up(db, keys), (s.rows, 1))
            times.append((time.perf_counter() - started) * 1e3)
            time.sleep(COMMIT_SECONDS / 5)
        writing.result()
        note = f"slowest {max(times):,.1f} ms"
        s.add(f"{case}: lookup", device, statistics.median(times), "ms", runs=len(times), note=note)
        allowed = COMMITS // COMMITS_TO_A_CHECKPOINT if checkpoints else 0
        note = f"{COMMITS} commits, {allowed} checkpoints"
        rebuilds = db.stat("builds") - builds
        s.add(f"{case}: rebuilds", device, rebuilds, "", at_most(allowed), note=note)


def time_build(s: Session, device: str, path: Path, table: str) -> float:
    """With nothing cached, so that every build reads pages. The limit ends with the connection."""
    case = f"{table}, build"
    with s.attempt(case, device), s.connect(device, path) as db:
        db.one("SELECT gpumap_config('cache_limit', 0)")
        start_device(db)
        create_map(db, table)
        return s.time(case, device, db.load, s.rows, before=db.unload, note=db.path_taken)
    return math.nan


def time_append(s: Session, device: str, path: Path, table: str, wal: bool, build: float) -> None:
    """Another connection appends under WAL, and the reader's own in a rollback journal."""
    case = f"{table}, append, {'WAL' if wal else 'own journal'}"
    set_journal(s, path, "wal" if wal else "delete")
    with s.attempt(case, device), s.connect(device, path) as db, s.connect("sqlite", path) as other:
        writer = other if wal else db
        writer.execute("PRAGMA synchronous = OFF")
        last = db.one(f"SELECT max(rowid) FROM {table}")
        create_map(db, table)
        check(db.load(), s.rows)
        builds = db.stat("builds")
        insert = f"INSERT INTO {table}({KEY_OF[table]}) SELECT value FROM json_each(?)"
        added = 0

        def measure() -> float:
            nonlocal added
            keys = range(NEW_KEYS + added, NEW_KEYS + added + APPENDED)
            writer.execute(insert, (json.dumps(list(keys)),))
            added += APPENDED
            started = time.perf_counter()
            answer = look_up(db, keys)
            seconds = time.perf_counter() - started
            check(answer, (s.rows + added, APPENDED))
            return seconds * 1e3

        try:
            times = [measure() for _ in range(s.options.repeats)]
            note = f"first {times[0]:,.1f} ms; {db.stat('builds') - builds} rebuilds"
        finally:
            writer.execute(f"DELETE FROM {table} WHERE rowid > ?", (last,))
        ms = statistics.median(times)
        s.add(f"{case}: lookup", device, ms, "ms", runs=len(times), note=note)
        s.ratio(f"{case}: time over a build", device, ms / build, at_most(0.05, rows=10 * M))


def delete_orphans(
    s: Session, device: str, path: Path, mode: str, expected: object
) -> tuple[float, float]:
    """The time for the statement, and with its commit. Python's driver issues the BEGIN."""
    copy = Path(shutil.copy(path, path.with_stem("copy")))
    set_journal(s, copy, mode)
    with closing(importlib.import_module("gpumap").connect(copy, factory=Database)) as db:
        db.one("SELECT gpumap_config('device', ?)", device)
        db.execute("PRAGMA synchronous = OFF")
        start_device(db)
        started = time.perf_counter()
        deleted = db.execute(DELETE_ORPHANS.sql).rowcount
        executed = time.perf_counter()
        check(db.in_transaction, True)
        db.commit()
        committed = time.perf_counter()
        left = db.execute("SELECT count(*), sum(amount) FROM events").fetchone()
    check((deleted, *left), expected)
    return (executed - started) * 1e3, (committed - started) * 1e3


def time_delete(s: Session, device: str, path: Path, mode: str, expected: object) -> list[float]:
    case = f"delete orphans, {'WAL' if mode == 'wal' else 'journal'}"
    with_commit = []

    def measure() -> float:
        alone, whole = delete_orphans(s, device, path, mode, expected)
        with_commit.append(whole)
        return alone

    ms = s.median(case, device, measure)
    whole = math.nan if math.isnan(ms) else statistics.median(with_commit)
    s.add(f"{case}, with the commit", device, whole, "ms", runs=len(with_commit))
    return [ms, whole]


def deletes(s: Session, path: Path) -> None:
    with s.connect("sqlite", Shop(s.rows, "answers")) as answers:
        sql = "SELECT (SELECT count(*) FROM orphans), sum(events), sum(amount) FROM days"
        expected = answers.execute(sql).fetchone()
    sys.path.insert(0, str(s.options.package))
    for device in s.back_ends:
        timed = partial(time_delete, s, device, path, expected=expected)
        journal, wal = timed("delete"), timed("wal")
        cases = ("delete orphans", "with the commit")
        for case, under_wal, in_journal in zip(cases, wal, journal, strict=True):
            s.ratio(f"{case}: WAL over a journal", device, under_wal / in_journal, at_most(1.3))


def pool_sizes(rows: int) -> list[int]:
    return sorted({min(rows, M), rows})


def cache(s: Session) -> None:
    for rows in pool_sizes(s.rows):
        sized = Session(s.options, s.report, s.group, rows)
        for device in s.back_ends:
            pools(sized, device)
        s.failed |= sized.failed
    with scratch(s, f"{TWO_TABLES}; CREATE TABLE log(entry)", **sources(s.rows)) as path:
        deletes(s, path)
        for device in s.back_ends:
            set_journal(s, path, "wal")
            for checkpoints in (False, True):
                beside_writer(s, device, path, checkpoints)
            for table in KEY_OF:
                build = time_build(s, device, path, table)
                for wal in (True, False):
                    time_append(s, device, path, table, wal, build)


def files(options: Options, rows: int) -> Sequence[File]:
    users = [Shop(size, "users") for size in pool_sizes(rows)]
    return [*users, Shop(rows, "events"), Shop(rows, "answers")]


CACHE = Group(cache, files, [10 * M], [10 * M], cached=True)
