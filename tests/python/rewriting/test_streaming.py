"""A SELECT that SQLite gives a row at a time is answered whole, yet shows writes between rows."""

import sqlite3
import sys
import threading
from contextlib import closing

import pytest
from shop import TRANSACTION_CONTROLS, Trace

import gpumap

MORE_ROWS = """
    WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 12)
    INSERT INTO users SELECT i, 'c' || i FROM n;
    INSERT INTO events SELECT a.id, 'thu', b.id FROM users a, users b WHERE b.id < 4;
    CREATE INDEX by_user ON events(user_id);"""
COUNTS = "SELECT country, (SELECT count(*) FROM events WHERE user_id = id) FROM users"
SELECTS = [
    COUNTS,
    "SELECT country, sum(amount) FROM users CROSS JOIN events ON user_id = id GROUP BY id",
    "SELECT user_id, count(*) FROM events GROUP BY user_id",
]
DELETE = "DELETE FROM events WHERE amount = 2"


def in_a_function(db):
    db.execute("SELECT wipe()").fetchall()


def in_another_thread(db):
    thread = threading.Thread(target=db.execute, args=[DELETE])
    thread.start()
    thread.join()


def through_a_blob(db):
    with db.blobopen("users", "country", 9) as blob:
        blob.write(b"xx")


def by_leaving_a_block(db):
    with pytest.raises(KeyError), db:
        raise KeyError


def after_setting(method, callback):
    def write(db):
        getattr(db, method)(callback)
        db.execute(DELETE)

    return write


WRITES = {
    "execute": lambda db: db.execute(DELETE),
    "executemany": lambda db: db.executemany("DELETE FROM users WHERE id = ?", [(7,), (8,)]),
    "executescript": lambda db: db.executescript(f"{DELETE}; REPLACE INTO users VALUES (20, 'x')"),
    "sqlite3's own cursor": lambda db: sqlite3.Cursor(db).execute(DELETE),
    "rollback": lambda db: db.rollback(),
    "savepoint": lambda db: db.execute("ROLLBACK TO earlier"),
    "with": by_leaving_a_block,
    "function": in_a_function,
    "thread": in_another_thread,
    "new trace": after_setting("set_trace_callback", lambda sql: None),
    "no trace": after_setting("set_trace_callback", None),
    "authorizer": after_setting("set_authorizer", lambda *_: sqlite3.SQLITE_OK),
}
if sys.version_info >= (3, 11):
    WRITES["blob"] = through_a_blob


@pytest.fixture
def both(path, plain_path):
    """Checks that work(db) gives the same with gpumap as without."""

    def check(work, **options):
        results = []
        for connect, file in (gpumap.connect, path), (sqlite3.connect, plain_path):
            with closing(connect(file, check_same_thread=False, **options)) as db:
                db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
                results.append(work(db))
        assert results[0] == results[1]

    for file in path, plain_path:
        with closing(sqlite3.connect(file)) as db:
            db.executescript(f"PRAGMA synchronous = OFF; {MORE_ROWS}")
    return check


def rows_around(db, sql, between):
    db.execute("SAVEPOINT earlier")
    db.execute("UPDATE events SET user_id = 11 WHERE amount = 3")
    cursor = db.execute(sql)
    rows = cursor.fetchmany(2)
    between(db)
    try:
        rows.extend(cursor)
    except sqlite3.Error as error:
        rows.append(str(error))
    db.rollback()
    return rows


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_between_rows_shows(both, write, is_traced):
    def work(db):
        db.create_function("wipe", 0, lambda: db.execute(DELETE).rowcount)
        if is_traced:
            Trace(db)
        return [rows_around(db, sql, write) for sql in SELECTS]

    both(work)


@pytest.mark.parametrize("options", TRANSACTION_CONTROLS)
def test_a_loop_that_writes_for_each_row(both, options):
    def work(db):
        rows = []
        for number, row in enumerate(db.execute(COUNTS)):
            rows.append(row)
            db.execute("INSERT INTO events VALUES (?, 'fri', 1)", (number + 4,))
        return rows

    both(work, **options)


def test_a_blob_that_was_open_already(both):
    def work(db):
        if sys.version_info < (3, 11):
            return db.execute(COUNTS).fetchall()
        with db.blobopen("users", "country", 9) as blob:
            cursor = db.execute(COUNTS)
            blob.write(b"xx")
            return cursor.fetchall()

    both(work)


@pytest.mark.usefixtures("both")
@pytest.mark.parametrize("sql", SELECTS)
def test_only_a_write_gives_the_rows_back(db, sql):
    statements = []
    db.set_trace_callback(statements.append)
    cursor = db.execute(sql)
    for _ in range(3):
        assert db.execute("SELECT ?", cursor.fetchone()[:1]).fetchall()
    assert any("gpumap_answer_" in each for each in statements)
    assert not any("left to SQLite" in each or "/* streamed */" in each for each in statements)
    db.execute(DELETE)
    assert any("left to SQLite" in each for each in statements)


@pytest.mark.usefixtures("both")
def test_sqlite_does_no_work_for_the_rows_of_a_connection_with_no_trace(db):
    cursor = db.execute(
        "SELECT id, (SELECT max(amount) FROM events WHERE user_id + 0 = id) FROM users"
    )
    steps = []
    db.set_progress_handler(lambda: steps.append(1), 1)
    assert len(cursor.fetchall()) == 12
    assert len(steps) < 12 * 20


def test_a_connection_that_is_adopted_keeps_its_trace(both, path):
    class Own(sqlite3.Connection):
        pass

    statements = []

    def factory(*arguments, **options):
        made = Own(*arguments, **options)
        made.set_trace_callback(statements.append)
        return made

    with closing(gpumap.connect(path, factory=factory)) as db:
        db.execute(COUNTS).fetchall()
        db.execute("SELECT 'last'")
    assert statements[-1] == "SELECT 'last'"
