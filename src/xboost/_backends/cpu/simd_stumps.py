"""Stumps for many binary models that share their bin indices, with sixteen models per SIMD vector.

A criterion with `is_signed` needs only each row's signed weight. Quantized to int32, the weights are added
to sixteen histograms in one instruction, and a feature's best split is at its minimum or maximum prefix
sum. This only screens the features: each model then searches, in float64, every feature within the
quantization error of the best. There is rarely more than one.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu.fused_stumps import allocate_stump_rounds, compute_stump_values
from xboost._backends.cpu.histogram import accumulate_rows, clear_bins
from xboost._backends.cpu.incremental_histogram import fill_left_mask
from xboost._backends.cpu.jit import allocate_aligned, jit_helper, specialize_kernel
from xboost._backends.cpu.kernel_types import (
    Buffers,
    CriterionParams,
    CriterionTuple,
    Formula,
    ScanBuffers,
    StumpArrays,
)
from xboost._backends.cpu.scan import (
    compute_max_gain,
    initialize_scale_state,
    locate_split,
    select_best_feature,
)
from xboost._backends.cpu.simd import (
    add_in_place,
    load_integers,
    load_pair,
    load_wide,
    maximum,
    minimum,
    multiply_with_floor,
    store_vector,
)
from xboost._backends.cpu.split import get_scan_buffers
from xboost._backends.protocols import Formulas, HistogramLayout, SplitCriterion, StumpRounds
from xboost._core.constants import FEATURE, SIMD_WIDTH

MODELS_PER_VECTOR = 2 * SIMD_WIDTH

#: With more rows, the quantization error would let too many features pass the screening.
MAX_ROW_COUNT = 2**17

#: The weights, which sum to 1, are rounded to multiples of this.
_QUANTIZATION_STEP = 2.0**-30

#: Rows that are added to every feature's histogram while they are in the L2 cache.
_ROWS_PER_BATCH = 4096

#: The fields of a feature's `summary` (4, MODELS_PER_VECTOR), in multiples of `_QUANTIZATION_STEP`.
_MISSING, _MIN_PREFIX, _MAX_PREFIX, _NONMISSING = range(4)


@jit_helper
def _quantize_weights(quantized: np.ndarray, stats: np.ndarray, low: int, high: int) -> None:
    for first in range(low, high, 128):
        for model in range(len(stats)):
            values, target = stats[model, 0], quantized[:, model]
            for row in range(np.uint64(first), np.uint64(min(first + 128, high))):
                target[row - np.uint64(low)] = np.int32(
                    np.rint((values[row, 1] - values[row, 0]) / _QUANTIZATION_STEP)
                )


@jit_helper
def _summarize_bins(summary: np.ndarray, bins: np.ndarray) -> None:
    """Fill one feature's `summary` from `bins` (n_bins, MODELS_PER_VECTOR), and zero `bins`."""
    zero = load_integers(bins, 0) - load_integers(bins, 0)
    prefix_sum = zero
    min_prefix = load_integers(bins, MODELS_PER_VECTOR)
    max_prefix = load_integers(bins, MODELS_PER_VECTOR)
    store_vector(summary, _MISSING * MODELS_PER_VECTOR, load_integers(bins, 0))
    store_vector(bins, 0, zero)
    for position in range(MODELS_PER_VECTOR, bins.size, MODELS_PER_VECTOR):
        prefix_sum = prefix_sum + load_integers(bins, position)
        min_prefix, max_prefix = minimum(prefix_sum, min_prefix), maximum(prefix_sum, max_prefix)
        store_vector(bins, position, zero)
    store_vector(summary, _MIN_PREFIX * MODELS_PER_VECTOR, min_prefix)
    store_vector(summary, _MAX_PREFIX * MODELS_PER_VECTOR, max_prefix)
    store_vector(summary, _NONMISSING * MODELS_PER_VECTOR, prefix_sum)


