"""A captured round does only what a CUDA graph can replay, and replays stay interruptible."""

import itertools
import sys
from unittest import mock

import numpy as np
import pytest

from tests import problems
from tests.backends.emulation import Emulator
from tests.backends.fits import FITS, use_launcher
from xboost import AdaBoostClassifier
from xboost._boosting import replay
from xboost._boosting.booster import Booster
from xboost._core.arrays import DeviceContext, to_host

pytestmark = pytest.mark.numpy_only

#: CuPy waits for the device in these, or calls cuBLAS or Thrust.
REFUSED_FUNCTIONS = {
    *("argsort", "sort", "partition", "matmul", "dot", "einsum", "tensordot", "clip", "repeat"),
    *("nonzero", "flatnonzero", "unique", "bincount", "item", "tolist"),
}
TRANSFERS = {DeviceContext.to_device.__code__, to_host.__code__}


class DeviceArray(np.ndarray):
    """A kernel's result, or an array computed from one. `violations` lists what a capture would refuse."""

    violations = None

    @classmethod
    def report(cls, name):
        if cls.violations is not None:
            cls.violations.append(name)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.concatenate and len(args[0]) > 8:
            self.report("concatenate")
        result = super().__array_function__(function, types, args, kwargs)
        return result.view(DeviceArray) if type(result) is np.ndarray else result

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if ufunc in (np.sign, np.matmul):  # array-api-compat's sign assigns through a mask.
            self.report(ufunc.__name__)
        inputs = [np.asarray(value) if isinstance(value, np.ndarray) else value for value in inputs]
        if "out" in kwargs:
            getattr(ufunc, method)(*inputs, **kwargs | {"out": tuple(map(np.asarray, kwargs["out"]))})
            return kwargs["out"][0]
        return np.asarray(getattr(ufunc, method)(*inputs, **kwargs)).view(DeviceArray)

    def __getitem__(self, key):
        if isinstance(key, np.ndarray) and key.dtype == bool:
            self.report("mask")
        return super().__getitem__(key)


def watch_method(name):
    def method(self, *args):
        self.report(name)
        return getattr(np.ndarray, name)(self, *args)

    setattr(DeviceArray, name, method)


for method_name in ("__bool__", "__int__", "__float__", "__index__", "__iter__"):
    watch_method(method_name)


class CaptureRecorder(Emulator):
    """Lists the violations of the captured function each time that it runs."""

    def __init__(self):
        super().__init__()
        self.violations = []

    def empty(self, shape, dtype="float64"):
        return super().empty(shape, dtype).view(DeviceArray)

    def zeros(self, shape, dtype="float64"):
        return super().zeros(shape, dtype).view(DeviceArray)

    def run_variant(self, variant, block_count, args, shared_bytes):
        profiler = sys.getprofile()
        sys.setprofile(None)
        args = [np.asarray(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        super().run_variant(variant, block_count, args, shared_bytes)
        sys.setprofile(profiler)

    def capture(self, function):
        def record_call(frame, event, argument):
            is_numpy = "numpy" in frame.f_code.co_filename
            name = argument.__name__ if event == "c_call" else frame.f_code.co_name
            if (event == "call" and frame.f_code in TRANSFERS) or (
                name in REFUSED_FUNCTIONS and (event == "c_call" or is_numpy)
            ):
                self.violations.append(name)

        def run_watched():
            DeviceArray.violations = self.violations
            sys.setprofile(record_call)
            try:
                function()
            finally:
                sys.setprofile(None)
                DeviceArray.violations = None

        return super().capture(run_watched)


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"sparse", "unlimited depth"}))
def test_a_captured_round_can_be_replayed(name, monkeypatch):
    fit_round = Booster.fit_round

    def check_round(booster, round_index):
        owners = [
            vars(owner) for owner in (booster, booster.algorithm, booster.splitter, booster.grower) if owner
        ]
        bindings = [{key: id(value) for key, value in owner.items()} for owner in owners]
        result = fit_round(booster, round_index)
        assert isinstance(round_index, np.ndarray), "a graph would keep the first value of a Python number"
        assert bindings == [{key: id(value) for key, value in owner.items()} for owner in owners]
        return result

    monkeypatch.setattr(Booster, "fit_round", check_round)
    with use_launcher(recorder := CaptureRecorder()):
        FITS[name]()
    assert recorder.capture_count >= 1
    assert recorder.violations == []


@pytest.mark.parametrize(
    ("call", "violation"),
    [
        (lambda array: bool((array + 1).sum()), "__bool__"),
        (lambda array: int(np.where(array > 0, 1, 2).max()), "__int__"),
        (lambda array: array[array > 0], "mask"),
        (lambda array: np.concatenate([array] * 9), "concatenate"),
        (np.argsort, "argsort"),
        (np.sign, "sign"),
        (to_host, "to_host"),
        (lambda array: DeviceContext.from_array(array).to_device(np.ones(2)), "to_device"),
    ],
)
def test_the_recorder_sees_a_violation(call, violation):
    recorder = CaptureRecorder()
    recorder.capture(lambda: call(recorder.zeros((3,))))()
    assert violation in recorder.violations


def test_a_tree_without_a_depth_limit_is_not_captured():
    with use_launcher(emulator := Emulator()):
        FITS["unlimited depth"]()
    assert emulator.capture_count == 0


@pytest.mark.parametrize("name", ["regressor", "logit stumps", "sampled"])
def test_a_refused_capture_gives_the_same_model_with_eager_rounds(name):
    class RefusingDevice(Emulator):
        def capture(self, function):
            """Like a real capture, this runs no kernel. It fails at the second."""
            with mock.patch.object(self, "run_variant", side_effect=[None, RuntimeError("refused")]):
                function()

    expected = FITS[name]()
    with use_launcher(RefusingDevice()), pytest.warns(RuntimeWarning, match="refused.*eager rounds"):
        np.testing.assert_allclose(FITS[name](), expected, rtol=0, atol=1e-9)


def test_slow_rounds_are_enqueued_one_at_a_time():
    class SlowDevice(Emulator):
        """Each replay takes 0.3 s."""

        clock, wait_times = 0.0, (0.0,)

        def capture(self, function):
            def run_slowly():
                self.clock += 0.3
                function()

            return run_slowly

        def synchronize(self):
            self.wait_times += (self.clock,)

    device = SlowDevice()
    with (
        use_launcher(device),
        mock.patch.object(replay, "time", mock.Mock(perf_counter=lambda: device.clock)),
    ):
        AdaBoostClassifier(n_estimators=12).fit(*problems.make_classification(rows=40))
    assert device.clock == pytest.approx(11 * 0.3)
    assert max(stop - start for start, stop in itertools.pairwise(device.wait_times)) < 1
