"""Kept text that has been overtaken gives no row and has no effect, and is then replaced."""

import sqlite3
import subprocess
import sys

import pytest
from shop import KNOWN, QUERY, SCHEMA, change_elsewhere, outcome

# It gives two rows before it comes to the part that is rewritten.
SELECT = f"SELECT id FROM users WHERE id < 3 UNION ALL SELECT amount FROM events WHERE {KNOWN}"
INSERT = f"INSERT INTO log {SELECT}"
ADD_COLUMN = "ALTER TABLE events ADD COLUMN note"
CHANGES = [ADD_COLUMN, "CREATE INDEX i ON events(user_id DESC, amount); ANALYZE"]
OUT_OF_DATE = "gpumap: rewrite the statement again"


@pytest.mark.parametrize("change", CHANGES, ids=["column", "index"])
@pytest.mark.parametrize(
    "call",
    [
        ("execute", SELECT),
        ("execute", INSERT),
        ("execute", f"{INSERT} RETURNING n"),
        ("executemany", INSERT, [(), ()]),
        ("executescript", f"BEGIN; {INSERT}; COMMIT"),
    ],
    ids=["select", "insert", "returning", "many", "script"],
)
def test_another_connection_changes_the_schema(same, call, change):
    def work(db):
        db.execute("CREATE TABLE log(n)")
        before = outcome(db, *call)
        db.commit()
        change_elsewhere(db, change)
        return before, outcome(db, *call), outcome(db, *call)

    assert same(work).rewritten


@pytest.mark.parametrize("through", [sqlite3.Cursor, lambda db: db.cursor()], ids=["plain", "ours"])
def test_the_schema_changes_between_rows(same, through):
    def work(db):
        rows = db.execute(SELECT)
        first = rows.fetchone()
        through(db).execute(ADD_COLUMN)
        return first, rows.fetchall(), outcome(db, "execute", SELECT)

    assert same(work).rewritten


@pytest.mark.parametrize("changing", [{0}, {2}, {1, 3}, {1, 2, 3, 4}], ids=str)
def test_executemany_goes_on_from_the_row_that_was_out_of_date(same, changing):
    def work(db):
        def rows():
            for number in range(6):
                if number in changing:
                    change_elsewhere(db, f"{ADD_COLUMN}{number}")
                yield (number,)

        db.execute("CREATE TABLE log(n)")
        return outcome(db, "executemany", f"INSERT INTO log SELECT ? UNION ALL {SELECT}", rows())

    assert same(work, isolation_level=None).rewritten


def test_an_iterators_error_is_no_reason_to_run_again(same):
    def rows():
        yield ()
        raise sqlite3.OperationalError(OUT_OF_DATE)

    def work(db):
        db.execute("CREATE TABLE log(n)")
        return outcome(db, "executemany", INSERT, rows())

    assert same(work).rewritten


@pytest.mark.parametrize("method", ["execute", "executemany", "executescript"])
def test_a_triggers_error_is_no_reason_to_run_again(same, method):
    def work(db):
        db.executescript(f"""
            CREATE TABLE log(n);
            CREATE TRIGGER refuse BEFORE INSERT ON log WHEN new.n = 20 BEGIN
                SELECT raise(FAIL, '{OUT_OF_DATE}');
            END""")
        return outcome(db, method, INSERT, *([[()]] if method == "executemany" else []))

    assert same(work).rewritten


DESERIALIZING = f"""
import importlib, sys
db = importlib.import_module(sys.argv[1]).connect(":memory:", isolation_level=None)
db.executescript({SCHEMA!r} + "CREATE TABLE log(n)")
image = db.serialize()

def rows():
    yield ()
    db.deserialize(image)
    yield ()

if sys.argv[2] == "executemany":
    print(db.executemany({INSERT!r}, rows()).rowcount, db.execute("SELECT * FROM log").fetchall())
for _ in range(3):
    for sql in [{QUERY!r}, {SELECT!r}, "SELECT count(*) FROM events WHERE {KNOWN}", {INSERT!r}]:
        print(db.execute(sql).fetchall(), db.total_changes)
    db.deserialize(image)
"""


@pytest.mark.skipif(not hasattr(sqlite3.Connection, "deserialize"), reason="needs deserialize")
@pytest.mark.parametrize("method", ["execute", "executemany"])
def test_deserialize(method, tmp_path):
    """Before 3.54, SQLite crashes if a table-valued function is used both before and after it."""
    plain, ours = (
        subprocess.check_output([sys.executable, "-c", DESERIALIZING, module, method], cwd=tmp_path)
        for module in ["sqlite3", "gpumap"]
    )
    assert ours == plain
