"""The array API implementation of `DatasetProtocol`, and the base class of the other datasets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xboost._backends.array_api.histogram import DenseReader, SparseReader
from xboost._backends.protocols import (
    BackendProtocol,
    HistogramLayout,
    RowState,
    SparseBinIndices,
    SplitCriterion,
    SplitInfo,
)
from xboost._core.arrays import (
    clip_symmetric,
    get_namespace,
    iterate_group_masks,
    reduce_rows,
    take_per_model,
)
from xboost._core.constants import BIN, FEATURE, MIN_ODDS, MIN_WEIGHT, MISSING_LEFT, NO_BIN
from xboost._core.typing import Array, BitwiseArray


def scale_with_floor(stats: Array, factors: Array) -> Array:
    """Return `stats * factors`, with positive statistics floored at MIN_WEIGHT."""
    xp, product = get_namespace(stats), stats * factors
    return xp.where((product < MIN_WEIGHT) & (stats > 0), MIN_WEIGHT, product)


def multiply_odds(state: RowState, factors: Array, formula: Callable[..., Any]) -> Array:
    """Implement `DatasetProtocol.update_odds` for per-row `factors` (n_models, n_outputs, n_samples)."""
    xp, odds = get_namespace(factors), state.odds.odds * factors
    is_binary = odds.shape[1] == 1
    probability = odds / (1 + odds if is_binary else xp.sum(odds, axis=1, keepdims=True))
    odds = clip_symmetric(odds, 1 / MIN_ODDS) if is_binary else probability
    state.odds = state.odds._replace(odds=xp.where(odds < MIN_ODDS, MIN_ODDS, odds))
    first, second = formula(xp, probability, state.odds.class_indicator, state.odds.weight)
    state.stats = xp.stack([first, second], axis=-1)
    return reduce_rows(xp.sum, xp.reshape(xp.abs(first), (first.shape[0], -1)))[:, 0]


class RowMapper:
    """Implements `DatasetProtocol.map` alone, for a row state without bin indices."""

    def __init__(self, state: RowState) -> None:
        self.state = state

    def map(self, function: Callable[..., Any], /, *args: Any, combine: str = "sum") -> Any:
        return function(self.state, *args)


class BinnedDataset(RowMapper):
    """Implements `DatasetProtocol` on any array library."""

    is_capturable = False
    #: (n_models,) the divisor of the last `update_stump_weights`, which sets it.
    total_weight: Array

    def __init__(
        self,
        backend: BackendProtocol,
        bin_indices: Array | SparseBinIndices,
        layout: HistogramLayout,
        state: RowState,
    ) -> None:
        super().__init__(state)
        self.backend, self.bin_indices, self.layout = backend, bin_indices, layout
        self._reader = (
            SparseReader(bin_indices, layout, backend.device_context)
            if isinstance(bin_indices, SparseBinIndices)
            else DenseReader(bin_indices, layout, backend.device_context)
        )

    def build_root_histogram(self, counted: bool = False) -> Array:
        return self._sum_by_bin(self.get_summands(counted))[:, None, ...]

    def take_root_bins(self, bins: Array, /) -> Array:
        return self.backend.device_context.xp.take(self.build_root_histogram(), bins, axis=3)

    def find_root_split(self, criterion: SplitCriterion, /) -> SplitInfo:
        return self.backend.find_best_split(self.build_root_histogram(), self.layout, criterion)

    def recompute_stump_sums(self, split: SplitInfo, /) -> SplitInfo:
        return split

    def build_node_histograms(
        self, first_node: int, slots: Array, slot_count: int, /, counted: bool = False
    ) -> Array:
        xp, values = self.backend.device_context.xp, self.get_summands(counted)
        row_slots = self._take_by_node(first_node, slots)[:, None, :, None]
        histograms = [
            self._sum_by_bin(xp.where(row_slots == slot, values, 0.0)) for slot in range(slot_count)
        ]
        return xp.stack(histograms, axis=1)

    def build_sibling_histograms(
        self, parents: Array, parent_indices: Array, first_node: int, row_counts: Array, counted: bool, /
    ) -> Array:
        context, (model_count, pair_count) = self.backend.device_context, parent_indices.shape
        xp, pairs = context.xp, context.arange(pair_count)
        is_right = row_counts[:, 1::2] < row_counts[:, ::2]  # Whether the right child is the smaller one.
        slots = xp.stack([xp.where(is_right, -1, pairs), xp.where(is_right, pairs, -1)], axis=-1)
        smaller = self.build_node_histograms(
            first_node, xp.reshape(slots, row_counts.shape), pair_count, counted
        )
        larger, swap = take_per_model(parents, parent_indices) - smaller, is_right[..., None, None, None]
        siblings = xp.stack([xp.where(swap, larger, smaller), xp.where(swap, smaller, larger)], axis=2)
        return xp.reshape(siblings, (model_count, 2 * pair_count, *smaller.shape[2:]))

    def prefers_subtraction(self, node_count: int, /) -> bool:
        return True

    def split_rows(self, split: SplitInfo, /) -> None:
        context = self.backend.device_context
        root = context.full((split.split_indices.shape[0], 1), 0)
        self.state.node = context.xp.astype(~self._apply_split(split, root)[0], context.xp.int64)

    def route_rows(
        self, first_parent: int, left_children: Array, split: SplitInfo, first_child: int, child_count: int, /
    ) -> Array:
        context, state = self.backend.device_context, self.state
        xp = context.xp
        if first_child == 1:
            state.node = context.full((left_children.shape[0], state.weight.shape[1]), 0)
        left = self._take_by_node(first_parent, left_children)
        goes_left, bins = self._apply_split(split, xp.where(left >= 0, state.node - first_parent, 0))
        state.node = xp.where(left >= 0, left + xp.astype(~goes_left, xp.int64), state.node)
        weight, bins = state.weight[:, None, :], xp.astype(bins, xp.float64)[:, None, :]
        summaries = []
        for mask in iterate_group_masks(xp.where(state.weight > 0, state.node, -1), first_child, child_count):
            summary = [
                xp.sum(xp.astype(mask, xp.float64), axis=2),
                xp.sum(xp.where(mask, weight, 0.0), axis=2),
                xp.min(xp.where(mask & (bins > 0), bins, float(NO_BIN)), axis=2),
                xp.max(xp.where(mask, bins, 0.0), axis=2),
                xp.min(xp.where(mask, bins, float(NO_BIN)), axis=2),
            ]
            summaries.append(xp.stack(summary, axis=-1))
        return xp.concat(summaries, axis=1)

    def sum_by_node(self, node_count: int, /) -> Array:
        xp, stats = self.backend.device_context.xp, self.state.stats[:, None, ...]
        masks = iterate_group_masks(self.state.node, 0, node_count, cost=2 * stats.shape[2])
        return xp.concat(
            [xp.sum(xp.where(mask[:, :, None, :, None], stats, 0.0), axis=3) for mask in masks], axis=1
        )

    def update_weights(self, factors: Array, /) -> None:
        xp, state = self.backend.device_context.xp, self.state
        row_factors = xp.permute_dims(take_per_model(factors, state.node), (0, 2, 1, 3))
        state.stats = scale_with_floor(state.stats, row_factors)

    def update_stump_weights(self, split: SplitInfo, factors: Array, /) -> None:
        self.split_rows(split)
        self.update_weights(factors)
        self.total_weight = self.backend.device_context.xp.sum(self.state.stats, axis=(1, 2, 3))
        self.state.stats = self.state.stats / self.total_weight[:, None, None, None]

    def update_odds(self, factors: Array, formula: Callable[..., Any], /) -> Array:
        xp = self.backend.device_context.xp
        row_factors = xp.permute_dims(take_per_model(factors, self.state.node), (0, 2, 1))
        return multiply_odds(self.state, row_factors, formula)

    def get_summands(self, counted: bool) -> Array:
        """Return the per-row values that a histogram sums: (n_models, n_outputs, n_samples, 2)."""
        xp, state = self.backend.device_context.xp, self.state
        values = state.stats if state.sample is None else state.sample
        if not counted:
            return values
        has_weight = state.weight > 0 if state.sample is None else xp.any(values[:, 0, ...] != 0, axis=-1)
        ones = xp.broadcast_to(xp.astype(has_weight, xp.float64), (values.shape[0], values.shape[2]))
        return xp.stack([ones, ones], axis=-1)[:, None, ...]

    def _sum_by_bin(self, values: Array) -> Array:
        xp, (model_count, output_count, row_count, _) = self.backend.device_context.xp, values.shape
        channels = xp.reshape(xp.permute_dims(values, (0, 1, 3, 2)), (model_count, -1, row_count))
        sums = xp.reshape(self._reader.sum_by_bin(channels), (model_count, output_count, 2, -1))
        return xp.permute_dims(sums, (0, 1, 3, 2))

    def _take_by_node(self, first_node: int, table: Array) -> Array:
        """Return each row's entry in a `table` of nodes from `first_node` on, or -1 for other nodes."""
        xp = self.backend.device_context.xp
        index = xp.astype(self.state.node, xp.int64, copy=False) - first_node
        is_in_table = (index >= 0) & (index < table.shape[1])
        return xp.where(is_in_table, take_per_model(table, xp.where(is_in_table, index, 0)), -1)

    def _apply_split(self, split: SplitInfo, node: Array) -> tuple[BitwiseArray, Array]:
        """Return whether each row goes left at its `node` of `split`, and its bin in the split feature."""
        xp, indices = self.backend.device_context.xp, take_per_model(split.split_indices, node)
        bins = xp.astype(self._reader.take_bin_indices(indices[..., FEATURE]), xp.int64)
        goes_left = xp.where(bins == 0, indices[..., MISSING_LEFT] == 1, bins <= indices[..., BIN])
        if split.subset is not None:
            uses_subset = indices[..., BIN] < 0
            subset_index = node * split.subset.shape[2] + xp.where(uses_subset, bins, 0)
            is_in_subset = take_per_model(xp.reshape(split.subset, (node.shape[0], -1)), subset_index)
            goes_left = xp.where(uses_subset, is_in_subset, goes_left)
        return goes_left, bins
