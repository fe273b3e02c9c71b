"""Early stopping and its validation split."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, roc_auc_score

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor

METRICS = {
    "loss": lambda y, proba, sample_weight: -log_loss(y, proba, sample_weight=sample_weight),
    "accuracy": lambda y, proba, sample_weight: accuracy_score(
        y, proba.argmax(axis=1), sample_weight=sample_weight
    ),
    "roc_auc": lambda y, proba, sample_weight: roc_auc_score(y, proba[:, 1], sample_weight=sample_weight),
}


def make_early_stopping_model(**params):
    return AdaBoostClassifier(**{"early_stopping": True, "n_estimators": 30, "n_iter_no_change": 3} | params)


def fit_with_validation(backend, model, X, y, sample_weight=None):
    """Train on the first 60 rows and validate on the others."""
    return backend.fit(
        model, X[:60], y[:60], X_val=backend.to_device(X[60:]), y_val=y[60:], sample_weight_val=sample_weight
    )


@pytest.mark.parametrize(
    ("algorithm", "class_count", "scoring"),
    [
        *((algorithm, class_count, "loss") for algorithm in ALGORITHMS for class_count in (2, 3)),
        ("discrete", 3, "accuracy"),
        ("gentle", 2, "roc_auc"),
    ],
)
def test_early_stopping_records_scores_and_keeps_best_round(backend, algorithm, class_count, scoring):
    (X, y), sample_weight = (
        problems.make_classification(rows=140, classes=class_count),
        problems.make_weights(),
    )
    model = fit_with_validation(
        backend, make_early_stopping_model(algorithm=algorithm, scoring=scoring), X, y, sample_weight
    )
    curve = model.validation_score_
    full_model = AdaBoostClassifier(algorithm=algorithm, n_estimators=len(curve)).fit(X[:60], y[:60])
    assert_allclose(
        curve,
        [METRICS[scoring](y[60:], proba, sample_weight) for proba in full_model.staged_predict_proba(X[60:])],
        1e-6,
    )
    best_round = np.flatnonzero(curve >= np.max(curve) - 1e-7)[0] + 1
    assert (model.stop_reason_, len(curve)) == ("early_stopping", best_round + 3)
    assert_same_model(model, full_model.truncated(best_round), X)


def test_improvement_below_tol_does_not_extend_fit(backend):
    X, y = problems.make_classification(rows=140)
    model = fit_with_validation(backend, make_early_stopping_model(learning_rate=0.05, tol=10), X, y)
    assert (model.stop_reason_, len(model.validation_score_)) == ("early_stopping", 4)


def test_improving_fit_runs_all_rounds(backend):
    X, y = problems.make_classification(rows=140)
    model = fit_with_validation(backend, make_early_stopping_model(learning_rate=0.05, n_estimators=5), X, y)
    assert (model.stop_reason_, model.n_estimators_) == ("n_estimators", 5)


def test_regressor_keeps_best_round(backend):
    X, y = problems.make_regression(rows=140)
    model = AdaBoostRegressor(early_stopping=True, n_iter_no_change=3, scoring="neg_mean_squared_error")
    fit_with_validation(backend, model, X, y)
    assert model.n_estimators_ == np.argmax(model.validation_score_) + 1
    assert np.max(model.validation_score_) == pytest.approx(
        -mean_squared_error(y[60:], model.predict(X[60:]))
    )


def test_random_state_determines_validation_split(backend):
    X, y = problems.make_noisy_labels()
    model = backend.fit(make_early_stopping_model(random_state=0, validation_fraction=0.3), X, y)
    assert_same_model(model, clone(model).fit(X, y), X)
    reseeded_model = clone(model).set_params(random_state=1).fit(X, y)
    assert reseeded_model.validation_score_[0] != pytest.approx(model.validation_score_[0])


def test_validation_split_keeps_single_row_class_in_training(backend):
    X, y = problems.make_classification()
    y[0] = 2
    for seed in range(3):
        model = make_early_stopping_model(n_estimators=2, validation_fraction=0.5, random_state=seed)
        assert backend.fit(model, X, y).classes_.tolist() == [0, 1, 2]


@pytest.mark.numpy_only
def test_early_stopping_lowers_test_log_loss_on_noisy_labels():
    (X, y), (X_test, y_test) = problems.make_noisy_labels(0, 1000), problems.make_noisy_labels(1, 3000)
    stopped_model = AdaBoostClassifier(n_estimators=2000, early_stopping=True, random_state=0).fit(X, y)
    full_model = AdaBoostClassifier(n_estimators=2000).fit(X, y)
    assert stopped_model.n_estimators_ < 500
    assert log_loss(y_test, stopped_model.predict_proba(X_test)) < log_loss(
        y_test, full_model.predict_proba(X_test)
    )


def test_x_val_requires_y_val(backend):
    X, y = problems.make_classification()
    with pytest.raises(ValueError, match="y_val"):
        backend.fit(make_early_stopping_model(), X, y, X_val=backend.to_device(X))


def score_squared_error(estimator, X, y):
    return -mean_squared_error(y, estimator.predict(X))


@pytest.mark.numpy_only
@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error", "r2", score_squared_error])
@pytest.mark.parametrize("tol", [1e-7, 1e-2])
def test_tol_is_independent_of_target_scale(scoring, tol):
    X, y = problems.make_regression(rows=400)
    model = AdaBoostRegressor(
        early_stopping=True, n_iter_no_change=5, scoring=scoring, tol=tol, random_state=0
    )
    models = [clone(model).fit(X, y * scale) for scale in (1.0, 2.0**-30, 2.0**30)]
    assert len({(fitted.n_estimators_, len(fitted.validation_score_)) for fitted in models}) == 1
    assert 6 < len(models[0].validation_score_) < 50


@pytest.mark.numpy_only
@pytest.mark.parametrize("weighting", ["class_weight", "sample_weight"])
def test_scorer_without_sample_weight_scores_unweighted(weighting):
    X, y = problems.make_classification(rows=140)
    model = make_early_stopping_model(scoring=lambda estimator, X, y: estimator.score(X, y))
    model.set_params(class_weight={1: 3} if weighting == "class_weight" else None)
    sample_weight = problems.make_weights() if weighting == "sample_weight" else None
    with pytest.warns(UserWarning, match="has no sample_weight parameter"):
        model.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:], sample_weight_val=sample_weight)
    assert_allclose(model.validation_score_[: model.n_estimators_], list(model.staged_score(X[60:], y[60:])))
