"""One model on rows that are distributed over workers."""

import gc
import os
import signal
import subprocess
import sys
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from tests import problems
from tests.boosting.test_bins import make_frequent_columns
from tests.boosting.test_rare_categories import make_category_problem
from tests.dask_cluster.partitioning import (
    assert_same_fit,
    assert_workers_are_empty,
    make_mixed_frame,
    scatter_partitions,
)
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, DecisionStump

pytestmark = pytest.mark.numpy_only

PARTITION_LENGTHS = (300, 700, 1, 499)


def assert_matches_local_fit(client, estimator, X, y, weight=None, lengths=PARTITION_LENGTHS, **kwargs):
    collections = [
        None if data is None else scatter_partitions(client, data, lengths) for data in (X, y, weight)
    ]
    model = clone(estimator).fit(*collections, **kwargs)
    assert_same_fit(model, clone(estimator).fit(X, y, weight, **kwargs))
    return model


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_algorithm_matches_local_fit(client, algorithm, class_count):
    X, y = problems.make_classification(rows=1500, classes=class_count, missing=0.05)
    order = np.argsort(y, kind="stable")  # Most partitions then lack a class.
    assert_matches_local_fit(
        client, AdaBoostClassifier(n_estimators=15, algorithm=algorithm), X[order], y[order]
    )


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3, "min_samples_leaf": 30},
        {"max_leaf_nodes": 5, "algorithm": "real", "monotonic_cst": [1, -1, 0]},
        {"sampling": "balanced", "random_state": 3},
        {"class_weight": {0: 3}, "min_samples_leaf": 200, "max_bins": 16, "threshold": "lower"},
        {"class_weight": "balanced", "max_bins": None},
    ],
    ids=str,
)
def test_parameters_and_weights_match_local_fit(client, params):
    X, y = problems.make_classification(rows=1500, missing=0.05)
    weight = problems.make_weights(rows=1500) * (np.arange(1500) % 7 > 0) * np.linspace(1, 9, 1500)
    assert_matches_local_fit(client, AdaBoostClassifier(n_estimators=8, **params), X, y, weight)


