"""contains() on columns, missing values, and containers that do not iterate over keys."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gpumap

BEYOND_REALS = 2**53 + 1


@pytest.fixture
def found(db):
    """Looks keys up in a map that also holds a column's label, and names of missing values."""
    db.execute("CREATE VIRTUAL TABLE known USING gpumap(k)")
    held = [0, 7, BEYOND_REALS, 0.5, "a", "id", "nan", "<NA>", "NaT", "None", b"\0a\0"]
    db.executemany("INSERT INTO known VALUES (?)", [(key,) for key in held])
    return lambda keys: gpumap.contains(db, "known", keys).tolist()


def test_frame_of_one_column_gives_a_value_for_each_row(found):
    frame = pd.DataFrame({"id": [8, 7, 9], "name": ["a", "b", None]}, index=[7, 7, 1])
    assert found(frame[["id"]]) == [False, True, False]
    assert found(frame[["name"]]) == [True, False, False]
    assert found(frame[["id"]][:0]) == []
    assert found(pd.DataFrame([8, 7])) == [False, True]


@pytest.mark.parametrize("columns", [[], ["id", "name"], ["id", "id"]])
def test_frame_of_other_widths_is_refused(found, columns):
    with pytest.raises(TypeError, match=rf"^gpumap: .*one column.* has {len(columns)}"):
        found(pd.DataFrame({"id": [7], "name": ["a"]})[columns])


@pytest.mark.parametrize("container", [pd.Series, pd.Index, pd.array, pd.DataFrame])
@pytest.mark.parametrize(
    ("dtype", "hit", "miss"),
    [
        ("Int64", BEYOND_REALS, BEYOND_REALS + 2),
        ("UInt64", BEYOND_REALS, 2**64 - 1),
        ("Float32", 0.5, 0.25),
        ("float64", 0.5, 0.25),
        ("boolean", False, True),
        ("string", "a", "b"),
        ("str", "a", "b"),
        ("object", BEYOND_REALS, "b"),
        ("category", "a", "b"),
        (pd.CategoricalDtype([BEYOND_REALS, 8]), BEYOND_REALS, 8),
    ],
)
def test_column_with_a_missing_value_is_not_rounded(found, container, dtype, hit, miss):
    column = pd.Series([hit, None, miss], dtype=object).astype(dtype)
    assert found(container(column)) == [True, False, False]


POLARS_COLUMNS = [
    (pl.Int64, BEYOND_REALS, BEYOND_REALS + 2),
    (pl.Int8, 7, 8),
    (pl.UInt64, BEYOND_REALS, 2**64 - 1),
    (pl.Int128, BEYOND_REALS, 2**64 + 7),
    (pl.Float32, 0.5, 0.25),
    (pl.Float64, 0.5, 2.0**53),
    (pl.Float64, 0.5, float("nan")),
    (pl.Boolean, False, True),
    (pl.String, "a", "b"),
    (pl.Categorical, "a", "b"),
    (pl.Enum(["b", "a"]), "a", "b"),
    (pl.Binary, b"\0a\0", b"a"),
]


@pytest.mark.parametrize("container", [pl.Series, pl.DataFrame])
@pytest.mark.parametrize(("dtype", "hit", "miss"), POLARS_COLUMNS)
def test_polars_column(found, container, dtype, hit, miss):
    column = pl.Series([miss, hit, None, miss], dtype=dtype)
    assert found(container(column[1:])) == [True, False, False]
    assert found(container(column[:2])) == [False, True]
    assert found(container(column[2:3])) == [False]
    assert found(container(column[:0])) == []


ARROW_CONTAINERS = {
    "array": lambda array: array,
    "chunked": lambda array: pa.chunked_array([array[:1], array[1:]]),
    "table": lambda array: pa.table({"id": array}),
    "batch": lambda array: pa.record_batch({"id": array}),
    "dictionary": lambda array: array.dictionary_encode(),
    "null_in_dictionary": lambda array: array.dictionary_encode(null_encoding="encode"),
    "in_pandas": lambda array: pd.Series(pd.arrays.ArrowExtensionArray(array)),
}


