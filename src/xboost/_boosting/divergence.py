"""Detect a fit that diverged, from its scores on the training rows, and find its best round.

A `RoundResult` does not determine the training error, nor for most algorithms the loss. So the rows are
scored after the fit, and only if `can_diverge`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logsumexp

from xboost._boosting.algorithms.base import MAX_EXPONENT
from xboost._core.arrays import to_host
from xboost._core.constants import TIE_TOLERANCE
from xboost._core.typing import Array
from xboost._model import predict
from xboost._model.model import REGRESSION_ALGORITHMS, Model

#: Up to this `learning_rate`, no step exceeds the algorithm's unscaled step.
MAX_STABLE_RATE = 1.0

#: A loss within this relative tolerance of the baseline's has not decreased.
_LOSS_TOLERANCE = 1e-6


def can_diverge(algorithm: str, learning_rate: float) -> bool:
    """R2 minimizes no loss, and at any rate its weights can concentrate on a skewed target's outliers."""
    return algorithm == "r2" or learning_rate > MAX_STABLE_RATE


def find_best_round(evaluate: Callable[[bool], np.ndarray], min_round_count: int) -> int | None:
    """The number of rounds to keep of a model that diverged, at least `min_round_count`; otherwise None.

    `evaluate(is_staged)` is `evaluate_model` on all training rows. A model has diverged if it ends no better
    than the baseline, in error or in loss, and an earlier round has a lower error.
    """
    if evaluate(False).max() < 1 - _LOSS_TOLERANCE:
        return None
    first_index = max(min_round_count - 1, 0)
    errors = evaluate(True)[first_index:, 0]
    is_best = errors <= errors.min() + TIE_TOLERANCE
    return None if is_best[-1] else first_index + int(np.argmax(is_best)) + 1


def compute_baseline_error(target: np.ndarray, weight: np.ndarray, is_regression: bool) -> float:
    """The baseline: the error of the best constant prediction, for a `weight` that sums to 1."""
    if is_regression:
        return float(weight @ np.where(weight > 0, target - weight @ target, 0.0) ** 2)
    return float(1 - np.bincount(target, weight).max())


def evaluate_model(
    model: Model,
    X: Any,
    target: np.ndarray,
    weight: np.ndarray,
    baseline_error: float,
    thread_count: int,
    is_staged: bool,
) -> np.ndarray:
    """The error and the loss relative to the baseline's: (n_rounds, 2), or (1, 2) for the last round.

    `weight` sums to 1 over all partitions, whose results add up.
    """
    has_weight = weight > 0
    target, weight = target[has_weight], weight[has_weight]

    def evaluate_scores(device_scores: Array) -> np.ndarray:
        scores = to_host(device_scores)[has_weight]
        errors, losses = _compute_row_losses(scores, target, model.algorithm)
        return np.array([weight @ errors / max(baseline_error, np.finfo(float).tiny), weight @ losses])

    stages = (
        predict.iterate_staged_scores(model, X, thread_count)
        if is_staged
        else [predict.predict_scores(model, X, thread_count)]
    )
    with np.errstate(over="ignore"):
        return np.array([evaluate_scores(scores) for scores in stages])


def _compute_row_losses(scores: np.ndarray, target: np.ndarray, algorithm: str) -> tuple[np.ndarray, ...]:
    """Each row's error, and the loss that `algorithm` minimizes, scaled to 1 at a score of 0."""
    if algorithm in REGRESSION_ALGORITHMS:  # R2 minimizes no loss, and that of least squares is the error.
        return (scores[:, 0] - target) ** 2, np.zeros(len(target))
    if scores.shape[1] == 1:
        scores = np.concatenate([-scores, scores], axis=1)
    class_count = scores.shape[1]
    is_target = np.arange(class_count) == target[:, None]
    errors, target_scores = scores.argmax(axis=1) != target, scores[is_target]
    if algorithm == "logit":
        return errors, (logsumexp(scores, axis=1) - target_scores) / math.log(class_count)
    if algorithm == "samme":
        return errors, np.exp(np.minimum(scores.mean(axis=1) - target_scores, MAX_EXPONENT))
    factors = np.exp(np.minimum(np.where(is_target, -scores, scores), MAX_EXPONENT))
    return errors, np.sum(factors * np.where(is_target, 0.5, 0.5 / (class_count - 1)), axis=1)
