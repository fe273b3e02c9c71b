"""Predict from the user's matrix, in any dtype and with any strides."""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.jit import DeviceArray, find_lower_bound, get_thread_index
from xboost._backends.cuda.launcher import Launcher
from xboost._core.trees import LEAF, Trees


def _add_leaves(
    scores: DeviceArray,
    X: DeviceArray,
    tree_bounds: DeviceArray,
    row_bounds: DeviceArray,
    roots: DeviceArray,
    feature: DeviceArray,
    threshold: DeviceArray,
    missing_left: DeviceArray,
    left: DeviceArray,
    value: DeviceArray,
    category_start: DeviceArray,
    categories: DeviceArray,
) -> None:
    """A thread walks one row through the trees of one job, in order."""
    layer, row = get_thread_index() // len(X), get_thread_index() % len(X)
    if layer >= len(scores):
        return
    model = layer
    if len(row_bounds) > 0:
        model = find_lower_bound(row_bounds, 0, len(row_bounds), row + 1) - 1
    for tree in range(tree_bounds[model], tree_bounds[model + 1]):
        node = roots[tree]
        while feature[node] != LEAF:
            feature_value, split_threshold, goes_left = (
                float(X[row, feature[node]]),
                threshold[node],
                missing_left[node],
            )
            if feature_value == feature_value and split_threshold == split_threshold:
                goes_left = feature_value <= split_threshold
            elif feature_value == feature_value:
                stop = int(category_start[node + 1])
                position = find_lower_bound(categories, int(category_start[node]), stop, feature_value)
                if position < stop:
                    goes_left = goes_left != (categories[position] == feature_value)
            node = roots[tree] + left[node] + 1 - int(goes_left)
        for output in range(value.shape[1]):
            scores[layer, row, output] += value[node, output]


def sum_trees(
    launcher: Launcher, X: DeviceArray, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None
) -> DeviceArray:
    """The reference `sum_trees`."""
    layer_count = len(tree_bounds) - 1 if row_bounds is None else 1
    scores = launcher.zeros((layer_count, X.shape[0], trees.output_count))
    bounds = [
        np.asarray(array, np.int64)
        for array in (tree_bounds, () if row_bounds is None else row_bounds, trees.roots)
    ]
    splits = trees.feature, trees.threshold, trees.missing_left, trees.left
    tables = map(
        launcher.device_context.to_device,
        (*bounds, *splits, trees.value, trees.category_start, trees.categories),
    )
    launcher.launch_threads(_add_leaves, layer_count * X.shape[0], scores, X, *tables)
    return scores
