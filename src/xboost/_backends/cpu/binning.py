"""Find bins from columns sorted by NumPy."""

from __future__ import annotations

import math

import numpy as np

from xboost._backends.array_api.binning import CAP_ITERATIONS, MIN_CAPPED_FRACTION, compute_cap_fraction
from xboost._backends.cpu.histogram import get_model_slice
from xboost._backends.cpu.jit import as_kernel_input, jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._backends.protocols import BinTable
from xboost._core.arrays import split_range
from xboost._core.constants import BIN_MAX_VALUE, BIN_MIN_VALUE, CUMULATIVE_WEIGHT
from xboost._core.threads import ThreadPool

#: Features that are read together, so that a row-major matrix is not traversed once per feature.
FEATURES_PER_GROUP = 8

#: (max_exact_bins, quantiles, cap_share).
type _BinParams = tuple[int, np.ndarray, float]


@jit_kernel
def _copy_columns(columns: np.ndarray, X: np.ndarray, first_model: int, first_feature: int) -> None:
    for model in range(len(columns)):
        source = X[first_model + model]
        for low in range(0, len(source), 256):
            for feature in range(columns.shape[1]):
                values = source[low : low + 256, first_feature + feature]
                target = columns[model, feature, low:]
                for row in range(len(values)):
                    target[row] = values[row]


