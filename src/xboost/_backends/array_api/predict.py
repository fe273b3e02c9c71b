"""Traverse trees, and compute the sum or the weighted median of their leaf values."""

from __future__ import annotations

import numpy as np

from xboost._core.arrays import DeviceContext, find_first_true, split_range, take_first_axis, take_per_model
from xboost._core.trees import LEAF, MEDIAN_QUANTILE, Trees
from xboost._core.typing import Array

#: A (node, category code) pair is packed into one key as `node * _CODE_RANGE + code`.
_CODE_RANGE = 2**31


def sum_trees(X: Array, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None = None) -> Array:
    """Implement `BackendProtocol.sum_trees`."""
    context = DeviceContext.from_array(X)
    xp, row_count, models = context.xp, X.shape[0], np.arange(len(tree_bounds) - 1)
    model_index = context.to_device(
        models[:, None] if row_bounds is None else np.repeat(models, np.diff(row_bounds))[None, :]
    )
    start, stop = (
        take_first_axis(context.to_device(bounds), model_index)
        for bounds in (tree_bounds[:-1], tree_bounds[1:])
    )
    total = context.full((model_index.shape[0], row_count, trees.output_count), 0.0)
    if len(trees) == 0:
        return total
    traverser = _TreeTraverser(X, trees)
    block_size = 2**20 / (model_index.shape[0] * row_count * trees.output_count)
    for block in split_range(int(np.diff(tree_bounds).max()), block_size):
        tree = start + context.arange(block.start, block.stop)[:, None, None]
        is_in_model = tree < stop
        values = traverser.find_leaf_values(xp.where(is_in_model, tree, 0))
        total = total + xp.sum(xp.where(is_in_model[..., None], values, 0.0), axis=0)
    return total


def compute_medians(values: Array, weight: np.ndarray, stage_count: int) -> Array:
    """Implement `BackendProtocol.compute_medians`, for trees of the given `weight` (n_rounds,)."""
    context, medians = DeviceContext.from_array(values), []
    xp, values = context.xp, context.xp.permute_dims(values, (1, 0))
    order = xp.argsort(values, axis=1, stable=False)
    for round_count in range(len(weight) - stage_count + 1, len(weight) + 1):
        stage_weight = weight * (np.arange(len(weight)) < round_count)
        cumulative_weight = xp.cumulative_sum(take_first_axis(context.to_device(stage_weight), order), axis=1)
        median_rank = find_first_true(cumulative_weight >= float(stage_weight.sum()) * MEDIAN_QUANTILE)
        medians.append(take_per_model(values, take_per_model(order, median_rank)))
    return xp.stack(medians)


class _TreeTraverser:
    """Trees on the device of `X`, in which each leaf is its own left child."""

    def __init__(self, X: Array, trees: Trees) -> None:
        self.device_context = context = DeviceContext.from_array(X)
        nodes, is_leaf = np.arange(len(trees.feature)), trees.feature == LEAF
        left = np.where(is_leaf, nodes, np.repeat(trees.roots[:-1], np.diff(trees.roots)) + trees.left)
        self.depth, level = 0, trees.roots[:-1]
        while len(level := left[level[~is_leaf[level]]]):
            self.depth, level = self.depth + 1, np.concatenate([level, level + 1])
        keys = np.repeat(nodes, np.diff(trees.category_start)) * _CODE_RANGE + trees.categories
        self.keys = context.to_device(np.append(keys, np.iinfo(np.int64).max)) if len(keys) else None
        self.roots, self.left, self.value = map(context.to_device, (trees.roots, left, trees.value))
        self.feature = context.to_device(np.where(is_leaf, 0, trees.feature).astype(np.int64))
        self.threshold = context.to_device(np.where(is_leaf, np.inf, trees.threshold))
        self.missing_left = context.to_device(trees.missing_left | is_leaf)
        self.flat_X = context.xp.reshape(X, (-1,))
        self.row_start = context.arange(0, X.shape[0] * X.shape[1], X.shape[1])

    def find_leaf_values(self, tree: Array) -> Array:
        """Map `tree` indices (..., n_samples or 1) to leaf values (..., n_samples, n_outputs)."""
        xp, node = self.device_context.xp, take_first_axis(self.roots, tree)
        for _ in range(self.depth):
            x = take_first_axis(self.flat_X, self.row_start + take_first_axis(self.feature, node))
            x, threshold = xp.astype(x, xp.float64), take_first_axis(self.threshold, node)
            missing_left = take_first_axis(self.missing_left, node)
            goes_left = xp.where(xp.isnan(x) | xp.isnan(threshold), missing_left, x <= threshold)
            if self.keys is not None:
                is_category = xp.isnan(threshold) & ~xp.isnan(x)
                key = node * _CODE_RANGE + xp.astype(xp.where(is_category, x, 0.0), xp.int64)
                is_listed = take_first_axis(self.keys, xp.searchsorted(self.keys, key)) == key
                goes_left = goes_left ^ (is_category & is_listed)
            node = take_first_axis(self.left, node) + xp.astype(~goes_left, xp.int64)
        return take_first_axis(self.value, node)
