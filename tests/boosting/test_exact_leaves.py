"""A regression leaf whose targets are all equal predicts exactly that value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import problems
from xboost import AdaBoostRegressor, fit_many

X = (np.arange(300.0) % 7)[:, None]
STEP_INDICES = np.digitize(X[:, 0], [2, 3])
STEP_VALUES = [(0, 1, 3), (0.1, -0.7, 1 / 3), (1e9 + 0.1, 1e9, 1e9 - 5), (1e-30, 0, 7e-30), (0.1, 0.1, 0.1)]


@pytest.mark.parametrize("values", STEP_VALUES)
@pytest.mark.parametrize("sample_weight", [None, problems.make_weights(rows=300)])
def test_step_function_is_predicted_exactly(backend, values, sample_weight):
    y = np.take(values, STEP_INDICES)
    model = backend.fit(AdaBoostRegressor(), X, y, sample_weight)
    assert_array_equal(backend.call(model.predict, X), y)


def test_only_the_pure_leaf_is_rounded(backend):
    y = np.where(X[:, 0] < 3, 1.0, np.random.default_rng(0).normal(9, size=len(X)))
    model = backend.fit(AdaBoostRegressor(max_depth=1, n_estimators=1), X, y)
    actual = backend.call(model.predict, X)
    assert_array_equal(actual[y == 1], 1)
    assert_allclose(actual[y != 1], y[y != 1].mean(), rtol=1e-13)


@pytest.mark.numpy_only
def test_batch_predicts_exactly():
    targets = np.array(STEP_VALUES)[:, STEP_INDICES]
    batch = fit_many(AdaBoostRegressor(), X, targets)
    assert_array_equal([batch[index].predict(X) for index in range(len(targets))], targets)
