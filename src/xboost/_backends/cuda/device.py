"""Find a CUDA device, compile kernels for it, and check them before their first use."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cache

from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.cuda.backend import CudaBackend
from xboost._backends.cuda.launcher import Launcher
from xboost._backends.cuda.parity_check import check_kernels, check_replay
from xboost._core.arrays import DeviceContext

_NO_DRIVER, _NO_DEVICE = (34, 35), 100  # CUDA's codes for a stub or an old driver, and for no device
_INSTALL = 'In a clone of xboost, run `pip install ".[cuda12]"` or `pip install ".[cuda13]"`'

#: By device and subject, why a check failed, or None if it passed.
_check_errors: dict[tuple[str, str], str | None] = {}


def get_current_device() -> DeviceContext:
    """CuPy's current device, or an error that says what is missing."""
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            f"backend='cupy' needs CuPy, which could not be imported ({error}). {_INSTALL}, "
            "after the CUDA version that nvidia-smi shows."
        ) from error
    try:
        status = 0 if cupy.cuda.runtime.getDeviceCount() else _NO_DEVICE
    except cupy.cuda.runtime.CUDARuntimeError as error:
        status = error.status
        if status not in (*_NO_DRIVER, _NO_DEVICE):
            raise RuntimeError(
                f"backend='cupy' could not start the NVIDIA driver ({error}). Check that nvidia-smi works."
            ) from error
    if status in _NO_DRIVER:
        raise RuntimeError(
            "backend='cupy' found CuPy, but no NVIDIA driver that is new enough for it. Install the driver, "
            f"or the CuPy that suits the one you have. {_INSTALL}."
        )
    if status == _NO_DEVICE:
        raise RuntimeError(
            "backend='cupy' found CuPy and a driver, but no CUDA device. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, or pass backend='numpy'."
        )
    import array_api_compat.cupy as xp

    return DeviceContext(xp, cupy.cuda.Device())


@cache
def has_device() -> bool:
    try:
        get_current_device()
    except Exception:
        return False
    return True


def create_launcher(device_context: DeviceContext) -> Launcher:
    from xboost._backends.cuda.compiler import CupyLauncher

    return CupyLauncher(device_context)


def create_checked_backend(
    device_context: DeviceContext, required: bool = False, threads: int = 1
) -> ArrayApiBackend:
    """The tuned kernels if they agree with the portable ones on this device, which must be current."""
    if not _run_check(device_context, "The tuned kernels", check_kernels, "portable kernels", required):
        return ArrayApiBackend(device_context)
    launcher = create_launcher(device_context)
    uses_graphs = _run_check(device_context, "Graph replays", check_replay, "eager rounds", required)
    return CudaBackend(launcher, uses_graphs, threads)


def _run_check(
    device_context: DeviceContext,
    subject: str,
    check: Callable[[Launcher], None],
    fallback: str,
    required: bool,
) -> bool:
    """Run `check` once for each device. A failure warns once, or raises each time if `required`."""
    key = str(device_context.device), subject
    if key not in _check_errors:
        try:
            check(create_launcher(device_context))
        except MemoryError:
            raise
        except Exception as error:
            message = (
                f"{subject} failed their check on {device_context.device} ({type(error).__name__}: {error})."
            )
            if required:
                raise RuntimeError(message) from error
            warnings.warn(f"{message} The slower {fallback} run there instead.", RuntimeWarning, 3)
            _check_errors[key] = message
        else:
            _check_errors[key] = None
    if required and _check_errors[key]:
        raise RuntimeError(_check_errors[key])
    return _check_errors[key] is None
