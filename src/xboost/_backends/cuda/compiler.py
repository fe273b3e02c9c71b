"""Compile kernels with CuPy, launch them, and capture CUDA graphs."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import cupy
from cupyx import jit
from cupyx.jit import _compile, _cuda_types

from xboost._backends.cuda.jit import DeviceArray, bind
from xboost._backends.cuda.launcher import KernelVariant, Launcher
from xboost._core.arrays import DeviceContext

# The translator keys device functions by their argument types, and its tuple type defines no hash.
_cuda_types.Tuple.__hash__ = lambda self: len(self.types)

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # CuPy calls its JIT experimental.
    _make_device_function = jit.rawkernel(mode="numpy", device=True)

#: What CuPy includes before a translated kernel, but not before a RawModule.
_HEADERS = "cupy/complex.cuh", "cupy/carray.cuh", "cupy/atomics.cuh", "math_constants.h"

#: Parsing CuPy's headers takes a second for each translation unit, several times as long as a kernel.
_MAX_UNITS = 4

#: By device and variant, the kernels of a translation unit and the variant's index among them.
_compiled: dict[tuple[int, KernelVariant], tuple[Future[list[Any]], int]] = {}


def translate_variants(variants: Sequence[KernelVariant]) -> tuple[str, tuple[str, ...], list[str]]:
    """One unit of CUDA C++ for `variants`, its compiler options, and the names of its kernels.

    This calls the translator behind `jit.rawkernel`, which itself can set neither launch bounds nor more
    than 48 KB of shared memory.
    """
    includes, bodies, names = dict.fromkeys(f"#include <{header}>" for header in _HEADERS), [], []
    for index, (kernel, signature, block_size, constants) in enumerate(variants):
        scope = {"jit": jit, "abs": cupy.abs, "round": cupy.rint, "BLOCK_SIZE": block_size, **dict(constants)}
        types = [
            _cuda_types.CArray(*entry, False) if entry[1:] else _cuda_types.Scalar(*entry)
            for entry in signature
        ]
        # The second bound leaves registers for 1,024 threads on a multiprocessor.
        attributes = ['extern "C"', "__global__", f"__launch_bounds__({block_size}, {1024 // block_size})"]
        result = _compile.transpile(
            bind(kernel, scope, _make_device_function), attributes, "numpy", types, _cuda_types.void
        )
        names.append(f"{result.func_name}_{index}")
        includes.update(
            dict.fromkeys(line for line in result.code.splitlines() if line.startswith("#include"))
        )
        body = result.code.replace(f" void {result.func_name}(", f" void {names[-1]}(")
        bodies.append(f"namespace variant{index} {{\n{body}\n}}")
    return "\n".join([*includes, *bodies]), result.options, names


def _compile_unit(device_id: int, variants: Sequence[KernelVariant]) -> list[Any]:
    code, options, names = translate_variants(variants)
    with cupy.cuda.Device(device_id):
        cupy.cuda.runtime.free(0)  # A new thread has no CUDA context until it calls the runtime.
        kernels = list(map(cupy.RawModule(code=code, options=options).get_function, names))
        for kernel in kernels:
            kernel.max_dynamic_shared_size_bytes = _get_device_limits(device_id)[1] - kernel.shared_size_bytes
    return kernels


@cache
def _get_device_limits(device_id: int) -> tuple[int, int]:
    """The multiprocessor count, and the shared memory that a block can opt in to."""
    attributes = cupy.cuda.Device(device_id).attributes
    return attributes["MultiProcessorCount"], attributes["MaxSharedMemoryPerBlockOptin"]


class CupyLauncher(Launcher):
    """Launches on the current stream of the device of `device_context`, which must be current."""

    def __init__(self, device_context: DeviceContext) -> None:
        super().__init__(device_context, *_get_device_limits(device_context.device.id))

    def run_variant(self, variant: KernelVariant, block_count: int, args: tuple, shared_bytes: int) -> None:
        key = self.device_context.device.id, variant
        if key not in _compiled:
            self.precompile([variant])
        unit, index = _compiled[key]
        unit.result()[index]((block_count,), (variant.block_size,), args, shared_mem=shared_bytes)

    def precompile(self, variants: Sequence[KernelVariant]) -> None:
        device_id, pool = self.device_context.device.id, ThreadPoolExecutor(_MAX_UNITS, "xboost")
        variants = [variant for variant in variants if (device_id, variant) not in _compiled]
        for members in filter(None, (variants[start::_MAX_UNITS] for start in range(_MAX_UNITS))):
            unit = pool.submit(_compile_unit, device_id, members)
            _compiled.update({(device_id, variant): (unit, index) for index, variant in enumerate(members)})
        pool.shutdown(wait=False)

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        return _Graph(function).replay

    def empty(self, shape: tuple[int, ...], dtype: Any = "float64") -> DeviceArray:
        return cupy.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any = "float64") -> DeviceArray:
        return cupy.zeros(shape, dtype)

    def synchronize(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def get_free_bytes(self) -> float:
        pool = cupy.get_default_memory_pool()
        free = self.device_context.device.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


class _Graph:
    """The device work of one call. Its temporaries have their own pool, since replays keep using them."""

    def __init__(self, function: Callable[[], None]) -> None:
        replay_stream, allocator = cupy.cuda.get_current_stream(), cupy.cuda.get_allocator()

        def allocate(size: int) -> Any:
            with replay_stream:  # A pool reuses memory only on the stream that allocated it.
                return allocator(size)

        self._pool = cupy.cuda.MemoryPool(allocate)
        with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(self._pool.malloc):
            stream.begin_capture()
            try:
                function()
            finally:
                self._graph = stream.end_capture()

    def replay(self) -> None:
        self._graph.launch()
