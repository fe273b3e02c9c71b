"""Row weights: before the first round, and recomputed from a fitted model."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from xboost._backends.array_api.dataset import RowMapper
from xboost._backends.protocols import RowState
from xboost._boosting.algorithms import create_algorithm
from xboost._boosting.algorithms.r2 import compute_loss
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._core.arrays import DeviceContext, get_namespace
from xboost._core.typing import Array
from xboost._model import predict
from xboost._model.model import Model, is_additive


def compute_class_factors(
    totals: np.ndarray, class_weight: np.ndarray, is_balanced: np.ndarray
) -> np.ndarray:
    """`PerModelParams.class_factor`, from the `totals` of `sample_weight` by class (n_models, n_classes)."""
    class_totals = class_weight * np.where(is_balanced[:, None], totals > 0, totals)
    return class_totals / class_totals.sum(axis=1, keepdims=True) / np.where(totals > 0, totals, 1.0)


def iterate_init_scores(
    model: Model, X: Array, target: Array, weight: Array, loss: str | None, thread_count: int
) -> Iterator[Array]:
    """The state from which an algorithm resumes after each round: (1, n_outputs, n_samples).

    That is the scores, or the logarithm of each row's cumulative weight factor in AdaBoost.R2.
    """
    xp = get_namespace(weight)
    if is_additive(model.algorithm):
        for scores in predict.iterate_staged_scores(model, X, thread_count):
            yield xp.permute_dims(scores, (1, 0))[None, ...]
        return
    exponent = xp.zeros_like(weight)
    for index, tree_weight in enumerate(model.trees.weight.tolist()):
        values = predict.predict_tree_values(X, model.trees.slice_rounds(index, index + 1), thread_count)[
            ..., 0
        ]
        absolute_error = xp.where(weight > 0, xp.abs(values - target), 0.0)
        exponent = exponent + tree_weight * compute_loss(
            absolute_error / (xp.max(absolute_error) + 1e-300), loss
        )
        yield exponent[None, ...]


def compute_row_weights(
    state: RowState, shared_params: SharedParams, per_model_params: PerModelParams, init_scores: Array
) -> Array:
    """The weights (n_samples,) with which one model would fit its next round."""
    device_context = DeviceContext.from_array(init_scores)
    state.algorithm_state["init_scores"] = init_scores
    algorithm = create_algorithm(device_context, shared_params, per_model_params)
    algorithm.initialize_stats(RowMapper(state))
    _, weight = algorithm.to_response_sums(state.stats[0, :, :, 0], state.stats[0, :, :, 1])
    return device_context.xp.sum(weight, axis=0) / device_context.xp.sum(weight)
