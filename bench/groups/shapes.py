"""Queries that a map is not made for, which must still stay close to the plain table."""

from __future__ import annotations

from functools import partial

from harness.data import Keys
from harness.report import M, at_least, at_most
from harness.session import Group, Session

from .writes import scratch

JOINED_ROWS = 6000

FILL = f"""
    CREATE TABLE users(id INTEGER NOT NULL, score INTEGER);
    INSERT INTO users SELECT id, id % 1000 FROM k.keys ORDER BY id * 40503 % 65521;
    CREATE UNIQUE INDEX by_id ON users(id);
    CREATE TABLE events AS SELECT id AS user_id FROM k.keys ORDER BY id * 30011 % 65519;
    CREATE TABLE few AS SELECT id, id AS code FROM users LIMIT {JOINED_ROWS};
    CREATE TABLE sheet AS SELECT code FROM few ORDER BY code;
    CREATE VIRTUAL TABLE known USING gpumap(id, score, content='users');
    CREATE VIRTUAL TABLE loose USING gpumap(user_id, content='events');
    CREATE VIRTUAL TABLE small USING gpumap(id, code, content='few')"""

LEFT_JOIN = "SELECT count(x.{1}) FROM sheet LEFT JOIN {0} x ON x.{1} = sheet.code"

# A case, its SQL with gpumap, and its plain form.
CASES = [
    (
        "join on a function's key",
        LEFT_JOIN.format("gpumap_semi('small', 'few', 'id')", "key"),
        LEFT_JOIN.format("few", "id"),
    ),
    ("join on a payload", LEFT_JOIN.format("small", "code"), LEFT_JOIN.format("few", "code")),
    ("min(key)", "SELECT min(id) FROM known", "SELECT min(id) FROM users"),
    (
        "first key in order",
        "SELECT id FROM known ORDER BY id LIMIT 1",
        "SELECT id FROM users ORDER BY id LIMIT 1",
    ),
    ("min(key), no index", "SELECT min(user_id) FROM loose", "SELECT min(user_id) FROM events"),
    (
        "first key in order, no index",
        "SELECT user_id FROM loose ORDER BY user_id LIMIT 1",
        "SELECT user_id FROM events ORDER BY user_id LIMIT 1",
    ),
]

OUR_SUM = "SELECT sum(value) FROM gpumap_join('known', 'events', 'user_id')"
PLAIN_SUM = "SELECT sum(score) FROM events JOIN users ON id = user_id"


def shapes(s: Session) -> None:
    with scratch(s, FILL, k=Keys(s.rows)) as path:
        with s.connect("sqlite", path) as db:
            answers = {plain: db.one(plain) for *_, plain in [*CASES, (PLAIN_SUM,)]}
            times = {
                plain: s.time(case, "sqlite", partial(db.one, plain), answers[plain])
                for case, *_, plain in [*CASES, ("sum of a payload", PLAIN_SUM)]
            }
        for device in s.back_ends:
            with s.attempt("set-up", device), s.connect(device, path, tuned=True) as db:
                db.one("SELECT gpumap_load('known'), gpumap_load('loose'), gpumap_load('small')")
                for case, ours, plain in CASES:
                    ms = s.time(case, device, partial(db.one, ours), answers[plain])
                    s.ratio(f"{case}: time over SQLite", device, ms / times[plain], at_most(5))
                case, total = "sum of a payload, with the build", partial(db.one, OUR_SUM)
                ms = s.time(
                    case, device, total, answers[PLAIN_SUM], before=db.unload, note=db.path_taken
                )
                gain = times[PLAIN_SUM] / ms
                target = at_least(5, rows=2 * M)
                s.ratio("sum of a payload: speed over SQLite", device, gain, target)


SHAPES = Group(shapes, lambda _, rows: [Keys(rows)], [2 * M], [2 * M])
