"""contains(), against `key = ?` on an ordinary table."""

import math
import random
import sqlite3
import subprocess
import sys

import apsw
import numpy as np
import pytest

import gpumap

SQL_ERRORS = (sqlite3.Error, apsw.Error)
TYPES = ["", "INTEGER", "REAL", "TEXT", "TEXT COLLATE NOCASE", "TEXT COLLATE RTRIM"]

INTEGERS = [0, 1, -1, 7, 127, -128, 255, 65535, 2**31, -(2**31), 2**32 - 1, 2**53 + 1, -(2**63)]
REALS = [0.1, 0.5, -2.5, 7.0, 2.0**53, 2.0**63, 1e300, 5e-324, math.inf]
TEXTS = ["", "7", "007", "0.5", "abc", "é", "😀", "a\0b", "b\0", "\0", "pad ", "x" * 5000]
BLOBS = [b"", b"7", b"abc", b"\0", b"a\0b", b"b\0", b"\xff\xfe", b"y" * 5000]
HELD = INTEGERS + REALS + TEXTS + BLOBS
NEAR = [
    *(2, 8, -7, 2**53 - 1, 2**63 - 1, True, False, -0.0, 0.25, -math.inf, math.nan, None),
    *("8", "ABC", "É", "a", "a\0", "a\0c", "b", "b\0\0", "\0\0", "pad", "x" * 4999, "x" * 5001),
    *(b"8", b"a", b"b", b"\0\0", b"b\0\0", b"\xff", b"y" * 4999 + b"z"),
]


def make_map(db, keys, type=""):
    db.execute(f"CREATE TABLE plain(k {type})")
    db.executemany("INSERT INTO plain VALUES (?)", [(key,) for key in keys])
    db.execute("CREATE VIRTUAL TABLE temp.known USING gpumap(k, content=plain)")


def check(db, keys):
    found = gpumap.contains(db, "known", keys)
    assert found.dtype == bool and found.flags.writeable
    if isinstance(keys, np.ndarray):
        assert found.shape == keys.shape
        keys = keys.ravel().tolist()
    sql = "SELECT EXISTS (SELECT 1 FROM plain WHERE k = ?)"
    expected = [db.execute(sql, (key,)).fetchall() == [(1,)] for key in keys]
    assert list(zip(keys, found.flat, strict=True)) == list(zip(keys, expected, strict=True))
    assert not db.in_transaction


def limit_length(db, length):
    (db.setlimit if isinstance(db, sqlite3.Connection) else db.limit)(0, length)


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16le"])
def test_mixed_list(db, type, encoding):
    db.execute(f"PRAGMA encoding = '{encoding}'")
    make_map(db, [*HELD, None], type)
    keys = (HELD + NEAR) * 2
    random.Random(1).shuffle(keys)
    check(db, keys)
    check(db, np.array(keys, object))


def test_other_sequences_and_scalars(db):
    make_map(db, [1, 0.5, "a", b"b"])
    assert gpumap.contains(db, "known", range(3)).tolist() == [False, True, False]
    assert gpumap.contains(db, "known", iter("ab")).tolist() == [True, False]
    held = (np.int8(1), np.uint64(1), np.True_, np.float32(0.5), np.str_("a"), np.bytes_(b"b"))
    assert gpumap.contains(db, "known", (*held, bytearray(b"b"), memoryview(b"b"))).all()


@pytest.mark.parametrize("type", ["", "INTEGER", "TEXT"])
def test_every_number_dtype(db, type):
    make_map(db, HELD, type)
    for order in "<>":
        for code in "?bBhHiIqQefd":
            dtype = np.dtype(order + code)
            if dtype.kind == "f":
                with np.errstate(over="ignore"):
                    keys = np.array([*REALS, *INTEGERS, -0.0, -math.inf, math.nan], dtype)
            elif dtype.kind == "b":
                keys = np.array([True, False])
            else:
                low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
                keys = np.array([n for n in [*INTEGERS, 2, high] if low <= n <= high], dtype)
            check(db, keys)


