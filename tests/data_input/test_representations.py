"""Seeded property tests: the representation of a table does not change the scores."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from xboost import AdaBoostClassifier, fit_many
from xboost._data.tables import encode_table, read_table

pytestmark = pytest.mark.numpy_only

ROW_COUNT = 120
parametrize_seed = pytest.mark.parametrize("seed", range(3))


def make_problem(seed):
    """Make a frame with a column of each kind, and labels that depend on all of them."""
    rng = np.random.default_rng(seed)
    count, size, town, day, code = rng.integers(0, [[9], [64], [4], [400], [3]], (5, ROW_COUNT))
    flag = rng.random(ROW_COUNT) < 0.5
    table = pd.DataFrame(
        {
            "count": count,
            "size": np.where(rng.random(ROW_COUNT) < 0.1, np.nan, size / 8),
            "flag": flag,
            "town": np.array(["Oslo", "Bern", "Rome", None])[town],
            "day": pd.Timestamp("2019-01-01") + pd.to_timedelta(day, unit="D"),
            "code": np.array(["1", "2", "3+"])[code],
        }
    )
    score = count / 9 + size / 64 + flag + town % 2 + day / 200 + (code == 1) + rng.normal(size=ROW_COUNT) / 2
    return table, score > np.median(score)


def write_csv(table):
    return io.StringIO(table.to_csv(index=False))


REPRESENTATIONS = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "objects": lambda table: table.astype(object),
    "nullable": lambda table: table.convert_dtypes(),
    "arrow dtypes": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "narrow dtypes": lambda table: table.astype({"count": "uint8", "size": "float32", "day": "M8[s]"}),
    "sparse dtypes": lambda table: table.astype({"count": pd.SparseDtype(int), "size": pd.SparseDtype()}),
    "category dtypes": lambda table: table.astype(
        {"town": pd.CategoricalDtype(["Rome", "Graz", "Oslo", "Bern"], ordered=True), "code": "category"}
    ),
    "mixed categories": lambda table: table.assign(
        code=table["code"].map({"1": 1, "2": 2, "3+": "3+"}).astype("category")
    ),
    "numbers and dates as text": lambda table: table.astype({"count": str, "size": str, "day": str}),
    "pandas csv": lambda table: pd.read_csv(write_csv(table)),
    "polars csv": lambda table: pl.read_csv(write_csv(table)),
    "object array": lambda table: table.to_numpy(),
    "list of rows": lambda table: table.to_numpy().tolist(),
}
PREDICTION_REPRESENTATIONS = {
    "reversed columns": lambda table: table.iloc[:, ::-1],
    "dict of columns": lambda table: table.to_dict("list"),
    "list of dicts": lambda table: table.to_dict("records"),
    "all text": lambda table: table.astype(str),
    "all categories": lambda table: table.astype("category"),
    "upper case": lambda table: table.assign(town=table["town"].str.upper() + " "),
}


def fit_model(table, y, sample_weight=None):
    return AdaBoostClassifier(n_estimators=12).fit(table, y, sample_weight)


@parametrize_seed
@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_training_representation_does_not_change_the_scores(seed, name):
    table, y = make_problem(seed)
    model = fit_model(REPRESENTATIONS[name](table), y)
    assert_array_equal(model.decision_function(table), fit_model(table, y).decision_function(table))


@parametrize_seed
def test_prediction_representation_does_not_change_the_scores(seed):
    model, (table, _) = fit_model(*make_problem(seed)), make_problem(seed + 100)
    expected = model.decision_function(table)
    for name, convert in (REPRESENTATIONS | PREDICTION_REPRESENTATIONS).items():
        assert_array_equal(model.decision_function(convert(table)), expected, err_msg=name)


@parametrize_seed
def test_tables_of_a_batch_may_differ_in_representation(seed):
    table, y = make_problem(seed)
    tables = [table, table.iloc[:, ::-1], *(convert(table) for convert in REPRESENTATIONS.values())]
    scores = fit_many(AdaBoostClassifier(n_estimators=12), tables, y).decision_function(tables)
    assert_allclose(scores, [fit_model(table, y).decision_function(table)] * len(tables), atol=1e-12)


@parametrize_seed
def test_column_order_and_weights_instead_of_repeated_rows_do_not_change_the_scores(seed):
    (table, y), rng = make_problem(seed), np.random.default_rng(seed)
    counts = rng.integers(0, 4, ROW_COUNT)
    row_indices = rng.permutation(np.repeat(np.arange(ROW_COUNT), counts))
    repeated = table.iloc[row_indices, rng.permutation(table.shape[1])]
    actual, expected = fit_model(repeated, y[row_indices]), fit_model(table, y, counts)
    assert_allclose(actual.decision_function(table), expected.decision_function(table), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_small_integer_frames_are_not_widened(dtype):
    table = pd.DataFrame({"a": np.array([3, 1], dtype), "b": [True, False]})
    for input_table in (table, table.convert_dtypes(), pl.from_pandas(table), pa.table(table)):
        matrix, schema = read_table(input_table)
        assert matrix.tolist() == [[3, 1], [1, 0]] and schema.dtype == "float64"
        assert matrix.dtype == encode_table(input_table, schema, "Model").dtype == dtype


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Boolean])
def test_nulls_in_small_integer_frames_are_missing(dtype):
    table = pl.DataFrame({"a": [1, None], "b": [0, 1]}).cast(dtype)
    for input_table in (table, table.to_arrow()):
        assert_array_equal(read_table(input_table)[0], [[1, 0], [np.nan, 1]])


def test_sparse_frames_stay_sparse_and_give_the_dense_model():
    table, y = make_problem(0)
    dense_table, sparse_table = (
        pd.get_dummies(table[["size", "town", "code"]], sparse=is_sparse) for is_sparse in (False, True)
    )
    assert sparse.issparse(read_table(sparse_table)[0])
    model, expected = fit_model(sparse_table, y), fit_model(dense_table, y).decision_function(dense_table)
    for input_table in (sparse_table, sparse_table.iloc[:, ::-1], dense_table):
        assert_allclose(model.decision_function(input_table), expected, atol=1e-12)
    models = fit_many(AdaBoostClassifier(n_estimators=12), [sparse_table, dense_table], y)
    assert_allclose(models.decision_function([dense_table, sparse_table]), [expected] * 2, atol=1e-12)


@pytest.mark.parametrize("fill_value", [np.nan, 7.0])
def test_sparse_fill_value_other_than_zero_is_kept(fill_value):
    table = pd.DataFrame({"a": pd.arrays.SparseArray([fill_value, 0.0, 2.0], fill_value=fill_value)})
    assert_array_equal(read_table(table)[0][:, 0], [fill_value, 0, 2])


@pytest.mark.parametrize("dtype", [pa.int64(), pa.bool_()], ids=str)
@pytest.mark.parametrize("values", [[None, None], [None, 1]], ids=str)
def test_chunked_columns_with_nulls_are_read_in_polars_and_arrow(dtype, values):
    table = pa.table({"a": pa.chunked_array([[value] for value in values], pa.int64()).cast(dtype)})
    for input_table in (table, pl.from_arrow(table, rechunk=False)):
        assert_array_equal(read_table(input_table)[0][:, 0], np.array(values, float))


@pytest.mark.parametrize(
    ("dtype", "kind"), [("M8[s]", "datetime"), ("datetime64[s, UTC]", "datetime_utc"), ("m8[s]", "duration")]
)
def test_time_column_without_values_takes_its_kind_from_the_dtype(dtype, kind):
    assert read_table(pd.DataFrame({"t": pd.Series([None, None], dtype=dtype)}))[1].times == {0: kind}


def test_nanoseconds_are_kept_in_scalars_and_in_columns():
    duration = pd.Timedelta(1500, "ns")
    matrix, schema = read_table(pd.DataFrame({"t": [duration]}))
    assert matrix.tolist() == encode_table({"t": duration}, schema, "Model").tolist() == [[1.5e-6]]
