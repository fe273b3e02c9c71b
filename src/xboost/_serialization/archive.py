"""The container of a saved model: a zip of one JSON document and the raw bytes of its arrays."""

from __future__ import annotations

import json
import math
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np

FORMAT_VERSION = 2
#: Limit on the unpacked size minus the file size. `write` does not compress, so its files are within it.
MAX_EXPANSION_BYTES = 64 * 2**20

_DOCUMENT_MEMBER, _ARRAYS_MEMBER = "xboost.json", "arrays.bin"
_ZIP_MAGIC, _FIRST_NAME_OFFSET = b"PK\x03\x04", 30
_ENCRYPTED_FLAG = 1
_CHUNK_BYTES = 2**22
_DTYPE_PATTERN = re.compile(r"[<>|]([biufSU][1-9][0-9]*|[Mm]8(\[\w+\])?)")
#: Errors that parsing raises on corrupt contents. An AttributeError or a plain RuntimeError indicates a bug
#: or a broken installation, and is not reported as a damaged file.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    LookupError,
    NotImplementedError,
    RecursionError,
    TypeError,
    ValueError,
)


class _UnsupportedFileError(Exception):
    """The file is truncated, foreign, too new or too large. The message is appended to its path."""


def check_condition(condition: object, message: str) -> None:
    """Raise `ValueError(message)` unless `condition` is true. `read` reports it as a damaged file."""
    if not condition:
        raise ValueError(message)


def is_raw_dtype(dtype: np.dtype) -> bool:
    """Return whether arrays of `dtype` are stored as raw bytes."""
    return bool(_DTYPE_PATTERN.fullmatch(dtype.str))


def _view_as_bytes(array: np.ndarray) -> np.ndarray:
    return array.ravel().view(np.uint8)


