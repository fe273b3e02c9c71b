"""Prediction on Dask collections."""

import dask.array as da
import numpy as np
import pytest

from tests import problems
from tests.dask_cluster.partitioning import make_mixed_frame, scatter_partitions
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

pytestmark = pytest.mark.numpy_only

METHODS = ["predict", "predict_proba", "predict_log_proba", "decision_function"]


def fail_if_computed(block):
    raise AssertionError("A partition was computed.")


@pytest.mark.parametrize("class_count", [2, 3])
def test_predictions_keep_the_chunks_of_an_array(client, class_count):
    X, y = problems.make_classification(classes=class_count)
    model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    for method in METHODS:
        actual, expected = (
            getattr(model, method)(da.from_array(X, ((30, 0, 50), 2))),
            getattr(model, method)(X),
        )
        assert (actual.chunks[0], actual.shape, actual.dtype) == ((30, 0, 50), expected.shape, expected.dtype)
        np.testing.assert_allclose(actual.compute(), expected)


def test_predictions_keep_the_partitions_of_a_frame(client):
    X = make_mixed_frame()
    y = X.pop("kind")
    model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    actual = model.predict(scatter_partitions(client, X[X.columns[::-1]], (0, 500, 400)).persist())
    assert actual.npartitions == 3
    np.testing.assert_array_equal(actual.compute(), model.predict(X))


def test_predictions_are_lazy_and_unaffected_by_refit():
    X, y = problems.make_regression()
    model, chunked = AdaBoostRegressor(n_estimators=5).fit(X, y), da.from_array(X, 30)
    model.predict(chunked.map_blocks(fail_if_computed, meta=X[:0]))
    actual, expected = model.predict(chunked), model.predict(X)
    model.fit(X, -y)
    np.testing.assert_allclose(actual.compute(), expected)


@pytest.mark.parametrize("method", ["staged_predict", "staged_predict_proba", "shap_values"])
def test_other_methods_reject_a_collection_without_computing_it(method):
    X, y = problems.make_classification()
    model = AdaBoostClassifier(n_estimators=2).fit(X, y)
    with pytest.raises(TypeError, match="X is a Dask collection"):
        getattr(model, method)(da.from_array(X).map_blocks(fail_if_computed, meta=X[:0]))


def test_score_matches_local_score():
    X, target = problems.make_regression()
    chunked, weight = da.from_array(X, ((30, 0, 50), 3)), problems.make_weights()
    for model, y in (AdaBoostRegressor(), target), (AdaBoostClassifier(), np.where(target > 0, "a", "b")):
        model.set_params(n_estimators=3).fit(X[:40], y[:40])
        assert model.score(chunked, y, weight) == pytest.approx(model.score(X, y, weight))


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_batch_predicts_lazily_with_and_without_groups(method):
    X, y = problems.make_classification(classes=3)
    groups = np.arange(80) % 4
    models = fit_many(AdaBoostClassifier(n_estimators=3), X, y, groups=groups)
    for group_keys in (None, groups):
        actual = getattr(models, method)(da.from_array(X, ((30, 0, 50), 3)), groups=group_keys)
        np.testing.assert_allclose(actual.compute(), getattr(models, method)(X, groups=group_keys))
