"""The kernel cache, Numba's settings, the core count and interruptible kernel calls."""

import importlib.util
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from numba.core import caching, config
from numpy.testing import assert_array_equal, assert_equal

import xboost
from tests import problems
from xboost import AdaBoostClassifier
from xboost._backends.cpu import jit, predict, shap
from xboost._backends.cpu.caching import SOURCE_HASH, hash_sources
from xboost._core import threads

pytestmark = pytest.mark.numpy_only
PACKAGE_DIRECTORY = Path(xboost.__file__).parent


@pytest.fixture
def package_copy(tmp_path):
    return shutil.copytree(
        PACKAGE_DIRECTORY, tmp_path / "src" / "xboost", ignore=shutil.ignore_patterns("__pycache__")
    )


@pytest.fixture
def make_kernel(tmp_path, monkeypatch):
    """A function that returns a new dispatcher of one small kernel on each call, like a new process."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "doubling.py").write_text("def double(x):\n    return 2 * x\n")
    spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")

    def load_kernel():
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return jit.jit_kernel(module.double)

    return load_kernel


def count_cache_hits(kernel, value):
    assert kernel(value) == 2 * value
    return sum(kernel.stats.cache_hits.values())


@pytest.mark.parametrize("name", ["_core/trees.py", "_boosting/algorithms/formulas.py", "__init__.py"])
def test_the_source_hash_covers_the_whole_package(package_copy, name):
    assert hash_sources(package_copy) == SOURCE_HASH
    with (package_copy / name).open("a") as file:
        file.write("CHANGED = 1\n")
    assert hash_sources(package_copy) != SOURCE_HASH


def test_a_kernel_is_recompiled_when_the_source_hash_changes(make_kernel, monkeypatch):
    assert [count_cache_hits(make_kernel(), 3) for _ in range(2)] == [0, 1]
    monkeypatch.setattr(jit, "SOURCE_HASH", SOURCE_HASH ^ 1)
    assert count_cache_hits(make_kernel(), 3) == 0


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: bytes(len(data))],
    ids=["empty", "truncated", "zeros"],
)
def test_a_corrupt_cache_file_is_replaced(make_kernel, tmp_path, suffix, corrupt):
    count_cache_hits(make_kernel(), 3)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [count_cache_hits(make_kernel(), 3) for _ in range(2)] == [0, 1]


def raise_disk_full(*_):
    raise OSError(28, "No space left on device")


def test_a_kernel_runs_when_a_corrupt_cache_cannot_be_written(make_kernel, tmp_path, monkeypatch):
    count_cache_hits(make_kernel(), 3)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert count_cache_hits(make_kernel(), 3) == 0


def test_a_failed_write_does_not_expose_another_overload(make_kernel, tmp_path, monkeypatch):
    count_cache_hits(make_kernel(), 3)
    next(tmp_path.rglob("*.nbi")).unlink()
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", raise_disk_full)
    assert [count_cache_hits(make_kernel(), 0.25) for _ in range(2)] == [0, 0]


def run_script(script, **environment):
    result = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_fits_and_shap_values_work_without_the_jit():
    script = """
import numpy as np, xboost
X = np.random.default_rng(0).normal(size=(30, 2))
y = (X[:, 0] > 0) & (X[:, 1] > 0)
model = xboost.AdaBoostClassifier(max_depth=2, n_estimators=5).fit(X, y)
values, base = model.shap_values(X)
print(model.score(X, y), np.allclose(base + values.sum(axis=1), model.decision_function(X)))
print(xboost.AdaBoostRegressor().fit(X, y * 1.0).score(X, y * 1.0) > 0.9)
"""
    assert run_script(script, NUMBA_DISABLE_JIT="1", XBOOST_KERNELS="tuned") == ["1.0 True", "True"]


def test_kernels_compile_when_imported_from_a_zip_file(package_copy, tmp_path):
    path = shutil.make_archive(tmp_path / "package", "zip", package_copy.parent)
    assert hash_sources(zipfile.Path(path, "xboost/")) == SOURCE_HASH
    script = """
import numpy as np
from xboost._backends.cpu import backend, shap
print(backend.__file__)
print(shap._link_nodes(np.array([0, 3]), np.array([0, -1, -1]), np.array([1, 0, 0]), np.zeros((4, 3), int)))
"""
    module_path, depth = run_script(script, PYTHONPATH=path, XDG_CACHE_HOME=str(tmp_path))
    assert module_path.startswith(path)
    assert depth == "1"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_thread_count_follows_the_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores, thread_count = os.sched_getaffinity(0), threads.resolve_thread_count(None)
    try:
        os.sched_setaffinity(0, {min(cores)})
        assert threads.resolve_thread_count(None) == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert threads.resolve_thread_count(None) == thread_count
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert threads.resolve_thread_count(None) == 1


def test_an_interrupt_cancels_the_other_threads():
    item_count, interrupted, worker_item_counts = 10**9, threading.Event(), []

    def run_items(start, stop):
        if threading.current_thread() is not threading.main_thread():
            interrupted.wait(60)
            worker_item_counts.append(stop - start)
        elif stop > start:
            raise KeyboardInterrupt

    with closing(threads.ThreadPool(2)) as pool:
        with pytest.raises(KeyboardInterrupt):
            pool.run_interruptibly(lambda _: run_items, item_count, cost=1e9 * item_count)
        interrupted.set()
    assert sum(worker_item_counts) <= 1


@pytest.mark.parametrize(
    ("module", "kernel_name", "method"),
    [(shap, "_explain_rows", "shap_values"), (predict, "_sum_trees", "predict_proba")],
)
def test_a_long_call_returns_to_python_between_row_ranges(monkeypatch, module, kernel_name, method):
    monkeypatch.setenv("XBOOST_KERNELS", "tuned")
    X, y = problems.make_classification(rows=300)
    model = AdaBoostClassifier(n_estimators=5, max_depth=2, n_jobs=1).fit(X, y)
    expected, kernel, ranges = getattr(model, method)(X), getattr(module, kernel_name), []
    monkeypatch.setattr(threads, "_FIRST_CALL_COST", 1)
    monkeypatch.setattr(module, kernel_name, lambda *args: ranges.append(args[:2]) or kernel(*args))
    assert_equal(getattr(model, method)(X), expected)
    assert ranges[:2] == [(0, 0), (0, 1)]
    assert_array_equal(np.concatenate([np.arange(*bounds) for bounds in ranges]), np.arange(300))
