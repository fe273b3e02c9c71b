"""Divergence, zero-gain splits and exact leaves, on rows that are distributed over workers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import problems
from tests.boosting.test_divergence import expect_divergence
from tests.boosting.test_zero_gain_splits import make_parity
from tests.dask_cluster.partitioning import scatter_partitions
from tests.dask_cluster.test_fit import assert_matches_local_fit
from xboost import AdaBoostClassifier, AdaBoostRegressor

pytestmark = pytest.mark.numpy_only


@pytest.mark.parametrize(
    ("estimator", "make_problem"),
    [
        (
            AdaBoostClassifier(learning_rate=3, n_estimators=6, class_weight={0: 2}),
            problems.make_classification,
        ),
        (AdaBoostRegressor(learning_rate=30, n_estimators=6, max_depth=2), problems.make_regression),
    ],
)
def test_diverged_fit_equals_the_local_fit(client, estimator, make_problem):
    with expect_divergence():
        model = assert_matches_local_fit(client, estimator, *make_problem(rows=1500))
    assert model.stop_reason_ == "diverged"


def test_parity_is_predicted_exactly(client):
    X, labels = make_parity(3, 2)
    y = np.where(labels, 0.1, 1.0)
    model = AdaBoostRegressor().fit(
        scatter_partitions(client, X, (5, 7)), scatter_partitions(client, y, (5, 7))
    )
    assert_array_equal(model.predict(X), y)
