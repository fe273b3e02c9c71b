"""Features with many categories are regularized: signal is learned, and noise and identifiers are not."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone, is_regressor
from sklearn.metrics import log_loss

from tests import problems
from tests.problems import ALGORITHMS, make_column
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, fit_many

ESTIMATORS = {
    "discrete": (AdaBoostClassifier(n_estimators=5), 2),
    "real": (AdaBoostClassifier(n_estimators=4, algorithm="real", min_samples_leaf=5), 2),
    "gentle-tree": (AdaBoostClassifier(n_estimators=2, algorithm="gentle", max_depth=2), 3),
    "logit": (AdaBoostClassifier(n_estimators=4, algorithm="logit"), 3),
    "samme": (AdaBoostClassifier(n_estimators=4, algorithm="samme"), 3),
    "regressor": (AdaBoostRegressor(n_estimators=2, max_depth=2), 9),
}


def make_category_problem(category_count=40, row_count=200, class_count=2, seed=0):
    """Feature 0 is a category with a strong effect, and features 1 and 2 are numeric."""
    rng = np.random.default_rng(seed)
    codes, numeric_features = rng.integers(category_count, size=row_count), rng.normal(size=(row_count, 2))
    score = 2 * rng.normal(size=category_count)[codes] + numeric_features[:, 0] + rng.normal(size=row_count)
    y = np.searchsorted(np.quantile(score, np.arange(1, class_count) / class_count), score)
    return np.column_stack([codes, numeric_features]), y


def make_labeled_categories(category_count, rows_per_category, class_count=2):
    """A text column, and a label that is fixed for each category."""
    codes = np.arange(category_count * rows_per_category) % category_count
    labels = np.random.default_rng(0).integers(class_count, size=category_count)
    return pd.DataFrame({"category": np.char.add("category ", codes.astype(str))}), labels[codes]


def make_classifier(**params):
    return AdaBoostClassifier(categorical_features=[0], **params)


def assert_same_scores(actual, expected, X):
    X = np.vstack([X, np.full(X.shape[1], np.nan)])
    method = "predict" if is_regressor(expected) else "decision_function"
    assert_allclose(getattr(actual, method)(X), getattr(expected, method)(X), rtol=1e-8, atol=1e-8)


@pytest.fixture(params=ESTIMATORS)
def case(request):
    """An estimator, and data for it."""
    estimator, class_count = ESTIMATORS[request.param]
    X, y = make_category_problem(class_count=class_count)
    X[:10, 0] = np.nan
    return clone(estimator).set_params(categorical_features=[0]), X, y


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("max_depth", "class_count"), [(1, 2), (3, 2), (1, 3), (3, 4)])
@pytest.mark.parametrize("shape", [(50, 15), (1500, 2)], ids=str)
def test_labels_fixed_for_each_rare_category_are_learned(algorithm, max_depth, class_count, shape):
    X, y = make_labeled_categories(*shape, class_count)
    assert AdaBoostClassifier(algorithm=algorithm, max_depth=max_depth).fit(X, y).score(X, y) >= 0.99


@pytest.mark.numpy_only
def test_thousands_of_categories_are_all_learned():
    X, y = make_labeled_categories(5000, 40)
    assert AdaBoostClassifier().fit(X, y).score(X, y) >= 0.99


@pytest.mark.numpy_only
def test_regressor_learns_rare_categories():
    X, y = make_labeled_categories(500, 3, class_count=100)
    assert AdaBoostRegressor().fit(X, y).score(X, y) >= 0.97


@pytest.mark.numpy_only
def test_rare_categories_are_learned_in_folds_in_groups_and_under_early_stopping():
    X, y = make_labeled_categories(50, 15)
    groups = np.arange(len(y)) // 250
    assert AdaBoostClassifierCV().fit(X, y).score(X, y) >= 0.99
    assert AdaBoostClassifier(early_stopping=True, random_state=0).fit(X, y).score(X, y) >= 0.99
    for model in fit_many(AdaBoostClassifier(), X, y, groups=groups):
        assert model.score(X, y) >= 0.99


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_noisy_labels_give_the_accuracy_of_each_category_s_majority(algorithm):
    X, labels = make_labeled_categories(50, 15)
    y = labels ^ (np.random.default_rng(1).random(len(labels)) < 0.25)
    majority = pd.Series(y).groupby(X.category).transform("mean") > 0.5
    model = AdaBoostClassifier(algorithm=algorithm).fit(X, y)
    assert model.score(X, labels) >= np.mean(majority == labels) - 0.03


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("rows_per_category", [2, 10])
def test_probabilities_are_close_to_the_bayesian_posterior(algorithm, rows_per_category):
    rng = np.random.default_rng(0)
    codes = np.arange(2000).repeat(rows_per_category)
    y, y_test = rng.random((2, len(codes))) < rng.beta(1, 1, size=2000)[codes]
    posterior = (np.bincount(codes, y) + 1) / (rows_per_category + 2)
    actual = make_classifier(algorithm=algorithm).fit(codes[:, None], y).predict_proba(codes[:, None])
    assert log_loss(y_test, actual) <= log_loss(y_test, posterior[codes]) + 0.025


@pytest.mark.parametrize("row_count", [1, 3, 19])
def test_rare_category_is_not_merged_with_missing_values(backend, row_count):
    codes = np.arange(33).repeat([row_count] + [25] * 32)
    X = np.append(codes, [np.nan] * 60)[:, None]
    model = backend.fit(make_classifier(), X, np.append(codes % 2 == 0, [False] * 60))
    assert_array_equal(backend.call(model.predict, make_column(0, np.nan)), [True, False])


@pytest.mark.numpy_only
@pytest.mark.parametrize("weight_range", [None, (0, 4), (7, 8), (1, 900), (500, 9000)], ids=str)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_identifier_changes_no_score(name, weight_range):
    estimator, class_count = ESTIMATORS[name]
    X, y = problems.make_classification(rows=600, classes=class_count)
    weight = weight_range and np.random.default_rng(0).integers(*weight_range, size=len(y))
    with_ids = np.column_stack([np.arange(len(y)), X])
    actual = clone(estimator).set_params(categorical_features=[0]).fit(with_ids, y, weight)
    assert_array_equal(actual.predict(with_ids), clone(estimator).fit(X, y, weight).predict(X))
    assert actual.feature_importances_[0] == 0


@pytest.mark.numpy_only
@pytest.mark.parametrize("params", [{}, {"algorithm": "logit"}, {"max_depth": 3}], ids=str)
@pytest.mark.parametrize("kind", ["noise", "bootstrap", "common value", "missing", "duplicates"])
def test_column_that_is_mostly_noise_does_not_lower_test_accuracy(params, kind):
    (X, y), rng = problems.make_classification(rows=6000), np.random.default_rng(0)
    ids, is_marked = np.arange(6000.0), rng.random(6000) < 0.3 + 0.3 * y
    codes = {
        "noise": rng.integers(400, size=6000),
        "bootstrap": rng.integers(2500, size=6000),
        "common value": np.where(is_marked, 0, ids),
        "missing": np.where(is_marked, np.nan, ids),
        "duplicates": np.where(ids < 300, ids // 2, ids),
    }[kind]
    weight = rng.poisson(size=3000) if kind == "bootstrap" else None
    expected = AdaBoostClassifier(**params).fit(X[:3000], y[:3000], weight).score(X[3000:], y[3000:])
    X = np.column_stack([codes, X])
    model = make_classifier(**params).fit(X[:3000], y[:3000], weight)
    assert model.score(X[3000:], y[3000:]) >= expected - 0.01


@pytest.mark.parametrize("algorithm", ["discrete", "gentle", "logit"])
def test_identifier_alone_gives_the_class_prior(backend, algorithm):
    X = make_column(*range(40))
    model = backend.fit(make_classifier(algorithm=algorithm, n_estimators=6), X, X[:, 0] % 4 == 0)
    assert_allclose(backend.call(model.predict_proba, make_column(0, 1, 99))[:, 1], 0.25, atol=1e-6)


@pytest.mark.numpy_only
@pytest.mark.parametrize("balanced", [False, True])
def test_trees_learn_categories_that_matter_only_in_an_interaction(balanced):
    grid = np.indices((12, 12)).reshape(2, -1).T
    X = np.tile(grid, (8, 1)) if balanced else np.random.default_rng(0).integers(12, size=(1200, 2))
    model = AdaBoostClassifier(max_depth=3, categorical_features=[0, 1]).fit(X, X.sum(axis=1) % 2)
    assert model.score(grid, grid.sum(axis=1) % 2) >= 0.99


@pytest.mark.parametrize("count_range", [(0, 4), (2, 4), (3, 4)], ids=str)
def test_integer_weights_equal_repeated_rows_in_any_order(backend, case, count_range):
    (estimator, X, y), rng = case, np.random.default_rng(0)
    counts = rng.integers(*count_range, size=len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(counts))
    actual = backend.fit(clone(estimator), X, y, counts)
    assert actual.feature_importances_[0] > 0
    assert_same_scores(actual, estimator.fit(X[rows], y[rows]), X)


@pytest.mark.numpy_only
@pytest.mark.parametrize("scale", [1e-30, 0.1, 1e30])
def test_scale_of_weights_that_are_not_repeat_counts_does_not_matter(case, scale):
    estimator, X, y = case
    for weight in 1 + np.arange(len(y)) % 3, problems.make_weights(rows=len(y)):
        assert_same_scores(clone(estimator).fit(X, y, weight * scale), estimator.fit(X, y, weight), X)


@pytest.mark.numpy_only
def test_category_codes_and_max_bins_do_not_matter(case):
    estimator, X, y = case
    recoded = np.column_stack([X[:, 0] * 7 % 41, X[:, 1:].round()])
    X = np.column_stack([X[:, 0], recoded[:, 1:]])
    actual = clone(estimator).set_params(max_bins=16).fit(recoded, y).predict(recoded)
    assert_allclose(actual, estimator.fit(X, y).predict(X))


def test_batch_member_equals_the_single_fit(backend, case):
    estimator, X, y = case
    # One member has too few categories to be regularized, and in another each category has one row.
    is_first = np.isin(np.arange(len(y)), np.unique(X[:, 0], return_index=True)[1])
    weights = np.array(
        [np.arange(len(y)) % 3, np.full(len(y), 2), X[:, 0] < 9, is_first, problems.make_weights(rows=len(y))]
    )
    for actual, weight in zip(
        fit_many(estimator, backend.to_device(X), y, sample_weight=weights), weights, strict=True
    ):
        assert_same_scores(actual, clone(estimator).fit(X, y, weight), X)


@pytest.mark.numpy_only
def test_warm_start_equals_one_fit(case):
    estimator, X, y = case
    actual = clone(estimator).set_params(warm_start=True, n_estimators=1).fit(X, y)
    assert_same_scores(
        actual.set_params(n_estimators=estimator.n_estimators).fit(X, y), estimator.fit(X, y), X
    )


@pytest.mark.numpy_only
def test_memory_does_not_grow_with_rounds_times_categories():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(40_000) // 2, rng.normal(size=40_000)])
    y = rng.random(40_000) < expit(X[:, 1] + 2 * rng.normal(size=20_000).repeat(2))
    model = make_classifier(n_estimators=2, max_depth=2).fit(X, y)  # Compiling under tracemalloc is slow.
    peaks = []
    for round_count in 20, 120:
        tracemalloc.start()
        try:
            model.set_params(n_estimators=round_count).fit(X, y)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert model.n_estimators_ == 120
    assert peaks[1] - peaks[0] < 100 * 20_000  # A mask for each node would take three times this.
