"""Discrete, real and gentle AdaBoost, and their multiclass (AdaBoost.MH) forms.

A row's two statistics are its weight as a negative and as a positive of each output; one of them is 0.
A round multiplies them by `exp(-label * value)`.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.array_api.dataset import RowMapper
from xboost._backends.protocols import DatasetProtocol, Formulas, RowState, SplitCriterion
from xboost._boosting.algorithms import formulas, gains
from xboost._boosting.algorithms.base import (
    MAX_EXPONENT,
    MAX_STEP,
    MIN_IMPURITY,
    BoostingAlgorithm,
    Leaves,
    RoundResult,
    apply_log_weights,
    compute_initial_weights,
    compute_positive_mask,
)
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._boosting.tree_builder import RoundHistory
from xboost._core.arrays import DeviceContext, clip_symmetric, get_namespace
from xboost._core.constants import TIE_TOLERANCE
from xboost._core.typing import Array, BoolArray, FloatArray


def _initialize_stats(state: RowState, class_factor: Array, output_count: int) -> None:
    xp, is_positive = get_namespace(class_factor), compute_positive_mask(state, output_count)
    weight = compute_initial_weights(state, class_factor)[:, None, :]
    if output_count > 1:
        # The true class gets half of a row's weight, and the other classes share the rest equally.
        weight = xp.where(is_positive, weight / 2, weight / (2 * (output_count - 1)))
    if "init_scores" in state.algorithm_state:
        scores = state.algorithm_state.pop("init_scores")
        weight = apply_log_weights(weight, xp.where(is_positive, -scores, scores))
    state.stats = xp.where(xp.stack([~is_positive, is_positive], axis=-1), weight[..., None], 0.0)


class ExponentialLossBoosting(BoostingAlgorithm):
    """The base of the algorithms that minimize the exponential loss. Subclasses override the formulas."""

    gain_formula = gains.compute_gini_gain
    balance_formula = gains.compute_class_balance
    raw_value_formula = formulas.compute_mean_label
    vote_formula = formulas.get_confidence_vote
    weight_formula = formulas.get_learning_rate

    def __init__(
        self, device_context: DeviceContext, shared_params: SharedParams, per_model_params: PerModelParams
    ) -> None:
        super().__init__(device_context, shared_params, per_model_params)
        cls = type(self)
        self.formulas = Formulas(
            cls.raw_value_formula,
            cls.vote_formula,
            formulas.select_misclassified_weight,
            cls.weight_formula,
            formulas.compute_exponential_loss,
        )
        self.l2_factor = 1 / self.output_count  # The outputs share the total weight.
        self.may_overflow = per_model_params.learning_rate.max() * MAX_STEP > MAX_EXPONENT
        self.stump_formulas = None if self.may_overflow else self.formulas
        self.labels = device_context.to_device(np.array([-1.0, 1.0]))
        # With sampling, a stump is grown as a tree, so its root precedes its leaves.
        self.sides = device_context.to_device(
            np.array([[0.0]] * shared_params.is_randomized + [[-1.0], [1.0]])
        )

    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        dataset.map(_initialize_stats, self.class_factor, self.output_count)

    def to_response_sums(self, first: Array, second: Array) -> tuple[Array, Array]:
        return second - first, second + first

    def find_impure_nodes(self, dataset: DatasetProtocol, totals: Array, first_node: int) -> Array:
        return self.xp.max(self.xp.minimum(totals[..., 0], totals[..., 1]), axis=2) > MIN_IMPURITY

    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        xp, sums, raw_values = self.xp, leaves.sums, self.compute_raw_values(leaves)
        is_stump = self.shared_params.has_one_split
        difference = raw_values[:, -1:, :] - raw_values[:, -2:-1, :] if is_stump else None
        sides = self.sides
        if is_stump and self.shared_params.max_features:
            # A root is a leaf if its features have no valid split. It then votes for its majority.
            sides = xp.where(sides == 0, formulas.compute_majority_vote(xp, raw_values, sides, sides), sides)
        votes = self.formulas.compute_vote(xp, raw_values, difference, sides)
        error = xp.sum(
            self.formulas.compute_weighted_error(xp, votes, sums[..., 0], sums[..., 1]), axis=(1, 2)
        )
        weight = self.formulas.compute_weight(xp, error, self.learning_rate, self.random_guess_error)
        return RoundResult(votes * weight[:, None, None], weight, error)

    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        xp = self.xp
        values = clip_symmetric(result.values, MAX_EXPONENT) if self.may_overflow else result.values
        factors = self.formulas.compute_factor(xp, values[..., None], self.labels)
        if leaves.stump_split is not None:
            dataset.update_stump_weights(leaves.stump_split, factors)
        else:
            dataset.update_weights(factors / xp.sum(leaves.sums * factors, axis=(1, 2, 3), keepdims=True))


class GentleAdaBoost(ExponentialLossBoosting):
    """Friedman, Hastie and Tibshirani (2000): a leaf predicts the weighted mean of its -1 and +1 labels."""


class RealAdaBoost(ExponentialLossBoosting):
    """Schapire and Singer (1999): a leaf predicts its smoothed half log-odds."""

    gain_formula = gains.compute_normalizer_gain
    raw_value_formula = formulas.compute_half_log_odds

    def __init__(
        self, device_context: DeviceContext, shared_params: SharedParams, per_model_params: PerModelParams
    ) -> None:
        super().__init__(device_context, shared_params, per_model_params)
        self.smoothing = 1e-4 / self.output_count
        self.l2_factor /= 2  # `smoothing` is added to the weight of both classes.


class DiscreteAdaBoost(ExponentialLossBoosting):
    """Freund and Schapire (1997) on trees: a leaf votes for its majority, and the tree's weight is alpha."""

    vote_formula = formulas.compute_majority_vote
    weight_formula = formulas.compute_alpha

    def find_stop_rounds(self, error: FloatArray, is_first: BoolArray) -> tuple[BoolArray, BoolArray]:
        is_perfect, has_no_edge = super().find_stop_rounds(error, is_first)
        # A tree's error is summed from the rows, so it is 0 only if no row is misclassified.
        return is_perfect if self.shared_params.uses_stumps else error == 0, has_no_edge

    def finalize_rounds(self, history: RoundHistory, is_final: BoolArray) -> RoundHistory:
        return history


class DiscreteStumpAdaBoost(DiscreteAdaBoost):
    """The textbook stump: the minimum weighted error, with opposite votes in the two leaves."""

    raw_value_formula = formulas.compute_label_sum
    vote_formula = formulas.compute_polarity_vote

    @property
    def criterion(self) -> SplitCriterion:
        # The edge is 1 - 2 * error, so its tolerance is twice that of an error.
        return SplitCriterion(gains.compute_edge, 0.0, 2 * TIE_TOLERANCE, is_signed=True)
