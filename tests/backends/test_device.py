"""What happens when CuPy, the driver, the device, its memory or its kernels fail."""

import builtins
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from tests import problems
from tests.backends.emulation import Emulator
from xboost import AdaBoostClassifier, available_backends, fit_many
from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.cuda import device, parity_check, partition
from xboost._backends.cuda.backend import CudaBackend
from xboost._boosting.booster import Booster
from xboost._core.arrays import HOST
from xboost._estimators.versions import show_versions

X, Y = problems.make_classification()


@pytest.fixture
def install_cupy(monkeypatch):
    """Replaces CuPy by a stub, or by nothing."""
    original = builtins.__import__

    def replace_cupy(cupy):
        def import_module(name, *args, **keywords):
            if name != "cupy":
                return original(name, *args, **keywords)
            if cupy is None:
                raise ModuleNotFoundError("No module named 'cupy'")
            return cupy

        monkeypatch.setattr(builtins, "__import__", import_module)
        device.has_device.cache_clear()

    yield replace_cupy
    device.has_device.cache_clear()


def make_failing_cupy(status):
    class CUDARuntimeError(RuntimeError):
        pass

    def count():
        if status:
            CUDARuntimeError.status = status
            raise CUDARuntimeError(f"code {status}")
        return 0

    runtime = SimpleNamespace(getDeviceCount=count, CUDARuntimeError=CUDARuntimeError)
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("cupy", "kind", "message_pattern"),
    [
        (None, ImportError, r'needs CuPy.*pip install "\.\[cuda12\]"'),
        (make_failing_cupy(35), RuntimeError, "no NVIDIA driver"),
        (make_failing_cupy(100), RuntimeError, "no CUDA device"),
        (make_failing_cupy(0), RuntimeError, "no CUDA device"),
        (make_failing_cupy(803), RuntimeError, "could not start the NVIDIA driver.*803"),
    ],
)
def test_the_error_says_what_is_missing(install_cupy, capsys, cupy, kind, message_pattern):
    install_cupy(cupy)
    with pytest.raises(kind, match=message_pattern):
        AdaBoostClassifier(backend="cupy").fit(X, Y)
    assert available_backends() == ["numpy"]
    show_versions()
    assert "gpu: none. backend='cupy'" in capsys.readouterr().out


def test_a_model_from_a_gpu_predicts_where_cupy_is_absent(backend, install_cupy):
    model = backend.fit(AdaBoostClassifier(n_estimators=5), X, Y)
    expected, saved = model.predict_proba(X), pickle.dumps(model.set_params(backend="cupy"))
    install_cupy(None)
    np.testing.assert_array_equal(pickle.loads(saved).predict_proba(X), expected)


def limit_memory(monkeypatch, models):
    """Lets only so many models train at once, and returns the sizes that were tried."""
    chunk_sizes, original = [], Booster.run

    def run(booster, *args):
        chunk_sizes.append(len(booster.per_model_params.learning_rate))
        if chunk_sizes[-1] > models:
            raise MemoryError("Out of memory")
        return original(booster, *args)

    monkeypatch.setattr(Booster, "run", run)
    return chunk_sizes


def test_running_out_of_memory_gives_the_same_models_in_smaller_chunks(backend, monkeypatch):
    estimator, targets = AdaBoostClassifier(n_estimators=3, n_jobs=1), [np.roll(Y, i) for i in range(4)]
    expected = fit_many(estimator, X, targets).decision_function(X)
    chunk_sizes = limit_memory(monkeypatch, 2)
    actual = fit_many(estimator, backend.to_device(X), targets).decision_function(X)
    assert chunk_sizes == [4, 2, 2]
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_a_model_that_does_not_fit_alone_gives_the_size_needed(backend, monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(MemoryError, match=r"needs about [\d.,]+ MiB"):
        backend.fit(AdaBoostClassifier(), X, Y)


class UnbuildableLauncher(Emulator):
    def launch(self, *args, **names):
        raise OSError("no compiler")


class WrongLauncher(Emulator):
    def launch(self, kernel, *args, **names):
        if kernel is not partition.route_rows:
            super().launch(kernel, *args, **names)


class NonReplayingLauncher(Emulator):
    def capture(self, function):
        return lambda: None


@pytest.fixture
def use_fake_launcher(monkeypatch):
    monkeypatch.setattr(device, "_check_errors", {})
    monkeypatch.setattr(
        parity_check, "_CASES", (parity_check.ParityCase(row_count=40, model_count=1, output_count=1),)
    )
    return lambda launcher: monkeypatch.setattr(device, "create_launcher", lambda device_context: launcher)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("launcher", "message_pattern"),
    [(UnbuildableLauncher, "no compiler"), (WrongLauncher, "route.* differs")],
)
def test_kernels_that_fail_their_check_warn_once_and_fall_back(use_fake_launcher, launcher, message_pattern):
    use_fake_launcher(launcher())
    with pytest.raises(RuntimeError, match=message_pattern):
        device.create_checked_backend(HOST, required=True)
    with pytest.warns(RuntimeWarning, match=f"{message_pattern}.*portable kernels") as warned:
        assert [type(device.create_checked_backend(HOST)) for _ in range(2)] == [
            ArrayApiBackend,
            ArrayApiBackend,
        ]
    assert len(warned) == 1
    with pytest.raises(RuntimeError, match=message_pattern):
        device.create_checked_backend(HOST, required=True)


@pytest.mark.numpy_only
def test_correct_kernels_are_checked_only_once(use_fake_launcher):
    for launcher in Emulator(), UnbuildableLauncher():
        use_fake_launcher(launcher)
        assert type(device.create_checked_backend(HOST, required=True)) is CudaBackend


@pytest.mark.numpy_only
def test_replays_that_fail_their_check_fall_back_to_eager_rounds(use_fake_launcher):
    use_fake_launcher(NonReplayingLauncher())
    with pytest.warns(RuntimeWarning, match="Graph replays failed.*eager rounds"):
        tested_backend = device.create_checked_backend(HOST)
    assert type(tested_backend) is CudaBackend
    assert tested_backend.capture(print) is print
