"""The main job's SQL: how many events have a known user. The keys' file is attached as k."""

from __future__ import annotations

from harness.data import Events, Keys
from harness.session import Database, Session

MAP = "CREATE VIRTUAL TABLE temp.known USING gpumap(id, content='k.keys')"
COUNT = "SELECT gpumap_count('known', 'events', 'user_id')"
PLAIN = "SELECT count(*) FROM events WHERE user_id IN (SELECT id FROM keys)"


def first(rows: int) -> str:
    """A condition to append to a WHERE clause, which keeps the first events."""
    return f" AND events.rowid <= {rows}"


def warm(db: Database) -> None:
    """Bring every page of the keys into SQLite's cache."""
    db.one("SELECT count(*) FROM keys")


def time_plain(s: Session, keys: Keys, events: Events) -> float:
    rows = events.rows // s.share
    with s.connect("sqlite", events, k=keys) as db:
        warm(db)
        sql = PLAIN + first(rows)
        return s.time("count", "sqlite", lambda: db.one(sql), rows // 2, scaled_by=s.share)
