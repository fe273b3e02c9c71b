"""Elementwise formulas that Numba and `cupyx.jit` also compile. `Formulas` lists the allowed operations."""

from typing import Any

from xboost._core.constants import MIN_WEIGHT, TIE_TOLERANCE
from xboost._core.typing import Array

#: The lower bound of a clipped error. It limits alpha to 11.5129.
MIN_ERROR = 1e-10


def compute_smoothed_mean(xp: Any, total: Array, weight: Array, smoothing: float) -> Array:
    return total / (abs(weight) + smoothing)


def compute_exact_mean(xp: Any, total: Array, weight: Array, smoothing: float) -> Array:
    return total / (abs(weight) + MIN_WEIGHT)


def compute_mean_label(xp: Any, negative: Array, positive: Array, smoothing: float) -> Array:
    return (positive - negative) / (abs(positive + negative) + smoothing)


def compute_half_log_odds(xp: Any, negative: Array, positive: Array, smoothing: float) -> Array:
    return 0.5 * xp.log((positive + smoothing) / (negative + smoothing))


def compute_label_sum(xp: Any, negative: Array, positive: Array, smoothing: float) -> Array:
    return positive - negative


def get_confidence_vote(xp: Any, raw_value: Array, difference: Array, side: Array) -> Array:
    return raw_value


def compute_majority_vote(xp: Any, raw_value: Array, difference: Array, side: Array) -> Array:
    return xp.where(raw_value > TIE_TOLERANCE, 1.0, 0.0 * raw_value - 1.0)


def compute_polarity_vote(xp: Any, raw_value: Array, difference: Array, side: Array) -> Array:
    """Opposite votes for the two leaves. On a tie the right leaf votes +1."""
    return xp.where(difference > -TIE_TOLERANCE, side, -side)


def select_misclassified_weight(xp: Any, vote: Array, negative: Array, positive: Array) -> Array:
    return xp.where(vote > 0, negative, positive)


def get_learning_rate(xp: Any, error: Array, learning_rate: Array, max_error: float) -> Array:
    return learning_rate


def compute_alpha(xp: Any, error: Array, learning_rate: Array, max_error: float) -> Array:
    """Half the log-odds of a correct prediction, times `learning_rate`."""
    error = xp.where(error > max_error, max_error, xp.where(error < MIN_ERROR, MIN_ERROR, error))
    return xp.log(1 / error - 1) * (learning_rate / 2)


def compute_newton_stats(xp: Any, probability: Array, label: Array, weight: Array) -> tuple[Array, Array]:
    """The weighted negative gradient and Hessian of the log loss.

    A lower bound on the Hessian limits their ratio, the working response, to 10. Clipping the gradient
    instead would bias the probabilities of rare classes towards 0.
    """
    hessian, min_hessian = probability * (1 - probability), abs(label - probability) * 0.1
    return (label - probability) * weight, xp.where(hessian > min_hessian, hessian, min_hessian) * weight


def compute_exponential_loss(xp: Any, value: Array, label: Array) -> Array:
    return xp.exp(-label * value)
