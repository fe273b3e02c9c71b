"""Find the bins of sorted columns and map the rows to them, on the device.

A block takes one column under one model's weights. Each thread owns the runs of equal values that start in
its segment of the column, and walks them a few times, with a scan over the block in between.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.array_api.binning import CAP_ITERATIONS, MIN_CAPPED_FRACTION, compute_cap_fraction
from xboost._backends.cuda.jit import (
    BLOCK_SIZE,
    DeviceArray,
    clip_stop,
    get_block_scratch,
    get_model_index,
    get_thread_index,
    jit,
    reduce_block,
    scan_block,
)
from xboost._backends.cuda.launcher import Launcher, divide_up
from xboost._backends.protocols import BinTable
from xboost._core.arrays import split_range, to_host
from xboost._core.constants import BIN_MAX_VALUE, BIN_MIN_VALUE, CUMULATIVE_WEIGHT

#: The working memory of a sort, for each value.
_SORT_BYTES = 64

#: A thread maps this many features of its row, which stays in the cache meanwhile.
_FEATURES_PER_THREAD = 32


def _read_run(
    column: tuple, index: int, value: float, stop: int, tail_weight: float
) -> tuple[float, int, float]:
    """The weight of the run of `value` at `index`, and the next run's index and value.

    A run that reaches `stop` gains `tail_weight`, the weight of its part in later segments.
    """
    values, order, weight, start, weight_start = column
    run_weight, next_value = 0.0, value
    while True:
        run_weight += weight[weight_start + order[start + index]] if len(weight) > 0 else 1.0
        index += 1
        if index == stop:
            run_weight += tail_weight
            break
        next_value = float(values[start + index])
        if next_value != value:
            break
    return run_weight, index, next_value


def _find_segment(column: tuple, row_count: int) -> tuple[int, float, int, float]:
    """The thread's first own run and its value, the segment's end, and the `tail_weight` of `_read_run`."""
    values, start = column[0], column[3]
    thread, length = int(jit.threadIdx.x), (row_count + BLOCK_SIZE - 1) // BLOCK_SIZE
    index, stop = min(thread * length, row_count), min((thread + 1) * length, row_count)
    value, head_weight = float(values[start + min(index, row_count - 1)]), 0.0
    if index < stop and index > 0 and value == values[start + max(index - 1, 0)]:
        head_weight, index, value = _read_run(column, index, value, stop, 0.0)
    scratch = get_block_scratch()
    scratch[thread] = head_weight
    jit.syncthreads()
    tail_weight = 0.0
    for other in range(thread + 1, (row_count + length - 1) // length if index < stop else 0):
        if values[start + other * length] != values[start + stop - 1]:
            break
        tail_weight += scratch[other]
    jit.syncthreads()
    return index, value, stop, tail_weight


def _summarize_runs(
    column: tuple, segment: tuple, min_weight: float
) -> tuple[float, float, float, float, float]:
    """Of the runs heavier than `min_weight`: their count, weight, maximum weight and last value; and the
    weight of the missing values.
    """
    index, value, stop, tail_weight = segment
    run_count, total, max_weight, last_value, missing_weight = 0.0, 0.0, 0.0, -np.inf, 0.0
    while index < stop:
        run_weight, index, next_value = _read_run(column, index, value, stop, tail_weight)
        if value != value:
            missing_weight += run_weight
        elif run_weight > min_weight:
            run_count, total, last_value = run_count + 1, total + run_weight, value
            max_weight = run_weight if run_weight > max_weight else max_weight
        value = next_value
    return run_count, total, max_weight, last_value, missing_weight


def _walk_bins(
    table: DeviceArray, column: tuple, segment: tuple, rule: tuple, state: tuple
) -> tuple[int, int, int]:
    """The thread's first and last key, and how often the key rises. Runs with equal keys share a bin.

    A run's key is its rank if `is_exact`, or else the quantiles before it, plus one if it is frequent. Unless
    `entry` is -1, each new bin is written there, and the one before it is closed.
    """
    index, value, stop, tail_weight = segment
    quantiles, is_exact, cap, capped_total, rank, capped_weight = rule
    key, entry, previous_value, running_weight = state
    quantile_count, first_key, rise_count, next_quantile = 0, -1, 0, quantiles[0] * capped_total
    while index < stop:
        run_weight, index, next_value = _read_run(column, index, value, stop, tail_weight)
        if run_weight > 0 and value == value:
            while next_quantile < capped_weight and not is_exact:
                quantile_count += 1
                next_quantile = quantiles[quantile_count] * capped_total
            run_key = rank if is_exact else quantile_count + int(run_weight > cap)
            first_key = run_key if first_key < 0 else first_key
            if run_key > key:
                if entry >= 0:
                    table[entry + rise_count, BIN_MIN_VALUE] = value
                    if key >= 0:
                        table[entry + rise_count - 1, BIN_MAX_VALUE] = previous_value
                        table[entry + rise_count - 1, CUMULATIVE_WEIGHT] = running_weight
                key, rise_count = run_key, rise_count + 1
            rank, previous_value, running_weight = rank + 1, value, running_weight + run_weight
            capped_weight += cap if run_weight > cap else run_weight
        value = next_value
    return first_key, key, rise_count


def _find_column_bins(
    table: DeviceArray, summary: DeviceArray, values: DeviceArray, order: DeviceArray, weight: DeviceArray,
    quantiles: DeviceArray, share: float, max_exact: int, row_count: int, first_feature: int,
    feature_count: int,
) -> None:  # fmt: skip
    """`find_bins` for some features. `summary` (n_models, n_features, 2) gets the count and missing weight.

    `values`, their `order` before the sort and `weight` are flat, and `quantiles` ends with one above 1.
    """
    model, feature = int(jit.blockIdx.x) // feature_count, int(jit.blockIdx.x) % feature_count
    start = ((model if len(values) > feature_count * row_count else 0) * feature_count + feature) * row_count
    column = values, order, weight, start, model * row_count if len(weight) > row_count else 0
    segment = _find_segment(column, row_count)
    run_count, thread_weight, max_weight, last_value, missing_weight = _summarize_runs(column, segment, 0.0)
    rank, distinct_count = scan_block(run_count, 1, False)
    running_weight, total = scan_block(thread_weight, 1, False)
    previous_value, max_value = scan_block(last_value, 1, True)
    missing_weight = reduce_block(missing_weight, 1, False)
    is_exact = distinct_count <= max_exact

    cap, capped_weight, capped_total = share * total, running_weight, total
    if reduce_block(max_weight, 1, True) > cap and not is_exact:
        for iteration in range(CAP_ITERATIONS + 1):
            # A thread without a frequent value gets an empty segment.
            frequent_segment = segment[0], segment[1], segment[2] if max_weight > cap else 0, segment[3]
            frequent = _summarize_runs(column, frequent_segment, cap)
            count_before, frequent_count = scan_block(frequent[0], 1, False)
            weight_before, frequent_weight = scan_block(frequent[1], 1, False)
            capped_weight = running_weight - weight_before + count_before * cap
            capped_total = total - frequent_weight + frequent_count * cap
            if iteration < CAP_ITERATIONS:
                cap = share * (total - frequent_weight) / (1 - share * frequent_count)
                cap = max(cap, share * MIN_CAPPED_FRACTION * total)

    rule = quantiles, is_exact, cap, capped_total, int(rank), capped_weight
    first_key, last_key, rise_count = _walk_bins(table, column, segment, rule, (-1, -1, 0.0, 0.0))
    previous_key = int(max(scan_block(float(last_key), 1, True)[0], -1.0))
    continues_bin = first_key >= 0 and first_key <= previous_key
    bins_before, bin_count = scan_block(float(rise_count - int(continues_bin)), 1, False)
    width = len(table) // (len(summary) * summary.shape[1])
    first_entry = (model * summary.shape[1] + first_feature + feature) * width
    state = (
        first_key if continues_bin else previous_key,
        first_entry + int(bins_before),
        previous_value,
        running_weight,
    )
    if rise_count > int(continues_bin):
        _walk_bins(table, column, segment, rule, state)
    if jit.threadIdx.x == 0:
        summary[model, first_feature + feature, 0] = bin_count
        summary[model, first_feature + feature, 1] = missing_weight
        if bin_count > 0:
            table[first_entry + int(bin_count) - 1, BIN_MAX_VALUE] = max_value
            table[first_entry + int(bin_count) - 1, CUMULATIVE_WEIGHT] = total


def _flip_bits(bits: DeviceArray, values: DeviceArray, max_integer: int, is_decoding: bool) -> None:
    """Turn `values`, whose memory `bits` shares, into integers of the same order with NaN last; or back."""
    index = get_thread_index()
    if index < len(bits):
        key = int(bits[index])
        is_missing = values[index] != values[index] and not is_decoding
        bits[index] = max_integer if is_missing else (key ^ max_integer if key < 0 else key)


def _sort_columns(launcher: Launcher, X: DeviceArray, needs_order: bool) -> tuple[DeviceArray, DeviceArray]:
    """The sorted columns of `X` (n_models, n_samples, n_features), flat, and their order if it is needed."""
    xp, row_count = launcher.device_context.xp, X.shape[1]
    dtype = np.promote_types(X.dtype, np.float32)
    values = launcher.empty((X.size // row_count, row_count), dtype)
    values.reshape(X.shape[0], -1, row_count)[...] = X.transpose(0, 2, 1)
    order = launcher.empty((0,), "int64")
    if row_count < launcher.long_column_size:
        order = values.argsort(axis=1) if needs_order else order
        values.sort(axis=1)
        return values.ravel(), order.ravel()
    bits = values.view(f"int{8 * dtype.itemsize}")
    args = bits.ravel(), values.ravel(), int(np.iinfo(bits.dtype).max)
    launcher.launch_threads(_flip_bits, bits.size, *args, False)
    order = xp.concat([column.argsort() for column in bits]) if needs_order else order
    for column in bits:
        column.sort()
    launcher.launch_threads(_flip_bits, bits.size, *args, True)
    return values.ravel(), order


def find_bins(
    launcher: Launcher, X: DeviceArray, weight: DeviceArray | None, max_exact: int, quantiles: np.ndarray
) -> BinTable:
    """The reference `find_bins`, with the table on the device."""
    table_count, row_count, feature_count = X.shape
    shape = max(table_count, 1 if weight is None else len(weight)), feature_count
    width = min(row_count, max(max_exact, len(quantiles) + 2))
    table, summary = launcher.empty((shape[0] * feature_count * width, 3)), launcher.empty((*shape, 2))
    flat_weight = launcher.empty((0,)) if weight is None else weight.ravel()
    rule = (
        launcher.device_context.to_device(np.append(quantiles, 2.0)),
        compute_cap_fraction(quantiles),
        int(max_exact),
    )
    for block in split_range(
        feature_count, launcher.get_free_bytes() / (_SORT_BYTES * table_count * row_count)
    ):
        block_features = block.stop - block.start
        launcher.launch(
            _find_column_bins,
            shape[0] * block_features,
            *(
                table,
                summary,
                *_sort_columns(launcher, X[:, :, block], weight is not None),
                flat_weight,
                *rule,
            ),
            *(row_count, block.start, block_features),
            block_size=launcher.large_block_size // 2,
        )
    summary = to_host(summary)
    first = np.arange(shape[0] * feature_count).reshape(shape) * width
    return BinTable(table, first, summary[..., 0].astype(np.int64), summary[..., 1].copy())


def _map_values(
    bin_indices: DeviceArray,
    X: DeviceArray,
    table: DeviceArray,
    first: DeviceArray,
    count: DeviceArray,
    is_categorical: DeviceArray,
    tile_count: int,
) -> None:
    """A thread maps _FEATURES_PER_THREAD values of one row."""
    group_count = (bin_indices.shape[1] + _FEATURES_PER_THREAD - 1) // _FEATURES_PER_THREAD
    task, row = (
        int(jit.blockIdx.x) // tile_count,
        int(jit.blockIdx.x) % tile_count * BLOCK_SIZE + int(jit.threadIdx.x),
    )
    model, start = task // group_count, task % group_count * _FEATURES_PER_THREAD
    for feature in range(
        start,
        clip_stop(start + _FEATURES_PER_THREAD, bin_indices.shape[1]) if row < bin_indices.shape[2] else 0,
    ):
        value, bin_index = float(X[get_model_index(X, model), row, feature]), 0
        low, remaining = first[model, feature], count[model, feature]
        if value == value and remaining > 0:
            while remaining > 1:
                half = remaining >> 1
                low += half if table[low + half - 1, BIN_MAX_VALUE] < value else 0
                remaining -= half
            if table[low, BIN_MAX_VALUE] == value or not is_categorical[feature]:
                bin_index = low - first[model, feature] + 1
        bin_indices[model, feature, row] = np.uint32(bin_index)


def map_to_bins(
    launcher: Launcher, X: DeviceArray, bins: BinTable, is_categorical: np.ndarray
) -> DeviceArray:
    """The reference `bin_index`."""
    (model_count, feature_count), row_count = bins.bin_counts.shape, X.shape[1]
    bin_indices = launcher.empty(
        (model_count, feature_count, row_count), np.min_scalar_type(int(bins.bin_counts.max()))
    )
    tile_count = divide_up(row_count, launcher.block_size)
    if block_count := model_count * divide_up(feature_count, _FEATURES_PER_THREAD) * tile_count:
        tables = map(
            launcher.device_context.to_device, (bins.table, bins.offsets, bins.bin_counts, is_categorical)
        )
        launcher.launch(_map_values, block_count, bin_indices, X, *tables, tile_count)
    return bin_indices
