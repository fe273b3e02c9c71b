"""Histograms in global memory, summed in fixed point by many blocks and then converted to float64.

The fixed-point `totals` are (n_models, n_slots, n_outputs, STAT_COUNT, n_entries). Entries are ordered by
group, bin and feature, so that a block adds to consecutive addresses; those of wide features come last.
"""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.accumulation import (
    GROUP_SHIFT,
    STAT_COUNT,
    PackedBins,
    accumulate_rows,
    get_fixed_point_scale,
    load_sum,
)
from xboost._backends.cuda.compaction import list_rows
from xboost._backends.cuda.jit import (
    BLOCK_SIZE,
    DeviceArray,
    get_model_index,
    get_node_entry,
    get_thread_index,
    jit,
)
from xboost._backends.cuda.launcher import Launcher, divide_up
from xboost._backends.protocols import HistogramLayout
from xboost._core.trees import concat_ranges


def _sum_in_shared_memory(
    totals: DeviceArray, packed: DeviceArray, stats: DeviceArray, magnitude: DeviceArray,
    row_list: DeviceArray, bounds: DeviceArray, tile_count: int, row_count: int, output_count: int,
    group_count: int, bin_count: int,
) -> None:  # fmt: skip
    """A block sums an equal part of a model's rows, one slot at a time, for one output and group."""
    words = jit.shared_memory(np.uint32, None)
    task, group = int(jit.blockIdx.x) // group_count, int(jit.blockIdx.x) % group_count
    task, output = task // output_count, task % output_count
    model, tile = task // tile_count, task % tile_count
    geometry = row_count, output_count, group_count, bin_count
    plane_size, scale = bin_count << GROUP_SHIFT, get_fixed_point_scale(magnitude[model])
    listed_count = bounds[get_model_index(bounds, model), bounds.shape[1] - 1, 1]
    tile_start, tile_stop = listed_count * tile // tile_count, listed_count * (tile + 1) // tile_count
    for slot in range(bounds.shape[1]):
        start = max(tile_start, bounds[get_model_index(bounds, model), slot, 0])
        stop = min(tile_stop, bounds[get_model_index(bounds, model), slot, 1])
        if start < stop:
            accumulate_rows(
                words, (packed, stats, row_list), geometry, (model, output, group, start, stop), scale
            )
            for stat in range(STAT_COUNT):
                for index in range(int(jit.threadIdx.x), plane_size, BLOCK_SIZE):
                    total = load_sum(words, index >> GROUP_SHIFT, stat, index & ((1 << GROUP_SHIFT) - 1))
                    if total != 0:
                        target = model, slot, output, stat, group * plane_size + index
                        jit.atomic_add(totals, target, np.uint64(total))
            jit.syncthreads()


def _sum_in_global_memory(
    totals: DeviceArray, bin_indices: DeviceArray, stats: DeviceArray, magnitude: DeviceArray,
    features: DeviceArray, offsets: DeviceArray, entry_of_bin: DeviceArray, node: DeviceArray,
    slot: DeviceArray, first_node: int,
) -> None:  # fmt: skip
    """A thread adds one row of one output to the bins of `features`. An empty `slot` selects every row."""
    task, row = get_thread_index() // stats.shape[2], get_thread_index() % stats.shape[2]
    model, output = task // stats.shape[1], task % stats.shape[1]
    if model >= len(stats):
        return
    row_slot = get_node_entry(slot, model, node[model, row] - first_node) if len(slot) > 0 else 0
    for stat in range(STAT_COUNT):
        value = stats[model, output, row, stat]
        if STAT_COUNT == 1:
            value = stats[model, output, row, 1] - value
        fixed = np.int64(round(value * get_fixed_point_scale(magnitude[model])))
        if row_slot >= 0 and fixed != 0:
            for index in range(len(features)):
                feature = features[index]
                entry = entry_of_bin[
                    offsets[feature] + bin_indices[get_model_index(bin_indices, model), feature, row]
                ]
                jit.atomic_add(totals, (model, row_slot, output, stat, entry), np.uint64(fixed))


def _convert_totals(
    sums: DeviceArray, totals: DeviceArray, magnitude: DeviceArray, entry_of_bin: DeviceArray
) -> None:
    """Both have (n_models, n_slots * n_outputs) first. A single statistic becomes the second."""
    task, bin_index = get_thread_index() // sums.shape[2], get_thread_index() % sums.shape[2]
    model, plane = task // sums.shape[1], task % sums.shape[1]
    if model < len(sums):
        scale, entry = get_fixed_point_scale(magnitude[model]), entry_of_bin[bin_index]
        first = np.int64(totals[model, plane, 0, entry]) / scale
        second = np.int64(totals[model, plane, totals.shape[2] - 1, entry]) / scale
        sums[model, plane, bin_index, 0] = first if totals.shape[2] == 2 else 0.0
        sums[model, plane, bin_index, 1] = second