@pytest.mark.parametrize("container", ARROW_CONTAINERS.values(), ids=ARROW_CONTAINERS)
@pytest.mark.parametrize(
    ("dtype", "hit", "miss"),
    [
        (pa.int64(), BEYOND_REALS, BEYOND_REALS + 2),
        (pa.uint64(), BEYOND_REALS, 2**64 - 1),
        (pa.float64(), 0.5, 2.0**53),
        (pa.bool_(), False, True),
        (pa.string(), "a", "b"),
        (pa.large_string(), "a", "b"),
        (pa.string_view(), "a", "b"),
        (pa.binary(3), b"\0a\0", b"abc"),
    ],
)
def test_arrow_column(found, container, dtype, hit, miss):
    column = pa.array([miss, hit, None, miss], dtype)
    assert found(container(column[1:])) == [True, False, False]
    assert found(container(column[:2])) == [False, True]
    assert found(container(column[2:3])) == [False]
    assert found(container(column[:0])) == []


@pytest.mark.parametrize(
    "column",
    [pd.Series([7, None], dtype="Int64"), pl.Series([7, None]), pa.chunked_array([[7, None]])],
    ids=["pandas", "polars", "arrow"],
)
def test_nullable_numbers_are_not_taken_one_by_one(found, column, monkeypatch):
    monkeypatch.setattr("gpumap._contains._find_objects", None)
    assert found(column) == [True, False]


def test_series_gives_its_values_whatever_its_labels(found):
    assert found(pd.Series([8, BEYOND_REALS], index=["id", "columns"])) == [False, True]
    assert found(pd.RangeIndex(6, 9)) == [False, True, False]


def test_csv_with_a_blank(found):
    frame = pd.read_csv(io.StringIO(f"id,n\n{BEYOND_REALS},1\n,2\n"), dtype="Int64")
    assert found(frame[["id"]]) == [True, False]


@pytest.mark.parametrize(
    "missing", [pd.NA, pd.NaT, np.datetime64("NaT"), np.timedelta64("NaT"), np.ma.masked], ids=repr
)
def test_every_missing_value_is_null(found, missing):
    assert found([7, missing, "a"]) == [True, False, True]


def test_what_a_mask_hides_is_not_looked_at(found):
    keys = np.ma.array([[7, 1j], [7, "a"]], dtype=object, mask=[[0, 1], [1, 0]])
    assert found(keys) == [[True, False], [False, True]]
    assert keys.data[0, 1] == 1j


def test_views_of_a_dict(found):
    assert found({7: 8}.keys()) == [True]
    assert found({7: 8}.values()) == [False]


@pytest.mark.parametrize(
    "keys",
    [
        {"id": [8]},
        7,
        None,
        np.int64(7),
        np.str_("a"),
        bytearray(b"\7"),
        [(7,)],
        pd.MultiIndex.from_tuples([(7, 7)]),
        pd.Series(pd.to_datetime([7, None])),
        pd.Series(pd.to_datetime([7, None], utc=True)),
        pl.DataFrame({"id": [7], "other": [7]}),
        pl.LazyFrame({"id": [7]}),
        pl.Series([[7, 7]]),
        pl.Series([[7, 7]], dtype=pl.Array(pl.Int64, 2)),
        pl.Series([{"id": 7}]),
        pl.Series([7], dtype=pl.Date),
        pl.col("id"),
        pa.table({"id": [7], "other": [7]}),
        pa.array([[7]]),
        pa.array([7], pa.timestamp("s")),
        pa.scalar(7),
    ],
    ids=lambda keys: type(keys).__name__,
)
def test_what_is_not_a_sequence_of_keys_is_refused(found, keys):
    with pytest.raises(TypeError, match=r"^gpumap: "):
        found(keys)
