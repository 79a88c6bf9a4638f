"""gpumap.connect, against plain sqlite3."""

import itertools
import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from shop import KNOWN, QUERY, ROWS, TRANSACTION_CONTROLS, Trace, change_elsewhere, outcome

import gpumap
from gpumap._rewriter import CACHE_SIZE, ENTRY_SIZE

STATEMENTS = [
    QUERY,
    "SELECT day, sum(amount) FROM events GROUP BY day",
    "SELECT count(DISTINCT day) FROM events",
    "SELECT * FROM events WHERE amount > 5",
    "SELECT * FROM events ORDER BY amount DESC LIMIT 2",
    f"SELECT day, count( * ), sum(amount) AS total FROM events WHERE {KNOWN} GROUP BY day",
    "SELECT * FROM events e WHERE NOT EXISTS (SELECT 1 FROM users WHERE id = e.user_id);",
    "SELECT day FROM events LEFT JOIN users ON id = user_id WHERE id IS NULL -- orphans",
    "SELECT count(*) FROM events, users WHERE id = user_id",
    "SELECT user_id FROM events EXCEPT SELECT id FROM users",
    "SELECT user_id FROM events INTERSECT SELECT id FROM users",
    "DELETE FROM events WHERE user_id NOT IN (SELECT id FROM users)",
    f"\n delete from events where {KNOWN} returning day",
    f"\ufeffDELETE FROM events WHERE \ufeff{KNOWN}",
    f"/* a comment */ UPDATE events SET amount = 1 WHERE {KNOWN}",
    f"WITH one AS (SELECT 1) DELETE FROM events WHERE {KNOWN}",
    f"INSERT INTO events {QUERY}",
    f"REPLACE INTO events {QUERY}",
    f"CREATE TABLE known AS {QUERY}",
    f"UPDATE events SET amount = amount * 6 WHERE {KNOWN}",
    f"UPDATE OR ROLLBACK events SET amount = amount * 6 WHERE {KNOWN}",
]

RETYPE_USERS = """
    ALTER TABLE users RENAME TO old;
    CREATE TABLE users(country, id TEXT);
    INSERT INTO users SELECT country, id FROM old;
    INSERT INTO users VALUES ('de', '09');
    DROP TABLE old;"""
EVENTS_AS_VIEW = "ALTER TABLE events RENAME TO old; CREATE VIEW events AS SELECT * FROM old LIMIT 2"
EVENTS_WITH_ROWID_COLUMN = """
    ALTER TABLE events RENAME TO old;
    CREATE TABLE events AS SELECT 1 AS rowid, * FROM old"""
EVENTS_WITHOUT_ROWID = """
    ALTER TABLE events RENAME TO old;
    CREATE TABLE events(user_id, day, amount PRIMARY KEY) WITHOUT ROWID;
    INSERT OR IGNORE INTO events SELECT * FROM old"""
SCHEMA_CHANGES = [
    RETYPE_USERS,
    EVENTS_AS_VIEW,
    EVENTS_WITH_ROWID_COLUMN,
    EVENTS_WITHOUT_ROWID,
    "DROP TABLE users",
]


@pytest.mark.parametrize("options", TRANSACTION_CONTROLS, ids=str)
@pytest.mark.parametrize("sql", STATEMENTS)
def test_execute(same, sql, options):
    assert same(lambda db: [outcome(db, "execute", sql) for _ in range(2)], **options).rewritten


@pytest.mark.parametrize(
    ("condition", "parameters"),
    [
        ("amount > ? AND user_id IN (SELECT id FROM users WHERE country = ?)", (5, "jp")),
        ("amount > ?2 AND user_id IN (SELECT id FROM users WHERE country = ?1)", ["fr", 5]),
        ("user_id IN (SELECT id FROM users WHERE id > :n) AND amount > :n", {"n": 1}),
    ],
)
def test_parameters(same, condition, parameters):
    sql = f"SELECT * FROM events WHERE {condition}"
    given = [parameters, (), {}, None, [object()] * 2]
    assert same(lambda db: [outcome(db, "execute", sql, each) for each in given]).rewritten


@pytest.mark.parametrize(
    "marks", [("?", "?"), ("?2", "?1"), ("?1", "?"), (":a", ":a"), ("#a", "?")]
)
@pytest.mark.parametrize("columns", ["*", "count(*)"])
def test_warnings_are_sqlite3s(same, columns, marks):
    """Python 3.12 warns of a name that is given a sequence, and up to 3.12.3 `?1` is a name."""
    sql = f"""SELECT {columns} FROM events WHERE amount > {marks[0]}
        AND user_id IN (SELECT id FROM users WHERE id > {marks[1]})"""

    def work(db):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = outcome(db, "execute", sql, [1] * (1 if ":a" in marks else 2))
        return result, [str(warning.message) for warning in caught]

    assert same(work).asked


