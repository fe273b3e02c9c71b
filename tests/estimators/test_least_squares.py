"""`AdaBoostRegressor(algorithm="least_squares")`, with scikit-learn's gradient boosting as the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many, load, plot

X, y = problems.make_regression()
WEIGHT = problems.make_weights()
with_stumps_and_trees = pytest.mark.parametrize("depth", [1, 2])


def make_regressor(**params):
    return AdaBoostRegressor(algorithm="least_squares", n_estimators=6, learning_rate=0.5).set_params(
        **params
    )


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 1},
        {"max_depth": 3, "min_samples_leaf": 5},
        {"max_depth": 4, "max_leaf_nodes": 5, "min_samples_leaf": 5},
    ],
)
def test_stages_errors_and_importances_match_scikit_learn(backend, params):
    model = backend.fit(make_regressor(**params), X, y, WEIGHT)
    expected = GradientBoostingRegressor(n_estimators=6, learning_rate=0.5, **params).fit(X, y, WEIGHT)
    stages = list(expected.staged_predict(X))
    assert_allclose(backend.call_staged(model.staged_predict, X), stages, atol=1e-8)
    assert_allclose(backend.call(model.predict, X), stages[-1], atol=1e-8)
    assert_allclose(model.truncated(2).predict(X), stages[1], atol=1e-8)
    assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-6)
    assert_allclose(1 - model.estimator_errors_, list(model.staged_score(X, y, WEIGHT)))
    assert_array_equal(model.estimator_weights_, 0.5)
    assert_allclose(sum(learner.predict(X) for learner in model.estimators_), stages[-1], atol=1e-8)


@with_stumps_and_trees
@pytest.mark.parametrize(("unit", "offset"), [(1e-30, 0), (1e100, 0), (1, 1e7)])
def test_model_does_not_depend_on_the_unit_or_offset_of_y(backend, depth, unit, offset):
    estimator = make_regressor(max_depth=depth, early_stopping=True, random_state=0)
    expected, model = clone(estimator).fit(X, y), backend.fit(estimator, X, y * unit + offset)
    assert_allclose((model.predict(X) - offset) / unit, expected.predict(X), atol=1e-6)
    assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-6)


@with_stumps_and_trees
def test_l2_regularization_matches_hist_gradient_boosting(backend, depth):
    params = {"max_depth": depth, "learning_rate": 0.5, "l2_regularization": 7.0, "min_samples_leaf": 1}
    expected = HistGradientBoostingRegressor(max_iter=6, **params).fit(X, y)
    assert_allclose(backend.fit(make_regressor(**params), X, y).predict(X), expected.predict(X), atol=1e-6)


@with_stumps_and_trees
def test_randomized_warm_start_equals_one_fit(backend, depth):
    params = {"max_depth": depth, "subsample": 0.7, "max_features": 2, "random_state": 0}
    model = backend.fit(make_regressor(n_estimators=2, warm_start=True, **params), X, y)
    backend.fit(model.set_params(n_estimators=6), X, y)
    assert_same_model(model, make_regressor(**params).fit(X, y), X)
    assert (np.diff(model.estimator_errors_) < 0).all()


@with_stumps_and_trees
def test_integer_weights_equal_repeated_rows(backend, depth):
    counts = np.arange(len(y)) % 3
    model = backend.fit(make_regressor(max_depth=depth), X, np.where(counts, y, 1e200), counts)
    assert_same_model(model, clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)), X)


@with_stumps_and_trees
def test_warm_start_equals_one_fit(backend, depth):
    model = backend.fit(make_regressor(max_depth=depth, n_estimators=2, warm_start=True), X, y, WEIGHT)
    backend.fit(model.set_params(n_estimators=6), X, y, WEIGHT)
    assert_same_model(model, clone(model).fit(X, y, WEIGHT), X)
    with pytest.raises(ValueError, match="cannot change algorithm"):
        model.set_params(algorithm="r2").fit(X, y)


def test_early_stopping_keeps_the_best_round(backend):
    model = make_regressor(n_estimators=100, early_stopping=True, n_iter_no_change=3)
    backend.fit(model, X[:50], y[:50], X_val=X[50:], y_val=y[50:])
    assert (model.stop_reason_, model.n_estimators_) == (
        "early_stopping",
        model.validation_score_.argmax() + 1,
    )
    assert_allclose(model.validation_score_.max(), -np.mean((model.predict(X[50:]) - y[50:]) ** 2))


@with_stumps_and_trees
def test_constant_inputs_predict_the_mean(backend, depth):
    model = backend.fit(make_regressor(max_depth=depth), X, np.full(len(y), 0.1), WEIGHT)
    assert (model.stop_reason_, model.n_estimators_) == ("perfect", 1)
    assert_array_equal(model.predict(X), 0.1)
    assert_allclose(backend.fit(model, 0 * X, y, WEIGHT).predict(X), np.average(y, weights=WEIGHT))
    assert_array_equal(model.feature_importances_, 0)


@with_stumps_and_trees
def test_monotonic_constraint_holds(backend, depth):
    model = backend.fit(make_regressor(max_depth=depth, monotonic_cst=[1, 1, 0]), X, y)
    for feature in 0, 1:
        assert (model.predict(X + np.eye(3)[feature]) >= model.predict(X) - 1e-12).all()


@with_stumps_and_trees
def test_small_category_effect_is_found_after_a_large_numeric_effect(backend, depth):
    rng = np.random.default_rng(0)
    codes, step = rng.integers(20, size=300), rng.integers(2, size=300)
    table, target = np.column_stack([codes, step]).astype(float), 1000 * step + codes % 2
    model = make_regressor(max_depth=depth, learning_rate=1.0, categorical_features=[0])
    assert_allclose(backend.fit(model, table, target).predict(table), target, atol=0.2)


@pytest.mark.parametrize("learning_rate", [3, 1e300])
def test_diverged_fit_is_truncated(backend, learning_rate):
    with pytest.warns(ConvergenceWarning, match="Lower learning_rate to 1"):
        model = backend.fit(make_regressor(learning_rate=learning_rate), X, y)
    assert (model.stop_reason_, model.n_estimators_) == ("diverged", 1)


def test_batch_members_equal_single_fits(backend, tmp_path):
    params = [{"max_depth": 1}, {"max_depth": 1, "learning_rate": 0.1}, {}, {}, {"algorithm": "r2"}]
    targets = np.stack([y * (index + 1) + index for index in range(len(params))])
    models = fit_many(make_regressor(), backend.to_device(X), targets, params=params)
    models.save(tmp_path / "batch.xboost")
    predictions = load(tmp_path / "batch.xboost").predict(X)
    for model, target, overrides, prediction in zip(models, targets, params, predictions):
        assert_same_model(model, make_regressor(**overrides).fit(X, target), X)
        assert_allclose(prediction, model.predict(X))


@pytest.mark.numpy_only
def test_sparse_fit_equals_the_dense_fit():
    dense = X * (X > 0)
    assert_same_model(make_regressor().fit(sparse.csr_array(dense), y), make_regressor().fit(dense, y), X)


@pytest.mark.numpy_only
@pytest.mark.parametrize("unit", [1, 1e-30])
def test_explanations_sum_to_the_prediction(unit):
    model = make_regressor(max_depth=1).fit(X, (y + 5) * unit)
    shapes, expected = model.shape_functions(), model.predict(X)
    assert_allclose(shapes.intercept + sum(shapes[index](X[:, index]) for index in range(3)), expected)
    assert model.to_text().startswith("The prediction is the intercept plus")
    assert f"{(y.mean() + 5) * unit:+.6g}  intercept" in model.to_text()
    model.set_params(max_depth=2).fit(X, (y + 5) * unit)
    assert model.to_text().startswith("The prediction is the sum of one leaf of each tree.\n\ntree 1\n")
    for background in None, X[:10]:
        values, base_values = model.shap_values(X, background)
        assert_allclose(base_values + values.sum(axis=1), model.predict(X))


@pytest.mark.numpy_only
def test_plots_draw_shape_functions_and_constant_weights():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = make_regressor(max_depth=1).fit(X, y)
    assert plot.shape_functions(model, 0).get_ylabel() == "added to the prediction"
    assert_allclose(plot.sample_weights(model, X, y).collections[-1].get_sizes(), 16)
    pyplot.close("all")


@pytest.mark.numpy_only
@pytest.mark.parametrize("params", [{"max_depth": 1, "n_estimators": 300}, {}])
def test_saved_and_exported_models_predict_the_same(params, tmp_path):
    onnx_tests = pytest.importorskip("tests.test_onnx", exc_type=ImportError)
    model = make_regressor(**params).fit(X, y)
    model.save(tmp_path / "model.xboost")
    assert_same_model(load(tmp_path / "model.xboost"), model, X)
    assert_allclose(onnx_tests.create_session(model).run(None, {"X": X})[0], model.predict(X))


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    "estimator",
    [
        *(AdaBoostRegressor(algorithm=algorithm) for algorithm in ("discrete", None, ["r2"])),
        AdaBoostClassifier(algorithm="least_squares"),
    ],
)
def test_invalid_algorithm_is_rejected(estimator):
    with pytest.raises(ValueError, match="algorithm must be one of"):
        estimator.fit(X, y > 0)
