"""What rests on the sort and the scan: keys in order, running totals, and duplicate keys."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from harness.data import Events, File, Keys, pair
from harness.report import M, at_least, at_most
from harness.session import Group, Options, Session, check

REPEATS = 10  # Rows for each key.

MAP = "CREATE VIRTUAL TABLE temp.known USING gpumap(user_id, amount, content='events')"
RUNNING = "gpumap_running('known', 'amount', 'sum')"
WINDOW = """(
    SELECT sum(amount) OVER (PARTITION BY user_id ORDER BY rowid ROWS UNBOUNDED PRECEDING) AS value
    FROM events)"""
# SQLite keeps a subquery's ORDER BY under sum(), though not under count().
IN_ORDER = "SELECT sum(user_id & 1023) FROM (SELECT user_id FROM {} ORDER BY user_id)"
HANDING = "SELECT sum(value & 1023) FROM (SELECT value FROM generate_series(1, {}) ORDER BY value)"


def repeated(rows: int) -> tuple[Keys, Events]:
    return Keys(rows // REPEATS), Events(rows, rows // REPEATS, 0)


def cycle_sum(count: int, period: int) -> int:
    """The sum of i % period for i below count."""
    return count // period * sum(range(period)) + sum(range(count % period))


def running_sum(keys: int) -> int:
    """A key's rows all have one amount, so its running totals are 1 to REPEATS times that."""
    return (cycle_sum(keys, 1000) + keys) * sum(range(REPEATS + 1))


def low_bits_sum(s: Session, keys: Keys) -> int:
    with s.connect("sqlite", keys) as db:
        return int(db.one("SELECT sum(id & 1023) FROM keys")) * REPEATS


def time_plain(s: Session) -> dict[str, float]:
    """Sorting is worse than linear, so a scaled time flatters SQLite."""
    keys, events = repeated(s.rows // s.share)
    cases = {
        "running sum": (f"SELECT sum(value) FROM {WINDOW}", running_sum(keys.rows)),
        "keys in order": (IN_ORDER.format("events"), low_bits_sum(s, keys)),
    }
    with s.connect("sqlite", events) as db:
        return {
            case: s.time(case, "sqlite", partial(db.one, sql), answer, scaled_by=s.share)
            for case, (sql, answer) in cases.items()
        }


def order(s: Session) -> None:
    keys, events = repeated(s.rows)
    plain = time_plain(s)
    handing = s.time(
        "handing over as many rows",
        "sqlite",
        partial(s.shell, "sqlite", HANDING.format(s.rows), keys),
        cycle_sum(s.rows + 1, 1024),
        note=lambda: "generate_series in the shell",
    )
    with s.connect("sqlite", keys) as db:
        lowest = db.execute("SELECT id FROM keys LIMIT 1000").fetchall()
    in_order = "SELECT user_id FROM known ORDER BY user_id LIMIT ?"
    # A case, the query for every row and for the first, their answers, and the gain on 2 cores.
    cases = [
        (
            "running sum",
            (f"SELECT sum(value) FROM {RUNNING}", running_sum(keys.rows)),
            (f"SELECT key FROM {RUNNING} LIMIT ?", lowest[0][0]),
            8,
        ),
        (
            "keys in order",
            (IN_ORDER.format("known"), low_bits_sum(s, keys)),
            (in_order, lowest[0][0]),
            5,
        ),
    ]
    for device in s.back_ends:
        with s.attempt("set-up", device), s.connect(device, events) as db:
            db.execute(MAP)
            check(db.load(), keys.rows)
            head = db.execute(in_order, (len(lowest) * REPEATS,)).fetchall()
            check(head == sorted(lowest * REPEATS), True)
            for case, (every, total), (one, least), gain in cases:
                # The map is made anew for each run, so that no sorted order is left in it.
                timed = partial(s.time, note=db.path_taken, before=db.reload)
                target = at_most(150, "gpu", 100 * M)
                timed(f"{case}, first row", device, partial(db.one, one, 1), least, target)
                ms = timed(f"{case}, map built", device, partial(db.one, every), total)
                target = at_most(1.5, "gpu", 100 * M)
                s.ratio(f"{case}: time over handing over", device, ms / handing, target)
                label = f"{case}, build included"
                ms = timed(label, device, partial(db.one, every), total, before=db.unload)
                target = at_least(gain, "cpu", 2 * M)
                s.ratio(f"{case}: speed over SQLite", device, plain[case] / ms, target)


def order_files(options: Options, rows: int) -> Sequence[File]:
    return [*repeated(rows), *repeated(rows // options.share(rows))]


def duplicates_files(options: Options, rows: int) -> Sequence[File]:
    return [pair(rows)[1], Events(rows, 1, 0)]


def duplicates(s: Session) -> None:
    """Build a map and join it so that every row comes out once: all keys distinct, or all one."""
    distinct, same = duplicates_files(s.options, s.rows)
    cases = [
        ("join, a row for each key", distinct, "'events', 'user_id'"),
        (
            "join, one key for all rows",
            same,
            "(SELECT gpumap_keys(user_id) FROM events WHERE rowid = 1)",
        ),
    ]
    for device in s.back_ends:
        times = []
        for case, events, probe in cases:
            with s.attempt(case, device), s.connect(device, events) as db:
                db.execute(MAP)
                db.load()
                join = partial(db.one, f"SELECT sum(map_rowid) FROM gpumap_join('known', {probe})")
                total = s.rows * (s.rows + 1) // 2
                times.append(s.time(case, device, join, total, before=db.unload))
        if len(times) == len(cases):
            s.ratio("one key: time over distinct keys", device, times[1] / times[0], at_most(1))


ORDER = Group(order, order_files, [2 * M], [100 * M])
DUPLICATES = Group(duplicates, duplicates_files, [10 * M], [10 * M])
