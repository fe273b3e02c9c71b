"""Sum rows into a histogram in shared memory.

A block owns one group of up to 32 features, and reads a row-major copy of their bin indices, four to a
thread. With 32 features each has a separate bank, so a warp's atomics never conflict, whatever the bins.

A sum is a 64-bit fixed-point integer, so the order of the additions cannot change it. It is stored as a low
and a high word, because only 32-bit shared-memory atomics are native.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.jit import BLOCK_SIZE, DeviceArray, Integer, jit
from xboost._backends.cuda.launcher import Launcher, divide_up
from xboost._backends.protocols import HistogramLayout
from xboost._core.constants import SIMD_WIDTH

#: Compile-time constants. A group has 2**GROUP_SHIFT features.
#: A STAT_COUNT of 1 sums only the second statistic less the first.
INDEX_BITS = GROUP_SHIFT = STAT_COUNT = 0
HAS_ROW_LIST = False

INDICES_PER_WORD = 4
_BANK_SHIFT, _BANK_COUNT = 5, 32
_BYTES_PER_STAT = 8


def get_fixed_point_scale(magnitude: float) -> float:
    """Integer units for each unit of a statistic, given the sum of the statistics' absolute values."""
    return 2.0**62 / (magnitude + 1e-280)


def _pack_bins(
    packed: DeviceArray, bin_indices: DeviceArray, offsets: DeviceArray, bin_count: int, tile_count: int
) -> None:
    """Fill `packed` (n_models, n_groups, n_samples, n_words). Features over `bin_count` get bin 0."""
    task = int(jit.blockIdx.x) // tile_count
    model, group = task // packed.shape[1], task % packed.shape[1]
    first_row = int(jit.blockIdx.x) % tile_count * BLOCK_SIZE + int(jit.threadIdx.x)
    for row in range(first_row, bin_indices.shape[2], tile_count * BLOCK_SIZE):
        for word_index in range(packed.shape[3]):
            word = np.uint64(0)
            for position in jit.range(INDICES_PER_WORD, unroll=True):
                feature = (group * packed.shape[3] + word_index) * INDICES_PER_WORD + position
                if feature < bin_indices.shape[1]:  # noqa: SIM102 (`and` evaluates both operands)
                    if offsets[feature + 1] - offsets[feature] <= bin_count:
                        word = word | (
                            np.uint64(bin_indices[model, feature, row]) << np.uint64(position * INDEX_BITS)
                        )
            packed[model, group, row, word_index] = word


def _get_word_index(bin_index: Integer, stat: Integer, lane: Integer) -> Integer:
    """The index of the low word of a sum. Each run of 32 low words is followed by their high words."""
    run = bin_index >> np.uint32(_BANK_SHIFT - GROUP_SHIFT)
    bank = ((bin_index << np.uint32(GROUP_SHIFT)) & np.uint32(_BANK_COUNT - 1)) + lane
    return (run * np.uint32(STAT_COUNT) + stat) * np.uint32(2 * _BANK_COUNT) + bank


def load_sum(words: DeviceArray, bin_index: int, stat: int, lane: int) -> Integer:
    """The fixed-point sum of statistic `stat` in bin `bin_index` of the group's feature `lane`."""
    index = _get_word_index(np.uint32(bin_index), np.uint32(stat), np.uint32(lane))
    return np.int64(
        (np.uint64(words[index + np.uint32(_BANK_COUNT)]) << np.uint64(32)) | np.uint64(words[index])
    )


def _add_low_word(
    words: DeviceArray, packed_word: Integer, step: int, stat: int, lane: int, fixed: Integer
) -> tuple[Integer, Integer]:
    """Add for one of a word's four bin indices. Return the high word's index and addend, with the carry."""
    bin_index = np.uint32(packed_word >> np.uint32(step * INDEX_BITS)) & np.uint32((1 << INDEX_BITS) - 1)
    index = _get_word_index(bin_index, np.uint32(stat), lane)
    previous = jit.atomic_add(words, index, np.uint32(fixed))
    return index + np.uint32(_BANK_COUNT), np.uint32((fixed + np.uint64(previous)) >> np.uint64(32))


def _add_statistic(words: DeviceArray, packed_word: Integer, lanes: tuple, value: float, stat: int) -> None:
    """Add `value` to the bins of four features. The low words go first, so that their latencies overlap."""
    fixed = np.uint64(np.int64(round(value)))
    index0, high0 = _add_low_word(words, packed_word, 0, stat, lanes[0], fixed)
    index1, high1 = _add_low_word(words, packed_word, 1, stat, lanes[1], fixed)
    index2, high2 = _add_low_word(words, packed_word, 2, stat, lanes[2], fixed)
    index3, high3 = _add_low_word(words, packed_word, 3, stat, lanes[3], fixed)
    jit.atomic_add(words, index0, high0)
    jit.atomic_add(words, index1, high1)
    jit.atomic_add(words, index2, high2)
    jit.atomic_add(words, index3, high3)


def _add_row(words: DeviceArray, rotation: Integer, lanes: tuple, scale: float, row: tuple) -> None:
    packed_word, first, second = row
    word_bits = np.uint32(INDICES_PER_WORD * INDEX_BITS)
    packed_word = (packed_word >> rotation) | (
        packed_word << ((word_bits - rotation) & (word_bits - np.uint32(1)))
    )
    if STAT_COUNT == 1:
        _add_statistic(words, packed_word, lanes, (second - first) * scale, 0)
    else:
        # An AdaBoost row has one nonzero statistic, so a warp adds once for all its rows.
        _add_statistic(words, packed_word, lanes, (second if first == 0 else first) * scale, int(first == 0))
        if first != 0 and second != 0:
            _add_statistic(words, packed_word, lanes, second * scale, 1)


