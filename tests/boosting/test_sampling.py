"""The row sample of each round under `sampling="balanced"`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from xboost import AdaBoostClassifier
from xboost._backends.protocols import RowState
from xboost._boosting.sampling import _undersample_rows


def draw_sample_weights(backend, round_index, row_count=4000):
    """The sampled weights of rows of weight 1, whose classes alternate with probabilities 0.25 and 1."""
    state = RowState(
        backend.to_device(np.arange(row_count)[None] % 2), backend.to_device(np.ones((1, row_count)))
    )
    state.stats = backend.to_device(np.ones((1, 1, row_count, 2)))
    _undersample_rows(state, backend.to_device([0]), round_index, backend.to_device(np.array([[0.25, 1.0]])))
    return backend.to_numpy(state.sample)[0, 0, :, 0]


def test_sampled_weights_are_unbiased(backend):
    weight = draw_sample_weights(backend, 0)
    assert set(weight[::2]) == {0, 4}
    assert weight[::2].mean() == pytest.approx(1, abs=0.15)
    assert_allclose(weight[1::2], 1)


def test_each_round_draws_a_different_sample(backend):
    assert np.mean(draw_sample_weights(backend, 0) != draw_sample_weights(backend, 1)) > 0.1


def test_sampled_round_without_an_edge_does_not_stop_the_fit(backend):
    model = AdaBoostClassifier(n_estimators=3, sampling="balanced", random_state=0)
    backend.fit(model, np.zeros((12, 1)), np.arange(12) % 3 == 0)
    assert_allclose(model.estimator_errors_, [0.5] * 3)
    assert model.stop_reason_ == "n_estimators"
