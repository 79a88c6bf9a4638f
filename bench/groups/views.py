"""A count through filtered views on both sides, beside the same count on their tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from harness.data import File, pair
from harness.report import M, at_most, short
from harness.session import Database, Group, Options, Session, check

from .job import COUNT, MAP
from .writes import scratch

KEY_RANGE = 1 << 40  # generate.c spreads the keys evenly over this.

# A case, and how many rows in 1000 its filter keeps on each side.
INTEGER_FILTERS = [("99% kept", 990), ("half kept", 500), ("2% kept", 20)]

TEXT_ROWS = 2 * M
TEXT_FILL = """
    CREATE TABLE keys(id INTEGER PRIMARY KEY, country TEXT);
    INSERT INTO keys SELECT id, 'C' || (id % 10) FROM k.keys;
    CREATE TABLE events(user_id INTEGER, day TEXT);
    INSERT INTO events
        SELECT user_id, date('2026-01-01', (amount % 365) || ' days') FROM e.events"""


@dataclass(frozen=True)
class Filters:
    """A condition for each side, and the count through both."""

    case: str
    on_keys: str
    on_events: str
    count: int


def time_count(s: Session, db: Database, case: str, device: str, sql: str, count: int) -> float:
    """Each run builds the map `known`, which is dropped after the last."""
    action = partial(db.one, sql)
    ms = s.time(case, device, action, count, before=db.unload, note=db.path_taken)
    db.execute("DROP TABLE known")
    return ms


def compare(
    s: Session, db: Database, device: str, case: str, rows: int, filters: Sequence[Filters]
) -> None:
    """Time the count on the tables `keys` and `events`, and then through each pair of views."""
    db.execute("CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='keys')")
    on_tables = time_count(s, db, case, device, COUNT, rows // 2)
    for each in filters:
        db.executescript(f"""
            CREATE TEMP VIEW some_keys AS SELECT id FROM keys WHERE {each.on_keys};
            CREATE TEMP VIEW some_events AS SELECT user_id FROM events WHERE {each.on_events};
            CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='some_keys')""")
        sql = "SELECT gpumap_count('known', 'some_events', 'user_id')"
        on_views = time_count(s, db, f"views, {each.case}", device, sql, each.count)
        s.ratio(f"{each.case}: time over the tables'", device, on_views / on_tables, at_most(1.3))
        db.executescript("DROP VIEW some_keys; DROP VIEW some_events")


def integer_filters(db: Database, rows: int) -> list[Filters]:
    """Each keeps the lowest keys, and the events with the lowest amounts.

    A plain join takes minutes at full size, so SQLite counts among the matches of the whole
    tables instead. An event's amount follows from its key, as in generate.c.
    """
    amount = f"key / {KEY_RANGE // rows} % 1000 + 1"
    bounds = [(case, KEY_RANGE * kept // 1000, kept) for case, kept in INTEGER_FILTERS]
    sums = ", ".join(f"sum(key < {key} AND {amount} <= {kept})" for _, key, kept in bounds)
    db.execute(MAP)
    sql = f"SELECT count(*), {sums} FROM gpumap_semi('known', 'events', 'user_id')"
    [(matches, *counts)] = db.execute(sql).fetchall()
    check(matches, rows // 2)
    return [
        Filters(case, f"id < {key}", f"amount <= {kept}", count)
        for (case, key, kept), count in zip(bounds, counts, strict=True)
    ]


def on_integers(s: Session) -> None:
    keys, events = pair(s.rows)
    with s.connect(s.back_ends[-1], events, k=keys) as db:
        filters = integer_filters(db, s.rows)
    for device in s.back_ends:
        with s.attempt("set-up", device), s.connect(device, events, k=keys) as db:
            compare(s, db, device, "tables", s.rows, filters)


def on_text(s: Session) -> None:
    rows = min(s.rows, TEXT_ROWS)
    keys, events = pair(rows)
    case, on_keys, on_events = f"text at {short(rows)}", "country = 'C7'", "day >= '2026-10-01'"
    plain = f"SELECT count(*) FROM events JOIN keys ON id = user_id WHERE {on_keys} AND {on_events}"
    with scratch(s, TEXT_FILL, k=keys, e=events) as path:
        with s.connect("sqlite", path) as db:
            filters = Filters(case, on_keys, on_events, db.one(plain))
        for device in s.back_ends:
            with s.attempt("set-up", device), s.connect(device, path) as db:
                compare(s, db, device, f"tables, {case}", rows, [filters])


def views(s: Session) -> None:
    on_integers(s)
    on_text(s)


def files(options: Options, rows: int) -> Sequence[File]:
    return [*pair(rows), *pair(min(rows, TEXT_ROWS))]


VIEWS = Group(views, files, [10 * M], [100 * M])
