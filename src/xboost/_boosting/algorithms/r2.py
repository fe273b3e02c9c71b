"""AdaBoost.R2 (Drucker, 1997), by reweighting.

A row's statistics are its weight times its target, and its weight. Targets are centered and scaled, so
that the tie tolerance does not depend on their unit.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.array_api.dataset import RowMapper
from xboost._backends.protocols import DatasetProtocol, RowState
from xboost._boosting.algorithms import formulas, gains
from xboost._boosting.algorithms.base import (
    MAX_STEP,
    BoostingAlgorithm,
    Leaves,
    RoundResult,
    apply_log_weights,
)
from xboost._boosting.tree_builder import RoundHistory
from xboost._core.arrays import (
    DeviceContext,
    clip_symmetric,
    count_below,
    get_namespace,
    reduce_rows,
    take_per_model,
    to_host,
)
from xboost._core.constants import MIN_WEIGHT, TIE_TOLERANCE
from xboost._core.typing import Array, BoolArray, FloatArray

#: A tree is perfect if its maximum absolute error on the scaled targets is at most this.
PERFECT_FIT_TOLERANCE = 1e-9

#: The maximum decrease of a log weight in one round.
_MAX_LOG_WEIGHT_DECREASE = 100.0

#: The relative rounding error of a mean of n rows is at most about `(n + _EXTRA_ROUNDINGS) * _EPSILON`.
_EPSILON, _EXTRA_ROUNDINGS = 2.0**-52, 64


def compute_loss(relative_error: Array, loss: str | None) -> Array:
    """Drucker's linear, square or exponential loss, of an absolute error divided by the maximum one."""
    if loss == "exponential":
        return 1 - get_namespace(relative_error).exp(-relative_error)
    return relative_error**2 if loss == "square" else relative_error


def sum_rows(values: Array) -> Array:
    return reduce_rows(get_namespace(values).sum, values)


def initialize_weights(state: RowState, class_factor: Array) -> Array:
    """Store the normalized weights, and return the weighted mean of the target."""
    state.algorithm_state["weight"] = state.weight * class_factor
    return sum_rows(state.algorithm_state["weight"] * state.target)


def compute_mean_deviation(state: RowState, mean: Array) -> Array:
    return sum_rows(state.algorithm_state["weight"] * abs(state.target - mean))


def _initialize_stats(state: RowState, mean: Array, scale: Array) -> None:
    xp, memory = get_namespace(mean), state.algorithm_state
    memory["target"] = xp.where(state.weight > 0, state.target - mean, 0.0) / scale
    memory["has_weight"] = xp.astype(state.weight > 0, xp.float64)
    memory["min_weight"] = memory["has_weight"] * MIN_WEIGHT
    if "init_scores" in memory:
        memory["weight"] = apply_log_weights(memory["weight"], memory.pop("init_scores")[:, 0, :])
    state.stats = xp.stack([memory["weight"]] * 2, axis=-1)[:, None, ...]
    _normalize_weights(state, xp.ones_like(mean))


def _compute_max_error(state: RowState, leaf_values: Array) -> Array:
    xp, residual = get_namespace(leaf_values), take_per_model(leaf_values, state.node)
    residual -= state.algorithm_state["target"]
    residual *= state.algorithm_state["has_weight"]
    state.algorithm_state["absolute_error"] = xp.abs(residual)
    return reduce_rows(xp.max, state.algorithm_state["absolute_error"])


def _compute_mean_loss(state: RowState, max_error: Array, loss: str | None) -> Array:
    state.algorithm_state["absolute_error"] *= 1 / max_error
    state.algorithm_state["loss"] = compute_loss(state.algorithm_state.pop("absolute_error"), loss)
    return sum_rows(state.algorithm_state["weight"] * state.algorithm_state["loss"])


def _scale_weights(state: RowState, estimator_weight: Array, max_loss: Array, may_underflow: bool) -> Array:
    """Multiply the weights by `exp(estimator_weight * (loss - max_loss))`, and return their total."""
    exponent = state.algorithm_state.pop("loss")
    exponent -= max_loss
    exponent *= estimator_weight
    if may_underflow:
        exponent = clip_symmetric(exponent, _MAX_LOG_WEIGHT_DECREASE)
    state.algorithm_state["weight"] *= get_namespace(exponent).exp(exponent)
    return sum_rows(state.algorithm_state["weight"])


