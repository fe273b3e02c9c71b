"""Predicting and scoring with a batch, routing by group, and input validation in `fit_many`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

ESTIMATOR = AdaBoostClassifier(n_estimators=4)
METHODS = ["predict", "predict_proba", "decision_function"]
X, y = problems.make_classification(rows=90)
Y = np.stack([y, 1 - y, (X[:, 1] * X[:, 2] > 0).astype(np.int64)])
GROUPS = np.random.default_rng(0).permutation(np.repeat(["north", "south", "tiny"], [45, 41, 4]))


@pytest.fixture(scope="module")
def batch(backend):
    return fit_many(ESTIMATOR, backend.to_device(X), Y, params=[{}, {"max_depth": 2}, {"algorithm": "logit"}])


@pytest.fixture(scope="module")
def grouped_batch(backend):
    return fit_many(ESTIMATOR, backend.to_device(X), y, groups=GROUPS)


def test_batch_is_a_sequence_of_fitted_estimators(batch):
    assert len(batch) == len(list(batch)) == 3
    assert_same_model(batch[-1], batch[2], X)
    assert [model.max_depth for model in batch[1:]] == [2, 1]
    for index in 3, -4:
        with pytest.raises(IndexError, match=f"index {index} .* 3 models"):
            batch[index]
    assert not hasattr(ESTIMATOR, "classes_")


@pytest.mark.parametrize("name", METHODS)
def test_results_have_a_leading_model_axis(backend, batch, name):
    method = getattr(batch, name)
    assert backend.is_native_array(method(backend.to_device(X)))
    assert_allclose(backend.call(method, X), [getattr(model, name)(X) for model in batch], atol=1e-12)
    per_model_X = X.reshape(3, 30, 3)
    assert_allclose(
        backend.call(method, per_model_X),
        [getattr(model, name)(model_X) for model, model_X in zip(batch, per_model_X)],
        atol=1e-12,
    )


def test_per_model_tables_can_differ_in_length(backend, batch):
    tables = [X[:5], X[5:50], X[50:]]
    results = batch.predict_proba([backend.to_device(table) for table in tables])
    for model, table, result in zip(batch, tables, results, strict=True):
        assert_allclose(backend.to_numpy(result), model.predict_proba(table), atol=1e-12)


@pytest.mark.parametrize("scoring", [None, "balanced_accuracy", "neg_log_loss", "roc_auc"])
def test_score_takes_labels_and_weights_for_each_model(backend, batch, scoring):
    test_masks, scorer = np.arange(90) % 3 == np.arange(3)[:, None], get_scorer(scoring or "accuracy")
    expected = [scorer(model, X[mask], labels[mask]) for model, labels, mask in zip(batch, Y, test_masks)]
    assert_allclose(backend.call(batch.score, X, Y, sample_weight=test_masks, scoring=scoring), expected)
    assert_allclose(
        backend.call(batch.score, X, y, scoring=scoring), [scorer(model, X, y) for model in batch]
    )


def test_regressor_batch_predicts_and_scores(backend):
    targets = np.stack([problems.make_regression(rows=90)[1], X[:, 1] ** 2])
    models = fit_many(AdaBoostRegressor(n_estimators=3), backend.to_device(X), targets)
    assert_allclose(backend.call(models.predict, X), [model.predict(X) for model in models])
    assert_allclose(
        backend.call(models.score, X, targets),
        [model.score(X, target) for model, target in zip(models, targets)],
    )


def test_probabilities_align_to_the_union_of_the_classes(backend):
    labels = np.stack([2 * y, y + 1, np.full(90, 3)])
    models = fit_many(ESTIMATOR, backend.to_device(X), labels)
    assert_array_equal(models.classes_, [0, 1, 2, 3])
    expected = np.zeros((3, 90, 4))
    for aligned, model in zip(expected, models):
        aligned[:, model.classes_] = model.predict_proba(X)
    assert_allclose(backend.call(models.predict_proba, X), expected)
    assert_array_equal(backend.call(models.predict, X), expected.argmax(axis=2))


def test_pickle_round_trip_preserves_predictions(batch):
    assert_array_equal(pickle.loads(pickle.dumps(batch)).predict_proba(X), batch.predict_proba(X))


@pytest.mark.numpy_only
def test_target_frame_sets_the_keys_and_the_prediction_columns():
    frame = pd.DataFrame(Y.T, columns=["rain", "sun", "wind"])
    models = fit_many(ESTIMATOR, X, frame)
    assert list(models.keys_) == ["rain", "sun", "wind"]
    assert_same_model(models.named["wind"], clone(ESTIMATOR).fit(X, Y[2]), X)
    predicted = models.predict(X)
    assert list(predicted.columns) == ["rain", "sun", "wind"]
    assert_array_equal(predicted["sun"], models[1].predict(X))
    assert_allclose(models.score(X, frame), [model.score(X, labels) for model, labels in zip(models, Y)])


@pytest.mark.parametrize("name", METHODS)
def test_each_row_is_predicted_by_the_model_of_its_group(backend, grouped_batch, name):
    row_groups = np.where(np.arange(90) % 3 == 0, "south", "north")
    result = backend.call(getattr(grouped_batch, name), X, groups=row_groups)
    for key in "north", "south":
        assert_allclose(
            result[row_groups == key],
            getattr(grouped_batch.named[key], name)(X[row_groups == key]),
            atol=1e-12,
        )


def test_each_model_is_scored_on_the_rows_of_its_group(backend, grouped_batch):
    expected = [
        grouped_batch.named[key].score(X[key == GROUPS], y[key == GROUPS]) for key in grouped_batch.keys_
    ]
    assert_allclose(backend.call(grouped_batch.score, X, y, groups=GROUPS), expected)


def test_groups_are_rejected_by_an_ungrouped_batch(backend, batch):
    with pytest.raises(ValueError, match="fitted without groups"):
        backend.call(batch.predict, X, groups=GROUPS)


def test_unknown_group_error_names_the_key(backend, grouped_batch):
    with pytest.raises(ValueError, match="west"):
        backend.call(grouped_batch.predict, X[:2], groups=["north", "west"])
    with pytest.raises(KeyError, match="west"):
        grouped_batch.named["west"]


def test_small_unseen_and_missing_groups_fall_back_to_the_pooled_model(backend):
    groups = GROUPS.astype(object)
    groups[np.flatnonzero(GROUPS == "north")[:3]] = None
    models = fit_many(ESTIMATOR, backend.to_device(X), y, groups=groups, fallback="pooled", min_group_size=5)
    pooled = clone(ESTIMATOR).fit(X, y)
    south = clone(ESTIMATOR).fit(X[GROUPS == "south"], y[GROUPS == "south"])
    for key, model in ("tiny", pooled), ("west", pooled), (None, pooled), ("south", south):
        assert_allclose(backend.call(models.predict_proba, X, groups=[key] * 90), model.predict_proba(X))


def copy_with_value(array, index, value):
    array = np.array(array, dtype=float)
    array[index] = value
    return array


INVALID_ARGUMENTS = {
    "targets in columns": ({"y": Y.T}, r"y\.T"),
    "short targets": ({"y": Y[:, :77]}, "77"),
    "too few weight sets": ({"y": Y, "sample_weight": np.ones((2, 90))}, "sample_weight"),
    "too few params": ({"y": Y, "params": [{}, {}]}, "params"),
    "short groups": ({"groups": GROUPS[:77]}, "groups"),
    "one model's missing label": ({"y": copy_with_value(Y, (2, 50), np.nan)}, "model 2"),
    "one model's continuous labels": ({"y": copy_with_value(Y, 1, X[:, 0])}, "model 1"),
    "one model's negative weight": (
        {"sample_weight": copy_with_value(np.ones((3, 90)), (1, 50), -1)},
        "model 1",
    ),
    "one model's zero weights": ({"sample_weight": copy_with_value(np.ones((3, 90)), 2, 0)}, "model 2"),
    "one model's invalid param": (
        {"params": [{}, {"learning_rate": -1}]},
        "(?=.*model 1)(?=.*learning_rate)",
    ),
    "a shared param": ({"params": [{"categorical_features": [0]}]}, "categorical_features"),
    "an unknown param": ({"params": [{"depth": 2}]}, "depth"),
    "one group's zero weights": ({"groups": GROUPS, "sample_weight": 1.0 * (GROUPS != "south")}, "south"),
    "a small group": ({"groups": GROUPS, "min_group_size": 5}, "tiny"),
    "a missing group": ({"groups": copy_with_value(np.arange(90) % 2, 4, np.nan)}, "missing"),
    "an unknown fallback": ({"groups": GROUPS, "fallback": "nearest"}, "fallback"),
}


@pytest.mark.parametrize("case_name", INVALID_ARGUMENTS)
def test_invalid_input_error_names_the_argument_or_the_model(backend, case_name):
    arguments, pattern = INVALID_ARGUMENTS[case_name]
    arguments = {"y": y} | arguments
    with pytest.raises(ValueError, match=f"(?is){pattern}"):
        fit_many(ESTIMATOR, backend.to_device(X), arguments.pop("y"), **arguments)


def test_label_length_mismatch_error_names_the_model(backend):
    with pytest.raises(ValueError, match=r"(?i)model 1"):
        fit_many(ESTIMATOR, [backend.to_device(X[:40]), backend.to_device(X[40:])], [y[:40], y[45:]])


def test_predict_rejects_the_wrong_number_of_tables(backend, batch):
    with pytest.raises(ValueError, match=r"(?s)(?=.*\b2\b)(?=.*\b3\b)"):
        backend.call(batch.predict, X.reshape(2, 45, 3))
