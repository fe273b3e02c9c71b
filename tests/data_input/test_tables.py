"""Tables of every library and dtype are validated and encoded to the same matrix."""

import datetime as dt
import gc
import subprocess
import sys
import weakref
from decimal import Decimal
from pathlib import Path

import array_api_strict as xp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from xboost._core.arrays import to_host
from xboost._data.tables import encode_table, read_table, read_tables, take_rows

pytestmark = pytest.mark.numpy_only

nan = np.nan
PENGUINS = Path(__file__).parents[1] / "data" / "penguins_raw.csv"
DEVICE = xp.Device("device1")
DATA = {
    "count": [3, None, 1],
    "size": [0.5, np.inf, None],
    "flag": [True, None, False],
    "town": ["oslo", "bern", None],
    "day": [dt.date(1970, 1, 2), None, dt.date(1969, 12, 31)],
    "seen": [None, dt.datetime(1970, 1, 1, 1, tzinfo=dt.UTC), dt.datetime(1970, 1, 1, tzinfo=dt.UTC)],
    "wait": [dt.timedelta(seconds=1.5), dt.timedelta(seconds=-0.25), None],
    "price": [Decimal("0.1"), None, Decimal("2.5")],
}
MATRIX = [
    [3, 0.5, 1, 1, 86400, nan, 1.5, 0.1],
    [nan, np.inf, nan, 0, nan, 3600, -0.25, nan],
    [1, nan, 0, nan, -86400, 0, nan, 2.5],
]
CATEGORIES = ["rome", "oslo", "bern"]
TABLES = {
    "pandas": pd.DataFrame(DATA),
    "pandas object": pd.DataFrame(DATA, dtype=object),
    "pandas nullable": pd.DataFrame(DATA).convert_dtypes(),
    "pandas arrow": pa.table(DATA).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas category": pd.DataFrame(DATA).astype({"town": pd.CategoricalDtype(CATEGORIES, ordered=True)}),
    "polars": pl.DataFrame(DATA),
    "polars categorical": pl.DataFrame(DATA).cast({"town": pl.Categorical}),
    "polars enum": pl.DataFrame(DATA).cast({"town": pl.Enum(CATEGORIES)}),
    "arrow": pa.table(DATA),
    "arrow batch": pa.record_batch(DATA),
    "arrow chunks": pa.concat_tables([pa.table(DATA)[:1], pa.table(DATA)[1:]]),
    "arrow dictionary": pa.table(
        DATA
        | {
            "town": pa.chunked_array(
                [pa.array(chunk).dictionary_encode() for chunk in (["oslo"], ["bern", None])]
            )
        }
    ),
}
parametrize_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
parametrize_library = pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture(scope="module")
def schema():
    return read_table(pl.DataFrame(DATA))[1]


def make_row(index, **overrides):
    return {name: values[index] for name, values in DATA.items()} | overrides


def encode_input(X, schema):
    return encode_table(X, schema, "Model")


def get_categories(schema):
    return {feature: values.tolist() for feature, values in schema.categories.items()}


@parametrize_table
def test_every_library_and_dtype_gives_one_matrix_and_schema(table, schema):
    matrix, actual_schema = read_table(table)
    assert_array_equal(matrix, MATRIX)
    assert (actual_schema.names, actual_schema.dtype, get_categories(actual_schema)) == (
        tuple(DATA),
        "float64",
        {3: ["bern", "oslo"]},
    )
    assert actual_schema.times == {4: "datetime", 5: "datetime_utc", 6: "duration"}
    assert_array_equal(encode_input(table, schema), MATRIX)


@parametrize_table
def test_rows_are_taken_in_the_same_library(table, schema):
    for selection in ([2, 0, 0], [1], np.array([True, False, True])):
        subset = take_rows(table, selection)
        assert type(subset) is type(table)
        assert_array_equal(encode_input(subset, schema), np.array(MATRIX)[selection])


@pytest.mark.parametrize("make_table", [np.array, list, sparse.coo_matrix, sparse.csc_array, xp.asarray])
def test_rows_are_taken_from_matrices(make_table):
    subset = take_rows(make_table([[1, 2], [3, 4]]), [1, 1, 0])
    assert_array_equal(
        subset.toarray() if sparse.issparse(subset) else to_host(subset), [[3, 4], [3, 4], [1, 2]]
    )


@parametrize_table
def test_every_kind_of_column_can_be_listed_as_categorical(table):
    matrix, schema = read_table(table, list(DATA))
    assert_array_equal(matrix[0], [1, 0, 1, 1, 1, nan, 1, 0])
    assert "".join(schema.categories[feature].dtype.kind for feature in range(8)) == "ifbOiiff"
    assert_array_equal(encode_input(pl.DataFrame(DATA), schema), matrix)
    assert_array_equal(np.vstack([encode_input(make_row(index), schema) for index in range(3)]), matrix)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
