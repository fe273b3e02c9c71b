"""Scan one feature's bins for the best split, eight bins at a time, with the gain formula compiled in."""

from __future__ import annotations

import numpy as np

from xboost._backends.array_api.split import has_min_samples, is_monotonic
from xboost._backends.cpu import scalars
from xboost._backends.cpu.jit import jit_helper, register_formula
from xboost._backends.cpu.kernel_types import ConstraintTuple, CriterionTuple, FeatureRange, NodeHistogram
from xboost._backends.cpu.simd import (
    Vector,
    broadcast_wide,
    cumsum_pairs,
    deinterleave_pairs,
    get_lane,
    load_pair,
    load_wide,
    make_pair,
    maximum,
    reduce_max,
    store_vector,
    tile_pair,
)
from xboost._core.constants import BIN, MISSING_LEFT, SIMD_WIDTH

#: The first fields of a `scale_state` (n_fields, n_outputs, 2): the histogram's multiplier, and its total.
SCALE, TOTAL = range(2)

_has_rows, _keeps_order = register_formula(has_min_samples), register_formula(is_monotonic)


@jit_helper
def _sum_bin_range(bins: np.ndarray, low: int, high: int) -> Vector:
    vector_end, vector_sum = low + (high - low) // 4 * 4, broadcast_wide(0.0)
    for index in range(low, vector_end, 4):
        vector_sum = vector_sum + load_wide(bins, 2 * index)
    vector_sum = cumsum_pairs(vector_sum)
    total = make_pair(get_lane(vector_sum, 6), get_lane(vector_sum, 7))
    for index in range(vector_end, high):
        total = total + load_pair(bins, 2 * index)
    return total


@jit_helper
def initialize_scale_state(scale_state: np.ndarray, histogram: np.ndarray, low: int, high: int) -> None:
    """Set the scale to 1, and the total to the sum of bins `low:high`, which span any one feature."""
    for output in range(len(histogram)):
        store_vector(scale_state[SCALE], 2 * output, make_pair(1.0, 1.0))
        store_vector(scale_state[TOTAL], 2 * output, _sum_bin_range(histogram[output], low, high))


@jit_helper
def _sum_windows(bins: np.ndarray, position: int) -> Vector:
    """Sum each of four bins with the three before it. Overlapping loads take half the time of shuffles."""
    nearest_two = load_wide(bins, position) + load_wide(bins, position - 2)
    return nearest_two + (load_wide(bins, position - 4) + load_wide(bins, position - 6))


@jit_helper
def _compute_gains(
    criterion: CriterionTuple,
    histogram: np.ndarray,
    scale_state: np.ndarray,
    low: int,
    high: int,
    side: int,
    gains: np.ndarray,
) -> float:
    """Write the gain of each split to `gains`, and return the maximum.

    The entry for bin 0 is not a candidate, but always equals a candidate of this feature on some side.
    """
    gain, smoothing, _ = criterion
    best_gain = broadcast_wide(-np.inf)
    for output in range(len(histogram)):
        bins, is_last_output = histogram[output], output == len(histogram) - 1
        scale0 = broadcast_wide(scale_state[SCALE, output, 0])
        scale1 = broadcast_wide(scale_state[SCALE, output, 1])
        total0, total1 = scale0 * scale_state[TOTAL, output, 0], scale1 * scale_state[TOTAL, output, 1]
        second_half = tile_pair(load_pair(bins, 2 * low) * (side - 1))
        for offset in range(0, high - low, SIMD_WIDTH):
            position = 2 * (low + offset)
            first_half = second_half + (
                _sum_windows(bins, position) if offset else cumsum_pairs(load_wide(bins, position))
            )
            second_half = first_half + _sum_windows(bins, position + SIMD_WIDTH)
            left0, left1 = deinterleave_pairs(first_half, second_half)
            left0, left1 = left0 * scale0, left1 * scale1
            value = gain(left0, left1, total0 - left0, total1 - left1, smoothing)
            if output:
                value = value + load_wide(gains, offset)
            store_vector(gains, offset, value)
            if is_last_output:
                best_gain = maximum(value, best_gain)
    return reduce_max(best_gain)


