"""Match the columns of a table to those of training, or of another table, by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from xboost._data.frames import Frame
from xboost._data.scalars import format_category
from xboost._model.schema import Schema


def format_label(label: Any) -> str:
    """Format a column label as text, as CSV files, Polars and Arrow store it: 2023 becomes "2023"."""
    if type(label) is int:
        return str(label)
    return str(tuple(map(format_category, label))) if isinstance(label, tuple) else format_category(label)


def read_column_names(table: Any, input_name: str) -> Schema:
    """Return a schema with only the column count and the names or labels of an opened table."""
    column_count = table.shape[1]
    if not _has_labels(table):
        return Schema(column_count)
    labels = tuple(map(format_label, table.labels))
    if all(isinstance(label, str) for label in table.labels):
        _reject_duplicates(labels, input_name)
        return Schema(column_count, labels)
    # `pandas.concat` of unnamed frames repeats their default labels, which then identify nothing.
    return Schema(column_count, labels=labels if len(set(labels)) == column_count else None)


def match_columns(table: Any, schema: Schema, input_name: str, expected_by: str) -> list[int] | None:
    """Return the column index of each feature of `schema`, or None if the columns are in order."""
    expected, details = schema.names or schema.labels, ""
    if expected and _has_labels(table):
        if tuple(table.labels) == expected or (labels := tuple(map(format_label, table.labels))) == expected:
            return None
        indices = {label: index for index, label in enumerate(labels)}
        if indices.keys() == set(expected) and len(labels) == len(expected):
            return [indices[label] for label in expected]
        if not _is_positional(table.labels, labels, schema):
            _reject_duplicates(labels, input_name)
            details = (
                " The feature names should match those that were passed during fit.\n"
                + _format_bullet_list("Feature names unseen at fit time", indices.keys() - set(expected))
                + _format_bullet_list(
                    "Feature names seen at fit time, yet now missing", set(expected) - indices.keys()
                )
            )
    if (column_count := table.shape[1]) != schema.n_features:
        raise ValueError(
            f"{input_name} has {column_count} features, but {expected_by} is expecting "
            f"{schema.n_features} features as input.{details}"
        )
    if details:
        raise ValueError(f"{input_name} does not have the columns that {expected_by} is expecting.{details}")
    return None


def reject_unsplit_header(schema: Schema, input_name: str) -> None:
    """Raise if a table's only column holds whole lines of a file that was read with the wrong separator."""
    if schema.names and len(schema.names) == 1 and (separators := set(schema.names[0]) & set(";\t|")):
        raise ValueError(
            f"{input_name} has one text column, named {schema.names[0]!r:.80}. Read the file with the "
            f"separator {min(separators)!r}. If this is one feature, list it in categorical_features."
        )


def has_default_labels(labels: Sequence[Any]) -> bool:
    """Whether `labels` are 0, 1, 2 and so on, which pandas gives to the columns of an array."""
    return all(format_label(label) == str(index) for index, label in enumerate(labels))


def _has_labels(table: Any) -> bool:
    return isinstance(table, Frame) and not isinstance(table.labels, range)


def _is_positional(raw_labels: Sequence[Any], labels: Sequence[str], schema: Schema) -> bool:
    """Whether labels that differ from the schema's are placeholders, so columns match by position."""
    if schema.names:
        return not any(isinstance(label, str) for label in raw_labels) and set(labels).isdisjoint(
            schema.names
        )
    return has_default_labels(labels) or has_default_labels(schema.labels or ())


def _reject_duplicates(labels: Sequence[str], input_name: str) -> None:
    if len(set(labels)) < len(labels):
        duplicates = [label for label, count in Counter(labels).items() if count > 1]
        raise ValueError(
            f"{input_name} has more than one column named {duplicates}. Column names must be unique."
        )


def _format_bullet_list(heading: str, labels: Iterable[Any]) -> str:
    lines = sorted(f"- {label}\n" for label in labels)
    return f"{heading}:\n{''.join(lines[:20])}{'- ...' * (len(lines) > 20)}\n" if lines else ""
