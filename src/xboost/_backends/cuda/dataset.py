"""The binned dataset on the CUDA kernels, for dense bin indices."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from xboost._backends.array_api.dataset import BinnedDataset
from xboost._backends.cuda import partition, reduction, stumps
from xboost._backends.cuda.histogram import HistogramBuilder
from xboost._backends.cuda.jit import DeviceArray
from xboost._backends.cuda.launcher import Launcher
from xboost._backends.cuda.split import get_layout_arrays
from xboost._backends.protocols import BackendProtocol, HistogramLayout, RowState, SplitCriterion, SplitInfo
from xboost._core.arrays import to_host

#: One block searches a model of up to this many rows times feature groups sooner than several kernels start.
_MAX_SINGLE_BLOCK_ROWS = 6000


class CudaDataset(BinnedDataset):
    bin_indices: DeviceArray
    is_capturable = True

    def __init__(
        self,
        backend: BackendProtocol,
        launcher: Launcher,
        bin_indices: DeviceArray,
        layout: HistogramLayout,
        state: RowState,
    ) -> None:
        super().__init__(backend, bin_indices, layout, state)
        self.launcher = launcher
        self._builder = HistogramBuilder(self.launcher, bin_indices, layout)
        #: (n_models,) the sum of the summands' absolute values, or None if they have changed since.
        self._magnitude: DeviceArray | None = None
        #: The last split whose sums came from the present statistics of these rows.
        self._summed_split: SplitInfo | None = None

    def map(self, function: Callable[..., Any], *args: Any, combine: str = "sum") -> DeviceArray:
        self._magnitude = self._summed_split = None
        return super().map(function, *args)

    def build_root_histogram(self, counted: bool = False) -> DeviceArray:
        return self._builder.build_root(*self._get_summands(counted))

    def find_root_split(self, criterion: SplitCriterion) -> SplitInfo:
        launcher, packed, (stats, magnitude) = self.launcher, self._builder.packed, self._get_summands(False)
        (model_count, output_count, row_count, _), stat_count = stats.shape, 1 if criterion.is_signed else 2
        has_block_per_model = (
            3 * model_count >= launcher.multiprocessor_count
            or row_count * packed.group_count <= _MAX_SINGLE_BLOCK_ROWS
        )
        if output_count > 1 or packed.is_wide.any() or not has_block_per_model:
            sums = self._builder.build_root(stats, magnitude, stat_count)
            return self.recompute_stump_sums(self.backend.find_best_split(sums, self.layout, criterion))
        gain, split_indices = launcher.empty((model_count,)), launcher.empty((model_count, 3), "int64")
        sums = launcher.empty((model_count, 2, 1, 2, 1))
        launcher.launch(
            stumps.find_root_splits,
            model_count,
            *(gain, split_indices, sums, packed.words, stats, stats.ravel(), magnitude, self.bin_indices),
            *get_layout_arrays(launcher, self.layout),
            *(
                launcher.empty((0,), "int32"),
                self._get_subset(None),
                float(criterion.smoothing),
                float(criterion.tolerance),
            ),
            *packed.get_geometry(1),
            # With one statistic, two blocks share a multiprocessor, and one adds while the other waits.
            block_size=launcher.large_block_size * stat_count // 2,
            gain=criterion.gain,
            **packed.get_launch_options(stat_count),
        )
        self._summed_split = SplitInfo(
            gain[:, None], split_indices[:, None], sums.reshape(model_count, 1, 2, 1, 2)
        )
        return self._summed_split

    def recompute_stump_sums(self, split: SplitInfo) -> SplitInfo:
        if split is not self._summed_split:
            stats = self.state.stats
            (model_count, output_count, _, _), (task_count, tile_count) = stats.shape, self._count_tasks()
            partial_sums = self.launcher.empty((model_count, 2, output_count, 2, tile_count))
            args = partial_sums, stats, self.bin_indices, split.split_indices, self._get_subset(split.subset)
            self.launcher.launch(stumps.sum_leaf_tiles, task_count * tile_count, *args)
            self._summed_split = split._replace(
                child_sums=reduction.combine_tiles(self.launcher, partial_sums)[:, None]
            )
        return self._summed_split

    def build_node_histograms(
        self, base_node: int, slot: DeviceArray, slot_count: int, counted: bool = False
    ) -> DeviceArray:
        return self._builder.build(*self._get_summands(counted), self.state.node, base_node, slot, slot_count)

    def split_rows(self, split: SplitInfo) -> None:
        node = self.state.node = self._node
        tile_count = self.launcher.count_tiles(*node.shape)
        args = node, self.bin_indices, split.split_indices, self._get_subset(split.subset), tile_count
        self.launcher.launch(partition.split_rows, len(node) * tile_count, *args)

    def route_rows(
        self, base_node: int, child: DeviceArray, split: SplitInfo, first_node: int, node_count: int
    ) -> DeviceArray:
        launcher, weight = self.launcher, self.state.weight
        node = self.state.node = self._node
        summary, tile_count = launcher.empty((len(node), node_count, 5)), launcher.count_tiles(*node.shape)
        encoded = launcher.zeros((summary.size,), "int32")
        args = (
            encoded,
            node,
            self.bin_indices,
            weight,
            child,
            split.split_indices,
            self._get_subset(split.subset),
            base_node,
            first_node,
            node_count,
        )
        launcher.launch(partition.route_rows, len(node) * tile_count, *args, tile_count)
        node_weight = launcher.empty((0,))
        if not self._has_unit_weights:
            node_weight = reduction.sum_by_node(
                launcher, weight[:, None, :, None], node, first_node, node_count
            ).ravel()
        launcher.launch_threads(
            partition.decode_summary, len(node) * node_count, summary.reshape(-1, 5), encoded, node_weight
        )
        return summary

    def sum_by_node(self, node_count: int) -> DeviceArray:
        return reduction.sum_by_node(self.launcher, self.state.stats, self.state.node, 0, node_count)

    def update_weights(self, factors: DeviceArray) -> None:
        task_count, tile_count = self._count_tasks()
        args = self.state.stats, self.state.node, factors, tile_count
        self.launcher.launch(partition.scale_rows, task_count * tile_count, *args)
        self._magnitude = self._summed_split = None

    def update_stump_weights(self, split: SplitInfo, factors: DeviceArray) -> None:
        stats, sums, (task_count, tile_count) = (
            self.state.stats,
            self.recompute_stump_sums(split).child_sums[:, 0],
            self._count_tasks(),
        )
        self.total_weight = self.launcher.empty(stats.shape[:1])
        args = (
            self.total_weight,
            stats,
            self.bin_indices,
            split.split_indices,
            self._get_subset(split.subset),
            sums,
            factors,
            tile_count,
        )
        self.launcher.launch(stumps.update_weights, task_count * tile_count, *args)
        self._magnitude, self._summed_split = self._unit_magnitude, None

    def update_odds(self, factors: DeviceArray, formula: Callable[..., Any]) -> DeviceArray:
        self._magnitude = self._summed_split = None
        return super().update_odds(factors, formula)

    def _get_summands(self, counted: bool) -> tuple[DeviceArray, DeviceArray]:
        """What a histogram sums, and a bound (n_models,) on the sum of its absolute values."""
        summands = self.get_summands(counted)
        if counted:
            return summands, self._count_magnitude
        if self._magnitude is None:
            self._magnitude = reduction.sum_magnitudes(self.launcher, summands)
        return summands, self._magnitude

    def _count_tasks(self) -> tuple[int, int]:
        """The models times the outputs, and the tiles of each."""
        model_count, output_count, row_count, _ = self.state.stats.shape
        return model_count * output_count, self.launcher.count_tiles(model_count * output_count, row_count)

    def _get_subset(self, subset: DeviceArray | None) -> DeviceArray:
        return self.launcher.empty((0, 0, 0), "bool") if subset is None else subset

    @cached_property
    def _node(self) -> DeviceArray:
        return self.launcher.empty((self.state.stats.shape[0], self.bin_indices.shape[2]), "int32")

    @cached_property
    def _unit_magnitude(self) -> DeviceArray:
        return self.launcher.device_context.to_device(np.ones(self.state.stats.shape[0]))

    @cached_property
    def _count_magnitude(self) -> DeviceArray:
        """A power of two, so that counts stay exact."""
        return self.launcher.device_context.to_device(np.full(self.state.stats.shape[0], 2.0**31))

    @cached_property
    def _has_unit_weights(self) -> bool:
        """Whether every weight is 0 or 1. The first round reads this from the device."""
        weight = self.state.weight
        return not to_host(reduction.sum_magnitudes(self.launcher, weight * (1 - weight))).any()
