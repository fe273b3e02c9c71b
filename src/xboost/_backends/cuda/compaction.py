"""List each model's rows by histogram slot, so that no thread idles on the rows of other nodes."""

from __future__ import annotations

import numpy as np

from xboost._backends.cuda.jit import BLOCK_SIZE, DeviceArray, get_node_entry, jit, scan_block
from xboost._backends.cuda.launcher import Launcher


def _list_rows(
    row_list: DeviceArray,
    bounds: DeviceArray,
    counts: DeviceArray,
    node: DeviceArray,
    slot: DeviceArray,
    first_node: int,
    tile_count: int,
    phase: int,
) -> None:
    """Phase 0 counts each slot's rows. Phase 1 reserves a range in each slot for the block, and fills it.

    `counts` (2, n_models, n_slots) starts at zero. Integer sums ignore order, so a slot's rows may have any.
    """
    cursors = jit.shared_memory(np.int32, BLOCK_SIZE)
    thread, model = int(jit.threadIdx.x), int(jit.blockIdx.x) // tile_count
    first_row = int(jit.blockIdx.x) % tile_count * BLOCK_SIZE + thread
    cursors[thread] = 0
    jit.syncthreads()
    for row in range(first_row, node.shape[1], tile_count * BLOCK_SIZE):
        row_slot = get_node_entry(slot, model, node[model, row] - first_node)
        if row_slot >= 0:
            jit.atomic_add(cursors, row_slot, np.int32(1))
    jit.syncthreads()
    reserved, slot_size = 0, 0.0
    if thread < counts.shape[2]:
        reserved = int(jit.atomic_add(counts, (phase, model, thread), cursors[thread]))
        slot_size = float(counts[0, model, thread])
    if phase == 0:
        return
    slot_start, _ = scan_block(slot_size, 1, False)
    cursors[thread] = int(slot_start) + reserved
    if first_row < counts.shape[2]:
        bounds[model, thread, 0] = int(slot_start)
        bounds[model, thread, 1] = int(slot_start + slot_size)
    jit.syncthreads()
    for row in range(first_row, node.shape[1], tile_count * BLOCK_SIZE):
        row_slot = get_node_entry(slot, model, node[model, row] - first_node)
        if row_slot >= 0:
            row_list[model, jit.atomic_add(cursors, row_slot, np.int32(1))] = row


def list_rows(
    launcher: Launcher, node: DeviceArray, first_node: int, slot: DeviceArray, slot_count: int
) -> tuple[DeviceArray, DeviceArray]:
    """The rows (n_models, n_samples) in order of slot, and each slot's range (n_models, n_slots, 2) of them.

    The arguments are those of `build_node_histograms`. `slot_count` is at most `launcher.block_size`.
    """
    model_count, row_count = node.shape
    row_list, bounds = (
        launcher.empty(node.shape, "int32"),
        launcher.empty((model_count, slot_count, 2), "int64"),
    )
    counts = launcher.zeros((2, model_count, slot_count), "int32")
    tile_count = launcher.count_tiles(model_count, row_count)
    for phase in range(2):
        args = row_list, bounds, counts, node, slot, first_node, tile_count, phase
        launcher.launch(_list_rows, model_count * tile_count, *args)
    return row_list, bounds
