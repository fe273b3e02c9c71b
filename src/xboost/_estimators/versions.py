"""Report the installed versions, for bug reports."""

from __future__ import annotations

import platform
from importlib import metadata

from xboost._backends.dispatch import available_backends

_PACKAGES = ("xboost", "numpy", "scipy", "scikit-learn", "numba", "array-api-compat", "narwhals")


def show_versions() -> None:
    """Print the versions of Python, xboost and its dependencies, for a bug report.

    The output also lists the available backends, and describes the GPU or the reason why none is usable.

    Examples
    --------
    >>> import xboost
    >>> xboost.show_versions()  # doctest: +ELLIPSIS, +NORMALIZE_WHITESPACE
    python: 3...
    backends: numpy...
    """
    entries = {"python": platform.python_version(), "platform": platform.platform()}
    entries |= {name: _get_version(name) for name in _PACKAGES}
    entries |= {"backends": ", ".join(available_backends()), "gpu": _describe_gpu()}
    for name, value in entries.items():
        print(f"{name:>16}: {value}")


def _get_version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _describe_gpu() -> str:
    from xboost._backends.cuda.device import get_current_device

    try:
        device = get_current_device().device
    except (ImportError, RuntimeError) as error:
        return f"none. {error}"
    import cupy

    runtime = cupy.cuda.runtime
    return (
        f"{runtime.getDeviceProperties(device.id)['name'].decode()}, {device.mem_info[1] / 2**30:.0f} GiB, "
        f"CuPy {cupy.__version__}, CUDA {runtime.runtimeGetVersion()}, driver {runtime.driverGetVersion()}"
    )
