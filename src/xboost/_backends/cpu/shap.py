"""Exact Shapley values of trees.

Take a leaf of value v and a feature j on its path. Let k (`one_fraction`) be 1 if the row passes all the
path's tests of j, and otherwise 0. Let u (`zero_fraction`) be the fraction of a *reference* that passes them.
The leaf's contribution to j is

    v (k - u) * integral over t from 0 to 1 of the product of (k' t + u' (1 - t)) over its other features.

The integrand is a polynomial in t, so Gauss-Legendre quadrature is exact. The products are computed top-down
and summed bottom-up, which makes the cost linear in the node count.

A reference is the fraction that each node sends left. The training fractions give path-dependent values. A
background row is a reference of zeros and ones, and the mean over such rows gives interventional values.

The result depends on a row only through the outcomes of the tree's splits, so a small tree memoizes it in a
table indexed by that bit pattern.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from xboost._backends.cpu.jit import as_kernel_input, jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._backends.cpu.predict import BLOCK_ROWS, contains_category, get_cached_column, goes_right
from xboost._core.arrays import split_range
from xboost._core.threads import ThreadPool
from xboost._core.trees import LEAF, Trees, compute_bounds

#: A tree is memoized if it has at most this many splits, and `X` has at least this many rows.
_MAX_TABLE_SPLITS, _MIN_TABLE_ROWS = 10, 8
#: The approximate element count of the tables and references of the trees that are explained together.
_MAX_GROUP_ELEMENTS = 2**21

#: (roots, (left, value, parent, previous_test), references).
type _TreeArrays = tuple[np.ndarray, Buffers, Buffers]
#: (quadrature, used_features, slot, out_column, rank, table_bounds).
type _Lookup = tuple[Buffers, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
#: (column_cache, totals, patterns, is_right, table, is_filled, unfilled_count, buffers).
type _Scratch = tuple[
    Buffers, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, Buffers
]


@jit_helper
def _evaluate_split(value: float, node: int, split_fields: Buffers) -> bool:
    _, threshold, missing_left, category_start, categories = split_fields
    if threshold[node] == threshold[node]:
        return goes_right(value, threshold[node], missing_left[node])
    return (
        contains_category(categories[category_start[node] : category_start[node + 1]], value)
        == missing_left[node]
    )


@jit_helper
def _evaluate_splits(
    is_right: np.ndarray, row: np.ndarray, root: int, node_count: int, split_fields: Buffers
) -> None:
    for node in range(node_count):
        feature = split_fields[0][root + node]
        is_right[node] = feature != LEAF and _evaluate_split(
            np.float64(row[feature]), root + node, split_fields
        )


@jit_kernel
def _evaluate_splits_by_row(is_right: np.ndarray, X: np.ndarray, root: int, split_fields: Buffers) -> None:
    for row in range(len(X)):
        _evaluate_splits(is_right[row], X[row], root, is_right.shape[1], split_fields)


@jit_kernel
def _link_nodes(roots: np.ndarray, feature: np.ndarray, left: np.ndarray, links: np.ndarray) -> int:
    """Fill `links` (4, n_nodes), and return the maximum count of distinct features on a path.

    For each node, with indices relative to its root, `links` has: its parent; the last node on its path that
    was reached by a test of the same feature, or 0; its index among the tree's splits; and the count of
    distinct features tested by its ancestors.
    """
    parent, previous_test, rank, distinct_count = links[0], links[1], links[2], links[3]
    max_distinct_count = 1
    for tree in range(len(roots) - 1):
        root, count = roots[tree], 0
        for node in range(root, roots[tree + 1]):
            if feature[node] == LEAF:
                continue
            ancestor = node - root
            while ancestor and feature[root + parent[root + ancestor]] != feature[node]:
                ancestor = parent[root + ancestor]
            previous_test[node], rank[node], count = ancestor, count, count + 1
            for child in range(root + left[node], root + left[node] + 2):
                parent[child], distinct_count[child] = node - root, distinct_count[node] + (ancestor == 0)
                max_distinct_count = max(max_distinct_count, distinct_count[child])
    return max_distinct_count


@jit_helper
def _compute_path_products(
    is_right: np.ndarray,
    left_fraction: np.ndarray,
    root: int,
    nodes: Buffers,
    points: np.ndarray,
    buffers: Buffers,
) -> int:
    """Queue the nodes that the row, the reference or a mix of both reaches, and return their count."""
    left, value, _, previous_test = nodes
    queue, one_fraction, zero_fraction, inverse, product, sums = buffers
    queue_index, count = 0, 1
    while queue_index < count:
        node, queue_index = queue[queue_index], queue_index + 1
        for output in range(sums.shape[1]):
            for point in range(len(points)):
                sums[node, output, point] = value[root + node, output] * product[node, point]
        if left[root + node] == 0:
            continue
        previous = previous_test[root + node]
        for side in range(2):
            k = one_fraction[previous] * (is_right[node] == side)
            u = zero_fraction[previous] * (1 - left_fraction[node] if side else left_fraction[node])
            if k + u < 1e-200:
                continue
            child = left[root + node] + side
            one_fraction[child], zero_fraction[child], queue[count], count = k, u, child, count + 1
            for point in range(len(points)):
                factor = k * points[point] + u * (1 - points[point])
                inverse[child, point] = 1 / factor
                product[child, point] = product[node, point] * factor * inverse[previous, point]
    return count


@jit_helper
def _add_contributions(
    contributions: np.ndarray,
    output_index: np.ndarray,
    is_right: np.ndarray,
    tree: int,
    trees: _TreeArrays,
    quadrature: Buffers,
    buffers: Buffers,
) -> None:
    """Add each split's contribution to `contributions[output_index[split]]`, for outcomes `is_right`."""
    (roots, nodes, (first, offsets, left_fraction, weight)), (points, quadrature_weights) = trees, quadrature
    (_, _, parent, previous_test), (queue, one_fraction, zero_fraction, inverse, _, sums) = nodes, buffers
    root, node_count = roots[tree], roots[tree + 1] - roots[tree]
    for reference in range(first[tree], first[tree + 1]):
        reference_fraction = left_fraction[offsets[tree] + (reference - first[tree]) * node_count :]
        queue_size = _compute_path_products(is_right, reference_fraction, root, nodes, points, buffers)
        for queue_index in range(queue_size - 1, 0, -1):
            child = queue[queue_index]
            node = parent[root + child]
            # A previous test of this feature also counts these leaves, so subtract its term.
            previous = previous_test[root + node]
            difference = one_fraction[child] - zero_fraction[child]
            previous_difference = one_fraction[previous] - zero_fraction[previous]
            for output in range(sums.shape[1]):
                total = 0.0
                for point in range(len(points)):
                    slope = (
                        difference * inverse[child, point] - previous_difference * inverse[previous, point]
                    )
                    total += quadrature_weights[point] * slope * sums[child, output, point]
                    sums[node, output, point] += sums[child, output, point]
                contributions[output_index[root + node], output] += weight[reference] * total


