"""Sums in float64, in an order that depends only on the sizes and the device."""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.jit import BLOCK_SIZE, DeviceArray, get_model_index, jit, reduce_block
from xboost._backends.cuda.launcher import Launcher, divide_up

#: The nodes that one block sums. Each thread has an accumulator for each in shared memory.
_WINDOW_SIZE = 16


def _sum_tiles(sums: DeviceArray, values: DeviceArray, is_absolute: bool) -> None:
    """Sum `values` (n_tasks, n_values) into `sums` (n_tasks, n_tiles)."""
    thread, tile_count = int(jit.threadIdx.x), int(sums.shape[1])
    task, tile = int(jit.blockIdx.x) // tile_count, int(jit.blockIdx.x) % tile_count
    total = 0.0
    for index in range(tile * BLOCK_SIZE + thread, values.shape[1], tile_count * BLOCK_SIZE):
        total += abs(values[task, index]) if is_absolute else values[task, index]
    total = reduce_block(total, 1, False)
    if thread == 0:
        sums[task, tile] = total


def combine_tiles(launcher: Launcher, partial_sums: DeviceArray) -> DeviceArray:
    """The sum over the last axis of contiguous `partial_sums`."""
    shape, tile_count = partial_sums.shape[:-1], partial_sums.shape[-1]
    if tile_count == 1:
        return partial_sums.reshape(shape)
    sums = launcher.empty(shape)
    launcher.launch(_sum_tiles, sums.size, sums.reshape(-1, 1), partial_sums.reshape(-1, tile_count), False)
    return sums


def sum_magnitudes(launcher: Launcher, stats: DeviceArray) -> DeviceArray:
    """Each model's sum of the absolute values of `stats`: (n_models,)."""
    values = stats.reshape(len(stats), -1)
    partial_sums = launcher.empty((len(values), launcher.count_tiles(*values.shape)))
    launcher.launch(_sum_tiles, partial_sums.size, partial_sums, values, True)
    return combine_tiles(launcher, partial_sums)


def _sum_node_tiles(
    sums: DeviceArray, values: DeviceArray, node: DeviceArray, first_node: int, window_count: int
) -> None:
    """A block sums one tile of one output into a window of `sums` (..., n_tiles), a statistic to a thread."""
    accumulators = jit.shared_memory(np.float64, _WINDOW_SIZE * BLOCK_SIZE)
    thread, stat_count, tile_count = int(jit.threadIdx.x), int(sums.shape[3]), int(sums.shape[4])
    task, window = int(jit.blockIdx.x) // window_count, int(jit.blockIdx.x) % window_count
    task, tile = task // tile_count, task % tile_count
    model, output = task // sums.shape[2], task % sums.shape[2]
    stat, rows_per_block = thread % stat_count, BLOCK_SIZE // stat_count
    node_count = min(_WINDOW_SIZE, int(sums.shape[1]) - window * _WINDOW_SIZE)
    for index in range(node_count):
        accumulators[index * BLOCK_SIZE + thread] = 0.0
    for row in range(
        tile * rows_per_block + thread // stat_count, node.shape[1], tile_count * rows_per_block
    ):
        index = node[model, row] - first_node - window * _WINDOW_SIZE
        if index >= 0 and index < node_count:
            accumulators[index * BLOCK_SIZE + thread] += values[
                get_model_index(values, model), output, row, stat
            ]
    jit.syncthreads()
    # Each thread sums a strip of one node's accumulators, and the block then adds the strips.
    stride = _WINDOW_SIZE * stat_count
    index, total = thread % stride // stat_count, 0.0
    if index < node_count:
        for step in range(_WINDOW_SIZE):
            column = thread // stride * stride + (step + index) % _WINDOW_SIZE * stat_count + stat
            total += accumulators[index * BLOCK_SIZE + column]
    total = reduce_block(total, stride, False)
    if thread < stride and index < node_count:
        sums[model, window * _WINDOW_SIZE + index, output, stat, tile] = total


def sum_by_node(
    launcher: Launcher, values: DeviceArray, node: DeviceArray, first_node: int, node_count: int
) -> DeviceArray:
    """The sums (n_models, n_nodes, n_outputs, n_stats) of `values` (n_models, n_outputs, n_samples, n_stats).

    The nodes start at `first_node`, and n_stats is 1 or 2.
    """
    (model_count, row_count), (_, output_count, _, stat_count) = node.shape, values.shape
    window_count = divide_up(node_count, _WINDOW_SIZE)
    task_count = model_count * output_count * window_count
    tile_count = launcher.count_tiles(task_count, row_count)
    partial_sums = launcher.empty((model_count, node_count, output_count, stat_count, tile_count))
    launcher.launch(
        _sum_node_tiles, task_count * tile_count, partial_sums, values, node, first_node, window_count
    )
    return combine_tiles(launcher, partial_sums)
