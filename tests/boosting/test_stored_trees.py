"""The rounds, weights, thresholds and default directions that a fit stores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import problems
from tests.problems import make_column
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many


def test_perfect_regression_tree_has_weight_one(backend):
    model = backend.fit(AdaBoostRegressor(), make_column(0, 1, 2, 3), [1.0, 1.0, 5.0, 5.0])
    assert_array_equal(model.estimator_weights_, [1.0])


def test_batch_member_ignores_stop_conditions_after_its_last_round(backend):
    # Round counts with the same bit length share a chunk. The edge vanishes between these two.
    params = [{"n_estimators": 16}, {"n_estimators": 31}]
    batch = fit_many(
        AdaBoostClassifier(learning_rate=0.7),
        backend.to_device(make_column(0, 0, 0)),
        [0, 0, 1],
        params=params,
    )
    assert [model.stop_reason_ for model in batch] == ["n_estimators", "no_edge"]
    assert 16 == batch[0].n_estimators_ < batch[1].n_estimators_


@pytest.mark.parametrize("categorical_feature", [0, 1])
def test_tie_between_numeric_and_categorical_splits_goes_to_the_lower_feature(backend, categorical_feature):
    y = np.arange(20) % 2
    model = AdaBoostClassifier(categorical_features=[categorical_feature])
    assert_array_equal(backend.fit(model, np.column_stack([y, y]), y).feature_importances_, [1, 0])


@pytest.mark.parametrize("label", [0, 1])
def test_unseen_category_follows_the_majority_of_many_categories(backend, label):
    codes = np.arange(14).repeat([10] * 12 + [100] * 2)
    y = np.where(codes < 12, label, 1 - label)
    model = backend.fit(AdaBoostClassifier(categorical_features=[0]), codes[:, None], y)
    assert_array_equal(backend.call(model.predict, make_column(0, 13, 99)), [label, 1 - label, label])


def test_split_importances_of_each_tree_sum_to_one(backend):
    model = backend.fit(AdaBoostClassifier(n_estimators=3, max_depth=2), *problems.make_classification())
    trees = model._model.trees
    assert_allclose(np.add.reduceat(trees.importance, trees.roots[:-1]), 1, rtol=1e-6)


def test_threshold_separates_adjacent_floats(backend):
    X = make_column(np.nextafter(1.0, 0.0), 1.0)  # Their midpoint rounds to the larger one.
    assert_array_equal(backend.call(backend.fit(AdaBoostClassifier(), X, [0, 1]).predict, X), [0, 1])
