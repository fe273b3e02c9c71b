"""Find the best subset split of the categorical features."""

from __future__ import annotations

from typing import cast

import numpy as np

from xboost._backends.protocols import (
    BackendProtocol,
    Constraints,
    DatasetProtocol,
    HistogramLayout,
    SplitCriterion,
    SplitInfo,
)
from xboost._boosting.algorithms.base import ERROR_TOLERANCE, BoostingAlgorithm
from xboost._boosting.algorithms.gains import compute_occupancy
from xboost._boosting.binning import BinMapper
from xboost._boosting.shrinkage import CategoryShrinkage
from xboost._boosting.support import CategorySupport, estimate_support
from xboost._core.arrays import HOST, find_first_true, take_first_axis, take_per_model
from xboost._core.constants import BIN, FEATURE, TIE_TOLERANCE
from xboost._core.trees import concat_ranges
from xboost._core.typing import Array, IndexArray

#: A category's sort key is its mean response, smoothed and quantized to 1 / _KEY_SCALE, so that rounding
#: errors in the sums do not affect the order of equal means.
_KEY_SMOOTHING, _KEY_SCALE = 1e-7, 2.0**20


def make_categorical_splitter(
    dataset: DatasetProtocol, bin_mapper: BinMapper, algorithm: BoostingAlgorithm
) -> CategoricalSplitter | None:
    """The splitter of the categorical features, or None if none of them needs to be searched."""
    is_searched, support = bin_mapper.is_categorical, None
    if bin_mapper.is_regularized.any():
        support = estimate_support(dataset, bin_mapper, algorithm)
        is_reliable = np.logical_or.reduceat(support.reliability.any(axis=0), bin_mapper.layout.offsets[:-1])
        # Identifiers are skipped, unless no other feature can supply the split that sends all rows left.
        if not bin_mapper.is_categorical.all() or is_reliable.any():
            is_searched = is_reliable
    if not is_searched.any():
        return None
    return CategoricalSplitter(dataset.backend, bin_mapper, algorithm, np.flatnonzero(is_searched), support)


