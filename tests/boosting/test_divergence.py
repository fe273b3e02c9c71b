"""A fit that diverges ends at its best round, with one warning."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tests import oracles, problems
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, fit_many


def expect_divergence():
    return pytest.warns(ConvergenceWarning, match="learning_rate")


@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("params", [{}, {"max_depth": 2}, {"sampling": "balanced"}])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_large_rate_beats_chance(backend, algorithm, class_count, params):
    X, y = problems.make_classification(rows=120, classes=class_count)
    model = AdaBoostClassifier(algorithm=algorithm, learning_rate=8, n_estimators=8, random_state=0, **params)
    backend.fit(model, X, y)
    assert np.mean(backend.call(model.predict, X) == y) > np.bincount(y).max() / len(y)


@pytest.mark.parametrize("learning_rate", [2.5, 1e300])
def test_best_round_is_kept(backend, learning_rate):
    X, y = problems.make_classification(rows=120)
    with expect_divergence() as caught:
        model = backend.fit(AdaBoostClassifier(learning_rate=learning_rate, n_estimators=8), X, y)
    assert (len(caught), model.stop_reason_) == (1, "diverged")
    accuracies = (backend.call_staged(model.staged_predict, X) == y).mean(axis=1)
    assert accuracies.argmax() == model.n_estimators_ - 1
    assert accuracies[-1] > 0.7


def test_regressor_beats_the_mean(backend):
    X, y = problems.make_regression(rows=120)
    with expect_divergence():
        model = backend.fit(AdaBoostRegressor(learning_rate=30, n_estimators=10, max_depth=2), X, y)
    assert model.stop_reason_ == "diverged"
    assert np.mean((backend.call(model.predict, X) - y) ** 2) < 0.7 * y.var()


def test_converging_fit_keeps_all_rounds(backend):
    X, y = problems.make_classification(rows=120)
    with warnings.catch_warnings(action="error"):
        model = backend.fit(AdaBoostClassifier(learning_rate=1.5, n_estimators=20), X, y)
    assert (model.stop_reason_, model.n_estimators_) == ("n_estimators", 20)


def test_warm_start_keeps_the_initial_rounds(backend):
    X, y = problems.make_classification(rows=120)
    model = backend.fit(AdaBoostClassifier(n_estimators=10, warm_start=True), X, y)
    expected = backend.call(model.decision_function, X)
    with expect_divergence():
        backend.fit(model.set_params(n_estimators=15, learning_rate=50), X, y)
    assert model.stop_reason_ == "diverged"
    assert_array_equal(backend.call(model.decision_function, X), expected)


def test_validation_score_does_not_hide_divergence(backend):
    X, y = problems.make_classification(rows=120)
    model = AdaBoostClassifier(learning_rate=5, n_estimators=8, early_stopping=True, random_state=0)
    with expect_divergence():
        backend.fit(model.set_params(scoring=lambda estimator, X, y: estimator.n_estimators_), X, y)
    assert np.mean(backend.call(model.predict, X) == y) > 0.7


@pytest.mark.numpy_only
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_batch_warns_once_and_equals_single_fits():
    X, y = problems.make_classification(rows=120)
    estimator = AdaBoostClassifier(n_estimators=8)
    params = [{"learning_rate": learning_rate} for learning_rate in (3, 1, 1.5, 5)]
    with expect_divergence() as caught:
        batch = fit_many(estimator, X, y, params=params)
    assert len(caught) == 1
    assert [batch[index].stop_reason_ == "diverged" for index in range(4)] == [True, False, False, True]
    for index, model_params in enumerate(params):
        oracles.assert_same_model(batch[index], clone(estimator).set_params(**model_params).fit(X, y), X)


def test_cross_validation_continues(backend):
    X, y = problems.make_classification(rows=120)
    with expect_divergence():
        search = backend.fit(AdaBoostClassifierCV({"learning_rate": [1, 5]}, n_estimators=8, cv=2), X, y)
    assert search.cv_results_["mean_test_score"][-1] > 0.6


@pytest.mark.parametrize("loss", ["linear", "exponential"])
def test_default_regressor_beats_the_mean_of_a_skewed_target(backend, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = np.exp(0.5 * X[:, 0] + rng.normal(size=2000))
    with expect_divergence():
        model = backend.fit(AdaBoostRegressor(loss=loss, n_estimators=20), X, y)
    assert model.stop_reason_ == "diverged"
    assert np.mean((backend.call(model.predict, X) - y) ** 2) < y.var()
