"""Asks the extension for rewritten text, remembers it, and asks again when it is out of date."""

import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._text import may_change_rewriting, may_have_membership

Result = TypeVar("Result")

MOST_REWRITES = 3  # For one run of a statement, after which it runs as given.
CACHE_SIZE = 1 << 21  # In characters.
ENTRY_SIZE = 200  # What an entry counts for besides its text.

# Blobs, since text would go through the connection's text_factory. The first shows the database's
# encoding, and that no adapter for str has changed the text on its way in.
ASK = "SELECT CAST(?1 AS BLOB), CAST(gpumap_rewrite(?1) AS BLOB) /* gpumap */"
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")


class Entry(NamedTuple):
    rewritten: str | None
    clears_cache: bool


AS_GIVEN = Entry(None, False)


def rewrite(connection: sqlite3.Connection, sql: str) -> str | None:
    """Return the text to run in place of `sql`, if any.

    Only an interrupt is an error. Whatever else is wrong, such as a closed connection, is for the
    statement itself to raise; and an authorizer may refuse this query yet allow the statement.
    """
    try:
        rows = sqlite3.Cursor(connection).execute(ASK, (sql,)).fetchall()
    except (sqlite3.Error, UnicodeEncodeError) as error:
        if str(error) == "interrupted":
            raise
        return None
    for given, rewritten in rows:
        for encoding in ENCODINGS:
            if rewritten and rewritten != given and given == sql.encode(encoding):
                return str(rewritten, encoding)
    return None


def is_out_of_date(error: Exception) -> bool:
    """Whether rewritten text failed, before it had any effect, because the schema has changed."""
    message = str(error)
    return message.startswith("gpumap:") and message.endswith("rewrite the statement again")


class Rewriter:
    """One connection's cache of rewritten text.

    Threads share it without a lock. Any entry is safe to use at any time, so a race can only cost
    a rewrite. It keeps no reference to its connection, as a cycle would put off its closing.
    """

    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        self.size = 0

    def clear(self) -> None:
        self.entries.clear()
        self.size = 0

    def _remember(self, sql: str, entry: Entry) -> None:
        if entry.clears_cache or self.size > CACHE_SIZE:
            self.clear()
        self.size += ENTRY_SIZE + len(sql) + len(entry.rewritten or "")
        self.entries[sql] = entry

    def _entry(self, connection: sqlite3.Connection, sql: str) -> Entry:
        entry = self.entries.get(sql)
        if entry is None:
            rewritten = rewrite(connection, sql) if may_have_membership(sql) else None
            clears_cache = may_change_rewriting(sql)
            entry = Entry(rewritten, clears_cache) if rewritten or clears_cache else AS_GIVEN
            self._remember(sql, entry)
        elif entry.clears_cache:
            self._remember(sql, entry)
        return entry

    def run(
        self, connection: sqlite3.Connection, sql: Any, execute: Callable[[str], Result]
    ) -> Result:
        """Call `execute` with the text to run for `sql`, and again if that was out of date."""
        if not isinstance(sql, str):
            return execute(sql)
        key = str.__str__(sql)  # A subclass may compare and hash in its own way.
        for _ in range(MOST_REWRITES):
            rewritten = self._entry(connection, key).rewritten
            try:
                return execute(rewritten or sql)
            except sqlite3.DatabaseError as error:
                is_retried = rewritten and is_out_of_date(error)
                # Text may also have been left alone only because a table was missing or locked.
                if is_retried or not isinstance(error, sqlite3.IntegrityError):
                    self.entries.pop(key, None)
                if not is_retried:
                    raise
        return execute(sql)
