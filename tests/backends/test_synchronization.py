"""On a device, a round neither synchronizes nor copies anything from the host."""

import numpy as np
import pytest

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many
from xboost._boosting.booster import Booster

xp = pytest.importorskip("array_api_strict")
pytestmark = pytest.mark.numpy_only

HOST_READ_METHODS = [
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__iter__",
    "__array__",
    "__dlpack__",
    "to_device",
]
#: CuPy synchronizes in these functions, most often to get the size of the result.
SYNCHRONIZING_FUNCTIONS = [
    "nonzero",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "repeat",
    "clip",
    "sign",
]


class SyncRecorder:
    """Records the synchronizing calls and host-to-device copies of each round."""

    def __init__(self, monkeypatch):
        self.monkeypatch, self.rounds, self.calls = monkeypatch, [], []
        original = Booster.fit_round

        def record_call(*args):
            self.calls = []
            result = original(*args)
            self.rounds.append(self.calls.copy())
            return result

        monkeypatch.setattr(Booster, "fit_round", record_call)

    def patch_function(self, owner, name, label, predicate=lambda *args: True):
        original = getattr(owner, name)

        def record_call(*args, **kwargs):
            if predicate(*args):
                self.calls.append(label)
            return original(*args, **kwargs)

        self.monkeypatch.setattr(owner, name, record_call)

    def assert_no_synchronization(self):
        """The first round may copy the histogram layout, which later rounds reuse."""
        assert len(self.rounds) > 1
        assert set(self.rounds[0]) <= {"copy"}
        assert not any(self.rounds[1:]), self.rounds


@pytest.fixture
def recorder(monkeypatch):
    recorder, array_type = SyncRecorder(monkeypatch), type(xp.empty(0))
    for name in HOST_READ_METHODS:
        recorder.patch_function(array_type, name, name)
    for name in SYNCHRONIZING_FUNCTIONS:
        recorder.patch_function(xp, name, name)
    for name in ("__getitem__", "__setitem__"):
        recorder.patch_function(
            array_type, name, "mask", lambda _, key, *__: isinstance(key, array_type) and key.dtype == xp.bool
        )
    recorder.patch_function(xp, "asarray", "copy", lambda value: not isinstance(value, array_type))
    return recorder


def to_device(X):
    return xp.asarray(X, device=xp.Device("device1"))


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_algorithm_round_does_not_synchronize(recorder, algorithm, depth, class_count):
    X, y = problems.make_classification(classes=class_count, missing=0.1)
    AdaBoostClassifier(n_estimators=2, algorithm=algorithm, max_depth=depth).fit(to_device(X), y)
    recorder.assert_no_synchronization()


@pytest.mark.parametrize(
    "params",
    [
        {"min_samples_leaf": 4},
        {"max_leaf_nodes": 5},
        {"monotonic_cst": [0, 1]},
        {"categorical_features": [0]},
        {"sampling": "balanced"},
        {"subsample": 0.5, "l2_regularization": 1.0, "algorithm": "logit"},
        {"max_features": 1, "interaction_cst": [[0]]},
    ],
    ids=lambda params: next(iter(params)),
)
def test_round_with_option_does_not_synchronize(recorder, params):
    X, y = problems.make_categorical_problem()
    AdaBoostClassifier(n_estimators=2, max_depth=3, **params).fit(to_device(X), y)
    recorder.assert_no_synchronization()


def test_regressor_batch_round_does_not_synchronize(recorder):
    X, y = problems.make_regression()
    fit_many(AdaBoostRegressor(n_estimators=2, max_depth=3), to_device(X), np.stack([y, -y]))
    recorder.assert_no_synchronization()


def test_recorder_detects_synchronization_at_unlimited_depth(recorder):
    X, y = problems.make_classification()
    AdaBoostClassifier(n_estimators=2, max_depth=None).fit(to_device(X), y)
    assert "__int__" in recorder.rounds[0]
