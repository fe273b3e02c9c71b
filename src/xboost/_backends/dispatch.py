"""Select the device and the backend for a fit or a prediction."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from typing import Any, cast

import array_api_compat as compat

from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._core.arrays import HOST, DeviceContext

BACKENDS = ("auto", "numpy", "cupy")
_NULL_CONTEXT = nullcontext()


def resolve_device(backend: str, X: Any) -> DeviceContext:
    """Return the device that the `backend` parameter selects for `X`, a result of `to_supported_array`."""
    if backend == "cupy" and not compat.is_cupy_array(X):
        from xboost._backends.cuda.device import get_current_device

        return get_current_device()
    return HOST if backend == "numpy" else DeviceContext.from_array(X)


def resolve_prediction_device(backend: str, X: Any) -> DeviceContext:
    """Like `resolve_device`, but "cupy" falls back to "auto" on a machine without a GPU."""
    if backend == "cupy" and not compat.is_cupy_array(X) and "cupy" not in available_backends():
        backend = "auto"
    return resolve_device(backend, X)


def available_backends() -> list[str]:
    """List the values of the `backend` parameter that work on this machine.

    Returns
    -------
    list of str
        ``["numpy", "cupy"]`` if CuPy is installed and finds a CUDA device, else ``["numpy"]``.
        The value ``"auto"`` always works and is not listed.

    Examples
    --------
    >>> import xboost
    >>> "numpy" in xboost.available_backends()
    True
    """
    from xboost._backends.cuda.device import has_device

    return ["numpy", "cupy"] if has_device() else ["numpy"]


def use_device(device_context: DeviceContext) -> AbstractContextManager[Any]:
    """Return a context manager that makes the device current for allocations and kernel launches."""
    return (
        device_context.device
        if device_context != HOST and compat.is_cupy_namespace(device_context.xp)
        else _NULL_CONTEXT
    )


def run_on_input_device[Function: Callable[..., Any]](function: Function) -> Function:
    """Decorate `function(self, X, ...)` to run on the device of `X`, or of `X[0]` for a list or tuple."""

    @wraps(function)
    def wrapper(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        with use_device(DeviceContext.from_array(X[0] if isinstance(X, list | tuple) and X else X)):
            return function(self, X, *args, **kwargs)

    return cast(Function, wrapper)


def iterate_on_device(device_context: DeviceContext, iterator: Iterator[Any]) -> Iterator[Any]:
    """Advance `iterator` on the given device, and restore the caller's device before each yield."""
    while True:
        with use_device(device_context):
            item = next(iterator, None)
        if item is None:
            return
        yield item


def select_backend(device_context: DeviceContext, thread_count: int = 1) -> ArrayApiBackend:
    """Create the fastest backend for a device. XBOOST_KERNELS="portable" forces the array API backend.

    XBOOST_KERNELS="tuned" makes a failed CUDA parity check an error instead of a fallback.

    The problem size is irrelevant: the Numba kernels are faster even for one row. Nothing depends on earlier
    calls either, so rounding is reproducible, and only the first call of a kernel loads or compiles it.
    """
    mode = os.environ.get("XBOOST_KERNELS")
    if mode == "portable":
        return ArrayApiBackend(device_context, thread_count)
    if device_context == HOST:
        return _load_host_backend()(device_context, thread_count)
    if compat.is_cupy_namespace(device_context.xp):
        from xboost._backends.cuda.device import create_checked_backend

        return create_checked_backend(device_context, required=mode == "tuned", threads=thread_count)
    return ArrayApiBackend(device_context)


@cache
def _load_host_backend() -> type[ArrayApiBackend]:
    """Import Numba on first use, which keeps it out of `import xboost`."""
    from xboost._backends.cpu.backend import JIT_ENABLED, CpuBackend

    return CpuBackend if JIT_ENABLED else ArrayApiBackend