def _normalize_weights(state: RowState, total_weight: Array) -> None:
    memory = state.algorithm_state
    memory["weight"] *= 1 / total_weight
    weight = memory["weight"] = get_namespace(total_weight).maximum(memory["weight"], memory["min_weight"])
    state.stats[:, 0, :, 0], state.stats[:, 0, :, 1] = weight * memory["target"], weight


def _count_rows(state: RowState) -> Array:
    return sum_rows(state.algorithm_state["has_weight"])


def _find_adjacent_targets(state: RowState, values: Array) -> Array:
    """The largest target below each of `values` (n_models, n_values), and the next target, negated.

    Partitions combine both by "max". The result is -inf if there is no such target.
    """
    context, memory = DeviceContext.from_array(values), state.algorithm_state
    xp = context.xp
    if "sorted_target" not in memory:
        target = xp.sort(xp.where(state.weight > 0, state.target, xp.inf), axis=1, stable=False)
        bound = context.full((target.shape[0], 1), xp.inf)
        memory["sorted_target"] = xp.concat([-bound, xp.astype(target, xp.float64), bound], axis=1)
    target = memory["sorted_target"]
    if target.shape[0] == 1:
        index = xp.reshape(xp.searchsorted(target[0, :], xp.reshape(values, (-1,))), values.shape)
    else:
        index = count_below(target, values)
    return xp.stack([take_per_model(target, index - 1), -take_per_model(target, index)])


class AdaBoostR2(BoostingAlgorithm):
    gain_formula = gains.compute_squared_error_gain
    raw_value_formula = formulas.compute_exact_mean

    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        self.dataset = dataset
        self.target_mean = dataset.map(initialize_weights, self.class_factor)
        deviation = dataset.map(compute_mean_deviation, self.target_mean)
        self.target_scale = self.xp.where(deviation > 0, deviation, 1.0)
        self.max_loss = compute_loss(self.device_context.full((1, 1), 1.0), self.shared_params.loss)
        max_estimator_weight = 2 * MAX_STEP * self.per_model_params.learning_rate.max()
        self.may_underflow = bool(max_estimator_weight > _MAX_LOG_WEIGHT_DECREASE)
        dataset.map(_initialize_stats, self.target_mean, self.target_scale)
        self.relative_tolerance = (dataset.map(_count_rows) + _EXTRA_ROUNDINGS) * _EPSILON

    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        xp, values = self.xp, self.compute_raw_values(leaves)
        max_error = dataset.map(_compute_max_error, values[..., 0], combine="max")
        max_error = xp.where(max_error > PERFECT_FIT_TOLERANCE, max_error, xp.inf)
        error = dataset.map(_compute_mean_loss, max_error, self.shared_params.loss)[:, 0]
        weight = 2 * formulas.compute_alpha(xp, error, self.learning_rate, self.random_guess_error)
        return RoundResult(values, weight, error)

    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        total_weight = dataset.map(_scale_weights, result.weight[:, None], self.max_loss, self.may_underflow)
        dataset.map(_normalize_weights, total_weight)

    def find_stop_rounds(self, error: FloatArray, is_first: BoolArray) -> tuple[BoolArray, BoolArray]:
        # A regressor needs one tree to predict, so the first is kept even without an edge.
        has_no_edge = error >= self.random_guess_error - TIE_TOLERANCE
        return (error == 0) | (is_first & has_no_edge), has_no_edge

    def finalize_rounds(self, history: RoundHistory, is_final: BoolArray) -> RoundHistory:
        mean, scale = (to_host(array)[..., None, None] for array in (self.target_mean, self.target_scale))
        values = self._round_to_targets(history.values * scale + mean, mean)
        return history._replace(values=values, weight=np.where(is_final, 1.0, history.weight))

    def _round_to_targets(self, values: FloatArray, mean: FloatArray) -> FloatArray:
        """Replace each leaf value that is within rounding error of a target by that target.

        So a leaf whose targets are all equal predicts exactly their value, at no cost inside a round.
        """
        queries = self.device_context.to_device(values.reshape(len(values), -1))
        adjacent = to_host(self.dataset.map(_find_adjacent_targets, queries, combine="max"))
        below, above = adjacent[0].reshape(values.shape), -adjacent[1].reshape(values.shape)
        nearest = np.where(values - below < above - values, below, above)
        tolerance = to_host(self.relative_tolerance)[..., None, None] * np.abs(values - mean)
        return np.where(np.abs(nearest - values) <= tolerance, nearest, values)
