"""The Numba backend for NumPy arrays."""

from __future__ import annotations

from functools import cached_property

import numba
import numpy as np

from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.cpu import bin_mapping, binning, medians, predict, simd_stumps, split
from xboost._backends.cpu.dataset import CpuDenseDataset, CpuSparseDataset
from xboost._backends.cpu.spin_pool import SpinThreadPool
from xboost._backends.protocols import (
    BinTable,
    Constraints,
    HistogramLayout,
    RowState,
    SparseBinIndices,
    SplitCriterion,
    SplitInfo,
)
from xboost._core.trees import Trees
from xboost._core.typing import Array

#: False under NUMBA_DISABLE_JIT. These kernels use LLVM intrinsics, which the interpreter cannot run.
JIT_ENABLED = not numba.config.DISABLE_JIT


class CpuBackend(ArrayApiBackend):
    """Overrides the array API operations with Numba kernels. Every `Array` is a NumPy array."""

    bytes_per_element = 0.0
    chunk_multiple = simd_stumps.MODELS_PER_VECTOR

    @cached_property
    def _spin_pool(self) -> SpinThreadPool:
        return SpinThreadPool(self.thread_pool)

    def __exit__(self, *_: object) -> None:
        if "_spin_pool" in vars(self):
            self._spin_pool.stop_workers()
        super().__exit__()

    def get_chunk_bytes(self) -> float:
        # About one thread's share of the last-level cache, and enough models to amortize the array calls.
        return 2.0**24

    def find_bins(
        self, X: Array, weight: Array | None, max_exact_bins: int, quantiles: np.ndarray
    ) -> BinTable:
        host_weight = None if weight is None else np.asarray(weight)
        return binning.find_bins(self.thread_pool, np.asarray(X), host_weight, max_exact_bins, quantiles)

    def map_to_bins(self, X: Array, bins: BinTable, matched: np.ndarray) -> np.ndarray:
        return bin_mapping.map_to_bins(self.thread_pool, np.asarray(X), bins, matched)

    def create_dataset(
        self, bin_indices: Array | SparseBinIndices, layout: HistogramLayout, state: RowState
    ) -> BinnedDataset:
        if isinstance(bin_indices, SparseBinIndices):
            return CpuSparseDataset(self, bin_indices, layout, state, self._spin_pool)
        return CpuDenseDataset(self, bin_indices, layout, state, self._spin_pool)

    def find_best_split(
        self,
        histogram: Array,
        layout: HistogramLayout,
        criterion: SplitCriterion,
        constraints: Constraints | None = None,
    ) -> SplitInfo:
        histograms = np.asarray(histogram)
        thread_slots = self._spin_pool.start_workers(histograms.size)
        return split.find_best_split(thread_slots, histograms, layout, criterion, constraints)

    def compute_medians(self, values: Array, trees: Trees, stage_count: int) -> np.ndarray:
        return medians.compute_medians(
            self.thread_pool, np.asarray(values), trees.value, trees.weight, stage_count
        )

    def sum_trees(
        self, X: Array, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None = None
    ) -> np.ndarray:
        return predict.sum_trees(self.thread_pool, np.asarray(X), trees, tree_bounds, row_bounds)
