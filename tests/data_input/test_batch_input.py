"""Per-model labels, weights and groups are aligned with the rows of the stacked tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xboost._core.arrays import HOST
from xboost._data.batch_input import ModelCounter, align_vectors, make_row_ranges, select_large_groups
from xboost._data.training_data import PerModelVectors, TrainingData
from xboost._model.schema import Schema

pytestmark = pytest.mark.numpy_only

ROW_COUNTS = np.array([2, 3])


def align_labels(y):
    return align_vectors(y, "y", 5, ROW_COUNTS, ModelCounter(), None)


def test_flat_indices_are_described_by_model_and_row():
    _, describe_index = align_labels([[0, 1], [0, 1, 0]])
    expected = ["row 0 of model 0", "row 1 of model 0", "row 0 of model 1"]
    assert [describe_index(index) for index in range(3)] == expected


def test_numeric_labels_are_not_converted_to_text_by_another_model():
    values, _ = align_labels([[0, 1], ["a", "b", "a"]])
    assert values.tolist() == [0, 1, "a", "b", "a"]


def test_group_with_exactly_min_group_size_rows_gets_a_model():
    assert select_large_groups(np.array(["a", "b", "c"]), np.array([4, 5, 6]), None, True, 5).tolist() == [
        1,
        2,
    ]


def test_weights_are_scaled_per_model_and_zero_on_padding():
    target = PerModelVectors.broadcast_to_models(np.zeros(5), 2)
    weight = PerModelVectors.broadcast_to_models(np.array([1.0, 2, 2, 4, 8]), 2)
    row_ranges, model_indices = make_row_ranges(ROW_COUNTS), np.arange(2)
    training_data = TrainingData(np.zeros((5, 1)), Schema(1), None, target, weight, row_ranges)
    actual = training_data.gather_weights(model_indices, row_ranges.get_index(model_indices), HOST)
    assert_array_equal(actual, [[0.5, 1, 0], [0.25, 0.5, 1]])
