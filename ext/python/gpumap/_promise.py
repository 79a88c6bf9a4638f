"""Sees to it that the extension hears of a write before it happens.

It may then find a SELECT's rows ahead, even where SQLite would give them one at a time. No wrapper
sees every statement, as sqlite3.Cursor(db) passes it by; but SQLite's trace does. So the extension
has the use of that, or if the program wants it, is called from the program's callback.
"""

import sqlite3
import weakref
from collections.abc import Callable
from contextlib import suppress

from ._script import script_would_commit

NOTHING, ANNOUNCEMENTS, THE_TRACE = "nothing", "announcements", "the trace"

MARK = " /* gpumap */"
PROMISE = {
    what: f"SELECT gpumap_promise('{what}'){MARK}" for what in (NOTHING, ANNOUNCEMENTS, THE_TRACE)
}
ANNOUNCE = f"SELECT gpumap_announce(){MARK}"
NOT_SHOWN = (ANNOUNCE, *PROMISE.values())
STREAMED_TERM = ", streamed:"  # In rewritten text that relies on a promise.


def promise(connection: sqlite3.Connection, what: str) -> None:
    """SQLite gives the rest of any rows that were found ahead. An authorizer may refuse this."""
    with suppress(sqlite3.Error):
        sqlite3.Cursor(connection).execute(PROMISE[what]).close()


class AnnouncingTrace:
    """A program's trace callback, which also announces each statement to the extension.

    Its reference to the connection is weak, as a cycle would put off the closing of that.
    """

    def __init__(self, connection: sqlite3.Connection, callback: Callable[[str], object]) -> None:
        self.connection = weakref.ref(connection)
        self.callback = callback
        self.has_streamed = False

    def __call__(self, sql: str) -> None:
        if sql.endswith(NOT_SHOWN):
            return
        if not self.has_streamed:
            self.has_streamed = STREAMED_TERM in sql
        elif not sql.endswith(MARK) and (connection := self.connection()) is not None:
            with suppress(sqlite3.Error):
                _announce(sqlite3.Cursor(connection))
        self.callback(sql)


def _announce(cursor: sqlite3.Cursor) -> None:
    if script_would_commit(cursor.connection):
        cursor.execute(ANNOUNCE).close()
    else:  # close() may be rolling back, and has freed the statements that execute would use.
        cursor.executescript(ANNOUNCE)
