"""How kernels are written, and the device functions that several of them call.

A kernel is a plain function in the subset of Python that `cupyx.jit` translates, so the same source can be
compiled or emulated. Integers and floats have 64 bits. Limits of the translation:

- `and` and `or` may evaluate both operands, and a variable keeps the type of its first value.
- Index every axis at once. A partial index asserts strides that an axis of length 1 need not have.
- Read `shape` one entry at a time. `min` and `max` do not accept its integer type: use `clip_stop`.
- No name may contain "in0" or "in1", which the translator replaces as text.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

import numpy as np

#: A CuPy array, or its stand-in inside a kernel or the emulator. None of them ships type information.
type DeviceArray = Any

#: An integer whose width a kernel sets, to save instructions in an inner loop.
type Integer = Any

#: Placeholders that `bind` replaces: `cupyx.jit`, and the threads of a block, a power of two.
jit: Any = None
BLOCK_SIZE = 0


def bind(function: Any, names: Mapping[str, Any], wrap_callee: Callable[[Any], Any]) -> Any:
    """A copy of `function` with `names` as globals. Each function that it calls is bound and wrapped once."""
    callees: dict[Any, Any] = {}

    def copy_function(original: Any) -> Any:
        scope = {**original.__globals__, **names}
        for name in original.__code__.co_names:
            if isinstance(callee := scope.get(name), FunctionType):
                if callee not in callees:
                    callees[callee] = wrap_callee(copy_function(callee))
                scope[name] = callees[callee]
        return FunctionType(original.__code__, scope, original.__name__)

    return copy_function(function)


def get_thread_index() -> int:
    """The index of the thread in the grid."""
    return int(jit.blockIdx.x) * BLOCK_SIZE + int(jit.threadIdx.x)


def clip_stop(stop: int, size: int) -> int:
    return stop if stop < size else size


def get_model_index(array: DeviceArray, model: int) -> int:
    """The index of `model` on the first axis of `array`, which has length 1 if the models share it."""
    return model if len(array) > 1 else 0


def get_node_entry(table: DeviceArray, model: int, index: int) -> int:
    """The entry of `table` (n_models, n_nodes) at `index`, or -1 if `index` is out of range."""
    entry = -1
    if index >= 0 and index < table.shape[1]:
        entry = table[get_model_index(table, model), index]
    return entry


def find_lower_bound(values: DeviceArray, low: int, high: int, search_key: float) -> int:
    """The first index in the sorted `values[low:high]` that is not below `search_key`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < search_key:
            low = middle + 1
        else:
            high = middle
    return low


def get_block_scratch() -> DeviceArray:
    """One float64 of shared memory for each thread. All threads of a block must call its users together."""
    return jit.shared_memory(np.float64, BLOCK_SIZE)


def _combine(value: float, other: float, is_maximum: bool) -> float:
    return (other if other > value else value) if is_maximum else value + other


def reduce_block(value: float, stride: int, is_maximum: bool) -> float:
    """The sum or maximum of `value` over the threads whose indices are equal modulo `stride`."""
    scratch = get_block_scratch()
    thread = int(jit.threadIdx.x)
    scratch[thread] = value
    jit.syncthreads()
    half = BLOCK_SIZE >> 1
    while half >= stride:
        if thread < half:
            value = _combine(value, scratch[thread + half], is_maximum)
            scratch[thread] = value
        jit.syncthreads()
        half = half >> 1
    value = scratch[thread & (stride - 1)]
    jit.syncthreads()
    return value


def scan_block(value: float, stride: int, is_maximum: bool) -> tuple[float, float]:
    """As `reduce_block`, but over the earlier threads and then over all."""
    scratch = get_block_scratch()
    thread = int(jit.threadIdx.x)
    scratch[thread] = value
    jit.syncthreads()
    distance = stride
    while distance < BLOCK_SIZE:
        if thread >= distance:
            value = _combine(value, scratch[thread - distance], is_maximum)
        jit.syncthreads()
        scratch[thread] = value
        jit.syncthreads()
        distance = distance << 1
    prefix = np.float64(-np.inf) if is_maximum else np.float64(0)
    if thread >= stride:
        prefix = scratch[thread - stride]
    total = scratch[BLOCK_SIZE - stride + (thread & (stride - 1))]
    jit.syncthreads()
    return prefix, total
