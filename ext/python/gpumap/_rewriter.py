"""Asks the extension for rewritten text, remembers it, and asks again when it is out of date."""

import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._text import may_change_rewriting, may_gain

Result = TypeVar("Result")

MOST_REWRITES = 3  # For one run of a statement, after which it runs as given.
CACHE_SIZE = 1 << 21  # In characters.
ENTRY_SIZE = 200  # What an entry counts for besides its text.

# Blobs, since text would go through the connection's text_factory. The first shows the database's
# encoding. The parameter has a name because Python 3.12.0 to 3.12.3 warn of `?1`.
ASK = "SELECT CAST(:sql AS BLOB), CAST(gpumap_rewrite(:sql) AS BLOB) /* gpumap */"
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")
NOT_ABOUT_TEXT = ("interrupted", "database is locked", "disk I/O error")


class Entry(NamedTuple):
    rewritten: str | None
    clears_cache: bool


AS_GIVEN = Entry(None, False)


class Unadapted(str):
    """Text that is bound as it is, whatever adapter the program has registered for str."""


def rewrite(connection: sqlite3.Connection, sql: str) -> str | None:
    """Return the text to run in place of `sql`, if any.

    Only an interrupt is an error. Whatever else is wrong, such as a closed connection, is for the
    statement itself to raise; and an authorizer may refuse this query yet allow the statement.
    """
    try:
        rows = sqlite3.Cursor(connection).execute(ASK, {"sql": Unadapted(sql)}).fetchall()
    except (sqlite3.Error, UnicodeEncodeError) as error:
        if str(error) in ("interrupted", "gpumap: interrupted"):
            error.args = ("interrupted",)
            raise
        return None
    for given, rewritten in rows:
        for encoding in ENCODINGS:
            if rewritten and rewritten != given and given == sql.encode(encoding):
                return str(rewritten, encoding)
    return None


def is_out_of_date(error: Exception) -> bool:
    """Whether rewritten text failed, before it had any effect, because the schema has changed.

    A trigger's RAISE may have these words too, and come after an effect, but is of another class.
    """
    message = str(error)
    return (
        type(error) is sqlite3.OperationalError
        and message.startswith("gpumap:")
        and message.endswith("rewrite the statement again")
    )


def failed_to_prepare(connection: sqlite3.Connection, text: str, error: Exception) -> bool:
    """Whether text failed before it could check itself, as for a rowid that has gone."""
    if type(error) is not sqlite3.OperationalError or str(error) in NOT_ABOUT_TEXT:
        return False
    try:
        sqlite3.Cursor(connection).execute(f"EXPLAIN {text} /* gpumap */").close()
    except (sqlite3.Error, sqlite3.Warning) as again:
        return str(again) == str(error)
    return False


class Rewriter:
    """One connection's cache of rewritten text.

    Threads share it without a lock. Any entry is safe to use at any time, so a race can only cost
    a rewrite: text checks itself before its first row, so one that has gone out of date while its
    rows were fetched is refused when it next starts, and is then dropped.

    It keeps no reference to its connection, as a cycle would put off its closing.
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
            rewritten = rewrite(connection, sql) if may_gain(sql) else None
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
                is_retried = rewritten and (
                    is_out_of_date(error) or failed_to_prepare(connection, rewritten, error)
                )
                # Text may also have been left alone only because a table was missing or locked.
                if is_retried or not isinstance(error, sqlite3.IntegrityError):
                    self.entries.pop(key, None)
                if not is_retried:
                    raise
        return execute(sql)