@jit_helper
def _screen_features(
    summaries: np.ndarray,
    quantized: np.ndarray,
    histogram: np.ndarray,
    stats: np.ndarray,
    bin_indices: np.ndarray,
    offsets: np.ndarray,
) -> None:
    feature_count, row_count = bin_indices.shape
    for low in range(0, row_count, _ROWS_PER_BATCH):
        high = min(low + _ROWS_PER_BATCH, row_count)
        _quantize_weights(quantized, stats, low, high)
        for first in range(0, feature_count, 2):
            stop = min(first + 2, feature_count)
            # With a single batch, no histogram is revisited, so all feature pairs reuse one buffer.
            base = 0 if row_count > _ROWS_PER_BATCH else offsets[first]
            column0 = bin_indices[first][low:high]
            column1 = bin_indices[stop - 1][low:high]
            has_second = stop - first == 2
            bins0, bins1 = histogram[offsets[first] - base :], histogram[offsets[stop - 1] - base :]
            for row in range(len(column0)):
                value = load_integers(quantized, row * MODELS_PER_VECTOR)
                add_in_place(bins0, column0[row] * MODELS_PER_VECTOR, value)
                if has_second:
                    add_in_place(bins1, column1[row] * MODELS_PER_VECTOR, value)
            for feature in range(first, stop if high == row_count else first):
                _summarize_bins(
                    summaries[feature], histogram[offsets[feature] - base : offsets[feature + 1] - base]
                )


@jit_helper
def _find_exact_split(
    criterion: CriterionTuple,
    summaries: np.ndarray,
    stats: np.ndarray,
    bin_indices: np.ndarray,
    scan_buffers: ScanBuffers,
    search_buffers: Buffers,
    split_indices: np.ndarray,
) -> None:
    """Find one model's best split in float64, among the features that `summaries` (n_features, 4) allow."""
    gain, smoothing, tolerance = criterion
    offsets, sides, gains = scan_buffers
    feature_gains, histogram, scale_state, child_sums = search_buffers
    for feature in range(len(feature_gains)):
        missing, feature_gains[feature] = summaries[feature, _MISSING] * _QUANTIZATION_STEP, -np.inf
        total = missing + summaries[feature, _NONMISSING] * _QUANTIZATION_STEP
        for side in range(sides[feature]):
            for extremum in (_MIN_PREFIX, _MAX_PREFIX):
                left = summaries[feature, extremum] * _QUANTIZATION_STEP + side * missing
                feature_gains[feature] = max(
                    feature_gains[feature], gain(0.0, left, 0.0, total - left, smoothing)
                )
    # Each row has an error of at most half a step, in each of the two features compared.
    min_gain = select_best_feature(feature_gains, 0.0)[1] - len(stats) * _QUANTIZATION_STEP - 2 * tolerance
    node = histogram, histogram[0], scale_state, len(histogram)
    for feature in range(len(feature_gains)):
        is_candidate, feature_gains[feature] = feature_gains[feature] >= min_gain, -np.inf
        if is_candidate:
            feature_range = offsets[feature], offsets[feature + 1], np.int64(sides[feature]), feature
            clear_bins(histogram[0], feature_range[0], feature_range[1])
            accumulate_rows(
                histogram[0], bin_indices, offsets, feature, feature + 1, stats, None, np.int64(0)
            )
            initialize_scale_state(scale_state, histogram, feature_range[0], feature_range[1])
            feature_gains[feature] = compute_max_gain(criterion, node, feature_range, gains[0], None, -np.inf)
    feature, max_gain = select_best_feature(feature_gains, tolerance)
    split_indices[FEATURE] = feature
    feature_range = offsets[feature], offsets[feature + 1], np.int64(sides[feature]), feature
    locate_split(criterion, node, feature_range, gains[0], None, max_gain, (split_indices, child_sums))


