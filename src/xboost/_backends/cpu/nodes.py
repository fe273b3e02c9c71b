"""Histograms and splits of tree nodes, computed from each node's rows in a `RowPartition`."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu.histogram import BLOCK_SIZE, accumulate_rows, clear_bins, get_model_slice
from xboost._backends.cpu.jit import jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import (
    Buffers,
    ConstraintParams,
    ConstraintTuple,
    CriterionParams,
    CriterionTuple,
    Formula,
    GatheredRows,
    PartitionArrays,
    ScanBuffers,
    SplitArrays,
)
from xboost._backends.cpu.scan import (
    compute_max_gain,
    initialize_scale_state,
    is_feature_masked,
    locate_split,
    select_best_feature,
)
from xboost._backends.cpu.simd import (
    add_in_place,
    count_set_bits,
    load_pair,
    load_wide,
    make_pair,
    store_vector,
)
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._core.constants import BIN, FEATURE, SIMD_WIDTH

#: (partition, first_node, slot, stats) of `_gather_rows`.
type _GatherArgs = tuple[PartitionArrays, int, np.ndarray, np.ndarray]
#: (bin_indices, gathered, scan_buffers, thread_buffers, feature_gains, splits).
type _SearchArrays = tuple[np.ndarray, GatheredRows, ScanBuffers, Buffers, np.ndarray, SplitArrays]


@jit_helper
def _copy_segments(
    low: int,
    high: int,
    _thread: int,
    gathered: GatheredRows,
    partition: PartitionArrays,
    first_node: int,
    stats: np.ndarray,
) -> None:
    (row_indices, values, starts), (order, _, row_ranges) = gathered, partition
    for model in range(len(starts)):
        for node in range(starts.shape[1]):
            for segment in range(low, high):
                first, stop = starts[model, node, segment], starts[model, node, segment + 1]
                source = order[model][row_ranges[model, first_node + node, segment, 0] :]
                target = row_indices[model][first:stop]
                for output in range(stats.shape[1]):
                    summands, copies = stats[model, output], values[model, output][first:]
                    for entry in range(len(target)):
                        target[entry] = row = source[entry]
                        store_vector(copies, 2 * entry, load_pair(summands, 2 * row))


@jit_helper
def _gather_rows(
    thread_slots: np.ndarray,
    gathered: GatheredRows,
    partition: PartitionArrays,
    first_node: int,
    slot: np.ndarray,
    stats: np.ndarray,
) -> None:
    """Copy the rows of the nodes from `first_node` on whose `slot` is not -1 into `gathered`."""
    starts, row_ranges = gathered[2], partition[2]
    for model in range(len(slot)):
        end = 0
        for node in range(slot.shape[1]):
            for segment in range(row_ranges.shape[2]):
                starts[model, node, segment], (low, high) = end, row_ranges[model, first_node + node, segment]
                end += np.int64(high - low) * (slot[model, node] >= 0)
            starts[model, node, -1] = end
    task = make_task(_copy_segments, (gathered, partition, first_node, stats))
    parallel_for(thread_slots, task, row_ranges.shape[2], float(stats.size))


@jit_helper
def _build_features(
    low: int,
    high: int,
    _thread: int,
    histograms: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    gathered: GatheredRows,
    slot: np.ndarray,
    parent_info: tuple[np.ndarray, np.ndarray],
) -> None:
    (row_indices, values, starts), (parents, parent) = gathered, parent_info
    for model in range(len(histograms)):
        for node in range(slot.shape[1]):
            node_slot, stop = slot[model, node], starts[model, node, -1]
            for output in range(histograms.shape[2] if node_slot >= 0 else 0):
                bins = histograms[model, node_slot, output]
                clear_bins(bins, offsets[low], offsets[high])
                for first in range(starts[model, node, 0], stop, BLOCK_SIZE):
                    span = slice(first, min(first + BLOCK_SIZE, stop))
                    entries = values[model, output][span], row_indices[model][span], np.int64(0)
                    accumulate_rows(bins, get_model_slice(bin_indices, model), offsets, low, high, *entries)
                if parent.size:
                    parent_bins = parents[model, parent[model, node // 2], output]
                    sibling_bins = histograms[model, node ^ 1, output]
                    for position in range(2 * offsets[low], 2 * offsets[high], SIMD_WIDTH):
                        difference = load_wide(parent_bins, position) - load_wide(bins, position)
                        store_vector(sibling_bins, position, difference)


@jit_kernel
def build_node_histograms(
    thread_slots: np.ndarray,
    histograms: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    gathered: GatheredRows,
    partition: PartitionArrays,
    first_node: int,
    slot: np.ndarray,
    stats: np.ndarray,
    parent_info: tuple[np.ndarray, np.ndarray],
) -> None:
    """Build one node's histogram per slot.

    If `parent_info` (parent histograms, parent index of each sibling pair) is not empty, build only the
    smaller sibling's histogram, and compute the other by subtraction.
    """
    row_ranges = partition[2]
    for model in range(len(parent_info[1])):
        for left in range(0, slot.shape[1], 2):
            left_excess = np.int64(0)
            for segment in range(row_ranges.shape[2]):
                sibling_ranges = row_ranges[model, first_node + left :, segment]
                left_excess += np.int64(sibling_ranges[0, 1] - sibling_ranges[0, 0]) - np.int64(
                    sibling_ranges[1, 1] - sibling_ranges[1, 0]
                )
            smaller = left + 1 if left_excess > 0 else left
            slot[model, smaller], slot[model, smaller ^ 1] = smaller, -1
    _gather_rows(thread_slots, gathered, partition, first_node, slot, stats)
    task = make_task(_build_features, (histograms, bin_indices, offsets, gathered, slot, parent_info))
    parallel_for(thread_slots, task, len(offsets) - 1, np.inf)


@jit_helper
def _compact_bin_indices(ranks: np.ndarray, bin_count: int, bitmap: np.ndarray) -> int:
    """Replace the bin indices in `ranks` with dense ranks, preserving 0 and 1. Return the rank count."""
    word_count, one, count = -(-bin_count // 64), np.uint64(1), 0
    for word in range(word_count):
        bitmap[word, 0] = 0 if word else 3
    for bin_index in ranks:
        bitmap[np.uint64(bin_index >> 6), 0] |= one << np.uint64(bin_index & 63)
    for word in range(word_count):
        bitmap[word, 1] = count
        count += count_set_bits(bitmap[word, 0])
    for entry in range(len(ranks)):
        word_index, lower_bits = np.uint64(ranks[entry] >> 6), (one << np.uint64(ranks[entry] & 63)) - one
        ranks[entry] = np.int64(bitmap[word_index, 1]) + count_set_bits(bitmap[word_index, 0] & lower_bits)
    return count


@jit_helper
def _build_feature_histogram(
    buffers: Buffers,
    column: np.ndarray,
    bin_count: int,
    row_indices: np.ndarray,
    values: np.ndarray,
    first: int,
    needs_counts: bool,
) -> int:
    """Build one node's histogram of one feature at the start of `buffers[0]`, and return its bin count."""
    histogram, counts, ranks, bitmap = buffers[0], buffers[1], buffers[2][: len(row_indices)], buffers[3]
    for entry in range(len(row_indices)):
        ranks[entry] = column[row_indices[entry]]
    if 4 * len(row_indices) < bin_count * min(len(histogram), 4):
        bin_count = -(-_compact_bin_indices(ranks, bin_count, bitmap) // SIMD_WIDTH) * SIMD_WIDTH
    for output in range(len(histogram)):
        bins, summands = histogram[output], values[output]
        clear_bins(bins, 0, bin_count)
        for entry in range(len(row_indices)):
            add_in_place(bins, 2 * ranks[entry], load_pair(summands, 2 * (first + entry)))
    if needs_counts:
        clear_bins(counts, 0, bin_count)
        for rank in ranks:
            add_in_place(counts, 2 * rank, make_pair(1.0, 1.0))
    return bin_count


@jit_helper
def _search_range(
    low: int,
    high: int,
    thread: int,
    is_locating: bool,
    criterion: CriterionTuple,
    search_arrays: _SearchArrays,
    constraints: ConstraintTuple | None,
) -> None:
    """Scan features `low:high` of every node or, if `is_locating`, locate the splits of nodes `low:high`."""
    bin_indices, gathered, scan_buffers, thread_buffers, feature_gains, splits = search_arrays
    (row_indices, values, starts), (offsets, sides, all_gains) = gathered, scan_buffers
    split_gains, split_indices, child_sums = splits
    histograms, counts, ranks, bitmaps, scale_states = thread_buffers
    buffers = histograms[thread], counts[thread], ranks[thread], bitmaps[thread]
    scale_state = scale_states[thread]
    gains, needs_counts = all_gains[thread], False if constraints is None else len(constraints[1]) > 0
    for node_index in range(low if is_locating else 0, high if is_locating else len(feature_gains)):
        model, model_node = divmod(node_index, starts.shape[1])
        first, stop = starts[model, model_node, 0], starts[model, model_node, -1]
        node_rows, node = row_indices[model][first:stop], (buffers[0], buffers[1], scale_state, node_index)
        initialize_scale_state(scale_state, values[model], first, stop)
        best_feature, max_gain = (
            select_best_feature(feature_gains[node_index], criterion[2]) if is_locating else (0, -np.inf)
        )
        for feature in range(best_feature if is_locating else low, best_feature + 1 if is_locating else high):
            if not is_locating and is_feature_masked(constraints, node_index, feature):
                feature_gains[node_index, feature] = -np.inf
                continue
            column = get_model_slice(bin_indices, model)[feature]
            bin_count = offsets[feature + 1] - offsets[feature]
            used_bin_count = _build_feature_histogram(
                buffers, column, bin_count, node_rows, values[model], first, needs_counts
            )
            feature_range = 0, used_bin_count, np.int64(sides[feature]), feature
            if is_locating:
                split = split_indices[node_index], child_sums[node_index]
                split_gains[node_index] = locate_split(
                    criterion, node, feature_range, gains, constraints, max_gain, split
                )
                rank = split_indices[node_index, BIN]
                split_indices[node_index, BIN] = _convert_rank_to_bin(rank, column, node_rows, buffers[2])
                split_indices[node_index, FEATURE] = feature
            else:
                feature_gains[node_index, feature] = compute_max_gain(
                    criterion, node, feature_range, gains, constraints, max_gain
                )
                max_gain = max(max_gain, feature_gains[node_index, feature])


@jit_helper
def _convert_rank_to_bin(rank: int, column: np.ndarray, row_indices: np.ndarray, ranks: np.ndarray) -> int:
    bin_index = 1
    for entry in range(len(row_indices)):
        bin_index = max(bin_index, np.int64(column[row_indices[entry]]) * (ranks[entry] <= rank))
    return bin_index


@jit_helper
def _find_node_splits(
    thread_slots: np.ndarray,
    criterion: CriterionTuple,
    gather_args: _GatherArgs,
    search_arrays: _SearchArrays,
    constraints: ConstraintTuple | None,
) -> None:
    _gather_rows(thread_slots, search_arrays[1], *gather_args)
    node_count, feature_count = search_arrays[4].shape
    for is_locating in False, True:
        task = make_task(_search_range, (is_locating, criterion, search_arrays, constraints))
        parallel_for(thread_slots, task, node_count if is_locating else feature_count, np.inf)


def make_search_kernel(gain: Formula) -> Callable[..., None]:
    """Make the kernel of `find_node_splits`. It sums one feature at a time, so histograms stay in cache."""

    def search_unconstrained(
        thread_slots: np.ndarray,
        criterion_params: CriterionParams,
        gather_args: _GatherArgs,
        search_arrays: _SearchArrays,
        _: None,
    ) -> None:
        criterion = gain, criterion_params[0], criterion_params[1]
        _find_node_splits(thread_slots, criterion, gather_args, search_arrays, None)

    return search_unconstrained


def make_constrained_search_kernel(gain: Formula, compute_leaf_value: Formula) -> Callable[..., None]:
    def search_constrained(
        thread_slots: np.ndarray,
        criterion_params: CriterionParams,
        gather_args: _GatherArgs,
        search_arrays: _SearchArrays,
        constraints: ConstraintParams,
    ) -> None:
        criterion = gain, criterion_params[0], criterion_params[1]
        _find_node_splits(
            thread_slots, criterion, gather_args, search_arrays, (compute_leaf_value, *constraints)
        )

    return search_constrained
