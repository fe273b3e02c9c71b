"""Find each node's best split in its histogram."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from xboost._backends.protocols import Constraints, HistogramLayout, SplitCriterion, SplitInfo
from xboost._core.arrays import DeviceContext, find_first_true, get_namespace, take_first_axis
from xboost._core.constants import FEATURE, TIE_TOLERANCE
from xboost._core.trees import concat_ranges
from xboost._core.typing import Array


class Candidates(NamedTuple):
    """All candidate splits of a `HistogramLayout`, in tie-breaking order."""

    split_indices: Array  #: (n_candidates, 3) as in `SplitInfo`
    missing_bin: Array  #: (n_candidates,) the index on the bin axis of the feature's first bin
    last_left_bin: Array  #: (n_candidates,) the last bin that goes left
    stop_bin: Array  #: (n_candidates,) the next feature's first bin
    missing_left: Array  #: (n_candidates, 1) 0.0 or 1.0
    is_feature_start: Array  #: (n_bins, 1) 1.0 at the first bin of each feature except feature 0
    first_feature_width: int


def has_min_samples(left: Array, right: Array, min_count: Array, is_last: Array) -> Array:
    """Return whether the `left` and `right` row counts reach `min_count`, or all rows go left.

    `is_last` marks the last candidate of a feature.
    """
    return ((left >= min_count) & ((right >= min_count) | (right == 0))) | ((right == 0) & is_last)


def is_monotonic(
    left: Array, right: Array, direction: Array, low: Array, high: Array, is_last: Array
) -> Array:
    """Return whether two raw leaf values are in [low, high] and monotonic in `direction`.

    The last candidate of a feature separates no two non-missing values, so it need not be monotonic.
    """
    low, high = low - TIE_TOLERANCE, high + TIE_TOLERANCE
    is_within_limits = (left >= low) & (left <= high) & (right >= low) & (right <= high)
    return is_within_limits & (((right - left) * direction >= 0) | is_last)


def _get_candidates(layout: HistogramLayout, context: DeviceContext) -> Candidates:
    key = (Candidates, context.xp.__name__, str(context.device))
    if key not in layout.cache:
        sides = layout.sides.astype(np.int64)
        feature, side = np.repeat(np.arange(len(sides)), sides), concat_ranges(0 * sides, sides)
        counts = np.diff(layout.offsets)[feature] - 1
        feature, side = np.repeat(feature, counts), np.repeat(side, counts)
        bins = concat_ranges(np.ones_like(counts), counts)
        is_start = np.zeros((layout.bin_count, 1))
        is_start[layout.offsets[1:-1]] = 1
        start, stop = layout.offsets[feature], layout.offsets[feature + 1]
        arrays = np.stack([feature, bins, side], 1), start, start + bins, stop, side[:, None] * 1.0, is_start
        layout.cache[key] = Candidates._make([*map(context.to_device, arrays), int(layout.offsets[1])])
    return layout.cache[key]


def _sum_children(histogram: Array, candidates: Candidates) -> tuple[Array, Array]:
    """Return the left and right sums of each candidate, each (n_models, n_nodes, n_outputs, n, 2)."""
    xp = get_namespace(histogram)
    total = xp.sum(histogram[..., : candidates.first_feature_width, :], axis=-2, keepdims=True)
    # Subtracting the total at each feature keeps the cumulative sum, and so its rounding error, small.
    cumulative = xp.cumulative_sum(histogram - total * candidates.is_feature_start, axis=-2)
    left = xp.take(cumulative, candidates.last_left_bin, axis=3)
    left = left - xp.take(cumulative, candidates.missing_bin, axis=3)
    left = left + xp.take(histogram, candidates.missing_bin, axis=3) * candidates.missing_left
    return left, total - left


def _mark_valid_candidates(
    left: Array, right: Array, candidates: Candidates, criterion: SplitCriterion, constraints: Constraints
) -> Array:
    compute_leaf_value, min_samples_leaf, counts, direction, limits = constraints[:5]
    xp, is_last = get_namespace(left), candidates.last_left_bin == candidates.stop_bin - 1
    is_valid = xp.ones_like(is_last)
    if counts is not None and min_samples_leaf is not None:
        left_count, right_count = (side[:, :, 0, :, 0] for side in _sum_children(counts, candidates))
        is_valid = has_min_samples(left_count, right_count, min_samples_leaf, is_last)
    if constraints.feature_mask is not None:
        is_valid = is_valid & xp.take(constraints.feature_mask, candidates.split_indices[:, FEATURE], axis=2)
    if direction is None or limits is None:
        return is_valid
    smoothing = criterion.smoothing if constraints.smoothing is None else constraints.smoothing
    left_value, right_value = (
        compute_leaf_value(xp, side[:, :, 0, :, 0], side[:, :, 0, :, 1], smoothing) for side in (left, right)
    )
    direction = take_first_axis(direction, candidates.split_indices[:, FEATURE])
    low, high = limits[..., :1], limits[..., 1:]
    return is_valid & is_monotonic(left_value, right_value, direction, low, high, is_last)


def find_best_split(
    histogram: Array,
    layout: HistogramLayout,
    criterion: SplitCriterion,
    constraints: Constraints | None = None,
) -> SplitInfo:
    """Implement `BackendProtocol.find_best_split`."""
    context = DeviceContext.from_array(histogram)
    xp, candidates = context.xp, _get_candidates(layout, context)

    def compute_gain(left: Array, right: Array) -> Array:
        smoothing = criterion.smoothing
        if constraints is not None and constraints.smoothing is not None:
            smoothing = xp.reshape(constraints.smoothing, (-1,) + (1,) * (left.ndim - 2))
        output_gains = criterion.gain(left[..., 0], left[..., 1], right[..., 0], right[..., 1], smoothing)
        return xp.sum(output_gains, axis=2)

    left, right = _sum_children(histogram, candidates)
    gains = compute_gain(left, right)
    if constraints is not None:
        is_valid = _mark_valid_candidates(left, right, candidates, criterion, constraints)
        gains = xp.where(is_valid, gains, -xp.inf)
    max_gain = xp.max(gains, axis=-1)
    best_index = find_first_true(gains >= max_gain[..., None] - criterion.tolerance)

    # Sum the children again from the bins: a low-weight child keeps its precision, and an empty one is 0.
    first, last, stop = (
        take_first_axis(bound, best_index)[..., None]
        for bound in (candidates.missing_bin, candidates.last_left_bin, candidates.stop_bin)
    )
    bins = context.arange(layout.bin_count)
    missing_left = take_first_axis(candidates.missing_left, best_index) > 0
    goes_left = xp.where(bins == first, missing_left, bins <= last)
    is_in_feature = (bins >= first) & (bins < stop)
    sides = xp.stack([is_in_feature & goes_left, is_in_feature & ~goes_left], axis=2)
    child_sums = xp.sum(xp.where(sides[:, :, :, None, :, None], histogram[:, :, None, ...], 0.0), axis=-2)
    total = xp.sum(child_sums, axis=2)
    return SplitInfo(
        max_gain - compute_gain(total, xp.zeros_like(total)),
        take_first_axis(candidates.split_indices, best_index),
        child_sums,
    )
