"""A version-1 estimator gets the default of each parameter that was added later."""

import pytest
from sklearn.base import clone

from tests import problems
from tests.oracles import assert_same_model
from tests.serialization.test_pickling import SAVED_DIRECTORY, load_v1, pytestmark  # noqa: F401
from xboost import load


@pytest.mark.parametrize("is_pickle", [False, True])
def test_v1_regressor_is_cloned_and_refitted_with_r2(is_pickle):
    model = load_v1("regressor") if is_pickle else load(SAVED_DIRECTORY / "v1-regressor.xboost")
    X, y = problems.make_regression()
    assert model.get_params()["algorithm"] == "r2"
    assert_same_model(clone(model).fit(X, y), model.fit(X, y), X)
