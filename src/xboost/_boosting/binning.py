"""Compute each feature's bins, and map the values to bin indices.

Bins come from every row, never from a sample, so they do not depend on the order of the rows.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from xboost._backends.protocols import BackendProtocol, BinTable, HistogramLayout, SparseBinIndices
from xboost._core.arrays import get_namespace, to_host
from xboost._core.trees import concat_ranges
from xboost._core.typing import Array

_AUTO_MAX_EXACT_BINS, _AUTO_QUANTILE_BINS = 1024, 255

#: Up to this many categories have no more subsets than a numeric feature has splits: no regularization.
MAX_EXACT_CATEGORIES = 9


class BinMapper(NamedTuple):
    bins: BinTable
    is_categorical: np.ndarray  #: (n_features,) bool
    layout: HistogramLayout

    @classmethod
    def from_bin_table(cls, bins: BinTable, categorical: np.ndarray) -> BinMapper:
        missing_directions = np.where(categorical, 0, 1 + bins.missing_weight.any(axis=0))
        return cls(
            bins,
            categorical,
            HistogramLayout.from_bin_counts(bins.bin_counts.max(axis=0), missing_directions),
        )

    @property
    def is_regularized(self) -> np.ndarray:
        """(n_models, n_features) bool: the categorical features whose statistics are shrunk."""
        return self.is_categorical & (self.bins.bin_counts > MAX_EXACT_CATEGORIES)


@cache
def _compute_quantiles(bin_count: int) -> np.ndarray:
    """The upper quantile of each bin: uniform in the center, and geometrically denser towards each tail."""
    tail_count = min(20, bin_count // 12)
    central_count = bin_count - 2 * tail_count
    lower_tail = 1.5 ** -np.arange(tail_count, 0, -1.0) / central_count
    # A cumulative weight often equals a quantile. The offset makes that case independent of rounding.
    return (
        np.concatenate([lower_tail, np.arange(1, central_count) / central_count, 1 - lower_tail[::-1]]) - 1e-9
    )


def get_bin_limits(max_bins: int | str | None, row_count: int) -> tuple[int, np.ndarray]:
    """The maximum number of distinct values that get a bin each, and the quantiles used above it."""
    if max_bins is None:
        return row_count, _compute_quantiles(1)
    return (
        (_AUTO_MAX_EXACT_BINS, _compute_quantiles(_AUTO_QUANTILE_BINS))
        if isinstance(max_bins, str)
        else (max_bins, _compute_quantiles(max_bins))
    )


def bin_chunk(
    backend: BackendProtocol,
    X: Any,
    weight: Array | None,
    max_bins: int | str | None,
    category_counts: dict[int, int],
) -> tuple[BinMapper, Array | SparseBinIndices]:
    """Bin `X` (n_models, n_samples, n_features), or one sparse matrix.

    `category_counts` maps the index of each categorical feature to its number of categories.
    """
    max_exact_bins, quantiles = get_bin_limits(max_bins, X.shape[-2])
    if sparse.issparse(X):
        bins, bin_indices = _bin_sparse(backend, X.tocsc(), weight, max_exact_bins, quantiles)
        return BinMapper.from_bin_table(bins, np.zeros(X.shape[-1], bool)), bin_indices

    def find_bins(features: list[int], max_exact_bins: int, quantiles: np.ndarray) -> BinTable:
        columns = backend.device_context.xp.take(
            X, backend.device_context.to_device(np.array(features)), axis=2
        )
        return backend.find_bins(columns, weight, max_exact_bins, quantiles)

    bin_mapper = add_category_bins(
        backend.find_bins(X, weight, max_exact_bins, quantiles), max_exact_bins, category_counts, find_bins
    )
    return bin_mapper, backend.map_to_bins(X, bin_mapper.bins, bin_mapper.is_categorical)


def add_category_bins(
    bins: BinTable,
    max_exact_bins: int,
    category_counts: dict[int, int],
    find_bins: Callable[[list[int], int, np.ndarray], BinTable],
) -> BinMapper:
    """Give every category a bin. `find_bins` rebins the features with over `max_exact_bins` categories."""
    categorical = np.zeros(bins.bin_counts.shape[1], bool)
    categorical[list(category_counts)] = True
    if features := [feature for feature, count in category_counts.items() if count > max_exact_bins]:
        rebinned = find_bins(features, max(category_counts.values()), _compute_quantiles(1))
        bins.offsets[:, features] = rebinned.offsets + bins.table.shape[0]
        bins.bin_counts[:, features] = rebinned.bin_counts
        bins = bins._replace(table=get_namespace(bins.table).concat([bins.table, rebinned.table]))
    return BinMapper.from_bin_table(bins, categorical)


def _bin_sparse(
    backend: BackendProtocol,
    X: sparse.csc_array,
    weight: Array | None,
    max_exact_bins: int,
    quantiles: np.ndarray,
) -> tuple[BinTable, SparseBinIndices]:
    """Bin columns of similar length together. One leading zero represents a column's implicit zeros."""
    (row_count, feature_count), to_device = X.shape, backend.device_context.to_device
    weight = np.ones(row_count) if weight is None else to_host(weight)[0]
    bounds = X.indptr.astype(np.int64)
    sizes = np.diff(bounds)
    first, count, zero_bin = np.empty((3, feature_count), np.int64)
    missing, bin_indices = np.empty(feature_count), np.empty(X.nnz, np.uint32)
    tables: list[np.ndarray] = []
    length_class = np.frexp(sizes)[1]
    for columns in (np.flatnonzero(length_class == length) for length in np.unique(length_class)):
        entries = concat_ranges(bounds[columns], sizes[columns])
        is_stored = np.arange(1 + sizes[columns].max()) <= sizes[columns, None]
        is_stored[:, 0] = False
        values, weights = np.zeros((2, *is_stored.shape))
        values[is_stored], weights[is_stored] = X.data[entries], weight[X.indices[entries]]
        has_zeros = np.count_nonzero(weights, axis=1) < np.count_nonzero(weight)
        weights[:, 0] = has_zeros * np.maximum(weight.sum() - weights.sum(axis=1), weight[weight > 0].min())
        block = to_device(values[..., None])
        block_bins = backend.find_bins(block, to_device(weights), max_exact_bins, quantiles)
        block_indices = to_host(backend.map_to_bins(block, block_bins, np.zeros(1, bool)))[:, 0]
        bin_indices[entries], zero_bin[columns] = block_indices[is_stored], block_indices[:, 0]
        first[columns] = block_bins.offsets[:, 0] + sum(map(len, tables))
        count[columns], missing[columns] = block_bins.bin_counts[:, 0], block_bins.missing_weight[:, 0]
        tables.append(to_host(block_bins.table))
    bins = BinTable(np.concatenate(tables), first[None], count[None], missing[None])
    return bins, SparseBinIndices(bounds, X.indices.astype(np.uint32), bin_indices, zero_bin, row_count)
