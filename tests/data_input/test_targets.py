"""Labels, regression targets, weights and groups are validated in every container."""

import datetime as dt
from decimal import Decimal

import array_api_strict as xp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from xboost._core.arrays import to_host
from xboost._data.targets import (
    convert_to_array,
    read_groups,
    read_labels,
    read_regression_targets,
    read_weights,
)

pytestmark = pytest.mark.numpy_only

DEVICE = xp.Device("device1")
CONTAINERS = {
    "list": list,
    "numpy": np.array,
    "object": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "nullable": pd.array,
    "category": lambda values: pd.Series(values, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
}
parametrize_container = pytest.mark.parametrize("make_container", CONTAINERS.values(), ids=CONTAINERS)


@parametrize_container
@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-1, 1), (3, 2**60 + 1), (1.0, 4.0), (False, True), ("a", "b"), (b"a", b"b")]
)
def test_labels_keep_their_kind_in_every_container(make_container, low, high):
    classes, codes = read_labels(make_container([high, low, high]))
    assert classes.tolist() == [low, high] and type(classes.tolist()[0]) is type(low)
    assert codes.tolist() == [1, 0, 1] and codes.dtype == np.uint8


@parametrize_container
def test_dates_are_labels(make_container):
    classes, codes = read_labels(make_container([dt.datetime(2024, 5, 1), dt.datetime(2020, 1, 1)]))
    assert pd.to_datetime(classes).year.tolist() == [2020, 2024] and codes.tolist() == [1, 0]


@pytest.mark.parametrize(("class_count", "dtype"), [(1, "u1"), (256, "u1"), (257, "i2"), (2**15 + 1, "i4")])
@pytest.mark.parametrize("step", [1, 3, 10**6])
def test_codes_take_the_smallest_dtype(class_count, dtype, step):
    y = np.resize(np.arange(class_count)[::-1] * step - 5, (400, 200)).T
    classes, codes = read_labels(y)
    assert codes.dtype == dtype
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[codes], y)


def test_labels_may_span_their_whole_dtype():
    for y in (np.array([127, -128, 0], np.int8), np.array([2**64 - 1, 0, 5], np.uint64)):
        classes, codes = read_labels(y)
        assert_array_equal(classes[codes], y, strict=True)


def test_unused_categories_are_not_classes():
    classes, codes = read_labels(pd.Categorical(["z", "a"], ["z", "m", "a"]))
    assert (classes.tolist(), codes.tolist()) == (["a", "z"], [1, 0])


def test_text_labels_may_have_a_row_for_each_model():
    classes, codes = read_labels([pd.Series(["b", "a"]), pd.Series(["c", "b"])])
    assert (classes.tolist(), codes.tolist()) == (["a", "b", "c"], [[1, 0], [2, 1]])


@pytest.mark.parametrize("values", [[True, False], [1, 0], [[9, -4], [2, 9]], [7.0, 2.0]])
def test_device_targets_stay_on_their_device(values):
    y = xp.asarray(values, device=DEVICE)
    classes, codes = read_labels(y)
    assert codes.device == read_regression_targets(y).device == DEVICE and codes.dtype == xp.uint8
    assert_array_equal(classes[to_host(codes)], np.array(values), strict=True)


@pytest.mark.parametrize("read_vector", [read_labels, read_regression_targets, read_weights])
@parametrize_container
def test_missing_entries_are_rejected_with_their_position(read_vector, make_container):
    with pytest.raises(ValueError, match=r"missing value .* at row 1"):
        read_vector(make_container([1, None, 0]))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        (["a", np.nan], "missing value .* row 1"),
        (pl.Series(["a", None]), "missing value .* row 1"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing value .* row 1"),
        (np.array(["2020", "NaT"], "M8[s]"), "missing value .* row 1"),
        ([1, np.inf], "infinite value at row 1"),
        ([1, 0.5], "Unknown label type: continuous.* row 1.*AdaBoostRegressor"),
        (pd.Categorical([1, 1, 0.5]), "continuous.* row 2"),
        (xp.asarray([1, 0.5], device=DEVICE), "continuous.* row 1"),
        ([1, 1, "a"], r"mixes numbers \(1 at row 0\) and text \('a' at row 2\)"),
        ([1j], "Complex data not supported"),
        ([[1], [1, 2]], "differ in length"),
    ],
)
def test_invalid_labels_are_rejected_with_a_specific_message(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y)


def test_describe_index_formats_the_flat_index():
    y = np.zeros((500, 300))
    y[400, 7] = np.nan
    with pytest.raises(ValueError, match=r"y_val has .* model 400, row 7"):
        read_labels(y, "y_val", lambda index: f"model {index // 300}, row {index % 300}")


@parametrize_container
def test_values_are_float64(make_container):
    assert_array_equal(read_regression_targets(make_container([2, 1, 2])), np.array([2.0, 1, 2]), strict=True)


def test_decimals_are_values():
    assert read_regression_targets([Decimal("0.1"), 2]).tolist() == [0.1, 2]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.float32])
def test_weights_are_neither_copied_nor_widened(dtype):
    for weight in (np.ones((2, 3), dtype), xp.asarray(np.ones(3, dtype), device=DEVICE)):
        assert read_weights(weight) is weight


@pytest.mark.parametrize(
    ("invalid_weight", "cause"),
    [(-1, "negative"), (np.inf, "infinite"), (np.nan, "missing"), ("2", "numeric")],
)
def test_invalid_weights_are_rejected_with_a_specific_message(invalid_weight, cause):
    with pytest.raises(ValueError, match=f"sample_weight .*{cause}.* row 2"):
        read_weights([1, 1, invalid_weight])


@parametrize_container
@pytest.mark.parametrize(("low", "high"), [("a", "b"), (1, 2), (0.5, 1.5)])
def test_missing_groups_get_minus_one(make_container, low, high):
    keys, codes = read_groups(make_container([high, None, low, high]))
    assert (keys.tolist(), codes.tolist()) == ([low, high], [1, -1, 0, 1])


def test_groups_are_copied_to_the_host_as_one_column():
    assert read_groups(xp.asarray([5, 2], device=DEVICE))[1].tolist() == [1, 0]
    assert read_groups([None, None])[1].tolist() == [-1, -1]
    with pytest.raises(ValueError, match="one key per row"):
        read_groups([[1, 2]])


def test_convert_to_array_neither_copies_nor_turns_numbers_into_text():
    array = np.ones((2, 2, 2))
    assert convert_to_array(array, "y") is array
    assert convert_to_array([1, "a"], "y").tolist() == [1, "a"]


@pytest.mark.parametrize("make_container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_convert_to_array_keeps_the_kinds_of_a_frame(make_container):
    assert convert_to_array(make_container({"a": [1, 2], "b": ["x", None]}), "y").tolist() == [
        [1, "x"],
        [2, None],
    ]
    assert convert_to_array(make_container({"a": [1, 2], "b": [3, 4]}), "y").dtype == np.int64
