"""The stump search matches a brute-force search."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import oracles, problems
from tests.problems import make_column
from xboost import AdaBoostClassifier


def assert_matches_brute_force(backend, X, y, weight, **params):
    model = backend.fit(AdaBoostClassifier(max_bins=None, **params), X, y, weight)
    reference = oracles.fit_adaboost(X, y, weight, **params)
    assert [stump.feature for stump in model.estimators_] == [tree.split.feature for tree in reference.trees]
    for stump, tree in zip(model.estimators_, reference.trees):
        assert stump.threshold == pytest.approx(tree.split.threshold, rel=1e-12)
        if np.isnan(X[:, stump.feature]).any():
            assert stump.missing_left == tree.split.missing_left
        if model.n_classes_ == 2:
            assert stump.polarity == tree.children[1].value[0]
    assert_allclose(model.estimator_errors_, reference.errors, rtol=0, atol=1e-9)
    assert_allclose(model.estimator_weights_, reference.estimator_weights, rtol=0, atol=1e-9)
    X = problems.append_unseen_rows(X)
    assert_allclose(backend.call(model.decision_function, X), reference.predict_scores(X), atol=1e-8)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("levels", "missing"), [(None, 0), (4, 0), (None, 0.2), (3, 0.2)])
def test_stumps_match_brute_force(backend, seed, class_count, weighted, levels, missing):
    X, y = problems.make_classification(seed, 40, classes=class_count, levels=levels, missing=missing)
    weight = problems.make_weights(seed, 40) if weighted else None
    assert_matches_brute_force(backend, X, y, weight, n_estimators=8)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("params", [{"threshold": "lower"}, {"learning_rate": 0.3}, {"learning_rate": 1.6}])
def test_threshold_mode_and_the_learning_rate_match_brute_force(backend, class_count, params):
    X, y = problems.make_classification(5, 40, classes=class_count)
    assert_matches_brute_force(backend, X, y, None, n_estimators=8, **params)


@pytest.mark.parametrize("class_count", [2, 3])
def test_copied_mirrored_and_constant_features_tie_as_in_brute_force(backend, class_count):
    X, y = problems.make_classification(6, 40, classes=class_count, levels=5)
    assert_matches_brute_force(backend, np.hstack([np.ones((40, 1)), -X, X, X]), y, None, n_estimators=8)


@pytest.mark.numpy_only
@pytest.mark.parametrize("seed", range(40))
def test_tiny_problems_with_many_ties_match_brute_force(backend, seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 1, 2, np.nan], size=(13, 3), p=[0.3, 0.3, 0.3, 0.1])
    y = rng.permutation(np.arange(13) % rng.integers(2, 5))
    assert_matches_brute_force(backend, X, y, rng.integers(1, 3, size=13), n_estimators=6)


@pytest.mark.numpy_only
@pytest.mark.parametrize("class_count", [2, 3])
def test_rounding_does_not_accumulate_over_hundreds_of_rounds_on_separable_data(backend, class_count):
    X = np.random.default_rng(0).normal(size=(50, 2))
    y = np.searchsorted([0.0, 1.0][: class_count - 1], X.sum(axis=1))
    assert_matches_brute_force(backend, X, y, problems.make_weights(rows=50), n_estimators=300)


@pytest.mark.numpy_only
@pytest.mark.parametrize("class_count", [2, 3])
def test_large_dataset_matches_brute_force(backend, class_count):
    X, y = problems.make_classification(7, 20_000, 4, class_count, levels=6, missing=0.05)
    assert_matches_brute_force(backend, X, y, problems.make_weights(rows=20_000), n_estimators=20)


@pytest.mark.numpy_only
def test_dataset_with_many_features_matches_brute_force(backend):
    X, y = problems.make_classification(8, 60, 300, levels=5, missing=0.05)
    assert_matches_brute_force(backend, X[:, ::-1], y, None, n_estimators=8)


@pytest.mark.parametrize("label", [0, 1])
def test_missing_values_go_to_the_side_of_their_class(backend, label):
    X, y = make_column(1, 2, 3, 4, np.nan, np.nan), [0, 0, 1, 1, label, label]
    model = backend.fit(AdaBoostClassifier(), X, y)
    assert (model.stop_reason_, model.estimators_[0].missing_left) == ("perfect", label == 0)
    assert_array_equal(backend.call(model.predict, X), y)


def test_split_can_separate_only_the_missing_values(backend):
    model = backend.fit(AdaBoostClassifier(), make_column(1, 2, 3, np.nan, np.nan), [0, 0, 0, 1, 1])
    assert [(stump.threshold, stump.missing_left) for stump in model.estimators_] == [(np.inf, False)]
    assert_array_equal(backend.call(model.predict, make_column(-1e300, 1e300, np.inf, np.nan)), [0, 0, 0, 1])


@pytest.mark.parametrize(("weight", "label"), [([1, 1, 1, 1], 0), ([1, 1, 1, 5], 1)])
def test_value_never_missing_in_training_follows_the_heavier_side(backend, weight, label):
    model = backend.fit(AdaBoostClassifier(), make_column(1, 2, 3, 4), [0, 0, 0, 1], weight)
    assert_array_equal(backend.call(model.predict, make_column(np.nan)), [label])


def test_heavier_side_is_determined_by_sample_weight_in_every_round(backend):
    (X, y), weight = problems.make_classification(), problems.make_weights()
    for stump in backend.fit(AdaBoostClassifier(n_estimators=12), X, y, weight).estimators_:
        assert stump.missing_left == (weight[X[:, stump.feature] <= stump.threshold].sum() > weight.sum() / 2)


def test_column_with_no_values_changes_nothing(backend):
    X, y = problems.make_classification()
    padded = np.column_stack([X, np.full(len(X), np.nan)])
    actual, expected = (backend.fit(AdaBoostClassifier(n_estimators=6), table, y) for table in (padded, X))
    assert_allclose(
        backend.call(actual.decision_function, padded), backend.call(expected.decision_function, X)
    )


@pytest.mark.parametrize("y", [[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]])
@pytest.mark.parametrize("threshold", ["midpoint", "lower"])
def test_infinities_are_the_smallest_and_largest_values(backend, y, threshold):
    X = make_column(-np.inf, -1, 1, np.inf)
    model = backend.fit(AdaBoostClassifier(threshold=threshold), X, y)
    assert model.stop_reason_ == "perfect"
    assert_array_equal(backend.call(model.predict, X), y)
