"""Turns lists and numpy arrays into gpumap_array batches without changing any key's value.

An array's element means what it does in tolist(). A batch has one type and one width, so mixed
keys are sent in groups, and the few that no batch can hold are asked about singly.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import keys_of
from ._session import Connection, Session

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Key = int | float | str | bytes | None

SLICE_BYTES = 1 << 26  # Bounds the copies made of the keys.
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def contains(connection: Connection, map: str, keys: Iterable[object]) -> Mask:
    array, is_present = keys_of(keys)
    if array.dtype.kind not in "biufSVUTO" or array.dtype.names:
        raise TypeError(f"gpumap: keys must be numbers, strings or bytes, not {array.dtype}")

    flat = array.reshape(-1) if array.ndim == 1 or array.flags.c_contiguous else array.flat
    step = max(1, SLICE_BYTES // max(8, array.itemsize))
    found = np.empty(array.size, bool)
    session = Session(connection, map)
    with session.snapshot():
        for start in range(0, array.size, step):
            found[start : start + step] = _find(session, flat[start : start + step])
        if not found.any():
            session.mask(b"", "int64", 8)  # If no key was sent, a wrong name has gone unnoticed.
    if is_present is None:
        return found.reshape(array.shape)
    answers = np.zeros(is_present.shape, bool)
    answers[is_present] = found
    return answers


def _find(session: Session, keys: Array) -> Mask:
    """Look up a slice: one-dimensional and not empty, with any stride or byte order."""
    kind, size = keys.dtype.kind, keys.itemsize
    if kind == "u" and size == 8:
        found = _send(session, keys.astype("<i8"), "int64")
        beyond = keys > np.uint64(INT64_MAX)
        found[beyond] = _find_objects(session, keys[beyond].tolist())
        return found
    if kind in "biu":
        if np.can_cast(keys.dtype, np.int32):
            return _send(session, keys.astype("<i4", copy=False), "int32")
        return _send(session, keys.astype("<i8", copy=False), "int64")
    if kind == "f" and size <= 8:
        return _send(session, keys.astype("<f8", copy=False), "float64")
    if kind == "V" and size:
        return _send(session, keys, "blob")
    if kind == "S":
        return _find_bytes(session, keys)
    if kind == "U" and size:
        points = np.ascontiguousarray(keys, keys.dtype.newbyteorder("=")).view(np.uint32)
        if points.max() < 128:
            return _send(session, points.astype(np.uint8).view(f"S{size // 4}"), "text")
    return _find_objects(session, keys.tolist())


def _find_bytes(session: Session, keys: Array) -> Mask:
    """Look up numpy byte strings, whose padding is no part of them, as BLOBs."""
    found = np.empty(len(keys), bool)
    lengths = np.char.str_len(keys)
    for length in np.flatnonzero(np.bincount(lengths)):
        group = lengths == length
        found[group] = (
            _send(session, keys[group].astype(f"S{length}").view(f"V{length}"), "blob")
            if length
            else session.contains(b"")
        )
    return found


def _find_objects(session: Session, objects: list[object]) -> Mask:
    found = np.zeros(len(objects), bool)
    groups: defaultdict[tuple[str, str], dict[int, Key]] = defaultdict(dict)
    singles: defaultdict[Key, list[int]] = defaultdict(list)
    for position, item in enumerate(objects):
        key = _to_key(session, item)
        if isinstance(key, int):
            groups["int64", "<i8"][position] = key
        elif isinstance(key, float):
            groups["float64", "<f8"][position] = key
        elif isinstance(key, str) and not key.endswith("\0"):
            # Text is padded with NULs, to a power of two so that one long key widens no others.
            text = key.encode()
            groups["text", f"S{1 << len(text).bit_length()}"][position] = text
        elif isinstance(key, bytes) and key:
            groups["blob", f"V{len(key)}"][position] = key
        elif key is not None:
            singles[key].append(position)
    for (type, dtype), group in groups.items():
        found[list(group)] = _send(session, np.array(list(group.values()), dtype), type)
    for key, positions in singles.items():
        found[positions] = session.contains(key)
    return found


def _to_key(session: Session, item: object) -> Key:
    """Return the SQL value that equals a Python or numpy scalar, or None if there is none."""
    if isinstance(item, int):
        if INT64_MIN <= item <= INT64_MAX:
            return item
        if session.has_text_affinity:
            return str(item)
        return float(item) if abs(item) <= sys.float_info.max and float(item) == item else None
    if item is None or isinstance(item, (float, str, bytes)):
        return item
    if isinstance(item, (bytearray, memoryview)):
        return bytes(item)
    if isinstance(item, np.floating):  # A long double has bits that a REAL lacks.
        if float(item) == item:
            return float(item)
        return int(item) if item.is_integer() and INT64_MIN <= int(item) <= INT64_MAX else None
    if isinstance(item, np.generic) and item.dtype.kind in "biuV":
        return _to_key(session, item.item())
    if _is_missing(item):
        return None
    raise TypeError(
        f"gpumap: a key must be an int, float, str, bytes or None, not {type(item).__name__}"
    )


def _is_missing(item: object) -> bool:
    """Whether this is one of the ways in which numpy and pandas write a missing value."""
    if isinstance(item, np.datetime64 | np.timedelta64):
        return bool(np.isnat(item))
    pandas = sys.modules.get("pandas")  # Its values exist only once it has been imported.
    return item is np.ma.masked or (
        pandas is not None and (item is pandas.NA or item is pandas.NaT)
    )


def _send(session: Session, keys: Array, type: str) -> Mask:
    """Look up keys already in a batch's layout, in as many batches as the connection needs."""
    step = session.array_bytes // keys.itemsize
    if step < 1:  # One key fits the length limit, if at all, only without a batch around it.
        singles = [key.decode() if type == "text" else key for key in keys.tolist()]
        return np.array([session.contains(key) for key in singles], bool)
    masks = (
        session.mask(keys[start : start + step].tobytes(), type, keys.itemsize)
        for start in range(0, len(keys), step)
    )
    return np.frombuffer(bytearray().join(masks), bool)
