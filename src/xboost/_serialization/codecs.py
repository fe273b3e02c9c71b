"""Codecs for the classes that a saved file supports. Each converts an instance to arguments and back."""

from __future__ import annotations

import datetime as dt
import inspect
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from operator import index
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from xboost._serialization.archive import check_condition


class TypeCodec(NamedTuple):
    library: str  #: the top-level package that defines the class
    get_arguments: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _make_attribute_getter(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _encode_timezone(value: Any) -> str | dt.timedelta | None:
    """Return the name of the time zone of `value`, or its UTC offset if it has no name."""
    return getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None) or value.utcoffset()


def _decode_timezone(zone: str | dt.timedelta | None) -> dt.tzinfo | None:
    return None if zone is None else ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone)


def _make_time_codec(cls: Any) -> TypeCodec:
    return TypeCodec(
        "datetime",
        lambda value: [value.replace(tzinfo=None).isoformat(), _encode_timezone(value), value.fold],
        lambda text, zone, fold: cls.fromisoformat(text).replace(tzinfo=_decode_timezone(zone), fold=fold),
    )


def _import_pandas_class(name: str) -> Any:
    try:
        return getattr(import_module("pandas"), name)
    except ImportError as error:
        raise ImportError(f"This model holds a pandas {name}. Install pandas to load it.") from error


def _build_timestamp(value: np.datetime64, zone: Any) -> Any:
    timestamp = _import_pandas_class("Timestamp")(value)
    return timestamp if zone is None else timestamp.tz_localize("UTC").tz_convert(_decode_timezone(zone))


_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _build_bit_generator(state: dict[str, Any]) -> np.random.BitGenerator:
    check_condition(
        state["bit_generator"] in _BIT_GENERATORS,
        f"a random generator has an unknown type; expected one of {_BIT_GENERATORS}",
    )
    # NumPy reads its buffers at these positions without checking them.
    is_in_bounds = 0 <= dict.get(state["state"], "pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    check_condition(is_in_bounds, "a random generator's position is outside its state")
    bit_generator = getattr(np.random, state["bit_generator"])(0)
    bit_generator.state = state
    return bit_generator


def _build_random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_build_bit_generator(state))
    generator.set_state(state)
    return generator


def _get_init_arguments(value: Any) -> list[Any]:
    """Return the constructor arguments of `value`. Repeated CV splitters store some in `cvargs`."""
    attributes = {**vars(value), **getattr(value, "cvargs", {})}
    return [{name: attributes[name] for name in inspect.signature(type(value)).parameters}]


def _make_sklearn_codec(module: str, name: str) -> TypeCodec:
    def build(arguments: dict[str, Any]) -> Any:
        cls = getattr(import_module(f"sklearn.{module}"), name)
        # Only PredefinedSplit converts an argument to an array, which for a `range` could be of any size.
        test_fold = dict.get(arguments, "test_fold", np.zeros(0))
        check_condition(getattr(test_fold, "ndim", 0) == 1, f"the test_fold of a {name} is not a 1-D array")
        # Parameters differ between scikit-learn releases. Drop unknown ones, so that the model still loads.
        accepted = inspect.signature(cls).parameters
        return cls(**{key: value for key, value in arguments.items() if key in accepted})

    return TypeCodec("sklearn", _get_init_arguments, build)


_TREE_CLASSES = ("DecisionTreeClassifier", "DecisionTreeRegressor")
_CV_SPLITTER_CLASSES = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)

#: Keyed by class name. The keys are part of the file format.
CODECS = {
    "range": TypeCodec("builtins", _make_attribute_getter("start", "stop", "step"), range),
    "date": TypeCodec("datetime", _make_attribute_getter("year", "month", "day"), dt.date),
    "datetime": _make_time_codec(dt.datetime),
    "time": _make_time_codec(dt.time),
    "timedelta": TypeCodec(
        "datetime", _make_attribute_getter("days", "seconds", "microseconds"), dt.timedelta
    ),
    "Decimal": TypeCodec("decimal", lambda value: [str(value)], Decimal),
    "Fraction": TypeCodec(
        "fractions",
        _make_attribute_getter("numerator", "denominator"),
        lambda numerator, denominator: Fraction(numerator, index(denominator)),
    ),
    "UUID": TypeCodec("uuid", _make_attribute_getter("hex"), lambda text: UUID(str(text))),
    "Timestamp": TypeCodec("pandas", lambda value: [value.asm8, _encode_timezone(value)], _build_timestamp),
    "Timedelta": TypeCodec(
        "pandas", _make_attribute_getter("asm8"), lambda duration: _import_pandas_class("Timedelta")(duration)
    ),
    "Interval": TypeCodec(
        "pandas",
        _make_attribute_getter("left", "right", "closed"),
        lambda *arguments: _import_pandas_class("Interval")(*arguments),
    ),
    "Period": TypeCodec(
        "pandas",
        _make_attribute_getter("ordinal", "freqstr"),
        lambda ordinal, frequency: _import_pandas_class("Period")(ordinal=ordinal, freq=frequency),
    ),
    "RandomState": TypeCodec("numpy", lambda value: [value.get_state(legacy=False)], _build_random_state),
    "Generator": TypeCodec(
        "numpy",
        lambda value: [value.bit_generator.state],
        lambda state: np.random.Generator(_build_bit_generator(state)),
    ),
    **{name: _make_sklearn_codec("tree", name) for name in _TREE_CLASSES},
    **{name: _make_sklearn_codec("model_selection", name) for name in _CV_SPLITTER_CLASSES},
}


def find_codec_name(value: Any) -> str | None:
    """Return the key of `value` in `CODECS`, or None. A subclass has no codec: its behavior may differ."""
    name, library = type(value).__name__, type(value).__module__.partition(".")[0]
    if name not in CODECS or CODECS[name].library != library:
        return None
    if library == "numpy" and CODECS[name].get_arguments(value)[0]["bit_generator"] not in _BIT_GENERATORS:
        return None
    return name
