"""Each algorithm matches its reference implementation, on stumps and on trees."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_hastie_10_2
from sklearn.tree import DecisionTreeClassifier

from tests import oracles, problems
from tests.problems import ALGORITHMS, make_column
from xboost import AdaBoostClassifier


def assert_matches_reference(backend, X, y, weight, algorithm, **params):
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, **params), X, y, weight)
    reference = oracles.fit_classifier(X, y, weight, algorithm=algorithm, **params)
    assert_allclose(model.estimator_weights_, reference.estimator_weights, rtol=0, atol=1e-9)
    X = problems.append_unseen_rows(X)
    scores = reference.predict_scores(X)
    assert_allclose(
        backend.call(model.predict_proba, X), oracles.compute_probabilities(scores, algorithm), atol=1e-8
    )
    if algorithm != "samme":
        assert_allclose(backend.call(model.decision_function, X), scores, atol=1e-8)


@pytest.mark.parametrize("algorithm", ALGORITHMS[1:])
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize(
    ("learning_rate", "levels", "missing"), [(1.0, None, 0), (0.4, None, 0), (1.0, 5, 0.15)]
)
def test_stumps_match_the_reference(backend, algorithm, class_count, learning_rate, levels, missing):
    X, y = problems.make_classification(1, classes=class_count, levels=levels, missing=missing)
    assert_matches_reference(
        backend, X, y, problems.make_weights(), algorithm, n_estimators=8, learning_rate=learning_rate
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "tree_params",
    [
        {"max_depth": 2},
        {"max_depth": 3},
        {"max_leaf_nodes": 5},
        {"max_depth": 3, "max_leaf_nodes": 6},
        {"max_depth": None, "min_samples_leaf": 9},
    ],
    ids=str,
)
def test_trees_match_the_reference(backend, algorithm, class_count, tree_params):
    X, y = problems.make_classification(2, classes=class_count)
    assert_matches_reference(backend, X, y, problems.make_weights(), algorithm, n_estimators=3, **tree_params)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_trees_learn_the_side_for_missing_values_in_each_node(backend, algorithm):
    X, y = problems.make_classification(3, classes=3, missing=0.2)
    assert_matches_reference(backend, X, y, problems.make_weights(), algorithm, n_estimators=3, max_depth=3)


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("max_depth", [1, 2])
def test_large_dataset_matches_the_reference(backend, algorithm, class_count, max_depth):
    X, y = problems.make_classification(4, 12_000, classes=class_count, levels=6, missing=0.05)
    weight = problems.make_weights(rows=len(y))
    assert_matches_reference(backend, X, y, weight, algorithm, n_estimators=8, max_depth=max_depth)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_stump_respects_min_samples_leaf(backend, algorithm):
    X, y = make_column(*range(12)), [1, 1] + [0] * 8 + [1, 1]
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, n_estimators=5, min_samples_leaf=4), X, y)
    scores = backend.call(model.decision_function, X)
    assert np.ptp(scores[:4]) == np.ptp(scores[-4:]) == 0


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_unlimited_tree_fits_every_row_in_one_round(backend, algorithm):
    X, y = problems.make_classification(rows=40)
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, max_depth=None), X, y)
    assert_array_equal(backend.call(model.predict, X), y)
    if algorithm != "real":  # Its smoothing can leave a small leaf impure.
        assert (model.n_estimators_, model.stop_reason_) == (1, "perfect")


@pytest.mark.numpy_only
def test_depth_limit_of_sixty_allocates_no_unused_nodes():
    X, y = problems.make_classification(rows=500)
    deep, unlimited = (
        AdaBoostClassifier(n_estimators=2, max_depth=max_depth).fit(X, y) for max_depth in (60, None)
    )
    oracles.assert_same_model(deep, unlimited, X)


def test_root_splits_without_gain_so_depth_two_solves_xor(backend):
    X, y = problems.XOR
    assert_array_equal(backend.call(backend.fit(AdaBoostClassifier(max_depth=2), X, y).predict, X), y)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("max_depth", [1, 2])
@pytest.mark.parametrize("learning_rate", [1.0, 0.5])
def test_samme_matches_scikit_learn(backend, class_count, max_depth, learning_rate):
    X, y = problems.make_classification(0, 300, classes=class_count)
    X, weight = X.astype(np.float32), problems.make_weights(rows=200)
    params = {
        "estimator": DecisionTreeClassifier(max_depth=max_depth),
        "n_estimators": 10,
        "learning_rate": learning_rate,
    }
    actual = backend.fit(
        AdaBoostClassifier(algorithm="SAMME", max_bins=None, **params), X[:200], y[:200], weight
    )
    expected = sklearn.ensemble.AdaBoostClassifier(random_state=0, **params).fit(X[:200], y[:200], weight)
    assert_allclose(actual.estimator_weights_, expected.estimator_weights_, rtol=1e-9)
    assert_allclose(actual.estimator_errors_, expected.estimator_errors_, rtol=1e-9)
    assert_array_equal(backend.call(actual.predict, X), expected.predict(X))


@pytest.mark.parametrize("algorithm", ["discrete", "real", "gentle", "logit"])
def test_perfect_first_tree_scores_the_same_in_every_algorithm(backend, algorithm):
    X = make_column(1, 2, 3, 4)
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, learning_rate=0.5), X, [0, 0, 1, 1])
    assert_allclose(
        backend.call(model.decision_function, X), 0.5 * 11.5129 * np.array([-1, -1, 1, 1]), atol=1e-4
    )


def test_perfect_samme_tree_has_weight_one(backend):
    model = backend.fit(AdaBoostClassifier(algorithm="samme"), make_column(1, 2, 3, 4), [0, 0, 1, 1])
    assert_array_equal(model.estimator_weights_, [1.0])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("class_count", "max_depth"), [(2, 1), (3, 1), (3, 3)])
@pytest.mark.parametrize("learning_rate", [1e-12, 50.0, 1e6])
def test_extreme_learning_rates_give_finite_results(
    backend, algorithm, class_count, max_depth, learning_rate
):
    X, y = problems.make_classification(rows=40, classes=class_count)
    model = AdaBoostClassifier(
        algorithm=algorithm, n_estimators=6, learning_rate=learning_rate, max_depth=max_depth
    )
    backend.fit(model, X, y)
    assert model.n_estimators_ >= 1
    for values in (
        model.estimator_weights_,
        model.feature_importances_,
        backend.call(model.decision_function, X),
    ):
        assert np.isfinite(values).all()
    assert_allclose(backend.call(model.predict_proba, X).sum(axis=1), 1)


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_hundreds_of_rounds_on_pure_leaves_stay_finite(algorithm):
    X, y = make_column(*range(30)), np.arange(30) // 10
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=500).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()
    assert_array_equal(model.predict(X), y)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("algorithm", "max_error"), [("discrete", 0.135), ("real", 0.063), ("gentle", 0.063)]
)
def test_nested_spheres_reach_the_published_error(algorithm, max_error):
    X, y = make_hastie_10_2(12_000, random_state=1)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=400).fit(X[:2000], y[:2000])
    assert 1 - model.score(X[2000:], y[2000:]) <= max_error
