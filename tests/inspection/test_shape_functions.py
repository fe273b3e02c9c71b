"""Shape functions decompose the score of a stump model exactly."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor


@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("threshold", ["midpoint", "lower"])
def test_functions_are_centered_and_sum_to_score(backend, algorithm, classes, threshold):
    (X, y), weight = problems.make_classification(classes=classes, missing=0.15), problems.make_weights()
    model = AdaBoostClassifier(n_estimators=60, algorithm=algorithm, threshold=threshold)
    shapes = backend.fit(model, X, y, weight).shape_functions()
    X_test = np.vstack([problems.append_unseen_rows(X), np.full(3, np.inf), np.full(3, -np.inf)])
    assert backend.is_native_array(shapes[0](backend.to_device(X_test[:, 0])))
    contributions = np.array(
        [backend.call(function, column) for function, column in zip(shapes.values(), X_test.T)]
    )
    np.testing.assert_allclose(
        shapes.intercept + contributions.sum(axis=0), model.decision_function(X_test), atol=1e-9
    )
    np.testing.assert_allclose(np.average(contributions[:, : len(X)], axis=1, weights=weight), 0, atol=1e-12)


def test_stumps_with_equal_thresholds_are_merged(backend):
    X, y = problems.make_classification(levels=3)
    shapes = backend.fit(AdaBoostClassifier(n_estimators=100, algorithm="real"), X, y).shape_functions()
    assert list(shapes) == ["x0", "x1", "x2"] and shapes["x0"] is shapes[0]
    assert shapes["x0"].cuts.tolist() == [0.5, 1.5] and shapes["x0"].values.shape == (3,)


@pytest.mark.numpy_only
@pytest.mark.parametrize("classes", [2, 3])
def test_functions_accept_raw_categories_dates_and_durations(classes):
    X, y = problems.make_classification(rows=300, features=4, classes=classes, missing=0.05)
    table = pd.DataFrame(
        {
            "town": pd.cut(X[:, 0], [-9, -1, 0, 1, 9], labels=["Rome", "Bern", "Oslo", "Graz"]),
            "joined": pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.round(X[:, 1] * 50), "D"),
            "wait": pd.to_timedelta(np.round(X[:, 2] * 9), "h"),
            "size": X[:, 3],
        }
    )
    model = AdaBoostClassifier(algorithm="gentle").fit(table, y)
    shapes = model.shape_functions()
    for source in (table, pl.from_pandas(table), table.to_dict("list")):
        total = shapes.intercept + sum(function(source[name]) for name, function in shapes.items())
        np.testing.assert_allclose(total, model.decision_function(table), atol=1e-9)
    town = shapes["town"]
    assert town.categories.tolist() == ["Bern", "Graz", "Oslo", "Rome"] and town.cuts is None
    np.testing.assert_array_equal(
        [town("Oslo"), town("Lima"), town(None)], [town.values[2], *[town.missing] * 2]
    )
    assert shapes["joined"].cuts.dtype.kind == "M" and shapes["wait"].cuts.dtype.kind == "m"
    np.testing.assert_array_equal(shapes["joined"]("1999-01-01T00:00Z"), shapes["joined"].values[0])
    with pytest.raises(ValueError, match="column 'size'"):
        shapes["size"](["large"])


@pytest.mark.numpy_only
def test_high_cardinality_feature_lists_only_used_categories():
    ids = np.concatenate([np.arange(50_000), np.repeat([7, 8, 9], 100)])[:, None]
    model = AdaBoostClassifier(categorical_features=[0]).fit(ids, ids[:, 0] == 8)
    function = model.shape_functions()[0]
    assert 8 in function.categories and len(function.categories) <= 3
    assert function(8) > function(7)


@pytest.mark.parametrize("labels", [np.arange(10) < 7, np.zeros(10, int)])
def test_model_without_splits_has_only_intercept(backend, labels):
    X = np.ones((10, 2))
    model = backend.fit(AdaBoostClassifier(), X, labels)
    shapes = model.shape_functions()
    assert shapes.used == () and shapes.intercept == pytest.approx(model.decision_function(X)[0])
    assert shapes[0](5.0) == shapes[1].missing == 0 and len(shapes[0].cuts) == 0


def test_missingness_split_is_constant_for_present_values(backend):
    X = problems.make_column(1, 2, 3, np.nan)
    function = backend.fit(AdaBoostClassifier(), X, np.isnan(X[:, 0])).shape_functions()[0]
    assert function(-50.0) == function(50.0) == pytest.approx(-function.missing / 3)


def test_deep_model_with_only_stumps_is_accepted(backend):
    X = problems.make_column(1, 2, 3, 4)
    shapes = backend.fit(AdaBoostClassifier(max_depth=3), X, X[:, 0] > 2).shape_functions()
    assert shapes[0].cuts.tolist() == [2.5]


def test_deep_trees_regressor_and_unknown_feature_are_rejected(backend):
    X, y = problems.make_classification()
    with pytest.raises(ValueError, match=r"interact.*max_depth=1"):
        backend.fit(AdaBoostClassifier(n_estimators=2, max_depth=3), X, y).shape_functions()
    with pytest.raises(TypeError, match="weighted median"):
        backend.fit(AdaBoostRegressor(n_estimators=2, max_depth=1), X, y).shape_functions()
    with pytest.raises(KeyError, match="no feature 'x3'"):
        backend.fit(AdaBoostClassifier(n_estimators=2), X, y).shape_functions()["x3"]
