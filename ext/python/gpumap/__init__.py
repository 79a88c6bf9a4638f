"""gpumap for Python: connections that rewrite plain SQL, and look-ups of lists and arrays."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ._connection import Connection, Cursor, connect
from ._loading import load, loadable_path

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ._session import Connection as AnyConnection

__all__ = ["Connection", "Cursor", "connect", "contains", "load", "loadable_path"]


def contains(connection: AnyConnection, map: str, keys: Iterable[object]) -> NDArray[np.bool_]:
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
