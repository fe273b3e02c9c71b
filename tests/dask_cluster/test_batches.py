"""`fit_many` on a cluster."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pytest

from tests import problems
from tests.dask_cluster.partitioning import (
    assert_same_fit,
    assert_workers_are_empty,
    make_mixed_frame,
    scatter_partitions,
)
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

pytestmark = pytest.mark.numpy_only


def assert_same_batch(actual, expected):
    assert actual.keys_.tolist() == expected.keys_.tolist()
    for actual_model, expected_model in zip(actual, expected, strict=True):
        assert_same_fit(actual_model, expected_model)


def make_grouped_frame():
    X = make_mixed_frame()
    return X, X.pop("kind"), X.pop("floor")


def test_cluster_batch_matches_local_batch(client):
    X, y = problems.make_classification(rows=400, classes=3)
    params = [{"max_depth": depth, "algorithm": name} for depth in (1, 2) for name in problems.ALGORITHMS]
    folds = np.random.default_rng(0).random((len(params), 400)) < 0.8
    kwargs = {"X": X, "y": y, "sample_weight": folds, "params": params}
    model = AdaBoostClassifier(n_estimators=5)
    assert_same_batch(fit_many(model, **kwargs, client=client), fit_many(model, **kwargs))
    assert_workers_are_empty(client)


def test_shared_data_is_sent_to_each_worker_once(client, tmp_path):
    class LoggingScorer:
        """A scorer that is sent with the data, and logs the process ID each time that it is unpickled."""

        def __init__(self, log_path):
            self.log_path = log_path

        def __setstate__(self, state):
            vars(self).update(state)
            with open(self.log_path, "a") as log:
                print(os.getpid(), id(self), file=log)

        def __deepcopy__(self, _):
            return self

        def __call__(self, *_):
            return 0.0

    model = AdaBoostClassifier(n_estimators=2, early_stopping=True, scoring=LoggingScorer(tmp_path / "log"))
    params = [{"max_bins": bins} for bins in range(2, 14)]  # Each model is a separate chunk.
    fit_many(model, *problems.make_classification(), params=params, client=client)
    unpickling_pids = [int(line.split()[0]) for line in (tmp_path / "log").read_text().splitlines()]
    assert sorted(pid for pid in unpickling_pids if pid != os.getpid()) == sorted(
        client.run(os.getpid).values()
    )


@pytest.mark.parametrize("by_group", [False, True])
def test_grouped_dask_frame_matches_local_batch(client, by_group):
    X, y, groups = make_grouped_frame()
    groups = groups.where(np.arange(900) % 50 > 0).mask(np.arange(900) < 3, 9)
    order = groups.sort_values().index if by_group else X.index
    X, y, groups, weight = (part.loc[order] for part in (X, y, groups, X.price.abs().fillna(0)))

    def fit_groups(convert):
        return fit_many(
            AdaBoostClassifier(n_estimators=6),
            convert(X),
            convert(y),
            sample_weight=convert(weight),
            groups=convert(groups),
            params=[{"learning_rate": 1 / (1 + group)} for group in range(6)],
            fallback="pooled",
            min_group_size=10,
        )

    actual, expected = (
        fit_groups(lambda part: scatter_partitions(client, part, (250, 0, 350, 300))),
        fit_groups(lambda part: part),
    )
    assert_same_batch(actual, expected)
    assert_same_fit(actual.pooled_, expected.pooled_)


def test_group_is_trained_on_the_worker_with_its_rows(client):
    X, y = problems.make_regression(rows=200)
    model = AdaBoostRegressor(n_estimators=1, early_stopping=True, scoring=lambda *_: os.getpid())
    X, y, groups = (scatter_partitions(client, part, [50] * 4) for part in (X, y, np.arange(200) // 25))
    pids = [pid for _, pid in sorted(client.run(os.getpid).items())]
    training_pids = [group_model.validation_score_[0] for group_model in fit_many(model, X, y, groups=groups)]
    assert training_pids == [pids[group // 2 % 2] for group in range(8)]


def test_parameter_sweep_on_dask_array_matches_local_batch(client):
    X, y = problems.make_classification(rows=200)
    model, params = AdaBoostClassifier(n_estimators=4), [{"algorithm": "real"}, {"max_depth": 2}]
    actual = fit_many(model, scatter_partitions(client, X, (80, 120)), y, params=params)
    assert_same_batch(actual, fit_many(model, X, y, params=params))


@pytest.mark.parametrize("storage", ["in memory", "in a Dask frame"])
def test_batch_recovers_from_killed_worker(client, tmp_path, storage):
    client_pid, marker = os.getpid(), tmp_path / "killed"

    def kill_once(estimator, X, y):
        if os.getpid() != client_pid and not marker.exists():
            marker.touch(exist_ok=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return np.mean(estimator.predict(X) == y)

    model = AdaBoostClassifier(n_estimators=6, early_stopping=True, scoring=kill_once, random_state=0)
    params = [{"max_bins": bins} for bins in range(20, 25)]
    X, y, groups = parts = make_grouped_frame()
    expected = fit_many(model, X, y, groups=groups, params=params)
    if storage != "in memory":
        X, y, groups = (dd.from_pandas(part, npartitions=4) for part in parts)
    assert_same_batch(fit_many(model, X, y, groups=groups, params=params, client=client), expected)
    assert marker.exists()


def test_invalid_groups_and_client_errors_name_the_parameter(client):
    X, y, groups = (dd.from_pandas(part, npartitions=3) for part in make_grouped_frame())
    model = AdaBoostClassifier()
    with pytest.raises(ValueError, match=r"groups is missing at row \d+ of partition 0"):
        fit_many(model, X, y, groups=groups.where(groups > 0))
    with pytest.raises(ValueError, match="sample_weight of group 3 is zero"):
        fit_many(model, X, y, sample_weight=groups != 3, groups=groups)
    with pytest.raises(ValueError, match="y must have one value per row, but has shape"):
        fit_many(model, X, X)
    with pytest.raises(TypeError, match="groups is a Dask collection"):
        fit_many(model, *make_grouped_frame()[:2], groups=groups)
    with pytest.raises(TypeError, match="client must be a dask"):
        fit_many(model, *problems.make_classification(), client="scheduler")
