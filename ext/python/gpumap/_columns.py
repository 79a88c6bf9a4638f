"""Takes the keys out of lists, numpy arrays, and the columns of pandas, Polars and Arrow.

A column of numbers goes to numpy whole, but less its nulls: to make room for NaN, integers would
be rounded to floats. Any other column is taken as Python objects.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

POLARS_NUMBERS = re.compile(r"(U?Int|Float)(8|16|32|64)|Boolean")  # Those that numpy has too.


class Keys(NamedTuple):
    values: NDArray[Any]
    # Where nulls are left out of `values`, this has the container's shape and marks the rest.
    is_present: NDArray[np.bool_] | None = None


def keys_of(keys: Any) -> Keys:
    """Return a container's keys. Iterating over some containers gives labels or characters."""
    if isinstance(keys, np.ma.MaskedArray):
        return Keys(keys.compressed(), ~np.ma.getmaskarray(keys))
    if isinstance(keys, np.ndarray):
        return Keys(np.asarray(keys))
    if _is_a(keys, "polars", "LazyFrame"):
        raise TypeError("gpumap: keys must be a list or an array; collect() a LazyFrame first")
    keys = _without_table(keys)
    if isinstance(keys, str | bytes | bytearray | memoryview | Mapping) or not np.iterable(keys):
        raise TypeError(f"gpumap: keys must be a list or an array, not one {type(keys).__name__}")
    return _column(keys)


def _is_a(value: object, module: str, *classes: str) -> bool:
    """A library's objects exist only once it has been imported, so this never imports it."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _without_table(keys: Any) -> Any:
    """Return the one column of a DataFrame or an Arrow table, and anything else as it is."""
    if hasattr(keys, "iloc") and keys.ndim == 2:
        columns = [column for _, column in keys.items()]
    elif _is_a(keys, "polars", "DataFrame"):
        columns = keys.get_columns()
    elif _is_a(keys, "pyarrow", "Table", "RecordBatch"):
        columns = keys.columns
    else:
        return keys
    if len(columns) != 1:
        raise TypeError(
            f"gpumap: a table of keys must have one column, and this has {len(columns)}"
        )
    return columns[0]


def _column(keys: Any) -> Keys:
    dtype = getattr(keys, "dtype", None)
    if isinstance(dtype, np.dtype):
        return Keys(np.asarray(keys))
    if _is_a(dtype, "pandas.api.extensions", "ExtensionDtype") and keys.dtype.kind in "biuf":
        return _numbers(keys.dropna(), keys.isna())
    if _is_a(keys, "polars", "Series") and POLARS_NUMBERS.fullmatch(str(dtype)):
        return _numbers(keys.drop_nulls(), keys.is_null())
    if _is_a(keys, "pyarrow", "Array", "ChunkedArray"):
        types = sys.modules["pyarrow"].types
        if types.is_integer(keys.type) or types.is_floating(keys.type):
            return _numbers(keys.drop_null(), keys.is_null())
        keys = keys.to_pylist()
    return Keys(np.fromiter(keys, object))


def _numbers(present: Any, is_null: Any) -> Keys:
    return Keys(np.asarray(present), ~np.asarray(is_null, bool))