@jit_helper
def _apply_constraints(
    criterion: CriterionTuple,
    node: NodeHistogram,
    feature_range: FeatureRange,
    side: int,
    gains: np.ndarray,
    constraints: ConstraintTuple,
    min_gain: float,
) -> float:
    """Set the `gains` of splits that violate `constraints` to -inf, and return the maximum valid gain.

    Splits below `min_gain` cannot be selected, and are not checked.
    """
    _, smoothing, tolerance = criterion
    histogram, counts, scale_state, node_index = node
    low, high, _, feature = feature_range
    compute_leaf_value, min_counts, direction, limits = constraints[:4]
    min_samples_leaf = min_counts[node_index] if len(min_counts) else 0.0
    left, left_count = load_pair(histogram, 2 * low) * side, counts[low, 0] * side
    total = load_pair(scale_state[TOTAL], 0)
    row_count = get_lane(_sum_bin_range(counts, low, high), 0)
    best_gain = -np.inf
    for bin_index in range(1, high - low):
        left = left + load_pair(histogram, 2 * (low + bin_index))
        left_count = left_count + counts[np.uint64(low + bin_index), 0]
        if gains[bin_index] < max(min_gain, best_gain - tolerance):
            continue
        is_last_bin, right = bin_index == high - low - 1, total - left
        is_valid = min_samples_leaf < 2 or _has_rows(
            left_count, row_count - left_count, min_samples_leaf, is_last_bin
        )
        if is_valid and len(direction):
            left_value = compute_leaf_value(scalars, get_lane(left, 0), get_lane(left, 1), smoothing)
            right_value = compute_leaf_value(scalars, get_lane(right, 0), get_lane(right, 1), smoothing)
            lower, upper = limits[node_index, 0], limits[node_index, 1]
            is_valid = _keeps_order(left_value, right_value, direction[feature], lower, upper, is_last_bin)
        if is_valid:
            best_gain = max(best_gain, gains[bin_index])
        else:
            gains[bin_index] = -np.inf
    return best_gain


@jit_helper
def _get_smoothing(criterion: CriterionTuple, constraints: ConstraintTuple | None, node_index: int) -> float:
    if constraints is not None and len(constraints[4]):
        return constraints[4][node_index]
    return criterion[1]


@jit_helper
def is_feature_masked(constraints: ConstraintTuple | None, node_index: int, feature: int) -> bool:
    if constraints is not None and len(constraints[5]):
        return not constraints[5][node_index, feature]
    return False


@jit_helper
def compute_max_gain(
    criterion: CriterionTuple,
    node: NodeHistogram,
    feature_range: FeatureRange,
    gains: np.ndarray,
    constraints: ConstraintTuple | None,
    max_gain: float,
) -> float:
    """Return a feature's maximum gain. Below `max_gain - tolerance`, the result may ignore `constraints`."""
    if is_feature_masked(constraints, node[3], feature_range[3]):
        return -np.inf
    criterion = criterion[0], _get_smoothing(criterion, constraints, node[3]), criterion[2]
    best_gain = -np.inf
    for side in range(feature_range[2]):
        value = _compute_gains(criterion, node[0], node[2], feature_range[0], feature_range[1], side, gains)
        if constraints is not None and value >= max_gain - criterion[2]:
            value = _apply_constraints(
                criterion, node, feature_range, side, gains, constraints, max_gain - criterion[2]
            )
        best_gain = max(best_gain, value)
    return best_gain


@jit_helper
def select_best_feature(feature_gains: np.ndarray, tolerance: float) -> tuple[int, float]:
    """Return the first feature within `tolerance` of the maximum of `feature_gains`, and that maximum."""
    max_gain, feature = -np.inf, 0
    for value in feature_gains:
        max_gain = max(max_gain, value)
    while feature < len(feature_gains) - 1 and feature_gains[feature] < max_gain - tolerance:
        feature += 1
    return feature, max_gain


@jit_helper
def locate_split(
    criterion: CriterionTuple,
    node: NodeHistogram,
    feature_range: FeatureRange,
    gains: np.ndarray,
    constraints: ConstraintTuple | None,
    max_gain: float,
    split: tuple[np.ndarray, np.ndarray],
) -> float:
    """Write the feature's first candidate within the tolerance of `max_gain` to `split`; return its gain.

    `split` is (split_indices, child_sums).
    """
    criterion = criterion[0], _get_smoothing(criterion, constraints, node[3]), criterion[2]
    gain, smoothing, tolerance = criterion
    histogram, _, scale_state, _ = node
    low, high, side_count, _ = feature_range
    split_indices, child_sums = split
    side, bin_index = 0, 1
    for side in range(side_count):
        _compute_gains(criterion, histogram, scale_state, low, high, side, gains)
        if constraints is not None:
            _apply_constraints(criterion, node, feature_range, side, gains, constraints, max_gain - tolerance)
        bin_index = 1
        while bin_index < high - low - 1 and gains[np.uint64(bin_index)] < max_gain - tolerance:
            bin_index += 1
        if gains[bin_index] >= max_gain - tolerance:
            break
    split_indices[BIN], split_indices[MISSING_LEFT] = bin_index, side
    for output in range(len(histogram)):
        bins, scale = histogram[output], load_pair(scale_state[SCALE], 2 * output)
        missing = load_pair(bins, 2 * low)
        left = (_sum_bin_range(bins, low + 1, low + bin_index + 1) + missing * side) * scale
        right = (_sum_bin_range(bins, low + bin_index + 1, high) + missing * (1 - side)) * scale
        store_vector(child_sums[0], 2 * output, left)
        store_vector(child_sums[1], 2 * output, right)
        node_sum, zeros = left + right, broadcast_wide(0.0)
        sum0, sum1 = broadcast_wide(get_lane(node_sum, 0)), broadcast_wide(get_lane(node_sum, 1))
        max_gain -= get_lane(gain(sum0, sum1, zeros, zeros, smoothing), 0)
    return max_gain