class CategoricalSplitter:
    """Sorts each categorical feature's bins by their mean response, and scans them like numeric bins.

    For one output the best subset is a prefix of that order (Fisher, 1958). With several, a feature is sorted
    by the output whose variance it explains best. The missing bin is sorted too, so `layout` gives each
    feature an empty bin 0. High-cardinality features are searched on their shrunken statistics.
    """

    def __init__(
        self,
        backend: BackendProtocol,
        bin_mapper: BinMapper,
        algorithm: BoostingAlgorithm,
        features: IndexArray,
        support: CategorySupport | None,
    ) -> None:
        self.backend, self.algorithm, self.xp = backend, algorithm, algorithm.xp
        to_device, feature_count = backend.device_context.to_device, len(features)
        bin_counts = bin_mapper.bins.bin_counts.max(axis=0)[features] + 1
        self.layout = HistogramLayout.from_bin_counts(bin_counts, np.ones(feature_count))
        starts, bin_count = self.layout.offsets[:-1], self.layout.bin_count
        self.offsets = to_device(self.layout.offsets)

        # The index of each bin in the full histogram, and a mask that zeroes the padding.
        source_bins, mask = np.zeros(bin_count, np.int64), np.zeros((bin_count, 2))
        used_bins = concat_ranges(starts + 1, bin_counts)
        source_bins[used_bins] = concat_ranges(bin_mapper.layout.offsets[features], bin_counts)
        mask[used_bins] = 1
        self.source_bins, self.mask = to_device(source_bins), to_device(mask)

        # The key offsets make one sort keep the features in order, each with its empty bin first.
        bin_features = np.repeat(np.arange(feature_count), np.diff(self.layout.offsets))
        key_offsets = 4 * _KEY_SCALE * bin_features
        key_offsets[starts] -= 1.5 * _KEY_SCALE
        self.bin_features, self.key_offsets = to_device(bin_features), to_device(key_offsets)

        #: (n_features, n_bins) the index in `layout` of each bin of a feature.
        self.feature_bins = to_device(
            np.minimum(starts[:, None] + 1 + np.arange(bin_counts.max()), bin_count - 1)
        )
        #: (n_features, 3) the `SplitInfo.split_indices` of a subset split.
        self.split_indices = to_device(np.column_stack([features, np.tile([-1, 0], (feature_count, 1))]))
        self.direction = to_device(np.zeros(feature_count)) if algorithm.shared_params.monotonic else None
        self.shrinkage, is_regularized = None, bin_mapper.is_regularized[:, features]
        if support is not None and is_regularized.any():
            support = CategorySupport._make(array[:, source_bins] * mask[:, 0] for array in support)
            self.shrinkage = CategoryShrinkage(algorithm, support, self.bin_features, self._sum_by_feature)
            self.needs_gain = to_device(is_regularized) & (self.shrinkage.min_factor[:, 0, 0, :] == 0)
            self.left_mask = to_device(np.array([1.0, 0.0])[:, None, None])

    def find_splits(
        self,
        histogram: Array,
        counts: Array | None,
        value_bounds: Array | None,
        criterion: SplitCriterion,
        numeric_split: SplitInfo | None,
        feature_mask: Array | None = None,
    ) -> SplitInfo:
        """The best subset split of each node, or `numeric_split` where that is better.

        `histogram` and `counts` hold only the entries `source_bins` of the bin axis.
        """
        xp, may_sync = self.xp, not self.backend.is_asynchronous
        histogram = histogram * self.mask
        pooled_mean: Array | float = 0.0
        if self.shrinkage is not None:
            factors = self.shrinkage.compute_factors(histogram)
            if numeric_split is not None and may_sync and not xp.any(factors):
                return self._add_empty_subset(numeric_split)
            histogram, pooled_mean = self.shrinkage.shrink_histogram(histogram, factors)
        keys = self._compute_sort_keys(histogram, pooled_mean)
        order = self.backend.argsort(keys)
        if counts is not None:
            counts = self._reorder_bins(counts * self.mask, order)
        if feature_mask is not None:
            feature_mask = xp.take(feature_mask, self.split_indices[:, FEATURE], axis=2)
        constraints = self.algorithm.make_constraints(counts, self.direction, value_bounds, feature_mask)
        histogram = self._reorder_bins(histogram, order)
        is_zero_gain = criterion.gain is type(self.algorithm).balance_formula
        if is_zero_gain:
            split = self._isolate_first_category(histogram, criterion, constraints)
        else:
            split = self.backend.find_best_split(histogram, self.layout, criterion, constraints)
        if numeric_split is not None and may_sync and xp.all(split.gain < numeric_split.gain - TIE_TOLERANCE):
            return self._add_empty_subset(numeric_split)
        feature = split.split_indices[..., FEATURE]
        subset = self._mark_left_bins(keys, order, feature, split.split_indices[..., BIN])
        split = SplitInfo(split.gain, take_first_axis(self.split_indices, feature), split.child_sums, subset)
        if self.shrinkage is not None:
            # At zero gain the categories tie, so their order is arbitrary.
            is_arbitrary = take_per_model(self.needs_gain, feature)
            if not is_zero_gain:
                is_arbitrary = is_arbitrary & (split.gain <= TIE_TOLERANCE)
            if numeric_split is None:
                all_left = xp.sum(split.child_sums, axis=2, keepdims=True) * self.left_mask
                sums = xp.where(is_arbitrary[..., None, None, None], all_left, split.child_sums)
                return split._replace(child_sums=sums, subset=subset | is_arbitrary[..., None])
            split = split._replace(gain=xp.where(is_arbitrary, -xp.inf, split.gain))
        return split if numeric_split is None else self._select_better_split(numeric_split, split)

    def _isolate_first_category(
        self, histogram: Array, criterion: SplitCriterion, constraints: Constraints | None
    ) -> SplitInfo:
        """A zero-gain split, scored by `criterion`. Halving an arbitrary order hides interactions."""
        xp, occupancy = self.xp, criterion._replace(gain=compute_occupancy)
        split = self.backend.find_best_split(histogram, self.layout, occupancy, constraints)
        stats = (split.child_sums[:, :, side, :, stat] for side in range(2) for stat in range(2))
        gain = xp.sum(criterion.gain(*stats, criterion.smoothing), axis=2)
        return split._replace(gain=xp.where(split.gain > TIE_TOLERANCE, gain, 0.0))

    def _select_better_split(self, numeric: SplitInfo, categorical: SplitInfo) -> SplitInfo:
        """The split with the higher gain. A tie goes to the lower feature index."""
        xp = self.xp
        has_lower_index = categorical.split_indices[..., FEATURE] < numeric.split_indices[..., FEATURE]
        min_gain = xp.where(has_lower_index, numeric.gain - TIE_TOLERANCE, numeric.gain + TIE_TOLERANCE)
        is_better = categorical.gain > min_gain
        return SplitInfo(
            xp.where(is_better, categorical.gain, numeric.gain),
            xp.where(is_better[..., None], categorical.split_indices, numeric.split_indices),
            xp.where(is_better[..., None, None, None], categorical.child_sums, numeric.child_sums),
            categorical.subset,
        )

    def _add_empty_subset(self, split: SplitInfo) -> SplitInfo:
        return split._replace(subset=np.zeros((*split.gain.shape, self.feature_bins.shape[1]), bool))

    def _mark_left_bins(self, keys: Array, order: Array, feature: Array, split_bin: Array) -> Array:
        """A mask (n_models, n_nodes, n_bins) of the bins of `feature` that are sorted up to `split_bin`."""
        xp = self.xp
        keys, order = (xp.reshape(array, (-1, self.layout.bin_count)) for array in (keys, order))
        last = take_per_model(order, xp.reshape(take_first_axis(self.offsets, feature) + split_bin, (-1, 1)))
        bins = take_first_axis(self.feature_bins, xp.reshape(feature, (-1,)))
        key, last_key = take_per_model(keys, bins), take_per_model(keys, last)
        # The sort is stable, so equal keys are in bin order.
        return xp.reshape(xp.where(key == last_key, bins <= last, key < last_key), (*feature.shape, -1))

    def _compute_sort_keys(self, histogram: Array, pooled_mean: Array | float) -> Array:
        xp, sum_by_feature = self.xp, self._sum_by_feature
        total, weight = self.algorithm.to_response_sums(histogram[..., 0], histogram[..., 1])
        smoothed = total + _KEY_SMOOTHING * pooled_mean
        softsign = smoothed / (xp.abs(smoothed) + xp.abs(weight) + _KEY_SMOOTHING)
        if histogram.shape[2] > 1:
            explained = sum_by_feature(total * total / (xp.abs(weight) + _KEY_SMOOTHING))
            explained -= sum_by_feature(total) ** 2 / (xp.abs(sum_by_feature(weight)) + _KEY_SMOOTHING)
            is_best = explained >= xp.max(explained, axis=2, keepdims=True) - TIE_TOLERANCE
            output_index = xp.take(find_first_true(is_best, axis=2), self.bin_features, axis=2)
            softsign = xp.take_along_axis(softsign, output_index[:, :, None, :], axis=2)
        keys = xp.round(softsign[:, :, 0, :] * _KEY_SCALE)
        if not self.algorithm.shared_params.has_one_split:
            # If all means are 0, as in XOR, the first split wins; it must not send only empty bins left.
            keys = xp.where((keys == 0) & (weight[:, :, 0, :] < ERROR_TOLERANCE), 0.5, keys)
        return keys + self.key_offsets

    def _sum_by_feature(self, values: Array) -> Array:
        if self.backend.device_context == HOST:
            return np.add.reduceat(cast(np.ndarray, values), self.layout.offsets[:-1], axis=-1)
        cumulative = self.xp.cumulative_sum(values, axis=-1, include_initial=True)
        cumulative = self.xp.take(cumulative, self.offsets, axis=values.ndim - 1)
        return cumulative[..., 1:] - cumulative[..., :-1]

    def _reorder_bins(self, histogram: Array, order: Array) -> Array:
        xp, shape, bin_count = self.xp, histogram.shape, self.layout.bin_count
        if shape[:3] == (1, 1, 1):
            return take_first_axis(histogram[0, 0, 0, ...], order)[None, ...]
        if shape[2] > 1:
            order = xp.broadcast_to(order[:, :, None, :], shape[:-1])
        histogram, order = xp.reshape(histogram, (-1, bin_count, 2)), xp.reshape(order, (-1, bin_count))
        return xp.reshape(take_per_model(histogram, order), shape)
