"""SAMME (Zhu, Zou, Rosset and Hastie, 2009), with scikit-learn's conventions."""

from __future__ import annotations

import math

import numpy as np

from xboost._backends.array_api.dataset import RowMapper, scale_with_floor
from xboost._backends.protocols import DatasetProtocol, RowState
from xboost._boosting.algorithms import formulas
from xboost._boosting.algorithms.adaboost import DiscreteAdaBoost
from xboost._boosting.algorithms.base import (
    MAX_EXPONENT,
    Leaves,
    RoundResult,
    apply_log_weights,
    compute_initial_weights,
    compute_positive_mask,
)
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._boosting.tree_builder import RoundHistory
from xboost._core.arrays import (
    DeviceContext,
    clip_symmetric,
    find_first_true,
    get_namespace,
    reduce_rows,
    take_per_model,
)
from xboost._core.constants import TIE_TOLERANCE
from xboost._core.typing import Array, BoolArray


class BinarySamme(DiscreteAdaBoost):
    """Discrete AdaBoost on Gini splits. The estimator weight is twice alpha, or 1 for a perfect tree."""

    #: The ratio of a tree's weight to the magnitude of its leaf values.
    weight_per_value = 2.0

    def finalize_rounds(self, history: RoundHistory, is_final: BoolArray) -> RoundHistory:
        history.values[is_final] = np.sign(history.values[is_final]) / self.weight_per_value
        return history._replace(weight=np.where(is_final, 1.0, history.weight * self.weight_per_value))


def _set_weight(state: RowState, weight: Array) -> None:
    state.algorithm_state["weight"] = weight
    positive_weight = weight[:, None, :] * state.algorithm_state["one_hot"]
    state.stats = get_namespace(weight).stack(
        [weight[:, None, :] - positive_weight, positive_weight], axis=-1
    )


def _initialize_stats(state: RowState, class_factor: Array) -> None:
    xp, weight = get_namespace(class_factor), compute_initial_weights(state, class_factor)
    one_hot = xp.astype(compute_positive_mask(state, class_factor.shape[1]), xp.float64)
    state.algorithm_state["one_hot"] = one_hot
    if "init_scores" in state.algorithm_state:
        weight = apply_log_weights(
            weight, -xp.sum(state.algorithm_state.pop("init_scores") * one_hot, axis=1)
        )
    _set_weight(state, weight)


def _scale_misclassified_rows(state: RowState, predicted_class: Array, factor: Array) -> Array:
    """Multiply the weights of the misclassified rows by `factor`, and return the total weight."""
    xp, weight = get_namespace(factor), state.algorithm_state["weight"]
    is_misclassified = take_per_model(predicted_class, state.node) != xp.astype(state.target, xp.int64)
    state.algorithm_state["weight"] = xp.where(is_misclassified, weight * factor, weight)
    return reduce_rows(xp.sum, state.algorithm_state["weight"])


def _normalize_weights(state: RowState, total_weight: Array) -> None:
    _set_weight(state, scale_with_floor(state.algorithm_state["weight"], 1 / total_weight))


class MulticlassSamme(BinarySamme):
    """A row has one weight. Each class is a one-vs-rest output, so the summed gain is the Gini gain."""

    weight_per_value = 1.0

    def __init__(
        self, device_context: DeviceContext, shared_params: SharedParams, per_model_params: PerModelParams
    ) -> None:
        super().__init__(device_context, shared_params, per_model_params)
        self.random_guess_error, self.stump_formulas = 1 - 1 / self.class_count, None

    def initialize_stats(self, dataset: RowMapper | DatasetProtocol) -> None:
        dataset.map(_initialize_stats, self.class_factor)

    def compute_leaf_values(self, dataset: DatasetProtocol, leaves: Leaves) -> RoundResult:
        xp, raw_values = self.xp, self.compute_raw_values(leaves)
        predicted = find_first_true(raw_values >= xp.max(raw_values, axis=2, keepdims=True) - TIE_TOLERANCE)
        votes = xp.astype(predicted[..., None] == self.device_context.arange(self.class_count), xp.float64)
        error = xp.sum(votes * leaves.sums[..., 0], axis=(1, 2))
        alpha = formulas.compute_alpha(xp, error, self.learning_rate, self.random_guess_error)
        weight = 2 * alpha + math.log(self.class_count - 1) * self.learning_rate
        return RoundResult(votes * weight[:, None, None], weight, error, predicted)

    def update_weights(self, dataset: DatasetProtocol, leaves: Leaves, result: RoundResult) -> None:
        if leaves.stump_split is not None:
            dataset.split_rows(leaves.stump_split)
        factor = self.xp.exp(clip_symmetric(result.weight, MAX_EXPONENT))[:, None]
        total_weight = dataset.map(_scale_misclassified_rows, result.predicted_class, factor)
        dataset.map(_normalize_weights, total_weight)
