"""The other ways to build and probe a map: in bulk, with their memory, and row by row."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from harness.data import Events, File, pair
from harness.report import M, at_least, at_most
from harness.session import Database, Group, Options, Session, check

from .job import COUNT, MAP, PLAIN, first, time_plain, warm


def megabytes(field: str) -> float:
    """VmRSS, the process's resident memory, or VmHWM, its peak."""
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e6


def reset_peak() -> float:
    Path("/proc/self/clear_refs").write_text("5")
    return megabytes("VmRSS")


def memory(s: Session, device: str, db: Database) -> None:
    """Buffers that the build left for the probe to reuse show only in the last figure."""
    db.execute("CREATE TEMP TABLE one AS SELECT 1 AS id")
    db.execute("CREATE VIRTUAL TABLE temp.starter USING gpumap(id, content='one')")
    db.one("SELECT gpumap_load('starter')")  # The driver's own memory is not the map's.
    empty = megabytes("VmRSS")
    check(db.load(), s.rows)
    built = reset_peak()
    check(db.one(COUNT), s.rows // 2)
    peak, size = megabytes("VmHWM"), db.stat("bytes")
    on_host = size / 1e6 if db.stat("device") == "cpu" else 0
    s.add("map bytes for each key", device, size / s.rows, "B", at_most(36, "gpu"))
    s.add("RSS growth during a probe", device, peak - built, "MB", at_most(256))
    s.add("RSS beyond the map, build and probe", device, peak - empty - on_host, "MB", at_most(256))


def bulk_files(options: Options, rows: int) -> Sequence[File]:
    return [*pair(rows), Events(rows, rows, 100)]


def bulk_on(s: Session, device: str) -> None:
    keys, events, sparse = bulk_files(s.options, s.rows)
    with s.attempt("set-up", device), s.connect(device, events, k=keys, sparse=sparse) as db:
        db.execute(MAP)
        with s.attempt("memory", device):
            memory(s, device, db)
        target = at_most(200, "gpu", 100 * M)
        s.time("build", device, db.load, s.rows, target, before=db.unload, note=db.path_taken)

        anti = partial(db.one, "SELECT count(key) FROM gpumap_anti('known', ?, 'user_id')")
        case, target = "anti, 1 row in 100 missing", at_most(150, "gpu", 100 * M)
        s.time(
            case, device, lambda: anti("sparse.events"), s.rows // 100, target, note=db.path_taken
        )

        db.execute("CREATE VIRTUAL TABLE temp.seen USING gpumap(user_id, content='main.events')")
        check(db.one("SELECT gpumap_load('seen')"), s.rows)
        count = partial(db.one, "SELECT gpumap_count('known', 'seen', 'user_id')")
        case, target = "count, another map as the probe", at_most(6, "gpu", 100 * M)
        s.time(case, device, count, s.rows // 2, target, note=db.path_taken)


def bulk(s: Session) -> None:
    for device in reversed(s.back_ends):  # Memory freed by the CPU's map would hide the GPU's.
        bulk_on(s, device)
    time_plain(s, *pair(s.rows))


# A case, its SQL over the map, and how many times SQLite's speed it should reach on 2 cores.
ROW_BY_ROW = [
    (
        "count over gpumap_keys",
        "SELECT gpumap_count('known', (SELECT gpumap_keys(user_id) FROM events))",
        12,
    ),
    (
        "EXISTS",
        "SELECT count(*) FROM events WHERE EXISTS (SELECT 1 FROM known WHERE id = user_id)",
        4,
    ),
    ("JOIN", "SELECT count(*) FROM events JOIN known ON id = user_id", 4),
    ("gpumap_contains", "SELECT count(*) FROM events WHERE gpumap_contains('known', user_id)", 4),
]


def rowwise(s: Session) -> None:
    """SQLite scans the events here, so both engines get its large cache and mmap."""
    keys, events = pair(s.rows)
    part = s.rows // s.share
    # The list's b-tree makes this cost more than linear, so both engines get the same part.
    listed = "SELECT count(*) FROM {} WHERE id IN (SELECT user_id FROM events WHERE 1{})"
    in_case = "key IN (SELECT ...)"

    def time_in(engine: str, db: Database, table: str) -> float:
        query = partial(db.one, listed.format(table, first(part)))
        return s.time(in_case, engine, query, part // 2, scaled_by=s.share)

    with s.connect("sqlite", events, k=keys) as db:
        warm(db)
        query = partial(db.one, PLAIN + first(part))
        plain = s.time("count", "sqlite", query, part // 2, scaled_by=s.share)
        plain_in = time_in("sqlite", db, "keys")
    for device in s.back_ends:
        with s.attempt("set-up", device), s.connect(device, events, tuned=True, k=keys) as db:
            db.execute(MAP)
            check(db.load(), s.rows)
            for case, sql, gain in ROW_BY_ROW:
                ms = s.time(case, device, partial(db.one, sql), s.rows // 2)
                target = at_least(gain, "cpu", 10 * M)
                s.ratio(f"{case}: speed over SQLite", device, plain / ms, target)
            ms = time_in(device, db, "known")
            s.ratio(f"{in_case}: speed over SQLite", device, plain_in / ms, at_least(1))


BULK = Group(bulk, bulk_files, [10 * M], [100 * M])
ROWWISE = Group(rowwise, lambda _, rows: pair(rows), [10 * M], [10 * M])
