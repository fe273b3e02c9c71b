"""Convert a frame of numbers to one matrix in a single step, without widening it or making it dense.

These use pandas and Polars directly. Narwhals has no sparse dtype, and its conversion of 50 float columns
takes 5 to 10 times as long for pandas and 3 times as long for Polars.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from narwhals import dependencies
from scipy import sparse

#: float64 holds every integer up to this magnitude.
MAX_EXACT_INTEGER = 2**53


def has_large_values(values: np.ndarray) -> bool:
    """Whether float64 may have rounded an integer among `values`, or may round one. NaN is ignored."""
    if values.dtype.itemsize < 8 or not values.size:
        return False
    if values.dtype.kind in "iu" and 0 <= np.bitwise_or.reduce(values, axis=None) < MAX_EXACT_INTEGER:
        return False  # One pass instead of two, for the usual non-negative integers.
    min_value, max_value = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    return bool(max(-min_value.item(), max_value.item()) >= MAX_EXACT_INTEGER)


def select_matrix_dtype(dtypes: Iterable[np.dtype]) -> np.dtype:
    """Return the dtype of a matrix whose columns have these real `dtypes`.

    Each dtype costs a compilation of the CPU kernels, so only one- and two-byte integers are kept.
    """
    dtype = np.result_type(*set(dtypes))
    return dtype if dtype == np.float32 or (dtype.kind in "biu" and dtype.itemsize <= 2) else np.dtype(float)


def convert_pandas_frame(table: Any, dtypes: list[Any], allow_sparse: bool) -> Any:
    """Return the (n_samples, n_features) matrix, or None if `table` must be read column by column."""
    sparse_dtype = dependencies.get_pandas().SparseDtype
    distinct_dtypes = set(dtypes)
    sparse_dtypes = {
        dtype for dtype in distinct_dtypes if isinstance(dtype, sparse_dtype) and _has_zero_fill(dtype)
    }
    value_dtypes = {dtype.subtype if dtype in sparse_dtypes else dtype for dtype in distinct_dtypes}
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in value_dtypes):
        return None
    matrix_dtype = select_matrix_dtype(value_dtypes)
    if not sparse_dtypes:
        return table.to_numpy(matrix_dtype)
    if allow_sparse and 2 * sum(dtype in sparse_dtypes for dtype in dtypes) > len(dtypes):
        return _convert_sparse_columns(table, matrix_dtype)
    return None


def _has_zero_fill(dtype: Any) -> bool:
    return isinstance(dtype.fill_value, int | float | np.number | np.bool_) and dtype.fill_value == 0


def _convert_sparse_columns(table: Any, dtype: np.dtype) -> sparse.csc_array:
    """Convert a pandas frame to CSC. `table.sparse.to_coo` rejects a frame that has a dense column."""
    values, row_indices = [], []
    for _, series in table.items():
        array = dependencies.get_pandas().arrays.SparseArray(series.array, fill_value=series.dtype.type(0))
        values.append(array.sp_values)
        row_indices.append(array.sp_index.to_int_index().indices)
    bounds = np.cumsum([0, *map(len, values)])
    return sparse.csc_array(
        (np.concatenate(values, dtype=dtype), np.concatenate(row_indices), bounds), table.shape
    )


def convert_polars_frame(table: Any, dtypes: set[Any]) -> np.ndarray | None:
    """Return the (n_samples, n_features) matrix, or None if `table` must be read column by column."""
    pl = dependencies.get_polars()
    if not all(dtype.is_float() or dtype.is_integer() or dtype == pl.Boolean for dtype in dtypes):
        return None
    if not dtypes <= {pl.Float32(), pl.Int8(), pl.Int16(), pl.UInt8(), pl.UInt16(), pl.Boolean()}:
        table = table if dtypes == {pl.Float64()} else table.cast(pl.Float64)
    elif pl.Boolean() in dtypes:
        # `to_numpy` widens integers that have nulls to floats, but turns such booleans into objects.
        table = table.cast({pl.Boolean: pl.UInt8})
    matrix = table.to_numpy()
    return matrix.astype(select_matrix_dtype([matrix.dtype]), copy=False)