def test_numeric_arrays_are_not_copied(dtype, order):
    X = np.ones((3, 2), dtype, order)
    matrix, schema = read_table(X)
    assert matrix is X and encode_input(X, schema) is X
    assert schema.dtype == ("float32" if dtype is np.float32 else "float64")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_array_likes_become_plain_arrays():
    class Wrapped:
        def __array__(self, dtype=None, copy=None):
            return np.array([[1, 2]])

    records = np.array([(1, 2.0)], [("a", int), ("b", float)])
    for X in (np.matrix([[1, 2]]), Wrapped(), [[True, 2]], np.array([[1, 2]], ">f8"), records):
        matrix, _ = read_table(X)
        assert type(matrix) is np.ndarray and matrix.dtype.isnative and matrix.tolist() == [[1, 2]]


def test_masked_entries_are_missing():
    mask = [[True, False], [False, False], [False, True]]
    assert_array_equal(read_table(np.ma.array(np.ones((3, 2), int), mask=mask))[0], np.where(mask, nan, 1))
    text = np.ma.array([["a", "b"], ["c", "b"], ["c", "d"]], mask=mask)
    assert_array_equal(read_table(text)[0], [[nan, 0], [0, 0], [0, nan]])


def test_lists_may_mix_columns_of_numbers_and_text():
    matrix, schema = read_table([[1.5, "b", None], [nan, "a", 2], [pd.NA, nan, 3]])
    assert_array_equal(matrix, [[1.5, 1, nan], [nan, 0, 2], [nan, nan, 3]])
    assert (schema.names, get_categories(schema)) == (None, {1: ["a", "b"]})


@parametrize_library
def test_frames_are_never_narrowed(make_table):
    float32_values = np.array([0.5, 1], np.float32)
    matrix, schema = read_table(make_table({"a": float32_values, "b": float32_values}))
    assert matrix.dtype == schema.dtype == "float32"
    matrix, schema = read_table(make_table({"a": float32_values, "b": np.array([2**24 + 1, 0], np.int32)}))
    assert matrix[0, 1] == 2**24 + 1 and schema.dtype == "float64"
    assert_array_equal(encode_input(make_table({"b": [1], "a": [2]}), schema), [[2, 1]])


