"""Adapt the arrays and errors of other array libraries to what the backends support."""

from __future__ import annotations

import sys
from typing import Any

import array_api_compat as compat
from scipy import sparse

from xboost._core.arrays import HOST, DeviceContext, to_host


def to_supported_array(array: Any) -> Any:
    """Convert `array` to a form that the backends support. Any other input is returned unchanged.

    Training needs float64 and in-place updates, so an array is copied to the host if its device has no
    float64 (Apple's MPS), if it is immutable (JAX) or if its library cannot compute with its dtype. Floats
    of fewer than 32 bits become float32, which is exact. A sparse tensor becomes a SciPy matrix.
    """
    context = DeviceContext.from_array(array)
    if context == HOST or compat.is_cupy_array(array):
        return array
    xp, dtypes = context.xp, context.get_dtypes()
    if compat.is_torch_array(array):
        array = array.detach()
        if array.layout != sys.modules["torch"].strided:
            return _convert_sparse_tensor(array)
    if xp.isdtype(array.dtype, "real floating") and xp.finfo(array.dtype).bits < 32:
        array = xp.astype(array, xp.float32)
    is_supported = "float64" in dtypes and array.dtype in dtypes.values() and compat.is_writeable_array(array)
    return array if is_supported else to_host(array)


def _convert_sparse_tensor(tensor: Any) -> Any:
    if tensor.ndim != 2 or tensor.dense_dim():
        return to_supported_array(tensor.to_dense())
    tensor = tensor.cpu().to_sparse_coo().coalesce()
    values, indices = to_host(to_supported_array(tensor.values())), to_host(tensor.indices())
    return sparse.coo_array((values, tuple(indices)), shape=tuple(tensor.shape))


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is a failed allocation. PyTorch raises RuntimeError, not MemoryError."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(error, RuntimeError):
        # The CPU allocator's error has no dedicated exception class.
        return isinstance(error, torch.cuda.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)
    return isinstance(error, MemoryError)
