"""Map values to bin indices through a uniform lookup grid over each feature's range."""

from __future__ import annotations

import numpy as np

from xboost._backends.cpu.binning import FEATURES_PER_GROUP
from xboost._backends.cpu.histogram import get_model_slice
from xboost._backends.cpu.jit import as_kernel_input, jit_helper, jit_kernel
from xboost._backends.cpu.kernel_types import Buffers
from xboost._backends.protocols import BinTable
from xboost._core.constants import BIN_MAX_VALUE
from xboost._core.threads import ThreadPool

_MAX_GRID_CELLS = 4096
_ROWS_PER_TASK, _ROWS_PER_BATCH = 2**15, 512


@jit_helper
def _get_grid_cell(value: float, origin: float, density: float, cell_count: int) -> np.uint32:
    position = (value - origin) * density
    position = position if position > 0 else 0.0
    return np.uint32(np.int32(position if position < cell_count - 1 else cell_count - 1))


@jit_helper
def _fill_grid(grid: np.ndarray, grid_params: np.ndarray, upper_bounds: np.ndarray) -> None:
    """Set each cell of `grid` to the count of `upper_bounds` in preceding cells.

    `grid_params` receives the origin, the cells per unit and the first step of the binary search.
    """
    low, high, cell_count = 0, len(upper_bounds) - 1, len(grid)
    low += high > 0 and upper_bounds[0] == -np.inf
    high -= high > low
    density = cell_count / (upper_bounds[high] - upper_bounds[low]) if high > low else 0.0
    for cell in range(cell_count):
        grid[cell] = 0
    for upper_bound in upper_bounds:
        grid[_get_grid_cell(upper_bound, upper_bounds[low], density, cell_count)] += 1
    preceding_count, max_cell_count = 0, 0
    for cell in range(cell_count):
        max_cell_count = max(max_cell_count, grid[cell])
        grid[cell], preceding_count = preceding_count, preceding_count + grid[cell]
    step = 1
    while 2 * step <= max_cell_count:
        step *= 2
    grid_params[0], grid_params[1], grid_params[2] = upper_bounds[low], density, step


@jit_helper
def _map_column(
    bin_indices: np.ndarray,
    column: np.ndarray,
    upper_bounds: np.ndarray,
    grid: np.ndarray,
    grid_params: np.ndarray,
    matched: bool,
    buffers: Buffers,
) -> None:
    """Fill `bin_indices` in several short loops, which the compiler vectorizes or the CPU pipelines."""
    origin = grid_params[0]
    density = grid_params[1]
    step = np.uint32(grid_params[2])
    last_bin = np.uint32(len(upper_bounds) - 1)
    values, index = buffers[0][: len(bin_indices)], buffers[1][: len(bin_indices)]
    for row in range(len(values)):
        values[row] = column[row]
    for row in range(len(values)):
        index[row] = _get_grid_cell(values[row], origin, density, len(grid))
    for row in range(len(values)):
        index[row] = grid[index[row]]
    while step:
        for row in range(len(values)):
            index[row] += step * (upper_bounds[min(np.uint32(index[row] + step - 1), last_bin)] < values[row])
        step = np.uint32(step >> 1)
    for row in range(len(values)):
        bin_indices[row] = min(index[row], last_bin) + 1 if values[row] == values[row] else 0
    for row in range(len(values) if matched else 0):
        bin_indices[row] *= upper_bounds[min(index[row], last_bin)] == values[row]


@jit_kernel
def _map_tasks(
    low: int,
    high: int,
    bin_indices: np.ndarray,
    X: np.ndarray,
    bin_arrays: Buffers,
    matched: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, Buffers],
) -> None:
    (table, first, count), (grids, all_grid_params, buffers) = bin_arrays, scratch
    _, feature_count, row_count = bin_indices.shape
    group_count, range_count = -(-feature_count // FEATURES_PER_GROUP), -(-row_count // _ROWS_PER_TASK)
    for task in range(low, high):
        model = task // (group_count * range_count)
        first_feature = task // range_count % group_count * FEATURES_PER_GROUP
        first_row = task % range_count * _ROWS_PER_TASK
        for row in range(first_row, min(first_row + _ROWS_PER_TASK, row_count), _ROWS_PER_BATCH):
            for slot in range(min(FEATURES_PER_GROUP, feature_count - first_feature)):
                feature = first_feature + slot
                upper_bounds = table[
                    first[model, feature] : first[model, feature] + count[model, feature], BIN_MAX_VALUE
                ]
                target = bin_indices[model, feature, row : row + _ROWS_PER_BATCH]
                if len(upper_bounds) == 0:
                    for position in range(len(target)):
                        target[position] = 0
                    continue
                if row == first_row:
                    _fill_grid(grids[slot], all_grid_params[slot], upper_bounds)
                values = get_model_slice(X, model)[row : row + _ROWS_PER_BATCH, feature]
                _map_column(
                    target,
                    values,
                    upper_bounds,
                    grids[slot],
                    all_grid_params[slot],
                    matched[feature],
                    buffers,
                )


def map_to_bins(thread_pool: ThreadPool, X: np.ndarray, bins: BinTable, matched: np.ndarray) -> np.ndarray:
    """Numba implementation of `ArrayApiBackend.map_to_bins`."""
    (model_count, feature_count), row_count = bins.bin_counts.shape, X.shape[1]
    bin_indices = np.empty(
        (model_count, feature_count, row_count), np.min_scalar_type(int(bins.bin_counts.max()))
    )
    args = bin_indices, as_kernel_input(X), bins[:3], matched

    def run_tasks(low: int, high: int) -> None:
        grids = np.empty((FEATURES_PER_GROUP, min(_MAX_GRID_CELLS, 2 * row_count)), np.int32)
        buffers = np.empty(_ROWS_PER_BATCH), np.empty(_ROWS_PER_BATCH, np.uint32)
        _map_tasks(low, high, *args, (grids, np.empty((FEATURES_PER_GROUP, 3)), buffers))

    task_count = model_count * -(-feature_count // FEATURES_PER_GROUP) * -(-row_count // _ROWS_PER_TASK)
    thread_pool.parallel_for(run_tasks, task_count, 6.0 * bin_indices.size)
    return bin_indices
