"""Weighted medians of the trees' values, for regression."""

from __future__ import annotations

import numpy as np

from xboost._backends.cpu.jit import jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._core.arrays import split_range
from xboost._core.threads import ThreadPool
from xboost._core.trees import MEDIAN_QUANTILE

_ROWS_PER_BATCH = 128


@jit_kernel
def _bisect_medians(
    low: int,
    high: int,
    out: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    candidates: np.ndarray,
    buffers: Buffers,
) -> None:
    """Bisect the sorted leaf values, `candidates`. Unlike sorting, this vectorizes over rows."""
    (lower_index, probe, cumulative_weight), target_weight = buffers, 0.0
    for tree_weight in weight:
        target_weight += tree_weight * MEDIAN_QUANTILE
    for first in range(low, high, _ROWS_PER_BATCH):
        count, step = min(_ROWS_PER_BATCH, high - first), 1
        while 2 * step < len(candidates):
            step *= 2
        for row in range(count):
            lower_index[row] = 0
        while step:
            for row in range(count):
                probe[row] = candidates[min(lower_index[row] + step, len(candidates)) - 1]
                cumulative_weight[row] = 0.0
            for tree in range(len(weight)):
                block_values, tree_weight = values[tree][first : first + count], weight[tree]
                for row in range(count):
                    cumulative_weight[row] += tree_weight if block_values[row] <= probe[row] else 0.0
            for row in range(count):
                lower_index[row] += step * (cumulative_weight[row] < target_weight)
            step //= 2
        for row in range(count):
            out[first + row] = candidates[min(lower_index[row], len(candidates) - 1)]


@jit_kernel
def _compute_staged_medians(
    out: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    weight: np.ndarray,
    rank: np.ndarray,
    sorted_weight: np.ndarray,
) -> None:
    """Add one tree at a time, moving each row's median index in its sorted `values` (n_samples, n_rounds)."""
    round_count, first_stage = len(weight), len(weight) - out.shape[1]
    for row in range(len(values)):
        for position in range(round_count):
            rank[np.uint64(order[row, position])], sorted_weight[position] = position, 0.0
        median_index, cumulative_weight, total = 0, 0.0, 0.0
        for tree in range(round_count):
            sorted_weight[np.uint64(rank[tree])] = weight[tree]
            cumulative_weight = cumulative_weight + weight[tree] * (rank[tree] <= median_index)
            total = total + weight[tree]
            if tree < first_stage:
                continue
            while cumulative_weight < total * MEDIAN_QUANTILE and median_index < round_count - 1:
                median_index += 1
                cumulative_weight += sorted_weight[np.uint64(median_index)]
            while (
                median_index
                and cumulative_weight - sorted_weight[np.uint64(median_index)] >= total * MEDIAN_QUANTILE
            ):
                cumulative_weight -= sorted_weight[np.uint64(median_index)]
                median_index -= 1
            out[row, tree - first_stage] = values[row, order[row, median_index]]


def compute_medians(
    thread_pool: ThreadPool, values: np.ndarray, leaf_values: np.ndarray, weight: np.ndarray, stage_count: int
) -> np.ndarray:
    """Numba implementation of `ArrayApiBackend.compute_medians`."""
    row_count = values.shape[1]
    out = np.empty((stage_count, row_count))
    candidates = np.unique(leaf_values) if stage_count == 1 and row_count >= _ROWS_PER_BATCH else None

    def run_rows(low: int, high: int) -> None:
        if candidates is not None:
            _bisect_medians(
                low,
                high,
                out[0],
                values,
                weight,
                candidates,
                (np.empty(_ROWS_PER_BATCH, int), *np.empty((2, _ROWS_PER_BATCH))),
            )
            return
        for block in split_range(high - low, _ROWS_PER_BATCH):
            block_values = values[:, low:high][:, block].T.copy()
            block_medians = np.empty((block.stop - block.start, stage_count))
            _compute_staged_medians(
                block_medians,
                block_values,
                block_values.argsort(),
                weight,
                np.empty(len(weight), int),
                np.empty(len(weight)),
            )
            out[:, low:high][:, block] = block_medians.T

    thread_pool.parallel_for(run_rows, row_count, 2.0 * values.size)
    return out
