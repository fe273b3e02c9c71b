"""Infer the kind of each feature, and encode its values as numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from xboost._data.frame_matrices import MAX_EXACT_INTEGER, has_large_values
from xboost._data.frames import Column, make_complex_error, make_object_array, make_unsupported_error
from xboost._data.matching import (
    MIN_UNMATCHED_ROWS,
    CategoryMatcher,
    is_present,
    make_ambiguity_error,
    make_mismatch_error,
)
from xboost._data.scalars import (
    convert_time_to_seconds,
    convert_times_to_seconds,
    describe_kind,
    format_category,
    format_value,
    get_kind,
    make_number_array,
)
from xboost._data.text_parsing import infer_text_kind, is_missing_marker, parse_iso_datetime, parse_number
from xboost._model.schema import TIME_KINDS

#: With fewer training rows per category, a feature is an identifier, in which new values are normal.
_MIN_ROWS_PER_CATEGORY = 5
#: The fraction of distinct integers that float64 may merge. Nanosecond timestamps lose a few, harmlessly.
_MAX_MERGED_FRACTION = 0.1


def find_value_kinds(column: Column) -> dict[str, Any]:
    """Map each kind of non-missing value in `column` to an example."""
    values = column.values
    if values.dtype == object:
        examples = {get_kind(value): value for value in values[::-1]}
        examples.pop("missing", None)
        return examples
    if not values.size or (values[0] != values[0] and (values != values).all()):
        return {}
    example = values[0] if values[0] == values[0] else values[values == values][0]
    return {"datetime_utc" if column.is_utc else get_kind(example): example}


class FeatureEncoder:
    """Encodes the values of one feature as numbers.

    A value of `categories` becomes its index. They are sorted, unless the feature `is_ordinal`. If
    `requires_match`, a long column in which no value is a category is an error. `time_kind` is one of
    `TIME_KINDS` for dates and durations, and `name` identifies the column in error messages.
    """

    def __init__(
        self,
        name: str,
        time_kind: str | None = None,
        categories: np.ndarray | None = None,
        *,
        is_ordinal: bool = False,
        requires_match: bool = False,
    ) -> None:
        self.name, self.time_kind, self.categories = name, time_kind, categories
        self.is_ordinal, self.requires_match = is_ordinal, requires_match

    @cached_property
    def _matcher(self) -> CategoryMatcher:
        return CategoryMatcher([] if self.categories is None else self.categories.tolist(), self.name)

    def encode_value(self, value: Any) -> float:
        """Encode one value of any type."""
        if self.time_kind:
            value = self._convert_time(value)
        if self.categories is not None:
            return self._find_code(value)
        return value if type(value) in (float, int) else self._convert_number(value)

    def encode_column(self, column: Column) -> np.ndarray:
        """Encode `column` as real numbers of shape (n_samples,)."""
        values = column.values
        if values.dtype == object:
            encoded = np.fromiter(map(self.encode_value, values), np.float64, len(values))
        else:
            encoded = self._encode_typed(column)
        if self.requires_match and np.isnan(encoded).all():
            self._reject_unmatched(column)
        if column.codes is not None:
            encoded = column.expand_to_rows(encoded.astype(np.float64, copy=False), np.nan)
        return encoded

    def _reject_unmatched(self, column: Column) -> None:
        if count_present_rows(column) >= MIN_UNMATCHED_ROWS:
            examples = list(dict.fromkeys(column.values[_mark_present(column.values)]))
            advice = "If they are all new categories, replace them with missing values."
            raise make_mismatch_error(self.name, examples, self._matcher.categories, advice)

    def _encode_typed(self, column: Column) -> np.ndarray:
        values, categories = column.values, self.categories
        kinds = find_value_kinds(column)
        if not kinds or (categories is not None and not len(categories)):
            return np.full(len(values), np.nan)
        ((kind, example),) = kinds.items()
        is_text = categories is not None and categories.dtype == object
        if kind != (self.time_kind or "number") and not (is_text and kind in TIME_KINDS):
            raise self._make_kind_error(kind, example)
        values = convert_times_to_seconds(values) if self.time_kind else values
        if categories is None:
            return values
        if values.dtype.kind == "f" and categories.dtype.kind in "iu":
            return self._find_rounded_codes(values, categories)
        if self.is_ordinal or values.dtype != categories.dtype:
            distinct_values, inverse = np.unique(values, return_inverse=True)
            scalars = distinct_values if kind in TIME_KINDS else distinct_values.tolist()
            return np.fromiter(map(self._find_code, scalars), np.float64).take(inverse)
        codes = np.searchsorted(categories, values).clip(max=len(categories) - 1)
        codes = np.where(categories.take(codes) == values, codes, np.nan)
        if values.dtype.kind == "f" and (unmatched := np.isnan(codes) & (values == values)).any():
            distinct_values, inverse = np.unique(values[unmatched], return_inverse=True)
            codes[unmatched] = np.fromiter(map(self._find_code, distinct_values.tolist()), np.float64).take(
                inverse
            )
        return codes

    def _find_rounded_codes(self, values: np.ndarray, categories: np.ndarray) -> np.ndarray:
        """Look up floats among integer categories, which the floats' dtype may have rounded."""
        order = np.argsort(categories)
        rounded = categories[order].astype(np.promote_types(values.dtype, np.float32))
        merged = rounded[1:][np.diff(rounded) == 0]
        if len(merged) and len(ambiguous := np.intersect1d(values, merged)):
            raise make_ambiguity_error(
                self.name, ambiguous[0], list(categories[order[rounded == ambiguous[0]]])
            )
        indices = np.searchsorted(rounded, values).clip(max=len(rounded) - 1)
        return np.where(rounded.take(indices) == values, order.take(indices), np.nan)

    def _find_code(self, value: Any) -> float:
        is_large_float = isinstance(value, float) and abs(value) >= MAX_EXACT_INTEGER
        if is_large_float and self.categories is not None and self.categories.dtype.kind in "iu":
            return self._find_rounded_codes(np.array([value]), self.categories)[0]
        index = self._matcher.find_index(value)
        return math.nan if index < 0 else index

    def _convert_number(self, value: Any) -> float:
        kind = get_kind(value)
        if kind == "missing" or (kind == "text" and is_missing_marker(value)):
            return math.nan
        if kind == "number":
            return float(value)
        if kind == "text" and (number := parse_number(value)) is not None:
            return float(number)
        raise self._make_kind_error(kind, value)

    def _convert_time(self, value: Any) -> float:
        if isinstance(value, str):
            if is_missing_marker(value):
                return math.nan
            value = parse_iso_datetime(value) or value
        kind = get_kind(value)
        if kind not in ("missing", self.time_kind):
            raise self._make_kind_error(kind, value)
        return math.nan if kind == "missing" else convert_time_to_seconds(value)

    def _make_kind_error(self, kind: str, value: Any) -> Exception:
        if kind == "complex":
            return make_complex_error(self.name)
        if kind not in ("number", "text", *TIME_KINDS):
            return make_unsupported_error(self.name, value)
        is_text = self.categories is not None and self.categories.dtype == object
        expected = describe_kind(self.time_kind or ("text" if is_text else "number"))
        return ValueError(
            f"The model was fitted on {expected} in {self.name}, but got {describe_kind(kind)}: "
            f"{format_value(value)}. Convert the column to {expected}, with None for missing values."
        )


