"""The backend protocol on CUDA."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.cuda import binning, predict, sorting, split
from xboost._backends.cuda.dataset import CudaDataset
from xboost._backends.cuda.jit import DeviceArray
from xboost._backends.cuda.launcher import Launcher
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


class CudaBackend(ArrayApiBackend):
    bytes_per_element = 0.0

    def __init__(self, launcher: Launcher, uses_graphs: bool = True, thread_count: int = 1) -> None:
        super().__init__(launcher.device_context, thread_count)
        self.launcher, self.uses_graphs, self.is_asynchronous = launcher, uses_graphs, True

    def get_chunk_bytes(self) -> float:
        # The bin table, the gains and a chunk's own copy of X take several times what is planned.
        return min(self.launcher.get_free_bytes() / 8, 2.0**33)

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        return self.launcher.capture(function) if self.uses_graphs else function

    def synchronize(self) -> None:
        self.launcher.synchronize()

    def find_bins(
        self, X: DeviceArray, weight: DeviceArray | None, max_exact: int, quantiles: np.ndarray
    ) -> BinTable:
        return binning.find_bins(self.launcher, X, weight, max_exact, quantiles)

    def map_to_bins(self, X: DeviceArray, bins: BinTable, is_categorical: np.ndarray) -> DeviceArray:
        return binning.map_to_bins(self.launcher, X, bins, is_categorical)

    def create_dataset(
        self, bin_indices: DeviceArray | SparseBinIndices, layout: HistogramLayout, state: RowState
    ) -> BinnedDataset:
        if isinstance(bin_indices, SparseBinIndices):
            return super().create_dataset(bin_indices, layout, state)
        return CudaDataset(self, self.launcher, bin_indices, layout, state)

    def find_best_split(
        self,
        sums: DeviceArray,
        layout: HistogramLayout,
        criterion: SplitCriterion,
        constraints: Constraints | None = None,
    ) -> SplitInfo:
        if constraints is not None:
            return super().find_best_split(sums, layout, criterion, constraints)
        return split.find_best_split(self.launcher, sums, layout, criterion)

    def argsort(self, keys: DeviceArray) -> DeviceArray:
        return sorting.argsort(self.launcher, keys)

    def sum_trees(
        self, X: DeviceArray, trees: Trees, first: np.ndarray, row_bounds: np.ndarray | None = None
    ) -> DeviceArray:
        return predict.sum_trees(self.launcher, X, trees, first, row_bounds)
