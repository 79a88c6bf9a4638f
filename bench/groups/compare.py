"""Whole jobs on every engine: plain SQLite, gpumap on each device, and DuckDB."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial

from harness import duck
from harness.data import DUCK_SCRIPT, Duck, Events, File, Keys, evict, pair
from harness.driver import drive
from harness.report import K, M, at_least, at_most, short
from harness.session import Group, Options, Session, check, output

from .job import COUNT, MAP, PLAIN, first, time_plain

BUILT, INCLUDED = "count, map built", "count, build included"  # By gpumap_count.
UNCHANGED, PROCESS = "unchanged count", "unchanged count, new process"

IN_SHELL = f"CREATE VIRTUAL TABLE temp.answer USING gpumap_query({PLAIN}); SELECT * FROM answer"

# Targets for integer keys, in ms and in times the peer's speed.
TIME = {BUILT: [at_most(60, "gpu", 100 * M)], PROCESS: [at_most(1000, "gpu", 100 * M)]}
OVER_SQLITE = {
    BUILT: [at_least(2000, "gpu", 100 * M), at_least(50, "cpu", 10 * M)],
    INCLUDED: [at_least(20, "cpu", 10 * M)],
}
OVER_DUCKDB = {INCLUDED: [at_least(8, "gpu", 100 * M)], UNCHANGED: [at_least(2.5, "cpu", 100 * M)]}
TEXT_OVER_DUCKDB = {UNCHANGED: [at_least(1.5, "cpu", 100 * M)]}


def pair_files(spelling: str, options: Options, rows: int) -> Sequence[File]:
    return [*pair(rows, spelling), *([Duck(rows, spelling)] if options.duckdb else [])]


def time_plain_process(
    s: Session, case: str, spelling: str, warm_ms: float, before: Callable[[], None] | None = None
) -> float:
    """Start-up is paid once, so the probes that are left out count at their warm cost."""
    keys, events = pair(s.rows, spelling)
    rows = s.rows // s.share
    return s.time(
        case,
        "sqlite",
        lambda: s.shell("sqlite", PLAIN + first(rows), events, k=keys),
        rows // 2,
        before=before,
        scaled_by=s.share,
        scale=lambda ms: ms + warm_ms * (1 - 1 / s.share),
        once=before is not None,
    )


def duck_process(s: Session, file: Duck) -> int:
    return int(output([sys.executable, str(DUCK_SCRIPT), "query", str(s.path(file)), PLAIN]))


def time_duck(s: Session, keys: Keys, events: Events) -> dict[str, float]:
    """DuckDB builds a hash table in each query, so one time stands against each of gpumap's."""
    file = Duck(s.rows, keys.spelling)
    with s.attempt("set-up", "duckdb"):
        with duck.connect(s.path(file)) as db, s.connect("sqlite", events, k=keys) as sqlite:
            for table in ("keys", "events"):
                head = f"SELECT * FROM {table} LIMIT 20"
                check(db.execute(head).fetchall(), sqlite.execute(head).fetchall())
            db.execute("SELECT min(hash(id)) FROM keys UNION SELECT min(hash(user_id)) FROM events")
            db.fetchall()  # Both columns are now in its buffers.
            ms = s.time("count", "duckdb", lambda: db.execute(PLAIN).fetchone()[0], s.rows // 2)
        process = partial(duck_process, s, file)
        new = s.time(PROCESS, "duckdb", process, s.rows // 2, note=lambda: "with Python's start-up")
        return {BUILT: ms, INCLUDED: ms, UNCHANGED: ms, PROCESS: new}
    return {}


def time_gpumap(s: Session, device: str, keys: Keys, events: Events) -> dict[str, float]:
    targets = TIME if keys.spelling == "integer" else {}
    times: dict[str, float] = {}
    with s.attempt("set-up", device), s.connect(device, events, k=keys) as db:
        db.execute(MAP)
        check(db.load(), keys.rows)
        for case, before in ((BUILT, None), (INCLUDED, db.unload)):
            times[case] = s.time(
                case,
                device,
                lambda: db.one(COUNT),
                s.rows // 2,
                *targets.get(case, []),
                before=before,
                note=db.path_taken,
            )
    with s.attempt(UNCHANGED, device), drive(s, device, events, k=keys) as driver:
        expected = driver.run(f"SELECT {s.rows // 2}")
        if device == "auto":  # Starts CUDA, as the cases above have it started.
            driver.run("SELECT * FROM gpumap_devices")
        times[UNCHANGED] = s.median(UNCHANGED, device, partial(driver.time, PLAIN, expected))
    process = partial(s.shell, device, IN_SHELL, events, k=keys)
    times[PROCESS] = s.time(PROCESS, device, process, s.rows // 2, *targets.get(PROCESS, []))
    return times


def compare(spelling: str, s: Session) -> None:
    keys, events = pair(s.rows, spelling)
    integer = spelling == "integer"
    times = {device: time_gpumap(s, device, keys, events) for device in s.devices}
    plain = time_plain(s, keys, events)
    new = time_plain_process(s, PROCESS, spelling, plain)
    over_sqlite = {BUILT: plain, INCLUDED: plain, UNCHANGED: plain, PROCESS: new}
    over_duck = time_duck(s, keys, events) if s.options.duckdb else {}
    peers = [
        ("SQLite", over_sqlite, OVER_SQLITE if integer else {}),
        ("DuckDB", over_duck, OVER_DUCKDB if integer else TEXT_OVER_DUCKDB),
    ]
    for device in s.back_ends:
        for peer, theirs, targets in peers:
            for case, ms in times[device].items():
                ratio = theirs.get(case, math.nan) / ms
                s.ratio(f"{case}: speed over {peer}", device, ratio, *targets.get(case, []))
        speed = s.path(events).stat().st_size / times[device].get(BUILT, math.nan) / 1e6
        bounds = [] if integer else [at_least(20, "gpu", 50 * M)]
        s.add(f"{BUILT}: file read", device, speed, "GB/s", *bounds)
    if len(times) == 3:
        for case, ms in times["auto"].items():
            better = min(times[device].get(case, math.nan) for device in s.back_ends)
            s.ratio(f"{case}: time over the better", "auto", ms / better, at_most(1.15))


def uncached(s: Session) -> None:
    """Each engine once, from a new process, with its files dropped from the page cache."""
    keys, events = pair(s.rows)
    case = f"{PROCESS}, not cached"
    drop = partial(evict, [s.path(keys), s.path(events)])
    time_plain_process(s, case, "integer", time_plain(s, keys, events), before=drop)
    for device in s.devices:
        process = partial(s.shell, device, IN_SHELL, events, k=keys)
        s.time(case, device, process, s.rows // 2, before=drop, once=True)
    if s.options.duckdb:
        file = Duck(s.rows)
        process, drop = partial(duck_process, s, file), partial(evict, [s.path(file)])
        s.time(case, "duckdb", process, s.rows // 2, before=drop, once=True)


def known_pair(rows: int) -> tuple[Events, Events]:
    """Upper-case digests with repeats, and lower-case ones of which half are among them."""
    distinct = rows * 7 // 40
    return Events(rows, distinct, 0, "HEX"), Events(rows // 40, distinct, 2, "hex")


def known_files(options: Options, rows: int) -> Sequence[File]:
    return [*known_pair(rows), *known_pair(rows // options.share(rows))]


def known(s: Session) -> None:
    """Known-file filtering, from a new process, over an unindexed and read-only table."""
    case = "unknown files, new process"
    listed, found = known_pair(s.rows)
    sql = """
        CREATE VIRTUAL TABLE temp.known USING gpumap(user_id COLLATE NOCASE, content='k.events');
        SELECT count(*) FROM gpumap_anti('known', 'main.events', 'user_id')"""
    shape = f"{short(listed.keys)} distinct digests, {short(found.rows)} probes"
    for device in s.devices:
        process = partial(s.shell, device, sql, found, k=listed)
        target = at_most(5000, "gpu", 400 * M)
        s.time(case, device, process, found.rows // 2, target, note=lambda: shape)
    listed, found = known_pair(s.rows // s.share)
    sql = """
        SELECT count(*) FROM main.events
        WHERE user_id COLLATE NOCASE NOT IN (SELECT user_id FROM k.events)"""
    process = partial(s.shell, "sqlite", sql, found, k=listed)
    s.time(case, "sqlite", process, found.rows // 2, scaled_by=s.share)


SMALL = (K, 10 * K, 100 * K, M, 10 * M)

INTEGER = Group(
    partial(compare, "integer"), partial(pair_files, "integer"), SMALL, (*SMALL, 100 * M)
)
TEXT = Group(partial(compare, "hex"), partial(pair_files, "hex"), SMALL, (*SMALL, 50 * M, 100 * M))
UNCACHED = Group(uncached, partial(pair_files, "integer"), [10 * M], [100 * M])
KNOWN = Group(known, known_files, [4 * M], [400 * M])
