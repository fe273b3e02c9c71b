"""Many rounds of stumps in one kernel call, with the boosting algorithm's formulas compiled in.

On a few thousand rows, the array calls of a round cost more than its arithmetic, and they hold the GIL.
The kernel also runs a model's rounds consecutively, while its rows and histogram are in the CPU cache.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu import scalars
from xboost._backends.cpu.histogram import get_model_slice
from xboost._backends.cpu.incremental_histogram import IncrementalHistogram, apply_stump
from xboost._backends.cpu.jit import jit_helper, specialize_kernel
from xboost._backends.cpu.kernel_types import (
    Buffers,
    CriterionParams,
    Formula,
    FormulaTuple,
    NodeHistograms,
    PendingUpdate,
    ScanBuffers,
    StumpArrays,
    UpdateArrays,
)
from xboost._backends.cpu.split import get_scan_buffers, search_histograms
from xboost._backends.protocols import Formulas, HistogramLayout, SplitCriterion, StumpRounds
from xboost._core.constants import FEATURE


@jit_helper
def compute_stump_values(
    formulas: FormulaTuple,
    params: tuple[float, float],
    child_sums: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
) -> tuple[float, float]:
    """Fill a stump's `values` and `factors` from its `child_sums`, and return its weight and error."""
    raw_leaf_value, vote, weighted_error, tree_weight, factor = formulas
    smoothing, learning_rate = params
    error = 0.0
    for output in range(child_sums.shape[1]):
        left = raw_leaf_value(scalars, child_sums[0, output, 0], child_sums[0, output, 1], smoothing)
        right = raw_leaf_value(scalars, child_sums[1, output, 0], child_sums[1, output, 1], smoothing)
        for side in range(2):
            values[side, output] = vote(scalars, right if side else left, right - left, 2.0 * side - 1)
            error += weighted_error(
                scalars, values[side, output], child_sums[side, output, 0], child_sums[side, output, 1]
            )
    weight = tree_weight(scalars, error, learning_rate, 0.5)
    for output in range(child_sums.shape[1]):
        for side in range(2):
            values[side, output] *= weight
            for stat in range(2):
                factors[side, output, stat] = factor(scalars, values[side, output], 2.0 * stat - 1)
    return weight, error


def _make_stump_kernel(
    gain: Formula,
    raw_leaf_value: Formula,
    vote: Formula,
    weighted_error: Formula,
    tree_weight: Formula,
    factor: Formula,
) -> Callable[..., None]:
    def fit_rounds(
        thread_slots: np.ndarray,
        criterion_params: CriterionParams,
        learning_rate: np.ndarray,
        out: StumpArrays,
        nodes: NodeHistograms,
        scan_buffers: ScanBuffers,
        buffers: Buffers,
        pending: PendingUpdate,
        update_arrays: UpdateArrays,
    ) -> None:
        values, weights, errors, split_indices = out
        feature_gains, split_gains, child_sums, factors, subset = buffers
        criterion = gain, *criterion_params
        formulas = raw_leaf_value, vote, weighted_error, tree_weight, factor
        for model in range(len(learning_rate)):
            for round_index in range(len(split_indices)):
                search_histograms(
                    thread_slots,
                    criterion,
                    nodes,
                    (model, model + 1),
                    scan_buffers,
                    feature_gains,
                    (split_gains, split_indices[round_index], child_sums),
                    None,
                    pending,
                )
                params = criterion[1], learning_rate[model]
                weights[round_index, model], errors[round_index, model] = compute_stump_values(
                    formulas, params, child_sums[model], values[round_index, model], factors
                )
                model_split = split_indices[round_index, model]
                column = get_model_slice(pending[0], model)[model_split[FEATURE]]
                apply_stump(thread_slots, model, update_arrays, column, model_split, subset, factors)

    return fit_rounds


def allocate_stump_rounds(round_count: int, model_count: int, output_count: int) -> StumpRounds:
    weight, error = np.empty((2, round_count, model_count))
    return StumpRounds(
        np.empty((round_count, model_count, 2, output_count)),
        weight,
        error,
        np.empty((round_count, model_count, 3), np.int64),
    )


def fit_stump_rounds(
    thread_slots: np.ndarray,
    incremental: IncrementalHistogram,
    layout: HistogramLayout,
    round_count: int,
    criterion: SplitCriterion,
    formulas: Formulas,
    learning_rate: np.ndarray,
) -> StumpRounds:
    """Fit `round_count` stumps per model, updating `incremental` after each."""
    model_count, output_count = incremental.stats.shape[:2]
    out = allocate_stump_rounds(round_count, model_count, output_count)
    child_sums = np.empty((model_count, 2, output_count, 2))
    buffers = (
        np.empty((model_count, len(layout.sides))),
        np.empty(model_count),
        child_sums,
        child_sums[0].copy(),
        np.zeros(1, bool),
    )
    nodes = incremental.histogram[:, 0], incremental.histogram[:, 0], incremental.scale_states
    scan_buffers = get_scan_buffers(layout, len(thread_slots))
    kernel = specialize_kernel(_make_stump_kernel, criterion.gain, *formulas)
    kernel(
        thread_slots,
        criterion[1:3],
        learning_rate,
        tuple(out),
        nodes,
        scan_buffers,
        buffers,
        incremental.pending,
        incremental.update_arrays,
    )
    return out
