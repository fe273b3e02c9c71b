"""The regularization parameters on distributed rows."""

import pytest

from tests import problems
from tests.boosting.test_regularization import REGULARIZED_PARAMS, make_classifier
from tests.dask_cluster.test_fit import assert_matches_local_fit

pytestmark = pytest.mark.numpy_only


@pytest.mark.parametrize("params", REGULARIZED_PARAMS, ids=str)
def test_regularized_fit_matches_local_fit(client, params):
    X, y = problems.make_classification(rows=1500, missing=0.05)
    weight = problems.make_weights(rows=1500) * (X[:, 0] < 1)
    assert_matches_local_fit(client, make_classifier(**params), X, y, weight)