def test_device_arrays_stay_on_their_device():
    X = xp.asarray([[7.0, 0.5], [3.0, 1.5]], device=DEVICE)
    assert read_table(X)[0] is X
    matrix, schema = read_table(X, [0])
    for result in (matrix, encode_input(X, schema), read_tables([X[:1, :], X[1:, :]], [0])[0]):
        assert result.device == DEVICE
        assert_array_equal(to_host(result), [[1, 0.5], [0, 1.5]])
    assert to_host(X)[0, 0] == 7


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_input_becomes_canonical_and_is_left_unchanged(sparse_format):
    X = sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2)).asformat(sparse_format)
    nonzero_count = X.nnz
    matrix, schema = read_table(X)
    assert matrix.format in ("csr", "csc") and matrix.has_canonical_format and X.nnz == nonzero_count
    assert_array_equal(encode_input(X, schema).toarray(), [[2, 4], [0, 0]])
    assert read_tables([X, X])[0].shape == (4, 2)
    with pytest.raises(ValueError, match="sparse matrix cannot hold categories"):
        read_table(X, [0])


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (pd.DataFrame({"a": [1j]}), ValueError, "Complex data not supported, in column 'a'"),
        (sparse.eye(2, dtype=complex), ValueError, "Complex data not supported"),
        (np.ones((12, 0)), ValueError, r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1"),
        (pl.DataFrame({"a": []}), ValueError, r"0 sample\(s\)"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        (None, TypeError, "X must be an array"),
        ({"a": [1]}, TypeError, "only prediction"),
        (pl.LazyFrame({"a": [1]}), TypeError, "Collect"),
        ([[{"a": 1}], [2.0]], TypeError, "column 0.*argument must be .* string.* number"),
        (pl.DataFrame({"a": [[1], [2]]}), TypeError, "list.*column 'a'"),
        (pa.table({"a": [[1], [2]]}), TypeError, "column 'a'"),
        (pl.DataFrame({"a": [dt.time(1)]}), TypeError, "time.*column 'a'"),
        (pd.DataFrame({"a": [1, "x"]}), TypeError, "mix of .* column 'a'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, r"more than one column named \['a'\]"),
    ],
)
def test_invalid_tables_are_rejected_with_a_specific_message(X, error, message):
    with pytest.raises(error, match=message):
        read_table(X)


@pytest.mark.parametrize(
    "categorical_features", [["n"], [0], np.array([True, False]), pd.Index(["n"]), {"n"}]
)
def test_listed_columns_are_categorical_besides_text(categorical_features):
    _, schema = read_table(pd.DataFrame({"n": [5, 2], "t": ["b", "a"]}), categorical_features)
    assert get_categories(schema) == {0: [2, 5], 1: ["a", "b"]}


@pytest.mark.parametrize(
    "categorical_features", ["auto", "n", ["m"], [2], [-1], [True], [0.5], ["n", 1], 0, None]
)
def test_bad_categorical_features_are_rejected_by_name(categorical_features):
    with pytest.raises(ValueError, match="categorical_features"):
        read_table(pd.DataFrame({"n": [5, 2], "t": ["b", "a"]}), categorical_features)


def test_numeric_categories_match_by_value():
    _, schema = read_table(pd.DataFrame({"n": pd.Categorical([10, 2, None], [10, 7, 2])}))
    for values in ([10, 2, 7], [10.0, 2.0, 2.5], ["10", "2.0", "x"]):
        assert_array_equal(encode_input({"n": values}, schema), [[1], [0], [nan]])


@parametrize_library
def test_large_ids_stay_distinct_beside_missing_values(make_table):
    ids = [2**60 + 1, None, 2**60]
    table = make_table({"id": pd.array(ids, "Int64") if make_table is pd.DataFrame else ids})
    assert_array_equal(read_table(table, ["id"])[0], [[1], [nan], [0]])


def test_binned_columns_are_categories():
    X = pd.DataFrame({"age": pd.cut([1, 15, 2], [0, 10, 20])})
    matrix, schema = read_table(X)
    assert_array_equal(matrix, [[0], [1], [0]])
    assert_array_equal(encode_input(X.iloc[1].to_dict(), schema), [[1]])


def test_text_that_was_all_missing_in_training_is_unseen_later():
    _, schema = read_table(pl.DataFrame({"note": [None, None]}, {"note": pl.String}))
    assert_array_equal(encode_input({"note": ["late"]}, schema), [[nan]])


@pytest.mark.parametrize(
    ("values", "invalid_value"),
    [
        (["1", "2", "?"], "?"),
        (["1,5", "2"], "1,5"),
        (["950", "1,200.50"], "1,200.50"),
        (["950", "1.200.000"], "1.200.000"),
        (["1", " 1"], " 1"),
        (["$5", "$6"], "$5"),
        (["02134", "94110"], "02134"),
        ([*map(str, range(50)), "unknown"], "unknown"),
    ],
)
def test_numbers_loaded_as_text_are_rejected_unless_declared(values, invalid_value):
    X = pd.DataFrame({"v": values})
    with pytest.raises(ValueError, match="column 'v'") as error:
        read_table(X)
    assert repr(invalid_value) in str(error.value)
    assert (
        get_categories(read_table(X, ["v"])[1])
        == get_categories(read_table(X.astype("category"))[1])
        == {0: sorted(values)}
    )


@pytest.mark.parametrize("values", [["1", "2", "3+", "none"], ["1.2.3", "1.2.4"], ["+", "-"], ["NA"]])
def test_text_that_only_resembles_numbers_is_categorical(values):
    assert get_categories(read_table(pd.DataFrame({"v": values}))[1]) == {0: sorted(values)}


def test_text_category_matches_when_it_was_read_as_a_number():
    _, schema = read_table(pd.DataFrame({"kids": ["1", "2", "3+"]}))
    assert_array_equal(encode_input(pd.DataFrame({"kids": [2, 9, nan]}), schema), [[1], [nan], [nan]])


def test_raw_penguins_encode_equally_although_polars_leaves_na_as_text():
    expected, schema = read_table(pd.read_csv(PENGUINS))
    matrix, actual_schema = read_table(pl.read_csv(PENGUINS))
    numeric = [feature for feature in range(schema.n_features) if feature not in schema.categories]
    assert actual_schema.categories.keys() == schema.categories.keys()
    assert_array_equal(matrix[:, numeric], expected[:, numeric])
    assert_array_equal(encode_input(pl.read_csv(PENGUINS), schema), expected)


def test_times_do_not_depend_on_unit_library_or_zone():
    timestamps = np.random.default_rng(0).integers(-2 * 10**12, 2 * 10**12, 50).astype("M8[ms]")
    expected, schema = read_table(pd.DataFrame({"t": timestamps}))
    assert_array_equal(encode_input(pl.DataFrame({"t": timestamps.astype("M8[ns]")}), schema), expected)
    for values in (
        timestamps.tolist(),
        list(timestamps),
        list(pd.to_datetime(timestamps)),
        timestamps.astype(str),
    ):
        assert_array_equal(encode_input([{"t": value} for value in values], schema), expected)
    localized = pd.to_datetime(timestamps, utc=True).tz_convert("Asia/Tokyo")
    assert_array_equal(read_table(pd.DataFrame({"t": localized}))[0], expected)
    with pytest.raises(ValueError, match="without a time zone in column 't'"):
        encode_input(pd.DataFrame({"t": localized}), schema)


def test_dicts_and_reordered_columns_encode_like_the_frame(schema):
    assert_array_equal(encode_input(DATA, schema), MATRIX)
    assert_array_equal(encode_input([make_row(index) for index in range(3)], schema), MATRIX)
    assert_array_equal(encode_input(pd.DataFrame(DATA).iloc[:, ::-1], schema), MATRIX)
    assert_array_equal(encode_input(pd.DataFrame(DATA).to_numpy(), schema), MATRIX)
    for index in range(3):
        assert_array_equal(encode_input(make_row(index, other="ignored"), schema), [MATRIX[index]])


@pytest.mark.parametrize("wrap_row", [dict, lambda row: [row], lambda row: pd.DataFrame([row])])
def test_one_row_encodes_regardless_of_its_dtypes(wrap_row, schema):
    mixed_row = make_row(0, count="3", size=2, town="rome", day="1970-01-02", seen="1970-01-01T02:00+01:00")
    assert_array_equal(encode_input(wrap_row(mixed_row), schema), [[3, 2, 1, nan, 86400, 3600, 1.5, 0.1]])
    for missing in (None, nan, pd.NA, pd.NaT):
        assert np.isnan(encode_input(wrap_row(dict.fromkeys(DATA, missing)), schema)).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (make_row(0, size="big"), "column 'size'.*'big'"),
        (pd.DataFrame([make_row(0, size="big")]), "column 'size'.*'big'"),
        (make_row(0, day=5), "column 'day'.*numbers"),
        (make_row(0, day="01/02/2024"), "column 'day'.*'01/02/2024'"),
        (make_row(0, seen=dt.datetime(2020, 1, 1)), "with a time zone in column 'seen'"),
        (make_row(0, size=[1, 2]), "all scalars or all sequences"),
        ([make_row(0), {"count": 1}], r"X\[1\] lacks the keys \['size'"),
        (np.ones((1, 3)), "X has 3 features, but Model is expecting 8 features as input"),
        (pd.DataFrame(DATA).assign(extra=1), "(?s)9 features.*8 features.*unseen at fit time:\n- extra"),
        (pd.DataFrame(DATA).rename(columns={"town": "city"}), "(?s)- city.*now missing:\n- town"),
        (pd.DataFrame(DATA).rename(columns={"town": "size"}), "more than one column named"),
    ],
)
def test_tables_that_do_not_match_the_schema_are_rejected_by_name(X, message, schema):
    with pytest.raises(ValueError, match=message):
        encode_input(X, schema)


