"""Least-squares boosting on rows that are distributed over workers."""

import pytest

from tests import problems
from tests.dask_cluster.test_fit import assert_matches_local_fit
from xboost import AdaBoostRegressor

pytestmark = pytest.mark.numpy_only


@pytest.mark.parametrize("depth", [1, 3])
def test_least_squares_matches_local_fit(client, depth):
    X, y = problems.make_regression(rows=1500, missing=0.05)
    estimator = AdaBoostRegressor(algorithm="least_squares", n_estimators=6, max_depth=depth)
    assert_matches_local_fit(client, estimator, X, y + 100, problems.make_weights(rows=1500))
