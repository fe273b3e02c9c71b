"""The backend depends only on the device and XBOOST_KERNELS."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor
from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.dispatch import select_backend
from xboost._core.arrays import HOST, DeviceContext

pytestmark = pytest.mark.numpy_only

SCRIPT = """
import sys
import xboost
from xboost._backends.dispatch import select_backend
from xboost._core.arrays import HOST

print("numba" in sys.modules)
print(*{type(select_backend(HOST)).__name__ for _ in range(1000)})
print("numba" in sys.modules)
"""


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("", ["False", "CpuBackend", "True"]), ("portable", ["False", "ArrayApiBackend", "False"])],
)
def test_new_process_imports_numba_lazily_and_never_switches_backend(mode, expected):
    environment = os.environ | {"XBOOST_KERNELS": mode, "NUMBA_DISABLE_JIT": "0"}
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.stdout.split() == expected, result.stderr


def test_portable_mode_applies_after_numba_is_imported(monkeypatch):
    monkeypatch.setenv("XBOOST_KERNELS", "tuned")
    assert type(select_backend(HOST)) is not ArrayApiBackend
    monkeypatch.setenv("XBOOST_KERNELS", "portable")
    assert type(select_backend(HOST)) is ArrayApiBackend


def test_other_array_libraries_use_the_array_api_backend(monkeypatch):
    xp = pytest.importorskip("array_api_strict")
    monkeypatch.setenv("XBOOST_KERNELS", "tuned")
    assert type(select_backend(DeviceContext.from_array(xp.zeros(1)))) is ArrayApiBackend


@pytest.mark.parametrize("estimator_class", [AdaBoostClassifier, AdaBoostRegressor])
def test_one_row_predictions_share_one_kernel_signature(monkeypatch, estimator_class):
    monkeypatch.setenv("XBOOST_KERNELS", "portable")
    X, y = problems.make_classification()
    X = np.round(3 * X)
    model = estimator_class(n_estimators=3).fit(X, y)
    expected, signatures, sum_trees = model.predict(X)[:1], set(), ArrayApiBackend.sum_trees

    def record_signature(self, X, *args):
        signatures.add((X.dtype.name, X.flags.c_contiguous))
        return sum_trees(self, X, *args)

    monkeypatch.setattr(ArrayApiBackend, "sum_trees", record_signature)
    for matrix in (X, X.astype(np.float32), X.astype(np.int64), np.asfortranarray(X), X.tolist()):
        np.testing.assert_array_equal(model.predict(matrix[:1]), expected)
    assert signatures == {("float64", True)}
