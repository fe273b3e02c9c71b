"""A model is invariant to row order, the representation of weights, dtypes and memory layout."""

import numpy as np
import pytest
from sklearn.base import clone, is_regressor

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier, AdaBoostRegressor

ESTIMATORS = {
    "discrete": (AdaBoostClassifier(n_estimators=6), 2),
    "mh": (AdaBoostClassifier(n_estimators=6), 3),
    "real": (AdaBoostClassifier(n_estimators=4, algorithm="real"), 2),
    "gentle": (AdaBoostClassifier(n_estimators=4, algorithm="gentle", class_weight="balanced"), 3),
    "logit": (AdaBoostClassifier(n_estimators=4, algorithm="logit"), 3),
    "samme-tree": (AdaBoostClassifier(n_estimators=3, algorithm="samme", max_depth=2), 3),
    "regressor": (AdaBoostRegressor(n_estimators=3, max_depth=2), None),
}


@pytest.fixture(params=[None, 8], ids=["exact", "quantile"])
def max_bins(request):
    return request.param


@pytest.fixture(params=ESTIMATORS)
def case(request, backend, max_bins):
    """A function that fits a fresh estimator, and data for it."""
    estimator, class_count = ESTIMATORS[request.param]
    if is_regressor(estimator):
        X, y = problems.make_regression(missing=0.05)
    else:
        X, y = problems.make_classification(classes=class_count, missing=0.05)
    return lambda *data: backend.fit(clone(estimator).set_params(max_bins=max_bins), *data), X, y


def test_row_order_does_not_matter(case):
    fit, X, y = case
    weight, order = problems.make_weights(), np.random.default_rng(0).permutation(len(y))
    assert_same_model(fit(X[order], y[order], weight[order]), fit(X, y, weight), X)


def test_zero_weight_equals_a_removed_row(case):
    fit, X, y = case
    is_kept = np.arange(len(y)) % 3 > 0
    assert_same_model(fit(X, y, 1.0 * is_kept), fit(X[is_kept], y[is_kept]), X)


def test_integer_weight_equals_a_repeated_row(case):
    fit, X, y = case
    counts = np.random.default_rng(0).integers(0, 4, size=len(y))
    assert_same_model(fit(X, y, counts), fit(X.repeat(counts, axis=0), y.repeat(counts)), X)


def test_scaling_all_weights_changes_nothing(case):
    fit, X, y = case
    expected = fit(X, y)
    for scale in 1e-30, 0.1, 1e30:
        assert_same_model(fit(X, y, np.full(len(y), scale)), expected, X)


@pytest.mark.parametrize("scale", [1e-310, 1e307])
def test_weights_at_the_limits_of_float64_give_the_same_model(backend, scale):
    X, y = problems.make_classification()
    scaled = backend.fit(AdaBoostClassifier(n_estimators=4), X, y, np.full(len(y), scale))
    assert_same_model(scaled, AdaBoostClassifier(n_estimators=4).fit(X, y), X)


def test_min_samples_leaf_does_not_count_rows_of_weight_zero(backend):
    X, y = problems.make_classification()
    weight = problems.make_weights() * (np.arange(len(y)) % 2)
    model = AdaBoostClassifier(n_estimators=3, max_depth=3, min_samples_leaf=6)
    assert_same_model(
        backend.fit(clone(model), X, y, weight),
        model.fit(X[weight > 0], y[weight > 0], weight[weight > 0]),
        X,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.int8, np.uint8, bool])
def test_dtype_of_the_table_does_not_matter(backend, dtype):
    X, y = problems.make_classification(levels=7)
    X = X.astype(dtype)
    X_float64 = X.astype(float)
    model = AdaBoostClassifier(n_estimators=5)
    assert_same_model(backend.fit(clone(model), X, y), model.fit(X_float64, y), X_float64)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, lambda X: X.repeat(2, axis=1)[:, ::2], lambda X: X.astype(">f8")],
    ids=["fortran", "list", "strided", "big-endian"],
)
def test_memory_layout_does_not_matter(convert):
    X, y = problems.make_classification()
    assert_same_model(AdaBoostClassifier().fit(convert(X), y), AdaBoostClassifier().fit(X, y), X)


def test_negative_zero_is_zero(backend):
    model = backend.fit(AdaBoostClassifier(), problems.make_column(-0.0, -0.0, 0.0, 0.0), [0, 0, 1, 1])
    assert model.stop_reason_ == "no_edge"


@pytest.mark.numpy_only
def test_default_bins_of_a_large_dataset_respect_order_and_weights():
    X, y = problems.make_classification(rows=6000)
    counts = np.random.default_rng(0).integers(0, 4, size=len(y))
    rows = np.random.default_rng(1).permutation(np.arange(len(y)).repeat(counts))
    assert_same_model(AdaBoostClassifier().fit(X, y, counts), AdaBoostClassifier().fit(X[rows], y[rows]), X)


def test_backend_matches_the_array_api_backend_on_numpy(case, backend, monkeypatch):
    fit, X, y = case
    model = fit(X, y, problems.make_weights())
    monkeypatch.setenv("XBOOST_KERNELS", "portable")
    assert_same_model(model, clone(model).fit(X, y, problems.make_weights()), X)
