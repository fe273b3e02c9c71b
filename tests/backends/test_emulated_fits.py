"""Whole fits through the CUDA kernels and their launch code, emulated, give the CPU's models."""

from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.base import clone

from tests import problems
from tests.backends.emulation import Emulator
from tests.backends.fits import FITS, use_launcher
from xboost import AdaBoostClassifier, fit_many


@pytest.mark.numpy_only
@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_an_emulated_fit_gives_the_cpu_model(fit):
    expected = fit()
    with use_launcher(emulator := Emulator()):
        actual = fit()
    assert {"_map_values", "_add_leaves"} <= {variant.kernel.__name__ for variant in emulator.variants}
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


def assert_same_rounds(actual, expected):
    for field in "feature", "threshold", "missing_left":
        np.testing.assert_array_equal(
            getattr(actual._model.trees, field), getattr(expected._model.trees, field)
        )
    np.testing.assert_allclose(actual.estimator_weights_, expected.estimator_weights_, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "params",
    [{}, {"algorithm": "real"}, {"algorithm": "logit"}, {"max_depth": 2}],
    ids=["discrete", "real", "logit", "trees"],
)
def test_long_fits_with_extreme_weights_give_the_cpu_model(backend, params):
    """Weights span twelve orders of magnitude. A GPU runs thousands of rounds; the emulator is too slow."""
    if backend.name not in ("numpy", "cupy"):
        pytest.skip("tests the CUDA kernels")
    is_emulated = backend.name == "numpy"
    row_count, round_count = (48, 60 if params else 1000) if is_emulated else (20_000, 3000)
    rng = np.random.default_rng(0)
    X = rng.integers(12 if is_emulated else 10**6, size=(row_count, 3)).astype(float)
    y, weights = rng.random(row_count) < 0.3 + 0.4 * (X[:, 0] > X[:, 1]), 10 ** rng.uniform(-12, 0, row_count)
    estimator = AdaBoostClassifier(n_estimators=round_count, learning_rate=0.5, **params)
    expected = clone(estimator).fit(X, y, weights)
    with use_launcher(Emulator()) if is_emulated else nullcontext():
        actual = backend.fit(clone(estimator), X, y, weights)
    assert len(expected.estimator_weights_) == round_count
    assert_same_rounds(actual, expected)
    if not is_emulated:
        again = backend.fit(clone(estimator), X, y, weights)
        np.testing.assert_array_equal(again._model.trees.value, actual._model.trees.value)


@pytest.mark.numpy_only
def test_a_batch_assembled_on_several_threads_gives_the_cpu_models(monkeypatch):
    expected = FITS["bootstraps"]()
    monkeypatch.setattr("xboost._boosting.booster._NODE_COST", 10**6)
    with use_launcher(Emulator(), thread_count=3):
        np.testing.assert_allclose(FITS["bootstraps"](), expected, rtol=0, atol=1e-9)


def test_two_runs_give_the_same_bits(backend):
    X, _ = problems.make_classification(rows=5000, features=4, missing=0.1)
    targets = [
        problems.make_classification(rows=5000, features=4, classes=classes)[1] for classes in (2, 2, 3)
    ]
    estimator = AdaBoostClassifier(n_estimators=5, max_depth=2, algorithm="real")
    one, other = (fit_many(estimator, backend.to_device(X), targets) for _ in range(2))
    np.testing.assert_array_equal(backend.call(one.predict_proba, X), backend.call(other.predict_proba, X))
