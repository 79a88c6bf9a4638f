"""Asks the extension for rewritten text, remembers it, and asks again when it is out of date."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from time import perf_counter, thread_time
from typing import Any, TypeVar

from ._text import may_change_rewriting, may_gain

Result = TypeVar("Result")

MOST_REWRITES = 3  # For one run of a statement, after which it runs as given.
CACHE_SIZE = 1 << 21  # In characters.
ENTRY_SIZE = 200  # What an entry counts for besides its text.
SLOW_SECONDS = 0.005  # The extension has no use for a shorter time.
SURELY_SLOW_SECONDS = 0.05  # A shorter one may be a wait for another thread, or for a disk.
TIMED_AFTER_SLOW = 200  # New texts, any of which may differ from a slow one only in its literals.
MOST_VALUES = 16  # Of parameters, that the extension is told.
MANY_CHANGES = 10_000  # So many changed rows may have made a small table large.

# Blobs, since text would go through the connection's text_factory. The first shows the database's
# encoding. The parameter has a name because Python 3.12.0 to 3.12.3 warn of `?1`.
ASK = "SELECT CAST(:sql AS BLOB), CAST(gpumap_rewrite(:sql{}) AS BLOB) /* gpumap */"
TELL_TIME = "SELECT 1 WHERE gpumap_took(?, ?, ?) /* gpumap */"
TELL_CHANGE = "SELECT gpumap_took() /* gpumap */"
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")
NOT_ABOUT_TEXT = ("interrupted", "database is locked", "disk I/O error")


@dataclass(slots=True)
class Entry:
    """A statement that is rewritten, that changes what others become, or that may be slow."""

    rewritten: str | None = None
    clears_cache: bool = False
    seconds: float | None = None  # Of its last run, if the extension is to be told.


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


def should_ask_again(connection: sqlite3.Connection, sql: str, entry: Entry) -> bool:
    """Tell the extension how long the last run took. It knows whether SQLite or gpumap won."""
    seconds, entry.seconds = entry.seconds, None
    if seconds is None:
        return False
    parameters = (Unadapted(sql), int(entry.rewritten is not None), 1000 * seconds)
    return bool(_ask(connection, TELL_TIME, parameters))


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
        self.has_change_to_tell = False

        # The extension knows a statement by its form, so it is told of one's time before it is
        # asked about the next text.
        self.last_timed: str | None = None
        self.texts_to_time = 0

        # The statements that have no entry. A cursor runs these itself, and calls `note_run` if one
        # is slow or takes the connection's total_changes past `last_change`.
        self.quick: set[str] = set()
        self.last_change = MANY_CHANGES

    def _forget(self) -> None:
        self.entries.clear()
        self.quick.clear()
        self.size = 0

    def clear(self) -> None:
        """For when the schema, the settings or the authorizer may have changed."""
        self._forget()
        self.has_change_to_tell = True

    def _tell_last_time(self, connection: sqlite3.Connection) -> None:
        sql, self.last_timed = self.last_timed, None
        if sql and (entry := self.entries.get(sql)) and should_ask_again(connection, sql, entry):
            self.entries.pop(sql, None)

    def _note_slow(self, sql: str, seconds: float | None) -> None:
        """With no time, the next runs are to be timed more carefully."""
        self.quick.discard(sql)
        self.entries[sql] = Entry(seconds=seconds)
        self.last_timed = sql
        self.texts_to_time = TIMED_AFTER_SLOW

    def ask_about(self, connection: sqlite3.Connection, sql: str, parameters: Any) -> Entry | None:
        """Give a statement an entry, or add it to those that are quick."""
        rewritten, is_timed = None, False
        if may_gain(sql):
            if self.has_change_to_tell:
                self.has_change_to_tell = False
                _ask(connection, TELL_CHANGE, ())
            self._tell_last_time(connection)
            rewritten = rewrite(connection, sql, parameters)
            self.texts_to_time -= (is_timed := self.texts_to_time > 0)
        if self.size > CACHE_SIZE:
            self._forget()
        self.size += ENTRY_SIZE + len(sql)
        clears_cache = may_change_rewriting(sql)
        if not (rewritten or clears_cache or is_timed):
            self.quick.add(sql)
            return None
        self.size += len(rewritten or "")
        entry = self.entries[sql] = Entry(rewritten, clears_cache)
        return entry

    def note_run(self, connection: sqlite3.Connection, sql: str, seconds: float) -> None:
        if seconds >= SLOW_SECONDS and may_gain(sql):
            self._note_slow(sql, seconds if seconds >= SURELY_SLOW_SECONDS else None)
        self.note_changes(connection)

    def note_changes(self, connection: sqlite3.Connection) -> None:
        """After many, forget what was left alone, as that may have been for its small tables."""
        if connection.total_changes > self.last_change:
            self.last_change = connection.total_changes + MANY_CHANGES
            self.quick.clear()

    def _entry(self, connection: sqlite3.Connection, sql: str) -> Entry:
        entry = self.entries.get(sql)
        if entry is None and sql in self.quick:
            return Entry()
        if entry is None or should_ask_again(connection, sql, entry):
            self.entries.pop(sql, None)
            entry = self.ask_about(connection, sql, ()) or Entry()
        if entry.clears_cache:
            self.clear()
        return entry

    def _timed(self, sql: str, entry: Entry, execute: Callable[[str], Result], text: str) -> Result:
        """SQLite is not slow for the time that it waits for a lock, a disk or another thread."""
        started, started_working = perf_counter(), thread_time()
        result = execute(text)
        seconds = perf_counter() - started
        if entry.rewritten:
            entry.seconds, self.last_timed = seconds, sql
        elif (
            seconds >= SLOW_SECONDS
            and not entry.clears_cache
            and ((seconds := min(seconds, thread_time() - started_working)) >= SLOW_SECONDS)
        ):
            self._note_slow(sql, seconds)
        elif self.entries.pop(sql, None):
            self.quick.add(sql)
        return result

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
            entry = self._entry(connection, key)
            rewritten = entry.rewritten
            text = rewritten or sql
            try:
                result = self._timed(key, entry, execute, text) if is_one_run else execute(text)
            except sqlite3.DatabaseError as error:
                is_retried = rewritten and (
                    is_out_of_date(error) or failed_to_prepare(connection, rewritten, error)
                )
                self.note_failure(key, error)
                if not is_retried:
                    raise
            else:
                self.note_changes(connection)
                return result
        return execute(sql)

    def note_failure(self, sql: str, error: Exception) -> None:
        """Text may be out of date, or left alone only because a table was missing or locked."""
        if not isinstance(error, sqlite3.IntegrityError):
            self.entries.pop(sql, None)
            self.quick.discard(sql)
