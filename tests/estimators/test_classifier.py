"""The methods and attributes of a fitted classifier."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score

from tests import oracles, problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS, make_column
from xboost import AdaBoostClassifier

ROUND_COUNT = 5
MODEL_CONFIGS = [(algorithm, class_count, 1) for algorithm in ALGORITHMS for class_count in (2, 3)]
MODEL_CONFIGS += [("discrete", 2, 2), ("gentle", 3, 2)]


@pytest.fixture(
    scope="module", params=MODEL_CONFIGS, ids=lambda config: "{}-{}-classes-depth-{}".format(*config)
)
def fitted_problem(request, backend):
    algorithm, class_count, depth = request.param
    X, y = problems.make_classification(classes=class_count, missing=0.05)
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=ROUND_COUNT, max_depth=depth)
    return backend.fit(model, X, y), X, y


def test_fitted_attributes_have_the_expected_values_and_types(fitted_problem):
    model, _, y = fitted_problem
    assert (model.n_features_in_, model.n_classes_) == (3, y.max() + 1)
    assert (model.n_estimators_, len(model.estimators_), model.stop_reason_) == (
        ROUND_COUNT,
        ROUND_COUNT,
        "n_estimators",
    )
    assert not hasattr(model, "feature_names_in_")
    assert model.estimator_weights_.shape == model.estimator_errors_.shape == (ROUND_COUNT,)
    for name in "classes_", "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert type(getattr(model, name)) is np.ndarray


def test_scores_probabilities_and_labels_agree(backend, fitted_problem):
    model, X, _ = fitted_problem
    scores, proba = backend.call(model.decision_function, X), backend.call(model.predict_proba, X)
    assert scores.shape == ((len(X),) if model.n_classes_ == 2 else (len(X), 3))
    assert_allclose(proba, oracles.compute_probabilities(scores, model.algorithm), atol=1e-12)
    assert_allclose(backend.call(model.predict_log_proba, X), np.log(proba), atol=1e-12)
    assert_array_equal(backend.call(model.predict, X), proba.argmax(axis=1))


def test_results_use_the_array_library_of_the_input(backend, fitted_problem):
    model, X, y = fitted_problem
    for method in model.predict, model.predict_proba, model.predict_log_proba, model.decision_function:
        assert backend.is_native_array(method(backend.to_device(X)))
        assert type(method(X)) is type(method(X.tolist())) is np.ndarray
        assert_allclose(backend.call(method, X), method(X), atol=1e-12)
    assert backend.is_native_array(model.margins(backend.to_device(X), backend.to_device(y)))
    assert backend.is_native_array(next(iter(model.staged_predict_proba(backend.to_device(X)))))


def test_single_sample_prediction_matches_batch_prediction(backend, fitted_problem):
    model, X, _ = fitted_problem
    single_results = [backend.call(model.predict_proba, row[None])[0] for row in X[:4]]
    assert_allclose(single_results, backend.call(model.predict_proba, X)[:4], atol=1e-12)


@pytest.mark.numpy_only
def test_large_input_prediction_matches_small_input_prediction(fitted_problem):
    model, X, _ = fitted_problem
    actual = model.predict_proba(np.tile(X, (1000, 1)))
    assert_allclose(actual, np.tile(model.predict_proba(X), (1000, 1)), atol=1e-12)


@pytest.mark.parametrize("name", ["predict", "predict_proba", "decision_function"])
def test_each_stage_matches_the_truncated_model(backend, fitted_problem, name):
    model, X, _ = fitted_problem
    expected = [getattr(model.truncated(round_count), name)(X) for round_count in range(1, ROUND_COUNT + 1)]
    assert_allclose(backend.call_staged(getattr(model, f"staged_{name}"), X), expected, atol=1e-12)


def test_score_and_staged_score_are_weighted_accuracy(backend, fitted_problem):
    (model, X, y), sample_weight = fitted_problem, problems.make_weights()
    expected = [accuracy_score(y, stage, sample_weight=sample_weight) for stage in model.staged_predict(X)]
    assert_allclose(backend.call_staged(model.staged_score, X, y, sample_weight=sample_weight), expected)
    assert backend.call(
        model.score, X, backend.to_device(y), backend.to_device(sample_weight)
    ) == pytest.approx(expected[-1])


def test_truncated_matches_a_shorter_fit_and_preserves_the_original(fitted_problem):
    model, X, y = fitted_problem
    original_scores = model.decision_function(X)
    truncated, refitted = model.truncated(2), clone(model).set_params(n_estimators=2).fit(X, y)
    assert_same_model(truncated, refitted, X)
    assert_allclose(truncated.feature_importances_, refitted.feature_importances_)
    assert model.n_estimators_ == ROUND_COUNT
    assert_array_equal(model.decision_function(X), original_scores)


@pytest.mark.numpy_only
def test_truncated_rejects_a_negative_round_count():
    with pytest.raises(ValueError, match="-1"):
        AdaBoostClassifier(n_estimators=3).fit(*problems.make_classification()).truncated(-1)


def test_margins_are_bounded_and_positive_for_correct_predictions(backend, fitted_problem):
    model, X, y = fitted_problem
    margins = backend.call(model.margins, X, y)
    assert margins.shape == y.shape
    assert np.abs(margins).max() <= 1 + 1e-12
    is_nonzero = np.abs(margins) > 1e-9
    assert is_nonzero.mean() > 0.5
    assert_array_equal((margins > 0)[is_nonzero], (model.predict(X) == y)[is_nonzero])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_binary_margins_are_normalized_by_the_maximum_outputs(backend, algorithm):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, n_estimators=ROUND_COUNT), X, y)
    scores = backend.call_staged(model.staged_decision_function, X)
    max_outputs = np.abs(np.diff(scores, axis=0, prepend=0)).max(axis=1)
    assert_allclose(
        backend.call(model.margins, X, y), (2 * y - 1) * scores[-1] / max_outputs.sum(), atol=1e-12
    )


def test_staged_sample_weights_match_the_training_weights(backend, fitted_problem):
    model, X, y = fitted_problem
    sample_weight = problems.make_weights()
    params = {"algorithm": model.algorithm, "max_depth": model.max_depth, "n_estimators": ROUND_COUNT}
    model = backend.fit(AdaBoostClassifier(learning_rate=0.7, **params), X, y, sample_weight)
    stages = backend.call_staged(model.staged_sample_weights, X, y, sample_weight)
    assert stages.shape == (ROUND_COUNT, len(y))
    assert_allclose(stages.sum(axis=1), 1)
    if model.algorithm != "logit":
        assert_allclose(
            stages, oracles.fit_classifier(X, y, sample_weight, learning_rate=0.7, **params).row_weights
        )


def test_staged_sample_weights_include_the_class_weights(backend):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(n_estimators=3, class_weight={1: 3}), X, y)
    expected = oracles.fit_adaboost(X, y, 1 + 2 * y, n_estimators=3)
    assert_allclose(backend.call_staged(model.staged_sample_weights, X, y), expected.row_weights)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_importances_sum_to_one_and_identify_the_informative_feature(backend, algorithm):
    X, y = problems.make_noisy_labels(share=0.05)
    X = np.column_stack([np.ones(len(y)), X[:, ::-1]])
    importances = backend.fit(
        AdaBoostClassifier(algorithm=algorithm, n_estimators=4), X, y
    ).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert (importances[0], importances.min(), importances.argmax()) == (0, 0, 3)


@pytest.mark.parametrize(
    "labels",
    [["no", "yes"], [False, True], [-1, 1], [2.0, 5.0], [2**60, 2**60 + 1], ["a", "b", "c"]],
    ids=str,
)
def test_predictions_preserve_label_values_and_dtype(backend, labels):
    X, y = problems.make_classification(classes=len(labels))
    labels = np.array(labels)
    model = backend.fit(AdaBoostClassifier(n_estimators=3), X, labels[y])
    predicted = backend.call(model.predict, X)
    assert_array_equal(model.classes_, labels)
    assert_array_equal(predicted, labels[AdaBoostClassifier(n_estimators=3).fit(X, y).predict(X)])
    assert predicted.dtype == labels.dtype


def test_labels_and_weights_can_be_backend_arrays(backend):
    (X, y), sample_weight = problems.make_classification(classes=3), problems.make_weights()
    model = backend.fit(
        AdaBoostClassifier(n_estimators=4), X, backend.to_device(y * 10), backend.to_device(sample_weight)
    )
    assert_same_model(model, AdaBoostClassifier(n_estimators=4).fit(X, y * 10, sample_weight), X)


def test_numpy_backend_accepts_input_from_any_library(backend):
    X, y = problems.make_classification()
    model = backend.fit(AdaBoostClassifier(n_estimators=4, backend="numpy"), X, y)
    assert_same_model(model, AdaBoostClassifier(n_estimators=4).fit(X, y), X)
    assert backend.is_native_array(model.predict_proba(backend.to_device(X)))


def test_class_with_zero_weight_is_excluded(backend):
    X, y = problems.make_classification(classes=3)
    model = backend.fit(AdaBoostClassifier(n_estimators=4), X, y, 1.0 * (y != 1))
    assert_array_equal(model.classes_, [0, 2])
    assert_same_model(model, AdaBoostClassifier(n_estimators=4).fit(X[y != 1], y[y != 1]), X)


def test_single_sample_fit_predicts_its_class(backend):
    model = backend.fit(AdaBoostClassifier(), make_column(1), [4])
    assert_array_equal(backend.call(model.predict, make_column(0, 2)), [4, 4])


def test_refit_discards_the_previous_model(backend):
    model = backend.fit(
        AdaBoostClassifier(n_estimators=4), *problems.make_classification(features=5, classes=3)
    )
    model.predict(np.zeros((1, 5)))
    X, y = problems.make_classification(1)
    assert_same_model(backend.fit(model, X, y), clone(model).fit(X, y), X)


@pytest.mark.numpy_only
@pytest.mark.parametrize(("class_count", "max_depth"), [(3, 1), (2, 2)])
def test_polarity_is_defined_only_for_binary_stumps(class_count, max_depth):
    X, y = problems.make_classification(classes=class_count)
    model = AdaBoostClassifier(n_estimators=1, max_depth=max_depth).fit(X, y)
    with pytest.raises(AttributeError, match="only for a binary stump"):
        _ = model.estimators_[0].polarity
