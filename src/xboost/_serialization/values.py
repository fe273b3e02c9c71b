"""Encode Python values as JSON. A type that JSON lacks becomes an object whose only key is a type tag."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from xboost._core.arrays import to_host
from xboost._serialization.archive import ArrayStream, check_condition, is_raw_dtype
from xboost._serialization.codecs import CODECS, find_codec_name
from xboost._serialization.migration import get_unsaved_arguments

_JSON_TYPES = frozenset({str, bool, type(None)})


@dataclass(frozen=True, repr=False)
class Unsaved:
    """Placeholder for a parameter that `save` could not store, such as a callable scorer.

    `xboost.load` sets it as the value of that parameter. The loaded estimator predicts as before. A fit that
    uses the placeholder as a scorer or a cross-validation splitter raises `ValueError`, until the parameter
    is restored with `set_params`.

    Parameters
    ----------
    name : str
        Name of the parameter.
    was : str
        Description of the original value: its `__name__` or its `repr`, truncated to 80 characters.

    Examples
    --------
    >>> import xboost
    >>> xboost.Unsaved("scoring", "my_scorer")
    <not saved: my_scorer>
    """

    name: str
    was: str

    def __repr__(self) -> str:
        return f"<not saved: {self.was}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        """Raise an error that names the parameter to restore.

        Parameters
        ----------
        *args : tuple
            Ignored.
        **kwargs : dict
            Ignored.

        Raises
        ------
        ValueError
            Always.
        """
        raise ValueError(
            f"{self.name} was {self.was}, which a saved file cannot store. Restore it with set_params."
        )

    split = get_n_splits = __call__

    def __reduce__(self) -> tuple[Any, ...]:
        return Unsaved, (self.name, self.was)

    def __setstate__(self, v1_state: dict[str, Any]) -> None:
        Unsaved.__init__(self, *get_unsaved_arguments(v1_state))


class ValueEncoder:
    """Encodes values, and collects their arrays in the order in which the result references them."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        #: The parameters that could not be stored, by name.
        self.unsaved: dict[str, Unsaved] = {}

    def encode(self, value: Any, param_name: str | None = None) -> Any:
        """Return `value` as JSON data.

        `param_name` is None for fitted data, where an unsupported value is a `TypeError`. Inside `Parameters`
        it is the dotted name ("" at the top level), and an unsupported value becomes an `Unsaved`.
        """
        value_type = type(value)
        if value_type in _JSON_TYPES:
            return value
        if isinstance(value, Parameters):
            return self.encode(value.values, "")
        if isinstance(value, np.ndarray):
            return self._encode_array(value, param_name)
        if isinstance(value, np.generic) and not isinstance(value, str | bytes) and is_raw_dtype(value.dtype):
            return {"scalar": self._encode_array(np.asarray(value), param_name)}
        if isinstance(value, int):
            return int(value) if abs(value) < 2**63 else {"int": hex(value)}
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else {"float": str(float(value))}
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, Mapping):
            return self._encode_mapping(value, param_name)
        if isinstance(value, list | tuple | Set):
            items = [self.encode(item, param_name) for item in value]
            if isinstance(value, list):
                return items
            set_tag = "frozenset" if value_type is frozenset else "set"
            return {"tuple" if isinstance(value, tuple) else set_tag: items}
        if (name := find_codec_name(value)) is not None:
            return {name: self.encode(CODECS[name].get_arguments(value), param_name)}
        if hasattr(value_type, "__array__") and not isinstance(value, np.generic):
            return self._encode_array(np.asarray(to_host(value)), param_name)
        return self._encode_unsaved(value, param_name)

    def _encode_mapping(self, value: Mapping[Any, Any], param_name: str | None) -> Any:
        if not all(type(key) is str for key in value):
            return {"pairs": [self.encode(list(pair), param_name) for pair in value.items()]}
        prefix = f"{param_name}." if param_name else param_name
        return {
            "dict": {
                key: self.encode(item, None if prefix is None else prefix + key)
                for key, item in value.items()
            }
        }

    def _encode_array(self, array: np.ndarray, param_name: str | None) -> Any:
        if isinstance(array, np.ma.MaskedArray):
            return {"masked": self.encode([array.data, np.ma.getmaskarray(array)], param_name)}
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist(), param_name)]}
        if not is_raw_dtype(array.dtype):
            return self._encode_unsaved(array, param_name)
        self.arrays.append(array)
        return {"array": [array.dtype.str, list(array.shape)]}

    def _encode_unsaved(self, value: Any, param_name: str | None) -> Any:
        if param_name is None:
            raise TypeError(
                f"A label or key, {value!r:.60}, is of type {type(value).__name__}, which a saved file "
                "cannot store. Use strings, numbers or dates instead."
            )
        if not isinstance(value, Unsaved):
            value = Unsaved(param_name, f"{getattr(value, '__name__', None) or repr(value):.80}")
        self.unsaved[param_name] = value
        return {"unsaved": [value.name, value.was]}


@dataclass(frozen=True)
class Parameters:
    """Marks `values` as parameters, which may be replaced by `Unsaved`. It is decoded as `values` alone."""

    values: Any


def _build_object_array(shape: list[int], items: list[Any]) -> np.ndarray:
    check_condition(
        type(items) is list and type(shape) is list, "an object array's shape and items must be lists"
    )
    return np.fromiter(items, object, len(items)).reshape(shape)


def _build_dict(pairs: list[list[Any]]) -> dict[Any, Any]:
    check_condition(set(map(type, pairs)) <= {list}, "the pairs of a dict must be lists")
    return dict(pairs)


def _build_masked_array(data: np.ndarray, mask: np.ndarray) -> np.ndarray:
    is_valid = type(data) is type(mask) is np.ndarray and data.shape == mask.shape
    check_condition(is_valid, "a masked array's data and mask must be arrays of the same shape")
    return np.ma.masked_array(data, mask)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "scalar": lambda array: np.ndarray.reshape(array, ())[()],
    "int": lambda text: int(text, 16),
    "float": float,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "pairs": _build_dict,
    "masked": lambda arguments: _build_masked_array(*arguments),
    "objects": lambda arguments: _build_object_array(*arguments),
    "unsaved": lambda arguments: Unsaved(*map(str, arguments)),
}


def decode_value(node: Any, arrays: ArrayStream) -> Any:
    """Invert `ValueEncoder.encode`. Only the types in `_BUILDERS` and `CODECS` are constructed."""
    if type(node) is list:
        return [decode_value(item, arrays) for item in node]
    if type(node) is not dict:
        return node
    ((tag, body),) = node.items()
    if tag == "array":
        return arrays.read_array(*body)
    if tag == "dict":
        return {key: decode_value(item, arrays) for key, item in dict.items(body)}
    check_condition(tag in _BUILDERS or tag in CODECS, f"a value has the unknown type {tag!r:.40}")
    # A tagged body, such as a range, could expand to far more items than the file contains.
    check_condition(
        tag == "scalar" or type(body) is not dict, f"the body of a {tag} must not be a JSON object"
    )
    arguments = decode_value(body, arrays)
    return _BUILDERS[tag](arguments) if tag in _BUILDERS else CODECS[tag].build(*arguments)
