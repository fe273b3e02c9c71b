"""Keep the rows of each tree node contiguous, and sum and update their statistics by node.

The rows are divided into segments that depend only on the row count. Each segment is partitioned and summed
independently, so threads can divide the segments without changing the order of any sum.
"""

import numpy as np

from xboost._backends.cpu.histogram import get_model_slice
from xboost._backends.cpu.incremental_histogram import goes_left
from xboost._backends.cpu.jit import jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers, PartitionArrays
from xboost._backends.cpu.simd import add_in_place, load_pair, make_pair, multiply_with_floor, store_vector
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._core.constants import (
    BIN,
    FEATURE,
    MISSING_LEFT,
    NO_BIN,
    NODE_MAX_BIN,
    NODE_MIN_BIN,
    NODE_MIN_NONMISSING_BIN,
    NODE_ROW_COUNT,
    NODE_WEIGHT,
)

#: (first_parent, child, split_indices, subset, first_child), as in `BinnedDataset.route_rows`.
type _LevelSplits = tuple[int, np.ndarray, np.ndarray, np.ndarray, int]


class RowPartition:
    """A leaf's rows are `order[model, low:high]` for each of its `row_ranges[model, node]` (n_segments, 2).

    Rows with zero weight are in no leaf, and stay at node 0.
    """

    def __init__(self, model_count: int, row_count: int) -> None:
        self.segment_count = 2 ** min(4, (row_count >> 13).bit_length())
        self.order, self.work_buffer = np.empty((2, model_count, row_count), np.uint32)
        self.row_ranges = np.empty((model_count, 16, self.segment_count, 2), np.uint32)

    def get_arrays(self, node_count: int = 0) -> PartitionArrays:
        """Return the kernel argument, with capacity for at least `node_count` nodes."""
        while self.row_ranges.shape[1] < node_count:
            self.row_ranges = np.concatenate([self.row_ranges, self.row_ranges], axis=1)
        return self.order, self.work_buffer, self.row_ranges


@jit_kernel
def split_rows(
    node: np.ndarray, bin_indices: np.ndarray, split_indices: np.ndarray, subset: np.ndarray
) -> None:
    """Set `node` to 0 for the rows that go left of each model's stump, and to 1 for the others."""
    for model in range(len(node)):
        node_split = split_indices[model, 0]
        nodes = node[model]
        node_subset = get_model_slice(subset, model)[0]
        column = get_model_slice(bin_indices, model)[node_split[FEATURE]]
        limit = node_split[BIN]
        missing_right = node_split[MISSING_LEFT] == 0
        if limit < 0:
            for row in range(len(nodes)):
                nodes[row] = not node_subset[column[row]]
        else:
            for row in range(len(nodes)):
                nodes[row] = (column[row] > limit) | (missing_right & (column[row] == 0))


@jit_helper
def _initialize_root(
    order: np.ndarray, node: np.ndarray, weight: np.ndarray, low: int, high: int
) -> np.int64:
    """List the rows in `low:high` with positive weight in `order`, and return the end of that list."""
    end = np.uint64(low)
    for row in range(np.uint64(low), np.uint64(high)):
        order[end], node[row] = row, 0
        end += np.uint64(weight[row] > 0)
    return np.int64(end)


@jit_helper
def _partition_rows(
    row_indices: np.ndarray,
    work_buffer: np.ndarray,
    column: np.ndarray,
    split_indices: np.ndarray,
    subset: np.ndarray,
) -> np.int64:
    """Stably partition `row_indices` with the left rows first, and return their count."""
    node_split = split_indices[FEATURE], split_indices[BIN], split_indices[MISSING_LEFT]
    left_count = np.uint64(0)
    right_count = np.uint64(0)
    for row in row_indices:
        row_indices[left_count] = work_buffer[right_count] = row
        is_left = np.uint64(goes_left(column[row], node_split, subset))
        left_count, right_count = left_count + is_left, right_count + np.uint64(1) - is_left
    for entry in range(right_count):
        row_indices[left_count + entry] = work_buffer[entry]
    return np.int64(left_count)


@jit_helper
def _assign_to_node(
    summary: np.ndarray,
    row_indices: np.ndarray,
    column: np.ndarray,
    weight: np.ndarray,
    node: np.ndarray,
    node_index: int,
) -> None:
    """Assign `row_indices` to `node_index`, and fill the node's `summary`."""
    total, max_bin, min_bin, min_shifted_bin = 0.0, np.uint32(0), np.uint32(NO_BIN), np.uint32(NO_BIN - 1)
    for row in row_indices:
        bin_index, node[row] = np.uint32(column[row]), node_index
        total += weight[row]
        max_bin = max(max_bin, bin_index)
        min_bin = min(min_bin, bin_index)
        min_shifted_bin = min(min_shifted_bin, np.uint32(bin_index - 1))
    summary[NODE_ROW_COUNT], summary[NODE_WEIGHT] = len(row_indices), total
    summary[NODE_MIN_BIN], summary[NODE_MAX_BIN] = min_bin, max_bin
    summary[NODE_MIN_NONMISSING_BIN] = min_shifted_bin + 1  # The shift by -1 wraps the missing bin around.


