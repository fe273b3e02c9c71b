"""Find the bins of each feature, and map values to bin indices."""

from __future__ import annotations

import numpy as np

from xboost._backends.protocols import BinTable
from xboost._core.arrays import (
    DeviceContext,
    count_below,
    get_namespace,
    split_range,
    take_per_model,
    to_host,
)
from xboost._core.constants import BIN_MAX_VALUE
from xboost._core.typing import Array, BitwiseArray

#: Columns are sorted in blocks of about this many values, which bounds the temporary arrays.
_BLOCK_SIZE = 2**24

#: The number of times that the weight cap of `find_bins` is recomputed.
CAP_ITERATIONS = 4

#: The cap is computed from at least this fraction of a column's weight, to stay above the rounding error.
MIN_CAPPED_FRACTION = 1e-6


def compute_cap_fraction(quantiles: np.ndarray) -> float:
    """Return a frequent value's fraction of the capped weight: just over twice the widest quantile step.

    The margin is irrational, so that no ratio of integer weights ties with the result.
    """
    return float(np.diff(quantiles, prepend=0, append=1).max()) * (2 + np.pi * 1e-6)


def compute_weight_cap(value_weight: Array, total: Array, share: float) -> Array:
    """Return the weight cap (n_columns, 1) of `find_bins`, given each column's `total` (n_columns, 1).

    `value_weight` (n_columns, n_values) may omit any distinct value that does not exceed the cap.
    """
    xp = get_namespace(total)
    cap, min_cap = share * total, share * MIN_CAPPED_FRACTION * total
    for _ in range(CAP_ITERATIONS):
        is_frequent = value_weight > cap
        other_weight = total - xp.sum(xp.where(is_frequent, value_weight, 0.0), axis=1, keepdims=True)
        other_share = 1 - share * xp.sum(xp.astype(is_frequent, xp.float64), axis=1, keepdims=True)
        cap = xp.maximum(share * other_weight / other_share, min_cap)
    return cap


def find_bins(X: Array, weight: Array | None, max_distinct: int, quantiles: np.ndarray) -> BinTable:
    """Implement `BackendProtocol.find_bins`. All backends follow the algorithm below.

    A column of at most `max_distinct` distinct values gets one bin per value. For other columns, let W be
    the non-missing weight and `share = compute_cap_share(quantiles)`:

    1. Start with `cap = share * W`. A distinct value is frequent if its weight exceeds `cap`.
    2. Repeat CAP_ITERATIONS times: with F frequent values, and R the weight of the other values, set
       `cap = max(share * R / (1 - share * F), share * MIN_CAPPED_FRACTION * W)`.
    3. Replace the weight of each value that is now frequent with `cap`.
    4. End a bin at the first value whose cumulative capped weight reaches each of `quantiles` times the
       capped total, at the value before each frequent one, and at the maximum value.

    `cap` is never below `share` times the capped total, so a frequent value spans at least two quantiles,
    one for each end of its bin: there are at most `len(quantiles) + 1` bins. The table is not capped.
    """
    context = DeviceContext.from_array(X)
    xp, (_, row_count, feature_count) = context.xp, X.shape
    weight = context.full((1, row_count), 1.0) if weight is None else weight
    model_count = max(X.shape[0], weight.shape[0])
    parts = []
    for block in split_range(feature_count, _BLOCK_SIZE / (model_count * row_count)):
        columns = xp.astype(xp.permute_dims(X[:, :, block], (0, 2, 1)), xp.float64)
        values, column_weight = (
            xp.reshape(array, (-1, row_count)) for array in xp.broadcast_arrays(columns, weight[:, None, :])
        )
        arrays = _find_column_bins(values, column_weight, max_distinct, quantiles)
        parts.append([to_host(array).reshape(model_count, -1, *array.shape[1:]) for array in arrays])
    width = max(table.shape[2] for table, _, _ in parts)
    tables = [np.pad(table, [(0, 0), (0, 0), (0, width - table.shape[2]), (0, 0)]) for table, _, _ in parts]
    count, missing_weight = (np.concatenate([part[index] for part in parts], axis=1) for index in (1, 2))
    offsets = np.arange(model_count * feature_count).reshape(model_count, feature_count) * width
    return BinTable(np.concatenate(tables, axis=1).reshape(-1, 3), offsets, count, missing_weight)


