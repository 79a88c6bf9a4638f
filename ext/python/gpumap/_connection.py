"""Subclasses of sqlite3's Connection and Cursor that rewrite each statement."""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._loading import load
from ._promise import ANNOUNCEMENTS, NOTHING, THE_TRACE, AnnouncingTrace, promise
from ._rewriter import SLOW_SECONDS, Rewriter, is_out_of_date
from ._script import needs_splitting, run_script
from ._text import script_may_change_rewriting

if TYPE_CHECKING:
    from typing_extensions import Self

AnyCursor = TypeVar("AnyCursor", bound=sqlite3.Cursor)


class Cursor(sqlite3.Cursor):
    """A cursor of a gpumap.Connection."""

    if TYPE_CHECKING:

        @property
        def connection(self) -> Connection: ...

    # Changed by an executemany before its statement was rewritten again, which restarts the count.
    _gpumap_earlier_rows = 0

    @property
    def rowcount(self) -> int:
        count = super().rowcount
        return count if count < 0 else count + self._gpumap_earlier_rows

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        if self._gpumap_earlier_rows:
            self._gpumap_earlier_rows = 0
        connection = self.connection
        execute, rewriter = super().execute, connection._gpumap_rewriter
        if type(sql) is not str or (
            sql not in rewriter.quick and not rewriter.is_quick(connection, sql, parameters)
        ):
            return rewriter.run(connection, sql, lambda text: execute(text, parameters))
        started = perf_counter()
        try:
            execute(sql, parameters)
        except sqlite3.DatabaseError as error:
            rewriter.note_failure(sql, error)
            raise
        seconds = perf_counter() - started
        if seconds >= SLOW_SECONDS or connection.total_changes > rewriter.last_change:
            rewriter.note_run(sql, seconds)
            rewriter.note_changes(connection)
        return self

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        self._gpumap_earlier_rows = 0
        connection = self.connection
        execute, rewriter = super().executemany, connection._gpumap_rewriter
        if type(sql) is str and sql in rewriter.quick:
            execute(sql, parameters)
            rewriter.note_changes(connection)
            return self
        batch = Batch(self, parameters)
        return rewriter.run(connection, sql, partial(batch.run, execute, sql), is_one_run=False)

    def executescript(self, script: str, /) -> Self:
        rewriter = self.connection._gpumap_rewriter
        try:
            if needs_splitting(self.connection, script):
                super().executescript("")
                run_script(self.connection, rewriter, script)
            else:
                super().executescript(script)
        finally:
            if isinstance(script, str) and script_may_change_rewriting(script):
                rewriter.clear()
        rewriter.note_changes(self.connection)
        return self


class Batch:
    """The parameters of an executemany, which goes on from the row that failed if it is run again.

    Outside a transaction, another connection can change the schema between any two rows.
    """

    def __init__(self, cursor: Cursor, parameters: Iterable[Any]) -> None:
        self.cursor = cursor
        self.parameters = parameters
        self.rewriter = cursor.connection._gpumap_rewriter
        self.remaining: Iterator[Any] | None = None
        self.unfinished: list[Any] = []  # The row being run, if any.
        self.changed = 0
        self.failure: Exception | None = None  # The iterator's, if it could be taken for ours.

    def _rows(self, remaining: Iterator[Any], is_rewritten: bool) -> Iterator[Any]:
        connection = self.cursor.connection
        try:
            for row in chain(self.unfinished, remaining):
                self.unfinished = [row]
                if is_rewritten and connection._gpumap_rewriter is not self.rewriter:
                    return  # The iterator has called deserialize.
                yield row
                self.unfinished = []
                self.changed = self.cursor.rowcount
        except sqlite3.OperationalError as error:
            self.failure = error if is_out_of_date(error) else None
            raise

    def run(self, executemany: Callable[[str, Any], AnyCursor], given: str, text: str) -> AnyCursor:
        if self.failure:
            raise self.failure
        if self.remaining is None:
            if text is given:  # It cannot be out of date.
                return executemany(text, self.parameters)
            self.remaining = iter(self.parameters)
        self.cursor._gpumap_earlier_rows = self.changed
        cursor = executemany(text, self._rows(self.remaining, text is not given))
        return self.run(executemany, given, given) if self.unfinished else cursor


