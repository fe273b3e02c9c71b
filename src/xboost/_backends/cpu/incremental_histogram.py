"""Update the weights and the root histogram after a stump, visiting only each class's smaller leaf.

All rows of one statistic in one leaf get the same factor. So the larger leaf's factor is multiplied into a
scale that the stored statistics and their histogram share, and only the other leaf's rows change, by the
ratio of the two factors. This requires each row to have at most one nonzero statistic.

Earlier rounding errors grow with the scale. Once their growth exceeds `_MAX_ERROR_GROWTH`, or after
`_MAX_ROUNDS_WITHOUT_REBUILD`, the statistics are rescaled and the histogram is rebuilt.
"""

import numpy as np

from xboost._backends.cpu.histogram import (
    BLOCK_SIZE,
    accumulate_rows,
    flush_block_histogram,
    get_model_slice,
    needs_blocked_summation,
    rebuild_histogram,
)
from xboost._backends.cpu.jit import allocate_aligned, jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import PendingUpdate, UpdateArrays
from xboost._backends.cpu.scan import SCALE, TOTAL
from xboost._backends.cpu.simd import (
    Vector,
    count_set_bits,
    get_lane,
    load_pair,
    make_pair,
    mask_less_equal,
    multiply_with_floor,
    store_offset_indices,
    store_vector,
)
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._core.constants import BIN, FEATURE, MISSING_LEFT

_MAX_ERROR_GROWTH = 16.0
_MAX_ROUNDS_WITHOUT_REBUILD = 1000
_MIN_SCALE = 1e-20

#: The fraction of the rows that an update typically changes, for cost estimates.
TYPICAL_UPDATE_FRACTION = 0.25

#: The fields of `scale_states` (n_models, 6, n_outputs, 2) after `SCALE` and `TOTAL`.
#: `_UPDATED_SIDE` is 1 where the rows of the right leaf are updated.
_ERROR_GROWTH, _COMMON_FACTOR, _FACTOR_RATIO, _UPDATED_SIDE = range(2, 6)

#: The fields of `status` (n_models, 2), and the values of `_PENDING_ACTION`.
_ROUNDS_SINCE_REBUILD, _PENDING_ACTION = range(2)
_UP_TO_DATE, _ADD_DELTAS, _REBUILD = range(3)

#: For each byte value, its bit positions, with the set bits first.
_SET_BITS = np.argsort(1 - (np.arange(256)[:, None] >> np.arange(8) & 1), axis=1, kind="stable").astype(
    np.uint32
)


