"""Read the arguments of a batch. Each is shared by all models or has one entry per model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xboost._core.arrays import HOST, DeviceContext, get_namespace
from xboost._core.trees import compute_bounds
from xboost._core.typing import Array
from xboost._data.column_names import format_label, has_default_labels
from xboost._data.frames import open_frame
from xboost._data.targets import convert_to_array
from xboost._model.row_ranges import RowRanges


def make_row_ranges(row_counts: np.ndarray, order: np.ndarray | None = None) -> RowRanges:
    return RowRanges(compute_bounds(row_counts)[:-1], row_counts, order)


def _count_dimensions(argument: Any) -> int:
    """Count the dimensions of an array, a table or nested lists, following the first entries."""
    if isinstance(argument, list | tuple):
        return 1 + (_count_dimensions(argument[0]) if argument else 0)
    return len(argument.shape) if hasattr(argument, "shape") else int(hasattr(argument, "to_pylist"))


def is_list_of_arrays(argument: Any, entry_ndim: int) -> bool:
    """Whether `argument` is a list or tuple whose first entry has `entry_ndim` dimensions."""
    return isinstance(argument, list | tuple) and _count_dimensions(argument) == entry_ndim + 1


def flatten_tables(X: Any) -> tuple[Any, np.ndarray | None]:
    """Reshape (n_models, n_samples, n_features) to 2-D, and return it with the row count of each model.

    Any other `X` is returned unchanged, with None.
    """
    if getattr(X, "ndim", 2) != 3:
        return X, None
    model_count, row_count, feature_count = X.shape
    table = get_namespace(X).reshape(X, (model_count * row_count, feature_count))
    return table, np.full(model_count, row_count)


class ModelCounter:
    """Checks that all per-model arguments have the same number of entries, `count`."""

    def __init__(self) -> None:
        self.count, self.source = 1, ""

    def check_count(self, count: int, source: str) -> None:
        if count == 0:
            raise ValueError(f"{source} has no entries, so there is no model to fit.")
        if self.source and count != self.count:
            raise ValueError(f"{source} has entries for {count} models, but {self.source} has {self.count}.")
        self.count, self.source = count, self.source or source


class RawVectors(NamedTuple):
    """Unvalidated labels or weights, of shape (n_vectors, n_samples) or (n_samples,)."""

    values: Array
    #: Formats a flat index for error messages.
    describe_index: Callable[[int], str]


def get_column_labels(argument: Any) -> np.ndarray | None:
    """Return the column labels of a data frame, or None for any other object."""
    frame = open_frame(argument)
    return None if frame is None else np.fromiter(frame.labels, object)


def _match_model_columns(labels: Sequence[Any], keys: Sequence[Any], name: str) -> list[int] | None:
    """Return the column index for each of the models' `keys`, or None to match columns by position."""
    labels, keys = list(map(format_label, labels)), list(map(format_label, keys))
    if labels == keys or len(labels) != len(keys) or len(keys) == 1:
        return None
    indices = {label: index for index, label in enumerate(labels)}
    if len(indices) == len(keys) and indices.keys() == set(keys):
        return [indices[key] for key in keys]
    if has_default_labels(labels) or has_default_labels(keys):
        return None
    raise ValueError(
        f"{name} has the columns {labels!r:.200}, but the models are named {keys!r:.200}. Give the columns "
        f"these names, or pass {name}.to_numpy().T to match them by position."
    )