@pytest.mark.parametrize("type", TYPES)
def test_every_string_dtype(db, type):
    make_map(db, HELD, type)
    texts = [key for key in HELD + NEAR if isinstance(key, str)]
    blobs = [key for key in HELD + NEAR if isinstance(key, bytes)]
    for dtype in ("<U5001", ">U5001", "U3", "T"):
        check(db, np.array(texts, dtype))
        check(db, np.array([text for text in texts if text.isascii()], dtype)[::-1])
    for dtype in ("S", "S2", "V2", "V3"):
        check(db, np.array(blobs, dtype))


@pytest.mark.parametrize("type", ["", "INTEGER"])
def test_integer_beyond_64_bits_equals_only_that_real(db, type):
    make_map(db, [2.0**63, 2.0**100, -1, -(2**63), math.inf, str(2**63 + 1)], type)
    keys = [2**63, 2**63 + 1, 2**64 - 1, 2**100, 2**100 + 1, -(2**63) - 1, 10**400]
    assert gpumap.contains(db, "known", keys).tolist() == [1, 0, 0, 1, 0, 0, 0]
    for dtype in ("<u8", ">u8"):
        assert gpumap.contains(db, "known", np.array(keys[:3], dtype)).tolist() == [1, 0, 0]


@pytest.mark.parametrize("name", ['"a.""b"', 'main . "a.""b"', '[MAIN].[a."b]', '`a."b`'])
def test_integer_beyond_64_bits_equals_its_digits_in_a_text_key(db, name):
    db.execute('CREATE VIRTUAL TABLE [a."b] USING gpumap(k TEXT)')
    db.execute(f"INSERT INTO [a.\"b] VALUES ('7'), ('{2**64 - 1}'), ({2.0**63})")
    keys = np.array([7, 2**64 - 1, 2**64 - 2, 2**63], np.uint64)
    assert gpumap.contains(db, name, keys).tolist() == [1, 1, 0, 0]


DESERIALIZING = """
import importlib, sys, gpumap
driver = importlib.import_module(sys.argv[1])
db = driver.Connection(":memory:")
gpumap.load(db)
db.execute("CREATE VIRTUAL TABLE known USING gpumap(k TEXT)")
db.execute(f"INSERT INTO known VALUES ('{2**64}')")
if db.in_transaction:
    db.execute("COMMIT")
for _ in range(3):
    assert gpumap.contains(db, "known", [2**64, 2**65]).tolist() == [True, False]
    if driver.__name__ == "apsw":
        db.deserialize("main", db.serialize("main"))
    else:
        db.text_factory = bytes
        db.deserialize(db.serialize())
"""


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs deserialize")
@pytest.mark.parametrize("driver", ["sqlite3", "apsw"])
def test_before_and_after_deserialize(driver, monkeypatch, tmp_path):
    """Before 3.54, SQLite crashes if a table-valued function is used on both sides of it."""
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # So that freed memory is sure to be spoiled.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    subprocess.run([sys.executable, "-c", DESERIALIZING, driver], cwd=tmp_path, check=True)


