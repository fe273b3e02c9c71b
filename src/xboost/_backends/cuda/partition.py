"""Kernels that move rows between nodes, and scale their statistics by node."""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.jit import BLOCK_SIZE, DeviceArray, get_model_index, get_node_entry, jit
from xboost._core.constants import (
    BIN,
    FEATURE,
    MIN_WEIGHT,
    MISSING_LEFT,
    NO_BIN,
    NODE_MAX_BIN,
    NODE_MIN_BIN,
    NODE_MIN_NONMISSING_BIN,
    NODE_ROW_COUNT,
    NODE_WEIGHT,
)

_SUMMARY_SIZE = 5


def read_split(split_indices: DeviceArray, model: int, node: int) -> tuple[int, int, int]:
    return (
        split_indices[model, node, FEATURE],
        split_indices[model, node, BIN],
        split_indices[model, node, MISSING_LEFT],
    )


def is_right_of_split(bin_index: int, split: tuple, subset: DeviceArray, model: int, node: int) -> bool:
    """Whether a row goes right, given its `bin_index` in the feature of `split`."""
    is_right = split[MISSING_LEFT] == 0 if bin_index == 0 else bin_index > split[BIN]
    if split[BIN] < 0:
        is_right = not subset[model, node, bin_index]
    return is_right


def scale_statistic(value: float, factor: float) -> float:
    """The product, in which a positive `value` stays positive."""
    product = value * factor
    return MIN_WEIGHT if product < MIN_WEIGHT and value > 0 else product


def split_rows(
    node: DeviceArray,
    bin_indices: DeviceArray,
    split_indices: DeviceArray,
    subset: DeviceArray,
    tile_count: int,
) -> None:
    model, tile = int(jit.blockIdx.x) // tile_count, int(jit.blockIdx.x) % tile_count
    split = read_split(split_indices, model, 0)
    for row in range(tile * BLOCK_SIZE + int(jit.threadIdx.x), node.shape[1], tile_count * BLOCK_SIZE):
        bin_index = int(bin_indices[get_model_index(bin_indices, model), split[FEATURE], row])
        node[model, row] = int(is_right_of_split(bin_index, split, subset, model, 0))


def _raise_entry(table: DeviceArray, index: int, value: int) -> None:
    if value > table[index]:  # Most rows skip the atomic.
        jit.atomic_max(table, index, np.int32(value))


def _add_to_summary(table: DeviceArray, start: int, row_count: int, bounds: tuple) -> None:
    jit.atomic_add(table, start + NODE_ROW_COUNT, np.int32(row_count))
    _raise_entry(table, start + NODE_MIN_NONMISSING_BIN, bounds[0])
    _raise_entry(table, start + NODE_MAX_BIN, bounds[1])
    _raise_entry(table, start + NODE_MIN_BIN, bounds[2])


def route_rows(
    summary: DeviceArray, node: DeviceArray, bin_indices: DeviceArray, weight: DeviceArray,
    child: DeviceArray, split_indices: DeviceArray, subset: DeviceArray, first_parent: int, first_node: int,
    node_count: int, tile_count: int,
) -> None:  # fmt: skip
    """`DatasetProtocol.route_rows`, into a flat `summary` of zeros, without the weight.

    The two minima are stored as NO_BIN less the bin index, so that all three bounds are maxima.
    """
    block_summary = jit.shared_memory(np.int32, _SUMMARY_SIZE * BLOCK_SIZE)
    thread, model = int(jit.threadIdx.x), int(jit.blockIdx.x) // tile_count
    for column in range(_SUMMARY_SIZE):
        block_summary[column * BLOCK_SIZE + thread] = 0
    jit.syncthreads()
    for row in range(
        int(jit.blockIdx.x) % tile_count * BLOCK_SIZE + thread, node.shape[1], tile_count * BLOCK_SIZE
    ):
        row_node = 0 if first_node == 1 else int(node[model, row])
        has_weight = weight[get_model_index(weight, model), row] > 0
        left_child = get_node_entry(child, model, row_node - first_parent)
        if left_child >= 0:
            split = read_split(split_indices, model, row_node - first_parent)
            bin_index = int(bin_indices[get_model_index(bin_indices, model), split[FEATURE], row])
            row_node = left_child + int(
                is_right_of_split(bin_index, split, subset, model, row_node - first_parent)
            )
            index = row_node - first_node
            bounds = NO_BIN - bin_index if bin_index > 0 else 0, bin_index, NO_BIN - bin_index
            if has_weight and index >= 0 and index < node_count:
                if index < BLOCK_SIZE:
                    _add_to_summary(block_summary, index * _SUMMARY_SIZE, 1, bounds)
                else:
                    _add_to_summary(summary, (model * node_count + index) * _SUMMARY_SIZE, 1, bounds)
        node[model, row] = row_node
    jit.syncthreads()
    start = thread * _SUMMARY_SIZE
    if block_summary[start + NODE_ROW_COUNT] > 0:
        bounds = (
            int(block_summary[start + NODE_MIN_NONMISSING_BIN]),
            int(block_summary[start + NODE_MAX_BIN]),
            int(block_summary[start + NODE_MIN_BIN]),
        )
        _add_to_summary(
            summary,
            model * node_count * _SUMMARY_SIZE + start,
            int(block_summary[start + NODE_ROW_COUNT]),
            bounds,
        )


def decode_summary(result: DeviceArray, summary: DeviceArray, node_weight: DeviceArray) -> None:
    """Fill `result` (n_nodes, 5) from `route_rows`. Without `node_weight` (n_nodes,), each row weighs 1."""
    index = int(jit.blockIdx.x) * BLOCK_SIZE + int(jit.threadIdx.x)
    if index < len(result):
        start = index * _SUMMARY_SIZE
        result[index, NODE_ROW_COUNT] = summary[start + NODE_ROW_COUNT]
        result[index, NODE_WEIGHT] = (
            node_weight[index] if len(node_weight) > 0 else float(summary[start + NODE_ROW_COUNT])
        )
        result[index, NODE_MIN_NONMISSING_BIN] = NO_BIN - summary[start + NODE_MIN_NONMISSING_BIN]
        result[index, NODE_MAX_BIN] = summary[start + NODE_MAX_BIN]
        result[index, NODE_MIN_BIN] = NO_BIN - summary[start + NODE_MIN_BIN]


def scale_rows(stats: DeviceArray, node: DeviceArray, factors: DeviceArray, tile_count: int) -> None:
    """`update_weights`, in place."""
    task, tile = int(jit.blockIdx.x) // tile_count, int(jit.blockIdx.x) % tile_count
    model, output = task // stats.shape[1], task % stats.shape[1]
    for row in range(tile * BLOCK_SIZE + int(jit.threadIdx.x), stats.shape[2], tile_count * BLOCK_SIZE):
        row_node, first, second = (
            int(node[model, row]),
            stats[model, output, row, 0],
            stats[model, output, row, 1],
        )
        first_factor, second_factor = factors[model, row_node, output, 0], factors[model, row_node, output, 1]
        stats[model, output, row, 0] = scale_statistic(first, first_factor)
        stats[model, output, row, 1] = scale_statistic(second, second_factor)
