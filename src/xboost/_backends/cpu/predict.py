"""Sum the leaf values that rows reach, one block of rows at a time.

Each feature of a block is copied to a contiguous column when a tree first needs it. A small tree is then
evaluated in a few branch-free passes over those columns; a large one is traversed row by row.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu.jit import allocate_aligned, as_kernel_input, jit_helper, jit_inline, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._backends.cpu.simd import (
    add_in_place,
    broadcast_wide,
    load_wide,
    select_if_greater,
    select_if_less_equal,
    store_vector,
)
from xboost._core.constants import SIMD_WIDTH
from xboost._core.threads import ThreadPool
from xboost._core.trees import LEAF, Trees

BLOCK_ROWS = 256
_MAX_SMALL_TREE_NODES = 127

#: (roots, value, (feature, threshold, missing_left, left, category_start, categories)) of `Trees`.
type _TreeArrays = tuple[np.ndarray, np.ndarray, Buffers]
#: (column_cache, scores, nodes, category_flags, subtree_results).
type _Scratch = tuple[Buffers, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@jit_inline
def get_cached_column(column_cache: Buffers, X: np.ndarray, low: int, feature: int) -> np.ndarray:
    """Return a contiguous copy of `feature` for the block `X`, which starts at row `low`."""
    columns, cached_block = column_cache
    column = columns[feature, : len(X)]
    if cached_block[feature] != low:
        cached_block[feature] = low
        for row in range(len(X)):
            column[row] = X[row, feature]
    return column


@jit_helper
def goes_right(value: float, threshold: float, missing_left: bool) -> bool:
    return (value > threshold) | ((value != value) & (not missing_left))


@jit_helper
def contains_category(categories: np.ndarray, value: float) -> bool:
    """Whether the sorted `categories` contain `value`."""
    low, high = 0, len(categories)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if categories[middle] < value else (low, middle)
    return low < len(categories) and categories[low] == value


@jit_helper
def _add_stump(
    scores: np.ndarray, column: np.ndarray, threshold: float, missing_left: bool, value: np.ndarray
) -> None:
    for output in range(len(scores)):
        output_scores, left, right = scores[output], value[1, output], value[2, output]
        for row in range(len(column)):
            output_scores[row] += right if goes_right(column[row], threshold, missing_left) else left


@jit_helper
def _route_categories(
    is_right: np.ndarray,
    column: np.ndarray,
    categories: np.ndarray,
    category_flags: np.ndarray,
    missing_left: bool,
) -> None:
    """Set `is_right` to 1 for the rows that a categorical split sends right, and to 0 for the others."""
    unknown_category = float(len(category_flags) - 1)
    for category in categories:
        category_flags[category] = True
    for row in range(len(column)):
        category = column[row] if column[row] < unknown_category else unknown_category
        is_right[row] = (
            category_flags[np.uint32(np.int32(category if category >= 0 else unknown_category))]
            == missing_left
        )
    for category in categories:
        category_flags[category] = False


@jit_helper
def _evaluate_small_tree(
    subtree_results: np.ndarray,
    X: np.ndarray,
    low: int,
    column_cache: Buffers,
    category_flags: np.ndarray,
    trees: _TreeArrays,
    tree: int,
) -> None:
    """Compute each row's result for every subtree, bottom-up.

    The result is the leaf's value if there is one output, and otherwise the leaf's index.
    """
    roots, value, (feature, threshold, missing_left, left, category_start, categories) = trees
    root, width = roots[tree], subtree_results.shape[1]
    for node_index in range(roots[tree + 1] - 1, root - 1, -1):
        target = subtree_results[node_index - root]
        if feature[node_index] == LEAF:
            store_vector(
                target, 0, broadcast_wide(value[node_index, 0] if value.shape[1] == 1 else node_index - root)
            )
            continue
        column = get_cached_column(column_cache, X, low, feature[node_index])
        node_threshold = threshold[node_index]
        child = left[node_index]
        if node_threshold != node_threshold:
            node_categories = categories[category_start[node_index] : category_start[node_index + 1]]
            _route_categories(target, column, node_categories, category_flags, missing_left[node_index])
            column, node_threshold = target[: len(X)], 0.5
        # A leaf stores a single vector, which all rows read with a step of 0.
        left_step, right_step = feature[root + child] != LEAF, feature[root + child + 1] != LEAF
        missing_right = not missing_left[node_index]
        for row in range(0, len(X), SIMD_WIDTH):
            left_result = load_wide(subtree_results, child * width + row * left_step)
            right_result = load_wide(subtree_results, (child + 1) * width + row * right_step)
            values, bound = load_wide(column, row), broadcast_wide(node_threshold)
            if missing_right:
                store_vector(target, row, select_if_less_equal(values, bound, left_result, right_result))
            else:
                store_vector(target, row, select_if_greater(values, bound, right_result, left_result))


@jit_helper
def _traverse_tree(node: np.ndarray, X: np.ndarray, split_fields: Buffers, root: int) -> None:
    feature, threshold, missing_left, left, category_start, categories = split_fields
    for row in range(len(node)):
        node_index = np.uint64(root)
        while feature[node_index] != LEAF:
            value = np.float64(X[row, np.uint32(feature[node_index])])
            if threshold[node_index] == threshold[node_index]:
                right = goes_right(value, threshold[node_index], missing_left[node_index])
            else:
                start, stop = category_start[node_index], category_start[np.int64(node_index) + 1]
                right = contains_category(categories[start:stop], value) == missing_left[node_index]
            node_index = np.uint64(root + left[node_index] + right)
        node[row] = np.int64(node_index) - root


@jit_helper
def _score_block(
    out: np.ndarray, X: np.ndarray, low: int, first: int, stop: int, trees: _TreeArrays, scratch: _Scratch
) -> None:
    roots, value, split_fields = trees
    column_cache, scores, nodes, category_flags, subtree_results = scratch
    feature, threshold, missing_left = split_fields[:3]
    node = nodes[: len(X)]
    for output in range(len(scores)):
        for row in range(len(X)):
            scores[output, row] = 0.0
    for tree in range(first, stop):
        root, node_count = roots[tree], roots[tree + 1] - roots[tree]
        is_stump = node_count == 3 and threshold[root] == threshold[root]
        if is_stump and len(X) == 1:
            leaf = root + 1 + goes_right(X[0, feature[root]], threshold[root], missing_left[root])
            for output in range(len(scores)):
                scores[output, 0] += value[leaf, output]
            continue
        if is_stump:
            column = get_cached_column(column_cache, X, low, feature[root])
            _add_stump(scores, column, threshold[root], missing_left[root], value[root:])
            continue
        if 1 < node_count <= _MAX_SMALL_TREE_NODES and len(X) > 8:
            _evaluate_small_tree(subtree_results, X, low, column_cache, category_flags, trees, tree)
            if len(scores) == 1:
                for row in range(0, len(X), SIMD_WIDTH):
                    add_in_place(scores, row, load_wide(subtree_results, row))
                continue
            for row in range(len(node)):
                node[row] = np.int64(subtree_results[0, row])
        else:
            _traverse_tree(node, X, split_fields, root)
        for output in range(len(scores)):
            output_scores, leaf_values = scores[output], value[root:, output]
            for row in range(len(node)):
                output_scores[row] += leaf_values[np.uint64(node[row])]
    for output in range(len(scores)):
        for row in range(len(X)):
            out[row, output] = scores[output, row]


@jit_kernel
def _sum_trees(
    low: int,
    high: int,
    out: np.ndarray,
    X: np.ndarray,
    trees: _TreeArrays,
    tree_bounds: np.ndarray,
    row_bounds: np.ndarray,
    scratch_buffer: np.ndarray,
    integer_buffer: np.ndarray,
    category_flags: np.ndarray,
) -> None:
    """Score rows `low:high`. If `row_bounds` is empty, every model scores every row."""
    is_shared, model, output_count = len(row_bounds) == 0, 0, out.shape[2]
    cached_block, node = integer_buffer[: X.shape[1]], integer_buffer[X.shape[1] :]
    for feature in range(len(cached_block)):
        cached_block[feature] = -1
    column_cache = scratch_buffer[_MAX_SMALL_TREE_NODES + output_count :], cached_block
    scratch = (
        column_cache,
        scratch_buffer[_MAX_SMALL_TREE_NODES : _MAX_SMALL_TREE_NODES + output_count],
        node,
        category_flags,
        scratch_buffer[:_MAX_SMALL_TREE_NODES],
    )
    while low < high:
        stop = min(low + BLOCK_ROWS, high)
        if not is_shared:
            while row_bounds[model + 1] <= low:
                model += 1
            stop = min(stop, row_bounds[model + 1])
        for model_index in range(model, len(tree_bounds) - 1 if is_shared else model + 1):
            _score_block(
                out[model_index - model, low:stop],
                X[low:stop],
                low,
                tree_bounds[model_index],
                tree_bounds[model_index + 1],
                trees,
                scratch,
            )
        low = stop


_NO_ROW_BOUNDS = np.zeros(0, np.int64)


def sum_trees(
    thread_pool: ThreadPool,
    X: np.ndarray,
    trees: Trees,
    tree_bounds: np.ndarray,
    row_bounds: np.ndarray | None,
) -> np.ndarray:
    """Numba implementation of `ArrayApiBackend.sum_trees`."""
    (row_count, feature_count), model_count, output_count = X.shape, len(tree_bounds) - 1, trees.output_count
    out = np.empty((model_count if row_bounds is None else 1, row_count, output_count))
    split_fields = (
        trees.feature,
        trees.threshold,
        trees.missing_left,
        trees.left,
        trees.category_start,
        trees.categories,
    )
    args = (
        out,
        as_kernel_input(X),
        (trees.roots, trees.value, split_fields),
        tree_bounds,
        _NO_ROW_BOUNDS if row_bounds is None else row_bounds,
    )
    flag_count = int(trees.categories.max()) + 2 if len(trees.categories) else 1

    def make_worker(range_size: int) -> Callable[[int, int], None]:
        block_size = min(BLOCK_ROWS, -(-range_size // SIMD_WIDTH) * SIMD_WIDTH)
        shape = _MAX_SMALL_TREE_NODES + output_count + feature_count, block_size
        scratch_buffer = allocate_aligned(*shape) if block_size > SIMD_WIDTH else np.empty(shape)
        integer_buffer = np.empty(block_size + feature_count, np.int64)
        category_flags = np.zeros(flag_count, bool)
        return lambda low, high: _sum_trees(low, high, *args, scratch_buffer, integer_buffer, category_flags)

    if row_count == 1:
        make_worker(1)(0, 1)
        return out
    nodes_per_row = len(trees.feature) / (1 if row_bounds is None else model_count)
    cost_per_row = min(feature_count, nodes_per_row / 3) + nodes_per_row * output_count / 8
    thread_pool.run_interruptibly(make_worker, row_count, row_count * cost_per_row)
    return out
