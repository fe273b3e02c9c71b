"""Read labels, regression targets, weights and groups.

`describe_index` formats a flat index for error messages, for example as "row 3".
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from xboost._backends.dispatch import use_device
from xboost._core.arrays import HOST, DeviceContext, find_first_true, get_namespace, to_host
from xboost._core.interop import to_supported_array
from xboost._core.typing import Array
from xboost._data.frames import (
    Column,
    convert_sequence,
    make_complex_error,
    make_object_array,
    open_frame,
    read_array,
    read_column,
    read_series,
    split_row_blocks,
)
from xboost._data.scalars import describe_kind, format_category, format_value, get_kind, make_number_array
from xboost._data.training_data import check_any_positive, check_vector_length

type IndexDescriber = Callable[[int], str]

#: Integer labels with a smaller range than this are factorized with a lookup table instead of a sort.
_MAX_COUNTING_RANGE = 2**16
#: Elements per block on a device, where each block costs a synchronization.
_DEVICE_BLOCK_SIZE = 2**24


def _describe_row(flat_index: int) -> str:
    return f"row {flat_index}"


def convert_to_array(values: Any, name: str) -> Array:
    """Convert a container to NumPy, with None, NaN or NaT for missing values. Device arrays are kept."""
    if values is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    values = to_supported_array(values)
    if sparse.issparse(values):
        raise TypeError(f"{name} is sparse, but only X may be sparse. Pass {name}.toarray().")
    if DeviceContext.from_array(values) != HOST:
        array = values
    elif (column := read_series(values)) is not None:
        array = _decode_column(column)
    elif (frame := open_frame(values)) is not None:
        columns = [np.asarray(convert_to_array(series, name)) for series in frame.get_columns()]
        array = _stack_columns(columns, frame.shape)
    elif isinstance(values, list | tuple) and values and DeviceContext.from_array(values[0]) != HOST:
        device_context = DeviceContext.from_array(values[0])
        entries = [device_context.to_device(entry) for entry in values]
        array = to_supported_array(device_context.xp.stack(entries))
    else:
        array = _decode_column(read_array(convert_sequence(values, name)))
    if not array.ndim:
        raise TypeError(f"{name} must be a list or an array with one entry per row, but is {values!r:.60}.")
    return array


def _decode_column(column: Column) -> np.ndarray:
    values, codes = column.values, column.codes
    if codes is None:
        return values
    if codes.min(initial=0) >= 0:
        return values.take(codes)
    return column.expand_to_rows(values if values.dtype.kind in "fMm" else values.astype(object), None)


def _stack_columns(columns: list[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    kinds = {column.dtype.kind for column in columns}
    if len(kinds) > 1 and not kinds <= set("biuf"):
        columns = [make_object_array(list(column)) for column in columns]
    return np.stack(columns).T if columns else np.empty(shape)


def _read_vector(values: Any, name: str) -> Column:
    """Dictionary-encode text and other objects. Numeric values may be on a device."""
    column = read_series(values)
    if column is None or column.codes is None:
        array: Any = convert_to_array(values, name) if column is None else column.values
        column = read_column(array, name) if isinstance(array, np.ndarray) else Column(array)
    if "complex" in str(column.values.dtype):
        raise make_complex_error(name)
    return column


def _split_blocks(array: Array) -> list[slice]:
    if isinstance(array, np.ndarray):
        return split_row_blocks(array)
    return split_row_blocks(array, _DEVICE_BLOCK_SIZE)


def _find_first(array: Array, predicate: Callable[[Array], Array]) -> tuple[int, Any] | None:
    """Return the flat index and the value of the first element that satisfies `predicate`."""
    xp = get_namespace(array)
    for row_slice in _split_blocks(array):
        block = xp.reshape(array[row_slice, ...], (-1,))
        if xp.any(mask := predicate(block)):
            index = int(find_first_true(mask))
            return row_slice.start * math.prod(array.shape[1:]) + index, to_host(block[index : index + 1])[0]
    return None


def _is_float(array: Array) -> bool:
    return "float" in str(array.dtype)


def _make_missing_error(name: str, location: str) -> ValueError:
    return ValueError(f"{name} has a missing value (None or NaN) at {location}. Fill it in or drop the row.")


def _reject_non_finite(array: Array, name: str, describe_index: IndexDescriber) -> None:
    xp = get_namespace(array)
    if _is_float(array) and (match := _find_first(array, lambda block: ~xp.isfinite(block))):
        location = describe_index(match[0])
        if np.isnan(match[1]):
            raise _make_missing_error(name, location)
        raise ValueError(f"{name} has an infinite value at {location}. Correct it or drop the row.")


def _reject_continuous(array: Array, name: str, describe_index: IndexDescriber) -> None:
    _reject_non_finite(array, name, describe_index)
    xp = get_namespace(array)
    if _is_float(array) and (match := _find_first(array, lambda block: block != xp.floor(block))):
        raise ValueError(
            f"Unknown label type: continuous. {name} has {match[1]} at {describe_index(match[0])}, but a "
            "classifier needs classes. To predict a quantity, use AdaBoostRegressor."
        )


def _find_flat_index(column: Column, index: int) -> int:
    """Return the flat index of the first element whose code is `index`."""
    return index if column.codes is None else int(np.argmax(column.codes == index))


def _select_code_dtype(xp: Any, class_count: int) -> Any:
    return xp.uint8 if class_count <= 2**8 else xp.int16 if class_count <= 2**15 else xp.int32


def _factorize_sorted(
    column: Column, name: str, describe_index: IndexDescriber
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values of a host column, and each element's index (-1 if missing)."""
    values = column.values
    if values.dtype == object:
        kinds = make_object_array([get_kind(value) for value in values])
        is_present = kinds != "missing"
        _reject_mixed_kinds(column, kinds, name, describe_index)
        values = make_number_array(values[is_present]) if "number" in kinds else values[is_present]
    else:
        is_present = values == values
        values = values[is_present]
    try:
        keys, inverse = np.unique(values, return_inverse=True)
    except TypeError:
        raise TypeError(
            f"Unknown label type: {name} has values that cannot be sorted, such as {values[0]!r:.60}. "
            "Convert them to text or integers."
        ) from None
    codes = np.full(is_present.shape, -1, np.int32)
    codes[is_present] = inverse
    return keys, column.expand_to_rows(codes, -1)


