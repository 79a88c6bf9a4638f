"""gpumap against itself: when interrupted, at ten times the size, and short of GPU memory."""

from __future__ import annotations

import sqlite3
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

from harness.data import File, pair
from harness.report import M, at_most, short
from harness.session import Database, Group, Options, Session, check

from .job import COUNT, MAP, time_plain

MOMENTS = (0.1, 0.3, 0.5, 0.7)  # When to interrupt, as parts of the time the call takes.


def latency(db: Database, sql: str, expected: object, delay_ms: float) -> float | None:
    """Time from sqlite3_interrupt, which is all that Ctrl-C does, to the call's return.

    None if the call returned first. One that ran on to its end must have the right answer.
    """
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        db.interrupt()

    timer = threading.Timer(delay_ms / 1e3, interrupt)
    timer.start()
    try:
        check(db.one(sql), expected)
    except sqlite3.OperationalError as error:
        if "interrupt" not in str(error):
            raise
    finally:
        returned = time.perf_counter()
        timer.cancel()
        timer.join()
    return (returned - sent[0]) * 1e3 if sent and sent[0] < returned else None


def interrupt_call(
    s: Session, case: str, device: str, db: Database, sql: str, before: Callable[[], object]
) -> None:
    with s.attempt(f"{case}, interrupted", device):
        before()
        expected = db.one(sql)
        ms = s.time(case, device, partial(db.one, sql), expected, before=before, once=True)
        waits = []
        for moment in MOMENTS:
            before()
            wait = latency(db, sql, expected, ms * moment)
            waits += [] if wait is None else [wait]
        check(db.one(sql), expected)
        if not waits:
            raise RuntimeError("the call ended before each interrupt; give it more rows")
        note = f"median {statistics.median(waits):.3g} ms"
        label = f"{case}: longest wait after Ctrl-C"
        s.add(label, device, max(waits), "ms", at_most(100), runs=len(waits), note=note)


def interrupt(s: Session) -> None:
    keys, events = pair(s.rows)
    for device in s.back_ends:
        with s.attempt("set-up", device), s.connect(device, events, k=keys) as db:
            db.execute(MAP)
            check((db.load(), db.one(COUNT)), (s.rows, s.rows // 2))
            interrupt_call(s, "build", device, db, "SELECT gpumap_load('known')", db.unload)
            interrupt_call(s, "count", device, db, COUNT, db.load)
            db.execute("DROP TABLE known")
            db.execute("CREATE VIRTUAL TABLE temp.known USING gpumap(user_id, content='events')")
            sort = "SELECT user_id FROM known ORDER BY user_id LIMIT 1"
            check(db.one(sort) < 2**40 // s.rows, True)  # Only the least key is so small.
            interrupt_call(s, "sort", device, db, sort, db.reload)


def scaling_files(options: Options, rows: int) -> Sequence[File]:
    return [*pair(rows // 10), *pair(rows)]


def scaling(s: Session) -> None:
    for device in s.back_ends:
        with s.attempt("set-up", device):
            times, sizes = [], []
            for rows in (s.rows // 10, s.rows):
                keys, events = pair(rows)
                with s.connect(device, events, k=keys) as db:
                    db.execute(MAP)
                    check(db.load(), rows)
                    sizes.append(db.stat("bytes"))
                    case, count = f"count of {short(rows)}, build included", partial(db.one, COUNT)
                    times.append(s.time(case, device, count, rows // 2, before=db.unload))
            # "About tenfold": the smaller map fits the caches better.
            s.ratio("time at ten times the rows", device, times[1] / times[0], at_most(12))
            s.ratio("memory at ten times the rows", device, sizes[1] / sizes[0], at_most(12))


def limit(s: Session) -> None:
    """Count with gpu_memory_limit at half the map's size, beside the CPU, which has no limit."""
    keys, events = pair(s.rows)
    with s.connect("cpu", events, k=keys) as db:
        db.execute(MAP)
        db.load()
        allowed = db.stat("bytes") // 2
    times = {}
    for device in ("cpu", "auto"):
        with s.attempt("set-up", device), s.connect(device, events, k=keys) as db:
            db.one("SELECT gpumap_config('gpu_memory_limit', ?)", allowed)
            db.execute(MAP)
            check(db.load(), s.rows)
            for case, before in (("count, map built", None), ("count, build included", db.unload)):
                count = partial(db.one, COUNT)
                ms = s.time(case, device, count, s.rows // 2, before=before, note=db.path_taken)
                times[device, case] = ms
                if device == "auto" and ("cpu", case) in times:
                    ratio = ms / times["cpu", case]
                    s.ratio(f"{case}: time over cpu", device, ratio, at_most(1.25))
    s.add("gpu_memory_limit", "auto", allowed / 1e6, "MB")
    time_plain(s, keys, events)


INTERRUPT = Group(interrupt, lambda _, rows: pair(rows), [10 * M], [100 * M])
SCALING = Group(scaling, scaling_files, [10 * M], [100 * M])
LIMIT = Group(limit, lambda _, rows: pair(rows), [], [100 * M])
