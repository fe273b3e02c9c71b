"""Match values to the categories or group keys of training, regardless of type and spelling."""

from __future__ import annotations

import math
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xboost._data.scalars import convert_time_to_seconds, format_category, format_value, get_kind
from xboost._data.text_parsing import is_missing_marker, parse_iso_datetime, parse_number
from xboost._model.schema import TIME_KINDS

#: With this many non-missing rows, a column in which no value matches raises an error.
MIN_UNMATCHED_ROWS = 20

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class CategoryMatcher:
    """Finds the index of a value among `categories`. `input_name` names the values in errors.

    The result depends only on the value, never on the other rows. The lookup tables for inexact matches are
    built on the first value that needs them.
    """

    def __init__(self, categories: Sequence[Any], input_name: str) -> None:
        self.categories, self.input_name = categories, input_name
        self._indices = {category: index for index, category in enumerate(categories)}

    @cached_property
    def _indices_by_text(self) -> dict[Hashable, list[int]]:
        indices = defaultdict(list)
        for index, category in enumerate(self.categories):
            if not _is_number_or_time(category):
                indices[_normalize_text(str(category))].append(index)
        return indices

    @cached_property
    def _indices_by_value(self) -> dict[Hashable, list[int]]:
        indices = defaultdict(list)
        for index, category in enumerate(self.categories):
            if (value := _parse_value(category)) is not None:
                indices[_round_fraction(value)].append(index)
        return indices

    @cached_property
    def _has_typed_categories(self) -> bool:
        return any(map(_is_number_or_time, self.categories))

    def find_index(self, value: Any) -> int:
        """Return the index of the category that matches `value`, or -1 if it is missing or unseen."""
        if (index := self._indices.get(value)) is not None:
            return index
        if get_kind(value) == "missing":
            return -1
        is_typed = _is_number_or_time(value)
        # Text is never compared with text as a number: "250.1" and "250.10" are different codes.
        if is_typed or self._has_typed_categories:
            indices = self._find_by_value(_parse_value(value))
        else:
            indices = self._indices_by_text.get(_normalize_text(str(value)), [])
        if is_typed and len(indices) > 1:
            raise make_ambiguity_error(self.input_name, value, [self.categories[index] for index in indices])
        return indices[0] if len(indices) == 1 else -1

    def _find_by_value(self, value: Hashable) -> list[int]:
        key = _round_fraction(value)
        indices = self._indices_by_value.get(key, [])
        candidates = {index: _parse_value(self.categories[index]) for index in indices}
        # Fractions that differ match only if one is the other rounded to float32.
        return [index for index in indices if candidates[index] == value] or [
            index for index in indices if key in (value, candidates[index])
        ]


def _is_number_or_time(value: Any) -> bool:
    return get_kind(value) in ("number", *TIME_KINDS)


def _normalize_text(text: str) -> Hashable:
    """Return a key that ignores case, spacing, Unicode normal form and the format of an interval's edges."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if text.startswith(("(", "[")) and text.endswith((")", "]")):
        edges = [parse_number(edge) for edge in text[1:-1].split(",")]
        if len(edges) == 2 and None not in edges:
            return text[0], *map(_round_fraction, edges), text[-1]
    return text


def _parse_value(value: Any) -> Hashable:
    """Return an int or float for a number, ("datetime" or "duration", seconds) for a time, or None."""
    if isinstance(value, str):
        number = parse_number(value)
        value = parse_iso_datetime(value) if number is None else number
    kind = get_kind(value)
    if kind == "number":
        return int(value) if abs(value) != math.inf and value == int(value) else float(value)
    return (kind.removesuffix("_utc"), convert_time_to_seconds(value)) if kind in TIME_KINDS else None


def _round_fraction(value: Any) -> Any:
    """Round a float to float32. Integers stay exact, because adjacent identifiers must not match."""
    is_fraction = isinstance(value, float) and not value.is_integer() and abs(value) < _FLOAT32_MAX
    return float(np.float32(value)) if is_fraction else value


def is_present(value: Any) -> bool:
    """Whether `value` is neither missing nor text that marks a missing value."""
    return get_kind(value) != "missing" and not (isinstance(value, str) and is_missing_marker(value))


def make_ambiguity_error(input_name: str, value: Any, categories: Sequence[Any]) -> ValueError:
    return ValueError(
        f"The value {format_category(value)} in {input_name} matches several values from training: "
        f"{_format_examples(categories)}. Pass it with the type that it had in training, such as text."
    )


def make_mismatch_error(
    input_name: str, values: Sequence[Any], categories: Sequence[Any], advice: str
) -> ValueError:
    return ValueError(
        f"No value in {input_name} matches one from training: it has {_format_examples(values)}, but "
        f"training had {_format_examples(categories)}. Convert the values to those of training. {advice}"
    )


def _format_examples(values: Sequence[Any]) -> str:
    return ", ".join([*map(format_value, values[:3]), *["..."] * (len(values) > 3)])