def _reject_mixed_kinds(column: Column, kinds: np.ndarray, name: str, describe_index: IndexDescriber) -> None:
    first_indices = {kind: index for index, kind in reversed(list(enumerate(kinds))) if kind != "missing"}
    if "complex" in first_indices:
        raise make_complex_error(name)
    if len(first_indices) > 1:
        description = " and ".join(
            f"{describe_kind(kind)} ({format_value(column.values[index])} at "
            f"{describe_index(_find_flat_index(column, index))})"
            for kind, index in sorted(first_indices.items(), key=lambda item: item[1])
        )
        raise ValueError(f"Unknown label type: {name} mixes {description}. Convert them all to one kind.")


def read_labels(
    y: Any, name: str = "y", describe_index: IndexDescriber = _describe_row
) -> tuple[np.ndarray, Array]:
    """Return the sorted classes, and the class indices with the shape and device of `y`."""
    column = _read_vector(y, name)
    is_time = isinstance(column.values, np.ndarray) and column.values.dtype.kind in "Mm"
    if column.codes is None and not is_time:
        _reject_continuous(column.values, name, describe_index)
        return _factorize_integers(column.values)
    classes, codes = _factorize_sorted(column, name, describe_index)
    if codes.min(initial=0) < 0:
        raise _make_missing_error(name, describe_index(int(np.argmin(codes))))
    _reject_continuous(
        classes, name, lambda index: describe_index(_find_flat_index(Column(classes, codes), index))
    )
    if isinstance(y, np.ndarray) and y.dtype.kind in "SU":
        classes = classes.astype(y.dtype)
    return classes, codes.astype(_select_code_dtype(np, len(classes)))


def _factorize_integers(y: Array) -> tuple[np.ndarray, Array]:
    device_context = DeviceContext.from_array(y)
    xp = device_context.xp
    if 0 in y.shape:
        return to_host(y).ravel(), xp.astype(y, xp.uint8)
    if y.dtype == xp.bool:
        classes, codes = _factorize_integers(xp.astype(y, xp.uint8))
        return classes.astype(bool), codes
    min_label = xp.min(y)
    extremes = to_host(xp.stack([min_label, xp.max(y)]))
    min_value, max_value = int(extremes[0]), int(extremes[1])
    if max_value - min_value <= 1:
        return np.unique(extremes), xp.astype(y != min_label, xp.uint8)
    is_small_range = max_value - min_value < _MAX_COUNTING_RANGE and max(-min_value, max_value) < 2**53
    if device_context == HOST and is_small_range:
        return _factorize_by_counting(np.asarray(y), min_value, max_value)
    row_slices = _split_blocks(y)
    block_classes = [to_host(xp.unique_values(y[row_slice, ...])) for row_slice in row_slices]
    classes = np.unique(np.concatenate(block_classes))
    device_classes, dtype = device_context.to_device(classes), _select_code_dtype(xp, len(classes))
    blocks = (xp.reshape(y[row_slice, ...], (-1,)) for row_slice in row_slices)
    codes = xp.concat([xp.astype(xp.searchsorted(device_classes, block), dtype) for block in blocks])
    return classes, xp.reshape(codes, y.shape)


