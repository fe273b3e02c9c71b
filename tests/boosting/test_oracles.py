"""The reference implementations agree with results that are independent of this library."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_hastie_10_2
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests import oracles, problems

pytestmark = pytest.mark.numpy_only


def test_reference_adaboost_gives_the_textbook_rounds():
    X, y, record = problems.load_textbook_problem()
    reference = oracles.fit_adaboost(X, (y + 1) // 2, threshold="lower")
    assert [
        (tree.split.feature, tree.split.threshold, tree.children[1].value[0]) for tree in reference.trees
    ] == [(entry["feature"], entry["threshold"], entry["polarity"]) for entry in record["rounds"]]
    assert_allclose(reference.estimator_weights, [entry["alpha"] for entry in record["rounds"]], atol=1e-12)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("max_depth", [1, 2])
def test_reference_samme_matches_scikit_learn(class_count, max_depth):
    X, y = problems.make_classification(rows=150, classes=class_count)
    weight = problems.make_weights(rows=150)
    reference = oracles.fit_samme(X, y, weight, n_estimators=8, max_depth=max_depth)
    expected = AdaBoostClassifier(DecisionTreeClassifier(max_depth=max_depth), n_estimators=8, random_state=0)
    expected.fit(X, y, weight)
    assert_allclose(reference.estimator_weights, expected.estimator_weights_)
    assert_array_equal(reference.predict_scores(X).argmax(axis=1), expected.predict(X))


@pytest.mark.parametrize(
    "tree_params",
    [{"max_depth": 3}, {"max_depth": None, "max_leaf_nodes": 6}, {"max_depth": 4, "min_samples_leaf": 7}],
)
def test_reference_tree_matches_scikit_learn(tree_params):
    (X, y), weight = problems.make_regression(), problems.make_weights()
    reference = oracles.fit_r2(X, y, weight, n_estimators=1, **tree_params)
    assert_allclose(
        reference.predict_median(X), DecisionTreeRegressor(**tree_params).fit(X, y, weight).predict(X)
    )


@pytest.mark.parametrize("algorithm", ["real", "gentle", "logit"])
@pytest.mark.parametrize("class_count", [2, 3])
def test_reference_algorithms_converge_to_the_class_frequencies_of_each_value(algorithm, class_count):
    # No frequency is below a quarter, where clipping z would bias LogitBoost.
    counts = np.array([[9, 5, 5], [5, 8, 6]])[:, :class_count]
    value, y = np.divmod(np.arange(counts.size).repeat(counts.ravel()), class_count)
    X = problems.make_column(*value)
    reference = oracles.fit_classifier(X, y, algorithm=algorithm, n_estimators=30)
    frequencies = counts / counts.sum(axis=1, keepdims=True)
    assert_allclose(
        oracles.compute_probabilities(reference.predict_scores(X), algorithm), frequencies[value], atol=1e-6
    )


def test_reference_confidence_rated_algorithms_beat_discrete_on_nested_spheres():
    X, y = make_hastie_10_2(2300, random_state=0)
    X, y = X.round(1), (y > 0).astype(int)
    error = {}
    for algorithm in ["discrete", "real", "gentle", "logit"]:
        reference = oracles.fit_classifier(X[:300], y[:300], algorithm=algorithm, n_estimators=25)
        error[algorithm] = np.mean((reference.predict_scores(X[300:]) > 0) != y[300:])
    assert max(error["real"], error["gentle"], error["logit"]) < error["discrete"] < 0.4
