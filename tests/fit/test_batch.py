"""Progress bars, and concurrent training of chunks."""

import threading
import time

import numpy as np
import pytest

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, fit_many
from xboost._core.threads import ThreadPool


def test_progress_bar_counts_rounds_only_if_verbose(backend, capsys):
    X, y = problems.make_classification()
    silent_model = backend.fit(AdaBoostClassifier(n_estimators=7), X, y)
    assert capsys.readouterr() == ("", "")
    verbose_model = backend.fit(AdaBoostClassifier(n_estimators=7, verbose=1), X, y)
    assert "7/7" in "".join(capsys.readouterr())
    assert_same_model(verbose_model, silent_model, X)


def test_batch_progress_bar_counts_models(backend, capsys):
    X, y = problems.make_classification()
    fit_many(AdaBoostClassifier(n_estimators=2, verbose=1), backend.to_device(X), np.stack([y, 1 - y, y]))
    assert "3/3" in "".join(capsys.readouterr())


@pytest.mark.numpy_only
def test_concurrent_chunks_equal_sequential_chunks(capsys):
    X, y = problems.make_classification()
    params = [{"algorithm": algorithm} for algorithm in ALGORITHMS]  # One chunk per algorithm.
    expected = fit_many(AdaBoostClassifier(n_estimators=3, n_jobs=1), X, y, params=params)
    actual = fit_many(AdaBoostClassifier(n_estimators=3, n_jobs=2, verbose=1), X, y, params=params)
    assert f"{len(params)}/{len(params)}" in "".join(capsys.readouterr())
    for actual_model, expected_model in zip(actual, expected, strict=True):
        assert_same_model(actual_model, expected_model, X)


@pytest.mark.numpy_only
def test_interrupt_cancels_running_chunks():
    thread_pool, started, cancelled = ThreadPool(2), threading.Event(), threading.Event()
    thread_count = threading.active_count()

    def run_chunk(is_long, check_cancelled):
        if not is_long:
            return started.wait(timeout=60)
        started.set()
        try:
            for _ in range(6000):
                check_cancelled()
                time.sleep(0.01)
        except InterruptedError:
            cancelled.set()

    def raise_interrupt(result):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        thread_pool.map_unordered(run_chunk, [False, True], raise_interrupt)
    assert cancelled.is_set()
    assert threading.active_count() <= thread_count
