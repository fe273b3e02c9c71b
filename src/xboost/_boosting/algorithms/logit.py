"""LogitBoost (Friedman, Hastie and Tibshirani, 2000), binary and multiclass.

A row's statistics are `w * z` and `w`, for the working response z = (y - p) / (p (1 - p)). Rows store odds
instead of scores, so a round multiplies them by one factor per leaf and computes no `exp` per row.
"""

from __future__ import annotations

from xboost._backends.array_api.dataset import RowMapper, multiply_odds
from xboost._backends.protocols import DatasetProtocol, Odds, RowState
from xboost._boosting.algorithms import formulas, gains
from xboost._boosting.algorithms.base import (
    MAX_EXPONENT,
    BoostingAlgorithm,
    Leaves,
    RoundResult,
    compute_initial_weights,
    compute_positive_mask,
)
from xboost._core.arrays import clip_symmetric, get_namespace
from xboost._core.typing import Array


def _compute_odds(scores: Array, axis: int) -> Array:
    """A single output's score is half its log-odds. With several outputs, only differences matter."""
    xp = get_namespace(scores)
    exponent = 2 * scores if scores.shape[axis] == 1 else scores - xp.max(scores, axis=axis, keepdims=True)
    return xp.exp(clip_symmetric(exponent, MAX_EXPONENT))


def _initialize_stats(state: RowState, class_factor: Array, output_count: int) -> Array:
    xp, weight = get_namespace(class_factor), compute_initial_weights(state, class_factor)[:, None, :]
    labels = xp.astype(compute_positive_mask(state, output_count), xp.float64)
    scores = state.algorithm_state.pop("init_scores", 0.0) + 0 * weight * labels
    state.odds = Odds(xp.ones_like(scores), labels, weight)
    return multiply_odds(state, _compute_odds(scores, 1), formulas.compute_newton_stats)


class LogitBoost(BoostingAlgorithm):
    gain_formula = gains.compute_squared_error_gain
    raw_value_formula = formulas.compute_smoothed_mean

    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        #: (n_models,) the L1 norm of the weighted gradients.
        self.gradient_norm = dataset.map(_initialize_stats, self.class_factor, self.output_count)
        self.step_size = (self.learning_rate * (1 - 1 / self.class_count))[:, None, None]

    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        xp, raw_values = self.xp, self.compute_raw_values(leaves)
        if self.output_count > 1:
            raw_values = raw_values - xp.mean(raw_values, axis=2, keepdims=True)
        # As in AdaBoost, the error is that of the leaves' signs, with rows weighted by their residuals.
        error = 0.5 - xp.sum(xp.abs(leaves.sums[..., 0]), axis=(1, 2)) / (2 * self.gradient_norm + 1e-300)
        return RoundResult(raw_values * self.step_size, self.learning_rate, error)

    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        if leaves.stump_split is not None:
            dataset.split_rows(leaves.stump_split)
        factors = _compute_odds(result.values, 2)
        self.gradient_norm[...] = dataset.update_odds(factors, formulas.compute_newton_stats)
