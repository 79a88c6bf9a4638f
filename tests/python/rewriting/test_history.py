"""On default settings, a statement is rewritten only while that pays."""

import itertools
import sqlite3
import time
from collections import UserList
from contextlib import closing

import pytest
from shop import Trace

import gpumap
from gpumap import _connection, _rewriter

REPORT = "SELECT v % 3, count(*), sum(id) FROM t WHERE k = ? GROUP BY 1"
OF_SMALL = "SELECT count(*) FROM small WHERE k NOT IN (SELECT v FROM small)"
COMMON, RARE = [0], [1]
ROWS = 40_000


class Clock:
    """It moves by `step` seconds each time that it is read."""

    def __init__(self):
        self.now = self.step = 0

    def __call__(self):
        self.now += self.step
        return self.now


@pytest.fixture
def wall(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(_rewriter, "perf_counter", clock)
    monkeypatch.setattr(_connection, "perf_counter", clock)
    return clock


@pytest.fixture
def db(tmp_path, monkeypatch, always_rewrite, wall):
    monkeypatch.delenv("GPUMAP_REWRITE")
    with closing(gpumap.connect(tmp_path / "skewed.db", isolation_level=None)) as db:
        db.executescript(f"""
            PRAGMA synchronous = OFF;
            CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, v INT);
            WITH n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n LIMIT {ROWS})
            INSERT INTO t SELECT i, i * (i % 2), i % 100 FROM n;
            CREATE INDEX by_k ON t(k);
            CREATE TABLE small AS SELECT id AS k, v FROM t LIMIT 20""")
        yield db


def is_rewritten(db, sql, parameters=()):
    trace = Trace(db)
    rows = db.execute(sql, parameters).fetchall()
    db.set_trace_callback(None)
    assert rows == sqlite3.Cursor(db).execute(sql, parameters).fetchall()
    return bool(trace.rewritten)


def is_rewritten_after_work(db, sql, parameters):
    """A run that is only a little slow counts if the thread has done as much work.

    The extension is not told the values of a UserList, and so has only the times to go by.
    """
    until = time.thread_time() + _rewriter.SLOW_SECONDS
    while time.thread_time() < until:
        pass
    return is_rewritten(db, sql, UserList(parameters))


def test_a_quick_statement_runs_nothing_else(db):
    db.execute(REPORT, RARE)
    seen = []
    db.set_trace_callback(seen.append)
    db.execute(REPORT, RARE)
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("mark", "parameters"), [("?", COMMON), ("?", ("0",)), (":k", {"unused": b"", "k": 0.0})]
)
def test_a_first_run_is_judged_by_its_parameters(db, mark, parameters):
    assert is_rewritten(db, REPORT.replace("?", mark), parameters)


def test_a_value_that_cannot_be_bound_fails_only_if_it_is_used(db):
    assert db.execute(REPORT.replace("?", ":k"), {"k": 1, "unused": 2**70}).fetchall()
    with pytest.raises(OverflowError):
        db.execute(REPORT, [2**70])


@pytest.mark.parametrize(("seconds", "runs"), [(1, 1), (0.01, 2)])
def test_a_search_that_proves_slow_is_rewritten_while_that_pays(db, wall, seconds, runs):
    assert not is_rewritten(db, REPORT, RARE)
    wall.step = seconds
    assert not any(is_rewritten_after_work(db, REPORT, COMMON) for _ in range(runs))
    wall.step = 0
    assert all(is_rewritten_after_work(db, REPORT, COMMON) for _ in range(4))
    assert [is_rewritten(db, REPORT, UserList(RARE)) for _ in range(3)] == [True, False, False]


def test_a_rewritten_search_is_left_alone_once_its_values_are_rare(db):
    assert is_rewritten(db, REPORT, COMMON)
    assert not any(is_rewritten(db, REPORT, RARE) for _ in range(3))


@pytest.mark.parametrize(("seconds", "runs"), [(1, 1), (0.01, 2)])
def test_a_slow_run_counts_for_other_literals(db, wall, seconds, runs):
    texts = (REPORT.replace("k = ?", f"k = ? AND v < {limit}") for limit in itertools.count(90))
    wall.step = seconds
    assert not any(is_rewritten_after_work(db, next(texts), COMMON) for _ in range(runs))
    wall.step = 0
    assert is_rewritten_after_work(db, next(texts), COMMON)


def test_waiting_is_not_slowness(db, wall):
    assert not is_rewritten(db, REPORT, RARE)
    wall.step = 0.01
    assert not any(is_rewritten(db, REPORT, UserList(RARE)) for _ in range(4))


@pytest.mark.parametrize("method", ["execute", "executemany", "executescript", "create"])
def test_a_table_that_has_grown_is_noticed(db, method):
    assert not is_rewritten(db, OF_SMALL)
    insert = "INSERT INTO small VALUES (?, ?)"
    if method == "execute":
        db.execute("BEGIN")
        for number in range(ROWS // 2):
            db.execute(insert, (number, 1))
        db.commit()
    elif method == "executemany":
        db.execute("BEGIN").executemany(insert, zip(range(ROWS), itertools.repeat(1)))
        db.commit()
    elif method == "executescript":
        db.executescript("INSERT INTO small SELECT * FROM (SELECT id, v FROM t)")
    else:
        db.executescript("DROP TABLE small; CREATE TABLE small AS SELECT id AS k, v FROM t")
    assert is_rewritten(db, OF_SMALL)