def test_long_double_is_not_rounded(db):
    make_map(db, [1, 0.5, 2**53 + 1, 2**54, math.inf])
    info = np.finfo(np.longdouble)
    keys = np.array([1, 0.5, 2**53, 2**54, 1, info.max, math.inf, math.nan], np.longdouble)
    keys[2:4] += 1
    keys[4] += info.eps
    assert gpumap.contains(db, "known", keys).tolist() == [1, 1, 1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("dtype", ["i8", ">i4", "u8", "f8", "U3", "S3", "O", "T"])
def test_any_layout_in_many_slices(db, dtype, monkeypatch):
    monkeypatch.setattr("gpumap._contains.SLICE_BYTES", 56)
    make_map(db, [*range(0, 120, 3), *(b"%d" % n for n in range(0, 120, 7))], "INTEGER")
    keys = np.arange(120).astype(dtype)
    cube = keys.reshape(4, 5, 6)
    repeated = np.broadcast_to(keys[:4], (9, 4))
    for view in (keys[::-7], cube, cube.T, cube[::2, 1:, ::-1], repeated, keys[:1].reshape(())):
        check(db, view)


def test_unaligned_field_of_a_record(db):
    make_map(db, [1, 3])
    check(db, np.array([(0, n) for n in range(5)], "u1,i8")["f1"])


def test_masked_elements_are_misses(db):
    make_map(db, [1, 2])
    check(db, np.ma.array([[1, 2], [2, 3]], mask=[[0, 1], [0, 0]]).T)


def test_empty(db):
    make_map(db, [1])
    check(db, [])
    check(db, np.empty((3, 0), "U4"))


def test_length_limit(db):
    make_map(db, [*range(0, 5000, 3), "x" * 990, b"y" * 990])
    limit_length(db, 1000)
    check(db, np.arange(5000))
    check(db, ["x" * 990, "x" * 991, b"y" * 990, b"y" * 991, *map(str, range(500))])
    with pytest.raises(SQL_ERRORS, match="too big"):
        gpumap.contains(db, "known", ["x" * 1001])


def test_over_a_gigabyte(db):
    keys = np.arange(135_000_000)
    held = [*range(0, len(keys), 1 << 20), len(keys) - 1]
    make_map(db, held, "INTEGER")
    assert keys.nbytes > 1 << 30
    assert np.flatnonzero(gpumap.contains(db, "known", keys)).tolist() == held


def test_slices_see_one_snapshot(db, connect, tmp_path):
    db.execute("PRAGMA journal_mode = WAL").fetchall()
    make_map(db, range(1000))
    limit_length(db, 1000)
    writer = connect(tmp_path / "test.db")
    batches = []

    def delete_before_third_batch(sql):
        if "gpumap_mask" in sql:
            batches.append(sql)
            if len(batches) == 3:
                writer.execute("DELETE FROM plain")
        return True

    class Spy(sqlite3.Cursor):
        def execute(self, sql, parameters):
            delete_before_third_batch(sql)
            return super().execute(sql, parameters)

    class Spied:
        def cursor(self):
            if isinstance(db, sqlite3.Connection):
                return db.cursor(Spy)
            cursor = db.cursor()
            cursor.exec_trace = lambda _, sql, parameters: delete_before_third_batch(sql)
            return cursor

        def __getattr__(self, name):
            return getattr(db, name)

    assert gpumap.contains(Spied(), "known", np.arange(1000)).all()
    assert not gpumap.contains(db, "known", np.arange(1000)).any()


def test_callers_transaction_is_seen_and_kept(db):
    make_map(db, [1])
    db.execute("BEGIN")
    db.execute("INSERT INTO plain VALUES (2)")
    with pytest.raises(SQL_ERRORS):
        gpumap.contains(db, "absent", [1])
    assert gpumap.contains(db, "known", [1, 2]).tolist() == [True, True]
    db.execute("ROLLBACK")
    assert gpumap.contains(db, "known", [1, 2]).tolist() == [True, False]


def test_row_factory_is_bypassed(db):
    make_map(db, [1])
    hook = "row_factory" if isinstance(db, sqlite3.Connection) else "row_trace"
    setattr(db, hook, lambda _, row: {"row": row})
    assert gpumap.contains(db, "known", [1, 2]).tolist() == [True, False]


@pytest.mark.parametrize("keys", [[1], [], [None]])
def test_unknown_map(db, keys):
    with pytest.raises(SQL_ERRORS, match=r"gpumap: .*absent"):
        gpumap.contains(db, "absent", keys)
    assert not db.in_transaction


def test_unusable_keys(db):
    make_map(db, [1])
    arrays = [np.zeros(1, dtype) for dtype in ("c16", "M8[ns]", "m8[s]", "i4,i4")]
    for keys in ("abc", b"abc", [[1]], [1j], [np.datetime64(1, "ns")], *arrays):
        with pytest.raises(TypeError, match=r"^gpumap: "):
            gpumap.contains(db, "known", keys)
        assert not db.in_transaction
