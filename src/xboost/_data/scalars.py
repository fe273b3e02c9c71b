"""Classify scalar values, and convert them to numbers or text."""

from __future__ import annotations

import datetime as dt
import math
import numbers
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any

import numpy as np

_KIND_DESCRIPTIONS = {
    "number": "numbers",
    "datetime": "dates without a time zone",
    "datetime_utc": "dates with a time zone",
    "duration": "durations",
}
_KINDS_BY_TYPE: tuple[tuple[Any, str], ...] = (
    (str, "text"),
    (dt.timedelta | np.timedelta64, "duration"),  # Before numbers: NumPy counts it as an integer.
    (dt.date | np.datetime64, "datetime"),
    (numbers.Real | Decimal | np.bool_, "number"),
    (numbers.Complex, "complex"),
    (bytes, "bytes"),
)
_EPOCH = dt.datetime(1970, 1, 1)


@cache
def _get_type_kind(cls: type) -> str:
    if cls.__name__ in ("NoneType", "NAType", "NaTType"):
        return "missing"
    return next((kind for base, kind in _KINDS_BY_TYPE if issubclass(cls, base)), f"{cls.__name__} objects")


def get_kind(value: Any) -> str:
    """Return "missing", "number", "text", "complex", "bytes", one of `TIME_KINDS`, or "<type> objects"."""
    kind = _get_type_kind(type(value))  # type: ignore[arg-type]
    if kind == "missing" or value != value:
        return "missing"
    return "datetime_utc" if kind == "datetime" and getattr(value, "tzinfo", None) else kind


def describe_kind(kind: str) -> str:
    """Return the phrase that error messages use for `kind`."""
    return _KIND_DESCRIPTIONS.get(kind, kind)


def make_number_array(values: Iterable[Any]) -> np.ndarray:
    """Convert Python numbers to a boolean or integer array if all fit one, and to floats otherwise."""
    array = np.array(list(values))
    return array.astype(np.float64) if array.dtype == object else array


def convert_times_to_seconds(times: Any) -> Any:
    """Convert NumPy times to seconds. The fraction is computed separately, so all units round equally."""
    whole_seconds = times.astype(f"{times.dtype.kind}8[s]")
    return whole_seconds.astype(np.int64) + (times - whole_seconds) / np.timedelta64(1, "s")


def convert_time_to_seconds(time: Any) -> float:
    """Convert one date or duration to seconds, with the rounding of `convert_times_to_seconds`."""
    if isinstance(time, np.generic):
        return float(convert_times_to_seconds(time))
    if isinstance(time, dt.datetime):
        time = time - (_EPOCH.replace(tzinfo=dt.UTC) if time.tzinfo else _EPOCH)
    elif isinstance(time, dt.date):
        time = time - _EPOCH.date()
    nanoseconds = time.microseconds * 1000 + getattr(time, "nanoseconds", 0)
    return time.days * 86400 + time.seconds + nanoseconds / 1e9


def format_value(value: Any) -> str:
    """Format a value for an error message, with quotes around text."""
    return repr(str(value)) if isinstance(value, str) else str(value)


def format_category(value: Any) -> str:
    """Format a category. Integer-valued floats lose their fraction, so 1 and 1.0 are one category."""
    if isinstance(value, str):
        return str.__str__(value)
    is_integer = (
        isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value)
    )
    return str(int(value) if is_integer else value)