@pytest.mark.parametrize("method", ["execute", "executemany", "executescript"])
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT nothing FROM events WHERE {KNOWN}",
        f"SELECT * FROM events WHERE {KNOWN} AND",
        f"DELETE FROM events WHERE {KNOWN}; SELECT 1",
        f"DELETE FROM events WHERE {KNOWN}; SELECT '\0'",
        f"DELETE FROM events WHERE {KNOWN}; SELECT '\ud800'",
        f"DELETE FROM events WHERE {KNOWN}; SELECT 'no end",
        QUERY.encode(),
        [QUERY],
        None,
        "",
    ],
    ids=ascii,
)
def test_errors_are_sqlite3s(same, method, sql):
    same(lambda db: outcome(db, method, sql, *([[()]] if method == "executemany" else [])))


def test_closed_connection_and_cursor(db):
    cursor = db.cursor()
    cursor.close()
    with pytest.raises(sqlite3.ProgrammingError, match="closed cursor"):
        cursor.execute(QUERY)
    cursor = db.cursor()
    db.close()
    with pytest.raises(sqlite3.ProgrammingError, match="closed database"):
        cursor.execute(QUERY)


def test_a_returned_cursor_rewrites(db):
    trace = Trace(db)
    assert db.execute("SELECT 1").execute(QUERY).fetchall() == ROWS
    assert trace.rewritten


@pytest.mark.parametrize("options", TRANSACTION_CONTROLS, ids=str)
@pytest.mark.parametrize("values", [[1, 2], [1, 50, 2]], ids=["good", "failing"])
def test_executemany(same, values, options):
    sql = f"UPDATE events SET amount = amount + ? * 2 WHERE {KNOWN}"
    assert same(lambda db: outcome(db, "executemany", sql, zip(values)), **options).rewritten


@pytest.mark.parametrize("text_factory", [bytes, lambda data: data.decode().upper()])
@pytest.mark.parametrize("row_factory", [sqlite3.Row, lambda cursor, row: row[::-1]])
def test_row_and_text_factories(same, row_factory, text_factory):
    def work(db):
        db.row_factory, db.text_factory = row_factory, text_factory
        rows = [(type(row), *row) for row in db.execute(QUERY)]
        db.row_factory, db.text_factory = None, str
        return rows

    assert same(work).rewritten


def test_converters_see_declared_types_and_names(same, monkeypatch):
    monkeypatch.setitem(sqlite3.converters, "INTEGER", lambda data: ("integer", data))
    monkeypatch.setitem(sqlite3.converters, "MINE", lambda data: ("mine", data))
    sql = f'SELECT user_id, count(*) AS "n [mine]" FROM events WHERE {KNOWN} GROUP BY user_id'
    detect = sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES
    assert same(lambda db: outcome(db, "execute", sql), detect_types=detect).rewritten


def test_an_adapter_for_str_does_not_change_the_statement(db):
    sqlite3.register_adapter(str, str.upper)
    trace = Trace(db)
    try:
        assert db.execute(f"SELECT 'a' FROM events WHERE {KNOWN}").fetchone() == ("a",)
    finally:
        del sqlite3.adapters[str, sqlite3.PrepareProtocol]
    assert trace.rewritten


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le", "UTF-16be"])
def test_encodings(encoding):
    db = gpumap.connect(":memory:")
    db.executescript(f"""
        PRAGMA encoding = '{encoding}';
        CREATE TABLE é(x); CREATE TABLE 鍵(y);
        INSERT INTO é VALUES (1), (2); INSERT INTO 鍵 VALUES (2)""")
    sql = "SELECT x, '🔑' FROM é WHERE x IN (SELECT y FROM 鍵)"
    [(is_understood,)] = db.execute("SELECT gpumap_rewrite(?) <> ?", [sql, sql])
    trace = Trace(db)
    assert db.execute(sql).fetchall() == [(2, "🔑")]
    assert bool(trace.rewritten) == is_understood
    db.close()