def test_regressor_and_stump_match_local_fit(client):
    X, y = problems.make_regression(rows=1500, missing=0.05)
    assert_matches_local_fit(client, AdaBoostRegressor(n_estimators=6), X, y)
    assert_matches_local_fit(client, DecisionStump(), X, y > 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bins_match_local_bins(client, dtype):
    rng = np.random.default_rng(0)
    row_indices = np.arange(3000)
    X = np.column_stack(
        [
            rng.standard_cauchy(3000) * 1e30,
            np.where(row_indices % 2, rng.normal(size=3000), 0.0),
            rng.choice([-np.inf, np.inf, np.nan, *rng.normal(size=20)], 3000) + row_indices / 7,
            row_indices // 3 % 1024,
            row_indices // 2 % 1025,  # Few values on each worker, but too many in all.
            np.full(3000, np.nan),
            np.ones(3000),
        ]
    ).astype(dtype)
    # Deep trees on random labels split at many bin edges.
    model = AdaBoostClassifier(n_estimators=3, max_depth=7)
    assert_matches_local_fit(client, model, X, rng.integers(2, size=3000), lengths=(1500, 1500))


@pytest.mark.parametrize(("max_bins", "weighted"), [("auto", False), ("auto", True), (7, True)])
def test_bins_of_frequent_values_match_local_bins(client, max_bins, weighted):
    X, rng = make_frequent_columns(0), np.random.default_rng(1)
    X = X[np.argsort(X[:, 1])]  # The workers then disagree about which values are frequent.
    weight = rng.integers(1, 4, size=len(X)) / 3 if weighted else None
    model = AdaBoostClassifier(n_estimators=4, max_depth=7, max_bins=max_bins)
    assert_matches_local_fit(client, model, X, rng.integers(2, size=len(X)), weight, lengths=(1000, 2000))


@pytest.mark.parametrize("weights", [None, "integer", "fractional"])
def test_partitions_may_be_empty_or_lack_a_class_or_a_category(client, weights):
    X = make_mixed_frame()
    y = X.pop("kind")
    weight = {"integer": 1 + X.floor % 3, "fractional": 0.3 + X.floor * np.pi}.get(weights)
    model = AdaBoostClassifier(n_estimators=20, categorical_features=["floor"] if weights else "from_dtype")
    assert_matches_local_fit(client, model, X, y, weight, lengths=(0, 40, 400, 0, 460))


@pytest.mark.parametrize("model", [AdaBoostClassifier(n_estimators=8), AdaBoostRegressor(n_estimators=2)])
def test_rare_categories_and_identifiers_match_local_fit(client, model):
    X, y = make_category_problem(category_count=1100, row_count=3000)
    X, weight = np.column_stack([X, np.arange(3000)]), 2 + np.arange(3000) % 2
    model = clone(model).set_params(categorical_features=[0, 3])
    fitted = assert_matches_local_fit(client, model, X, y, weight, lengths=(1000, 1500, 500))
    assert fitted.feature_importances_[0] > 0 == fitted.feature_importances_[3]


def test_a_worker_may_have_no_rows_or_no_weight(client):
    X, y = problems.make_classification(rows=400, classes=3)
    X, y, model = X[np.argsort(y)], np.sort(y), AdaBoostClassifier(n_estimators=10)
    zero_count = np.count_nonzero(y == 0)
    lengths = zero_count, 400 - zero_count
    assert_matches_local_fit(client, model, X, y, 1.0 * (y > 0), lengths=lengths)
    assert_matches_local_fit(client, model.set_params(class_weight={0: 0}), X, y, lengths=lengths)
    frame = make_mixed_frame(400)
    assert_matches_local_fit(
        client, DecisionStump(), frame.iloc[:, :2], frame.kind == "top", lengths=(400, 0)
    )


def test_stop_reasons_match_local_fit(client):
    X, y = problems.make_noisy_labels(rows=1700)
    stopping = AdaBoostClassifier(n_estimators=200, early_stopping=True, n_iter_no_change=3)
    stopped = assert_matches_local_fit(client, stopping, X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:])
    perfect = assert_matches_local_fit(
        client, AdaBoostClassifier(), X[:1500].round(1), X[:1500, 0].round(1) > 0
    )
    single_class = assert_matches_local_fit(client, AdaBoostClassifier(), X[:1500], np.ones(1500))
    reasons = [model.stop_reason_ for model in (stopped, perfect, single_class)]
    assert reasons == ["early_stopping", "perfect", "one_class"]


def test_labels_may_be_in_memory_or_chunked_differently(client):
    X, y = problems.make_classification(rows=300, features=4)
    chunked, expected = da.from_array(X, (70, 3)), AdaBoostClassifier(n_estimators=5).fit(X, y)
    assert_same_fit(clone(expected).fit(chunked, y.tolist()), expected)
    assert_same_fit(clone(expected).fit(chunked, da.from_array(y, 110)), expected)


def test_parquet_columns_are_aligned(client, tmp_path):
    frame = make_mixed_frame().drop(columns="town")
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    model = AdaBoostClassifier(n_estimators=5).fit(stored[["price", "colour"]], stored.kind)
    assert_same_fit(model, clone(model).fit(frame[["price", "colour"]], frame.kind))
    predicted = stored.assign(predicted=model.predict(stored[["price", "colour"]])).compute().predicted
    assert predicted.tolist() == model.predict(frame[["price", "colour"]]).tolist()


def test_fit_releases_all_but_user_partitions(client):
    X, y = client.persist([da.from_array(part, 100) for part in problems.make_classification(rows=300)])
    AdaBoostClassifier(n_estimators=3).fit(X, y)
    assert y.sum().compute() > 0
    del X, y
    gc.collect()
    assert_workers_are_empty(client)


