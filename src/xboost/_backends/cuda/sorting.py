"""A stable argsort that a CUDA graph can capture: a merge sort in which each key computes its own index."""

from __future__ import annotations

from xboost._backends.cuda.jit import DeviceArray, clip_stop, get_thread_index
from xboost._backends.cuda.launcher import Launcher

_FIRST_RUN_SIZE = 64


def _sort_runs(sorted_keys: DeviceArray, order: DeviceArray, keys: DeviceArray) -> None:
    """Sort each run of _FIRST_RUN_SIZE `keys` (n_segments, n_keys), by counting the keys that go first."""
    segment, index = get_thread_index() // keys.shape[1], get_thread_index() % keys.shape[1]
    if segment < len(keys):
        key, start = keys[segment, index], index - index % _FIRST_RUN_SIZE
        target = start
        for other in range(start, clip_stop(start + _FIRST_RUN_SIZE, keys.shape[1])):
            target += int(keys[segment, other] <= key if other < index else keys[segment, other] < key)
        sorted_keys[segment, target] = key
        order[segment, target] = index


def _merge_runs(
    merged_keys: DeviceArray, merged_order: DeviceArray, keys: DeviceArray, order: DeviceArray, run_size: int
) -> None:
    """Merge pairs of sorted runs. Among equal keys, those of the left run go first."""
    segment, index = get_thread_index() // keys.shape[1], get_thread_index() % keys.shape[1]
    if segment < len(keys):
        key, start = keys[segment, index], index - index % run_size
        other_start = start ^ run_size
        low, high = other_start, clip_stop(other_start + run_size, keys.shape[1])
        while low < high:
            middle = (low + high) >> 1
            if keys[segment, middle] <= key if other_start < start else keys[segment, middle] < key:
                low = middle + 1
            else:
                high = middle
        target = min(start, other_start) + index - start + low - other_start
        merged_keys[segment, target] = key
        merged_order[segment, target] = order[segment, index]


def argsort(launcher: Launcher, keys: DeviceArray) -> DeviceArray:
    """The stable argsort of `keys`, which have no NaN, along the last axis."""
    segments = keys.reshape(-1, keys.shape[-1])

    def allocate_result() -> tuple[DeviceArray, DeviceArray]:
        return launcher.empty(segments.shape, keys.dtype), launcher.empty(segments.shape, "int64")

    result, run_size = allocate_result(), _FIRST_RUN_SIZE
    launcher.launch_threads(_sort_runs, keys.size, *result, segments)
    while run_size < segments.shape[1]:
        runs, result = result, allocate_result()
        launcher.launch_threads(_merge_runs, keys.size, *result, *runs, run_size)
        run_size *= 2
    return result[1].reshape(keys.shape)