def fit_encoder(
    columns: Sequence[Column],
    names: Sequence[str],
    is_listed: bool,
    infer_categorical: bool,
    is_monotonic: bool = False,
) -> FeatureEncoder:
    """Fit the encoder of one feature to its `columns`, one per table, which `names` identify in errors.

    The feature is categorical if `is_listed`, or if `infer_categorical` and it has text or a category dtype.
    If it `is_monotonic` and has an ordered category dtype, it is ordinal instead.
    """
    is_categorical = is_listed or (infer_categorical and any(column.has_category_dtype for column in columns))
    kinds = [_infer_column_kind(column, name, is_categorical) for column, name in zip(columns, names)]
    if is_monotonic and (ordered_categories := _read_ordered_categories(columns, names)) is not None:
        return FeatureEncoder(names[0], None, ordered_categories, is_ordinal=True, requires_match=True)
    text_columns = [(column, name) for column, name, kind in zip(columns, names, kinds) if kind == "text"]
    if text_columns and is_categorical:
        kinds = ["text" if kind == "number" else kind for kind in kinds]
    elif text_columns:
        column_names = {
            text: name for column, name in text_columns for text in column.values if isinstance(text, str)
        }
        text_kind = infer_text_kind(column_names, "number" in kinds)
        kinds = [text_kind if kind == "text" else kind for kind in kinds]
    kind = _find_common_kind(kinds, names) or _get_dtype_time_kind(columns)
    if kind == "text" and not (is_categorical or infer_categorical):
        column, name = text_columns[0]
        example = next(iter(find_value_kinds(column).values()))
        raise ValueError(
            f"Found text, such as {format_value(example)}, in {name}, but "
            "categorical_features is None. Use categorical_features='from_dtype', or encode the column."
        )
    time_kind = kind if kind in TIME_KINDS else None
    # Text that is all missing here may be present at prediction, where it is then an unseen category.
    is_empty_text = (
        kind is None and infer_categorical and any(column.values.dtype == object for column in columns)
    )
    if not (is_categorical or kind == "text" or is_empty_text):
        for column, name in zip(columns, names):
            _reject_merged_integers(column, name)
        return FeatureEncoder(names[0], time_kind)
    categories = _collect_categories(
        [column for column, column_kind in zip(columns, kinds) if column_kind], kind
    )
    row_count = sum(map(count_present_rows, columns))
    requires_match = 1 < len(categories) <= row_count / _MIN_ROWS_PER_CATEGORY
    return FeatureEncoder(names[0], time_kind, categories, requires_match=requires_match)


