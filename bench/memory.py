"""Peak memory of a call beyond its input, measured in a subprocess. Needs Linux and glibc."""

import ctypes
import gc
import multiprocessing
import platform
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .suite import Settings

_PROCESS_DIRECTORY = Path("/proc/self")
_SLOW_IMPORTS = ["numba", "pandas", "sklearn.ensemble", "lightgbm", "xgboost", "catboost"]


def should_measure_memory(settings: Settings, even_if_quick: bool = False) -> bool:
    is_supported = (_PROCESS_DIRECTORY / "clear_refs").exists() and platform.libc_ver()[0] == "glibc"
    return is_supported and settings.measure_memory and (even_if_quick or not settings.quick)


def measure_peak_memory(run: Callable[[], Any], warm_up: Callable[[], Any]) -> int:
    """Return the bytes by which ``run`` increases resident memory, after ``warm_up`` has loaded its code.

    Both are pickled with their data. The process is forked from one that has only imported libraries.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(_measure_in_subprocess, run, warm_up).result()


def _measure_in_subprocess(run: Callable[[], Any], warm_up: Callable[[], Any]) -> int:
    warm_up()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # otherwise `run` could reuse freed pages that still count as resident
    (_PROCESS_DIRECTORY / "clear_refs").write_text("5")  # resets VmHWM, the peak resident size
    initial_bytes = _read_status_bytes("VmRSS")
    run()
    return max(_read_status_bytes("VmHWM") - initial_bytes, 0)


def _read_status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", (_PROCESS_DIRECTORY / "status").read_text())[0])
