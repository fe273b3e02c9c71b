"""The disk cache of compiled kernels. No fault of the cache can fail a fit."""

from __future__ import annotations

import zlib
from contextlib import suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from numba.core.caching import FunctionCache


def hash_sources(directory: Traversable, checksum: int = 0) -> int:
    """The CRC-32 of all Python files under `directory`, which may be inside a zip file."""
    for entry in sorted(directory.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py") and entry.is_file():
            checksum = zlib.crc32(entry.read_bytes(), checksum)
        elif entry.name != "__pycache__" and entry.is_dir():
            checksum = hash_sources(entry, checksum)
    return checksum


#: Numba tracks only the file that defines a kernel, but compiles in functions and constants from others.
SOURCE_HASH = hash_sources(files("xboost"))


class KernelCache(FunctionCache):
    """Numba's cache, in which an unreadable entry is a miss and a failed write is skipped."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, target_context)
        except Exception:  # Unpickling a corrupt file can raise any exception.
            with suppress(OSError):
                self.flush()  # Numba reads the index before it saves, so a corrupt one must be replaced.
            return None
        # Numba writes the index before the data. After a failed write, it can name another overload's file.
        return compiled if compiled and compiled.signature.args == tuple(signature) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # A full disk, or a corrupt index that could not be replaced.
            super().save_overload(signature, compiled)
