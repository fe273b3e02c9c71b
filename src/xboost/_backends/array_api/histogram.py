"""Sum values by bin, and look up each row's bin, in a dense or sparse matrix of bin indices.

The array API has no scatter-add, so the entries are sorted by bin once. A bin's sum is then the difference
of two cumulative sums.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from xboost._backends.protocols import HistogramLayout, SparseBinIndices
from xboost._core.arrays import DeviceContext, count_below, get_namespace, take_first_axis
from xboost._core.typing import Array


def _take_rows(values: Array, index: Array) -> Array:
    """Index the last axis of `values` (n_models, n_channels, n_samples) with `index` (n_models, n)."""
    xp = get_namespace(values)
    if index.shape[0] == 1:
        return xp.take(values, index[0, :], axis=2)
    index = xp.broadcast_to(index[:, None, :], (*values.shape[:2], index.shape[1]))
    return xp.take_along_axis(values, index, axis=2)


def _get_bin_features(layout: HistogramLayout) -> np.ndarray:
    return np.repeat(np.arange(len(layout.sides)), np.diff(layout.offsets))


class DenseReader:
    """Reads bin indices of shape (n_models, n_features, n_samples)."""

    def __init__(self, bin_indices: Array, layout: HistogramLayout, device_context: DeviceContext) -> None:
        self.bin_indices, self.layout, self.device_context = bin_indices, layout, device_context

    @cached_property
    def _sorted_index(self) -> tuple[Array, Array, Array]:
        """The row indices sorted by bin, and each bin's start and stop in the per-feature cumulative sums."""
        context, layout, model_count = self.device_context, self.layout, self.bin_indices.shape[0]
        xp = context.xp
        keys = xp.astype(self.bin_indices, xp.int64) + context.to_device(layout.offsets[:-1, None])
        bins = xp.broadcast_to(context.arange(layout.bin_count + 1), (model_count, layout.bin_count + 1))
        bin_bounds = count_below(xp.reshape(xp.sort(keys, axis=2), (model_count, -1)), bins)
        leading_zeros = context.to_device(_get_bin_features(layout))
        order = xp.reshape(xp.argsort(keys, axis=2), (model_count, -1))
        return order, bin_bounds[:, :-1] + leading_zeros, bin_bounds[:, 1:] + leading_zeros

    def sum_by_bin(self, values: Array) -> Array:
        """Sum `values` (n_models, n_channels, n_samples) into (n_models, n_channels, n_bins)."""
        xp, (order, starts, stops) = self.device_context.xp, self._sorted_index
        by_feature = xp.reshape(_take_rows(values, order), (*values.shape[:2], *self.bin_indices.shape[1:]))
        cumulative = xp.cumulative_sum(by_feature, axis=3, include_initial=True)
        cumulative = xp.reshape(cumulative, (*values.shape[:2], -1))
        return _take_rows(cumulative, stops) - _take_rows(cumulative, starts)

    def take_bin_indices(self, feature: Array) -> Array:
        """Return each row's bin index in `feature`, which is (n_models, n_samples) or (n_models, 1)."""
        xp, (model_count, feature_count, row_count) = self.device_context.xp, self.bin_indices.shape
        if model_count > 1:
            feature = feature + feature_count * self.device_context.arange(model_count)[:, None]
        if feature.shape[1] == 1:
            return take_first_axis(xp.reshape(self.bin_indices, (-1, row_count)), feature[:, 0])
        return take_first_axis(
            xp.reshape(self.bin_indices, (-1,)), feature * row_count + self.device_context.arange(row_count)
        )


class SparseReader:
    """Reads `SparseBinIndices`, with the methods of `DenseReader`."""

    def __init__(
        self, bin_indices: SparseBinIndices, layout: HistogramLayout, device_context: DeviceContext
    ) -> None:
        self.bin_indices, self.layout, self.device_context = bin_indices, layout, device_context
        self._feature = np.repeat(np.arange(len(bin_indices.zero_bin)), np.diff(bin_indices.bounds))

    @cached_property
    def _sorted_index(self) -> list[Array]:
        matrix, layout = self.bin_indices, self.layout
        keys = layout.offsets[self._feature] + matrix.bin_indices
        order = np.argsort(keys)
        is_zero_bin = np.zeros(layout.bin_count)
        is_zero_bin[layout.offsets[:-1] + matrix.zero_bin] = 1
        bin_bounds = np.searchsorted(keys[order], np.arange(layout.bin_count + 1))
        arrays = (
            matrix.row_indices[order].astype(np.int64),
            bin_bounds,
            matrix.bounds,
            _get_bin_features(layout),
            is_zero_bin,
        )
        return [self.device_context.to_device(array) for array in arrays]

    @cached_property
    def _lookup_index(self) -> list[Array]:
        matrix = self.bin_indices
        keys = np.append(self._feature * matrix.row_count + matrix.row_indices, np.iinfo(np.int64).max)
        return [
            self.device_context.to_device(array.astype(np.int64))
            for array in (keys, np.append(matrix.bin_indices, 0), matrix.zero_bin)
        ]

    def sum_by_bin(self, values: Array) -> Array:
        xp, (order, bin_bounds, bounds, feature, is_zero_bin) = self.device_context.xp, self._sorted_index
        cumulative = xp.cumulative_sum(xp.take(values, order, axis=2), axis=2, include_initial=True)
        by_bin, by_feature = (xp.take(cumulative, index, axis=2) for index in (bin_bounds, bounds))
        stored_sum = by_feature[..., 1:] - by_feature[..., :-1]
        implicit_zero_sum = xp.sum(values, axis=2, keepdims=True) - stored_sum
        return by_bin[..., 1:] - by_bin[..., :-1] + xp.take(implicit_zero_sum, feature, axis=2) * is_zero_bin

    def take_bin_indices(self, feature: Array) -> Array:
        xp, (keys, stored_bins, zero_bins) = self.device_context.xp, self._lookup_index
        row_count = self.bin_indices.row_count
        search_keys = feature * row_count + self.device_context.arange(row_count)
        entry = xp.searchsorted(keys, search_keys)
        return xp.where(
            take_first_axis(keys, entry) == search_keys,
            take_first_axis(stored_bins, entry),
            take_first_axis(zero_bins, feature),
        )