class HistogramBuilder:
    """Sums statistics by the bins of `bin_indices` (n_models, n_features, n_samples)."""

    def __init__(self, launcher: Launcher, bin_indices: DeviceArray, layout: HistogramLayout) -> None:
        self.launcher, self.bin_indices, self.layout = launcher, bin_indices, layout
        self.packed = packed = PackedBins(launcher, bin_indices, layout)
        widths, plane_size = np.diff(layout.offsets), packed.bin_count * packed.group_size
        feature = np.repeat(np.arange(len(widths)), widths)
        group, lane = np.divmod(feature, packed.group_size)
        entry_of_bin = group * plane_size + concat_ranges(0 * widths, widths) * packed.group_size + lane
        is_wide, first_wide = packed.is_wide[feature], packed.group_count * plane_size
        self._entry_count = first_wide + int(is_wide.sum())
        entry_of_bin[is_wide] = np.arange(first_wide, self._entry_count)
        tables = (
            entry_of_bin,
            np.arange(len(widths)),
            np.flatnonzero(packed.is_wide),
            np.array([[[0, bin_indices.shape[2]]]]),
        )
        self._entry_of_bin, self._features, self._wide_features, self._root_bounds = map(
            launcher.device_context.to_device, tables
        )

    def build_root(self, stats: DeviceArray, magnitude: DeviceArray, stat_count: int = 2) -> DeviceArray:
        """`build_root_histogram` of `stats`, whose absolute values sum to at most `magnitude` (n_models,)."""
        no_node, no_slot = (self.launcher.empty((0, 0), dtype) for dtype in ("int32", "int64"))
        return self.build(stats, magnitude, no_node, 0, no_slot, 1, stat_count)

    def build(
        self,
        stats: DeviceArray,
        magnitude: DeviceArray,
        node: DeviceArray,
        first_node: int,
        slot: DeviceArray,
        slot_count: int,
        stat_count: int = 2,
    ) -> DeviceArray:
        """`build_node_histograms` of `stats`. A `stat_count` of 1 gives (0, second less first)."""
        launcher, packed, (model_count, output_count, row_count, _) = self.launcher, self.packed, stats.shape
        shape = model_count, slot_count, output_count
        totals = launcher.zeros((*shape, stat_count, self._entry_count), "uint64")
        # With many slots, a block would flush more words than it has rows.
        uses_shared_memory = packed.group_count > 0 and slot_count <= launcher.block_size
        if uses_shared_memory:
            row_list, bounds = (
                list_rows(launcher, node, first_node, slot, slot_count)
                if len(slot)
                else (node, self._root_bounds)
            )
            task_count = model_count * output_count * packed.group_count
            tile_count = self._count_tiles(task_count, row_count)
            launcher.launch(
                _sum_in_shared_memory,
                task_count * tile_count,
                *(totals, packed.words, stats.ravel(), magnitude, row_list.ravel(), bounds, tile_count),
                *packed.get_geometry(output_count),
                block_size=launcher.large_block_size,
                HAS_ROW_LIST=len(slot) > 0,
                **packed.get_launch_options(stat_count),
            )
        if (features := self._wide_features if uses_shared_memory else self._features).shape[0]:
            args = (
                totals,
                self.bin_indices,
                stats,
                magnitude,
                features,
                packed.offsets,
                self._entry_of_bin,
                node,
                slot,
                first_node,
            )
            launcher.launch_threads(_sum_in_global_memory, stats.size // 2, *args, STAT_COUNT=stat_count)
        sums = launcher.empty((*shape, self.layout.bin_count, 2))
        planes = (array.reshape(model_count, -1, *array.shape[3:]) for array in (sums, totals))
        launcher.launch_threads(_convert_totals, sums.size // 2, *planes, magnitude, self._entry_of_bin)
        return sums

    def _count_tiles(self, task_count: int, row_count: int) -> int:
        """One block for each multiprocessor if that leaves few idle, or else several waves of blocks."""
        available = self.launcher.multiprocessor_count
        tile_count = (
            available // task_count if 8 * task_count <= available else divide_up(4 * available, task_count)
        )
        return max(1, min(tile_count, row_count // self.launcher.large_block_size))
