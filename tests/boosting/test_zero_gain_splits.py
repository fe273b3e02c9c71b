"""An impure node splits at zero gain, and nothing else does."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import oracles
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many


def make_parity(bit_count, positive_repeats=1):
    """A constant column, then each bit twice."""
    bits = np.array(list(product([0.0, 1.0], repeat=bit_count)))
    bits = bits.repeat(np.where(bits.sum(axis=1) % 2, positive_repeats, 1), axis=0)
    return np.column_stack([np.ones(len(bits)), bits.repeat(2, axis=1)]), bits.sum(axis=1).astype(int) % 2


def make_estimator(algorithm, **params):
    if algorithm == "r2":
        return AdaBoostRegressor(n_estimators=1, **params)
    return AdaBoostClassifier(algorithm=algorithm, n_estimators=1, **params)


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "r2"])
@pytest.mark.parametrize("positive_repeats", [1, 3])
@pytest.mark.parametrize(
    ("bit_count", "params"),
    [
        (2, {"max_depth": 2}),
        (3, {"max_depth": 3}),
        (3, {"max_depth": None}),
        (3, {"max_depth": None, "max_leaf_nodes": 8}),
        (3, {"max_depth": 5, "max_leaf_nodes": 12}),
        (3, {"max_depth": 3, "categorical_features": list(range(7))}),
    ],
)
def test_parity_is_learned_by_the_smallest_tree(backend, algorithm, positive_repeats, bit_count, params):
    X, y = make_parity(bit_count, positive_repeats)
    model = backend.fit(make_estimator(algorithm, **params), X, y)
    assert_array_equal(backend.call(model.predict, X), y)
    assert len(model._model.trees.share) == 2 ** (bit_count + 1) - 1
    assert model._model.trees.share.min() > 0


@pytest.mark.parametrize("algorithm", ["discrete", "logit", "r2"])
def test_pure_nodes_do_not_split(backend, algorithm):
    X = np.arange(16.0)[:, None]
    model = backend.fit(make_estimator(algorithm, max_depth=4), X, 1 * (X[:, 0] > 4))
    assert len(model._model.trees.feature) == 3


def test_constant_target_gives_a_single_leaf(backend):
    model = backend.fit(AdaBoostRegressor(), np.arange(7.0)[:, None], np.full(7, 0.1))
    assert len(model._model.trees.feature) == 1


@pytest.mark.parametrize("params", [{"max_depth": 2}, {"max_depth": None, "max_leaf_nodes": 3}])
def test_last_split_needs_a_positive_gain(backend, params):
    X, y = make_parity(3)
    assert len(backend.fit(make_estimator("r2", **params), X, y)._model.trees.feature) == 3


@pytest.mark.parametrize("algorithm", ["real", "samme", "logit"])
def test_sum_modulo_three_is_learned(backend, algorithm):
    X = np.array(list(product([0.0, 1.0, 2.0], repeat=2)))
    y = X.sum(axis=1).astype(int) % 3
    model = backend.fit(make_estimator(algorithm, max_depth=4), X, y)
    assert_array_equal(backend.call(model.predict, X), y)


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ["real", "r2"])
def test_batch_members_equal_single_fits(algorithm):
    X, y = make_parity(3, 2)
    targets = [y, X[:, 1].astype(int), (X[:, 3] != X[:, 5]).astype(int)]
    batch = fit_many(make_estimator(algorithm, max_depth=3), X, np.stack(targets))
    for index, target in enumerate(targets):
        assert_array_equal(batch[index].predict(X), target)
        oracles.assert_same_model(batch[index], make_estimator(algorithm, max_depth=3).fit(X, target), X)