def test_killed_worker_raises_and_leaves_estimator_unfitted(client):
    X, y = problems.make_classification(rows=1500)
    pids_to_kill = [min(client.run(os.getpid).values())]

    def kill_once(estimator, X, y):
        while pids_to_kill:
            os.kill(pids_to_kill.pop(), signal.SIGKILL)
        return estimator.n_estimators_

    model = AdaBoostClassifier(n_estimators=200, early_stopping=True, scoring=kill_once)
    with pytest.raises(RuntimeError, match=r"lost the worker tcp://127\.0\.0\.1.*no model was made"):
        model.fit(
            scatter_partitions(client, X, PARTITION_LENGTHS),
            scatter_partitions(client, y, PARTITION_LENGTHS),
            X_val=X,
            y_val=y,
        )
    assert not hasattr(model, "classes_")
    gc.collect()
    assert_workers_are_empty(client)


def test_client_memory_is_independent_of_row_count(client):
    def measure_peak_memory(row_count):
        X = da.random.default_rng(0).normal(size=(row_count, 3), chunks=(row_count // 2, 3))
        tracemalloc.start()
        try:
            AdaBoostClassifier(n_estimators=3).fit(X, X[:, 0] > X[:, 1])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    AdaBoostClassifier(n_estimators=3).fit(*problems.make_classification())  # This loads the kernels.
    small, large = measure_peak_memory(20_000), measure_peak_memory(3_000_000)
    assert large - small < 1_500_000  # Half a byte per row.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: AdaBoostClassifier(warm_start=True).fit(X, y), "warm_start does not work"),
        (lambda X, y: AdaBoostClassifier(early_stopping=True).fit(X, y), "Pass X_val"),
        (lambda X, y: AdaBoostClassifier().fit(X, y, X_val=X, y_val=y), "X_val is a Dask collection"),
        (lambda X, y: AdaBoostClassifier().fit(np.ones((80, 3)), y), "y is a Dask collection"),
        (lambda X, y: AdaBoostClassifierCV().fit(X, y), "X is a Dask collection"),
        (
            lambda X, y: AdaBoostClassifier().fit(X.map_blocks(sparse.csr_array), y),
            "Partition . of X is sparse",
        ),
        (lambda X, y: AdaBoostClassifier().fit(X, y[1:]), "y has 79, but X has 80"),
        (lambda X, y: AdaBoostClassifier().fit(X[y > 0], y), "Partition . has 40 rows of y"),
        (lambda X, y: AdaBoostClassifier().fit(X[y > 5], y[y > 5]), "0 sample"),
        (lambda X, y: AdaBoostClassifier().fit(X, y, 0 * y), "Every weight in sample_weight is zero"),
        (lambda X, y: AdaBoostClassifier().fit(X, y, 78 - da.arange(80)), "partition 1 of sample_w.* row 39"),
    ],
)
def test_unsupported_input_error_names_the_parameter(client, call, message):
    X, y = (da.from_array(part, 40) for part in problems.make_classification())
    with pytest.raises((TypeError, ValueError), match=message):
        call(X, y)


def test_reordered_labels_are_rejected(client):
    frame = dd.from_pandas(make_mixed_frame(100), npartitions=2)
    with pytest.raises(ValueError, match="rows of y in another order"):
        AdaBoostClassifier().fit(frame[["price"]], frame.kind.map_partitions(lambda part: part[::-1]))


def test_fit_without_client_starts_and_closes_a_local_cluster(tmp_path):
    script = """
import sys
import numpy as np
import xboost
assert "dask" not in sys.modules and "distributed" not in sys.modules
import dask.array as da
import psutil

def get_listening_addresses():
    connections = psutil.Process().net_connections()
    return {connection.laddr.ip for connection in connections if connection.status == "LISTEN"}

X, seen = np.random.default_rng(0).normal(size=(200, 2)), set()
y = X[:, 0] > X[:, 1]
model = xboost.AdaBoostClassifier(n_estimators=2, early_stopping=True)
model.set_params(scoring=lambda *_: seen.update(get_listening_addresses()) or 0.0)
model.fit(da.from_array(X, 50), y, X_val=X, y_val=y)
assert seen == {"127.0.0.1"}, seen
assert not get_listening_addresses(), get_listening_addresses()
"""
    (tmp_path / "script.py").write_text(script)
    subprocess.run([sys.executable, tmp_path / "script.py"], check=True, timeout=300)


def test_missing_distributed_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "xboost._dask", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[dask\]"'):
        AdaBoostClassifier().fit(da.ones((4, 1)), da.ones(4))