def test_str_subclass(db):
    class Odd(str):
        __hash__ = str.__hash__

        def __str__(self):
            return "SELECT 0"

        def lower(self):
            return ""

    trace = Trace(db)
    assert db.execute(Odd(QUERY)).fetchall() == ROWS
    db.executescript(Odd(QUERY))
    assert len(trace.rewritten) == 2


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("change", SCHEMA_CHANGES, ids=range(len(SCHEMA_CHANGES)))
@pytest.mark.parametrize("sql", [QUERY, STATEMENTS[1], f"DELETE FROM events WHERE {KNOWN}"])
def test_the_schema_changes(same, sql, change, elsewhere):
    def work(db):
        before = outcome(db, "execute", sql)
        db.rollback()
        # A plain cursor keeps the change from the cache.
        change_elsewhere(db, change) if elsewhere else sqlite3.Cursor(db).executescript(change)
        # After an error, whether sqlite3 has begun a transaction depends on its own cache.
        return before, outcome(db, "execute", sql)[0], outcome(db, "execute", sql)[0]

    assert same(work).rewritten


@pytest.mark.parametrize("change", [RETYPE_USERS, EVENTS_WITH_ROWID_COLUMN], ids=["type", "rowid"])
@pytest.mark.parametrize("before", [0, 2])
def test_the_schema_changes_inside_executemany(same, before, change):
    def work(db):
        def rows():
            for number in range(4):
                if number == before:
                    change_elsewhere(db, change)
                yield (2**number,)

        sql = f"UPDATE events SET amount = amount + ? WHERE {KNOWN}"
        cursor = db.executemany(sql, rows())
        return cursor.rowcount, cursor.execute(sql, [0]).rowcount

    assert same(work, isolation_level=None).rewritten


def test_text_is_rewritten_once(db):
    trace = Trace(db)
    for _ in range(3):
        db.execute(QUERY).fetchall()
        db.execute("SELECT 1 IN (1, 2)")
        db.execute("INSERT INTO events VALUES (8, 'in the join', 1)")
    assert (len(trace.asked), len(trace.rewritten)) == (2, 3)


