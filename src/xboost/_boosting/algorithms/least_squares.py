"""Least-squares boosting (Friedman, 2001): each tree is fitted to the residuals of the earlier ones.

A row's statistics are its weight times its residual, and its weight. Each round scales them to a root mean
square residual of 1, which the tie tolerance and the shrinkage of categories assume. The first tree's leaves
include the weighted mean of the target, so the model has no separate intercept.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.array_api.dataset import RowMapper
from xboost._backends.protocols import DatasetProtocol, RowState
from xboost._boosting.algorithms import formulas, gains
from xboost._boosting.algorithms.base import BoostingAlgorithm, Leaves, RoundResult
from xboost._boosting.algorithms.r2 import (
    PERFECT_FIT_TOLERANCE,
    compute_mean_deviation,
    initialize_weights,
    sum_rows,
)
from xboost._boosting.tree_builder import RoundHistory
from xboost._core.arrays import get_namespace, take_per_model
from xboost._core.typing import Array, BoolArray, FloatArray

#: The limit of each factor of a step, so that the squared residuals of a diverging fit stay finite.
_MAX_STEP_FACTOR = 1e50


def _compute_mean_residual(state: RowState, mean: Array) -> Array:
    return sum_rows(state.algorithm_state["weight"] * (state.target - mean))


def _initialize_residuals(state: RowState, prediction: Array, scale: Array) -> Array:
    """Store the residuals in units of `scale`, and return their mean square."""
    residual = get_namespace(scale).where(state.weight > 0, state.target - prediction, 0.0) / scale
    state.algorithm_state["residual"] = residual
    return sum_rows(state.algorithm_state["weight"] * residual * residual)


def _resume_residuals(state: RowState, scale: Array) -> Array:
    return _initialize_residuals(state, state.algorithm_state.pop("init_scores")[:, 0, :], scale)


def _store_standardized_target(state: RowState, standard_deviation: Array) -> None:
    """`estimate_support` reads the target, which must have the residuals' variance of 1."""
    state.algorithm_state["target"] = state.algorithm_state["residual"] / standard_deviation


def _allocate_stats(state: RowState) -> None:
    weight = state.algorithm_state["weight"]
    state.stats = get_namespace(weight).stack([weight, weight], axis=-1)[:, None, ...]


def _subtract_leaf_values(state: RowState, leaf_values: Array) -> Array:
    """Update the residuals, and return their mean square."""
    memory = state.algorithm_state
    memory["residual"] -= take_per_model(leaf_values, state.node)
    return sum_rows(memory["weight"] * memory["residual"] * memory["residual"])


def _update_stats(state: RowState, residual_scale: Array) -> None:
    memory = state.algorithm_state
    state.stats[:, 0, :, 0] = memory["weight"] * memory["residual"] * (1 / residual_scale)


class LeastSquaresBoost(BoostingAlgorithm):
    """The error of a round is the mean squared residual after it, divided by the target's variance."""

    gain_formula = gains.compute_squared_error_gain
    raw_value_formula = formulas.compute_smoothed_mean

    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        """All arrays of `self` have the shape (n_models, 1)."""
        xp, mean = self.xp, dataset.map(initialize_weights, self.class_factor)
        mean = mean + dataset.map(_compute_mean_residual, mean)  # Exact for a constant target.
        deviation = dataset.map(compute_mean_deviation, mean)
        self.target_scale = xp.where(deviation > 0, deviation, 1.0)
        squared_error = dataset.map(_initialize_residuals, mean, self.target_scale)
        self.target_variance = xp.where(squared_error > 0, squared_error, 1.0)
        dataset.map(_store_standardized_target, xp.sqrt(self.target_variance))
        #: Added to the leaves of the next tree.
        self.intercept = mean
        if self.per_model_params.init_round_count:
            squared_error = dataset.map(_resume_residuals, self.target_scale)
            self.intercept = xp.zeros_like(mean)
        self.step_size = _limit_step_factor(self.learning_rate[:, None])
        self.residual_scale = _compute_residual_scale(squared_error)
        dataset.map(_allocate_stats)
        dataset.map(_update_stats, self.residual_scale)

    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        if leaves.stump_split is not None:
            dataset.split_rows(leaves.stump_split)
        steps = self.compute_raw_values(leaves)[..., 0] * (
            self.step_size * _limit_step_factor(self.residual_scale)
        )
        squared_error = dataset.map(_subtract_leaf_values, steps)
        self.residual_scale[...] = _compute_residual_scale(squared_error)
        values = steps * self.target_scale + self.intercept
        return RoundResult(
            values[..., None], self.learning_rate, (squared_error / self.target_variance)[:, 0]
        )

    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        self.intercept[...] = 0.0
        dataset.map(_update_stats, self.residual_scale)

    def find_stop_rounds(self, error: FloatArray, is_first: BoolArray) -> tuple[BoolArray, BoolArray]:
        return error <= PERFECT_FIT_TOLERANCE**2, np.zeros(error.shape, bool)

    def finalize_rounds(self, history: RoundHistory, is_final: BoolArray) -> RoundHistory:
        return history


def _compute_residual_scale(squared_error: Array) -> Array:
    xp = get_namespace(squared_error)
    return xp.where(squared_error > 0, xp.sqrt(squared_error), 1.0)


def _limit_step_factor(factor: Array) -> Array:
    return get_namespace(factor).where(factor < _MAX_STEP_FACTOR, factor, _MAX_STEP_FACTOR)
