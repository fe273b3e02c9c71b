"""Split gains for one output. Backends compile them; `SplitCriterion` lists the allowed operations."""

from xboost._core.typing import Array


def compute_edge(
    left_neg: Array, left_pos: Array, right_neg: Array, right_pos: Array, smoothing: float
) -> Array:
    """One minus twice the weighted error, with the better polarity."""
    return abs((right_pos - right_neg) - (left_pos - left_neg))


def compute_gini_gain(
    left_neg: Array, left_pos: Array, right_neg: Array, right_pos: Array, smoothing: float
) -> Array:
    """The decrease in the squared error of -1 and +1 labels. It ranks splits as Gini impurity does."""
    left, right = left_pos - left_neg, right_pos - right_neg
    left_weight, right_weight = abs(left_pos + left_neg) + smoothing, abs(right_pos + right_neg) + smoothing
    return (left * left * right_weight + right * right * left_weight) / (left_weight * right_weight)


def compute_normalizer_gain(
    left_neg: Array, left_pos: Array, right_neg: Array, right_pos: Array, smoothing: float
) -> Array:
    """Minus half of Schapire and Singer's Z.

    Without `smoothing`, the square root would amplify rounding errors beyond the tie tolerance.
    """
    left = (left_neg + smoothing) * (left_pos + smoothing)
    right = (right_neg + smoothing) * (right_pos + smoothing)
    return 0.0 - left**0.5 - right**0.5


def compute_squared_error_gain(
    left: Array, left_weight: Array, right: Array, right_weight: Array, smoothing: float
) -> Array:
    """The decrease in weighted squared error, from each side's weighted sum and weight."""
    left_divisor, right_divisor = abs(left_weight) + smoothing, abs(right_weight) + smoothing
    return (left * left * right_divisor + right * right * left_divisor) / (left_divisor * right_divisor)


def compute_class_balance(
    left_neg: Array, left_pos: Array, right_neg: Array, right_pos: Array, smoothing: float
) -> Array:
    """Twice the smaller child's weight, for statistics that add up to the weight."""
    left, right = left_neg + left_pos, right_neg + right_pos
    return left + right - abs(left - right)


def compute_weight_balance(
    left: Array, left_weight: Array, right: Array, right_weight: Array, smoothing: float
) -> Array:
    """Twice the smaller child's weight, for statistics of which the second is the weight."""
    return left_weight + right_weight - abs(left_weight - right_weight)


def compute_occupancy(left0: Array, left1: Array, right0: Array, right1: Array, smoothing: float) -> Array:
    """The same for every split that leaves neither child nearly empty, so that the first of them wins."""
    left, right = abs(left0) + abs(left1), abs(right0) + abs(right1)
    balance = left + right - abs(left - right)
    return balance - abs(balance - 1e-7)