def align_vectors(
    argument: Any,
    name: str,
    row_count: int,
    row_counts: np.ndarray | None,
    counter: ModelCounter,
    keys: np.ndarray | None,
) -> RawVectors:
    """Align labels or weights with the `row_count` rows of the stacked tables.

    `row_counts` holds each model's number of rows, or is None if the models share all rows.
    The columns of a frame are matched by name to the models' `keys`, if there are any.
    """
    if is_list_of_arrays(argument, 1) and row_counts is not None:
        return _wrap_concatenated(_concatenate_vectors(argument, name, row_counts, counter), row_counts)
    if is_list_of_arrays(argument, 1) and len(argument) != row_count:
        argument = _concatenate_vectors(argument, name, np.full(len(argument), row_count), counter)
        argument = get_namespace(argument).reshape(argument, (-1, row_count))
    values = convert_to_array(argument, name)
    if (frame := open_frame(argument)) is not None:
        order = None if keys is None else _match_model_columns(frame.labels, list(keys), name)
        values = np.asarray(values).T[slice(None) if order is None else order]
    expected_length = row_count if row_counts is None else int(row_counts[0])
    is_ragged = row_counts is not None and np.ptp(row_counts) > 0
    if values.ndim > 2 or values.shape[-1] != expected_length or is_ragged:
        is_transposed = values.ndim == 2 and values.shape[0] == expected_length
        advice = f" The models go on the first axis: pass {name}.T." if is_transposed else ""
        expected = "tables of unequal length, which need a list" if is_ragged else f"{expected_length} rows"
        raise ValueError(f"{name} has shape {tuple(values.shape)}, but X has {expected}.{advice}")
    if values.ndim == 2:
        counter.check_count(values.shape[0], name)
    if row_counts is not None:
        xp = get_namespace(values)
        values = xp.broadcast_to(values, (len(row_counts), expected_length))
        return _wrap_concatenated(xp.reshape(values, (-1,)), row_counts)
    if values.ndim == 1:
        return RawVectors(values, lambda index: f"row {index}")
    return RawVectors(values, lambda index: f"row {index % row_count} of model {index // row_count}")


def _concatenate_vectors(argument: Any, name: str, row_counts: np.ndarray, counter: ModelCounter) -> Array:
    counter.check_count(len(argument), name)
    vectors = [
        convert_to_array(vector, f"{name}[{model_index}]") for model_index, vector in enumerate(argument)
    ]
    for model_index, (vector, row_count) in enumerate(zip(vectors, row_counts.tolist())):
        if tuple(vector.shape) != (row_count,):
            raise ValueError(
                f"{name} of model {model_index} has shape {tuple(vector.shape)}, "
                f"but its X has {row_count} rows."
            )
    device_context = DeviceContext.from_array(vectors[0])
    if device_context == HOST and len({vector.dtype.kind in "biuf" for vector in vectors}) > 1:
        # NumPy would convert the numbers to text.
        vectors = [np.asarray(vector).astype(object) for vector in vectors]
    return device_context.xp.concat([device_context.to_device(vector) for vector in vectors])


def _wrap_concatenated(values: Array, row_counts: np.ndarray) -> RawVectors:
    def describe_index(flat_index: int) -> str:
        bounds = compute_bounds(row_counts)
        model_index = np.searchsorted(bounds, flat_index, "right") - 1
        return f"row {flat_index - bounds[model_index]} of model {model_index}"

    return RawVectors(values, describe_index)


def make_model_counter(keys: np.ndarray | None, params: Any) -> ModelCounter:
    """Return a counter initialized from the group `keys` and `params` (None, a dict or a list)."""
    counter = ModelCounter()
    if keys is not None:
        counter.check_count(len(keys), "groups")
    if isinstance(params, list):
        counter.check_count(len(params), "params")
    return counter


def select_large_groups(
    keys: np.ndarray,
    group_sizes: np.ndarray,
    missing_key_location: str | None,
    has_pooled_model: bool,
    min_group_size: int,
) -> np.ndarray:
    """Return the indices of the groups that get a separate model.

    `missing_key_location` describes a row without a key, if there is one.
    """
    advice = "Pass fallback='pooled' to predict such rows with a model fitted on all rows."
    if missing_key_location and not has_pooled_model:
        raise ValueError(f"groups is missing at {missing_key_location}. {advice}")
    is_small = group_sizes < min_group_size
    if is_small.any() and not has_pooled_model:
        raise ValueError(
            f"The groups {keys[is_small].tolist()!r:.200} have fewer than min_group_size={min_group_size} "
            f"rows. {advice}"
        )
    return np.flatnonzero(~is_small)
