"""Loads gpumap into a sqlite3 or APSW connection, and looks up lists and arrays with it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._session import Connection

__all__ = ["contains", "load", "loadable_path"]


def loadable_path() -> str:
    """Return the path of the extension's shared library."""
    return str(Path(__file__).with_name("gpumap.so"))


def load(connection: Connection) -> None:
    """Load gpumap into a connection, which goes on allowing or refusing other extensions."""
    if not hasattr(connection, "load_extension"):
        raise RuntimeError(
            "gpumap: this connection cannot load extensions. Use APSW (pip install apsw), the "
            "Python of your distribution or of conda-forge, or one configured with "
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


def contains(connection: Connection, map: str, keys: Iterable[object]) -> NDArray[np.bool_]:
    """Return a bool array, in the shape of `keys`, of which keys the gpumap table `map` holds.

    `keys` is a numpy array, a pandas Series or Index, or a list of int, float, str, bytes and
    None. A DataFrame of one column counts as that column. Each key compares as a bound parameter
    does in `map.key = ?`, and all see one state of the database. Needs numpy.
    """
    try:
        from ._contains import contains
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("gpumap: contains() needs numpy: pip install numpy") from error
    return contains(connection, map, keys)
