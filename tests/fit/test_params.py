"""Parameter validation in `fit`."""

import numpy as np
import pytest

from tests import problems
from xboost import AdaBoostClassifier


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("validation_fraction", 7),
        ("n_iter_no_change", 0),
        ("tol", -1),
        ("scoring", "unknown_metric"),
        ("scoring", np.array(["accuracy", "f1"])),
        ("random_state", "seed"),
        ("random_state", -1),
        ("verbose", ""),
    ],
    ids=str,
)
def test_unused_parameter_is_validated(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        AdaBoostClassifier(**{name: value}).fit(*problems.make_classification())