class Connection(sqlite3.Connection):
    """A sqlite3.Connection that has loaded gpumap, and rewrites the statements that it is given."""

    _gpumap_rewriter: Rewriter
    _gpumap_is_loaded = False
    _gpumap_promise = NOTHING  # One that was adopted may have a trace callback already.

    # Here and not in __init__, which a subclass may pass over or call late.
    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._gpumap_rewriter = Rewriter()
        return self

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._gpumap_promise = THE_TRACE
        super().__init__(*arguments, **options)
        self._gpumap_load()

    def _gpumap_load(self) -> None:
        try:
            load(self)
        except BaseException:
            self.close()
            raise
        self._gpumap_rewriter = Rewriter()
        self._gpumap_is_loaded = True
        promise(self, self._gpumap_promise)

    @contextmanager
    def _gpumap_promise_withdrawn(self) -> Iterator[None]:
        """For a change that no trace shows."""
        promise(self, NOTHING)
        try:
            yield
        finally:
            promise(self, self._gpumap_promise)

    @overload
    def cursor(self, factory: None = None) -> Cursor: ...
    @overload
    def cursor(self, factory: Callable[[sqlite3.Connection], AnyCursor]) -> AnyCursor: ...
    def cursor(self, factory: Any = Cursor) -> Any:
        if factory is Cursor:
            return super().cursor(Cursor)
        if isinstance(factory, type) and issubclass(factory, sqlite3.Cursor):
            return super().cursor(with_rewriting(factory, Cursor))
        made = super().cursor(factory)
        adopt(made, Cursor)
        return made

    # As in sqlite3, these call an overriding cursor() only before Python 3.11.
    if sys.version_info >= (3, 11):

        def _gpumap_cursor(self) -> Cursor:
            return super().cursor(Cursor)
    else:

        def _gpumap_cursor(self) -> Cursor:
            return self.cursor()

    def execute(self, sql: str, parameters: Any = (), /) -> Cursor:
        return self._gpumap_cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Cursor:
        return self._gpumap_cursor().executemany(sql, parameters)

    def executescript(self, script: str, /) -> Cursor:
        return self._gpumap_cursor().executescript(script)

    def set_authorizer(self, *arguments: Any, **options: Any) -> None:
        with self._gpumap_promise_withdrawn():
            super().set_authorizer(*arguments, **options)
        self._gpumap_rewriter.clear()  # The last one may have refused gpumap_rewrite.

    def set_trace_callback(self, trace_callback: Callable[[str], object] | None) -> None:
        announcing = None if trace_callback is None else AnnouncingTrace(self, trace_callback)
        with self._gpumap_promise_withdrawn():
            super().set_trace_callback(announcing)
            self._gpumap_promise = ANNOUNCEMENTS if announcing else THE_TRACE

    if sys.version_info >= (3, 11):

        def blobopen(self, *arguments: Any, **options: Any) -> sqlite3.Blob:
            if options.get("readonly"):
                return super().blobopen(*arguments, **options)
            with self._gpumap_promise_withdrawn():
                return super().blobopen(*arguments, **options)

        def setlimit(self, category: int, limit: int, /) -> int:
            self._gpumap_rewriter.clear()  # Rewritten text is longer and deeper.
            return super().setlimit(category, limit)

    if sys.version_info >= (3, 11) and hasattr(sqlite3.Connection, "deserialize"):

        def deserialize(self, *arguments: Any, **options: Any) -> None:
            """Earlier text may call a table-valued function, which would now crash SQLite.

            The cache is replaced, not cleared, as a rewrite that is under way would refill it.
            """
            try:
                super().deserialize(*arguments, **options)
            finally:
                self._gpumap_rewriter = Rewriter()


def with_rewriting(theirs: Any, ours: Any) -> Any:
    """Return a subclass of both. Theirs comes first, so its methods see the text as given."""
    if issubclass(theirs, ours):
        return theirs
    return ours if issubclass(ours, theirs) else _subclass(theirs, ours)


@lru_cache(maxsize=64)
def _subclass(theirs: Any, ours: Any) -> type:
    names = {"__module__": theirs.__module__, "__qualname__": theirs.__qualname__}
    return type(theirs.__name__, (theirs, ours), names)


def adopt(made: object, ours: type) -> bool:
    """Add rewriting to what a factory has made, if Python lets its class be changed.

    It does not for an instance of sqlite3's own class, which then leaves its statements to SQLite.
    """
    try:
        made.__class__ = with_rewriting(type(made), ours)
    except TypeError:
        return False
    return True