def count_present_rows(column: Column) -> int:
    """Count the rows whose value is neither missing nor a marker such as "NA"."""
    if column.present_count is not None:
        return column.present_count
    return int(np.count_nonzero(column.expand_to_rows(_mark_present(column.values), False)))


def _mark_present(values: np.ndarray) -> np.ndarray:
    return np.fromiter(map(is_present, values), bool) if values.dtype == object else values == values


def find_merged_integers(values: np.ndarray) -> tuple[int, int] | None:
    """Return two integers that float64 merges, if it merges a large fraction of the distinct `values`."""
    if values.dtype == object:
        integers = {int(value) for value in values if isinstance(value, int | np.integer)}
        if max(map(abs, integers), default=0) <= MAX_EXACT_INTEGER:
            return None
        distinct_values = make_object_array(sorted(integers))
    elif values.dtype.kind in "iu" and has_large_values(values):
        distinct_values = np.unique(values)
    else:
        return None
    merged = np.flatnonzero(np.diff(distinct_values.astype(np.float64)) == 0)
    if len(merged) <= _MAX_MERGED_FRACTION * len(distinct_values):
        return None
    return int(distinct_values[merged[0]]), int(distinct_values[merged[0] + 1])


def _reject_merged_integers(column: Column, name: str) -> None:
    if pair := find_merged_integers(column.values):
        raise ValueError(
            f"Found integers in {name} that float64 cannot distinguish, such as {pair[0]} and {pair[1]}. If "
            "they are codes, use a category dtype or list the column in categorical_features. If they are "
            "quantities, subtract an offset."
        )


