"""Predict with all the models of a batch, one block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from xboost._core.arrays import DeviceContext, get_namespace, take_first_axis, to_host
from xboost._core.trees import compute_bounds, concat_ranges
from xboost._core.typing import Array
from xboost._model import predict
from xboost._model.batch import Batch, ModelBlock
from xboost._model.model import is_additive
from xboost._model.probability import compute_probabilities, predict_class_indices
from xboost._model.row_ranges import RowRanges, take_matrix_rows


def _iterate_block_scores(
    batch: Batch, X: Any, row_ranges: RowRanges | None, thread_count: int
) -> Iterator[tuple[ModelBlock, Array, np.ndarray]]:
    """Yield each block, its scores, and their indices in the result.

    Without `row_ranges`, the scores are (n_models, n_samples, n_outputs) and the indices are model indices.
    With them, the scores are (1, n_samples, n_outputs), ordered by model, and the indices are row indices.
    """
    for block in batch.blocks:
        indices, block_X, row_bounds = block.model_indices, X, None
        if row_ranges is not None:
            row_counts = row_ranges.length[block.model_indices]
            indices = concat_ranges(row_ranges.start[block.model_indices], row_counts)
            row_bounds = compute_bounds(row_counts)
            indices = indices if row_ranges.order is None else row_ranges.order[indices]
            if not len(indices):
                continue
            block_X = take_matrix_rows(X, indices)
        if is_additive(block.algorithm):
            scores = predict.sum_trees(block_X, block.trees, block.tree_bounds, row_bounds, thread_count)
            yield block, predict.snap_zero_scores(scores, block.algorithm), indices
            continue
        matrices = (
            [X] * len(indices)
            if row_bounds is None
            else [block_X[start:stop, :] for start, stop in pairwise(row_bounds.tolist())]
        )
        medians = [
            predict.predict_scores(batch.get_model(model_index), matrix, thread_count)[None, ...]
            for model_index, matrix in zip(block.model_indices.tolist(), matrices)
            if matrix.shape[0]
        ]
        yield block, get_namespace(medians[0]).concat(medians, axis=0 if row_ranges is None else 1), indices


def iterate_model_scores(
    batch: Batch, X: Any, row_ranges: RowRanges | None, thread_count: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each model's index and its scores (n_samples, n_outputs) on the host."""
    for block, scores, _ in _iterate_block_scores(batch, X, row_ranges, thread_count):
        host_scores = to_host(scores)
        parts = (
            host_scores
            if row_ranges is None
            else np.split(host_scores[0], np.cumsum(row_ranges.length[block.model_indices])[:-1])
        )
        yield from zip(block.model_indices.tolist(), parts)


def predict_batch(
    batch: Batch, X: Any, row_ranges: RowRanges | None, method: str, thread_count: int
) -> Array:
    """Compute the prediction `method` over all classes of the batch. "predict" returns class indices.

    The result is (n_models, n_samples, ...) without `row_ranges`, and (n_samples, ...) with ranges that
    cover every row once.
    """
    parts, part_indices = [], []
    for block, scores, indices in _iterate_block_scores(batch, X, row_ranges, thread_count):
        position = np.arange(len(block.model_indices))
        position = (
            position[:, None]
            if row_ranges is None
            else np.repeat(position, row_ranges.length[block.model_indices])[None]
        )
        part = _convert_scores(batch, block, scores, position, method)
        parts.append(part if row_ranges is None else part[0, ...])
        part_indices.append(indices)
    context, order = DeviceContext.from_array(parts[0]), np.concatenate(part_indices)
    result = context.xp.concat(parts, axis=0)
    if (order[1:] > order[:-1]).all():
        return result
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return take_first_axis(result, context.to_device(inverse))


def _convert_scores(
    batch: Batch, block: ModelBlock, scores: Array, position: np.ndarray, method: str
) -> Array:
    """Convert `scores` to the result of `method`, aligned with the classes of the batch.

    `position` is the block's model for each score, and broadcasts to (n_models, n_samples).
    """
    if batch.classes is None:
        return scores[..., 0]
    context = DeviceContext.from_array(scores)
    xp, class_count, batch_class_count = context.xp, block.class_indices.shape[1], len(batch.classes)
    if method == "predict":
        class_indices = predict_class_indices(scores, block.algorithm, class_count)
        if class_count == batch_class_count:
            return class_indices
        class_table = context.to_device(block.class_indices.ravel().astype(np.int64))
        return take_first_axis(class_table, class_indices + context.to_device(position * class_count))
    if method == "predict_proba":
        values, fill_value = compute_probabilities(scores, block.algorithm, class_count), 0.0
    elif batch_class_count <= 2:
        # A model that was fitted on only one of two classes has an infinite score.
        offset = (
            np.where(block.class_indices[:, 0] == 1, np.inf, -np.inf)[position]
            if class_count < batch_class_count
            else np.zeros(1)
        )
        return scores[..., 0] + context.to_device(offset)
    else:
        values, fill_value = xp.concat([-scores, scores], axis=-1) if class_count == 2 else scores, -np.inf
    if class_count == batch_class_count:
        return values
    column = np.full((len(block.model_indices), batch_class_count), class_count)
    np.put_along_axis(column, block.class_indices, np.arange(class_count), axis=1)
    values = xp.concat([values, context.full((*values.shape[:2], 1), fill_value)], axis=-1)
    indices = xp.broadcast_to(context.to_device(column[position]), (*values.shape[:2], batch_class_count))
    return xp.take_along_axis(values, indices, axis=2)
