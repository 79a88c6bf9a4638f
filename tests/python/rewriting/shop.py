"""A small database, and a way to see which of the statements run on it were rewritten."""

import sqlite3
import sys

SCHEMA = """
    CREATE TABLE users(id INTEGER PRIMARY KEY, country TEXT);
    CREATE TABLE events(user_id INTEGER, day TEXT, amount INTEGER CHECK (amount < 100));
    INSERT INTO users VALUES (1, 'fr'), (2, 'jp'), (3, NULL);
    INSERT INTO events VALUES (1, 'mon', 10), (9, 'mon', 5), (2, 'tue', 20), (NULL, 'tue', 7),
        (1, 'wed', NULL);"""

KNOWN = "user_id IN (SELECT id FROM users)"
QUERY = f"SELECT * FROM events WHERE {KNOWN}"
ROWS = [(1, "mon", 10), (2, "tue", 20), (1, "wed", None)]

TRANSACTION_CONTROLS = [{}, {"isolation_level": None}, {"isolation_level": "IMMEDIATE"}]
if sys.version_info >= (3, 12):
    TRANSACTION_CONTROLS += [{"autocommit": True}, {"autocommit": False}]


def outcome(db, method, *arguments):
    """All that can be seen of one call on a cursor."""
    cursor = db.cursor()
    try:
        assert getattr(cursor, method)(*arguments) is cursor
        result = cursor.description, cursor.fetchall()
    except (sqlite3.Error, sqlite3.Warning, TypeError, ValueError) as error:
        result = type(error), str(error), getattr(error, "sqlite_errorcode", 0), error.__context__
    return result, cursor.rowcount, cursor.lastrowid, db.in_transaction, db.total_changes


def change_elsewhere(db, script):
    other = sqlite3.connect(db.execute("PRAGMA database_list").fetchone()[2])
    other.executescript(f"PRAGMA synchronous = OFF; {script}")
    other.close()


class Trace:
    """Sorts the statements that some connections run from now on."""

    def __init__(self, *connections):
        self.asked, self.rewritten, self.as_given = [], [], []
        for connection in connections:
            connection.set_trace_callback(self.add)

    def add(self, sql):
        if "gpumap_rewrite(" in sql:
            self.asked.append(sql)
        elif not sql.startswith("--") and not sql.endswith("/* gpumap */"):
            (self.rewritten if "gpumap_" in sql else self.as_given).append(sql)
