"""Finds the extension, and loads it into a connection of sqlite3, APSW or SQLAlchemy."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from ._session import Connection

if TYPE_CHECKING:
    import sqlalchemy


def loadable_path() -> str:
    """Return the path of the extension's shared library."""
    return str(Path(__file__).with_name("gpumap.so"))


def load(connection: Connection | sqlalchemy.Connection | sqlalchemy.Engine) -> None:
    """Load gpumap into a connection, which goes on allowing or refusing other extensions.

    Given a SQLAlchemy engine, load it into each connection that the engine hands out from now on.
    """
    if _is_sqlalchemy(connection, "Engine"):
        sys.modules["sqlalchemy"].event.listen(connection, "checkout", _load_on_checkout)
    else:
        _load(driver_connection(connection))


def driver_connection(given: Any) -> Connection:
    """Return the connection of sqlite3 or APSW that this is, or that SQLAlchemy has wrapped."""
    found = given.connection if _is_sqlalchemy(given, "Connection") else given
    found = getattr(found, "driver_connection", found)
    if not hasattr(found, "load_extension") and not (
        hasattr(found, "cursor") and hasattr(found, "in_transaction")
    ):
        raise TypeError(
            f"gpumap: expected a connection of sqlite3, APSW or SQLAlchemy, not "
            f"{type(given).__name__}. For a SQLAlchemy session pass session.connection(), and "
            f"for Django connection.connection. Only load() takes an engine."
        )
    return cast(Connection, found)


def _is_sqlalchemy(given: Any, class_name: str) -> bool:
    """Whether this is of that class. Raises if it is, but is not for a synchronous SQLite."""
    engine = sys.modules.get("sqlalchemy.engine")  # Its objects exist only once it is imported.
    if engine is None or not isinstance(given, getattr(engine, class_name)):
        return False
    if given.dialect.name != "sqlite" or given.dialect.is_async:
        dialect = f"{given.dialect.name}+{given.dialect.driver}"
        raise TypeError(f"gpumap: SQLAlchemy must use sqlite+pysqlite, not {dialect}")
    return True


def _load_on_checkout(connection: Connection, record: Any, _proxy: object) -> None:
    """The `connect` event would miss the connections that are in the pool already."""
    if "gpumap" not in record.info:
        _load(connection)
        record.info["gpumap"] = True


def _load(connection: Connection) -> None:
    if not hasattr(connection, "load_extension"):
        raise RuntimeError(
            "gpumap: this Python's sqlite3 cannot load extensions. Use APSW (pip install apsw), "
            "the Python of your distribution or of conda-forge, or one configured with "
            "--enable-loadable-sqlite-extensions."
        )
    try:
        connection.load_extension(loadable_path())
    except Exception as error:  # Each driver has its own class for this.
        if "not authorized" not in str(error):
            raise
        connection.enable_load_extension(True)
        try:
            connection.load_extension(loadable_path())
        finally:
            connection.enable_load_extension(False)
