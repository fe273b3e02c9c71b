"""Find each node's best split in a float64 histogram: score every candidate, then choose among the ties."""

from __future__ import annotations

from typing import Any

import numpy as np

from xboost._backends.cuda.jit import BLOCK_SIZE, DeviceArray, jit, reduce_block, scan_block
from xboost._backends.cuda.launcher import Launcher
from xboost._backends.protocols import HistogramLayout, SplitCriterion, SplitInfo
from xboost._core.constants import BIN, FEATURE, MISSING_LEFT

#: A placeholder for `SplitCriterion.gain`, which is bound at compile time.
gain: Any = None

NO_GAIN = -1e308
_NO_CANDIDATE = 2**62

#: Features with more bins for each thread of a small block are scanned by a large one.
_MAX_BINS_PER_THREAD = 16


def get_winner_slot() -> DeviceArray:
    """One word of shared memory, which holds the first candidate that the block's threads have proposed."""
    return jit.shared_memory(np.uint64, 1)


def reset_winner() -> None:
    if jit.threadIdx.x == 0:
        get_winner_slot()[0] = np.uint64(_NO_CANDIDATE)
    jit.syncthreads()


def propose_candidate(feature: int, missing_left: int, bin_index: int) -> None:
    """The key orders candidates as `HistogramLayout` does."""
    jit.atomic_min(get_winner_slot(), 0, np.uint64((feature << 33) | (missing_left << 32) | bin_index))


def read_winner() -> tuple[int, int, int]:
    """The first proposed candidate as in `SplitInfo.split_indices`, or a valid split if there was none."""
    jit.syncthreads()
    key = int(get_winner_slot()[0])
    jit.syncthreads()
    key = 1 if key == _NO_CANDIDATE else key
    return key >> 33, key & 0xFFFFFFFF, (key >> 32) & 1


def _score_splits(
    gains: DeviceArray,
    best: DeviceArray,
    sums: DeviceArray,
    offsets: DeviceArray,
    sides: DeviceArray,
    smoothing: float,
) -> None:
    """A block takes one feature of one node, and each thread a run of its bins.

    It fills `gains` (n_nodes, n_bins, n_sides), and `best` (n_nodes, n_features, 2) with the feature's
    maximum gain and the gain of sending every row left.
    """
    thread = int(jit.threadIdx.x)
    node, feature = int(jit.blockIdx.x) // len(sides), int(jit.blockIdx.x) % len(sides)
    missing_bin, side_count = offsets[feature], int(sides[feature])
    length = (offsets[feature + 1] - missing_bin + BLOCK_SIZE - 1) // BLOCK_SIZE
    start = max(missing_bin + thread * length, missing_bin + 1)
    stop = min(missing_bin + (thread + 1) * length, offsets[feature + 1])
    max_gain, unsplit_gain = NO_GAIN, 0.0
    for output in range(sums.shape[1] if side_count > 0 else 0):
        missing0, missing1 = sums[node, output, missing_bin, 0], sums[node, output, missing_bin, 1]
        sum0, sum1 = 0.0, 0.0
        for index in range(start, stop):
            sum0 += sums[node, output, index, 0]
            sum1 += sums[node, output, index, 1]
        sum0, total0 = scan_block(sum0, 1, False)
        sum1, total1 = scan_block(sum1, 1, False)
        total0, total1 = total0 + missing0, total1 + missing1
        unsplit_gain += gain(total0, total1, 0.0, 0.0, smoothing)
        for index in range(start, stop):
            sum0 += sums[node, output, index, 0]
            sum1 += sums[node, output, index, 1]
            for side in range(side_count):
                left0, left1 = sum0 + side * missing0, sum1 + side * missing1
                candidate_gain = gain(left0, left1, total0 - left0, total1 - left1, smoothing)
                if output > 0:
                    candidate_gain += gains[node, index, side]
                gains[node, index, side] = candidate_gain
                if output == sums.shape[1] - 1 and candidate_gain > max_gain:
                    max_gain = candidate_gain
    max_gain = reduce_block(max_gain, 1, True)
    if thread == 0:
        best[node, feature, 0] = max_gain
        best[node, feature, 1] = unsplit_gain


