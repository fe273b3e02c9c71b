"""Balanced sampling and monotonic constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import balanced_accuracy_score

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor


def make_imbalanced_problem(row_count=120, positive_fraction=0.15):
    X, target = problems.make_regression(rows=row_count)
    return X, (target > np.quantile(target, 1 - positive_fraction)).astype(np.int64)


def make_rusboost(seed, **params):
    return AdaBoostClassifier(sampling="balanced", random_state=seed, **{"n_estimators": 6} | params)


def compute_grid_differences(backend, method, X, feature):
    """The output's differences (n_samples, n_steps) as `feature` increases along a grid."""
    grid = np.linspace(-3, 3, 40)
    grid_rows = X[:25].repeat(len(grid), axis=0)
    grid_rows[:, feature] = np.tile(grid, 25)
    return np.diff(backend.call(method, grid_rows).reshape(25, len(grid)), axis=1)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_seed_gives_one_sampled_model_on_every_backend(backend, algorithm):
    X, y = make_imbalanced_problem()
    model = backend.fit(make_rusboost(0, algorithm=algorithm), X, y)
    assert_same_model(model, make_rusboost(0, algorithm=algorithm).fit(X, y), X)
    other = make_rusboost(1, algorithm=algorithm).fit(X, y)
    assert not np.allclose(model.decision_function(X), other.decision_function(X))


def test_seed_is_unused_without_sampling(backend):
    X, y = make_imbalanced_problem()
    models = [backend.fit(AdaBoostClassifier(n_estimators=5, random_state=seed), X, y) for seed in (0, 1)]
    assert_same_model(*models, X)


def test_sampled_rounds_take_their_step_from_all_rows_with_classes_balanced(backend):
    X, y = make_imbalanced_problem()
    model = backend.fit(make_rusboost(0), X, y)
    assert model.n_estimators_ > 1
    weight = 0.5 / np.bincount(y)[y]
    for stump, error, alpha in zip(model.estimators_, model.estimator_errors_, model.estimator_weights_):
        is_misclassified = (
            np.where(X[:, stump.feature] <= stump.threshold, -1, 1) * stump.polarity != 2 * y - 1
        )
        assert error == pytest.approx(weight[is_misclassified].sum())
        weight = weight * np.exp(np.where(is_misclassified, alpha, -alpha))
        weight /= weight.sum()


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_sampling_raises_balanced_accuracy_on_a_rare_class(algorithm):
    X, y = make_imbalanced_problem(12_000, positive_fraction=0.03)
    models = make_rusboost(0, n_estimators=30, algorithm=algorithm), AdaBoostClassifier(algorithm=algorithm)
    sampled, unsampled = (
        balanced_accuracy_score(y[4000:], model.fit(X[:4000], y[:4000]).predict(X[4000:])) for model in models
    )
    assert sampled > unsampled + 0.03


def test_sampling_finds_the_rare_one_of_three_classes(backend):
    y = np.repeat([0, 1, 2], [70, 40, 6])
    X = y[:, None] + np.random.default_rng(0).normal(scale=0.2, size=(len(y), 2))
    assert balanced_accuracy_score(y, backend.call(backend.fit(make_rusboost(0), X, y).predict, X)) > 0.9


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("max_depth", [1, 3])
def test_scores_follow_monotonic_constraints(backend, algorithm, max_depth):
    X, y = problems.make_classification(rows=120, missing=0.05)
    model = AdaBoostClassifier(
        algorithm=algorithm, n_estimators=8, max_depth=max_depth, monotonic_cst=[1, -1, 0]
    )
    backend.fit(model, X, y)
    increasing, decreasing = (
        compute_grid_differences(backend, model.decision_function, X, feature) for feature in (0, 1)
    )
    assert increasing.min() >= -1e-12 and decreasing.max() <= 1e-12
    assert increasing.max() > 0 > decreasing.min()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_constraint_against_the_trend_still_holds(backend, algorithm):
    X, y = problems.make_classification()
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=6, max_depth=2, monotonic_cst=[-1, 0, 0])
    assert compute_grid_differences(backend, backend.fit(model, X, y).decision_function, X, 0).max() <= 1e-12


def test_predictions_of_the_regressor_follow_monotonic_constraints(backend):
    X, y = problems.make_regression(rows=120)
    model = backend.fit(AdaBoostRegressor(n_estimators=5, max_depth=4, monotonic_cst=[1, -1, -1]), X, y)
    assert compute_grid_differences(backend, model.predict, X, 0).max() > 0
    for feature, sign in enumerate([1, -1, -1]):
        assert (sign * compute_grid_differences(backend, model.predict, X, feature)).min() >= -1e-12


def test_constraints_of_zero_change_nothing(backend):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(n_estimators=6, monotonic_cst=[0, 0, 0]), X, y)
    assert_same_model(model, AdaBoostClassifier(n_estimators=6).fit(X, y), X)


@pytest.mark.numpy_only
def test_constraints_can_be_given_by_column_name():
    import pandas as pd

    X, y = problems.make_classification()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    named = AdaBoostClassifier(monotonic_cst={"c": -1, "a": 1}).fit(frame, y)
    listed = AdaBoostClassifier(monotonic_cst=[1, 0, -1]).fit(X, y)
    assert_allclose(named.decision_function(frame), listed.decision_function(X))
    with pytest.raises(ValueError, match="height"):
        AdaBoostClassifier(monotonic_cst={"height": 1}).fit(frame, y)


def test_constraints_are_rejected_with_three_classes(backend):
    with pytest.raises(ValueError, match="monotonic_cst"):
        backend.fit(AdaBoostClassifier(monotonic_cst=[1, 0, 0]), *problems.make_classification(classes=3))


def test_constraint_on_a_categorical_feature_is_rejected(backend):
    with pytest.raises(ValueError, match="monotonic_cst"):
        backend.fit(
            AdaBoostClassifier(monotonic_cst=[1, 0], categorical_features=[0]),
            *problems.make_categorical_problem(),
        )
