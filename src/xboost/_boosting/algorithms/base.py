"""The interface of an algorithm: row statistics, split gain, leaf values and the weight update."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xboost._backends.array_api.dataset import RowMapper
from xboost._backends.protocols import (
    Constraints,
    DatasetProtocol,
    Formulas,
    RowState,
    SplitCriterion,
    SplitInfo,
)
from xboost._boosting.algorithms import gains
from xboost._boosting.algorithms.formulas import MIN_ERROR
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._boosting.tree_builder import RoundHistory
from xboost._core.arrays import DeviceContext, clip_symmetric, get_namespace, reduce_rows, take_per_model
from xboost._core.constants import MIN_WEIGHT, TIE_TOLERANCE
from xboost._core.typing import Array, BitwiseArray, BoolArray, FloatArray

#: The maximum of alpha at a learning rate of 1.
MAX_STEP = 0.5 * math.log(1 / MIN_ERROR - 1)

#: Exponents are clipped to this magnitude, so that the ratio of two factors is finite too.
MAX_EXPONENT = 300.0

#: A weighted error up to this is rounding error, and counts as 0.
ERROR_TOLERANCE = 1e-12

#: A node whose impurity is at most this counts as pure. Row weights sum to 1.
MIN_IMPURITY = 1e-8

#: The maximum ratio of `l2_regularization` to the total weight, which keeps the gain formulas finite.
_MAX_L2_PENALTY = 1e100


class RoundResult(NamedTuple):
    values: Array  #: (n_models, n_nodes, n_outputs), learning rate included
    weight: Array  #: (n_models,) the estimator weight
    error: Array  #: (n_models,) the weighted error
    predicted_class: Array | None = None  #: (n_models, n_nodes), for multiclass SAMME's weight update


class Leaves(NamedTuple):
    """The leaf statistics of one stump or tree for each model."""

    sums: Array  #: (n_models, n_nodes, n_outputs, 2)
    #: A stump's split, not yet applied to the rows. If None, the rows are assigned to their leaves.
    stump_split: SplitInfo | None = None
    #: (n_models, n_nodes, 2) the lower and upper bound that monotonic constraints put on a raw value.
    value_bounds: Array | None = None


class BoostingAlgorithm(ABC):
    """An algorithm for one chunk of models. Functions passed to `dataset.map` must be importable."""

    gain_formula: Callable[..., Array]
    #: Replaces `gain_formula` in an impure node where no split has a positive gain.
    balance_formula: Callable[..., Array] = gains.compute_weight_balance
    #: A leaf's value from its sums, before the step size. Monotonic constraints apply to it.
    raw_value_formula: Callable[..., Array]
    #: Set if these formulas define a whole round of stumps, which a backend may then fuse into one kernel.
    stump_formulas: Formulas | None = None
    smoothing = ERROR_TOLERANCE
    #: The increase of `smoothing` per unit of `l2_regularization`, if the total sample weight is 1.
    l2_factor = 1.0
    random_guess_error = 0.5

    def __init__(
        self, device_context: DeviceContext, shared_params: SharedParams, per_model_params: PerModelParams
    ) -> None:
        self.device_context, self.xp = device_context, device_context.xp
        self.shared_params, self.per_model_params = shared_params, per_model_params
        self.model_count = len(per_model_params.learning_rate)
        self.class_count = per_model_params.class_factor.shape[1]
        self.output_count = self.class_count if self.class_count > 2 else 1
        self.learning_rate = device_context.to_device(per_model_params.learning_rate)
        self.class_factor = device_context.to_device(per_model_params.class_factor)
        self.l2_penalty: Array | None = None
        if shared_params.has_l2_regularization:
            with np.errstate(over="ignore"):
                penalty = per_model_params.l2_regularization / per_model_params.weight_scale
            self.l2_penalty = device_context.to_device(np.minimum(penalty, _MAX_L2_PENALTY).reshape(-1, 1, 1))
        self.min_samples_leaf: Array | None = None
        if shared_params.has_min_samples:
            min_count = np.full(self.model_count, shared_params.min_samples_leaf, np.float64)
            if shared_params.min_samples_leaf < 1 and per_model_params.row_count is not None:
                min_count = np.ceil(min_count * per_model_params.row_count)
            # A count of 1 excludes no split, not even one with an empty child.
            self.min_samples_leaf = device_context.to_device((min_count * (min_count > 1))[:, None, None])

    @property
    def criterion(self) -> SplitCriterion:
        return SplitCriterion(type(self).gain_formula, self.smoothing, TIE_TOLERANCE)

    @property
    def l2_smoothing(self) -> Array | None:
        """Each model's `smoothing` plus its L2 penalty: (n_models, 1, 1). None without a penalty."""
        return None if self.l2_penalty is None else self.smoothing + self.l2_factor * self.l2_penalty

    @abstractmethod
    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        """Set the row statistics. A warm start passes its initial scores in `RowState.memory`."""

    @abstractmethod
    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        """The leaf values, estimator weight and weighted error of this round."""

    @abstractmethod
    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        """Update the row statistics for the next round. Modify the arrays of `self` only in place."""

    def to_response_sums(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Convert a pair of statistics to the weighted sum of the response and the total weight."""
        return first, second

    def make_constraints(
        self,
        counts: Array | None,
        direction: Array | None,
        value_bounds: Array | None,
        feature_mask: Array | None,
    ) -> Constraints | None:
        """The constraints of a split search, or None if `shared_params` sets none."""
        params = self.shared_params
        if not params.has_constraints:
            return None
        formula = type(self).raw_value_formula
        return Constraints(
            formula, self.min_samples_leaf, counts, direction, value_bounds, self.l2_smoothing, feature_mask
        )

    def find_impure_nodes(self, dataset: DatasetProtocol, totals: Array, first_node: int) -> Array:
        """Whether the response varies in each node from `first_node` on: (n_models, n_nodes).

        `totals` (n_models, n_nodes, n_outputs, 2) are the nodes' statistics. They do not determine the
        variance, so this takes a pass over the rows.
        """
        xp = self.xp
        if first_node == 0:
            squares = dataset.map(_sum_squares)
        else:
            dataset.map(_replace_stats_with_squares)
            sums = dataset.sum_by_node(first_node + totals.shape[1])
            dataset.map(_restore_stats)
            squares = xp.sum(sums[:, first_node:, :, 0], axis=2)
        explained = xp.sum(totals[..., 0] ** 2 / (xp.abs(totals[..., 1]) + MIN_WEIGHT), axis=2)
        return squares * (1 - MIN_IMPURITY) > explained + MIN_IMPURITY

    def compute_raw_values(self, leaves: Leaves) -> Array:
        """The raw leaf values (n_models, n_nodes, n_outputs), clipped to `leaves.value_bounds`."""
        xp, bounds = self.xp, leaves.value_bounds
        smoothing = self.smoothing if (l2_smoothing := self.l2_smoothing) is None else l2_smoothing
        values = type(self).raw_value_formula(xp, leaves.sums[..., 0], leaves.sums[..., 1], smoothing)
        return values if bounds is None else xp.minimum(xp.maximum(values, bounds[..., :1]), bounds[..., 1:])

    def find_stop_rounds(self, error: FloatArray, is_first: BoolArray) -> tuple[BoolArray, BoolArray]:
        """Two masks (n_models, n_rounds): rounds that stop the fit and are kept, and rounds with no edge.

        `is_first` marks a model's first round. If a perfect stump exists, that round finds it. A later
        error near 0 only means that the misclassified rows have tiny weights. With an L2 penalty, no
        round is final: it would take the maximum step.
        """
        is_final = is_first & (error <= ERROR_TOLERANCE) & (not self.shared_params.has_l2_regularization)
        return is_final, error >= self.random_guess_error - TIE_TOLERANCE

    def finalize_rounds(self, history: RoundHistory, is_final: BoolArray) -> RoundHistory:
        """Convert `history` to the stored values. `is_final` is the first mask of `find_stop_rounds`.

        Later rounds would only repeat a perfect first round, so that one takes the maximum step.
        """
        if is_final.any():
            rate = np.broadcast_to(self.per_model_params.learning_rate[:, None], is_final.shape)[is_final]
            history.values[is_final] = np.sign(history.values[is_final]) * MAX_STEP * rate[:, None, None]
        return history


def _compute_squares(state: RowState) -> Array:
    """Each row's weight times its squared response: (n_models, n_outputs, n_samples)."""
    stats = state.stats if state.sample is None else state.sample
    return stats[..., 0] ** 2 / (stats[..., 1] + MIN_WEIGHT)


def _sum_squares(state: RowState) -> Array:
    xp, squares = get_namespace(state.stats), _compute_squares(state)
    return reduce_rows(xp.sum, xp.reshape(squares, (squares.shape[0], -1)))


def _replace_stats_with_squares(state: RowState) -> None:
    """Make `sum_by_node` sum the squares, until `_restore_stats`."""
    state.algorithm_state["stats"] = state.stats
    state.stats = get_namespace(state.stats).stack([_compute_squares(state)] * 2, axis=-1)


def _restore_stats(state: RowState) -> None:
    state.stats = state.algorithm_state.pop("stats")


def compute_initial_weights(state: RowState, class_factor: Array) -> Array:
    """The normalized row weights (n_models, n_samples) before the first round."""
    return state.weight * take_per_model(class_factor, state.target)


def compute_positive_mask(state: RowState, output_count: int) -> BitwiseArray:
    """Whether each row belongs to each output's class: (n_models, n_outputs, n_samples)."""
    context = DeviceContext.from_array(state.target)
    classes = context.arange(output_count) if output_count > 1 else context.arange(1, 2)
    return state.target[:, None, :] == context.xp.astype(classes, state.target.dtype)[:, None]


def apply_log_weights(weight: Array, exponent: Array) -> Array:
    """`weight * exp(exponent)`, normalized over all axes but the first, without overflow."""
    xp, axes = get_namespace(weight), tuple(range(1, weight.ndim))
    exponent = xp.where(weight > 0, exponent, -xp.inf)
    exponent = clip_symmetric(exponent - xp.max(exponent, axis=axes, keepdims=True), 500.0)
    weight = weight * xp.exp(exponent)
    return weight / xp.sum(weight, axis=axes, keepdims=True)
