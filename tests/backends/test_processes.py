"""Fitting with threads, forks, joblib workers, read-only installations and interrupts."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import xboost
from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

pytestmark = pytest.mark.numpy_only
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.fixture(scope="module")
def large_dataset():
    """A dataset large enough for a fit to use several threads."""
    return problems.make_classification(rows=200_000, features=12, missing=0.01)


def fit_estimator_weights(X, y):
    return AdaBoostClassifier(n_estimators=8, n_jobs=2).fit(X, y).estimator_weights_


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(n_estimators=20),
        AdaBoostClassifier(n_estimators=4, algorithm="logit"),
        AdaBoostClassifier(n_estimators=3, algorithm="real", max_depth=3),
        AdaBoostRegressor(n_estimators=2),
    ],
    ids=["discrete", "logit", "real-trees", "regressor"],
)
def test_fit_is_bit_identical_for_any_thread_count(large_dataset, model):
    X, y = large_dataset
    sample_weight = problems.make_weights(rows=len(y))
    serial, parallel = (clone(model).set_params(n_jobs=n_jobs).fit(X, y, sample_weight) for n_jobs in (1, 3))
    assert_array_equal(serial.estimator_weights_, parallel.estimator_weights_)
    assert_array_equal(serial.estimator_errors_, parallel.estimator_errors_)
    method = "decision_function" if hasattr(serial, "classes_") else "predict"
    assert_array_equal(getattr(serial, method)(X), getattr(parallel, method)(X))


def test_batch_is_bit_identical_for_any_thread_count():
    X, _ = problems.make_classification(rows=1000, features=10)
    targets = np.random.default_rng(0).integers(0, 2, size=(200, 1000))
    serial, parallel = (fit_many(AdaBoostClassifier(n_estimators=8, n_jobs=n), X, targets) for n in (1, 3))
    assert_array_equal(serial.decision_function(X), parallel.decision_function(X))


def test_several_threads_can_fit_and_predict_at_once(large_dataset):
    X, y = large_dataset
    subsets = [(X[offset::3], y[offset::3]) for offset in range(3)]
    shared_model = AdaBoostClassifier(n_estimators=8).fit(*subsets[0])
    with ThreadPoolExecutor(3) as pool:
        fits = [pool.submit(fit_estimator_weights, *subset) for subset in subsets]
        predictions = [pool.submit(shared_model.predict_proba, subset_X) for subset_X, _ in subsets]
    for subset, fit, prediction in zip(subsets, fits, predictions):
        assert_array_equal(fit.result(), fit_estimator_weights(*subset))
        assert_array_equal(prediction.result(), shared_model.predict_proba(subset[0]))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_child_forked_after_a_threaded_fit_can_fit(large_dataset):
    expected = fit_estimator_weights(*large_dataset)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(fit_estimator_weights(*large_dataset)))
    child.start()
    sender.close()
    try:
        assert receiver.poll(120), "the forked fit hangs"
        assert_array_equal(receiver.recv(), expected)
    finally:
        child.kill()
        child.join()


def test_joblib_workers_fit_the_same_model_from_a_memory_map(large_dataset):
    fit = AdaBoostClassifier(n_estimators=8).fit
    for model in joblib.Parallel(n_jobs=2, timeout=300)(
        joblib.delayed(fit)(*large_dataset) for _ in range(2)
    ):
        assert_array_equal(model.estimator_weights_, fit_estimator_weights(*large_dataset))


def test_fit_works_without_writable_cache_directory(tmp_path):
    # A file at the path of each cache directory blocks writes even for root, unlike permissions.
    package = tmp_path / "xboost"
    shutil.copytree(Path(xboost.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for directory in {source.parent for source in package.rglob("*.py")}:
        (directory / "__pycache__").touch()
    unwritable_path = str(package / "__pycache__" / "home")
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], unwritable_path)
    script = (
        "import xboost; print(xboost.__file__);"
        "print(xboost.AdaBoostClassifier().fit([[0], [1], [2]], [0, 1, 0]).score([[0], [1], [2]], [0, 1, 0]))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script],
        env=env | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.stdout.splitlines() == [str(package / "__init__.py"), "1.0"], result.stderr


INTERRUPT_SCRIPT = """
import signal
import numpy as np
from xboost import AdaBoostClassifier

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
X, y = rng.normal(size=(100_000, 12)), rng.integers(0, 2, size=100_000)
model = AdaBoostClassifier(n_estimators=3, n_jobs=2).fit(X, y)
try:
    print("fitting", flush=True)
    model.set_params(n_estimators=500_000).fit(X, y)
except KeyboardInterrupt:
    print("interrupted with", model.n_estimators_, "rounds")
"""


@posix_only
def test_sigint_stops_long_fit_and_keeps_previous_model():
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPT_SCRIPT], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            assert child.stdout.readline() == "fitting\n"
            time.sleep(1)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=15)[0] == "interrupted with 3 rounds\n"
        finally:
            child.kill()
