"""executescript, with each statement rewritten once those before it have run."""

import sqlite3
from functools import partial

from ._rewriter import Rewriter
from ._text import may_have_membership, statements, with_null_parameters

LEGACY_TRANSACTION_CONTROL = -1  # The only kind before Python 3.12.


def needs_splitting(script: object) -> bool:
    """False also for a script that sqlite3 refuses whole, before it runs any of it."""
    if not isinstance(script, str):
        return False
    text = str.__str__(script)
    try:
        return may_have_membership(text) and b"\0" not in text.encode()
    except UnicodeEncodeError:
        return False


def _run_without_committing(cursor: sqlite3.Cursor, statement: str) -> None:
    """Run a statement as a script would. sqlite3 begins no transaction for text that starts `;`."""
    try:
        cursor.execute(";" + statement)
    except sqlite3.ProgrammingError as error:
        if not str(error).startswith("Incorrect number of bindings"):
            raise
        cursor.execute(";" + with_null_parameters(statement))
    for _ in cursor:
        pass


def _run(cursor: sqlite3.Cursor, *pieces: str) -> None:
    """Run some statements. executescript is the fast way, but it commits an open transaction."""
    connection = cursor.connection
    control = getattr(connection, "autocommit", LEGACY_TRANSACTION_CONTROL)
    for position, statement in enumerate(pieces):
        if control != LEGACY_TRANSACTION_CONTROL or not connection.in_transaction:
            cursor.executescript("".join(pieces[position:]))
            return
        _run_without_committing(cursor, statement)


def run_script(connection: sqlite3.Connection, rewriter: Rewriter, script: str) -> None:
    """The caller has made the commit with which a script begins."""
    cursor = sqlite3.Cursor(connection)
    waiting: list[str] = []
    for statement in statements(str.__str__(script)):
        if may_have_membership(statement):
            _run(cursor, *waiting)
            waiting.clear()
            rewriter.clear()
            rewriter.run(connection, statement, partial(_run, cursor))
        else:
            waiting.append(statement)
    _run(cursor, *waiting)
