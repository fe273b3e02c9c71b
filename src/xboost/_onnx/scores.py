"""Convert trees to a `TreeEnsemble`, and compute the sum or the weighted median of their leaf values."""

from __future__ import annotations

import numpy as np
from onnx import helper

from xboost._core.trees import LEAF, MEDIAN_QUANTILE, Trees
from xboost._onnx.graph import ML_DOMAIN, GraphBuilder, make_tensor, make_value_info

#: Trees per `Scan` iteration, when leaves have a value for several classes.
_TREES_PER_STEP = 16


def _add_tree_ensemble(
    graph: GraphBuilder, matrix: str, trees: Trees, target: np.ndarray, weight: np.ndarray, target_count: int
) -> str:
    """Return (n_samples, target_count), where each reached leaf adds `weight[leaf]` to `target[leaf]`."""
    is_leaf, roots = trees.feature == LEAF, trees.roots[:-1]
    # A tree of one leaf becomes a split between that leaf and a copy of it.
    leaf_roots = roots[is_leaf[roots]]
    splits = np.union1d(np.flatnonzero(~is_leaf), leaf_roots)
    node_ids = np.where(is_leaf, np.cumsum(is_leaf) - 1, np.searchsorted(splits, np.arange(len(is_leaf))))
    left = np.repeat(roots, np.diff(trees.roots))[splits] + trees.left[splits]
    right = left + ~is_leaf[splits]
    children = np.stack([left, right])
    ids = node_ids[children]
    # Leaves and splits have separate ids, but onnxruntime before 1.24 treats a root whose children have equal
    # ids as a leaf. In that case, replace the leaf child with a copy that has a new id.
    equal_ids = np.flatnonzero(ids[0] == ids[1])
    side = is_leaf[right[equal_ids]].astype(np.intp)
    leaves = np.concatenate([np.flatnonzero(is_leaf), children[side, equal_ids]])
    ids[side, equal_ids] = np.arange(len(leaves) - len(equal_ids), len(leaves))
    attributes = {
        "tree_roots": np.searchsorted(splits, roots),
        "nodes_featureids": np.maximum(trees.feature[splits], 0),
        "nodes_missing_value_tracks_true": trees.missing_left[splits],
        "nodes_trueleafs": is_leaf[left],
        "nodes_truenodeids": ids[0],
        "nodes_falseleafs": is_leaf[right],
        "nodes_falsenodeids": ids[1],
        "leaf_targetids": target[leaves],
    }
    return graph.add_node(
        "TreeEnsemble",
        matrix,
        domain=ML_DOMAIN,
        n_targets=target_count,
        nodes_modes=make_tensor(np.zeros(len(splits), np.uint8)),  # BRANCH_LEQ
        nodes_splits=make_tensor(trees.threshold[splits]),
        leaf_weights=make_tensor(weight[leaves].astype(np.float64)),
        **{name: values.astype(np.int64).tolist() for name, values in attributes.items()},
    )


def _add_per_tree_values(
    graph: GraphBuilder, matrix: str, trees: Trees, weight: np.ndarray, column_count: int
) -> str:
    """Return (n_samples, column_count): the `weight` of each tree's reached leaf, padded with zeros."""
    tree_indices = np.repeat(np.arange(len(trees)), np.diff(trees.roots))
    return _add_tree_ensemble(graph, matrix, trees, tree_indices, weight, column_count)


def add_score_sum(graph: GraphBuilder, matrix: str, trees: Trees) -> str:
    """Return the sum of the reached leaves' values, of shape (n_samples, n_outputs)."""
    value = trees.value
    if np.count_nonzero(value, axis=1).max() <= 1:
        return _add_tree_ensemble(
            graph, matrix, trees, np.abs(value).argmax(axis=1), value.sum(axis=1), trees.output_count
        )
    # A `TreeEnsemble` leaf has one target. To avoid repeating each tree per class, leaves index a table.
    # A `Scan` sums the table rows, so that no (n_samples, n_rounds, n_classes) tensor is allocated.
    is_leaf, step_count = trees.feature == LEAF, -(-len(trees) // _TREES_PER_STEP)
    table = graph.add_constant(np.vstack([np.zeros(trees.output_count), value[is_leaf]]))
    leaf_ids = graph.cast(
        _add_per_tree_values(graph, matrix, trees, np.cumsum(is_leaf), step_count * _TREES_PER_STEP), np.int32
    )
    leaf_ids = graph.add_node(
        "Reshape", graph.add_node("Transpose", leaf_ids), [step_count, _TREES_PER_STEP, -1]
    )
    shape = graph.add_node("Concat", graph.add_node("Shape", matrix, end=1), [trees.output_count], axis=0)
    sum_in, step_leaves, values, step_sum, sum_out = map(
        graph.reserve_name, ("before", "leaves", "values", "added", "after")
    )
    body = helper.make_graph(
        [
            helper.make_node("Gather", [table, step_leaves], [values]),
            helper.make_node("ReduceSum", [values, graph.add_constant([0])], [step_sum], keepdims=0),
            helper.make_node("Add", [sum_in, step_sum], [sum_out]),
        ],
        "add_leaves",
        [
            make_value_info(sum_in, np.float64, "rows", trees.output_count),
            make_value_info(step_leaves, np.int32, _TREES_PER_STEP, "rows"),
        ],
        [make_value_info(sum_out, np.float64, "rows", trees.output_count)],
    )
    zeros = graph.add_node("ConstantOfShape", shape, value=make_tensor([0.0]))
    return graph.add_node("Scan", zeros, leaf_ids, body=body, num_scan_inputs=1)


def add_weighted_median(graph: GraphBuilder, matrix: str, trees: Trees) -> str:
    """Return (n_samples, 1): the smallest leaf value whose cumulative tree weight reaches half the total."""
    values = _add_per_tree_values(graph, matrix, trees, trees.value[:, 0], len(trees))
    sorted_values, order = graph.add_multi_output_node(2, "TopK", values, [len(trees)], axis=1, largest=0)
    cumulative_weight = graph.add_node("CumSum", graph.add_node("Gather", trees.weight, order), 1)
    median_index = graph.find_first_true(
        graph.add_node("GreaterOrEqual", cumulative_weight, trees.weight.sum() * MEDIAN_QUANTILE)
    )
    return graph.add_node("GatherElements", sorted_values, median_index, axis=1)