def _factorize_by_counting(y: np.ndarray, min_value: int, max_value: int) -> tuple[np.ndarray, np.ndarray]:
    """Factorize labels in a small range. The offsets from `min_value` are the codes if none is unused."""
    range_size, row_slices = max_value - min_value + 1, _split_blocks(y)
    offsets, is_seen = np.empty(y.shape, _select_code_dtype(np, range_size)), np.zeros(range_size, bool)
    for row_slice in row_slices:
        offsets[row_slice] = block = y[row_slice].astype(np.intp, copy=False) - min_value
        if not is_seen.all():
            is_seen[block] = True
    classes = (np.flatnonzero(is_seen) + min_value).astype(y.dtype)
    if is_seen.all():
        return classes, offsets
    code_by_offset = (np.cumsum(is_seen) - 1).astype(_select_code_dtype(np, len(classes)))
    return classes, np.concatenate([code_by_offset.take(offsets[row_slice]) for row_slice in row_slices])


def _read_numbers(values: Any, name: str, describe_index: IndexDescriber) -> Array:
    """Read finite real numbers, keeping their dtype."""
    column = _read_vector(values, name)
    array = column.values
    if isinstance(array, np.ndarray) and array.dtype.kind not in "biuf":
        for index, value in enumerate(array.flat):
            if (kind := get_kind(value)) not in ("number", "missing"):
                raise ValueError(
                    f"{name} must be numeric, but has {describe_kind(kind)}: {format_value(value)} at "
                    f"{describe_index(_find_flat_index(column, index))}. Convert it to numbers."
                )
        numbers = (math.nan if get_kind(value) == "missing" else value for value in array.flat)
        array = make_number_array(numbers).reshape(array.shape)
    if column.codes is not None:
        if column.codes.min(initial=0) < 0:
            raise _make_missing_error(name, describe_index(_find_flat_index(column, -1)))
        array = array.take(column.codes)
    _reject_non_finite(array, name, describe_index)
    return array


def read_regression_targets(y: Any, name: str = "y", describe_index: IndexDescriber = _describe_row) -> Array:
    """Read regression targets as finite float64, with the shape and device of `y`."""
    values = _read_numbers(y, name, describe_index)
    xp = get_namespace(values)
    return xp.astype(values, xp.float64, copy=False)


def read_weights(
    weight: Any, name: str = "sample_weight", describe_index: IndexDescriber = _describe_row
) -> Array:
    """Read finite, non-negative weights. A numeric or boolean array is returned without a copy."""
    weights = _read_numbers(weight, name, describe_index)
    is_signed = get_namespace(weights).isdtype(weights.dtype, ("signed integer", "real floating"))
    if is_signed and (match := _find_first(weights, lambda block: block < 0)):
        raise ValueError(
            f"{name} has a negative value, {match[1]}, at {describe_index(match[0])}. "
            "Weights must be 0 or more."
        )
    return weights


def read_groups(groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct keys, and each row's key index (-1 if its key is missing)."""
    column = _read_vector(groups, "groups")
    values = to_host(column.values)
    if column.has_category_dtype and any(isinstance(value, str) for value in values):
        values = make_object_array(
            [None if get_kind(value) == "missing" else format_category(value) for value in values]
        )
    if column.codes is None and values.dtype.kind in "iu":
        keys, codes = _factorize_integers(values)  # Avoids a sort if the range is small.
    else:
        keys, codes = _factorize_sorted(column._replace(values=values), "groups", _describe_row)
    if codes.ndim != 1:
        raise ValueError(f"groups must have one key per row, but has shape {codes.shape}. Pass one column.")
    return keys, np.asarray(codes).astype(np.intp)


def read_target(
    y: Any, is_regression: bool, row_count: int, name: str = "y"
) -> tuple[np.ndarray | None, Array]:
    """Read one model's `y`: return (classes, class indices), or (None, values) for regression."""
    with use_device(DeviceContext.from_array(y)):
        classes, target = (None, read_regression_targets(y, name)) if is_regression else read_labels(y, name)
    if target.ndim == 2 and target.shape[1] == 1:
        message = f"A column-vector {name} was passed when a 1d array was expected. It is read as one."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        target = target[:, 0]
    return classes, check_vector_length(target, name, row_count)


def read_sample_weight(weight: Any, row_count: int, name: str = "sample_weight") -> Array | None:
    """Read one model's weights, of which at least one must be positive."""
    if weight is None:
        return None
    with use_device(DeviceContext.from_array(weight)):
        return check_any_positive(check_vector_length(read_weights(weight, name), name, row_count), name)