@jit_helper
def _append_outcome_bits(pattern: np.ndarray, column: np.ndarray, node: int, split_fields: Buffers) -> None:
    threshold, missing_left = split_fields[1][node], split_fields[2][node]
    if threshold == threshold:
        for row in range(len(column)):
            pattern[row] = 2 * pattern[row] + goes_right(column[row], threshold, missing_left)
    else:
        for row in range(len(column)):
            pattern[row] = 2 * pattern[row] + _evaluate_split(column[row], node, split_fields)


@jit_helper
def _add_table_entries(totals: np.ndarray, pattern: np.ndarray, entries: np.ndarray, stride: int) -> None:
    """Add one split's `entries`, `stride` apart, to its feature's `totals` (n_outputs, n_samples)."""
    for output in range(len(totals)):
        total = totals[output]
        if stride == 1:
            left_entry, right_entry = entries[0, output], entries[1, output]
            for row in range(len(pattern)):
                total[row] += right_entry if pattern[row] else left_entry
        else:
            for row in range(len(pattern)):
                total[row] += entries[np.uint64(pattern[row] * stride), output]


@jit_kernel
def _explain_rows(
    low: int,
    high: int,
    out: np.ndarray,
    X: np.ndarray,
    split_fields: Buffers,
    trees: _TreeArrays,
    lookup: _Lookup,
    scratch: _Scratch,
) -> None:
    roots, (quadrature, used_features, slot, out_column, rank, table_bounds) = trees[0], lookup
    column_cache, totals, patterns, is_right, table, is_filled, unfilled_count, buffers = scratch
    for first in range(low, high, BLOCK_ROWS):
        block = X[first : min(first + BLOCK_ROWS, high)]
        pattern = patterns[: len(block)]
        for tree in range(len(roots) - 1):
            root, node_count, offset = roots[tree], roots[tree + 1] - roots[tree], table_bounds[tree]
            if offset == table_bounds[tree + 1]:
                for row in range(len(block)):
                    _evaluate_splits(is_right, block[row], root, node_count, split_fields)
                    _add_contributions(
                        out[first + row], out_column, is_right, tree, trees, quadrature, buffers
                    )
                continue
            for row in range(len(block)):
                pattern[row] = 0
            for node in range(root, root + node_count):
                if split_fields[0][node] != LEAF:
                    column = get_cached_column(column_cache, block, first, split_fields[0][node])
                    _append_outcome_bits(pattern, column, node, split_fields)
            for row in range(len(block) if unfilled_count[tree] else 0):
                entry = offset + pattern[row] * (node_count // 2)
                if not is_filled[entry]:
                    is_filled[entry], unfilled_count[tree] = True, unfilled_count[tree] - 1
                    _evaluate_splits(is_right, block[row], root, node_count, split_fields)
                    _add_contributions(table[entry:], rank, is_right, tree, trees, quadrature, buffers)
            for node in range(root, root + node_count):
                if split_fields[0][node] != LEAF:
                    _add_table_entries(
                        totals[slot[node]], pattern, table[offset + rank[node] :], node_count // 2
                    )
        for row in range(len(block)):
            for feature_slot in range(len(used_features)):
                for output in range(out.shape[2]):
                    out[first + row, used_features[feature_slot], output] += totals[feature_slot, output, row]
                    totals[feature_slot, output, row] = 0.0


@cache
def _compute_quadrature(feature_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points in (0, 1) and their weights, exact for a path with `feature_count` features."""
    points, quadrature_weights = np.polynomial.legendre.leggauss((feature_count + 1) // 2)
    return (points + 1) / 2, quadrature_weights / 2


def _prepare_input(
    X: Any, trees: Trees, used_features: np.ndarray, slot: np.ndarray
) -> tuple[np.ndarray, Buffers]:
    """Return a dense matrix and the splits on its columns. A sparse `X` keeps only `used_features`."""
    feature = trees.feature
    if sparse.issparse(X):
        X, feature = X[:, used_features].toarray(), np.where(feature == LEAF, LEAF, slot).astype(np.int32)
    split_fields = feature, trees.threshold, trees.missing_left, trees.category_start, trees.categories
    return as_kernel_input(X), split_fields


def _make_training_references(trees: Trees) -> Buffers:
    """Return each tree's first reference and offset in `left_fraction`, that array, and the weights."""
    child = np.repeat(trees.roots[:-1], np.diff(trees.roots)) + trees.left
    left_share = trees.share[child]
    total_share = left_share + trees.share.take(child + 1, mode="clip")
    left_fraction = np.divide(left_share, total_share, out=np.ones(len(left_share)), where=total_share > 0)
    return np.arange(len(trees) + 1), trees.roots, left_fraction, np.ones(len(trees))


def _make_background_references(trees: Trees, X: np.ndarray, split_fields: Buffers) -> Buffers:
    """Like `_make_training_references`, with one reference per distinct outcome pattern in `X`."""
    fractions, weights = [], []
    for root, node_count in zip(trees.roots.tolist(), np.diff(trees.roots).tolist()):
        is_right = np.empty((len(X), node_count), bool)
        _evaluate_splits_by_row(is_right, X, root, split_fields)
        keys = np.packbits(is_right, axis=1)
        _, row_indices, counts = np.unique(
            keys.view(f"V{keys.shape[1]}"), return_index=True, return_counts=True
        )
        fractions.append(1.0 - is_right[row_indices].ravel())
        weights.append(counts / len(X))
    first, offsets = (
        compute_bounds(np.array([len(array) for array in arrays], np.int64))
        for arrays in (weights, fractions)
    )
    return first, offsets, np.concatenate(fractions), np.concatenate(weights)


def _explain_tree_group(
    thread_pool: ThreadPool, out: np.ndarray, X: Any, trees: Trees, background: Any, table_sizes: np.ndarray
) -> None:
    """Add the Shapley values of `trees` to `out`. `table_sizes` (n_rounds,) is 0 for unmemoized trees."""
    used_features = np.unique(trees.feature[trees.feature != LEAF])
    if not len(used_features):
        return
    slot, links = np.searchsorted(used_features, trees.feature), np.zeros((4, len(trees.feature)), np.int64)
    quadrature = _compute_quadrature(_link_nodes(trees.roots, trees.feature, trees.left, links))
    if background is None:
        references = _make_training_references(trees)
    else:
        references = _make_background_references(
            trees, *_prepare_input(background, trees, used_features, slot)
        )
    X, split_fields = _prepare_input(X, trees, used_features, slot)
    table_bounds = compute_bounds(table_sizes)
    node_counts = np.diff(trees.roots)
    tree_arrays = trees.roots, (trees.left, trees.value, links[0], links[1]), references
    lookup = quadrature, used_features, slot, trees.feature.astype(np.int64), links[2], table_bounds
    max_node_count, point_count, output_count = int(node_counts.max()), len(quadrature[0]), trees.output_count

    def make_worker(row_count: int) -> Callable[[int, int], None]:
        block_size = min(BLOCK_ROWS, row_count)
        node_buffers = (
            *np.ones((2, max_node_count)),
            *np.ones((2, max_node_count, point_count)),
            np.empty((max_node_count, output_count, point_count)),
        )
        scratch = (
            (np.empty((X.shape[1], block_size)), np.full(X.shape[1], -1)),
            np.zeros((len(used_features), output_count, block_size)),
            np.empty(block_size, np.int64),
            np.empty(max_node_count, bool),
            np.zeros((table_bounds[-1], output_count)),
            np.zeros(table_bounds[-1], bool),
            table_sizes // np.maximum(node_counts // 2, 1),
            (np.zeros(max_node_count, np.int64), *node_buffers),
        )
        return lambda low, high: _explain_rows(low, high, out, X, split_fields, tree_arrays, lookup, scratch)

    thread_pool.run_interruptibly(
        make_worker, len(X), len(X) * len(references[2]) * output_count * point_count
    )


def compute_contributions(
    thread_pool: ThreadPool, X: Any, trees: Trees, background: Any | None
) -> np.ndarray:
    """Return the Shapley values (n_samples, n_features, n_outputs) of the sum of `trees`.

    `X` and `background` are dense or sparse matrices.
    """
    out, node_counts = np.zeros((*X.shape, trees.output_count)), np.diff(trees.roots)
    if not len(trees):
        return out
    split_counts = node_counts // 2
    pattern_counts = 2 ** np.minimum(split_counts, 40)
    table_sizes = (
        split_counts
        * pattern_counts
        * ((split_counts <= _MAX_TABLE_SPLITS) & (X.shape[0] >= _MIN_TABLE_ROWS))
    )
    reference_counts = 1 if background is None else np.minimum(pattern_counts, background.shape[0])
    for group in split_range(
        len(trees),
        _MAX_GROUP_ELEMENTS / np.max(table_sizes * trees.output_count + reference_counts * node_counts),
    ):
        _explain_tree_group(
            thread_pool, out, X, trees.slice_rounds(group.start, group.stop), background, table_sizes[group]
        )
    return out