@jit_helper
def _search_sorted(values: np.ndarray, bound: float, inclusive: bool) -> int:
    """Count the sorted `values` below `bound`, or also equal to it if `inclusive`. NaN sorts last."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) // 2
        if values[middle] < bound or (inclusive and values[middle] == bound):
            low = middle + 1
        else:
            high = middle
    return low


@jit_helper
def _has_few_distinct_values(values: np.ndarray, limit: int) -> bool:
    distinct_count = 1
    for low in range(0, len(values), 1024):
        block = values[low : low + 1025]
        for row in range(len(block) - 1):
            distinct_count += block[row] != block[row + 1]
        if distinct_count > limit:
            return False
    return True


@jit_helper
def _find_run(values: np.ndarray, cumulative_weight: np.ndarray, first: int) -> tuple[int, float]:
    """Return the last index and the weight of the run of equal `values` that starts at `first`."""
    last, step = first, 1
    while step:
        if last + step < len(values) and values[last + step] == values[first]:
            last, step = last + step, 2 * step
        else:
            step //= 2
    if cumulative_weight is None:
        return last, last + 1.0 - first
    return last, cumulative_weight[last] - (cumulative_weight[first - 1] if first else 0.0)


@jit_helper
def _compute_weight_cap(
    values: np.ndarray, cumulative_weight: np.ndarray, total: float, cap_share: float
) -> tuple[float, float]:
    """Return the cap of the array API `compute_weight_cap`, and the capped total weight."""
    cap, previous_count = cap_share * total, 0
    for iteration in range(CAP_ITERATIONS + 1):
        first, frequent_count, other_weight = 0, 0, total
        while first < len(values):
            last, weight = _find_run(values, cumulative_weight, first)
            if weight > cap:
                frequent_count, other_weight = frequent_count + 1, other_weight - weight
            first = last + 1
        if frequent_count == previous_count or iteration == CAP_ITERATIONS:
            break
        cap = max(
            cap_share * other_weight / (1 - cap_share * frequent_count),
            cap_share * MIN_CAPPED_FRACTION * total,
        )
        previous_count = frequent_count
    return cap, other_weight + frequent_count * cap


@jit_helper
def _fill_capped_table(
    table: np.ndarray,
    values: np.ndarray,
    cumulative_weight: np.ndarray,
    quantiles: np.ndarray,
    cap_share: float,
) -> int:
    """Bin a column that may have frequent values, one run at a time. Return the number of bins."""
    row_count, bin_count, quantile_index, capped_weight = len(values), 0, 0, 0.0
    total = float(row_count) if cumulative_weight is None else cumulative_weight[-1]
    cap, capped_total = _compute_weight_cap(values, cumulative_weight, total, cap_share)
    first, (last, weight) = 0, _find_run(values, cumulative_weight, 0)
    while first < row_count:
        capped_weight += min(weight, cap)
        next_last, weight = (
            _find_run(values, cumulative_weight, last + 1) if last + 1 < row_count else (last, 0.0)
        )
        is_end = weight > cap
        while quantile_index < len(quantiles) and quantiles[quantile_index] * capped_total < capped_weight:
            quantile_index, is_end = quantile_index + 1, True
        if last + 1 == row_count or (is_end and bin_count < len(quantiles)):
            table[bin_count, BIN_MIN_VALUE], table[bin_count, BIN_MAX_VALUE] = values[first], values[last]
            table[bin_count, CUMULATIVE_WEIGHT] = (
                last + 1 if cumulative_weight is None else cumulative_weight[last]
            )
            bin_count, first = bin_count + 1, last + 1
        last = next_last
    return bin_count


@jit_helper
def _fill_table(
    table: np.ndarray, values: np.ndarray, cumulative_weight: np.ndarray, bin_params: _BinParams
) -> int:
    """Bin sorted `values` and return the bin count. A `cumulative_weight` of None means unit weights."""
    max_exact_bins, quantiles, cap_share = bin_params
    row_count, bin_count, first, quantile_index = len(values), 0, 0, 0
    is_exact = _has_few_distinct_values(values, max_exact_bins)
    while first < row_count:
        last = first if is_exact else row_count - 1
        if not is_exact and quantile_index < len(quantiles):
            if cumulative_weight is None:
                last = math.ceil(quantiles[quantile_index] * row_count) - 1
            else:
                last = _search_sorted(
                    cumulative_weight, quantiles[quantile_index] * cumulative_weight[row_count - 1], False
                )
            quantile_index += 1
            if last < first:
                continue
        if last + 1 < row_count and values[last + 1] == values[last]:
            last += _search_sorted(values[last + 1 :], values[last], True)
        table[bin_count, BIN_MIN_VALUE], table[bin_count, BIN_MAX_VALUE] = values[first], values[last]
        table[bin_count, CUMULATIVE_WEIGHT] = (
            last + 1 if cumulative_weight is None else cumulative_weight[last]
        )
        bin_count, first = bin_count + 1, last + 1
    # A frequent value makes its bin exceed the initial cap, so other columns need no pass over their runs.
    for index in range(0 if is_exact else bin_count):
        weight = table[index, CUMULATIVE_WEIGHT] - (table[index - 1, CUMULATIVE_WEIGHT] if index else 0.0)
        if weight > cap_share * table[bin_count - 1, CUMULATIVE_WEIGHT]:
            return _fill_capped_table(table, values, cumulative_weight, quantiles, cap_share)
    return bin_count


@jit_kernel
def _bin_sorted_columns(output_arrays: Buffers, columns: np.ndarray, bin_params: _BinParams) -> None:
    table, count, missing = output_arrays
    for model in range(len(columns)):
        for feature in range(columns.shape[1]):
            values = columns[model, feature]
            nonmissing_count = _search_sorted(values, np.inf, True)
            missing[model, feature] = len(values) - nonmissing_count
            count[model, feature] = _fill_table(
                table[model, feature], values[:nonmissing_count], None, bin_params
            )


@jit_kernel
def _bin_weighted_columns(
    output_arrays: Buffers,
    columns: np.ndarray,
    order: np.ndarray,
    weight: np.ndarray,
    bin_params: _BinParams,
    scratch: np.ndarray,
) -> None:
    table, count, missing = output_arrays
    values, cumulative_weight = scratch[0], scratch[1]
    for model in range(len(table)):
        weights = get_model_slice(weight, model)
        for feature in range(columns.shape[1]):
            column = get_model_slice(columns, model)[feature]
            weighted_count = 0
            total = 0.0
            missing_weight = 0.0
            for row in get_model_slice(order, model)[feature]:
                value, row_weight = column[np.uint64(row)], weights[np.uint64(row)]
                if value != value:
                    missing_weight += row_weight
                else:
                    total += row_weight
                    values[np.uint64(weighted_count)] = value
                    cumulative_weight[np.uint64(weighted_count)] = total
                    weighted_count += row_weight > 0
            missing[model, feature] = missing_weight
            count[model, feature] = _fill_table(
                table[model, feature], values[:weighted_count], cumulative_weight[:weighted_count], bin_params
            )


def _bin_by_sorting(
    output_arrays: Buffers, columns: np.ndarray, mask: np.ndarray | None, bin_params: _BinParams
) -> None:
    """Bin without `argsort`: rows with `mask` 0 are sorted as NaN, then removed from the missing count."""
    if mask is not None:
        columns += np.where(mask, 0, np.nan).astype(columns.dtype)[:, None]
    columns.sort()
    _bin_sorted_columns(output_arrays, columns, bin_params)
    if mask is not None:
        output_arrays[2][...] -= (mask == 0).sum(axis=1, keepdims=True)


def find_bins(
    thread_pool: ThreadPool,
    X: np.ndarray,
    weight: np.ndarray | None,
    max_exact_bins: int,
    quantiles: np.ndarray,
) -> BinTable:
    """Numba implementation of `ArrayApiBackend.find_bins`."""
    X, bin_params = as_kernel_input(X), (max_exact_bins, quantiles, compute_cap_fraction(quantiles))
    matrix_count, row_count, feature_count = X.shape
    model_count = max(matrix_count, 1 if weight is None else len(weight))
    max_bin_count = min(row_count, max_exact_bins)
    table: np.ndarray = np.empty((model_count, feature_count, max_bin_count, 3))
    count, missing = np.empty((model_count, feature_count), np.int64), np.empty((model_count, feature_count))
    dtype = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    has_binary_weights = (
        weight is not None and len(weight) == matrix_count and bool(((weight == 0) | (weight == 1)).all())
    )
    # Limit the column copies to a small fraction of a large matrix, whatever the thread count.
    group_size = max(
        min(FEATURES_PER_GROUP, feature_count // (3 * thread_pool.thread_count)),
        min(feature_count, 2**16 // row_count),
        1,
    )
    estimated_cost = 8.0 * model_count * row_count * feature_count
    matrices_per_task = max(1, 2**16 // (row_count * group_size))
    thread_count = thread_pool.count_useful_threads(feature_count, estimated_cost) if matrix_count == 1 else 1
    feature_slices = split_range(
        feature_count,
        math.ceil(feature_count / (thread_count * math.ceil(feature_count / group_size / thread_count))),
    )
    tasks = [
        (matrix_slice, feature_slice)
        for matrix_slice in split_range(matrix_count, matrices_per_task)
        for feature_slice in feature_slices
    ]
    # Allocated here, since memory that another thread frees stays in that thread's heap.
    buffer_count = thread_pool.count_useful_threads(len(tasks), estimated_cost)
    scratch_buffers = list(np.empty((buffer_count, matrices_per_task * group_size * row_count), dtype))

    def run_tasks(low: int, high: int) -> None:
        scratch_buffer = scratch_buffers.pop()
        for matrix_slice, feature_slice in tasks[low:high]:
            shape = (
                matrix_slice.stop - matrix_slice.start,
                feature_slice.stop - feature_slice.start,
                row_count,
            )
            columns = scratch_buffer[: math.prod(shape)].reshape(shape)
            _copy_columns(columns, X, matrix_slice.start, feature_slice.start)
            model_slice = matrix_slice if matrix_count == model_count else slice(None)
            output_arrays = (
                table[model_slice, feature_slice],
                count[model_slice, feature_slice].copy(),
                missing[model_slice, feature_slice].copy(),
            )
            if weight is None or has_binary_weights:
                _bin_by_sorting(
                    output_arrays, columns, None if weight is None else weight[model_slice], bin_params
                )
            else:
                weights = weight[model_slice] if len(weight) > 1 else weight
                _bin_weighted_columns(
                    output_arrays, columns, columns.argsort(), weights, bin_params, np.empty((2, row_count))
                )
            count[model_slice, feature_slice], missing[model_slice, feature_slice] = output_arrays[1:]

    thread_pool.parallel_for(run_tasks, len(tasks), estimated_cost)
    first = np.arange(model_count * feature_count).reshape(model_count, -1) * max_bin_count
    return BinTable(table.reshape(-1, 3), first, count, missing)
