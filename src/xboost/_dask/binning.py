"""Compute the same bins as a single-machine fit, without moving the columns off their workers.

Each worker sorts its part of a column, and can then return the cumulative weight at any value. The value at
which the total over the workers reaches a quantile is found by a k-ary search over the bit patterns of the
floats, so it is exact.
"""

from __future__ import annotations

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from xboost._backends.array_api.binning import compute_cap_fraction, compute_weight_cap
from xboost._backends.protocols import BinTable
from xboost._boosting.binning import BinMapper, add_category_bins, get_bin_limits
from xboost._core.arrays import split_range, to_host
from xboost._core.trees import compute_bounds
from xboost._dask.actors import ActorGroup, WorkerActor
from xboost._data.frames import split_row_blocks
from xboost._model.schema import Schema

#: Each step of the search divides a range into this many subranges.
_SEARCH_ARITY = 8
#: Features are binned in blocks, which bounds a worker's sorted values and the size of a message.
_MAX_SORTED_VALUES, _MAX_PROBES = 2**26, 2**18


class _SortedColumn(NamedTuple):
    """A worker's values of one feature that have weight and are not missing."""

    values: np.ndarray
    #: (n_values + 1,) the weight before each value, and the total; None if every weight is 1.
    cumulative_weight: np.ndarray | None

    def sum_below(
        self, bounds: np.ndarray, side: Literal["left", "right"] = "right"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the count and weight of the values below each bound, inclusive if `side` is "right"."""
        count = self.values.searchsorted(bounds, side)
        weight = count.astype(np.float64) if self.cumulative_weight is None else self.cumulative_weight[count]
        return count, weight


def fit_distributed_bin_mapper(
    actors: ActorGroup, schema: Schema, row_counts: list[int], max_bins: int | str | None
) -> BinMapper:
    """Find the bins of a distributed table. `row_counts` has the number of rows on each worker."""
    dtype = np.dtype(np.float64 if schema.categories else schema.dtype)

    def find_bins(features: list[int], max_distinct: int, quantiles: np.ndarray) -> BinTable:
        block_size = min(
            _MAX_SORTED_VALUES / max(row_counts), _MAX_PROBES / (_SEARCH_ARITY * max(len(quantiles), 256))
        )
        tables, missing_weight = [], []
        for block in split_range(len(features), block_size):
            summaries = actors.call_workers(_sort_features, features[block], dtype, max_distinct)
            tables += _build_bin_tables(actors, summaries, max_distinct, quantiles)
            missing_weight.append(reduce(np.add, (summary.missing_weight for summary in summaries)))
        count = np.array([len(table) for table in tables], np.int64)
        table = np.concatenate([*tables, np.zeros((1, 3))])  # Kernels need a row even if there is no bin.
        return BinTable(
            table, compute_bounds(count)[None, :-1], count[None], np.concatenate(missing_weight)[None]
        )

    max_distinct, quantiles = get_bin_limits(max_bins, sum(row_counts))
    categories = {feature: len(values) for feature, values in schema.categories.items()}
    bins = find_bins(list(range(schema.n_features)), max_distinct, quantiles)
    return add_category_bins(bins, max_distinct, categories, find_bins)


class _FeatureSummary(NamedTuple):
    """Statistics of a worker's rows, with one element per feature of a block."""

    distinct: list[np.ndarray | None]  #: None for a feature with more than `max_distinct`
    min_values: np.ndarray
    max_values: np.ndarray
    weight: np.ndarray
    missing_weight: np.ndarray


def _build_bin_tables(
    actors: ActorGroup, summaries: list[_FeatureSummary], max_distinct: int, quantiles: np.ndarray
) -> list[np.ndarray]:
    """Return the rows of `BinTable.table` for each feature that the workers have just sorted."""
    min_values = np.min([summary.min_values for summary in summaries], axis=0)
    max_values = np.max([summary.max_values for summary in summaries], axis=0)
    bin_maxima: dict[int, np.ndarray] = {}
    for feature, parts in enumerate(zip(*(summary.distinct for summary in summaries))):
        if (
            all(part is not None for part in parts)
            and len(union := np.unique(np.concatenate(parts))) <= max_distinct
        ):
            bin_maxima[feature] = union
    if remaining := [feature for feature in range(len(min_values)) if feature not in bin_maxima]:
        weight = reduce(np.add, (summary.weight for summary in summaries))[remaining]
        bin_maxima |= _find_bin_maxima(
            actors, remaining, min_values[remaining], max_values[remaining], weight, quantiles
        )
    tables = []
    for feature, parts in enumerate(zip(*actors.call_workers(_measure_bins, bin_maxima))):
        next_values, cumulative_weight = zip(*parts)
        bin_minima = np.append(min_values[feature], np.min(next_values, axis=0))[:-1]
        tables.append(np.column_stack([bin_minima, bin_maxima[feature], reduce(np.add, cumulative_weight)]))
    return tables


def _find_bin_maxima(
    actors: ActorGroup,
    features: list[int],
    min_values: np.ndarray,
    max_values: np.ndarray,
    total: np.ndarray,
    quantiles: np.ndarray,
) -> dict[int, np.ndarray]:
    """Return the bin maxima of `array_api.binning.find_bins`, for features that are binned by quantile.

    A frequent value spans two quantiles, so it repeats among their values. Capping it moves those values,
    which may reveal more frequent values, so a feature is searched again until no new one appears.
    """
    share, targets = compute_cap_fraction(quantiles), total[:, None] * quantiles
    frequent, preceding = [min_values[:0]] * len(features), [min_values[:0]] * len(features)
    quantile_values = np.repeat(max_values[:, None], len(quantiles) + 1, axis=1)
    pending = list(range(len(features)))
    while pending:
        searched = [features[index] for index in pending]
        quantile_values[pending, :-1] = _search_quantiles(
            actors, searched, min_values[pending], max_values[pending], targets[pending]
        )
        candidates = {
            features[index]: np.union1d(frequent[index], quantile_values[index, 1:][repeats])
            for index in pending
            if (repeats := quantile_values[index, 1:] == quantile_values[index, :-1]).any()
        }
        pending = []
        for feature, parts in zip(candidates, zip(*actors.call_workers(_measure_candidates, candidates))):
            index, (previous_values, cumulative_weight, weight) = features.index(feature), zip(*parts)
            cumulative_weight, weight = reduce(np.add, cumulative_weight), reduce(np.add, weight)
            cap = compute_weight_cap(weight[None], total[index, None, None], share)[0, 0]
            is_frequent = weight > cap
            if is_frequent.sum() > len(frequent[index]):
                frequent[index] = candidates[feature][is_frequent]
                previous_values = np.fmax.reduce(previous_values)[is_frequent]
                preceding[index] = previous_values[~np.isnan(previous_values)]
                excess = np.cumulative_sum(weight[is_frequent] - cap, include_initial=True)
                capped = (total[index] - excess[-1]) * quantiles
                passed_count = np.searchsorted(cumulative_weight[is_frequent] - excess[1:], capped)
                targets[index] = capped + excess[passed_count]
                pending.append(index)
    return dict(zip(features, map(np.union1d, quantile_values, preceding)))


def _search_quantiles(
    actors: ActorGroup,
    features: list[int],
    min_values: np.ndarray,
    max_values: np.ndarray,
    targets: np.ndarray,
) -> np.ndarray:
    """Return the first value whose cumulative weight reaches each of `targets` (n_features, n_quantiles)."""
    low, high = (
        np.repeat(_floats_to_keys(end)[:, None], targets.shape[1], axis=1) for end in (min_values, max_values)
    )
    while (low < high).any():
        probes = _make_probes(low, high)
        probe_weights = actors.sum_over_workers(_compute_probe_weights, features, low, high)
        subrange = np.sum(probe_weights < targets[..., None], axis=-1, keepdims=True)
        low = np.take_along_axis(np.concatenate([low[..., None], probes + 1], axis=-1), subrange, -1)[..., 0]
        high = np.take_along_axis(np.concatenate([probes, high[..., None]], axis=-1), subrange, -1)[..., 0]
    return _keys_to_floats(high) + 0.0  # Normalize -0.0, whose key precedes that of 0.0.


def _floats_to_keys(values: np.ndarray) -> np.ndarray:
    """Map floats to unsigned integers in the same order, with adjacent floats to adjacent integers."""
    bits = values.view(f"u{values.itemsize}")
    sign = bits.dtype.type(1 << (8 * values.itemsize - 1))
    return np.where(bits >= sign, ~bits, bits | sign)


def _keys_to_floats(keys: np.ndarray) -> np.ndarray:
    sign = keys.dtype.type(1 << (8 * keys.itemsize - 1))
    return np.where(keys >= sign, keys ^ sign, ~keys).view(f"f{keys.itemsize}")


def _make_probes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return evenly spaced keys in each [low, high), or `low` if that is empty, on a new last axis."""
    steps = np.arange(1, _SEARCH_ARITY, dtype=low.dtype)
    quotient, remainder = np.divmod((high - low)[..., None], _SEARCH_ARITY)
    return low[..., None] + quotient * steps + remainder * steps // _SEARCH_ARITY


def _sort_features(
    actor: WorkerActor, features: list[int], dtype: np.dtype, max_distinct: int
) -> _FeatureSummary:
    """Sort the worker's values of `features`, store them in `actor.stage`, and summarize them."""
    actor.stage = []
    weight: np.ndarray = actor.weight
    columns = np.empty((len(features), len(weight)), dtype)
    for matrix, start in zip(actor.matrices, compute_bounds(np.array(actor.row_counts))):
        # Copy blocks of rows, so that a row-major matrix is not read once for each feature.
        for row_slice in split_row_blocks(matrix, 2**18):
            columns[:, start + row_slice.start : start + row_slice.stop] = to_host(matrix[row_slice, :])[
                :, features
            ].T
    if not (has_weight := weight > 0).all():
        columns, weight = columns.compress(has_weight, axis=1), weight[has_weight]
    is_unweighted, statistics = bool((weight == 1).all()), []
    for values in columns:
        if is_unweighted:
            values.sort()
        else:
            order = values.argsort()
            values[:], sorted_weight = values[order], weight[order]
        present_count = int(values.searchsorted(dtype.type(np.inf), "right"))
        cumulative_weight = (
            None if is_unweighted else np.cumulative_sum(sorted_weight[:present_count], include_initial=True)
        )
        actor.stage.append(_SortedColumn(values[:present_count], cumulative_weight))
        missing_weight = len(values) - present_count if is_unweighted else sorted_weight[present_count:].sum()
        extremes = (values[0], values[present_count - 1]) if present_count else (np.inf, -np.inf)
        total = present_count if cumulative_weight is None else cumulative_weight[-1]
        statistics.append(
            (_find_distinct_values(values[:present_count], max_distinct), *extremes, total, missing_weight)
        )
    distinct, min_values, max_values, total, missing_weight = zip(*statistics)
    return _FeatureSummary(
        list(distinct), *np.array([min_values, max_values], dtype), *np.array([total, missing_weight], float)
    )


def _find_distinct_values(values: np.ndarray, max_distinct: int) -> np.ndarray | None:
    is_first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_first[1:])
    return values[is_first] if np.count_nonzero(is_first) <= max_distinct else None


