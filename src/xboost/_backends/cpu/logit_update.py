"""`update_odds` in one pass over the rows, with the boosting algorithm's formula compiled in."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu import scalars
from xboost._backends.cpu.histogram import BLOCK_SIZE, get_model_slice
from xboost._backends.cpu.jit import jit_helper
from xboost._backends.cpu.kernel_types import Buffers, Formula
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._core.constants import MIN_ODDS

#: Rows whose outputs are normalized together, while they are in the CPU cache.
_ROWS_PER_BATCH = 512


@jit_helper
def _update_blocks(
    low: int,
    high: int,
    thread: int,
    formula: Formula,
    absolute_sums: np.ndarray,
    row_arrays: Buffers,
    factors: np.ndarray,
    scratch_buffer: np.ndarray,
) -> None:
    """Update row blocks `low:high`. Sum `abs(stats[..., 0])` into `absolute_sums` (n_blocks, n_models)."""
    all_odds, all_targets, all_weights, node, stats = row_arrays
    normalizers = scratch_buffer[thread]
    output_count = factors.shape[2]
    for model in range(len(node)):
        for first in range(low * BLOCK_SIZE, min(high * BLOCK_SIZE, node.shape[1]), _ROWS_PER_BATCH):
            batch = slice(first, first + _ROWS_PER_BATCH)
            nodes = node[model][batch]
            weight = get_model_slice(all_weights, model)[0][batch]
            absolute_sum = 0.0
            for row in range(len(nodes)):
                normalizers[row] = output_count == 1
            for output in range(output_count):
                odds, node_factors = all_odds[model, output][batch], factors[model, :, output]
                for row in range(len(nodes)):
                    odds[row] *= node_factors[np.uint32(nodes[row])]
                    normalizers[row] += odds[row]
            for output in range(output_count):
                odds = all_odds[model, output][batch]
                target = get_model_slice(all_targets, model)[output][batch]
                pairs = stats[model, output][batch]
                for row in range(len(nodes)):
                    probability = odds[row] / normalizers[row]
                    odds[row] = min(
                        max(odds[row] if output_count == 1 else probability, MIN_ODDS), 1 / MIN_ODDS
                    )
                    pairs[row, 0], pairs[row, 1] = formula(scalars, probability, target[row], weight[row])
                for row in range(len(nodes)):
                    absolute_sum += abs(pairs[row, 0])
            absolute_sums[first // BLOCK_SIZE, model] += absolute_sum


def make_odds_kernel(formula: Formula) -> Callable[..., None]:
    def update_odds(
        thread_slots: np.ndarray,
        absolute_sums: np.ndarray,
        row_arrays: Buffers,
        factors: np.ndarray,
        scratch_buffer: np.ndarray,
    ) -> None:
        task = make_task(_update_blocks, (formula, absolute_sums, row_arrays, factors, scratch_buffer))
        parallel_for(thread_slots, task, len(absolute_sums), np.inf)

    return update_odds


def allocate_scratch_buffer(thread_count: int) -> np.ndarray:
    return np.empty((thread_count, _ROWS_PER_BATCH))
