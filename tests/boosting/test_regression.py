"""AdaBoostRegressor is AdaBoost.R2 by reweighting."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

from tests import oracles, problems
from tests.problems import make_column
from xboost import AdaBoostRegressor


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
@pytest.mark.parametrize(
    "params",
    [{}, {"max_depth": 1, "learning_rate": 0.5}, {"max_leaf_nodes": 5}, {"min_samples_leaf": 8}],
    ids=str,
)
def test_rounds_and_the_weighted_median_match_the_reference(backend, loss, params):
    (X, y), weight = problems.make_regression(), problems.make_weights()
    model = backend.fit(AdaBoostRegressor(loss=loss, n_estimators=4, **params), X, y, weight)
    reference = oracles.fit_r2(X, y, weight, loss=loss, n_estimators=4, **params)
    assert_allclose(model.estimator_errors_, reference.errors, atol=1e-9)
    assert_allclose(model.estimator_weights_, reference.estimator_weights, atol=1e-9)
    X = problems.append_unseen_rows(X)
    assert_allclose(backend.call(model.predict, X), reference.predict_median(X), atol=1e-8)


def test_missing_values_match_the_reference(backend):
    X, y = problems.make_regression(1, missing=0.15)
    model = backend.fit(AdaBoostRegressor(n_estimators=4), X, y)
    assert_allclose(
        backend.call(model.predict, X), oracles.fit_r2(X, y, n_estimators=4).predict_median(X), atol=1e-8
    )


def test_each_stage_is_the_model_of_that_many_rounds(backend):
    (X, y), weight = problems.make_regression(), problems.make_weights()
    model = backend.fit(AdaBoostRegressor(n_estimators=4), X, y)
    stages = backend.call_staged(model.staged_predict, X)
    assert_allclose(
        stages, [oracles.fit_r2(X, y, n_estimators=n).predict_median(X) for n in range(1, 5)], atol=1e-8
    )
    assert_allclose(backend.call(model.truncated(2).predict, X), stages[1])
    expected = [r2_score(y, stage, sample_weight=weight) for stage in stages]
    assert_allclose(backend.call_staged(model.staged_score, X, y, weight), expected)
    assert backend.call(model.score, X, y, weight) == pytest.approx(expected[-1])


def test_first_tree_without_an_edge_is_kept_and_stops_the_fit(backend):
    X = make_column(0, 0, 1, 1)
    model = backend.fit(AdaBoostRegressor(), X, [0.0, 2.0, 10.0, 12.0])
    assert (model.n_estimators_, model.stop_reason_) == (1, "no_edge")
    assert_allclose(backend.call(model.predict, X), [1, 1, 11, 11])


@pytest.mark.parametrize("y", [[1.0, 1.0, 5.0, 5.0], [0.1, 0.1, 0.7, 0.7], [3.3, 3.3, 3.3, 3.3]])
def test_tree_that_fits_exactly_stops_the_fit(backend, y):
    X = make_column(0, 1, 2, 3)
    model = backend.fit(AdaBoostRegressor(), X, y, [0.3, 1.1, 0.7, 1.9])
    assert model.stop_reason_ == "perfect"
    assert_allclose(backend.call(model.predict, X), y)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_units_of_the_target_do_not_matter(backend, scale, shift):
    X, y = problems.make_regression()
    expected, actual = (
        backend.fit(AdaBoostRegressor(n_estimators=3), X, target) for target in (y, y * scale + shift)
    )
    assert_allclose(
        (backend.call(actual.predict, X) - shift) / scale, backend.call(expected.predict, X), atol=1e-6
    )


@pytest.mark.parametrize("learning_rate", [1e-12, 50.0, 1e6])
def test_extreme_learning_rates_predict_within_the_targets(backend, learning_rate):
    X, y = problems.make_regression(rows=40)
    predicted = backend.call(
        backend.fit(AdaBoostRegressor(n_estimators=4, learning_rate=learning_rate), X, y).predict, X
    )
    assert ((predicted >= y.min() - 1e-9) & (predicted <= y.max() + 1e-9)).all()


def test_scikit_learn_tree_supplies_the_parameters(backend):
    X, y = problems.make_regression()
    actual = backend.fit(AdaBoostRegressor(DecisionTreeRegressor(max_depth=2), n_estimators=3), X, y)
    oracles.assert_same_model(actual, AdaBoostRegressor(max_depth=2, n_estimators=3).fit(X, y), X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_targets_that_are_not_finite_are_rejected(backend, value):
    with pytest.raises(ValueError, match=r"(?i)nan|missing|inf|finite"):
        backend.fit(AdaBoostRegressor(), make_column(0, 1, 2), [0.0, value, 1.0])


@pytest.mark.numpy_only
def test_unknown_loss_is_rejected_by_name():
    with pytest.raises(ValueError, match="loss"):
        AdaBoostRegressor(loss="huber").fit(*problems.make_regression())


@pytest.mark.numpy_only
def test_diabetes_is_fitted_as_well_as_by_scikit_learn():
    X, y = load_diabetes(return_X_y=True)
    expected = cross_val_score(sklearn.ensemble.AdaBoostRegressor(random_state=0), X, y).mean()
    assert cross_val_score(AdaBoostRegressor(), X, y).mean() >= expected - 0.03