def test_the_cache_is_bounded(db):
    for number in range(2 * CACHE_SIZE // ENTRY_SIZE):
        db.execute(f"SELECT {number}")
    assert 0 < len(db._gpumap_rewriter.quick) <= CACHE_SIZE // ENTRY_SIZE
    for number in range(20):
        db.execute(f"SELECT {number} --" + "x" * (CACHE_SIZE // 4))
    assert sum(map(len, db._gpumap_rewriter.quick)) < 2 * CACHE_SIZE


def test_text_that_failed_is_rewritten_once_it_can_be(db):
    sql = "SELECT * FROM events WHERE user_id IN (SELECT id FROM later)"
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        db.execute(sql)
    sqlite3.Cursor(db).execute("CREATE TABLE later AS SELECT id FROM users")
    trace = Trace(db)
    assert db.execute(sql).fetchall() == ROWS
    assert trace.rewritten


@pytest.mark.parametrize("how", ["bound", "script"])
def test_the_setting_is_noticed(db, how):
    for setting in ["never", "always", "never", "always"]:
        if how == "bound":
            db.execute("SELECT GPUMAP_CONFIG(?, ?)", ["rewrite", setting])
        else:
            db.executescript(f"SELECT gpumap_config('rewrite', '{setting}')")
        trace = Trace(db)
        assert db.execute(QUERY).fetchall() == ROWS
        assert bool(trace.rewritten) == (setting == "always")


@pytest.mark.parametrize("verdict", [sqlite3.SQLITE_DENY, sqlite3.SQLITE_IGNORE])
def test_an_authorizer_may_refuse_gpumap(db, verdict):
    trace = Trace(db)
    db.execute(QUERY).fetchall()
    db.set_authorizer(lambda *action: verdict if "gpumap" in str(action) else sqlite3.SQLITE_OK)
    assert db.execute(QUERY).fetchall() == ROWS
    assert len(trace.rewritten) == 1
    db.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
    assert db.execute(QUERY).fetchall() == ROWS
    assert len(trace.rewritten) == 2


@pytest.mark.parametrize("verdict", [sqlite3.SQLITE_DENY, sqlite3.SQLITE_IGNORE])
@pytest.mark.parametrize("column", ["id", "user_id", "day"])
def test_an_authorizer_may_refuse_a_column(same, column, verdict):
    def work(db):
        db.execute(QUERY).fetchall()
        db.set_authorizer(lambda *action: verdict if action[2] == column else sqlite3.SQLITE_OK)
        result = outcome(db, "execute", QUERY)
        db.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
        return result

    assert same(work).rewritten


@pytest.mark.skipif(not hasattr(sqlite3.Connection, "setlimit"), reason="needs setlimit")
def test_a_limit_is_lowered_later(db):
    db.execute(QUERY).fetchall()
    db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, len(QUERY) + 40)
    assert db.execute(QUERY).fetchall() == ROWS


def test_a_function_or_collation_is_replaced_later(same):
    def work(db):
        statements = [
            f"SELECT count(*) FROM events WHERE {KNOWN}",
            f"SELECT * FROM events WHERE {KNOWN} AND day LIKE 'm%'",
            "SELECT * FROM events WHERE day COLLATE NOCASE IN (SELECT country FROM users)",
        ]
        before = [outcome(db, "execute", sql) for sql in statements]
        db.create_function("count", 0, lambda: -1)
        db.create_function("like", 2, lambda *_: True)
        db.create_collation("NOCASE", lambda *_: 0)
        return before, [outcome(db, "execute", sql) for sql in statements]

    assert same(work).rewritten


def test_threads_share_a_connection(path):
    db = gpumap.connect(path, check_same_thread=False, cached_statements=0)
    with ThreadPoolExecutor(4) as pool:
        texts = [f"{QUERY} -- {number % 7}" for number in range(200)]
        assert all(rows == ROWS for rows in pool.map(lambda sql: list(db.execute(sql)), texts))
    assert sum(map(bool, db._gpumap_rewriter.texts.values())) == 7
    db.close()


def test_the_wrong_thread_is_refused(db):
    cursor = db.cursor()
    with ThreadPoolExecutor(1) as pool, pytest.raises(sqlite3.ProgrammingError, match="thread"):
        pool.submit(cursor.execute, QUERY).result()
    trace = Trace(db)
    assert cursor.execute(QUERY).fetchall() == ROWS
    assert trace.rewritten


class TheirConnection(sqlite3.Connection):
    def __init__(self, *arguments, **options):
        sqlite3.Connection.__init__(self, *arguments, **options)
        self.seen = []

    def execute(self, sql):
        self.seen.append(sql)
        return super().execute(sql)


class TheirCursor(sqlite3.Cursor):
    def execute(self, sql):
        self.seen = sql
        return super().execute(sql)


@pytest.mark.filterwarnings("ignore:Passing more than 1 positional:DeprecationWarning")
@pytest.mark.parametrize(
    "connect",
    [
        partial(gpumap.connect, factory=TheirConnection),
        partial(gpumap.connect, factory=partial(TheirConnection)),
        lambda path: gpumap.connect(path, 5.0, 0, "", True, TheirConnection),
    ],
    ids=["class", "callable", "positional"],
)
def test_their_connection_factory(path, connect):
    db = connect(path)
    assert isinstance(db, TheirConnection) and isinstance(db, gpumap.Connection)
    trace = Trace(db)
    assert db.execute(QUERY).fetchall() == ROWS
    assert db.seen == [QUERY] and trace.rewritten
    db.close()


@pytest.mark.parametrize(
    "connect",
    [
        gpumap.Connection,
        partial(sqlite3.connect, factory=gpumap.Connection),
        partial(gpumap.connect, factory=sqlite3.Connection),
        lambda path: gpumap.connect(database=f"file:{path}?mode=ro", uri=True),
    ],
)
def test_ways_to_connect(path, connect):
    db = connect(path)
    trace = Trace(db)
    assert type(db) is gpumap.Connection
    assert db.execute(QUERY).fetchall() == ROWS
    assert trace.rewritten
    db.close()


@pytest.mark.parametrize("factory", [TheirCursor, partial(TheirCursor)], ids=["class", "callable"])
def test_their_cursor_factory(db, factory):
    trace = Trace(db)
    cursor = db.cursor(factory=factory)
    assert isinstance(cursor, TheirCursor)
    assert cursor.execute(QUERY).fetchall() == ROWS
    assert cursor.seen == QUERY and trace.rewritten


def test_a_function_may_make_sqlite3s_own_cursor(db):
    assert type(db.cursor(sqlite3.Cursor)) is gpumap.Cursor
    assert db.cursor(partial(sqlite3.Cursor)).execute(QUERY).fetchall() == ROWS
    with pytest.raises(TypeError, match="must return a cursor"):
        db.cursor(lambda _: 1)


def test_an_interrupt_is_never_lost(db):
    """The handler says to stop just once: while the text is rewritten, or while it runs."""
    db.execute(QUERY).fetchall()
    for stop in (2**power for power in range(20)):
        calls = itertools.count(1)
        db.set_progress_handler(lambda calls=calls, stop=stop: next(calls) == stop, 1)
        result = outcome(db, "execute", f"{QUERY} -- {stop}")[0]
        if next(calls) <= stop:
            break
        assert result[:2] == (sqlite3.OperationalError, "interrupted")
    assert stop > 1 and result[1] == ROWS


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("GPUMAP_REWRITE", "sometimes")
    with pytest.raises(sqlite3.OperationalError, match="GPUMAP_REWRITE"):
        gpumap.connect(":memory:")
