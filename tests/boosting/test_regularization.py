"""The regularization parameters, against scikit-learn and against properties of the fitted trees."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.tree import DecisionTreeRegressor

import xboost
from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many
from xboost._boosting.sampling import draw_integers

REGULARIZED_PARAMS = [
    {"min_samples_leaf": 0.15},
    {"subsample": 0.6},
    {"subsample": 0.8, "sampling": "balanced"},
    {"l2_regularization": 8.0},
    {"max_features": 2},
    {"max_features": 1, "max_leaf_nodes": 5, "algorithm": "discrete"},
    {"interaction_cst": [{0, 1}, (1, 2)], "max_features": 2},
]
INVALID_VALUES = {
    "min_samples_leaf": [0.0, 1.0, 2.5, np.nan, "1", True],
    "subsample": [0, 0.0, 1.5, np.nan, "all", None],
    "l2_regularization": [-1.0, np.inf, np.nan, None],
    "max_features": [0, 4, 0.0, 1.5, "auto", True, [1]],
    "interaction_cst": ["all", 1, [0, 1], ["ab"], [[3]], [[-1]], [["age"]], [[0.5]], [[True]], {0: [1]}],
}


def assert_same_scores(backend, actual, expected, X):
    scores = (backend.call(model.decision_function, X) for model in (actual, expected))
    assert_allclose(*scores, atol=1e-8)


def make_classifier(**params):
    defaults = {"n_estimators": 3, "algorithm": "gentle", "max_depth": 3, "random_state": 0}
    return AdaBoostClassifier(**defaults | params)


@pytest.mark.parametrize("name", INVALID_VALUES)
def test_invalid_value_raises_an_error_that_names_the_parameter(name):
    for value in INVALID_VALUES[name]:
        with pytest.raises((TypeError, ValueError), match=name):
            make_classifier(**{name: value}).fit(*problems.make_classification())


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("params", REGULARIZED_PARAMS, ids=str)
def test_batch_member_equals_the_single_fit(backend, params, depth):
    X, y = problems.make_categorical_problem(rows=150)
    X = np.column_stack([X, problems.make_regression(1, 150, 2, missing=0.1)[0]])
    weights = np.random.default_rng(0).poisson([[0.7], [1.5], [4.0]], (3, 150)).astype(float)
    estimator = make_classifier(max_depth=depth, categorical_features=[0], **params)
    models = fit_many(estimator, backend.to_device(X), y, sample_weight=weights)
    for model, weight in zip(models, weights):
        expected = clone(estimator).fit(X[weight > 0], y[weight > 0], weight[weight > 0])
        assert_same_scores(backend, model, expected, X)


@pytest.mark.numpy_only
@pytest.mark.parametrize("params", REGULARIZED_PARAMS, ids=str)
def test_loaded_model_resumes_like_an_uninterrupted_fit(backend, params, tmp_path):
    X, y = problems.make_classification()
    make_classifier(n_estimators=2, **params).fit(X, y).save(tmp_path / "model.xboost")
    model = pickle.loads(pickle.dumps(xboost.load(tmp_path / "model.xboost")))
    model.set_params(warm_start=True, n_estimators=3).fit(X, y)
    assert_same_scores(backend, model, make_classifier(**params).fit(X, y), X)


@pytest.mark.parametrize(("fraction", "count"), [(0.001, 1), (0.11, 9)])
def test_fractional_min_samples_leaf_is_rounded_up(backend, fraction, count):
    X, y = problems.make_regression(rows=80)
    models = (AdaBoostRegressor(n_estimators=3, min_samples_leaf=value) for value in (fraction, count))
    assert_allclose(*(backend.fit(model, X, y).predict(X) for model in models))


@pytest.mark.parametrize("seed", range(4))
def test_subsample_splits_on_the_sample_and_averages_all_rows(backend, seed):
    X, y = problems.make_regression(rows=200)
    is_sampled = draw_integers(np.array([seed]), 1, np.arange(1, 201))[0] < 0.3 * 2**32
    assert is_sampled.mean() == pytest.approx(0.3, abs=0.1)
    expected = DecisionTreeRegressor(max_depth=1).fit(X[is_sampled], y[is_sampled])
    model = AdaBoostRegressor(n_estimators=1, max_depth=1, subsample=0.3, random_state=seed)
    prediction = backend.fit(model, X, y).predict(X)
    goes_left = prediction == prediction[X[:, model.estimators_[0].feature].argmin()]
    assert np.array_equal(goes_left[is_sampled], expected.apply(X[is_sampled]) == 1)
    assert_allclose(prediction, np.where(goes_left, y[goes_left].mean(), y[~goes_left].mean()))


@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_empty_subsample_gives_finite_scores(backend, algorithm):
    X, y = problems.make_classification()
    model = backend.fit(make_classifier(algorithm=algorithm, max_depth=1, subsample=1e-9), X, y)
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.numpy_only
@pytest.mark.parametrize("estimator_class", [AdaBoostClassifier, AdaBoostRegressor])
def test_pickle_without_the_parameters_gets_their_defaults(estimator_class):
    estimator = estimator_class()
    for name in INVALID_VALUES:
        delattr(estimator, name)
    restored = pickle.loads(pickle.dumps(estimator))
    assert clone(restored).get_params() == estimator_class().get_params()


def assert_matches_hist_gradient_boosting(backend, **params):
    """Each class has half of the weight, so that both models start from a score of 0."""
    X, y = problems.make_classification(rows=400, features=4, levels=8)
    weight = problems.make_weights(rows=400)
    weight *= 300 / np.bincount(y, weight)[y]
    params |= {"learning_rate": 0.3, "min_samples_leaf": 10, "max_depth": 3}
    expected = HistGradientBoostingClassifier(max_iter=3, **params).fit(X, y, weight)
    model = backend.fit(make_classifier(algorithm="logit", **params), X, y, weight)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


def test_l2_regularization_matches_hist_gradient_boosting(backend):
    assert_matches_hist_gradient_boosting(backend, l2_regularization=6.0)


@pytest.mark.parametrize(
    ("algorithm", "expected"), [("gentle", 6 / 10), ("real", np.log(8 / 2) / 2), ("logit", 3 / 5.5 / 2)]
)
def test_l2_regularization_shrinks_a_pure_leaf(backend, algorithm, expected):
    X, y = problems.make_column(0, 0, 1, 1), [0, 0, 1, 1]
    model = make_classifier(algorithm=algorithm, max_depth=1, l2_regularization=4, class_weight={0: 2, 1: 2})
    scores = backend.call_staged(backend.fit(model, X, y, [1.5] * 4).staged_decision_function, X)
    assert len(scores) == 3
    assert_allclose(scores[0], np.array([-1, -1, 1, 1]) * expected, rtol=1e-3)


@pytest.mark.parametrize(
    "estimator", [AdaBoostClassifier(), AdaBoostClassifier(algorithm="samme"), AdaBoostRegressor()], ids=str
)
def test_l2_regularization_is_rejected_by_other_algorithms(estimator):
    with pytest.raises(ValueError, match="l2_regularization must be 0 for algorithm="):
        clone(estimator).set_params(l2_regularization=1.0).fit(*problems.XOR)


@pytest.mark.numpy_only
@pytest.mark.parametrize(("max_features", "count"), [(1, 1), (0.25, 2), ("sqrt", 3), ("log2", 3), (None, 10)])
def test_max_features_draws_a_uniform_subset(max_features, count):
    """All features are equal, so a stump uses the lowest drawn index, whose mean is known."""
    X, y = problems.make_classification(rows=20, features=1)
    seeds = [{"random_state": seed} for seed in range(300)]
    estimator = make_classifier(n_estimators=1, max_depth=1, max_features=max_features)
    models = fit_many(estimator, np.tile(X, 10), y, params=seeds)
    features = [model.estimators_[0].feature for model in models]
    assert np.mean(features) == pytest.approx(11 / (count + 1) - 1, abs=0.4)


def test_each_node_and_round_draws_its_own_features(backend):
    X, y = problems.make_classification(rows=200, features=8)
    model = backend.fit(make_classifier(n_estimators=8, max_depth=2, max_features=1), X, y)
    trees = model._model.trees
    root, left, right = (trees.feature[trees.roots[:-1] + node] for node in range(3))
    assert len(set(root)) > 2
    assert np.mean(root != left) > 0.5
    assert np.mean(left != right) > 0.5


@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_drawing_a_constant_feature_does_not_stop_the_fit(backend, algorithm):
    X, y = problems.make_classification(features=1)
    X = np.column_stack([np.zeros(80), np.full(80, np.nan), X])
    model = make_classifier(n_estimators=12, algorithm=algorithm, max_depth=1, max_features=1)
    assert backend.fit(model, X, y).stop_reason_ == "n_estimators"
    assert model.feature_importances_[2] > 0.5
    assert model.estimator_errors_.max() <= 0.5 + 1e-9


@pytest.mark.parametrize("groups", ["pairwise", "no_interactions", [[0, 1], [1, 3]], [{0}]], ids=str)
def test_interaction_cst_matches_hist_gradient_boosting(backend, groups):
    assert_matches_hist_gradient_boosting(backend, interaction_cst=groups, l2_regularization=1.0)


@pytest.mark.numpy_only
@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 6}, {"max_features": 1}], ids=str)
def test_named_groups_make_the_score_additive(params):
    X, y = problems.make_categorical_problem()
    X = pd.DataFrame({"kind": pd.Categorical(X[:, 0]), "size": X[:, 1]})
    model = make_classifier(n_estimators=8, interaction_cst=[["kind"]], **params).fit(X, y)
    grid = X[["kind"]].head(10).merge(X[["size"]], how="cross")
    scores = model.decision_function(grid).reshape(10, -1)
    assert_allclose(np.diff(np.diff(scores, axis=0), axis=1), 0, atol=1e-12)
    assert (model.feature_importances_ > 0).all()