def test_several_tables_share_one_schema():
    tables = [
        pd.DataFrame({"n": [1, 2], "t": ["z", "b"]}),
        pl.DataFrame({"t": ["a"], "n": ["NA"]}),
        pd.DataFrame({"t": [nan], "n": [None]}),
    ]
    matrix, schema, lengths = read_tables(tables)
    assert_array_equal(matrix, [[1, 2], [2, 1], [nan, 0], [nan, nan]])
    assert (get_categories(schema), lengths.tolist()) == ({1: ["a", "b", "z"]}, [2, 1, 1])


def test_several_arrays_are_stacked():
    tables = [np.array([[5, 1]]), np.array([[2, 0.5], [5, 3]])]
    assert_array_equal(read_tables(tables)[0], [[5, 1], [2, 0.5], [5, 3]])
    assert_array_equal(read_tables(tables, [0])[0], [[1, 1], [0, 0.5], [1, 3]])


@pytest.mark.parametrize(
    "second_table", [np.ones((1, 2)), np.ones((0, 1)), pd.DataFrame({"b": [1]}), [["x"]], sparse.eye(1)]
)
def test_errors_name_the_table(second_table):
    with pytest.raises((TypeError, ValueError), match=r"X\[1\]"):
        read_tables([pd.DataFrame({"a": [1]}), second_table])


def test_prediction_does_not_keep_a_schema_alive():
    _, schema = read_table(pd.DataFrame({"t": ["a"]}))
    encode_input({"t": "a"}, schema)
    reference = weakref.ref(schema)
    del schema
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(("library", "blocked_library"), [("pandas", "polars"), ("polars", "pandas")])
def test_each_frame_library_works_without_the_others(library, blocked_library):
    script = f"""
import sys
class ImportBlocker:
    def find_spec(self, name, *_):
        if name in ("pyarrow", "{blocked_library}"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, ImportBlocker())
import datetime, {library} as library
from xboost._data.tables import read_table, take_rows
X = library.DataFrame({{"t": ["b", "a"], "n": [1, None], "d": [datetime.datetime(1970, 1, 1)] * 2}})
assert read_table(take_rows(X, [0, 1]))[0][0].tolist() == [1, 1, 0]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
