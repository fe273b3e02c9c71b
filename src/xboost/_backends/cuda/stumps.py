"""The passes of a round of stumps: the fused histogram and search, the leaf sums and the weight update.

Leaves are summed from the rows in float64, so a light leaf keeps its relative precision.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.accumulation import (
    GROUP_SHIFT,
    STAT_COUNT,
    accumulate_rows,
    get_fixed_point_scale,
    load_sum,
)
from xboost._backends.cuda.jit import (
    BLOCK_SIZE,
    DeviceArray,
    Integer,
    get_model_index,
    jit,
    reduce_block,
    scan_block,
)
from xboost._backends.cuda.partition import is_right_of_split, read_split, scale_statistic
from xboost._backends.cuda.split import (
    NO_GAIN,
    gain,
    propose_candidate,
    read_winner,
    reset_winner,
    write_split,
)
from xboost._core.constants import FEATURE


def _sum_leaves(
    sums: DeviceArray,
    stats: DeviceArray,
    bin_indices: DeviceArray,
    split: tuple,
    subset: DeviceArray,
    task: tuple,
) -> None:
    """Sum one tile into `sums` (n_models, 2, n_outputs, 2, n_tiles). Each thread takes one statistic."""
    model, output, tile = task
    thread, index_model = int(jit.threadIdx.x), get_model_index(bin_indices, model)
    left, right, stat = 0.0, 0.0, thread & 1
    for row in range((tile * BLOCK_SIZE + thread) >> 1, stats.shape[2], sums.shape[4] * (BLOCK_SIZE >> 1)):
        value = stats[model, output, row, stat]
        is_right = is_right_of_split(
            int(bin_indices[index_model, split[FEATURE], row]), split, subset, model, 0
        )
        left += 0.0 if is_right else value
        right += value if is_right else 0.0
    left = reduce_block(left, 2, False)
    right = reduce_block(right, 2, False)
    if thread < 2:
        sums[model, 0, output, stat, tile] = left
        sums[model, 1, output, stat, tile] = right


def sum_leaf_tiles(
    sums: DeviceArray,
    stats: DeviceArray,
    bin_indices: DeviceArray,
    split_indices: DeviceArray,
    subset: DeviceArray,
) -> None:
    task, tile = int(jit.blockIdx.x) // sums.shape[4], int(jit.blockIdx.x) % sums.shape[4]
    model, output = task // stats.shape[1], task % stats.shape[1]
    _sum_leaves(sums, stats, bin_indices, read_split(split_indices, model, 0), subset, (model, output, tile))


def _load_bin(words: DeviceArray, bin_index: Integer, lane: int, unit: float) -> tuple[float, float]:
    if STAT_COUNT == 1:
        return 0.0, load_sum(words, bin_index, 0, lane) * unit
    else:
        return load_sum(words, bin_index, 0, lane) * unit, load_sum(words, bin_index, 1, lane) * unit


def _scan_bins(
    words: DeviceArray, run: tuple, sums: tuple, smoothing: float, min_gain: float
) -> tuple[float, int]:
    """The maximum gain in a thread's run of bins, and the first bin with at least `min_gain`, or 0."""
    start, stop, lane, unit = run
    left0, left1, total0, total1 = sums
    max_gain, first_bin, bin_index = NO_GAIN, np.int32(0), np.int32(start)
    while bin_index < np.int32(stop):
        first, second = _load_bin(words, bin_index, lane, unit)
        if STAT_COUNT == 2:
            left0 += first
        left1 += second
        candidate_gain = gain(left0, left1, total0 - left0, total1 - left1, smoothing)
        max_gain = candidate_gain if candidate_gain > max_gain else max_gain
        first_bin = bin_index if first_bin == 0 and candidate_gain >= min_gain else first_bin
        bin_index += np.int32(1)
    return max_gain, int(first_bin)


