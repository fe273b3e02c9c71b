"""Continuing a fitted model with `warm_start`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor


@pytest.mark.filterwarnings("ignore:warm_start has n_estimators")
@pytest.mark.parametrize(
    ("model", "class_count"),
    [
        *(
            (AdaBoostClassifier(algorithm=algorithm, learning_rate=0.7), class_count)
            for algorithm in ALGORITHMS
            for class_count in (2, 3)
        ),
        (AdaBoostClassifier(max_depth=2, max_bins=8, class_weight="balanced"), 3),
        (AdaBoostClassifier(sampling="balanced", random_state=0), 2),
        (AdaBoostClassifier(early_stopping=True, random_state=0), 2),
        (AdaBoostRegressor(max_depth=2), 40),
    ],
    ids=lambda value: "".join(str(value).split()),
)
def test_warm_start_equals_single_fit(backend, model, class_count):
    (X, y), sample_weight = (
        problems.make_classification(classes=class_count, missing=0.05),
        problems.make_weights(),
    )
    resumed = clone(model).set_params(warm_start=True)
    for round_count in 3, 3, 6:
        backend.fit(resumed.set_params(n_estimators=round_count), X, y, sample_weight)
    assert_same_model(resumed, clone(model).set_params(n_estimators=6).fit(X, y, sample_weight), X)


@pytest.mark.numpy_only
def test_warm_start_equals_single_fit_over_many_rounds():
    X, y = problems.make_classification(rows=3000, features=6)
    model = AdaBoostClassifier(n_estimators=100, warm_start=True).fit(X, y)
    model.set_params(n_estimators=200).fit(X, y)
    assert_same_model(model, AdaBoostClassifier(n_estimators=200).fit(X, y), X)


def test_warm_start_keeps_fitted_rounds(backend):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(n_estimators=3, warm_start=True), X, y)
    expected_weights = model.estimator_weights_.copy()
    backend.fit(model.set_params(n_estimators=5), *problems.make_classification(1))
    assert model.n_estimators_ == 5
    assert_allclose(model.estimator_weights_[:3], expected_weights)


def test_warm_start_adds_no_rounds_to_perfect_model(backend):
    X, y = problems.make_column(1, 2, 3, 4), [0, 0, 1, 1]
    model = backend.fit(AdaBoostClassifier(n_estimators=3, warm_start=True), X, y)
    backend.fit(model.set_params(n_estimators=6), X, y)
    assert (model.n_estimators_, model.stop_reason_) == (1, "perfect")


@pytest.mark.parametrize(
    ("params", "data_params", "message"),
    [
        ({"n_estimators": 2}, {}, "n_estimators"),
        ({"n_estimators": 6}, {"features": 4}, "features|columns"),
        ({"n_estimators": 6}, {"classes": 3}, "class|label"),
        ({"n_estimators": 6, "algorithm": "logit"}, {}, "algorithm"),
    ],
)
def test_incompatible_warm_start_is_rejected(backend, params, data_params, message):
    model = backend.fit(AdaBoostClassifier(n_estimators=4, warm_start=True), *problems.make_classification())
    with pytest.raises(ValueError, match=message):
        backend.fit(model.set_params(**params), *problems.make_classification(**data_params))
    assert model.n_estimators_ == 4


@pytest.mark.parametrize("algorithm", ["discrete", "logit"])
def test_warm_start_after_perfect_fit_learns_new_labels(backend, algorithm):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, warm_start=np.True_), X, X[:, 2] > 0)
    assert model.stop_reason_ == "perfect"
    backend.fit(model.set_params(n_estimators=8), X, y > 0)
    assert_same_model(model, clone(model).fit(X, y > 0), X)


def test_warm_start_after_early_stopping_learns_new_labels(backend):
    X, y = problems.make_noisy_labels(rows=400)
    model = AdaBoostClassifier(
        early_stopping=True, n_estimators=30, n_iter_no_change=3, warm_start=True, random_state=0
    )
    backend.fit(model, X, y)
    round_count = model.n_estimators_
    assert backend.fit(model, X, y).n_estimators_ == round_count
    backend.fit(model, X, 1 - y)
    assert model.n_estimators_ > round_count
    assert model.score(X, 1 - y) > 0.7


@pytest.mark.numpy_only
def test_warm_start_that_cannot_adapt_to_new_targets_is_rejected():
    X, y = problems.make_regression()
    model = AdaBoostRegressor(n_estimators=10, warm_start=True).fit(X, y)
    round_count = model.n_estimators_
    with pytest.raises(ValueError, match="warm_start cannot adapt"):
        model.set_params(n_estimators=20).fit(X, 100.0 * (X[:, 2] > 0))
    assert model.n_estimators_ == round_count


@pytest.mark.numpy_only
def test_warm_start_without_edge_on_same_data_keeps_model():
    X, y = problems.make_regression()[0], np.random.default_rng(0).uniform(size=80)
    model = AdaBoostRegressor(n_estimators=500, max_depth=1, warm_start=True).fit(X, y)
    round_count = model.n_estimators_
    model.set_params(n_estimators=600).fit(X, y)
    assert (model.stop_reason_, model.n_estimators_) == ("no_edge", round_count)


@pytest.mark.numpy_only
def test_warm_start_without_additional_rounds_warns():
    model = AdaBoostClassifier(n_estimators=3, warm_start=True).fit(*problems.make_classification())
    with pytest.warns(UserWarning, match="warm_start has n_estimators=3"):
        model.fit(*problems.make_classification(1))
