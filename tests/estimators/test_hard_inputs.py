"""Edge cases that have caused bugs in other boosting libraries."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS, make_column
from xboost import AdaBoostClassifier

parametrize_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


@parametrize_algorithm
def test_large_learning_rate_does_not_overflow(backend, algorithm):
    X, y = load_iris(return_X_y=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        model = backend.fit(AdaBoostClassifier(algorithm=algorithm, learning_rate=23, n_estimators=30), X, y)
        assert np.isfinite(backend.call(model.decision_function, X)).all()
        assert_allclose(backend.call(model.predict_proba, X).sum(axis=1), 1)


@pytest.mark.numpy_only
def test_ten_thousand_rounds_on_separable_data_stay_finite():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X.sum(axis=1) > 0
    model = AdaBoostClassifier(n_estimators=10_000).fit(X, y)
    assert (model.n_estimators_, model.score(X, y)) == (10_000, 1)
    for values in model.estimator_weights_, model.predict_proba(X), model.feature_importances_:
        assert np.isfinite(values).all()


@parametrize_algorithm
def test_perfect_first_stump_stops_training(backend, algorithm):
    X, y = make_column(1, 2, 3, 4), [0, 0, 1, 1]
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm), X, y)
    assert (model.n_estimators_, model.stop_reason_) == (1, "perfect")
    assert_array_equal(backend.call(pickle.loads(pickle.dumps(model)).predict, X), y)


@parametrize_algorithm
def test_xor_has_no_edge_and_probabilities_of_one_half(backend, algorithm):
    X, y = problems.XOR
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm), X, y)
    assert (model.n_estimators_, model.stop_reason_) == (0, "no_edge")
    assert_array_equal(backend.call(model.predict_proba, X), np.full((4, 2), 0.5))
    assert_array_equal(backend.call(model.predict, X), [0, 0, 0, 0])
    assert_array_equal(backend.call(model.margins, X, y), [0, 0, 0, 0])


@parametrize_algorithm
def test_single_class_is_predicted_with_probability_one(backend, algorithm):
    X, y = make_column(1, 2, 3), [7, 7, 7]
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm), X, y)
    assert (model.n_estimators_, model.stop_reason_) == (0, "one_class")
    assert_array_equal(backend.call(model.predict, X), y)
    assert_array_equal(backend.call(model.predict_proba, X), np.ones((3, 1)))
    assert (backend.call_staged(model.staged_predict, X) == 7).all()
    assert (backend.call_staged(model.staged_predict_proba, X) == 1).all()
    assert (backend.call_staged(model.staged_score, X, y) == 1).all()
    assert np.isfinite(backend.call_staged(model.staged_decision_function, X)).all()
    assert np.isfinite(backend.call_staged(model.staged_sample_weights, X, y)).all()


@pytest.mark.numpy_only
@parametrize_algorithm
def test_ten_separable_classes_get_consistent_and_confident_probabilities(algorithm):
    y = np.arange(200) % 10
    X = 10 * np.eye(10)[y] + np.random.default_rng(0).normal(size=(200, 10))
    depth = 3 if algorithm == "samme" else 1  # A SAMME stump predicts at most two classes.
    model = AdaBoostClassifier(algorithm=algorithm, n_estimators=100, max_depth=depth).fit(X, y)
    proba = model.predict_proba(X)
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert_allclose(proba.sum(axis=1), 1)
    assert proba.min() >= 0 and proba.max() > 0.9


def test_zero_weight_sample_does_not_affect_the_threshold(backend):
    model = backend.fit(AdaBoostClassifier(), make_column(0, 1, 2, 9, 10), [0, 0, 1, 1, 1], [1, 1, 0, 1, 1])
    assert [stump.threshold for stump in model.estimators_] == [5]


@pytest.mark.parametrize(
    ("sample_weight", "pattern"),
    [
        ([1, -1, 1], "negative"),
        ([1, np.inf, 1], "inf|finite"),
        ([1, np.nan, 1], "nan|missing|finite"),
        ([0, 0, 0], r"zero|\b0\b"),
    ],
)
def test_invalid_weights_are_rejected_with_the_cause(backend, sample_weight, pattern):
    with pytest.raises(ValueError, match=f"(?i){pattern}"):
        backend.fit(
            AdaBoostClassifier(),
            make_column(1, 2, 3),
            [0, 1, 1],
            backend.to_device(np.array(sample_weight, dtype=float)),
        )


@pytest.mark.parametrize(
    "x",
    [
        np.arange(4) * 1e-8,
        1.7e9 + np.arange(4),
        1_700_000_000 + np.arange(4),
        1 + np.arange(4) * 2.0**-52,
        np.array([1.0, 1.2, 1.4, 1.6]) * 1e308,
        np.array([-1.7, -1.6, 1.6, 1.7]) * 1e308,
    ],
    ids=["tiny", "timestamps", "integers", "adjacent", "huge", "far-apart"],
)
def test_adjacent_float64_values_are_separated(backend, x):
    model = backend.fit(AdaBoostClassifier(), x[:, None], [0, 0, 1, 1])
    assert x[1] <= model.estimators_[0].threshold < x[2]
    assert_array_equal(backend.call(model.predict, x[:, None]), [0, 0, 1, 1])


@pytest.mark.parametrize(("threshold", "expected_threshold"), [("midpoint", 2.5), ("lower", 2.0)])
@pytest.mark.parametrize("depth", [1, 2])
def test_value_equal_to_the_threshold_goes_left(backend, threshold, expected_threshold, depth):
    model = AdaBoostClassifier(threshold=threshold, max_depth=depth)
    backend.fit(model, make_column(1, 2, 3, 4), [-1, -1, 1, 1])
    X = make_column(expected_threshold, np.nextafter(expected_threshold, 3))
    assert_array_equal(backend.call(model.predict, X), [-1, 1])
    assert_array_equal(backend.call(model.estimators_[0].predict, X), [-1, 1])
    assert_array_equal(backend.call_staged(model.staged_predict, X), [[-1, 1]])
    assert_array_equal(np.sign(backend.call_staged(model.staged_decision_function, X)), [[-1, 1]])


@pytest.mark.parametrize("pair", [(2e38, 3e38), (1 + 2.0**-23, 1 + 2.0**-22)], ids=["huge", "adjacent"])
def test_adjacent_float32_values_get_a_finite_threshold_between_them(backend, pair):
    X = make_column(*pair).astype(np.float32)
    model = backend.fit(AdaBoostClassifier(), X, [0, 1])
    assert float(X[0, 0]) < model.estimators_[0].threshold < float(X[1, 0])
    assert_array_equal(backend.call(model.predict, X), [0, 1])


@pytest.mark.numpy_only
def test_default_params_are_accurate_on_digits():
    cv_splitter = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(
        AdaBoostClassifier(n_estimators=200), *load_digits(return_X_y=True), cv=cv_splitter
    )
    assert scores.mean() > 0.9


def test_class_weight_matches_numeric_string_labels(backend):
    X, class_indices = problems.make_classification()
    y = np.array(["1", "2"])[class_indices]
    model = backend.fit(AdaBoostClassifier(n_estimators=5, class_weight={"1": 5}), X, y)
    assert_allclose(
        model.estimator_weights_,
        AdaBoostClassifier(n_estimators=5).fit(X, y, np.where(y == "1", 5, 1)).estimator_weights_,
    )
    for key in "3", 1:
        with pytest.raises(ValueError, match="class_weight"):
            backend.fit(AdaBoostClassifier(class_weight={key: 5}), X, y)


@pytest.mark.parametrize("class_count", [2, 3])
def test_balanced_class_weight_equalizes_the_weighted_totals(backend, class_count):
    (X, y), sample_weight = problems.make_classification(classes=class_count), problems.make_weights()
    model = backend.fit(AdaBoostClassifier(n_estimators=5, class_weight="balanced"), X, y, sample_weight)
    assert_same_model(
        model,
        AdaBoostClassifier(n_estimators=5).fit(X, y, sample_weight / np.bincount(y, sample_weight)[y]),
        X,
    )


@pytest.mark.numpy_only
@pytest.mark.parametrize("sign", [1, -1])
def test_default_bins_resolve_a_rare_tail(sign):
    X = np.random.default_rng(0).normal(size=(200_000, 3))
    y = sign * X[:, 1] >= np.sort(sign * X[:, 1])[-100]
    assert f1_score(y, AdaBoostClassifier().fit(X, y).predict(X)) >= 0.8


@parametrize_algorithm
@pytest.mark.parametrize(("y", "majority"), [([0, 0, 0, 1], 1), ([0, 0, 1, 2], 2), ([1, 1, 1, 0], 0)])
def test_constant_columns_predict_the_weighted_majority(backend, algorithm, y, majority):
    X = np.ones((4, 2))
    model = backend.fit(AdaBoostClassifier(algorithm=algorithm, n_estimators=5), X, y, [1, 1, 1, 5])
    assert_array_equal(backend.call(model.predict, np.array([[1.0, 1.0], [9.0, np.nan]])), [majority] * 2)
    assert_array_equal(model.feature_importances_, [0, 0])


@pytest.mark.parametrize("feature_count", [2, 7])
def test_feature_count_mismatch_error_names_both_counts(backend, feature_count):
    model = backend.fit(AdaBoostClassifier(n_estimators=2), *problems.make_classification())
    with pytest.raises(ValueError, match=rf"(?s)(?=.*\b{feature_count}\b)(?=.*\b3\b)"):
        backend.call(model.predict, np.zeros((5, feature_count)))