@jit_helper
def _update_weights(
    stats: np.ndarray,
    left_mask: np.ndarray,
    child_sums: np.ndarray,
    factors: np.ndarray,
    factor_table: np.ndarray,
) -> None:
    """Multiply and normalize four rows at a time, indexing `factor_table` by their bits of `left_mask`."""
    total_weight = 0.0
    for side in range(2):
        total_weight += (
            child_sums[side, 0, 0] * factors[side, 0, 0] + child_sums[side, 0, 1] * factors[side, 0, 1]
        )
    left_factors, right_factors = load_pair(factors, 0) / total_weight, load_pair(factors, 2) / total_weight
    for bits in range(16):
        for row in range(4):
            store_vector(
                factor_table, bits * SIMD_WIDTH + 2 * row, left_factors if bits >> row & 1 else right_factors
            )
    for group in range(-(-len(stats) // 4)):
        entry = (np.int64(left_mask[np.uint64(group >> 4)]) >> (group & 15) * 4 & 15) * SIMD_WIDTH
        if 4 * group + 4 <= len(stats):
            old = load_wide(stats, group * SIMD_WIDTH)
            store_vector(stats, group * SIMD_WIDTH, multiply_with_floor(old, load_wide(factor_table, entry)))
            continue
        for position in range(0, stats.size - group * SIMD_WIDTH, 2):
            old_pair = load_pair(stats, group * SIMD_WIDTH + position)
            new_pair = multiply_with_floor(old_pair, load_pair(factor_table, entry + position))
            store_vector(stats, group * SIMD_WIDTH + position, new_pair)


def _make_stump_kernel(
    gain: Formula,
    raw_leaf_value: Formula,
    vote: Formula,
    weighted_error: Formula,
    tree_weight: Formula,
    factor: Formula,
) -> Callable[..., None]:
    def fit_rounds(
        criterion_params: CriterionParams,
        learning_rate: np.ndarray,
        out: StumpArrays,
        stats: np.ndarray,
        bin_indices: np.ndarray,
        scan_buffers: ScanBuffers,
        screen_buffers: Buffers,
        search_buffers: Buffers,
        update_buffers: Buffers,
    ) -> None:
        values, weights, errors, split_indices = out
        summaries, quantized, bins = screen_buffers
        left_mask, subset, factors, factor_table = update_buffers
        criterion = gain, *criterion_params
        formulas = raw_leaf_value, vote, weighted_error, tree_weight, factor
        child_sums = search_buffers[3]
        for first in range(0, len(learning_rate), MODELS_PER_VECTOR):
            for round_index in range(len(split_indices)):
                group_stats = stats[first : first + MODELS_PER_VECTOR]
                _screen_features(summaries, quantized, bins, group_stats, bin_indices, scan_buffers[0])
                for model in range(first, min(first + MODELS_PER_VECTOR, len(learning_rate))):
                    model_split = split_indices[round_index, model]
                    _find_exact_split(
                        criterion,
                        summaries[:, :, model - first],
                        stats[model, 0],
                        bin_indices,
                        scan_buffers,
                        search_buffers,
                        model_split,
                    )
                    params = criterion[1], learning_rate[model]
                    weights[round_index, model], errors[round_index, model] = compute_stump_values(
                        formulas, params, child_sums, values[round_index, model], factors
                    )
                    fill_left_mask(left_mask, bin_indices[model_split[FEATURE]], model_split, subset)
                    _update_weights(stats[model, 0], left_mask, child_sums, factors, factor_table)

    return fit_rounds


def fit_stump_rounds(
    stats: np.ndarray,
    bin_indices: np.ndarray,
    layout: HistogramLayout,
    round_count: int,
    criterion: SplitCriterion,
    formulas: Formulas,
    learning_rate: np.ndarray,
) -> StumpRounds:
    """Fit stumps for `stats` (n_models, 1, n_samples, 2) and `bin_indices` (n_features, n_samples)."""
    feature_count, row_count = bin_indices.shape
    out = allocate_stump_rounds(round_count, len(stats), 1)
    scan_buffers = get_scan_buffers(layout, 1)

    def allocate_integers(*shape: int) -> np.ndarray:
        zeros = allocate_aligned(*shape, SIMD_WIDTH)
        zeros[...] = 0
        return zeros.view(np.int32)

    bin_count = layout.bin_count if row_count > _ROWS_PER_BATCH else 2 * scan_buffers[2].shape[1]
    screen_buffers = (
        allocate_integers(feature_count, 4),
        allocate_integers(min(row_count, _ROWS_PER_BATCH)),
        allocate_integers(bin_count),
    )
    search_buffers = (
        np.empty(feature_count),
        allocate_aligned(1, layout.bin_count, 2),
        np.empty((2, 1, 2)),
        np.empty((2, 1, 2)),
    )
    update_buffers = (
        np.empty(-(-row_count // 64), np.uint64),
        np.zeros(1, bool),
        np.empty((2, 1, 2)),
        allocate_aligned(16, SIMD_WIDTH),
    )
    kernel = specialize_kernel(_make_stump_kernel, criterion.gain, *formulas)
    kernel(
        criterion[1:3],
        learning_rate,
        tuple(out),
        stats,
        bin_indices,
        scan_buffers,
        screen_buffers,
        search_buffers,
        update_buffers,
    )
    return out
