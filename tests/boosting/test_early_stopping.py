"""`EarlyStopping` and the validation split, on given scores and labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from xboost._boosting.early_stopping import EarlyStopping
from xboost._boosting.sampling import draw_validation_rows
from xboost._core.trees import Trees


def run_early_stopping(scores, **params):
    stopping = EarlyStopping(lambda trees: np.array(scores), **params)
    stopping.extend(Trees.from_leaf_values(np.zeros((len(scores), 1))))
    return stopping


@pytest.mark.numpy_only
def test_fit_stops_after_n_iter_no_change_rounds_without_improvement():
    stopping = run_early_stopping([0.1, 0.5, 0.4, 0.5, 0.9], n_iter_no_change=2)
    assert stopping.is_stopped
    assert (len(stopping.validation_scores), stopping.find_best_round_count()) == (4, 2)


@pytest.mark.numpy_only
@pytest.mark.parametrize("is_tol_relative", [False, True])
def test_relative_tol_scales_with_the_first_score(is_tol_relative):
    scores = [-100.0, -99.0, -98.0]
    stopping = run_early_stopping(scores, n_iter_no_change=2, tol=0.1, is_tol_relative=is_tol_relative)
    assert stopping.is_stopped == is_tol_relative


def test_validation_split_leaves_a_training_row_in_every_class(backend):
    labels = np.repeat([0, 1, 2], [1, 2, 20])
    labels_row, weight = backend.to_device(labels[None]), backend.to_device(np.ones((1, len(labels))))
    mask = draw_validation_rows(
        labels_row, weight, 3, backend.to_device([0]), backend.to_device(np.array([0.8]))
    )
    assert_array_equal(np.bincount(labels, backend.to_numpy(mask)[0]), [0, 1, 16])