def find_root_splits(
    split_gain: DeviceArray, split_indices: DeviceArray, sums: DeviceArray, packed: DeviceArray,
    stats: DeviceArray, flat_stats: DeviceArray, magnitude: DeviceArray, bin_indices: DeviceArray,
    offsets: DeviceArray, sides: DeviceArray, no_rows: DeviceArray, no_subset: DeviceArray,
    smoothing: float, tolerance: float, row_count: int, output_count: int, group_count: int, bin_count: int,
) -> None:  # fmt: skip
    """A block finds the stump of one model with one output. Its histogram never leaves shared memory.

    The groups are searched last to first, and each proposes its first candidate within `tolerance` of the
    best gain so far. A group that raises the best gain is earlier than those before it, so its proposal wins.
    """
    words = jit.shared_memory(np.uint32, None)
    thread, model = int(jit.threadIdx.x), int(jit.blockIdx.x)
    geometry = row_count, output_count, group_count, bin_count
    group_size = 1 << GROUP_SHIFT
    lane, scale = thread & (group_size - 1), get_fixed_point_scale(magnitude[model])
    unit, max_gain = 1 / scale, NO_GAIN
    # An odd run length puts the runs of one warp in different banks.
    length = ((bin_count * group_size + BLOCK_SIZE - 1) // BLOCK_SIZE) | 1
    reset_winner()
    for group in range(group_count - 1, -1, -1):
        feature, side_count, width = (group << GROUP_SHIFT) + lane, 0, 0
        if feature < len(sides):
            side_count, width = int(sides[feature]), offsets[feature + 1] - offsets[feature]
        accumulate_rows(
            words, (packed, flat_stats, no_rows), geometry, (model, 0, group, 0, row_count), scale
        )
        start, stop = (
            max((thread >> GROUP_SHIFT) * length, 1),
            min(((thread >> GROUP_SHIFT) + 1) * length, width),
        )
        fixed0, fixed1 = 0, 0
        for bin_index in range(start, stop):
            fixed1 += load_sum(words, bin_index, STAT_COUNT - 1, lane)
            if STAT_COUNT == 2:
                fixed0 += load_sum(words, bin_index, 0, lane)
        prefix0, total0 = 0.0, 0.0
        if STAT_COUNT == 2:
            prefix0, total0 = scan_block(fixed0 * unit, group_size, False)
        prefix1, total1 = scan_block(fixed1 * unit, group_size, False)
        missing0, missing1 = _load_bin(words, 0, lane, unit)
        run, thread_gain = (start, stop, lane, unit), NO_GAIN
        for side in range(side_count):
            side_sums = (
                prefix0 + side * missing0,
                prefix1 + side * missing1,
                total0 + missing0,
                total1 + missing1,
            )
            side_gain = _scan_bins(words, run, side_sums, smoothing, -NO_GAIN)[0]
            thread_gain = side_gain if side_gain > thread_gain else thread_gain
        max_gain = reduce_block(thread_gain if thread_gain > max_gain else max_gain, 1, True)
        for side in range(side_count if thread_gain >= max_gain - tolerance else 0):
            side_sums = (
                prefix0 + side * missing0,
                prefix1 + side * missing1,
                total0 + missing0,
                total1 + missing1,
            )
            bin_index = _scan_bins(words, run, side_sums, smoothing, max_gain - tolerance)[1]
            if bin_index > 0:
                propose_candidate(feature, side, bin_index)
        jit.syncthreads()
    split = read_winner()
    _sum_leaves(sums, stats, bin_indices, split, no_subset, (model, 0, 0))
    if thread == 0:
        # Every feature has the same totals, and thread 0 ended on feature 0.
        split_gain[model] = max_gain - gain(total0 + missing0, total1 + missing1, 0.0, 0.0, smoothing)
        write_split(split_indices, model, split)


def update_weights(
    total_weight: DeviceArray,
    stats: DeviceArray,
    bin_indices: DeviceArray,
    split_indices: DeviceArray,
    subset: DeviceArray,
    sums: DeviceArray,
    factors: DeviceArray,
    tile_count: int,
) -> None:
    """`update_stump_weights` in one pass: the new total follows from the leaves' `sums`."""
    task, tile = int(jit.blockIdx.x) // tile_count, int(jit.blockIdx.x) % tile_count
    thread, model, output = int(jit.threadIdx.x), task // stats.shape[1], task % stats.shape[1]
    total = 0.0
    for index in range(thread, 4 * stats.shape[1], BLOCK_SIZE):
        entry = model, index & 1, index >> 2, (index >> 1) & 1
        total += sums[entry] * factors[entry]
    total = reduce_block(total, 1, False)
    if thread == 0 and tile == 0 and output == 0:
        total_weight[model] = total
    left0, left1 = factors[model, 0, output, 0] / total, factors[model, 0, output, 1] / total
    right0, right1 = factors[model, 1, output, 0] / total, factors[model, 1, output, 1] / total
    split, index_model = read_split(split_indices, model, 0), get_model_index(bin_indices, model)
    for row in range(tile * BLOCK_SIZE + thread, stats.shape[2], tile_count * BLOCK_SIZE):
        first, second = stats[model, output, row, 0], stats[model, output, row, 1]
        is_right = is_right_of_split(
            int(bin_indices[index_model, split[FEATURE], row]), split, subset, model, 0
        )
        stats[model, output, row, 0] = scale_statistic(first, right0 if is_right else left0)
        stats[model, output, row, 1] = scale_statistic(second, right1 if is_right else left1)
