"""Discrete AdaBoost reproduces the textbook's worked examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import problems
from tests.problems import make_column
from xboost import AdaBoostClassifier, DecisionStump


def make_textbook_model(round_count):
    return AdaBoostClassifier(n_estimators=round_count, threshold="lower", max_bins=None)


def get_stump_params(model):
    return [(stump.feature, stump.threshold, stump.polarity) for stump in model.estimators_]


def test_all_fifty_rounds_match_the_record(backend):
    X, y, record = problems.load_textbook_problem()
    model = backend.fit(make_textbook_model(50), X, y)
    assert get_stump_params(model) == [
        (entry["feature"], entry["threshold"], entry["polarity"]) for entry in record["rounds"]
    ]
    assert_allclose(
        model.estimator_errors_, [entry["error"] for entry in record["rounds"]], rtol=0, atol=1e-9
    )
    assert_allclose(
        model.estimator_weights_, [entry["alpha"] for entry in record["rounds"]], rtol=0, atol=1e-9
    )
    assert backend.call(model.score, X, y) == pytest.approx(record["ensemble_accuracy"])


def test_one_stump_matches_the_first_round(backend):
    X, y, record = problems.load_textbook_problem()
    first, stump = record["rounds"][0], backend.fit(DecisionStump(), X, y)
    assert (stump.feature_, stump.polarity_) == (first["feature"], first["polarity"])
    assert_array_equal(X[:, stump.feature_] <= stump.threshold_, X[:, stump.feature_] <= first["threshold"])
    assert stump.error_ == pytest.approx(first["error"])
    assert backend.call(stump.score, X, y) == pytest.approx(record["stump_accuracy"])


@pytest.mark.parametrize(("error", "alpha"), [(0.4, 0.2027), (0.3, 0.4236), (0.21, 0.6625)])
def test_alpha_is_half_the_log_odds_of_a_correct_prediction(backend, error, alpha):
    model = backend.fit(make_textbook_model(1), make_column(0, 0), [1, -1], [1 - error, error])
    assert_allclose(model.estimator_errors_, [error])
    assert_allclose(model.estimator_weights_, [alpha], atol=5e-5)


def test_error_of_one_half_adds_no_stump(backend):
    model = backend.fit(make_textbook_model(5), make_column(0, 0), [1, -1])
    assert (model.n_estimators_, model.stop_reason_) == (0, "no_edge")


def test_misclassified_rows_have_half_of_the_weight_after_a_round(backend):
    X, y = make_column(0, 0, 0, 0, 0), np.array([1, -1, 1, -1, 1])
    model = backend.fit(make_textbook_model(1), X, y)
    assert_allclose(
        backend.call_staged(model.staged_sample_weights, X, y), [[1 / 6, 1 / 4, 1 / 6, 1 / 4, 1 / 6]]
    )


def test_error_is_the_weight_of_the_misclassified_rows(backend):
    weight = [0.10, 0.15, 0.20, 0.25, 0.15, 0.15]
    stump = backend.fit(DecisionStump(), np.zeros((6, 1)), [1, -1, -1, 1, 1, 1], weight)
    assert stump.error_ == pytest.approx(0.35)


def test_score_is_the_sum_of_alpha_times_vote(backend):
    X, y, _ = problems.load_textbook_problem()
    model = backend.fit(make_textbook_model(4), X, y)
    votes = np.array([backend.call(stump.predict, X) for stump in model.estimators_])
    assert_array_equal(
        votes,
        [
            np.where(X[:, feature] <= threshold, -sign, sign)
            for feature, threshold, sign in get_stump_params(model)
        ],
    )
    assert_allclose(backend.call(model.decision_function, X), model.estimator_weights_ @ votes)
    assert_array_equal(backend.call(model.predict, X), np.sign(model.estimator_weights_ @ votes))


def test_perfect_stump_is_kept_and_stops_the_fit(backend):
    model = backend.fit(make_textbook_model(10), make_column(1, 2, 3, 4, 5), [1, 1, -1, -1, -1])
    assert get_stump_params(model) == [(0, 2, -1)]
    assert_allclose(model.estimator_weights_, [11.5129], atol=5e-5)
    assert model.stop_reason_ == "perfect"


def test_three_stumps_fit_an_interval(backend):
    X, y = make_column(0.1, 0.3, 0.5, 0.7, 0.9), [1, 1, -1, -1, 1]
    model = backend.fit(make_textbook_model(3), X, y)
    assert get_stump_params(model) == [(0, 0.3, -1), (0, 0.7, 1), (0, 0.9, -1)]
    assert_allclose(model.estimator_errors_, [1 / 5, 1 / 4, 1 / 6])
    assert_array_equal(backend.call(model.predict, X), y)


def test_midpoint_thresholds_lie_between_values_and_the_intercept_at_infinity(backend):
    model = backend.fit(
        AdaBoostClassifier(n_estimators=3), make_column(0.1, 0.3, 0.5, 0.7, 0.9), [1, 1, -1, -1, 1]
    )
    assert_allclose([stump.threshold for stump in model.estimators_], [0.4, 0.8, np.inf])


def test_ties_go_to_the_lowest_feature_then_the_lowest_threshold(backend):
    x = np.arange(4.0)
    model = backend.fit(make_textbook_model(1), np.column_stack([x + 10, x]), [-1, 1, -1, 1])
    assert get_stump_params(model) == [(0, 10, 1)]


@pytest.mark.parametrize(("margin", "threshold"), [(1e-11, 0), (1e-8, 2)])
def test_only_a_margin_above_the_tolerance_breaks_a_tie(backend, margin, threshold):
    model = backend.fit(
        make_textbook_model(1), make_column(0, 1, 2, 3), [-1, 1, -1, 1], [1, 1, 1 + margin, 1]
    )
    assert get_stump_params(model) == [(0, threshold, 1)]
