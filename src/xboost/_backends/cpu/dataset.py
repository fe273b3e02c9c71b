"""Numba implementations of `BinnedDataset`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast, override

import numpy as np

from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.cpu import (
    fused_stumps,
    histogram,
    incremental_histogram,
    logit_update,
    nodes,
    partition,
    simd_stumps,
)
from xboost._backends.cpu.incremental_histogram import (
    TYPICAL_UPDATE_FRACTION,
    IncrementalHistogram,
    apply_scale,
)
from xboost._backends.cpu.jit import allocate_aligned, specialize_kernel
from xboost._backends.cpu.kernel_types import Buffers, Formula, GatheredRows
from xboost._backends.cpu.spin_pool import SpinThreadPool
from xboost._backends.cpu.split import (
    allocate_splits,
    find_best_split,
    get_scan_buffers,
    make_split_info,
    pack_constraints,
)
from xboost._backends.protocols import (
    BackendProtocol,
    Constraints,
    Formulas,
    HistogramLayout,
    Odds,
    RowState,
    SparseBinIndices,
    SplitCriterion,
    SplitInfo,
    StumpRounds,
)
from xboost._core.typing import Array

#: The approximate operation count of one kernel call, so that Ctrl-C takes effect in under a second.
_MAX_COST_PER_CALL = 3e8

_NO_SUBSET = np.zeros((1, 1, 1), bool)
_NO_PARENT_INFO = np.zeros((0,) * 5), np.zeros((0, 0), np.int64)


def _get_subset(split: SplitInfo) -> np.ndarray:
    return _NO_SUBSET if split.subset is None else np.ascontiguousarray(split.subset)


class CpuDenseDataset(BinnedDataset):
    """Between stumps, an `IncrementalHistogram` holds the statistics and the root histogram."""

    bin_indices: np.ndarray

    def __init__(
        self,
        backend: BackendProtocol,
        bin_indices: Array,
        layout: HistogramLayout,
        state: RowState,
        spin_pool: SpinThreadPool,
    ) -> None:
        super().__init__(backend, bin_indices, layout, state)
        self._spin_pool = spin_pool
        self._incremental: IncrementalHistogram | None = None

    def map(self, function: Callable[..., Any], *args: Any, combine: str = "sum") -> Any:
        self._materialize_stats()
        return super().map(function, *args)

    def build_root_histogram(self, counted: bool = False) -> np.ndarray:
        if self._incremental is not None and not counted:
            incremental = self._apply_pending_update(self._incremental)
            result = np.empty_like(incremental.histogram)
            apply_scale(result[:, 0], incremental.histogram[:, 0], incremental.scale_states)
            return result
        values = np.ascontiguousarray(self.get_summands(counted))
        result = self._allocate_histograms(values, 1)
        thread_slots = self._spin_pool.start_workers(self._histogram_cost)
        histogram.build_root_histograms(
            thread_slots, result, self._block_histogram, self.bin_indices, self.layout.offsets, values
        )
        return result

    def take_root_bins(self, bins: Array, /) -> Array:
        if self._incremental is None:
            return super().take_root_bins(bins)
        incremental = self._apply_pending_update(self._incremental)
        result = np.take(incremental.histogram, np.asarray(bins), axis=3)
        apply_scale(result[:, 0], result[:, 0], incremental.scale_states)
        return result

    def find_root_split(self, criterion: SplitCriterion) -> SplitInfo:
        incremental = self._incremental
        if incremental is None:
            return super().find_root_split(criterion)
        thread_slots = self._spin_pool.start_workers(self._update_cost)
        state = incremental.scale_states, incremental.pending
        split = find_best_split(thread_slots, incremental.histogram, self.layout, criterion, None, state)
        incremental.clear_pending_update()
        return split

    def fit_stump_rounds(
        self, max_rounds: int, criterion: SplitCriterion, formulas: Formulas, learning_rate: np.ndarray
    ) -> StumpRounds:
        round_count = int(min(max_rounds, max(1, _MAX_COST_PER_CALL / self._update_cost)))
        model_count, output_count, row_count, _ = self.state.stats.shape
        args = self.layout, round_count, criterion, formulas, learning_rate
        if (
            criterion.is_signed
            and len(self.bin_indices) == 1
            and output_count == 1
            and model_count > simd_stumps.MODELS_PER_VECTOR / 3
            and row_count <= simd_stumps.MAX_ROW_COUNT
        ):
            return simd_stumps.fit_stump_rounds(self._materialize_stats(), self.bin_indices[0], *args)
        thread_slots = self._spin_pool.start_workers(2 * self._update_cost / model_count)
        return fused_stumps.fit_stump_rounds(thread_slots, self._get_incremental(), *args)

    def update_stump_weights(self, split: SplitInfo, factors: Array) -> None:
        incremental = self._apply_pending_update(self._get_incremental())
        thread_slots = self._spin_pool.start_workers(incremental.stats.size / 2)
        stumps = split.split_indices, _get_subset(split), np.ascontiguousarray(factors)
        incremental_histogram.apply_stumps(thread_slots, incremental.update_arrays, self.bin_indices, *stumps)
        self.total_weight = incremental.total_weight

    def build_node_histograms(
        self, first_node: int, slot: Array, slot_count: int, counted: bool = False
    ) -> np.ndarray:
        return self._build_histograms(
            first_node, np.array(slot, order="C"), slot_count, counted, _NO_PARENT_INFO
        )

    def build_sibling_histograms(
        self, parents: Array, parent_indices: Array, first_node: int, row_counts: Array, counted: bool
    ) -> np.ndarray:
        slot = np.empty(row_counts.shape, np.int64)
        parent_info = np.asarray(parents), np.ascontiguousarray(parent_indices)
        return self._build_histograms(first_node, slot, slot.shape[1], counted, parent_info)

    def prefers_subtraction(self, node_count: int) -> bool:
        return self.bin_indices[0].size > 1.5 * node_count * self.layout.bin_count

    def find_node_splits(
        self, first_node: int, node_count: int, criterion: SplitCriterion, constraints: Constraints | None
    ) -> SplitInfo | None:
        if (
            constraints is not None
            and constraints.min_samples_leaf is not None
            and self.state.sample is not None
        ):
            return None  # The kernel would also count the rows that are not in `state.sample`.
        stats = np.ascontiguousarray(self.get_summands(False))
        model_count, output_count = stats.shape[:2]
        total_node_count = model_count * node_count
        thread_slots = self._spin_pool.start_workers(2 * self._histogram_cost)
        splits = allocate_splits(total_node_count, output_count)
        slot = np.zeros((model_count, node_count), np.int64)
        gather_args = self._partition.get_arrays(), first_node, slot, stats
        search_arrays = (
            self.bin_indices,
            self._allocate_gathered_rows(model_count, node_count),
            get_scan_buffers(self.layout, len(thread_slots)),
            self._thread_buffers,
            np.empty((total_node_count, self.bin_indices.shape[1])),
            splits,
        )
        if constraints is None:
            kernel, constraint_params = specialize_kernel(nodes.make_search_kernel, criterion.gain), None
        else:
            kernel = specialize_kernel(
                nodes.make_constrained_search_kernel, criterion.gain, constraints.compute_leaf_value
            )
            constraint_params = pack_constraints(constraints, total_node_count)
        kernel(thread_slots, criterion[1:3], gather_args, search_arrays, constraint_params)
        return make_split_info(splits, model_count)

    def split_rows(self, split: SplitInfo) -> None:
        self.state.node = self._node
        partition.split_rows(self._node, self.bin_indices, split.split_indices, _get_subset(split))

    def route_rows(
        self, first_parent: int, child: Array, split: SplitInfo, first_child: int, child_count: int
    ) -> np.ndarray:
        self.state.node = self._node
        summary = np.empty((self._partition.segment_count, child.shape[0], child_count, 5))
        partition.route_rows(
            self._spin_pool.start_workers(4 * self._node.size),
            summary,
            self._partition.get_arrays(first_child + child_count),
            (self._node, self.bin_indices, self.state.weight),
            (
                first_parent,
                np.ascontiguousarray(child),
                np.ascontiguousarray(split.split_indices),
                _get_subset(split),
                first_child,
            ),
        )
        return summary[0]

    def sum_by_node(self, node_count: int) -> np.ndarray:
        stats = self._materialize_stats()
        sums = np.empty((self._partition.segment_count, len(stats), node_count, stats.shape[1], 2))
        thread_slots = self._spin_pool.start_workers(stats.size)
        partition.sum_by_node(thread_slots, sums, self._partition.get_arrays(), stats)
        return sums.sum(axis=0) if len(sums) > 1 else sums[0]

    def update_weights(self, factors: Array) -> None:
        stats = self._materialize_stats()
        thread_slots = self._spin_pool.start_workers(stats.size)
        partition.update_weights(thread_slots, stats, self.state.node, np.ascontiguousarray(factors))

    def update_odds(self, factors: Array, formula: Formula) -> np.ndarray:
        stats, state = self._materialize_stats(), self.state
        state.odds = Odds._make(map(np.ascontiguousarray, state.odds))
        thread_slots = self._spin_pool.start_workers(2 * stats.size)
        absolute_sums = np.zeros((-(-stats.shape[2] // histogram.BLOCK_SIZE), len(stats)))
        row_arrays = *state.odds, state.node, stats
        scratch_buffer = logit_update.allocate_scratch_buffer(len(thread_slots))
        kernel = specialize_kernel(logit_update.make_odds_kernel, formula)
        kernel(thread_slots, absolute_sums, row_arrays, np.ascontiguousarray(factors), scratch_buffer)
        return absolute_sums.sum(axis=0)

    @cached_property
    def _histogram_cost(self) -> float:
        """The operation count of building the root histogram."""
        return self._estimate_cost(1)

    @cached_property
    def _update_cost(self) -> float:
        """The operation count of updating the root histogram after a stump."""
        return self._estimate_cost(TYPICAL_UPDATE_FRACTION)

    @cached_property
    def _block_histogram(self) -> np.ndarray:
        has_several_blocks = self.bin_indices.shape[2] > histogram.BLOCK_SIZE
        block_histogram = allocate_aligned(self.layout.bin_count if has_several_blocks else 1, 2)
        block_histogram[...] = 0
        return block_histogram

    @cached_property
    def _node(self) -> np.ndarray:
        return np.empty((self.state.stats.shape[0], self.bin_indices.shape[2]), np.int32)

    @cached_property
    def _partition(self) -> partition.RowPartition:
        return partition.RowPartition(*self._node.shape)

    @cached_property
    def _gather_buffers(self) -> tuple[np.ndarray, np.ndarray]:
        return np.empty(self._node.shape, np.uint32), np.empty(self.state.stats.shape)

    @cached_property
    def _thread_buffers(self) -> Buffers:
        """Per thread: one feature's histogram and counts, the rows' ranks, a bin bitmap and a scale state."""
        thread_count, max_bin_count = self._spin_pool.thread_count, int(np.diff(self.layout.offsets).max())
        output_count, row_count = self.state.stats.shape[1:3]
        return (
            allocate_aligned(thread_count, output_count, max_bin_count, 2),
            allocate_aligned(thread_count, max_bin_count, 2),
            np.empty((thread_count, row_count + 32), np.uint32),
            np.empty((thread_count, max_bin_count // 64 + 9, 2), np.uint64),
            allocate_aligned(thread_count, 8, output_count, 2),
        )

    def _estimate_cost(self, row_fraction: float) -> float:
        model_count, output_count = self.state.stats.shape[:2]
        return model_count * output_count * (row_fraction * self.bin_indices[0].size + self.layout.bin_count)

    def _allocate_gathered_rows(self, model_count: int, node_count: int) -> GatheredRows:
        starts = np.empty((model_count, node_count, self._partition.segment_count + 1), np.int64)
        return *self._gather_buffers, starts

    def _allocate_histograms(self, values: np.ndarray, slot_count: int) -> np.ndarray:
        return np.empty((len(values), slot_count, values.shape[1], self.layout.bin_count, 2))

    def _build_histograms(
        self, first_node: int, slot: np.ndarray, slot_count: int, counted: bool, parent_info: Buffers
    ) -> np.ndarray:
        values = np.ascontiguousarray(self.get_summands(counted))
        result = self._allocate_histograms(values, slot_count)
        gathered = self._allocate_gathered_rows(len(values), slot.shape[1])
        gather_args = gathered, self._partition.get_arrays(), first_node, slot, values
        thread_slots = self._spin_pool.start_workers(self._histogram_cost)
        nodes.build_node_histograms(
            thread_slots, result, self.bin_indices, self.layout.offsets, *gather_args, parent_info
        )
        return result

    def _materialize_stats(self) -> np.ndarray:
        """Discard the `IncrementalHistogram`, and return the true statistics, which the caller may modify."""
        state = self.state
        if self._incremental is not None:
            apply_scale(state.stats, state.stats, self._incremental.scale_states)
        self._incremental = None
        if state.stats is not None:
            state.stats = np.ascontiguousarray(state.stats)
        return cast("np.ndarray", state.stats)

    def _get_incremental(self) -> IncrementalHistogram:
        if self._incremental is None:
            self._incremental = IncrementalHistogram(
                self.bin_indices, self._materialize_stats(), self.layout.bin_count, self._block_histogram
            )
        return self._incremental

    def _apply_pending_update(self, incremental: IncrementalHistogram) -> IncrementalHistogram:
        if incremental.has_pending_update:
            thread_slots = self._spin_pool.start_workers(self._update_cost)
            incremental_histogram.apply_pending_updates(
                thread_slots, incremental.histogram, self.layout.offsets, incremental.pending
            )
            incremental.clear_pending_update()
        return incremental


class CpuSparseDataset(BinnedDataset):
    """Builds histograms from the stored entries. The inherited methods are single passes over the rows."""

    bin_indices: SparseBinIndices

    def __init__(
        self,
        backend: BackendProtocol,
        bin_indices: SparseBinIndices,
        layout: HistogramLayout,
        state: RowState,
        spin_pool: SpinThreadPool,
    ) -> None:
        super().__init__(backend, bin_indices, layout, state)
        self._spin_pool = spin_pool

    @override
    def _sum_by_bin(self, values: Array) -> np.ndarray:
        stats = np.ascontiguousarray(values[0])
        result, total = np.empty((len(stats), self.layout.bin_count, 2)), np.einsum("krs->ks", stats)
        thread_slots = self._spin_pool.start_workers(result.size + len(self.bin_indices.row_indices))
        histogram.build_sparse_histogram(
            thread_slots, result, self.bin_indices[:4], self.layout.offsets, stats, total
        )
        return result[None]
