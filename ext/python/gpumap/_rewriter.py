"""Asks the extension for rewritten text, remembers it, and asks again when it is out of date.

The extension decides what is rewritten, and for how long. This is here only because sqlite3 takes
text, and never shows its statements; and because asking at every run would take too long.
"""

import sqlite3
from collections.abc import Callable
from datetime import date, datetime
from time import perf_counter
from typing import Any, TypeVar

from ._text import may_change_rewriting, may_gain

Result = TypeVar("Result")

MOST_REWRITES = 3  # For one run of a statement, after which it runs as given.
CACHE_SIZE = 1 << 21  # In characters.
ENTRY_SIZE = 200  # What an entry counts for besides its text.
SLOW_SECONDS = 0.005  # The extension has no use for a shorter time.
MOST_VALUES = 16  # Of parameters, that the extension is told.
MANY_CHANGES = 10_000  # So many changed rows may have made a small table large.

# Blobs, since text would go through the connection's text_factory. The first shows the database's
# encoding. The parameter has a name because Python 3.12.0 to 3.12.3 warn of `?1`.
ASK = "SELECT CAST(:sql AS BLOB), CAST(gpumap_rewrite(:sql{}) AS BLOB) /* gpumap */"
TELL_TIME = "SELECT 1 WHERE gpumap_took(?, ?, ?) /* gpumap */"
TELL_CHANGE = "SELECT gpumap_took() /* gpumap */"
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")
NOT_ABOUT_TEXT = ("interrupted", "database is locked", "disk I/O error")


class Unadapted(str):
    """Text that is bound as it is, whatever adapter the program has registered for str."""


def _ask(connection: sqlite3.Connection, query: str, parameters: Any) -> list[Any]:
    """Only an interrupt is an error.

    Whatever else is wrong, such as a closed connection, is for the statement itself to raise; and
    an authorizer may refuse this query yet allow the statement.
    """
    try:
        return sqlite3.Cursor(connection).execute(query, parameters).fetchall()
    except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
        if str(error) in ("interrupted", "gpumap: interrupted"):
            error.args = ("interrupted",)
            raise
        return []


def _plain_values(parameters: Any) -> list[Any]:
    """Each parameter's number or name, and then its value, if that is of a usual type."""
    if type(parameters) not in (tuple, list, dict) or len(parameters) > MOST_VALUES:
        return []
    pairs = parameters.items() if type(parameters) is dict else enumerate(parameters, 1)
    return [
        Unadapted(part) if isinstance(part, str) else part
        for key, value in pairs
        if type(key) in (int, str) and type(value) in (int, float, str, date, datetime)
        for part in (key, str(value) if isinstance(value, date) else value)
    ]


def rewrite(connection: sqlite3.Connection, sql: str, parameters: Any = ()) -> str | None:
    """Return the text to run in place of `sql`, if any."""
    values = {f"v{i}": v for i, v in enumerate(_plain_values(parameters))} if parameters else {}
    query = ASK.format("".join(f", :{name}" for name in values))
    for given, rewritten in _ask(connection, query, {"sql": Unadapted(sql), **values}):
        for encoding in ENCODINGS if rewritten and rewritten != given else ():
            if given == sql.encode(encoding):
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
        # None is for a statement that is left alone, but changes what others become.
        self.texts: dict[str, str | None] = {}
        self.size = 0

        # The statements that are just left alone. A cursor runs these itself, and notes if one
        # is slow or takes the connection's total_changes past `last_change`.
        self.quick: set[str] = set()
        self.last_change = MANY_CHANGES

        # What the extension is to hear of before it is next asked: a change, and a run's time.
        self.has_change_to_tell = False
        self.last_run: tuple[str, bool, float] | None = None

    def _forget(self) -> None:
        self.texts.clear()
        self.quick.clear()
        self.size = 0

    def clear(self) -> None:
        """For when the schema, the settings or the authorizer may have changed."""
        self._forget()
        self.has_change_to_tell = True

    def _tell(self, connection: sqlite3.Connection) -> None:
        if self.has_change_to_tell:
            self.has_change_to_tell, self.last_run = False, None
            _ask(connection, TELL_CHANGE, ())
        last_run, self.last_run = self.last_run, None
        if last_run:
            sql, is_rewritten, seconds = last_run
            if _ask(connection, TELL_TIME, (Unadapted(sql), int(is_rewritten), 1000 * seconds)):
                self.texts.pop(sql, None)

    def is_quick(self, connection: sqlite3.Connection, sql: str, parameters: Any = ()) -> bool:
        """Put a statement that is about to run among the texts, or else among the quick."""
        is_wanted = sql in self.texts or may_gain(sql)
        if is_wanted and (self.last_run or self.has_change_to_tell):
            self._tell(connection)
        if sql in self.texts or sql in self.quick:
            return sql in self.quick
        rewritten = rewrite(connection, sql, parameters) if is_wanted else None
        if self.size > CACHE_SIZE:
            self._forget()
        self.size += ENTRY_SIZE + len(sql) + len(rewritten or "")
        if rewritten or may_change_rewriting(sql):
            self.texts[sql] = rewritten
            return False
        self.quick.add(sql)
        return True

    def note_run(self, sql: str, seconds: float) -> None:
        if self.texts.get(sql) or (seconds >= SLOW_SECONDS and may_gain(sql)):
            self.last_run = sql, bool(self.texts.get(sql)), seconds
            self.quick.discard(sql)

    def note_changes(self, connection: sqlite3.Connection) -> None:
        """After many, forget what was left alone, as that may have been for its small tables."""
        if connection.total_changes > self.last_change:
            self.last_change = connection.total_changes + MANY_CHANGES
            self.quick.clear()

    def run(
        self,
        connection: sqlite3.Connection,
        sql: Any,
        execute: Callable[[str], Result],
        is_one_run: bool = True,
    ) -> Result:
        """Call `execute` with the text to run for `sql`, and again if that was out of date."""
        if not isinstance(sql, str):
            return execute(sql)
        key = str.__str__(sql)  # A subclass may compare and hash in its own way.
        for _ in range(MOST_REWRITES):
            rewritten = None if self.is_quick(connection, key) else self.texts.get(key)
            if may_change_rewriting(key):
                self.clear()
            started = perf_counter()
            try:
                result = execute(rewritten or sql)
            except sqlite3.DatabaseError as error:
                is_retried = rewritten and (
                    is_out_of_date(error) or failed_to_prepare(connection, rewritten, error)
                )
                self.note_failure(key, error)
                if not is_retried:
                    raise
            else:
                if is_one_run:
                    self.note_run(key, perf_counter() - started)
                self.note_changes(connection)
                return result
        return execute(sql)

    def note_failure(self, sql: str, error: Exception) -> None:
        """Text may be out of date, or left alone only because a table was missing or locked."""
        if not isinstance(error, sqlite3.IntegrityError):
            self.texts.pop(sql, None)
            self.quick.discard(sql)