@contextmanager
def _open_atomic(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once it is completely written and synced."""
    name = os.fsdecode(path)
    target, mode = os.path.realpath(name) if os.path.islink(name) else name, None
    with suppress(FileNotFoundError):
        mode = os.stat(target).st_mode
    if mode is not None and not stat.S_ISREG(mode):
        error_class = IsADirectoryError if stat.S_ISDIR(mode) else OSError
        raise error_class(f"{name!r} exists and is not a regular file. Pass the path of a file.")
    temporary_path = os.path.join(os.path.dirname(target), f".xboost-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            if mode is not None:
                os.chmod(temporary_path, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary_path)
        if isinstance(error, OSError) and error.filename == temporary_path:
            raise OSError(error.errno, error.strerror, name) from None
        raise


def write_archive(path: str | os.PathLike[str], content: Any, arrays: Sequence[np.ndarray]) -> None:
    """Write the JSON `content` and the concatenated bytes of the `arrays` that it references."""
    document = {"format": "xboost", "version": FORMAT_VERSION, "content": content}
    # Escaping would join two lone surrogates into one character.
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass")
    member = zipfile.ZipInfo(_ARRAYS_MEMBER)
    member.file_size = sum(array.nbytes for array in arrays)
    with _open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_MEMBER), text)
        with archive.open(member, "w") as stream:
            for array in arrays:
                stream.write(_view_as_bytes(array).data)


class ArrayStream:
    """Reads a file's arrays in the order in which they were written."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self.remaining_bytes = stream, size

    def read_array(self, dtype_string: str, shape: list[int]) -> np.ndarray:
        """Read the next array, writable and C-contiguous. Check its size before allocating it."""
        check_condition(
            _DTYPE_PATTERN.fullmatch(dtype_string), f"an array has the unsupported dtype {dtype_string!r:.40}"
        )
        is_valid_shape = all(type(size) is int and size >= 0 for size in shape)
        check_condition(is_valid_shape, f"an array has the invalid shape {shape!r:.40}")
        dtype = np.dtype(dtype_string)
        self.remaining_bytes -= math.prod(shape) * dtype.itemsize
        check_condition(
            self.remaining_bytes >= 0, f"an array of shape {shape!r:.40} exceeds the size of {_ARRAYS_MEMBER}"
        )
        array = np.empty(shape, dtype)
        buffer = _view_as_bytes(array)
        for start in range(0, len(buffer), _CHUNK_BYTES):
            chunk = buffer[start : start + _CHUNK_BYTES].data
            chunk[:] = self._stream.read(len(chunk))
        if dtype.kind == "b":
            check_condition(buffer.max(initial=0) <= 1, "a boolean array has a byte other than 0 or 1")
        elif dtype.kind == "U":
            code_points = buffer.view(f"{dtype_string[0]}u4")
            check_condition(
                code_points.max(initial=0) <= sys.maxunicode, "a string array has an invalid code point"
            )
        return array


def read_archive[T](path: str | os.PathLike[str], build: Callable[[Any, ArrayStream, int], T]) -> T:
    """Return `build(content, arrays, version)` for the file at `path`. An invalid file is a `ValueError`."""
    with open(os.fspath(path), "rb") as file:
        try:
            with _open_zip(file) as archive:
                content, version = _read_document(archive)
                with archive.open(_ARRAYS_MEMBER) as stream:
                    arrays = ArrayStream(stream, archive.getinfo(_ARRAYS_MEMBER).file_size)
                    result = build(content, arrays, version)
            # zipfile verifies the checksum only after reading the last byte.
            check_condition(
                not arrays.remaining_bytes, f"{_ARRAYS_MEMBER} has {arrays.remaining_bytes} trailing bytes"
            )
            return result
        except _UnsupportedFileError as error:
            raise ValueError(f"{os.fsdecode(path)!r} {error}") from None
        except _CORRUPTION_ERRORS as error:
            message = str(error) if type(error) is ValueError else repr(error)
            raise ValueError(
                f"{os.fsdecode(path)!r} is damaged: {message:.300}. Copy it or save the model again."
            ) from error


def _make_foreign_file_error(description: str) -> _UnsupportedFileError:
    return _UnsupportedFileError(
        f"is not an xboost model file: it is {description}. Pass a file that `save` wrote."
    )


def _open_zip(file: IO[bytes]) -> zipfile.ZipFile:
    """Open `file`, and check from its central directory that it is an xboost file and safe to unpack."""
    header, size = file.read(_FIRST_NAME_OFFSET + len(_DOCUMENT_MEMBER)), file.seek(0, os.SEEK_END)
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, OSError):
        magic, first_name = header[:4], header[_FIRST_NAME_OFFSET:]
        if _ZIP_MAGIC.startswith(magic) and _DOCUMENT_MEMBER.encode().startswith(first_name):
            raise _UnsupportedFileError(
                f"is truncated: it ends after {size:,} bytes. Copy it or save the model again."
            ) from None
        is_pickle = header.startswith(b"\x80")
        description = "a pickle, which xboost never loads" if is_pickle else "of another format"
        raise _make_foreign_file_error(description) from None
    if _DOCUMENT_MEMBER not in archive.namelist():
        raise _make_foreign_file_error(f"a zip archive without {_DOCUMENT_MEMBER}")
    members = archive.infolist()
    if (unpacked_size := sum(member.file_size for member in members)) > size + MAX_EXPANSION_BYTES:
        raise _UnsupportedFileError(
            f"would unpack to {unpacked_size:,} bytes, over the limit of its file size plus "
            f"{MAX_EXPANSION_BYTES >> 20} MiB. If you trust it, repack the zip without compression."
        )
    for member in members:
        # For other compression methods, zipfile does not limit its output to the declared size.
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        check_condition(is_bounded, f"member {member.filename!r} is neither stored nor deflated")
        check_condition(not member.flag_bits & _ENCRYPTED_FLAG, f"member {member.filename!r} is encrypted")
        check_condition(
            0 <= member.header_offset < size, f"member {member.filename!r} starts outside the file"
        )
    return archive


def _read_document(archive: zipfile.ZipFile) -> tuple[Any, int]:
    with archive.open(_DOCUMENT_MEMBER) as stream:
        text = stream.read(archive.getinfo(_DOCUMENT_MEMBER).file_size)
    document = json.loads(text.decode("utf-8", "surrogatepass"))
    if not isinstance(document, dict) or document.get("format") != "xboost":
        raise _make_foreign_file_error(f"a zip archive with another program's {_DOCUMENT_MEMBER}")
    version = document["version"]
    check_condition(
        type(version) is int and version >= 1, f"its format version is {version!r:.40}, not an integer >= 1"
    )
    if version > FORMAT_VERSION:
        raise _UnsupportedFileError(
            f"is from a newer xboost: it has format version {version}, and this xboost reads up to "
            f"{FORMAT_VERSION}. Upgrade xboost."
        )
    return document["content"], version
