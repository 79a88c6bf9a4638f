"""Subclasses of sqlite3's Connection and Cursor that rewrite each statement."""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._loading import load
from ._rewriter import AS_GIVEN, Rewriter
from ._script import needs_splitting, run_script

if TYPE_CHECKING:
    from typing_extensions import Self

AnyCursor = TypeVar("AnyCursor", bound=sqlite3.Cursor)

PLAIN_CONNECT = sqlite3.connect  # Which install() replaces.
FACTORY_POSITION = 5  # Among sqlite3.connect's arguments.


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
        execute, rewriter = super().execute, self.connection._gpumap_rewriter
        if type(sql) is str and rewriter.entries.get(sql) is AS_GIVEN:
            return execute(sql, parameters)
        return rewriter.run(self.connection, sql, lambda text: execute(text, parameters))

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        self._gpumap_earlier_rows = 0
        execute, rewriter = super().executemany, self.connection._gpumap_rewriter
        if type(sql) is str and rewriter.entries.get(sql) is AS_GIVEN:
            return execute(sql, parameters)
        batch = Batch(self, parameters)
        return rewriter.run(self.connection, sql, partial(batch.run, execute, sql))

    def executescript(self, script: str, /) -> Self:
        rewriter = self.connection._gpumap_rewriter
        try:
            if needs_splitting(script):
                super().executescript("")
                run_script(self.connection, rewriter, script)
            else:
                super().executescript(script)
        finally:
            rewriter.clear()  # The script may have changed the schema or the settings.
        return self


class Batch:
    """The parameters of an executemany, which goes on from the row that failed if it is run again.

    Outside a transaction, another connection can change the schema between any two rows.
    """

    def __init__(self, cursor: Cursor, parameters: Iterable[Any]) -> None:
        self.cursor = cursor
        self.parameters = parameters
        self.remaining: Iterator[Any] | None = None
        self.unfinished: list[Any] = []  # The row being run, if any.
        self.changed = 0

    def _rows(self, remaining: Iterator[Any]) -> Iterator[Any]:
        for row in chain(self.unfinished, remaining):
            self.unfinished = [row]
            yield row
            self.changed = self.cursor.rowcount

    def run(self, executemany: Callable[[str, Any], AnyCursor], given: str, text: str) -> AnyCursor:
        if self.remaining is None:
            if text is given:  # It cannot be out of date.
                return executemany(text, self.parameters)
            self.remaining = iter(self.parameters)
        self.cursor._gpumap_earlier_rows = self.changed
        return executemany(text, self._rows(self.remaining))


class Connection(sqlite3.Connection):
    """A sqlite3.Connection that has loaded gpumap, and rewrites the statements that it is given."""

    _gpumap_rewriter: Rewriter
    _gpumap_is_loaded = False

    # Here and not in __init__, which a subclass may pass over or call late.
    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._gpumap_rewriter = Rewriter()
        return self

    def __init__(self, *arguments: Any, **options: Any) -> None:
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

    @overload
    def cursor(self, factory: None = None) -> Cursor: ...
    @overload
    def cursor(self, factory: Callable[[sqlite3.Connection], AnyCursor]) -> AnyCursor: ...
    def cursor(self, factory: Any = Cursor) -> Any:
        if factory is Cursor:
            return super().cursor(Cursor)
        if isinstance(factory, type) and issubclass(factory, sqlite3.Cursor):
            return super().cursor(_with_rewriting(factory, Cursor))
        return _adopt(super().cursor(factory), Cursor)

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
        super().set_authorizer(*arguments, **options)
        self._gpumap_rewriter.clear()  # The last one may have refused gpumap_rewrite.


def _with_rewriting(theirs: Any, ours: Any) -> Any:
    """Return a subclass of both. Theirs comes first, so its methods see the text as given."""
    if issubclass(theirs, ours):
        return theirs
    return ours if issubclass(ours, theirs) else _subclass(theirs, ours)


@lru_cache(maxsize=64)
def _subclass(theirs: Any, ours: Any) -> type:
    names = {"__module__": theirs.__module__, "__qualname__": theirs.__qualname__}
    return type(theirs.__name__, (theirs, ours), names)


def _adopt(made: Any, ours: type) -> Any:
    """Add rewriting to what a factory that is not a class has made."""
    try:
        made.__class__ = _with_rewriting(type(made), ours)
    except TypeError:
        raise TypeError(
            f"gpumap: a factory that is not a class must return a gpumap.{ours.__name__} or an "
            f"instance of a subclass of sqlite3.{ours.__name__}, not {type(made).__name__}"
        ) from None
    return made


def connect(*arguments: Any, **options: Any) -> Connection:
    """As sqlite3.connect, but gpumap is loaded and answers the memberships in each statement.

    With a `factory`, the result is an instance both of its class and of gpumap.Connection.
    """
    is_positional = len(arguments) > FACTORY_POSITION
    factory = arguments[FACTORY_POSITION] if is_positional else options.get("factory", Connection)
    if isinstance(factory, type) and issubclass(factory, sqlite3.Connection):
        factory = _with_rewriting(factory, Connection)
    if is_positional:
        arguments = (*arguments[:FACTORY_POSITION], factory, *arguments[FACTORY_POSITION + 1 :])
    else:
        options["factory"] = factory
    connection: Connection = _adopt(PLAIN_CONNECT(*arguments, **options), Connection)
    if not connection._gpumap_is_loaded:
        connection._gpumap_load()
    return connection


def install() -> None:
    """Make sqlite3.connect give gpumap connections from now on, in all of this process.

    Call it before importing a module that says `from sqlite3 import connect`. If gpumap cannot be
    loaded, this raises and changes nothing.
    """
    connect(":memory:").close()
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = connect