class IncrementalHistogram:
    """The state between rounds. The true values are `stats` and `histogram` times the scale."""

    def __init__(
        self, bin_indices: np.ndarray, stats: np.ndarray, bin_count: int, block_histogram: np.ndarray
    ) -> None:
        model_count, output_count, row_count, _ = stats.shape
        word_count, block_count = -(-row_count // 64), -(-row_count // BLOCK_SIZE)
        self.stats, self.histogram = stats, allocate_aligned(model_count, 1, output_count, bin_count, 2)
        self.scale_states = np.ones((model_count, 6, output_count, 2))
        self.total_weight: np.ndarray = np.ones(model_count)
        status = np.tile(np.array([0, _REBUILD]), (model_count, 1))
        nonzero_masks = np.zeros((model_count, output_count, 2, word_count), np.uint64)
        row_deltas = (
            np.empty((model_count, output_count, 64 * word_count), np.uint32),
            np.empty((model_count, output_count, row_count, 2)),
            np.empty((model_count, output_count, block_count), np.int64),
        )
        left_mask, block_sums = np.empty(word_count, np.uint64), np.empty((output_count, block_count, 2))
        #: The arguments of `apply_stump` and of `apply_pending_update`.
        self.update_arrays = (
            stats,
            self.scale_states,
            status,
            self.total_weight,
            nonzero_masks,
            left_mask,
            block_sums,
            row_deltas,
        )
        self.pending = bin_indices, stats, status, row_deltas, block_histogram
        self._status = status
        _initialize_state(stats, self.scale_states, nonzero_masks)

    @property
    def has_pending_update(self) -> bool:
        """Whether the last stump has yet to be applied to `histogram`."""
        return bool(self._status[0, _PENDING_ACTION] != _UP_TO_DATE)

    def clear_pending_update(self) -> None:
        self._status[:, _PENDING_ACTION] = _UP_TO_DATE


@jit_helper
def _sum_pairs(stats: np.ndarray) -> Vector:
    total = make_pair(0.0, 0.0)
    for first in range(0, len(stats), 1024):
        block = make_pair(0.0, 0.0)
        for row in range(first, min(first + 1024, len(stats))):
            block = block + load_pair(stats, 2 * row)
        total = total + block
    return total


@jit_kernel
def _initialize_state(stats: np.ndarray, scale_states: np.ndarray, nonzero_masks: np.ndarray) -> None:
    for model in range(len(stats)):
        for output in range(stats.shape[1]):
            values, bits = stats[model, output], nonzero_masks[model, output]
            store_vector(scale_states[model, TOTAL], 2 * output, _sum_pairs(values))
            for word in range(bits.shape[1]):
                first = second = np.uint64(0)
                for bit in range(min(64, len(values) - 64 * word)):
                    row = load_pair(values, 128 * word + 2 * bit)
                    first |= np.uint64(get_lane(row, 0) > 0) << np.uint64(bit)
                    second |= np.uint64(get_lane(row, 1) > 0) << np.uint64(bit)
                bits[0, word], bits[1, word] = first, second


@jit_helper
def goes_left(bin_index: int, split_indices: np.ndarray | tuple[int, int, int], subset: np.ndarray) -> bool:
    if split_indices[BIN] < 0:
        return subset[bin_index]
    return (bin_index <= split_indices[BIN]) & ((bin_index != 0) | (split_indices[MISSING_LEFT] != 0))


@jit_helper
def fill_left_mask(
    left_mask: np.ndarray, column: np.ndarray, split_indices: np.ndarray, subset: np.ndarray
) -> None:
    """Set the bit of `left_mask` for each row that goes left."""
    full_word_count = len(column) // 64 if split_indices[BIN] >= 0 else 0
    missing_right = np.uint64(0) - np.uint64(split_indices[MISSING_LEFT] == 0)
    # With padding, the split bin can exceed the range of `column.dtype`.
    limit = min(split_indices[BIN], np.iinfo(column.dtype).max)
    for word in range(full_word_count):
        missing = mask_less_equal(column, 64 * word, 0)
        left_mask[word] = mask_less_equal(column, 64 * word, limit) & ~(missing & missing_right)
    for word in range(full_word_count, len(left_mask)):
        bits = np.uint64(0)
        bin_indices = column[64 * word : 64 * word + 64]
        for bit in range(len(bin_indices)):
            bits |= np.uint64(goes_left(bin_indices[bit], split_indices, subset)) << np.uint64(bit)
        left_mask[word] = bits


@jit_helper
def _select_updated_sides(
    scale_state: np.ndarray, nonzero_masks: np.ndarray, left_mask: np.ndarray, factors: np.ndarray
) -> None:
    """For each statistic, select the leaf with fewer nonzero rows, and record the factors to apply."""
    for output in range(len(nonzero_masks)):
        for stat in range(2):
            bits, left_excess = nonzero_masks[output, stat], 0
            for word in range(len(left_mask)):
                left_excess += count_set_bits(bits[word] & left_mask[word]) - count_set_bits(
                    bits[word] & ~left_mask[word]
                )
            updated_side = np.int64(left_excess > 0)
            scale_state[_UPDATED_SIDE, output, stat] = updated_side
            scale_state[_COMMON_FACTOR, output, stat] = factors[1 - updated_side, output, stat]
            scale_state[_FACTOR_RATIO, output, stat] = (
                factors[updated_side, output, stat] / factors[1 - updated_side, output, stat]
            )


@jit_helper
def _list_updated_rows(
    row_indices: np.ndarray,
    block: int,
    nonzero_masks: np.ndarray,
    left_mask: np.ndarray,
    updated_sides: np.ndarray,
) -> int:
    """Write the block's rows that are in a selected leaf to `row_indices`, and return their count."""
    flip0, flip1 = np.uint64(0) - np.uint64(updated_sides[0]), np.uint64(0) - np.uint64(updated_sides[1])
    end = block * BLOCK_SIZE
    for word in range(block * BLOCK_SIZE // 64, min((block + 1) * BLOCK_SIZE // 64, len(left_mask))):
        bits = (nonzero_masks[0, word] & (left_mask[word] ^ flip0)) | (
            nonzero_masks[1, word] & (left_mask[word] ^ flip1)
        )
        for byte in range(8):
            byte_mask = (bits >> np.uint64(8 * byte)) & np.uint64(255)
            store_offset_indices(row_indices, end, _SET_BITS[byte_mask], 64 * word + 8 * byte)
            end += count_set_bits(byte_mask)
    return end - block * BLOCK_SIZE


@jit_helper
def _update_smaller_leaves(
    low: int, high: int, _thread: int, model: int, update_arrays: UpdateArrays
) -> None:
    stats, scale_states, _, _, nonzero_masks, left_mask, block_sums, (row_indices, deltas, row_counts) = (
        update_arrays
    )
    for output in range(stats.shape[1]):
        values = stats[model, output]
        output_rows = row_indices[model, output]
        output_deltas = deltas[model, output]
        ratio = load_pair(scale_states[model, _FACTOR_RATIO], 2 * output)
        for block in range(low, high):
            updated_sides = scale_states[model, _UPDATED_SIDE, output]
            count = _list_updated_rows(
                output_rows, block, nonzero_masks[model, output], left_mask, updated_sides
            )
            delta_sum = make_pair(0.0, 0.0)
            for entry in range(block * BLOCK_SIZE, block * BLOCK_SIZE + count):
                position = 2 * output_rows[np.uint64(entry)]
                old = load_pair(values, position)
                new = multiply_with_floor(old, ratio)
                store_vector(values, position, new)
                store_vector(output_deltas, 2 * entry, new - old)
                delta_sum = delta_sum + (new - old)
            store_vector(block_sums[output], 2 * block, delta_sum)
            row_counts[model, output, block] = count


@jit_helper
def _compute_total_weight(scale_state: np.ndarray) -> float:
    total_weight = 0.0
    for output in range(scale_state.shape[1]):
        scaled_total = load_pair(scale_state[SCALE], 2 * output) * load_pair(scale_state[TOTAL], 2 * output)
        total_weight += get_lane(scaled_total, 0) + get_lane(scaled_total, 1)
    return total_weight


@jit_helper
def _update_scale_state(scale_state: np.ndarray, block_sums: np.ndarray) -> tuple[float, bool]:
    """Record an update. Return the new total weight, and whether the rounding error is still bounded."""
    for output in range(len(block_sums)):
        for stat in range(2):
            scale_state[SCALE, output, stat] *= scale_state[_COMMON_FACTOR, output, stat]
            for block in range(block_sums.shape[1]):
                scale_state[TOTAL, output, stat] += block_sums[output, block, stat]
    total_weight = _compute_total_weight(scale_state)
    is_accurate = total_weight > 0
    for output in range(len(block_sums)):
        for stat in range(2):
            factor = scale_state[_COMMON_FACTOR, output, stat]
            growth = max(1.0, scale_state[_ERROR_GROWTH, output, stat] * factor / total_weight)
            scale_state[_ERROR_GROWTH, output, stat] = growth
            is_accurate &= (growth <= _MAX_ERROR_GROWTH) & (
                scale_state[SCALE, output, stat] > _MIN_SCALE * total_weight
            )
    return total_weight, is_accurate


@jit_helper
def _scale_blocks(
    low: int, high: int, _thread: int, stats: np.ndarray, scale: np.ndarray, block_sums: np.ndarray
) -> None:
    for output in range(len(stats)):
        factor = load_pair(scale, 2 * output)
        for block in range(low, high):
            values = stats[output][block * BLOCK_SIZE : (block + 1) * BLOCK_SIZE]
            for position in range(0, values.size, 2):
                old = load_pair(values, position)
                store_vector(values, position, multiply_with_floor(old, factor))
            store_vector(block_sums[output], 2 * block, _sum_pairs(values))


@jit_helper
def _rescale_stats(
    thread_slots: np.ndarray, stats: np.ndarray, scale_state: np.ndarray, block_sums: np.ndarray
) -> float:
    """Multiply the scale into `stats`, and return their total before normalization."""
    total_weight = 1.0
    # The first pass multiplies by 1 to get the exact total: rounding error may dominate the running one.
    for is_normalizing in False, True:
        for output in range(len(stats)):
            store_vector(scale_state[_ERROR_GROWTH], 2 * output, make_pair(1.0, 1.0))
            scale = load_pair(scale_state[SCALE], 2 * output)
            store_vector(scale_state[_COMMON_FACTOR], 2 * output, scale / total_weight)
        factors = scale_state[_COMMON_FACTOR if is_normalizing else _ERROR_GROWTH]
        task = make_task(_scale_blocks, (stats, factors, block_sums))
        parallel_for(thread_slots, task, block_sums.shape[1], float(stats.size))
        for output in range(len(stats)):
            store_vector(scale_state[TOTAL], 2 * output, _sum_pairs(block_sums[output]))
        total_weight = total_weight if is_normalizing else _compute_total_weight(scale_state)
    for output in range(len(stats)):
        store_vector(scale_state[SCALE], 2 * output, make_pair(total_weight, total_weight))
    return total_weight


@jit_helper
def apply_stump(
    thread_slots: np.ndarray,
    model: int,
    update_arrays: UpdateArrays,
    column: np.ndarray,
    split_indices: np.ndarray,
    subset: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Apply one model's stump and its `factors` (2, n_outputs, 2). No update may be pending."""
    stats, scale_states, status, total_weight, nonzero_masks, left_mask, block_sums, _ = update_arrays
    fill_left_mask(left_mask, column, split_indices, subset)
    _select_updated_sides(scale_states[model], nonzero_masks[model], left_mask, factors)
    task = make_task(_update_smaller_leaves, (model, update_arrays))
    parallel_for(thread_slots, task, block_sums.shape[1], 2 * TYPICAL_UPDATE_FRACTION * stats[model].size)
    total_weight[model], is_accurate = _update_scale_state(scale_states[model], block_sums)
    status[model, _ROUNDS_SINCE_REBUILD] += 1
    status[model, _PENDING_ACTION] = _ADD_DELTAS
    if not is_accurate or status[model, _ROUNDS_SINCE_REBUILD] > _MAX_ROUNDS_WITHOUT_REBUILD:
        total_weight[model] = _rescale_stats(thread_slots, stats[model], scale_states[model], block_sums)
        status[model, _ROUNDS_SINCE_REBUILD], status[model, _PENDING_ACTION] = 0, _REBUILD
    for output in range(stats.shape[1]):
        scale = load_pair(scale_states[model, SCALE], 2 * output)
        store_vector(scale_states[model, SCALE], 2 * output, scale / total_weight[model])


@jit_kernel
def apply_stumps(
    thread_slots: np.ndarray,
    update_arrays: UpdateArrays,
    bin_indices: np.ndarray,
    split_indices: np.ndarray,
    subset: np.ndarray,
    factors: np.ndarray,
) -> None:
    for model in range(len(split_indices)):
        model_split, model_subset = split_indices[model, 0], get_model_slice(subset, model)[0]
        column = get_model_slice(bin_indices, model)[model_split[FEATURE]]
        apply_stump(thread_slots, model, update_arrays, column, model_split, model_subset, factors[model])


@jit_helper
def apply_pending_update(
    histogram: np.ndarray, offsets: np.ndarray, low: int, high: int, model: int, pending: PendingUpdate
) -> None:
    """Update features `low:high` of one model's `histogram` (n_outputs, n_bins, 2)."""
    all_bin_indices, stats, status, (row_indices, deltas, row_counts), block_histogram = pending
    bin_indices = get_model_slice(all_bin_indices, model)
    is_blocked = needs_blocked_summation(offsets, stats.shape[2] // 4)
    for output in range(len(histogram)):
        if status[model, _PENDING_ACTION] == _REBUILD:
            rebuild_histogram(
                histogram[output], block_histogram, bin_indices, offsets, low, high, stats[model, output]
            )
        elif status[model, _PENDING_ACTION] == _ADD_DELTAS:
            for block in range(row_counts.shape[2]):
                span = slice(block * BLOCK_SIZE, block * BLOCK_SIZE + row_counts[model, output, block])
                entries = deltas[model, output][span], row_indices[model, output][span], np.int64(0)
                target = block_histogram if is_blocked else histogram[output]
                accumulate_rows(target, bin_indices, offsets, low, high, *entries)
            if is_blocked:
                flush_block_histogram(histogram[output], block_histogram, offsets[low], offsets[high])


@jit_helper
def _update_features(
    low: int, high: int, _thread: int, histogram: np.ndarray, offsets: np.ndarray, pending: PendingUpdate
) -> None:
    for model in range(len(histogram)):
        apply_pending_update(histogram[model, 0], offsets, low, high, model, pending)


@jit_kernel
def apply_pending_updates(
    thread_slots: np.ndarray, histogram: np.ndarray, offsets: np.ndarray, pending: PendingUpdate
) -> None:
    task = make_task(_update_features, (histogram, offsets, pending))
    parallel_for(thread_slots, task, len(offsets) - 1, np.inf)


@jit_kernel
def apply_scale(target: np.ndarray, source: np.ndarray, scale_states: np.ndarray) -> None:
    """Set `target` to `source` (n_models, n_outputs, n, 2) times the scale."""
    for model in range(len(source)):
        for output in range(source.shape[1]):
            values, scaled = source[model, output], target[model, output]
            scale = load_pair(scale_states[model, SCALE], 2 * output)
            for position in range(0, values.size, 2):
                store_vector(scaled, position, load_pair(values, position) * scale)