def _find_column_bins(
    values: Array, weight: Array, max_distinct: int, quantiles: np.ndarray
) -> tuple[Array, Array, Array]:
    """Return the table (n_columns, n_bins, 3), bin counts and missing weights of (n_columns, n_samples)."""
    context = DeviceContext.from_array(values)
    xp, column_count = context.xp, values.shape[0]
    is_missing = xp.isnan(values)
    missing_weight = xp.sum(xp.where(is_missing, weight, 0.0), axis=1)
    values = xp.where(is_missing, xp.inf, values)
    order = xp.argsort(values, axis=1)
    # A second, stable sort moves missing and zero-weight rows to the end, after any infinite values.
    is_excluded = xp.astype(is_missing | (weight == 0), xp.int8)
    order = take_per_model(order, xp.argsort(take_per_model(is_excluded, order), axis=1, stable=True))
    values, is_included = take_per_model(values, order), take_per_model(is_excluded, order) == 0
    cumulative = xp.cumulative_sum(xp.where(is_included, take_per_model(weight, order), 0.0), axis=1)

    is_run_end = (values[:, 1:] != values[:, :-1]) | ~is_included[:, 1:]
    is_run_end = xp.concat([is_run_end, context.full((column_count, 1), True)], axis=1)
    run_ends, distinct_count = _find_true(is_included & is_run_end)
    # From here on, each entry is a distinct value. The padding after a column's last value has no weight.
    index = context.arange(run_ends.shape[1])
    values = take_per_model(values, run_ends)
    cumulative = xp.where(index < distinct_count, take_per_model(cumulative, run_ends), cumulative[:, -1:])
    is_end = _mark_quantile_ends(cumulative, quantiles)
    is_end = is_end | (distinct_count <= max_distinct) | (index == distinct_count - 1)
    last, count = _find_true(is_end & (index < distinct_count))
    first = xp.concat([context.full((column_count, 1), 0), last[:, :-1] + 1], axis=1)
    min_values = take_per_model(values, xp.where(first < values.shape[1], first, 0))
    table = xp.stack([min_values, take_per_model(values, last), take_per_model(cumulative, last)], axis=-1)
    return table, count[:, 0], missing_weight


def _find_true(mask: BitwiseArray) -> tuple[Array, Array]:
    """Return the indices of each row's true entries, padded with other indices, and their counts (n, 1)."""
    xp = get_namespace(mask)
    count = xp.sum(xp.astype(mask, xp.int64), axis=1, keepdims=True)
    return xp.argsort(xp.astype(~mask, xp.int8), axis=1, stable=True)[:, : max(1, int(xp.max(count)))], count


def _mark_quantile_ends(cumulative: Array, quantiles: np.ndarray) -> Array:
    """Return whether a bin ends at each distinct value, given cumulative weights (n_columns, n_values)."""
    context = DeviceContext.from_array(cumulative)
    xp, column_count = context.xp, cumulative.shape[0]
    weight = cumulative - xp.concat([context.full((column_count, 1), 0.0), cumulative[:, :-1]], axis=1)
    cap = compute_weight_cap(weight, cumulative[:, -1:], compute_cap_fraction(quantiles))
    is_frequent = weight > cap
    capped = cumulative - xp.cumulative_sum(xp.where(is_frequent, weight - cap, 0.0), axis=1)
    rank = count_below(capped[:, -1:] * context.to_device(quantiles), capped)
    crosses_quantile = rank > xp.concat([context.full((column_count, 1), 0), rank[:, :-1]], axis=1)
    return crosses_quantile | xp.concat([is_frequent[:, 1:], context.full((column_count, 1), False)], axis=1)


def map_to_bins(X: Array, bins: BinTable, is_categorical: np.ndarray) -> Array:
    """Implement `BackendProtocol.map_to_bins`."""
    context = DeviceContext.from_array(X)
    xp, (model_count, feature_count), row_count = context.xp, bins.bin_counts.shape, X.shape[1]
    width = max(1, int(bins.bin_counts.max()))
    table_index = np.minimum(bins.offsets[..., None] + np.arange(width), bins.table.shape[0] - 1)
    max_values = np.where(
        np.arange(width) < bins.bin_counts[..., None], bins.table[table_index, BIN_MAX_VALUE], np.inf
    )
    parts = []
    for block in split_range(feature_count, _BLOCK_SIZE / (model_count * row_count)):
        values = xp.astype(xp.permute_dims(X[:, :, block], (0, 2, 1)), xp.float64)
        values = xp.reshape(xp.broadcast_to(values, (model_count, *values.shape[1:])), (-1, row_count))
        block_max_values = context.to_device(max_values[:, block].reshape(-1, width))
        count = context.to_device(bins.bin_counts[:, block].reshape(-1, 1))
        bin_indices = xp.minimum(count_below(block_max_values, values) + 1, count)
        needs_match = context.to_device(np.tile(is_categorical[block], model_count)[:, None])
        bin_max = take_per_model(block_max_values, xp.where(bin_indices > 0, bin_indices - 1, bin_indices))
        bin_indices = xp.where(xp.isnan(values) | (needs_match & (bin_max != values)), 0, bin_indices)
        bin_indices = xp.astype(bin_indices, xp.uint8 if width < 256 else xp.int32)
        parts.append(xp.reshape(bin_indices, (model_count, -1, row_count)))
    return xp.concat(parts, axis=1)