def _choose_splits(
    split_gain: DeviceArray, split_indices: DeviceArray, side_sums: DeviceArray, gains: DeviceArray,
    best: DeviceArray, sums: DeviceArray, offsets: DeviceArray, sides: DeviceArray, tolerance: float,
) -> None:  # fmt: skip
    """A block finds a node's first candidate within `tolerance` of the best, and sums its two sides."""
    thread, node = int(jit.threadIdx.x), int(jit.blockIdx.x)
    max_gain = NO_GAIN
    for feature in range(thread, len(sides), BLOCK_SIZE):
        max_gain = best[node, feature, 0] if best[node, feature, 0] > max_gain else max_gain
    max_gain = reduce_block(max_gain, 1, True)
    reset_winner()
    for feature in range(thread, len(sides), BLOCK_SIZE):
        if best[node, feature, 0] >= max_gain - tolerance:
            propose_candidate(feature, 1, 0xFFFFFFFF)
            break
    feature = read_winner()[FEATURE]
    missing_bin, width = offsets[feature], offsets[feature + 1] - offsets[feature]
    reset_winner()
    for side in range(int(sides[feature])):
        for bin_index in range(1 + thread, width, BLOCK_SIZE):
            if gains[node, missing_bin + bin_index, side] >= max_gain - tolerance:
                propose_candidate(feature, side, bin_index)
                break
    split = read_winner()

    stat = thread & 1
    for output in range(sums.shape[1]):
        left, right = 0.0, 0.0
        for bin_index in range(thread >> 1, width, BLOCK_SIZE >> 1):
            is_left = split[MISSING_LEFT] == 1 if bin_index == 0 else bin_index <= split[BIN]
            left += sums[node, output, missing_bin + bin_index, stat] if is_left else 0.0
            right += 0.0 if is_left else sums[node, output, missing_bin + bin_index, stat]
        left = reduce_block(left, 2, False)
        right = reduce_block(right, 2, False)
        if thread < 2:
            side_sums[node, 0, output, stat] = left
            side_sums[node, 1, output, stat] = right
    if thread == 0:
        split_gain[node] = max_gain - best[node, feature, 1]
        write_split(split_indices, node, split)


def write_split(split_indices: DeviceArray, node: int, split: tuple) -> None:
    split_indices[node, FEATURE] = split[FEATURE]
    split_indices[node, BIN] = split[BIN]
    split_indices[node, MISSING_LEFT] = split[MISSING_LEFT]


def get_layout_arrays(launcher: Launcher, layout: HistogramLayout) -> tuple[DeviceArray, DeviceArray]:
    """`layout.offsets` and `layout.sides` on the device. Only the first call copies them."""
    key = (Launcher, str(launcher.device_context.device))
    if key not in layout.cache:
        layout.cache[key] = (
            launcher.device_context.to_device(layout.offsets),
            launcher.device_context.to_device(layout.sides),
        )
    return layout.cache[key]


def find_best_split(
    launcher: Launcher, sums: DeviceArray, layout: HistogramLayout, criterion: SplitCriterion
) -> SplitInfo:
    """The reference `find_best_split`, without constraints."""
    empty, (model_count, _, output_count, bin_count, _) = launcher.empty, sums.shape
    sums = sums.reshape(-1, output_count, bin_count, 2)
    node_count, feature_count = len(sums), len(layout.sides)
    gains, best = (
        empty((node_count, bin_count, int(layout.sides.max()))),
        empty((node_count, feature_count, 2)),
    )
    scored = gains, best, sums, *get_layout_arrays(launcher, layout)
    block_size = launcher.block_size // 2
    if np.diff(layout.offsets).max() > _MAX_BINS_PER_THREAD * block_size:
        block_size = launcher.large_block_size
    args = *scored, float(criterion.smoothing)
    launcher.launch(
        _score_splits, node_count * feature_count, *args, block_size=block_size, gain=criterion.gain
    )
    result = empty((node_count,)), empty((node_count, 3), "int64"), empty((node_count, 2, output_count, 2))
    launcher.launch(
        _choose_splits, node_count, *result, *scored, float(criterion.tolerance), block_size=block_size
    )
    return SplitInfo(*(array.reshape(model_count, -1, *array.shape[1:]) for array in result))