def _load_row(arrays: tuple, bases: tuple, index: int) -> tuple[int, float, float]:
    """A thread's bin indices of one row, and the row's statistics."""
    (packed, stats, row_list), (packed_base, stats_base, list_base) = arrays, bases
    row = index
    if HAS_ROW_LIST:
        row = int(row_list[list_base + index])
    packed_word = packed[packed_base + (row << (GROUP_SHIFT - 2))]
    return packed_word, stats[stats_base + 2 * row], stats[stats_base + 2 * row + 1]


def accumulate_rows(words: DeviceArray, arrays: tuple, geometry: tuple, task: tuple, scale: float) -> None:
    """Set `words` to the histogram of some rows, for one feature group of one output of one model.

    `arrays` are the flat packed bins, statistics and row list. `task` ends with a range of the rows, or
    with HAS_ROW_LIST of the list.
    """
    row_count, output_count, group_count, bin_count = geometry
    model, output, group, start, stop = task
    thread = int(jit.threadIdx.x)
    for index in range(thread, (2 * STAT_COUNT * bin_count) << GROUP_SHIFT, BLOCK_SIZE):
        words[index] = np.uint32(0)
    jit.syncthreads()
    word_count = 1 << (GROUP_SHIFT - 2)
    block_row, word_index = thread >> (GROUP_SHIFT - 2), thread & (word_count - 1)
    packed_model = model if len(arrays[0]) > group_count * row_count * word_count else 0
    packed_base = (packed_model * group_count + group) * row_count * word_count + word_index
    bases = packed_base, 2 * (model * output_count + output) * row_count, model * row_count
    # Consecutive rows start at different entries of their words, so that a warp covers 32 features at once.
    rotation, lane = np.uint32((block_row & 3) * INDEX_BITS), INDICES_PER_WORD * word_index
    lanes = (
        np.uint32(lane + (block_row & 3)),
        np.uint32(lane + ((block_row + 1) & 3)),
        np.uint32(lane + ((block_row + 2) & 3)),
        np.uint32(lane + ((block_row + 3) & 3)),
    )
    step, index = BLOCK_SIZE >> (GROUP_SHIFT - 2), start + block_row
    while index + 3 * step < stop:
        # Four rows' loads are in flight before the first is used.
        row0, row1 = _load_row(arrays, bases, index), _load_row(arrays, bases, index + step)
        row2, row3 = _load_row(arrays, bases, index + 2 * step), _load_row(arrays, bases, index + 3 * step)
        _add_row(words, rotation, lanes, scale, row0)
        _add_row(words, rotation, lanes, scale, row1)
        _add_row(words, rotation, lanes, scale, row2)
        _add_row(words, rotation, lanes, scale, row3)
        index += 4 * step
    while index < stop:
        _add_row(words, rotation, lanes, scale, _load_row(arrays, bases, index))
        index += step
    jit.syncthreads()


class PackedBins:
    """A row-major copy of `bin_indices`, in feature groups whose histograms fit shared memory."""

    def __init__(self, launcher: Launcher, bin_indices: DeviceArray, layout: HistogramLayout) -> None:
        model_count, feature_count, self.row_count = bin_indices.shape
        widths, capacity = np.diff(layout.offsets), launcher.histogram_bytes // (2 * _BYTES_PER_STAT)
        self.offsets = launcher.device_context.to_device(layout.offsets)
        #: (n_features,) whether a feature has too many bins for shared memory.
        self.is_wide = widths > capacity // INDICES_PER_WORD
        self.bin_count = int(widths.max(initial=SIMD_WIDTH, where=~self.is_wide))
        needed_shift = max(min(feature_count, _BANK_COUNT) - 1, INDICES_PER_WORD - 1).bit_length()
        self.group_shift = min(needed_shift, (capacity // self.bin_count).bit_length() - 1)
        self.group_size = 1 << self.group_shift
        self.group_count = 0 if self.is_wide.all() else divide_up(feature_count, self.group_size)
        self.index_bits = 8 if self.bin_count <= 2**8 else 16

        shape = model_count, self.group_count, self.row_count, self.group_size // INDICES_PER_WORD
        packed = launcher.empty(shape, f"uint{INDICES_PER_WORD * self.index_bits}")
        if task_count := model_count * self.group_count:
            tile_count = launcher.count_tiles(task_count, self.row_count)
            args = packed, bin_indices, self.offsets, self.bin_count, tile_count
            launcher.launch(_pack_bins, task_count * tile_count, *args, INDEX_BITS=self.index_bits)
        self.words = packed.reshape(-1)

    def get_geometry(self, output_count: int) -> tuple[int, ...]:
        """The `geometry` of `accumulate_rows`."""
        return self.row_count, output_count, self.group_count, self.bin_count

    def get_launch_options(self, stat_count: int) -> dict[str, int]:
        """The shared memory and the constants of a kernel that calls `accumulate_rows`."""
        shared_bytes = stat_count * _BYTES_PER_STAT * self.bin_count * self.group_size
        return {
            "shared_bytes": shared_bytes,
            "INDEX_BITS": self.index_bits,
            "GROUP_SHIFT": self.group_shift,
            "STAT_COUNT": stat_count,
        }
