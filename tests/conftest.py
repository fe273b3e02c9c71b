"""Run one suite on every array library: ``pytest --backend strict``."""

import importlib
import os

import numpy as np
import pytest


class ArrayLibrary:
    """Converts test data to an array library, and results to NumPy. This base class is for NumPy."""

    def __init__(self, name):
        self.name = name

    def to_device(self, array):
        return np.asarray(array)

    def is_native_array(self, result):
        """Return whether `result` is an array of this library, on the device that `to_device` uses."""
        return isinstance(result, np.ndarray)

    def to_numpy(self, result):
        return np.asarray(self._to_host(result) if self.is_native_array(result) else result)

    def fit(self, estimator, X, y, sample_weight=None, **kwargs):
        """Fit with X on this backend; labels and weights stay on the host."""
        return estimator.fit(self.to_device(X), y, sample_weight=sample_weight, **kwargs)

    def call(self, method, X, *args, **kwargs):
        """Call a method with X on this backend, and return its result in NumPy."""
        return self.to_numpy(method(self.to_device(X), *args, **kwargs))

    def call_staged(self, method, X, *args, **kwargs):
        """Like `call` for a staged method. Collecting all stages first detects a reused buffer."""
        stages = list(method(self.to_device(X), *args, **kwargs))
        return np.array([self.to_numpy(stage) for stage in stages])

    def _to_host(self, result):
        return result


class StrictLibrary(ArrayLibrary):
    def __init__(self, name):
        super().__init__(name)
        self.xp = importlib.import_module("array_api_strict")
        self.device = self.xp.Device("device1")

    def to_device(self, array):
        return self.xp.asarray(np.array(array), device=self.device)

    def is_native_array(self, result):
        return isinstance(result, type(self.xp.empty(0))) and result.device == self.device

    def _to_host(self, result):
        return result.to_device(self.xp.Device("CPU_DEVICE"))


class TorchLibrary(ArrayLibrary):
    def __init__(self, name):
        super().__init__(name)
        self.xp = importlib.import_module("torch")

    def to_device(self, array):
        return self.xp.from_numpy(np.array(array))

    def is_native_array(self, result):
        return isinstance(result, self.xp.Tensor)

    def _to_host(self, result):
        return result.numpy()


class CuPyLibrary(ArrayLibrary):
    def __init__(self, name):
        super().__init__(name)
        self.xp = importlib.import_module("cupy")
        self.xp.zeros(1)  # The import succeeds without a driver; an allocation does not.

    def to_device(self, array):
        return self.xp.asarray(np.asarray(array))

    def is_native_array(self, result):
        return isinstance(result, self.xp.ndarray)

    def _to_host(self, result):
        return result.get()


ARRAY_LIBRARIES = {
    "numpy": ArrayLibrary,
    "portable": ArrayLibrary,
    "strict": StrictLibrary,
    "torch": TorchLibrary,
    "cupy": CuPyLibrary,
}
ARRAY_LIBRARY_KEY = pytest.StashKey[ArrayLibrary]()


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        choices=list(ARRAY_LIBRARIES),
        default="numpy",
        help="array library that holds the test data",
    )
    parser.addoption("--cupy-compile", action="store_true", help="also compile the CUDA kernels; needs CuPy")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_cupy: runs with --cupy-compile or --backend cupy")
    config.addinivalue_line("markers", "numpy_only: large, slow or host-only; runs only with --backend numpy")
    name = config.getoption("--backend")
    os.environ.setdefault("XBOOST_KERNELS", "portable" if name == "portable" else "tuned")
    try:
        config.stash[ARRAY_LIBRARY_KEY] = ARRAY_LIBRARIES[name](name)
    except Exception as error:
        raise pytest.UsageError(f"--backend {name} cannot run here: {error!r}") from error


def pytest_report_header(config):
    return f"backend: {config.getoption('--backend')}, kernels: {os.environ['XBOOST_KERNELS']}"


def pytest_collection_modifyitems(config, items):
    name = config.getoption("--backend")
    has_cupy = name == "cupy" or config.getoption("--cupy-compile")

    def is_selected(item):
        if item.get_closest_marker("needs_cupy") and not has_cupy:
            return False
        return name == "numpy" or not item.get_closest_marker("numpy_only")

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)


@pytest.fixture(scope="session")
def backend(request):
    """The array library that ``--backend`` names."""
    return request.config.stash[ARRAY_LIBRARY_KEY]
