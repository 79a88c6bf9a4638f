"""connect() and install(), over whatever sqlite3.connect is: Python's own, or a wrapper of it."""

import _sqlite3
import gc
import sqlite3
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import update_wrapper
from typing import Any

from ._connection import Connection, adopt, with_rewriting
from ._loading import load

FACTORY_POSITION = 5  # Among sqlite3.connect's arguments.


def _real_connection(made: Any) -> Any:
    """Return the connection that this is or stands for, if any. A proxy may fool isinstance."""
    if not issubclass(type(made), sqlite3.Connection):
        with suppress(Exception):
            made = made.cursor().connection
    return made if issubclass(type(made), sqlite3.Connection) else None


def _is_open(connection: sqlite3.Connection) -> bool:
    """A subclass may put off calling its base's __init__."""
    try:
        return connection.total_changes is not None
    except sqlite3.ProgrammingError:
        return False


def _with_gpumap(made: Any) -> Any:
    """Give what a factory or a wrapper has made as much of gpumap as it can take."""
    real = _real_connection(made)
    if real is not None and not getattr(real, "_gpumap_is_loaded", False) and _is_open(real):
        if adopt(real, Connection):
            real._gpumap_load()
        else:
            load(real)
    return made


def _rewriting_factory(factory: Any) -> Any:
    is_class = isinstance(factory, type) and issubclass(factory, sqlite3.Connection)
    return with_rewriting(factory, Connection) if is_class else factory


class Opener:
    """Calls an earlier sqlite3.connect so that its connections rewrite.

    That takes a `factory`, which must not displace a wrapper's own, and which a wrapper may refuse.
    Only calls can tell, so the first connection through a wrapper may be opened again.
    """

    def __init__(self, earlier: Callable[..., Any]) -> None:
        self.earlier = earlier
        self.wants_factory = True if earlier is _sqlite3.connect else None
        update_wrapper(self, earlier, updated=())

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if len(arguments) > FACTORY_POSITION:
            factory = _rewriting_factory(arguments[FACTORY_POSITION])
            arguments = (*arguments[:FACTORY_POSITION], factory, *arguments[FACTORY_POSITION + 1 :])
        elif "factory" in options:
            options["factory"] = _rewriting_factory(options["factory"])
        elif self.wants_factory:
            options["factory"] = Connection
        elif self.wants_factory is None:
            return _with_gpumap(self._open_first(arguments, options))
        return _with_gpumap(self.earlier(*arguments, **options))

    def _open_first(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        made = self.earlier(*arguments, **options)
        if type(_real_connection(made)) is not sqlite3.Connection:
            return made
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ResourceWarning)
            del made  # Not closed, as the wrapper may have kept it.
            gc.collect()  # A connection is in a cycle with its statements, and may hold a lock.
        try:
            made = self.earlier(*arguments, **options, factory=Connection)
        except TypeError:
            self.wants_factory = False
            return self.earlier(*arguments, **options)
        self.wants_factory = True
        return made


_open = Opener(sqlite3.connect)


def connect(*arguments: Any, **options: Any) -> Connection:
    """As sqlite3.connect, but gpumap is loaded and answers the memberships in each statement.

    With a `factory` that is a class, the result is an instance both of it and of gpumap.Connection.
    """
    connection: Connection = _open(*arguments, **options)
    return connection


def install() -> None:
    """Make sqlite3.connect give gpumap connections from now on, in all of this process.

    Call it before importing a module that says `from sqlite3 import connect`. A wrapper of
    sqlite3.connect stays in use. If gpumap cannot be loaded, this raises and changes nothing.
    """
    Connection(":memory:").close()
    for module in (sqlite3, sqlite3.dbapi2):
        earlier = module.connect
        if type(earlier) is not Opener:
            # Not the function connect, which unlike Python's own would become a method in a class.
            vars(module)["connect"] = _open if earlier is _open.earlier else Opener(earlier)
