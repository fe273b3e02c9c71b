"""Tiny fits that between them launch every kernel in every way. Each returns its scores."""

from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import numpy as np
from scipy import sparse

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many
from xboost._backends.cuda.backend import CudaBackend

TINY = {"n_estimators": 3, "n_jobs": 1}


@contextmanager
def use_launcher(launcher, thread_count=1):
    tested_backend = CudaBackend(launcher, thread_count=thread_count)
    with ExitStack() as stack:
        for module in ("xboost._fit.batch", "xboost._model.predict"):
            stack.enter_context(mock.patch(f"{module}.select_backend", return_value=tested_backend))
        yield


def fit_classifier(classes=2, **params):
    X, y = problems.make_classification(rows=50, classes=classes, missing=0.1)
    model = AdaBoostClassifier(**TINY, **params).fit(X, y, problems.make_weights(rows=50))
    return model.decision_function(problems.append_unseen_rows(X, 20))


def fit_categories(depth=2, count=6):
    X, y = problems.make_categorical_problem(rows=60, count=count)
    model = AdaBoostClassifier(**TINY, max_depth=depth, categorical_features=[0]).fit(X, y)
    return model.decision_function(X)


def fit_sparse_matrix():
    X, y = problems.make_classification(rows=50)
    X = sparse.csr_array(X * (X > 0))
    return AdaBoostClassifier(**TINY).fit(X, y).decision_function(X)


def fit_regressor(depth=2, **params):
    X, y = problems.make_regression(rows=50)
    return AdaBoostRegressor(**TINY, max_depth=depth, **params).fit(X, y).predict(X)


def fit_many_targets():
    X, y = problems.make_classification(rows=40)
    return fit_many(AdaBoostClassifier(**TINY), X, np.stack([y, np.roll(y, 1), y[::-1]])).predict_proba(X)


def fit_bootstraps():
    X, y = problems.make_classification(rows=40, missing=0.1)
    weights = np.random.default_rng(0).poisson(1.0, (6, 40))
    return fit_many(
        AdaBoostClassifier(**TINY, algorithm="gentle"), X, y, sample_weight=weights
    ).predict_proba(X)


def fit_monotonic(depth):
    X, y = problems.make_classification(rows=50)
    constraints = [1, -1] + [0] * (X.shape[1] - 2)
    return (
        AdaBoostClassifier(**TINY, max_depth=depth, monotonic_cst=constraints).fit(X, y).decision_function(X)
    )


def fit_unequal_groups():
    X, y = problems.make_classification(rows=70)
    groups = np.arange(70) % 5 < 2
    models = fit_many(AdaBoostClassifier(**TINY, max_depth=2), X, y, groups=groups)
    return models.predict_proba(X, groups=groups)


FITS = {
    "stumps": fit_classifier,
    "real stumps of three classes": partial(fit_classifier, 3, algorithm="real"),
    "logit stumps": partial(fit_classifier, algorithm="logit"),
    "samme trees": partial(fit_classifier, 3, algorithm="samme", max_depth=2),
    "depth 3": partial(fit_classifier, algorithm="gentle", max_depth=3, min_samples_leaf=3),
    "best first": partial(fit_classifier, max_depth=None, max_leaf_nodes=10),
    "sampled": partial(fit_classifier, sampling="balanced", random_state=0),
    "categories": fit_categories,
    "category stumps": partial(fit_categories, 1),
    "regularized category stumps": partial(fit_categories, 1, 12),
    "regularized category trees": partial(fit_categories, 2, 12),
    "monotonic stumps": partial(fit_monotonic, 1),
    "monotonic trees": partial(fit_monotonic, 2),
    "logit trees of three classes": partial(fit_classifier, 3, algorithm="logit", max_depth=2),
    "unlimited depth": partial(fit_classifier, max_depth=None, min_samples_leaf=6),
    "fractional leaf size": partial(fit_classifier, min_samples_leaf=0.2),
    "subsampled regressor": partial(fit_regressor, subsample=0.7, random_state=0),
    "l2 penalty": partial(fit_classifier, algorithm="logit", max_depth=2, l2_regularization=2.0),
    "feature sampling": partial(fit_classifier, max_depth=3, max_features=2, random_state=0),
    "interaction groups": partial(fit_classifier, max_depth=3, interaction_cst=[[0, 1]]),
    "pairwise interactions": partial(fit_classifier, max_leaf_nodes=5, interaction_cst="pairwise"),
    "bootstraps": fit_bootstraps,
    "sparse": fit_sparse_matrix,
    "regressor": fit_regressor,
    "least-squares stumps": partial(fit_regressor, 1, algorithm="least_squares"),
    "least-squares trees": partial(fit_regressor, algorithm="least_squares"),
    "many targets": fit_many_targets,
    "unequal groups": fit_unequal_groups,
}
