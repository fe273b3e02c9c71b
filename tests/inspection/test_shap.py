"""Compare SHAP values with their definition, by enumerating all feature coalitions on small problems."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor


def compute_expected_value(tree, row, coalition, node=0):
    """Route `row` on the features in `coalition`, and average over other splits by training weight."""
    feature, left = tree.feature[node], tree.left[node]
    if feature < 0:
        return tree.value[node]
    if feature not in coalition:
        children = (left, left + 1)
        return (
            sum(tree.share[child] * compute_expected_value(tree, row, coalition, child) for child in children)
            / tree.share[node]
        )
    if np.isnan(row[feature]) or np.isnan(tree.threshold[node]):
        goes_left = tree.missing_left[node] != (row[feature] in tree.get_categories(node))
    else:
        goes_left = row[feature] <= tree.threshold[node]
    return compute_expected_value(tree, row, coalition, left + (not goes_left))


def compute_brute_force_shap(model, row, background):
    def evaluate_coalition(coalition):
        if background is not None:
            hybrid_rows = np.where(np.isin(np.arange(len(row)), coalition), row, background)
            return model.decision_function(hybrid_rows).mean(axis=0)
        trees = model._model.trees
        return sum(
            compute_expected_value(trees.slice_rounds(index, index + 1), row, coalition)
            for index in range(len(trees))
        ).squeeze()

    feature_count = len(row)
    coalition_values = {
        subset: evaluate_coalition(subset)
        for size in range(feature_count + 1)
        for subset in itertools.combinations(range(feature_count), size)
    }
    values = [
        sum(
            (coalition_values[tuple(sorted((*subset, j)))] - coalition_values[subset])
            / (feature_count * math.comb(feature_count - 1, len(subset)))
            for subset in coalition_values
            if j not in subset
        )
        for j in range(feature_count)
    ]
    return np.array(values), coalition_values[()]


def compute_shap(backend, model, X, background=None):
    values, base = model.shap_values(
        backend.to_device(X), None if background is None else backend.to_device(background)
    )
    assert backend.is_native_array(values) and backend.is_native_array(base)
    return backend.to_numpy(values), backend.to_numpy(base)


def make_mixed_data(classes, rows=240):
    """Return five features with missing values, of which the first is categorical, and labels."""
    X, y = problems.make_classification(1, rows, 5, classes, missing=0.1)
    X[:, 0] = np.array([2, 0, 3, 1, np.nan])[np.digitize(X[:, 0], [-0.7, 0, 0.7]) + np.isnan(X[:, 0])]
    return X, y


@pytest.mark.parametrize("interventional", [False, True])
@pytest.mark.parametrize(("depth", "classes"), [(1, 2), (1, 3), (3, 2), (2, 3), (7, 2), (6, 3)])
def test_values_match_brute_force_shapley_values(backend, depth, classes, interventional):
    X, y = make_mixed_data(classes)
    model = AdaBoostClassifier(n_estimators=5, max_depth=depth, algorithm="real", categorical_features=[0])
    backend.fit(model, X, y, problems.make_weights(rows=len(y)))
    background = X[100:130] if interventional else None
    values, base = compute_shap(backend, model, X[:20], background)
    for row in range(0, 20, 4):
        expected, mean = compute_brute_force_shap(model, X[row], background)
        np.testing.assert_allclose(values[row], expected, atol=1e-11)
        np.testing.assert_allclose(base[row], mean, atol=1e-11)
        np.testing.assert_allclose(
            compute_shap(backend, model, X[[row]], background)[0][0], expected, atol=1e-11
        )


@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
@pytest.mark.parametrize(("depth", "classes"), [(1, 2), (1, 4), (3, 2), (4, 3)])
def test_values_and_base_sum_to_score(backend, algorithm, depth, classes):
    X, y = make_mixed_data(classes, rows=600)
    model = AdaBoostClassifier(
        n_estimators=30, max_depth=depth, algorithm=algorithm, categorical_features=[0]
    )
    backend.fit(model, X, y)
    X = np.vstack([X, np.full(5, np.inf), np.full(5, -np.inf), np.full(5, np.nan), np.full(5, 77)])
    score = model.decision_function(X)
    for background in (None, X[:9]):
        values, base = compute_shap(backend, model, X, background)
        assert values.shape == (*X.shape, *score.shape[1:]) and base.shape == score.shape
        np.testing.assert_allclose(base + values.sum(axis=1), score, rtol=0, atol=1e-9)


@pytest.mark.numpy_only
def test_deep_tree_values_sum_to_score():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12_000, 40)), rng.integers(2, size=12_000)
    model = AdaBoostClassifier(n_estimators=2, max_depth=30, algorithm="gentle").fit(X, y)
    assert np.diff(model._model.trees.roots).max() > 1000
    for background in (None, X[-5:]):
        values, base = model.shap_values(X[:50], background)
        np.testing.assert_allclose(base + values.sum(axis=1), model.decision_function(X[:50]), atol=1e-9)


@pytest.mark.numpy_only
def test_tree_group_size_does_not_change_values(monkeypatch):
    X, y = make_mixed_data(3)
    model = AdaBoostClassifier(n_estimators=9, max_depth=3).fit(X, y)
    expected = model.shap_values(X, X[:20])[0]
    monkeypatch.setattr("xboost._backends.cpu.shap._MAX_GROUP_ELEMENTS", 1)
    np.testing.assert_allclose(model.shap_values(X, X[:20])[0], expected, atol=1e-12)


def test_constant_stump_has_zero_values(backend):
    X, y = np.ones((10, 2)), np.arange(10) < 7
    model = backend.fit(AdaBoostClassifier(), X, y)
    values, base = compute_shap(backend, model, X)
    np.testing.assert_allclose(values, 0, atol=1e-15)
    np.testing.assert_allclose(base, model.decision_function(X))


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], problems.XOR[1]])
def test_model_without_trees_has_zero_values_and_base(backend, labels):
    X = problems.XOR[0]
    values, base = compute_shap(backend, backend.fit(AdaBoostClassifier(), X, np.array(labels)), X, X)
    assert values.shape == (4, 2) and not values.any() and not base.any()


@pytest.mark.numpy_only
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.coo_matrix, np.int8, np.float16])
def test_dtype_and_sparse_format_do_not_change_values(convert):
    X, y = problems.make_classification(features=12, levels=4)
    model = AdaBoostClassifier(n_estimators=4, max_depth=2).fit(X, y)
    np.testing.assert_array_equal(model.shap_values(convert(X))[0], model.shap_values(X)[0])
    np.testing.assert_array_equal(model.shap_values(X, convert(X[:9]))[0], model.shap_values(X, X[:9])[0])


@pytest.mark.numpy_only
def test_thread_count_does_not_change_values():
    X, y = problems.make_classification(rows=3000, features=6)
    model = AdaBoostClassifier(n_estimators=30, max_depth=4).fit(X, y)
    serial_values, parallel_values = (model.set_params(n_jobs=n_jobs).shap_values(X)[0] for n_jobs in (1, 3))
    np.testing.assert_array_equal(serial_values, parallel_values)


def test_regressor_is_rejected(backend):
    X, y = problems.make_regression()
    with pytest.raises(TypeError, match="weighted median"):
        backend.fit(AdaBoostRegressor(n_estimators=2), X, y).shap_values(backend.to_device(X))


@pytest.mark.numpy_only
@pytest.mark.parametrize("classes", [2, 3])
def test_shap_plots_show_values_and_score(classes):
    import matplotlib.pyplot as plt
    import shap

    plt.switch_backend("agg")
    X, y = problems.make_classification(classes=classes)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    explanation = shap.Explanation(*model.shap_values(X), data=X.to_numpy(), feature_names=list(X))
    score = model.decision_function(X)
    if classes > 2:
        explanation, score = explanation[:, :, 1], score[:, 1]
    try:
        shap.plots.waterfall(explanation[0], show=False)
        labels = [label.get_text() for ax in plt.gcf().axes for label in ax.get_xticklabels()]
        # The waterfall labels the base value, and its sum with the values, to three decimals.
        numbers = re.findall(r"= (-?[\d.]+)", " ".join(labels).replace("\N{MINUS SIGN}", "-"))
        np.testing.assert_allclose(
            np.array(numbers, float), [explanation.base_values[0], score[0]], atol=1e-3
        )
        plt.close("all")
        ax = shap.plots.beeswarm(explanation, show=False)
        names = [label.get_text() for label in ax.get_yticklabels()]
        assert sorted(names) == list(X)
        points = np.vstack([collection.get_offsets() for collection in ax.collections])
        for position, name in enumerate(names):
            actual = np.sort(points[np.round(points[:, 1]) == position, 0])
            np.testing.assert_allclose(actual, np.sort(explanation[:, name].values))
    finally:
        plt.close("all")


@pytest.mark.numpy_only
def test_kernel_explainer_matches_model_fitted_on_frame():
    shap, pd = pytest.importorskip("shap"), pytest.importorskip("pandas")
    X, y = problems.make_classification(rows=40)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = AdaBoostClassifier(n_estimators=5).fit(frame, y)
    actual = shap.KernelExplainer(model.decision_function, frame).shap_values(frame[:2], silent=True)
    np.testing.assert_allclose(actual, model.shap_values(frame[:2], background=frame)[0], atol=1e-9)
    assert model.feature_names_in_.tolist() == list("abc")
