"""Decorators that compile the kernels, and the arrays that kernels require."""

from __future__ import annotations

import contextlib
import math
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable

from xboost._backends.cpu.caching import SOURCE_HASH, KernelCache


def jit_kernel(function: Callable[..., Any], variant: bytes = b"") -> Any:
    """Compile a function that releases the GIL and allocates nothing, cached on disk where possible.

    Without Numba's runtime, array views have no atomic reference count for threads to contend on.
    `variant` distinguishes the cache entries of closures of one function.
    """
    function.__qualname__ += f"_{zlib.crc32(variant, SOURCE_HASH):x}"
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False)(function)
    with contextlib.suppress(RuntimeError, ValueError, OSError):  # Numba found no writable cache directory.
        compiled._cache = KernelCache(function)  # `enable_caching` does this with Numba's own class.
    return compiled


@cache
def specialize_kernel(make_kernel: Callable[..., Any], *formulas: Callable[..., Any]) -> Any:
    """Compile the kernel `make_kernel(*formulas)`, whose closure must contain only `formulas`."""
    bytecodes = [(formula.__code__.co_code, formula.__code__.co_consts) for formula in formulas]
    names = [formula.__name__ for formula in formulas]
    return jit_kernel(make_kernel(*map(register_formula, formulas)), repr((bytecodes, names)).encode())


#: Makes a plain Python function callable from kernels.
register_formula = cache(register_jitable(error_model="numpy", _nrt=False))


def allocate_aligned(*shape: int) -> np.ndarray:
    """Allocate an uninitialized float64 array that starts on a 64-byte cache line."""
    memory = np.empty(math.prod(shape) + 8)
    offset = -memory.ctypes.data // 8 % 8
    return memory[offset : offset + len(memory) - 8].reshape(shape)


def as_kernel_input(X: np.ndarray) -> np.ndarray:
    """Convert `X` to a dtype that Numba supports, as a read-only view so that one overload suffices."""
    if X.dtype == bool:
        X = X.view(np.uint8)
    elif not X.dtype.isnative or X.dtype.char in "eg":
        X = X.astype(np.float64)
    X = X.view()
    X.flags.writeable = False
    return X


def jit_inline(function: Callable[..., Any]) -> Any:
    """Compile a function that returns a view. Without its runtime, Numba requires inlining for that."""
    return numba.njit(inline="always")(function)


def jit_helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)
