"""`AdaBoostRegressorCV`, with `GridSearchCV` as the oracle."""

import pickle

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostRegressor, AdaBoostRegressorCV, load

X, y = problems.make_regression()
GRID = {"algorithm": ["r2", "least_squares"]}


def make_search(**params):
    return AdaBoostRegressorCV(GRID, cv=2, n_estimators=3, max_depth=2).set_params(**params)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_results_match_grid_search(backend, scoring):
    search = backend.fit(make_search(scoring=scoring), X, y)
    grid = GRID | {"n_estimators": [1, 2, 3]}
    expected = GridSearchCV(AdaBoostRegressor(max_depth=2), grid, cv=2, scoring=scoring).fit(X, y)
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert search.best_params_ == expected.best_params_
    assert_same_model(search, expected.best_estimator_, X)


@pytest.mark.numpy_only
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_ranks_do_not_depend_on_the_unit_of_y(unit):
    actual, expected = (make_search(scoring="loss").fit(X, y * factor).cv_results_ for factor in (unit, 1))
    assert_array_equal(actual["rank_test_score"], expected["rank_test_score"])


@pytest.mark.numpy_only
def test_search_is_saved_and_pickled_under_its_public_name(tmp_path):
    search = make_search().fit(X, y, problems.make_weights())
    search.save(tmp_path / "search.xboost")
    assert b"xboost._" not in pickle.dumps(search)
    for restored in load(tmp_path / "search.xboost"), pickle.loads(pickle.dumps(search)):
        assert type(restored) is AdaBoostRegressorCV
        assert restored.best_params_ == search.best_params_
        assert_same_model(restored, search, X)
        assert_same_model(restored.best_estimator_, search, X)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("name", "value"),
    [("algorithm", "logit"), ("loss", "huber"), ("scoring", "best"), ("param_grid", {"n_estimators": [1]})],
)
def test_invalid_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        AdaBoostRegressorCV(**{name: value}).fit(X, y)
