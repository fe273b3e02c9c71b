"""The array API implementation of `BackendProtocol`, and the base class of the compiled backends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Self

import numpy as np

from xboost._backends.array_api import binning, predict, split
from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.protocols import (
    BinTable,
    Constraints,
    HistogramLayout,
    RowState,
    SparseBinIndices,
    SplitCriterion,
    SplitInfo,
)
from xboost._core.arrays import HOST, DeviceContext
from xboost._core.threads import ThreadPool
from xboost._core.trees import Trees
from xboost._core.typing import Array


class ArrayApiBackend:
    """Implements `BackendProtocol` on any array library. Leaving the `with` block closes the thread pool."""

    bytes_per_element = 96.0
    chunk_multiple = 1

    def __init__(self, device_context: DeviceContext, thread_count: int = 1) -> None:
        self.device_context, self.thread_pool = device_context, ThreadPool(thread_count)
        self.is_asynchronous = device_context != HOST

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.thread_pool.close()

    def get_chunk_bytes(self) -> float:
        return 2.0**28

    def capture(self, function: Callable[[], None], /) -> Callable[[], None]:
        return function

    def synchronize(self) -> None:
        pass

    def find_bins(
        self, X: Array, weight: Array | None, max_distinct: int, quantiles: np.ndarray, /
    ) -> BinTable:
        return binning.find_bins(X, weight, max_distinct, quantiles)

    def map_to_bins(self, X: Array, bins: BinTable, is_categorical: np.ndarray, /) -> Array:
        return binning.map_to_bins(X, bins, is_categorical)

    def create_dataset(
        self, bin_indices: Array | SparseBinIndices, layout: HistogramLayout, state: RowState, /
    ) -> BinnedDataset:
        return BinnedDataset(self, bin_indices, layout, state)

    def find_best_split(
        self,
        histogram: Array,
        layout: HistogramLayout,
        criterion: SplitCriterion,
        constraints: Constraints | None = None,
        /,
    ) -> SplitInfo:
        return split.find_best_split(histogram, layout, criterion, constraints)

    def argsort(self, keys: Array, /) -> Array:
        return self.device_context.xp.argsort(keys, axis=-1, stable=True)

    def compute_medians(self, values: Array, trees: Trees, stage_count: int, /) -> Array:
        return predict.compute_medians(values, trees.weight, stage_count)

    def sum_trees(
        self, X: Array, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None = None, /
    ) -> Array:
        return predict.sum_trees(X, trees, tree_bounds, row_bounds)