@jit_helper
def _route_segments(
    low: int,
    high: int,
    _thread: int,
    summary: np.ndarray,
    partition: PartitionArrays,
    row_arrays: Buffers,
    level_splits: _LevelSplits,
) -> None:
    order, work_buffer, row_ranges = partition
    node, bin_indices, weight = row_arrays
    first_parent, child, split_indices, subset, first_child = level_splits
    segment_count, row_count = len(summary), node.shape[1]
    for model in range(len(node)):
        model_order, nodes, weights = order[model], node[model], get_model_slice(weight, model)
        for segment in range(low, high):
            segment_ranges = row_ranges[model, :, segment]
            summaries = summary[segment, model]
            segment_start = row_count * segment // segment_count
            if first_child == 1:
                segment_ranges[0, 0] = segment_start
                segment_ranges[0, 1] = _initialize_root(
                    model_order, nodes, weights, segment_start, row_count * (segment + 1) // segment_count
                )
            for index in range(len(summaries)):
                segment_ranges[first_child + index, 0] = segment_ranges[first_child + index, 1] = 0
                _assign_to_node(summaries[index], model_order[:0], bin_indices[0, 0], weights, nodes, 0)
            for index in range(child.shape[1]):
                left, node_split = child[model, index], split_indices[model, index]
                if left < 0:
                    continue
                begin = np.int64(segment_ranges[first_parent + index, 0])
                end = np.int64(segment_ranges[first_parent + index, 1])
                column = get_model_slice(bin_indices, model)[node_split[FEATURE]]
                node_subset = get_model_slice(subset, model)[min(index, subset.shape[1] - 1)]
                middle = begin + _partition_rows(
                    model_order[begin:end],
                    work_buffer[model][segment_start:],
                    column,
                    node_split,
                    node_subset,
                )
                segment_ranges[first_parent + index, 1] = begin
                for node_index, child_start, child_stop in (left, begin, middle), (left + 1, middle, end):
                    segment_ranges[node_index, 0], segment_ranges[node_index, 1] = child_start, child_stop
                    _assign_to_node(
                        summaries[node_index - first_child],
                        model_order[child_start:child_stop],
                        column,
                        weights,
                        nodes,
                        node_index,
                    )


@jit_kernel
def route_rows(
    thread_slots: np.ndarray,
    summary: np.ndarray,
    partition: PartitionArrays,
    row_arrays: Buffers,
    level_splits: _LevelSplits,
) -> None:
    """Move rows down one level. `summary` (n_segments, n_models, n_nodes, 5) is merged into `summary[0]`."""
    task = make_task(_route_segments, (summary, partition, row_arrays, level_splits))
    parallel_for(thread_slots, task, len(summary), np.inf)
    for segment in range(1, len(summary)):
        for model in range(summary.shape[1]):
            for node in range(summary.shape[2]):
                merged, entry = summary[0, model, node], summary[segment, model, node]
                add_in_place(merged, NODE_ROW_COUNT, load_pair(entry, NODE_ROW_COUNT))
                merged[NODE_MAX_BIN] = max(merged[NODE_MAX_BIN], entry[NODE_MAX_BIN])
                merged[NODE_MIN_NONMISSING_BIN] = min(
                    merged[NODE_MIN_NONMISSING_BIN], entry[NODE_MIN_NONMISSING_BIN]
                )
                merged[NODE_MIN_BIN] = min(merged[NODE_MIN_BIN], entry[NODE_MIN_BIN])


@jit_helper
def _sum_segments(
    low: int, high: int, _thread: int, sums: np.ndarray, partition: PartitionArrays, stats: np.ndarray
) -> None:
    order, _, row_ranges = partition
    for model in range(len(stats)):
        for output in range(stats.shape[1]):
            values = stats[model, output]
            for segment in range(low, high):
                for node in range(sums.shape[2]):
                    total = make_pair(0.0, 0.0)
                    start, stop = row_ranges[model, node, segment, 0], row_ranges[model, node, segment, 1]
                    for row in order[model][start:stop]:
                        total = total + load_pair(values, 2 * row)
                    store_vector(sums[segment, model, node], 2 * output, total)


@jit_kernel
def sum_by_node(
    thread_slots: np.ndarray, sums: np.ndarray, partition: PartitionArrays, stats: np.ndarray
) -> None:
    """Fill `sums` (n_segments, n_models, n_nodes, n_outputs, 2)."""
    parallel_for(thread_slots, make_task(_sum_segments, (sums, partition, stats)), len(sums), np.inf)


@jit_helper
def _update_row_range(
    low: int, high: int, _thread: int, stats: np.ndarray, node: np.ndarray, factors: np.ndarray
) -> None:
    node_stride = 2 * stats.shape[1]
    for model in range(len(node)):
        nodes = node[model]
        for output in range(stats.shape[1]):
            values, node_factors = stats[model, output], factors[model, 0, output]
            for row in range(low, high):
                old = load_pair(values, 2 * row)
                factor = load_pair(node_factors, nodes[np.uint64(row)] * node_stride)
                store_vector(values, 2 * row, multiply_with_floor(old, factor))


@jit_kernel
def update_weights(
    thread_slots: np.ndarray, stats: np.ndarray, node: np.ndarray, factors: np.ndarray
) -> None:
    parallel_for(thread_slots, make_task(_update_row_range, (stats, node, factors)), node.shape[1], np.inf)
