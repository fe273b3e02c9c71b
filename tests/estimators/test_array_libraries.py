"""Devices without float64, immutable arrays, PyTorch-specific dtypes and layouts, and the current device."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, fit_many
from xboost._backends import dispatch
from xboost._boosting.booster import Booster
from xboost._core.arrays import DeviceContext, to_host

StrictArray = type(array_api_strict.empty(0))

# Small integers, which every dtype below represents exactly.
X, Y = problems.make_classification(rows=60, classes=3, levels=8)
WEIGHT = np.arange(60) % 3 + 1.0


def fit_classifier(convert=np.asarray, **params):
    return AdaBoostClassifier(n_estimators=3, **params).fit(convert(X), convert(Y), convert(WEIGHT))


def fit_batch(convert=np.asarray):
    return fit_many(AdaBoostClassifier(n_estimators=3), convert(X), convert(Y), groups=convert(WEIGHT))


#: Calls that return an array, given a function that converts each of their arguments.
CALLS = {
    "predict": lambda convert: fit_classifier(convert, backend="numpy").predict(convert(X)),
    "predict_proba": lambda convert: fit_classifier(convert).predict_proba(convert(X)),
    "staged": lambda convert: list(fit_classifier().staged_decision_function(convert(X)))[-1],
    "margins": lambda convert: fit_classifier().margins(convert(X), convert(Y)),
    "weights": lambda convert: list(fit_classifier().staged_sample_weights(convert(X), convert(Y)))[-1],
    "regressor": lambda convert: (
        AdaBoostRegressor(n_estimators=3).fit(convert(X), convert(Y)).predict(convert(X))
    ),
    "cv": lambda convert: (
        AdaBoostClassifierCV(n_estimators=3, cv=2).fit(convert(X), convert(Y)).predict(convert(X))
    ),
    "batch": lambda convert: fit_batch(convert).predict(convert(X), groups=convert(WEIGHT)),
    "batch_score": lambda convert: fit_batch().score(convert(X), convert(Y)),
}


def assert_matches_numpy(convert):
    for name, call in CALLS.items():
        actual = call(convert)
        assert DeviceContext.from_array(actual) == DeviceContext.from_array(convert(X)), name
        assert_allclose(to_host(actual), call(np.asarray), rtol=1e-5, atol=1e-6, err_msg=name)
    assert fit_classifier().score(convert(X), convert(Y), convert(WEIGHT)) == fit_classifier().score(
        X, Y, WEIGHT
    )


def to_32_bit_device(array, device_name="no_x64"):
    device = array_api_strict.Device(device_name)
    return array_api_strict.asarray(array.astype(f"{array.dtype.kind}4"), device=device)


@pytest.mark.numpy_only
@pytest.mark.parametrize("device_name", ["no_float64", "no_x64"])
def test_device_without_float64_falls_back_to_the_host(device_name):
    assert_matches_numpy(lambda array: to_32_bit_device(array, device_name))


@pytest.mark.numpy_only
@pytest.mark.parametrize("labels", [Y + 2**40, Y + 2.0**24])
def test_labels_unrepresentable_on_the_device_are_returned_in_numpy(labels):
    model = AdaBoostClassifier(n_estimators=3).fit(X, labels)
    assert_array_equal(model.predict(to_32_bit_device(X)), model.predict(X), strict=True)


@pytest.mark.numpy_only
def test_prediction_does_not_write_to_arrays(monkeypatch):
    model = AdaBoostClassifier(n_estimators=3).fit(X, Y > 0)
    for name in "__setitem__", "__iadd__":
        monkeypatch.delattr(StrictArray, name)
    strict_X = array_api_strict.asarray(X)
    for actual in model.predict_proba(strict_X), list(model.staged_predict_proba(strict_X))[-1]:
        assert_allclose(to_host(actual), model.predict_proba(X))


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("dtype", "enable_x64"), [("float32", False), ("bfloat16", False), ("float64", True)]
)
def test_jax_arrays_fit_and_predict(dtype, enable_x64):
    jax = pytest.importorskip("jax")
    with jax.enable_x64(enable_x64):
        assert_matches_numpy(lambda array: jax.numpy.asarray(array, dtype))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "uint16"])
def test_torch_dtypes_outside_the_standard_fit_and_predict(torch, dtype):
    assert_matches_numpy(lambda array: torch.tensor(array).to(getattr(torch, dtype)))


@pytest.mark.filterwarnings("ignore:Sparse CS. tensor support")
@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr", "sparse_csc"])
def test_sparse_tensors_fit_and_predict(torch, layout):
    def convert(array):
        return torch.tensor(array).to_sparse(
            layout=getattr(torch, layout if array.ndim == 2 else "sparse_coo")
        )

    assert_matches_numpy(convert)


def test_labels_and_features_can_use_different_libraries(torch):
    labels = array_api_strict.asarray(Y, device=array_api_strict.Device("device1"))
    model = AdaBoostClassifier(n_estimators=3).fit(torch.tensor(X), labels, WEIGHT)
    assert_allclose(model.predict_proba(X), fit_classifier().predict_proba(X))


def test_torch_allocation_failures_are_memory_errors(torch, monkeypatch):
    def make_failing_run(error):
        def run(*_):
            raise error

        return run

    for run in (
        make_failing_run(torch.cuda.OutOfMemoryError("CUDA out of memory")),
        lambda *_: torch.empty(2**58),
    ):
        monkeypatch.setattr(Booster, "run", run)
        with pytest.raises(MemoryError, match="needs about"):
            fit_classifier(torch.tensor)
    monkeypatch.setattr(Booster, "run", make_failing_run(RuntimeError("unrelated")))
    with pytest.raises(RuntimeError, match="unrelated"):
        fit_classifier(torch.tensor)


@pytest.mark.numpy_only
def test_every_method_allocates_on_the_input_device(monkeypatch):
    """array-api-strict simulates CuPy, which allocates on the current device and not the input's."""
    device, device_stack, create_array = array_api_strict.Device("device1"), [], StrictArray._new
    inputs = {id(array): array_api_strict.asarray(array, device=device) for array in (X, Y, WEIGHT)}
    expected = {name: call(np.asarray) for name, call in CALLS.items()}

    def create_on_current_device(array, /, device):
        assert device_stack, "an array was created while the input's device was not current"
        return create_array(array, device=device)

    monkeypatch.setenv("XBOOST_KERNELS", "portable")
    monkeypatch.setattr(dispatch.compat, "is_cupy_namespace", lambda xp: xp is array_api_strict)
    monkeypatch.setattr(type(device), "__enter__", lambda self: device_stack.append(self), raising=False)
    monkeypatch.setattr(type(device), "__exit__", lambda *_: device_stack.pop() and None, raising=False)
    monkeypatch.setattr(StrictArray, "_new", staticmethod(create_on_current_device))
    for name, call in CALLS.items():
        assert_allclose(
            to_host(call(lambda array: inputs[id(array)])), expected[name], atol=1e-9, err_msg=name
        )
    model, device_X, device_y = fit_classifier(), inputs[id(X)], inputs[id(Y)]
    assert (
        model.score(device_X, device_y)
        == list(model.staged_score(device_X, device_y))[-1]
        == model.score(X, device_y)
    )