def _read_ordered_categories(columns: Sequence[Column], names: Sequence[str]) -> np.ndarray | None:
    """Return all categories of an ordered dtype, used or not, or None if they differ between tables."""
    categories = columns[0].ordered_categories
    if categories is None or not all(
        np.array_equal(np.asarray(column.ordered_categories), categories) for column in columns
    ):
        return None
    if categories.dtype.kind in "biuf":
        return categories
    if (
        _infer_column_kind(Column(categories, has_category_dtype=True), names[0], is_categorical=True)
        in TIME_KINDS
    ):
        return None
    return make_object_array(list(dict.fromkeys(map(format_category, categories))))


def _infer_column_kind(column: Column, name: str, is_categorical: bool) -> str | None:
    kinds = find_value_kinds(column)
    for kind, example in kinds.items():
        if kind == "complex":
            raise make_complex_error(name)
        if kind not in ("number", "text", *TIME_KINDS):
            if column.has_category_dtype and is_categorical:
                return "text"  # Such as the intervals of `pandas.cut`, which are matched as text.
            raise make_unsupported_error(name, example)
    if len(kinds) > 1:
        if is_categorical and "text" in kinds:
            return "text"
        description = " and ".join(
            f"{describe_kind(kind)} ({format_value(example)})" for kind, example in kinds.items()
        )
        raise TypeError(
            f"Found a mix of {description} in {name}. Convert it to one kind, with None for missing, or "
            "give it a category dtype."
        )
    return next(iter(kinds), None)


def _find_common_kind(kinds: Sequence[str | None], names: Sequence[str]) -> str | None:
    names_by_kind = {kind: name for kind, name in zip(reversed(kinds), reversed(names)) if kind}
    if len(names_by_kind) > 1:
        description = " but ".join(f"{describe_kind(kind)} in {name}" for kind, name in names_by_kind.items())
        raise TypeError(f"Found {description}. Convert the column to one kind in all tables.")
    return next(iter(names_by_kind), None)


def _get_dtype_time_kind(columns: Sequence[Column]) -> str | None:
    """Return the kind of time that the dtype implies, for a feature whose values are all missing."""
    for column in columns:
        if column.values.dtype.kind == "M":
            return "datetime_utc" if column.is_utc else "datetime"
        if column.values.dtype.kind == "m":
            return "duration"
    return None


def _collect_categories(columns: Sequence[Column], kind: str | None) -> np.ndarray:
    """Return the sorted distinct values, in a dtype that does not depend on the input's dtype."""
    if kind == "text" or not columns:
        return _format_categories(columns)
    if kind == "number":
        arrays = [
            make_number_array(_drop_missing(column.values))
            if column.values.dtype == object
            else column.values
            for column in columns
        ]
    else:
        arrays = [
            FeatureEncoder("", kind).encode_column(Column(column.values, is_utc=column.is_utc))
            for column in columns
        ]
    values = np.unique(np.concatenate(arrays))
    values = values[values == values]
    if values.dtype == bool:
        return values
    if values.dtype.kind == "f":
        values = values.astype(np.float64)
        is_rounded = kind == "number" and any(column.values.dtype.kind != "f" for column in columns)
        if is_rounded and has_large_values(values[np.isfinite(values)]):
            return _format_categories(columns)  # No NumPy dtype holds them all exactly.
    is_integer = (values == np.trunc(values)).all() and -(2**63) <= values[0].item() <= values[
        -1
    ].item() < 2**63
    return values.astype(np.int64) if is_integer else values


def _format_categories(columns: Sequence[Column]) -> np.ndarray:
    arrays = (
        column.values if column.values.dtype == object else np.unique(column.values) for column in columns
    )
    texts = {format_category(value) for values in arrays for value in _drop_missing(values)}
    # Blank text is an empty cell, so it is missing.
    return make_object_array(sorted(filter(str.strip, texts)))


def _drop_missing(values: np.ndarray) -> list[Any]:
    return [value for value in values if get_kind(value) != "missing"]
