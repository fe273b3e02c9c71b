"""A distributed dataset: each worker has a `BinnedDataset`, and the client combines their results."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.protocols import BackendProtocol, BinTable, HistogramLayout, RowState, SplitInfo
from xboost._boosting.binning import BinMapper
from xboost._core.arrays import DeviceContext, to_host
from xboost._core.constants import MIN_WEIGHT, NODE_MAX_BIN, NODE_MIN_BIN, NODE_MIN_NONMISSING_BIN
from xboost._core.typing import Array
from xboost._dask.actors import ActorGroup, WorkerActor


class DaskBinnedDataset(BinnedDataset):
    """The rows of one model. Calls without a result are queued, and sent with the next call that has one."""

    def __init__(
        self, backend: BackendProtocol, actors: ActorGroup, mapper: BinMapper, positive_counts: np.ndarray
    ) -> None:
        """`positive_counts` (n_partitions,) is each partition's number of rows with positive weight."""
        self.backend, self.layout, self._actors = backend, mapper.layout, actors
        self._root_histogram: np.ndarray | None = None
        self._void_functions: set[Callable[..., Any]] = set()
        self._needs_normalization = False
        actors.enqueue_call(
            _create_dataset,
            mapper.bins,
            mapper.is_categorical,
            self.layout.offsets,
            self.layout.sides,
            positive_counts,
        )

    def map(self, function: Callable[..., Any], /, *args: Any, combine: str = "sum") -> Any:
        if function in self._void_functions:
            return self._enqueue_update(_call_method, "map", function, *args)
        self._root_histogram = None
        results = self._actors.call_workers(_call_method, "map", function, *args)
        if results[0] is None:
            return self._void_functions.add(function)
        return reduce(np.add if combine == "sum" else np.maximum, results)

    def build_root_histogram(self, counted: bool = False) -> np.ndarray:
        if counted:
            return self._actors.sum_over_workers(_call_method, "build_root_histogram", True)
        if self._root_histogram is None:
            results = self._actors.call_workers(_build_scaled_histogram)
            histogram, total_scale = (reduce(np.add, parts) for parts in zip(*results))
            if self._needs_normalization:
                self._actors.enqueue_call(_normalize_scale, total_scale)
                histogram, self._needs_normalization = histogram / total_scale, False
            self._root_histogram = histogram
        return self._root_histogram

    def build_node_histograms(
        self, first_node: int, slots: Array, slot_count: int, /, counted: bool = False
    ) -> np.ndarray:
        return self._actors.sum_over_workers(
            _call_method, "build_node_histograms", first_node, slots, slot_count, counted
        )

    def split_rows(self, split: SplitInfo, /) -> None:
        self._actors.enqueue_call(_call_method, "split_rows", split)

    def route_rows(
        self, first_parent: int, left_children: Array, split: SplitInfo, first_child: int, child_count: int, /
    ) -> np.ndarray:
        args = first_parent, left_children, split, first_child, child_count
        summaries = np.stack(self._actors.call_workers(_call_method, "route_rows", *args))
        summary, min_columns = summaries.sum(axis=0), [NODE_MIN_NONMISSING_BIN, NODE_MIN_BIN]
        summary[..., min_columns] = summaries[..., min_columns].min(axis=0)
        summary[..., NODE_MAX_BIN] = summaries[..., NODE_MAX_BIN].max(axis=0)
        return summary

    def sum_by_node(self, node_count: int, /) -> np.ndarray:
        return self._actors.sum_over_workers(_call_method, "sum_by_node", node_count)

    def update_weights(self, factors: Array, /) -> None:
        self._enqueue_update(_call_method, "update_weights", factors)

    def update_stump_weights(self, split: SplitInfo, factors: Array, /) -> None:
        """Each worker normalizes only its rows, so `build_root_histogram`, which rescales, must be next."""
        self._enqueue_update(_update_stump_weights, split, factors)
        self._needs_normalization = True

    def update_odds(self, factors: Array, formula: Callable[..., Any], /) -> np.ndarray:
        self._root_histogram = None
        return self._actors.sum_over_workers(_call_method, "update_odds", factors, formula)

    def _enqueue_update(self, function: Callable[..., Any], *args: Any) -> None:
        self._root_histogram = None
        self._actors.enqueue_call(function, *args)


@dataclass
class _WorkerState:
    dataset: BinnedDataset
    #: The globally normalized statistics are those of `dataset` times this.
    scale: float = 1.0
    #: Whether any statistic is positive; None before the first stump.
    has_weight: bool | None = None


def _create_dataset(
    actor: WorkerActor,
    bins: BinTable,
    is_categorical: np.ndarray,
    offsets: np.ndarray,
    sides: np.ndarray,
    positive_counts: np.ndarray,
) -> None:
    context, backend = actor.device_context, actor.backend
    parts = [
        backend.map_to_bins(context.to_device(matrix)[None, ...], bins, is_categorical)
        for matrix in actor.matrices
    ]
    if not actor.keeps_matrices:
        actor.matrices = []
    # A row's random draw depends on its index in the whole table, so skip the rows of other workers.
    skipped = np.cumsum(positive_counts)[actor.partition_indices] - np.cumsum(
        positive_counts[actor.partition_indices]
    )
    row_offset = (
        context.to_device(np.repeat(skipped, actor.row_counts)) if np.ptp(skipped) else int(skipped[0])
    )
    state = RowState(context.to_device(actor.target[None]), context.to_device(actor.weight[None]), row_offset)
    actor.stage = _WorkerState(
        backend.create_dataset(context.xp.concat(parts, axis=2), HistogramLayout(offsets, sides), state)
    )


def _move_argument(value: Any, context: DeviceContext) -> Any:
    if isinstance(value, SplitInfo):
        return SplitInfo._make(_move_argument(field, context) for field in value)
    return context.to_device(value) if isinstance(value, np.ndarray) else value


def _call_method(actor: WorkerActor, method: str, *args: Any) -> np.ndarray | None:
    result = getattr(actor.stage.dataset, method)(
        *(_move_argument(arg, actor.device_context) for arg in args)
    )
    return None if result is None else to_host(result)


def _build_scaled_histogram(actor: WorkerActor) -> tuple[np.ndarray, float]:
    return to_host(actor.stage.dataset.build_root_histogram()) * actor.stage.scale, actor.stage.scale


def _update_stump_weights(actor: WorkerActor, split: SplitInfo, factors: np.ndarray) -> None:
    state = actor.stage
    if state.has_weight is None:
        state.has_weight = bool(actor.device_context.xp.any(state.dataset.state.stats > 0))
    if state.has_weight:
        _call_method(actor, "update_stump_weights", split, factors)
        state.scale = max(state.scale * float(to_host(state.dataset.total_weight)[0]), MIN_WEIGHT)
    else:
        state.scale = 0.0


def _normalize_scale(actor: WorkerActor, total_scale: float) -> None:
    actor.stage.scale /= total_scale
