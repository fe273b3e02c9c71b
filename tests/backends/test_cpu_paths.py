"""Every code path of the Numba backend fits the same model as the array API backend."""

import numpy as np
import pytest

from tests import oracles, problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many
from xboost._core.threads import ThreadPool, get_core_count

pytestmark = pytest.mark.numpy_only

TREE_PARAMS = {"max_depth": 5, "n_estimators": 4}
FIT_PARAMS = {
    "stumps": {"n_estimators": 60},
    "real stumps": {"n_estimators": 20, "algorithm": "real"},
    "logit stumps": {"n_estimators": 20, "algorithm": "logit"},
    "monotonic stumps": {"n_estimators": 10, "monotonic_cst": [1, -1, 0, 0]},
    "trees": TREE_PARAMS,
    "best first": {**TREE_PARAMS, "max_leaf_nodes": 9, "algorithm": "gentle"},
    "large leaves": {**TREE_PARAMS, "min_samples_leaf": 7},
    "monotonic trees": {**TREE_PARAMS, "algorithm": "real", "monotonic_cst": [1, -1, 0, 0]},
    "sampled trees": {**TREE_PARAMS, "sampling": "balanced", "random_state": 0, "min_samples_leaf": 3},
}


def run_on_both_backends(monkeypatch, function):
    results = []
    for backend_name in "tuned", "portable":
        monkeypatch.setenv("XBOOST_KERNELS", backend_name)
        results.append(function())
    return results


# 500 rows use the search from rows; 20,001 rows use histograms, several blocks and several threads.
@pytest.mark.parametrize("row_count", [500, 20_001])
@pytest.mark.parametrize("params", FIT_PARAMS.values(), ids=FIT_PARAMS)
def test_fit_matches_array_api_backend(monkeypatch, params, row_count):
    X, y = problems.make_classification(rows=row_count, features=4, missing=0.05)
    weight = problems.make_weights(rows=row_count)
    tuned, portable = run_on_both_backends(
        monkeypatch, lambda: AdaBoostClassifier(n_jobs=2, **params).fit(X, y, weight)
    )
    oracles.assert_same_model(tuned, portable, X[:300])


@pytest.mark.parametrize(("row_count", "category_count"), [(61, 3), (403, None), (4_500, None)])
def test_simd_screening_keeps_best_stump(monkeypatch, row_count, category_count):
    X, _ = problems.make_classification(rows=row_count, features=4, levels=category_count, missing=0.05)
    X = np.column_stack([X, X[:, 1]])  # A duplicate feature always ties.
    rng = np.random.default_rng(0)
    y = rng.normal(size=(21, 5)) @ np.nan_to_num(X).T + rng.normal(size=(21, row_count)) > 0
    tuned, portable = run_on_both_backends(
        monkeypatch, lambda: fit_many(AdaBoostClassifier(n_estimators=40, n_jobs=1), X, y)
    )
    for tuned_model, portable_model in zip(tuned, portable):
        oracles.assert_same_model(tuned_model, portable_model, X[:100])


@pytest.mark.parametrize("row_count", [3, 700])
def test_medians_match_array_api_backend(monkeypatch, row_count):
    X, y = problems.make_regression(rows=700, missing=0.05)
    model = AdaBoostRegressor(n_estimators=30).fit(X, y)
    np.testing.assert_array_equal(*run_on_both_backends(monkeypatch, lambda: model.predict(X[:row_count])))
    np.testing.assert_array_equal(
        *run_on_both_backends(monkeypatch, lambda: list(model.staged_predict(X[:row_count])))
    )


def test_parallel_for_completes_when_workers_never_start(monkeypatch):
    X, y = problems.make_classification(rows=30_000, features=4)
    model = AdaBoostClassifier(n_estimators=5, max_depth=2, n_jobs=2)
    expected, original_submit = model.fit(X, y).estimator_errors_, ThreadPool.submit

    skipped_workers = []

    def submit_except_workers(thread_pool, function, *args):
        if function.__name__ != "_run_worker":
            return original_submit(thread_pool, function, *args)
        skipped_workers.append(function)
        return None

    monkeypatch.setattr(ThreadPool, "submit", submit_except_workers)
    np.testing.assert_array_equal(model.fit(X, y).estimator_errors_, expected)
    assert skipped_workers or get_core_count() == 1
