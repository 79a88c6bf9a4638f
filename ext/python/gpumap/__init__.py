"""gpumap for Python: connections that rewrite plain SQL, and look-ups of lists and arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ._connection import Connection, Cursor
from ._loading import driver_connection as _driver_connection
from ._loading import load, loadable_path
from ._opening import connect, install

if TYPE_CHECKING:
    import numpy as np
    import sqlalchemy
    from numpy.typing import NDArray

    from ._session import Connection as AnyConnection

__all__ = ["Connection", "Cursor", "connect", "contains", "install", "load", "loadable_path"]


def contains(
    connection: AnyConnection | sqlalchemy.Connection, map: str, keys: Iterable[object]
) -> NDArray[np.bool_]:
    """Return a bool array, in the shape of `keys`, of which keys the gpumap table `map` holds.

    `keys` is a numpy array, a column of pandas, Polars or Arrow, or a list of int, float, str,
    bytes and None. A table of one column counts as that column. Each key compares as a bound
    parameter does in `map.key = ?`, and all see one state of the database. Needs numpy.
    """
    try:
        from ._contains import contains
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("gpumap: contains() needs numpy: pip install numpy") from error
    return contains(_driver_connection(connection), map, keys)
