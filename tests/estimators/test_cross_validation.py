"""AdaBoostClassifierCV agrees with scikit-learn's cross-validation of every candidate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_val_score

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier, AdaBoostClassifierCV

PARAM_GRID = {"learning_rate": [0.3, 1.0]}


def compute_reference_cv_score(search, X, y, groups=None, **params):
    model = AdaBoostClassifier(**params | search.best_params_)
    return cross_val_score(model, X, y, cv=search.cv, scoring=search.scoring, groups=groups).mean()


@pytest.mark.parametrize(
    ("class_count", "scoring"),
    [
        (2, None),
        (3, None),
        (2, "roc_auc"),
        (3, "neg_log_loss"),
        (3, "balanced_accuracy"),
        (3, make_scorer(f1_score, average="macro")),
        (2, lambda model, X, y: -abs(float(model.score(X, y)) - 0.7)),
    ],
    ids=["accuracy-2", "accuracy-3", "roc_auc", "log_loss", "balanced", "scorer", "function"],
)
def test_best_score_equals_cross_val_score(backend, class_count, scoring):
    X, y = problems.make_classification(classes=class_count, missing=0.05)
    search = backend.fit(
        AdaBoostClassifierCV(param_grid=PARAM_GRID, cv=3, scoring=scoring, n_estimators=5), X, y
    )
    assert search.best_params_.keys() == {"learning_rate", "n_estimators"}
    assert search.best_score_ == pytest.approx(compute_reference_cv_score(search, X, y), abs=1e-9)
    assert np.max(search.cv_results_["mean_test_score"]) == pytest.approx(search.best_score_)


@pytest.mark.numpy_only
def test_best_params_equal_those_of_grid_search():
    X, y = problems.make_noisy_labels()
    grid = [{"algorithm": ["discrete", "real"]}, {"max_depth": [2], "max_bins": [8]}]
    search = AdaBoostClassifierCV(param_grid=grid, cv=3, scoring="neg_log_loss", n_estimators=6).fit(X, y)
    full_grid = [subgrid | {"n_estimators": range(1, 7)} for subgrid in grid]
    grid_search = GridSearchCV(AdaBoostClassifier(), full_grid, cv=3, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == grid_search.best_params_
    assert search.best_score_ == pytest.approx(grid_search.best_score_)


@pytest.mark.parametrize(
    "cv",
    [KFold(3, shuffle=True, random_state=0), TimeSeriesSplit(2), [(np.arange(50) // 2, np.arange(50, 80))]],
    ids=["shuffled", "time-series", "repeated-rows"],
)
def test_cv_accepts_splitters_and_index_pairs(backend, cv):
    X, y = problems.make_classification()
    search = backend.fit(AdaBoostClassifierCV(cv=cv, scoring="neg_log_loss", n_estimators=4), X, y)
    assert search.best_score_ == pytest.approx(compute_reference_cv_score(search, X, y))


def test_groups_are_passed_to_splitter(backend):
    (X, y), groups = problems.make_classification(), np.arange(80) % 7
    search = backend.fit(AdaBoostClassifierCV(cv=GroupKFold(3), n_estimators=4), X, y, groups=groups)
    assert search.best_score_ == pytest.approx(compute_reference_cv_score(search, X, y, groups))


def test_fixed_params_apply_to_every_candidate(backend):
    X, y = problems.make_classification()
    params = {"algorithm": "gentle", "max_bins": 8, "class_weight": "balanced"}
    search = AdaBoostClassifierCV(
        param_grid=PARAM_GRID, cv=3, scoring="neg_log_loss", n_estimators=4, **params
    )
    assert backend.fit(search, X, y).best_score_ == pytest.approx(
        compute_reference_cv_score(search, X, y, **params)
    )


def test_fold_that_stops_early_keeps_last_score(backend):
    X = np.random.default_rng(0).permutation(30)[:, None].astype(float)
    y = (X[:, 0] > 14).astype(np.int64)
    y[0] = 1 - y[0]
    search = backend.fit(AdaBoostClassifierCV(cv=3, scoring="neg_brier_score", n_estimators=5), X, y)
    assert search.best_score_ == pytest.approx(compute_reference_cv_score(search, X, y))


def test_best_estimator_is_refitted_on_all_rows_and_predicts(backend):
    (X, class_indices), sample_weight = problems.make_classification(classes=3), problems.make_weights()
    y = np.array(["low", "mid", "top"])[class_indices]
    search = backend.fit(
        AdaBoostClassifierCV(param_grid=PARAM_GRID, cv=3, n_estimators=4), X, y, sample_weight
    )
    expected = AdaBoostClassifier(**search.best_params_).fit(X, y, sample_weight)
    assert_same_model(search.best_estimator_, expected, X)
    assert_array_equal(search.classes_, expected.classes_)
    assert_array_equal(backend.call(search.predict, X), expected.predict(X))
    assert_allclose(backend.call(search.predict_proba, X), expected.predict_proba(X))


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("params", "name"),
    [({"param_grid": {"depth": [1]}}, "depth"), ({"scoring": "unknown_metric"}, "scoring")],
)
def test_unknown_parameter_or_scorer_is_rejected(params, name):
    with pytest.raises(ValueError, match=name):
        AdaBoostClassifierCV(n_estimators=2, **params).fit(*problems.make_classification())