def _compute_probe_weights(
    actor: WorkerActor, features: list[int], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    bounds = _keys_to_floats(_make_probes(low, high))
    return np.stack([actor.stage[feature].sum_below(probes)[1] for feature, probes in zip(features, bounds)])


def _measure_candidates(actor: WorkerActor, candidates: dict[int, np.ndarray]) -> list[tuple]:
    """Return the next lower value (or NaN), cumulative weight and weight of each feature's candidates."""
    results = []
    for feature, values in candidates.items():
        column = actor.stage[feature]
        count, weight_below = column.sum_below(values, "left")
        _, cumulative_weight = column.sum_below(values)
        previous_values = np.full_like(values, np.nan)
        previous_values[count > 0] = column.values[count[count > 0] - 1]
        results.append((previous_values, cumulative_weight, cumulative_weight - weight_below))
    return results


def _measure_bins(
    actor: WorkerActor, bin_maxima: dict[int, np.ndarray]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the next higher value and the inclusive cumulative weight of each feature's bin maxima."""
    results = []
    for feature, column in enumerate(actor.stage):
        count, cumulative_weight = column.sum_below(bin_maxima[feature])
        next_values, has_next = np.full(len(count), np.inf), count < len(column.values)
        next_values[has_next] = column.values[count[has_next]]
        results.append((next_values, cumulative_weight))
    actor.stage = None
    return results
