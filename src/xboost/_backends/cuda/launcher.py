"""What the tuned kernels need of a device, and how work is distributed over its blocks.

Grids have one axis, whose limit of 2**31 blocks no array in memory can reach.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xboost._backends.cuda.jit import DeviceArray
from xboost._core.arrays import DeviceContext

#: Shared memory that a histogram kernel declares statically, besides one float64 for each thread.
_STATIC_SHARED_BYTES = 64

#: For each argument, a scalar's (dtype,), or an array's (dtype, ndim, whether it is a contiguous vector).
type Signature = tuple[tuple[Any, ...], ...]


class KernelVariant(NamedTuple):
    """A kernel with everything that is fixed at compile time."""

    kernel: Callable[..., None]
    signature: Signature
    block_size: int
    constants: tuple[tuple[str, Any], ...]


def _get_argument_type(argument: Any) -> tuple[Any, ...]:
    """An entry of a `Signature`. Arrays of several axes are indexed by strides, so any order is one type."""
    if isinstance(argument, int | float):
        return (np.dtype(type(argument)),)
    return argument.dtype, argument.ndim, argument.ndim == 1 and argument.flags.c_contiguous


def divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


class Launcher:
    """Starts kernels on the arrays of `device_context`, without waiting for them.

    This base class runs nothing: it lists the `variants` that a job needs, to compile them together.
    """

    #: Threads in a block of a kernel that streams over rows.
    block_size = 256
    #: Threads in a block of a kernel whose shared memory lets few blocks share a multiprocessor.
    large_block_size = 1024
    #: Columns of this many rows are sorted one at a time, as integers, for which CuPy has a radix sort.
    long_column_size = 2**17

    def __init__(
        self, device_context: DeviceContext, multiprocessor_count: int, max_shared_bytes: int
    ) -> None:
        self.device_context, self.multiprocessor_count = device_context, multiprocessor_count
        self.max_shared_bytes = max_shared_bytes
        self.variants: dict[KernelVariant, None] = {}
        #: The most shared memory that a histogram can take.
        self.histogram_bytes = max_shared_bytes - 8 * self.large_block_size - _STATIC_SHARED_BYTES

    def launch(
        self,
        kernel: Callable[..., None],
        block_count: int,
        *args: Any,
        block_size: int = 0,
        shared_bytes: int = 0,
        **constants: Any,
    ) -> None:
        """Run `kernel(*args)` on each thread. `constants` replace its globals at compile time.

        `block_size` defaults to `self.block_size`, and `shared_bytes` is the dynamic shared memory.
        """
        signature = tuple(map(_get_argument_type, args))
        variant = KernelVariant(kernel, signature, block_size or self.block_size, tuple(constants.items()))
        self.run_variant(variant, block_count, args, shared_bytes)

    def run_variant(self, variant: KernelVariant, block_count: int, args: tuple, shared_bytes: int) -> None:
        """Enqueue one launch, compiling `variant` if it is new."""
        self.variants[variant] = None

    def precompile(self, variants: Sequence[KernelVariant]) -> None:
        """Start compiling `variants` together, which is faster than one at a time."""

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        """Record the device work of `function` without running it, and return a function that replays it."""
        return function

    def synchronize(self) -> None:
        """Wait for the launched work."""

    def get_free_bytes(self) -> float:
        """The memory that new arrays can still take."""
        return 2.0**30

    def launch_threads(
        self, kernel: Callable[..., None], thread_count: int, *args: Any, **constants: Any
    ) -> None:
        """Run `kernel` on at least `thread_count` threads; it must ignore the others."""
        if thread_count:
            self.launch(kernel, divide_up(thread_count, self.block_size), *args, **constants)

    def count_tiles(self, task_count: int, row_count: int) -> int:
        """How many blocks share the rows of each task, so that `task_count` tasks fill the device.

        Tile i takes every group of `block_size` rows that is i modulo the tiles. The order of a sum
        therefore depends only on the sizes and the device.
        """
        tile_count = divide_up(8 * self.multiprocessor_count, task_count)
        return max(1, min(tile_count, row_count // (2 * self.block_size)))

    def empty(self, shape: tuple[int, ...], dtype: Any = "float64") -> DeviceArray:
        return self.zeros(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any = "float64") -> DeviceArray:
        return np.zeros(shape, dtype)
