"""executescript, against plain sqlite3."""

import sqlite3
import sys

import pytest
from shop import KNOWN, QUERY, TRANSACTION_CONTROLS, outcome

DELETE = f"DELETE FROM events WHERE {KNOWN}"

SCRIPTS = {
    "new tables": f"""
        CREATE TABLE copy AS SELECT * FROM events;
        DELETE FROM copy WHERE {KNOWN}; SELECT * FROM copy WHERE {KNOWN} -- no semicolon""",
    "rolled back": f"""
        BEGIN; INSERT INTO users VALUES (9, 'a;b'); {DELETE};
        DELETE FROM users; ROLLBACK; INSERT INTO users VALUES (4, 'it''s; in');""",
    "left open": f"SAVEPOINT a; {DELETE}; DELETE FROM users; /* ; ",
    "failing": f"""
        BEGIN; {DELETE}; INSERT INTO users VALUES (1, 'again'); DELETE FROM users; COMMIT""",
    "trigger": f"""
        SAVEPOINT a;
        CREATE TRIGGER "a;b" AFTER DELETE ON events BEGIN
            UPDATE users SET country = CASE id WHEN 1 THEN 'x' END WHERE id IN (SELECT old.user_id);
            SELECT 1; -- END;
        END;;
        DELETE FROM [events] WHERE {KNOWN}; RELEASE a; VACUUM""",
    "migration": f"""
        SAVEPOINT a; PRAGMA defer_foreign_keys = ON; WITH one(n) AS (SELECT 1) {DELETE};
        PRAGMA user_version = 2; RELEASE a""",
    "unbound": f"{DELETE} AND amount IS ?",
}

# Each is run between statements that are rewritten, inside a transaction and outside.
HAZARDS = [
    "SELECT * FROM latin",
    "VALUES (CAST(x'e9' AS TEXT))",
    "WITH replace(a) AS (SELECT 1), b AS (SELECT 2) SELECT * FROM latin",
    f"SAVEPOINT b; {DELETE}; ROLLBACK TO b; SELECT * FROM latin; ROLLBACK",
    f"SELECT name FROM events, latin WHERE {KNOWN}",
    "UPDATE latin SET name = name || 'e' RETURNING name",
    'SELECT 1 AS "n [failing]"',
    "SELECT id FROM converted",
    "EXPLAIN SELECT * FROM latin",
    "PRAGMA table_info(latin)",
    *(
        f"INSERT INTO users VALUES ({mark}, 'unbound')"
        for mark in ["?", "?7", ":a", "@é€", "#a", "$a::b", "$a(;)", ":a(')", "\ufeff$a(--)", "#1"]
    ),
    *(
        space.join(["", "CREATE", "TRIGGER", "t AFTER DELETE ON events BEGIN"])
        + f" DELETE FROM users WHERE id = 3;{space}END{space}"
        for space in [" \ufeff", "\n\v", "/*/;*/", "--;\n"]
    ),
    "CREATE\ufeffTRIGGER t AFTER DELETE ON events BEGIN SELECT 1; END",
    "EXPLAIN QUERY PLAN CREATE TEMP TRIGGER t AFTER DELETE ON events BEGIN SELECT 1; END",
    "CREATE VIRTUAL TABLE temp.words USING fts4(a;b)",
    "CREATE TABLE a$b(c DEFAULT ');')",
    "CREATE TABLE unclosed(a",
]


@pytest.mark.parametrize("options", TRANSACTION_CONTROLS, ids=str)
@pytest.mark.parametrize("name", SCRIPTS)
def test_scripts(same, name, options):
    def work(db):
        db.execute("INSERT INTO users VALUES (5, 'uncommitted')")
        result = outcome(db, "executescript", SCRIPTS[name]), list(db.iterdump())
        db.rollback()
        return result

    trace = same(work, **options)
    cannot_begin = options.get("autocommit") is False and "BEGIN;" in SCRIPTS[name]
    assert trace.rewritten or cannot_begin


@pytest.mark.parametrize(
    "form", ["{}; {}", "SAVEPOINT a; {0}; {1}; SAVEPOINT c; END; {1}"], ids=["outside", "inside"]
)
@pytest.mark.parametrize("hazard", HAZARDS, ids=ascii)
def test_rows_parameters_and_odd_tokens(same, monkeypatch, hazard, form):
    decoded = []
    monkeypatch.setitem(sqlite3.converters, "FAILING", lambda data: int(data + b"x"))

    def work(db):
        db.executescript("""
            PRAGMA synchronous = OFF;
            CREATE TEMP TABLE latin AS SELECT CAST(x'636166e9' AS TEXT) AS name;
            CREATE TEMP TABLE converted(id FAILING); INSERT INTO converted VALUES (1)""")
        db.text_factory = lambda data: decoded.append(data) or data.decode()
        result = outcome(db, "executescript", f"{QUERY};" + form.format(hazard, DELETE))
        db.text_factory = str
        return result, db.execute("SELECT hex(name) FROM latin").fetchall()

    trace = same(work, detect_types=sqlite3.PARSE_DECLTYPES | sqlite3.PARSE_COLNAMES)
    stops_early = any(mistake in hazard for mistake in ["#1", "CREATE\ufeff", "unclosed"])
    assert not decoded
    assert len(trace.rewritten) >= (1 if stops_early else 2)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs setlimit")
def test_a_script_that_is_too_long(same):
    def work(db):
        before = db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, 1000)
        result = outcome(db, "executescript", f"{DELETE};" + QUERY.ljust(950))
        db.setlimit(sqlite3.SQLITE_LIMIT_SQL_LENGTH, before)
        return result

    same(work)
