"""A categorical split sends a subset of the categories left."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import oracles, problems
from tests.problems import ALGORITHMS, make_column
from xboost import AdaBoostClassifier, AdaBoostRegressor


def make_classifier(**params):
    return AdaBoostClassifier(categorical_features=[0], **params)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("missing", [0, 12])
@pytest.mark.parametrize(
    ("algorithm", "max_depth"), [("discrete", 1), ("gentle", 1), ("logit", 1), ("samme", 1), ("gentle", 2)]
)
def test_two_classes_get_the_best_of_all_subsets(backend, seed, missing, algorithm, max_depth):
    (X, y), weight = problems.make_categorical_problem(seed), problems.make_weights(seed, 120)
    X[:missing, 0] = np.nan
    params = {"algorithm": algorithm, "max_depth": max_depth, "n_estimators": 5}
    model = backend.fit(make_classifier(**params), X, y, weight)
    reference = oracles.fit_classifier(X, y, weight, categorical=[0], **params)
    expected = oracles.compute_probabilities(reference.predict_scores(X), algorithm)
    assert_allclose(backend.call(model.predict_proba, X), expected, atol=1e-8)


def test_regressor_gets_the_best_of_all_subsets(backend):
    X, label = problems.make_categorical_problem()
    y = label + np.random.default_rng(0).normal(scale=0.3, size=len(label))
    model = backend.fit(AdaBoostRegressor(n_estimators=3, max_depth=2, categorical_features=[0]), X, y)
    reference = oracles.fit_r2(X, y, n_estimators=3, max_depth=2, categorical=[0])
    assert_allclose(backend.call(model.predict, X), reference.predict_median(X), atol=1e-8)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_split_separates_interleaved_categories(backend, algorithm):
    X = make_column(*np.arange(40) % 8)
    y = X[:, 0].astype(np.int64) % 2
    model = backend.fit(make_classifier(algorithm=algorithm), X, y)
    assert (model.n_estimators_, model.stop_reason_) == (1, "perfect")
    assert_array_equal(backend.call(model.predict, X), y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_few_rounds_separate_interleaved_categories_of_three_classes(backend, algorithm):
    X = make_column(*np.arange(63) % 9)
    y = X[:, 0].astype(np.int64) % 3
    model = backend.fit(make_classifier(algorithm=algorithm, n_estimators=6), X, y)
    assert_array_equal(backend.call(model.predict, X), y)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_tree_learns_the_exact_xor_of_two_categorical_features(backend, algorithm):
    X, y = problems.XOR
    model = AdaBoostClassifier(algorithm=algorithm, max_depth=2, categorical_features=[0, 1])
    assert_array_equal(backend.call(backend.fit(model, X, y).predict, X), y)


@pytest.mark.parametrize("class_count", [2, 3])
def test_codes_of_the_categories_do_not_matter(backend, class_count):
    (X, y), weight = problems.make_categorical_problem(classes=class_count), problems.make_weights(rows=120)
    recoded = X.copy()
    recoded[:, 0] = np.array([40, 7, 1000, 0, 3, 12])[X[:, 0].astype(int)]
    first, second = (
        backend.fit(make_classifier(n_estimators=4, algorithm="gentle"), table, y, weight)
        for table in (X, recoded)
    )
    assert_allclose(backend.call(first.predict_proba, X), backend.call(second.predict_proba, recoded))


@pytest.mark.parametrize("label", [0, 1])
def test_unseen_category_counts_as_missing(backend, label):
    model = backend.fit(make_classifier(), make_column(0, 1, 2, 3, np.nan), [0, 1, 0, 1, label])
    assert_array_equal(backend.call(model.predict, make_column(np.nan, 4, 99, 1.5)), [label] * 4)


def test_category_whose_rows_have_no_weight_is_unseen(backend):
    X, y = problems.make_categorical_problem()
    is_kept = X[:, 0] != 2
    weighted = backend.fit(make_classifier(n_estimators=5), X, y, is_kept * problems.make_weights(rows=120))
    removed = backend.fit(
        make_classifier(n_estimators=5), X[is_kept], y[is_kept], problems.make_weights(rows=120)[is_kept]
    )
    assert_allclose(backend.call(weighted.decision_function, X), backend.call(removed.decision_function, X))


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_id_column_does_not_lower_test_accuracy(algorithm):
    X, y = problems.make_classification(rows=6000)
    with_ids = np.column_stack([np.random.default_rng(0).integers(0, 2500, size=len(y)), X])
    expected = AdaBoostClassifier(algorithm=algorithm).fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    model = make_classifier(algorithm=algorithm).fit(with_ids[:3000], y[:3000])
    assert model.score(with_ids[3000:], y[3000:]) >= expected - 0.01


@pytest.mark.numpy_only
def test_hundreds_of_common_categories_are_all_separated():
    codes = np.arange(400).repeat(20)
    y = np.random.default_rng(0).integers(0, 2, size=400)[codes]
    assert make_classifier(n_estimators=1).fit(codes[:, None], y).score(codes[:, None], y) == 1
