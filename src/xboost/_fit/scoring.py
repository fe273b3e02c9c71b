"""Score the stages of a model on an evaluation set. A higher score is always better."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names

from xboost._core.arrays import to_host
from xboost._core.typing import Array, FloatArray, IndexArray
from xboost._model.probability import compute_probabilities, predict_class_indices

_EPSILON = np.finfo(np.float64).eps
_SCORER_NAMES = frozenset(get_scorer_names())
_CLASSIFIER_ALIASES = {None: "accuracy", "loss": "neg_log_loss"}
_REGRESSOR_ALIASES = {None: "r2", "loss": "neg_mean_squared_error"}


def find_class_indices(classes: np.ndarray, labels: np.ndarray) -> IndexArray:
    """Return the index of each label in `classes`, or -1 for an unknown label."""
    if len(labels) and isinstance(classes[0], str) != isinstance(labels[0], str):
        raise ValueError(
            f"y has labels such as {labels[:1].tolist()[0]!r}, but training had labels such as "
            f"{classes[:1].tolist()[0]!r}. Convert y to the type that it had in training."
        )
    label_to_index = {label: index for index, label in enumerate(classes.tolist())}
    labels = labels.astype(classes.dtype) if labels.dtype.kind == classes.dtype.kind == "M" else labels
    return np.array([label_to_index.get(label, -1) for label in labels.tolist()], np.int64)


class EvalSet(NamedTuple):
    """The rows to score. All arrays are on the host except `X`, which scorers only pass to the estimator."""

    X: Any
    classes: np.ndarray | None  #: the distinct labels, or None for regression
    target: np.ndarray  #: (n_samples,) indices into `labels`, or regression targets
    weight: np.ndarray | None  #: (n_samples,)


class Scorer:
    """Evaluates `scoring`: common metrics for all stages at once, others per stage through scikit-learn."""

    def __init__(self, scoring: Any, is_regression: bool) -> None:
        aliases = _REGRESSOR_ALIASES if is_regression else _CLASSIFIER_ALIASES
        self.scoring = aliases.get(scoring, scoring) if isinstance(scoring, str | None) else scoring
        is_name = isinstance(self.scoring, str)
        #: Whether scores may scale with `y`: a regression loss, or a callable, whose unit is unknown.
        self.has_target_unit = is_regression and (not is_name or str(self.scoring).startswith("neg_"))
        if not (self.scoring in _SCORER_NAMES if is_name else callable(self.scoring)):
            raise ValueError(
                "scoring must be 'loss', a callable or one of sklearn.metrics.get_scorer_names(), "
                f"but is {scoring!r}."
            )

    def score_stages(
        self,
        score_blocks: Iterable[Array],
        eval_set: EvalSet,
        algorithm: str,
        classes: np.ndarray | None,
        make_truncated_estimator: Callable[[int], BaseEstimator],
    ) -> FloatArray:
        """Return the `(n_rounds,)` metric values from consecutive blocks of staged raw scores.

        `make_truncated_estimator(n)` returns the estimator of the first `n` rounds.
        """
        curve: list[float] = []

        def make_stage_estimator(stage_index: int) -> BaseEstimator:
            return make_truncated_estimator(len(curve) + stage_index + 1)

        for block in score_blocks:
            curve.extend(self(to_host(block), eval_set, algorithm, classes, make_stage_estimator).tolist())
        return np.array(curve)

    def __call__(
        self,
        raw_scores: FloatArray,
        eval_set: EvalSet,
        algorithm: str,
        classes: np.ndarray | None,
        make_stage_estimator: Callable[[int], BaseEstimator],
    ) -> FloatArray:
        """Return the `(n_stages,)` metric values of `raw_scores`, `(n_stages, n_samples, n_outputs)`."""
        X, labels, target, sample_weight = eval_set
        weight = np.ones(len(target)) if sample_weight is None else sample_weight / sample_weight.max()
        if classes is None or labels is None:
            values = _compute_regression_metric(self.scoring, raw_scores[..., 0], target, weight)
        else:
            if self.scoring == "balanced_accuracy":
                class_totals = np.bincount(target, weight)
                weight = weight / np.where(class_totals > 0, class_totals, 1)[target]
            class_indices = find_class_indices(classes, labels)[target]
            values = _compute_classification_metric(
                self.scoring, raw_scores, class_indices, weight, algorithm, len(classes)
            )
        if values is not None:
            return values
        y, scorer = target if labels is None else labels[target], get_scorer(self.scoring)
        kwargs = {} if sample_weight is None else {"sample_weight": sample_weight}
        if kwargs and not _accepts_sample_weight(scorer):
            kwargs = {}
            warnings.warn(
                f"scoring={self.scoring!r} has no sample_weight parameter, so its scores are unweighted.",
                stacklevel=2,
            )
        estimators = (
            make_stage_estimator(index)._set_cached_scores(X, scores)
            for index, scores in enumerate(raw_scores)
        )
        return np.array([scorer(estimator, X, y, **kwargs) for estimator in estimators], float)


def _accepts_sample_weight(scorer: Callable[..., float]) -> bool:
    # A scorer from `make_scorer` accepts any keyword, and forwards it to its metric.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()
    )


def _average_rows(values: np.ndarray, weight: FloatArray) -> FloatArray:
    return np.einsum("...r,r->...", values, weight) / weight.sum()


def _compute_regression_metric(
    scoring: Any, predictions: FloatArray, y: np.ndarray, weight: FloatArray
) -> FloatArray | None:
    """Return the metric of each stage, or None if it has no vectorized implementation."""
    if scoring == "neg_mean_squared_error":
        return -_average_rows((predictions - y) ** 2, weight)
    if scoring == "r2" and np.ptp(y[weight > 0]) > 0:
        variance = _average_rows((y - _average_rows(y, weight)) ** 2, weight)
        return 1 - _average_rows((predictions - y) ** 2, weight) / variance
    return None


def _compute_classification_metric(
    scoring: Any,
    raw_scores: np.ndarray,
    class_indices: IndexArray,
    weight: FloatArray,
    algorithm: str,
    class_count: int,
) -> FloatArray | None:
    """Return the metric of each stage, or None if it has no vectorized implementation."""
    if scoring in ("accuracy", "balanced_accuracy"):
        is_correct = predict_class_indices(raw_scores, algorithm, class_count) == class_indices
        return np.where(is_correct.all(axis=1), 1.0, _average_rows(is_correct, weight))
    if scoring == "neg_log_loss":
        probabilities = compute_probabilities(raw_scores, algorithm, class_count)
        likelihoods = probabilities[:, np.arange(len(class_indices)), class_indices] * (class_indices >= 0)
        return _average_rows(np.log(likelihoods.clip(_EPSILON, 1 - _EPSILON)), weight)
    if (
        scoring == "roc_auc"
        and class_count == 2
        and set(np.unique(class_indices)) == {0, 1}
        and np.ptp(weight) == 0
    ):
        negative_count, positive_count = np.bincount(class_indices)
        rank_sums = rankdata(raw_scores[..., 0], axis=1)[:, class_indices == 1].sum(axis=1)
        return (rank_sums - positive_count * (positive_count + 1) / 2) / (positive_count * negative_count)
    return None
