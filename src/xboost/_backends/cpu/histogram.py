"""Build histograms: sums of pairs of statistics by bin.

Bin indices are stored by feature. Four features are summed at once: their bins stay in the L1 cache,
they share the loads of the row, and their additions overlap even when most rows fall in one bin.
"""

import numpy as np

from xboost._backends.cpu.jit import jit_helper, jit_inline, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._backends.cpu.simd import (
    add_in_place,
    broadcast_wide,
    load_pair,
    load_wide,
    make_pair,
    store_vector,
)
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._core.constants import SIMD_WIDTH

#: Rows per summation block. It does not depend on the thread count, so that sums are reproducible.
BLOCK_SIZE = 8192


@jit_inline
def get_model_slice(array: np.ndarray, model: int) -> np.ndarray:
    """Return `array[model]`, or `array[0]` if all models share it."""
    return array[model if len(array) > 1 else 0]


@jit_helper
def accumulate_rows(
    histogram: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    low: int,
    high: int,
    values: np.ndarray,
    row_indices: np.ndarray | None,
    first_row: int,
) -> None:
    """Add `values` (n_entries, 2) to `histogram` (n_bins, 2) for features `low:high`.

    Entry i belongs to row `row_indices[i]`, or to row `first_row + i` if `row_indices` is None.
    """
    for first in range(low, high, 4):
        remaining_count, last_feature = high - first, high - 1
        second = min(first + 1, last_feature)
        third = min(first + 2, last_feature)
        fourth = min(first + 3, last_feature)
        column0 = bin_indices[first]
        column1 = bin_indices[second]
        column2 = bin_indices[third]
        column3 = bin_indices[fourth]
        bins0, bins1 = histogram[offsets[first] :], histogram[offsets[second] :]
        bins2, bins3 = histogram[offsets[third] :], histogram[offsets[fourth] :]
        for entry in range(np.uint64(len(values))):
            row = entry + np.uint64(first_row) if row_indices is None else np.uint64(row_indices[entry])
            value = load_pair(values, 2 * np.int64(entry))
            add_in_place(bins0, 2 * column0[row], value)
            if remaining_count > 1:
                add_in_place(bins1, 2 * column1[row], value)
            if remaining_count > 2:
                add_in_place(bins2, 2 * column2[row], value)
            if remaining_count > 3:
                add_in_place(bins3, 2 * column3[row], value)


@jit_helper
def clear_bins(histogram: np.ndarray, low: int, high: int) -> None:
    for position in range(2 * low, 2 * high, SIMD_WIDTH):
        store_vector(histogram, position, broadcast_wide(0.0))


@jit_helper
def flush_block_histogram(histogram: np.ndarray, block_histogram: np.ndarray, low: int, high: int) -> None:
    """Add `block_histogram` to `histogram` and zero it. Summing by block limits the rounding error."""
    for position in range(2 * low, 2 * high, SIMD_WIDTH):
        store_vector(
            histogram, position, load_wide(histogram, position) + load_wide(block_histogram, position)
        )
        store_vector(block_histogram, position, broadcast_wide(0.0))


@jit_helper
def needs_blocked_summation(offsets: np.ndarray, row_count: int) -> bool:
    """Whether to sum by block. With few rows per bin, rounding error is small and flushing is slow."""
    return row_count > BLOCK_SIZE and offsets[-1] < (len(offsets) - 1) * BLOCK_SIZE // 8


@jit_helper
def rebuild_histogram(
    histogram: np.ndarray,
    block_histogram: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    low: int,
    high: int,
    stats: np.ndarray,
) -> None:
    """Recompute features `low:high` of `histogram` (n_bins, 2) from `stats` (n_samples, 2).

    `block_histogram` must be zero, and is zero on return.
    """
    clear_bins(histogram, offsets[low], offsets[high])
    block_size = BLOCK_SIZE if needs_blocked_summation(offsets, len(stats)) else len(stats)
    for row in range(0, len(stats), block_size):
        accumulate_rows(
            block_histogram if row else histogram,
            bin_indices,
            offsets,
            low,
            high,
            stats[row : row + block_size],
            None,
            row,
        )
        if row:
            flush_block_histogram(histogram, block_histogram, offsets[low], offsets[high])


@jit_helper
def _build_dense_features(
    low: int,
    high: int,
    _thread: int,
    histogram: np.ndarray,
    block_histogram: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    stats: np.ndarray,
) -> None:
    for model in range(len(histogram)):
        for output in range(histogram.shape[2]):
            bins = histogram[model, 0, output]
            rebuild_histogram(
                bins,
                block_histogram,
                get_model_slice(bin_indices, model),
                offsets,
                low,
                high,
                stats[model, output],
            )


@jit_kernel
def build_root_histograms(
    thread_slots: np.ndarray,
    histogram: np.ndarray,
    block_histogram: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
    stats: np.ndarray,
) -> None:
    """Fill `histogram` (n_models, 1, n_outputs, n_bins, 2)."""
    task = make_task(_build_dense_features, (histogram, block_histogram, bin_indices, offsets, stats))
    parallel_for(thread_slots, task, len(offsets) - 1, np.inf)


@jit_helper
def _build_sparse_features(
    low: int,
    high: int,
    _thread: int,
    histogram: np.ndarray,
    sparse_bins: Buffers,
    offsets: np.ndarray,
    stats: np.ndarray,
    total: np.ndarray,
) -> None:
    bounds, row_indices, bin_indices, zero_bin = sparse_bins
    for output in range(len(histogram)):
        bins, values = histogram[output], stats[output]
        for feature in range(low, high):
            first = offsets[feature]
            clear_bins(bins, first, offsets[feature + 1])
            stored_sum = make_pair(0.0, 0.0)
            for entry in range(np.uint64(bounds[feature]), np.uint64(bounds[feature + 1])):
                value = load_pair(values, 2 * row_indices[entry])
                add_in_place(bins, 2 * (first + bin_indices[entry]), value)
                stored_sum = stored_sum + value
            add_in_place(bins, 2 * (first + zero_bin[feature]), load_pair(total, 2 * output) - stored_sum)


@jit_kernel
def build_sparse_histogram(
    thread_slots: np.ndarray,
    histogram: np.ndarray,
    sparse_bins: Buffers,
    offsets: np.ndarray,
    stats: np.ndarray,
    total: np.ndarray,
) -> None:
    """Fill `histogram` (n_outputs, n_bins, 2). Each zero bin gets `total` minus the stored entries."""
    task = make_task(_build_sparse_features, (histogram, sparse_bins, offsets, stats, total))
    parallel_for(thread_slots, task, len(offsets) - 1, np.inf)
