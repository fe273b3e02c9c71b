"""A sparse matrix gives the same model as its dense equivalent."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

pytestmark = pytest.mark.numpy_only


def make_sparse_problem(class_count=2):
    """Negative, positive and missing values among zeros, an empty column and a full one."""
    X, y = problems.make_classification(rows=150, features=6, classes=class_count, missing=0.03)
    X[:, :5] = np.where(np.abs(X[:, :5]) < 0.8, 0, X[:, :5])
    X[:, 3] = 0
    return X, y


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("params", [{}, {"max_bins": 8}, {"max_depth": 3, "min_samples_leaf": 4}], ids=str)
def test_sparse_input_gives_the_dense_model(algorithm, class_count, params):
    X, y = make_sparse_problem(class_count)
    weight = problems.make_weights(rows=150) * (np.arange(150) % 7 > 0)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=8, **params)
    assert_same_model(clone(model).fit(sparse.csr_array(X), y, weight), model.fit(X, y, weight), X)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), model.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize(
    "sparse_type", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
)
def test_every_sparse_format_fits_and_predicts(sparse_type):
    X, y = make_sparse_problem()
    model = AdaBoostClassifier(n_estimators=8).fit(sparse_type(X), y)
    assert_same_model(model, clone(model).fit(X, y), X)
    assert_allclose(
        list(model.staged_decision_function(sparse_type(X)))[-1], model.decision_function(X), atol=1e-12
    )


def test_regressor_takes_sparse_input():
    X, y = make_sparse_problem(class_count=10)
    y = y + problems.make_weights(rows=150)
    model = AdaBoostRegressor(n_estimators=5)
    assert_same_model(clone(model).fit(sparse.csr_array(X), y), model.fit(X, y), X)
    assert_allclose(model.predict(sparse.csc_array(X)), model.predict(X))


def test_stored_zeros_and_duplicate_entries_are_read_without_modifying_the_input():
    X, y = make_sparse_problem()
    halves = np.hstack([X, X]).ravel() / 2
    indices = np.tile(np.arange(6), 2 * len(X))
    noncanonical = sparse.csr_array(
        (halves.copy(), indices.copy(), 12 * np.arange(len(X) + 1)), shape=X.shape
    )
    model = AdaBoostClassifier(n_estimators=8).fit(noncanonical, y)
    assert_same_model(model, clone(model).fit(X, y), X)
    assert_allclose(model.decision_function(noncanonical), model.decision_function(X), atol=1e-12)
    assert_allclose(noncanonical.data, halves)


def test_batch_takes_sparse_input():
    X, y = make_sparse_problem()
    counts = np.random.default_rng(0).integers(0, 3, size=(3, len(y)))
    estimator = AdaBoostClassifier(n_estimators=6)
    for model, weight in zip(
        fit_many(estimator, sparse.csr_array(X), y, sample_weight=counts), counts, strict=True
    ):
        assert_same_model(model, clone(estimator).fit(X, y, weight), X)


def test_wide_sparse_matrix_is_never_made_dense():
    rng = np.random.default_rng(0)
    row_count, feature_count, stored_count = 20_000, 20_000, 100_000
    coordinates = rng.integers(0, row_count, stored_count), rng.integers(0, feature_count, stored_count)
    X, y = (
        sparse.csr_array((rng.random(stored_count), coordinates), shape=(row_count, feature_count)),
        np.arange(row_count) % 2,
    )
    model = AdaBoostClassifier(n_estimators=3)
    model.fit(X[:100], y[:100]).predict(X[:100])  # Compiling under tracemalloc is slow.
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < row_count * feature_count / 4
