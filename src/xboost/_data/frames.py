"""Extract the values of arrays, lists and data frames of any library, without interpreting them.

Narwhals handles a case unless a native call is measurably faster or Narwhals lacks the dtype. The comment at
each native path gives its reason. The ratios are of CPU time, on 1 row and on 200,000 rows.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from narwhals import dependencies
from scipy import sparse

from xboost._core.arrays import HOST, DeviceContext, split_range
from xboost._core.interop import to_supported_array
from xboost._data.frame_matrices import convert_pandas_frame, convert_polars_frame, has_large_values

_BLOCK_SIZE = 2**16


class Column(NamedTuple):
    """One value per row or, with `codes`, a dictionary-encoded column in which every value is used."""

    values: np.ndarray
    #: Each row's index into `values`, or -1 if it is missing. A value itself may also be None or NaN.
    codes: np.ndarray | None = None
    #: The column has a category dtype.
    has_category_dtype: bool = False
    #: The `datetime64` values are in UTC, because the column has a time zone.
    is_utc: bool = False
    #: All categories of an ordered category dtype, used or not, in that order.
    ordered_categories: np.ndarray | None = None
    #: The number of non-missing rows, for a summary that has the distinct values but not the rows.
    present_count: int | None = None

    def expand_to_rows(self, results: np.ndarray, fill_value: Any) -> np.ndarray:
        """Map `results`, one per value, to one per row. Missing rows get `fill_value`."""
        if self.codes is None:
            return results
        return np.append(results, np.array([fill_value], results.dtype)).take(self.codes)


class Frame(NamedTuple):
    """A table whose columns are read lazily."""

    #: A `range` for a table without column labels.
    labels: Sequence[Any]
    shape: tuple[int, int]
    get_columns: Callable[[], Iterable[Any]]
    #: Given `allow_sparse`, the whole table as a matrix, or None unless it can be converted in one step.
    to_matrix: Callable[[bool], Any] = lambda allow_sparse: None
    #: Each column's native dtype, for a table that has `to_matrix`.
    get_dtypes: Callable[[], Sequence[Any]] = tuple


def open_table(X: Any, input_name: str) -> Any:
    """Validate `X`, and return a real matrix (dense, sparse or on a device) or a `Frame`."""
    if isinstance(X, np.ndarray) or isinstance(X := to_supported_array(X), np.ndarray):
        return _open_array(X, input_name)
    if is_dict(X) or is_list_of_dicts(X):
        raise TypeError(f"{input_name} consists of dicts, which only prediction accepts. Pass a data frame.")
    if sparse.issparse(X) or DeviceContext.from_array(X) != HOST:
        check_shape(tuple(X.shape), input_name)
        if "complex" in str(X.dtype):
            raise make_complex_error(input_name)
        return canonicalize_sparse(X) if sparse.issparse(X) else X
    if (frame := open_frame(X)) is not None:
        check_shape(frame.shape, input_name)
        return frame
    array = convert_sequence(X, input_name)
    if not array.ndim:
        raise TypeError(f"{input_name} must be an array, a list of rows or a data frame, but is {X!r:.60}.")
    if array.dtype.kind in "biu" and not has_large_values(array):
        array = array.astype(np.float64)
    return _open_array(array, input_name)


def is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not sparse.issparse(X)  # SciPy's DOK format is a dict too.


def is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def is_list_of_dicts(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and is_dict(X[0])


def _open_array(X: np.ndarray, input_name: str) -> np.ndarray | Frame:
    if X.dtype.names and X.ndim == 1:
        fields = X.dtype.names
        check_shape((len(X), len(fields)), input_name)
        return Frame(fields, (len(X), len(fields)), lambda: (X[field] for field in fields))
    if X.dtype.kind == "c":
        raise make_complex_error(input_name)
    check_shape(X.shape, input_name)
    if type(X) is not np.ndarray:
        X = np.ma.array(np.asarray(X), mask=np.ma.getmask(X)) if np.ma.is_masked(X) else np.asarray(X)
    if X.dtype.kind in "biuf" and type(X) is np.ndarray:
        return X if X.dtype.isnative else X.astype(X.dtype.newbyteorder())
    return Frame(range(X.shape[1]), (X.shape[0], X.shape[1]), lambda: X.T)


def check_shape(shape: tuple[int, ...], input_name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D table of rows and features, but {input_name} has shape {shape}. Reshape your "
            "data: array.reshape(-1, 1) if it is one feature, or array.reshape(1, -1) if it is one row."
        )
    if 0 in shape:
        axis = "feature(s)" if shape[0] else "sample(s)"
        raise ValueError(f"{input_name} has 0 {axis} (shape={shape}) while a minimum of 1 is required.")


def canonicalize_sparse(X: Any) -> Any:
    """Return `X` as CSR or CSC with sorted indices and no duplicates, without modifying it."""
    if X.format not in ("csr", "csc"):
        X = X.tocsc(copy=True)
    elif not X.has_canonical_format:
        X = X.copy()
    X.sum_duplicates()
    return X


def open_frame(table: Any) -> Frame | None:
    """Wrap a data frame of any library. Return None for any other object."""
    # Native: listing the columns is 2 to 6 times as fast. Narwhals also rejects duplicate labels, which
    # `pandas.concat` produces, and lacks Arrow's RecordBatch.
    if dependencies.is_pandas_dataframe(table):
        get_dtypes = cache(lambda: table.dtypes.tolist())
        return Frame(
            table.columns.tolist(),
            table.shape,
            lambda: (series for _, series in table.items()),
            lambda allow_sparse: convert_pandas_frame(table, get_dtypes(), allow_sparse),
            get_dtypes,
        )
    if dependencies.is_polars_dataframe(table):
        get_dtypes = cache(lambda: table.dtypes)
        return Frame(
            table.columns,
            table.shape,
            table.get_columns,
            lambda _: convert_polars_frame(table, set(get_dtypes())),
            get_dtypes,
        )
    if (pa := dependencies.get_pyarrow()) and isinstance(table, pa.Table | pa.RecordBatch):
        return Frame(table.column_names, table.shape, lambda: table.columns)
    if isinstance(table, np.ndarray | list | tuple):
        return None
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"Got a lazy {type(table).__name__}. Collect it into a data frame first.")
    return open_frame(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None


def read_series(series: Any) -> Column | None:
    """Read a pandas, Polars or Arrow series. Return None for any other object."""
    if (pd := dependencies.get_pandas()) and isinstance(
        series, pd.Series | pd.Index | pd.api.extensions.ExtensionArray
    ):
        return None if isinstance(series, pd.MultiIndex) else _read_pandas(pd, series)
    if dependencies.is_polars_series(series):
        return _read_polars(dependencies.get_polars(), series)
    if (pa := dependencies.get_pyarrow()) and isinstance(series, pa.Array | pa.ChunkedArray):
        return _read_arrow(pa, series)
    return None


def _read_pandas(pd: Any, series: Any) -> Column:
    # Native: 1.5 to 15 times as fast for numbers and dates, and 8 to 150 times for text and categories.
    # Narwhals also lacks sparse and interval dtypes, and arrays that are not in a Series.
    dtype, array = series.dtype, getattr(series, "array", series)
    if isinstance(dtype, pd.CategoricalDtype):
        is_utc = isinstance(dtype.categories.dtype, pd.DatetimeTZDtype)
        categories = dtype.categories.tz_convert(None) if is_utc else dtype.categories
        return _make_categorical_column(categories.to_numpy(), array.codes, is_utc, dtype.ordered)
    if isinstance(dtype, pd.ArrowDtype):
        return _read_arrow(dependencies.get_pyarrow(), array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Column(array.tz_convert(None).to_numpy(), is_utc=True)
    if dtype.kind == "O" and pd.api.types.infer_dtype(series) == "string":
        codes, categories = array.factorize()
        return Column(np.asarray(categories, dtype=object), codes)
    if isinstance(array, pd.arrays.FloatingArray):
        return Column(array.to_numpy(dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return _make_masked_column(array.dropna().to_numpy(dtype.numpy_dtype), array.isna())
    return Column(np.asarray(array))


def _read_polars(pl: Any, series: Any) -> Column:
    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return _read_polars_text(pl, series)
    is_integral = dtype == pl.Boolean or (dtype.is_integer() and "128" not in str(dtype))
    if is_integral and series.has_nulls():
        return _read_nullable(series)
    if is_integral or dtype.is_float() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        # Native: 3 to 5 times as fast.
        return Column(series.to_numpy(), is_utc=getattr(dtype, "time_zone", None) is not None)
    return Column(make_object_array(series.to_list()))


def _read_polars_text(pl: Any, series: Any) -> Column:
    # Native: 2 to 4 times as fast on long columns, because Narwhals does not expose category codes.
    categories, dtype = series.unique().drop_nulls(), series.dtype
    is_categorical = dtype != pl.String
    if not is_categorical:
        series, categories = series.cast(pl.Enum(categories)), categories.cast(pl.Enum(categories))
    # The physical codes may come from a pool that all categorical columns share.
    physical_codes = categories.to_physical().to_numpy()
    indices = np.full(int(physical_codes.max(initial=0)) + 2, -1)
    indices[physical_codes] = np.arange(len(physical_codes))
    codes = indices.take(series.to_physical().cast(pl.Int64).fill_null(-1).to_numpy())
    ordered = make_object_array(dtype.categories.to_list()) if dtype == pl.Enum else None
    return Column(make_object_array(categories.to_list()), codes, is_categorical, ordered_categories=ordered)


def _read_arrow(pa: Any, array: Any) -> Column:
    # Native: 2 to 11 times as fast. Narwhals also lacks the order of a dictionary's categories.
    is_categorical = pa.types.is_dictionary(array.type)
    if array.type in (pa.string(), pa.large_string(), pa.string_view()):
        array = array.dictionary_encode()
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        categories, codes = array.dictionary, array.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        values = categories.to_numpy(zero_copy_only=False)
        if is_categorical:
            return _make_categorical_column(
                values, codes, _has_time_zone(categories.type), array.type.ordered
            )
        return Column(values, codes)
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        return _read_nullable(pa.chunked_array([array]))
    return Column(array.to_numpy(zero_copy_only=False), is_utc=_has_time_zone(array.type))


def _read_nullable(native_series: Any) -> Column:
    """Read integers or booleans that have nulls."""
    series = nw.from_native(native_series, series_only=True)
    return _make_masked_column(series.drop_nulls().to_numpy(), series.is_null().to_numpy())


def _has_time_zone(arrow_type: Any) -> bool:
    return getattr(arrow_type, "tz", None) is not None


def _make_categorical_column(
    categories: np.ndarray, codes: np.ndarray, is_utc: bool, is_ordered: bool
) -> Column:
    """Make the column of a category dtype, dropping unused categories."""
    codes = codes.astype(np.intp, copy=False)
    ordered_categories, is_used = categories if is_ordered else None, np.zeros(len(categories) + 1, bool)
    is_used[codes] = True
    if not is_used[:-1].all():
        categories, codes = categories[is_used[:-1]], np.append(np.cumsum(is_used[:-1]) - 1, -1).take(codes)
    return Column(categories, codes, True, is_utc, ordered_categories)


def _make_masked_column(present_values: np.ndarray, is_missing: np.ndarray) -> Column:
    """Encode missing rows as code -1. Filling in NaN instead would round large integers."""
    if not is_missing.any():
        return Column(present_values)
    return Column(
        present_values, np.where(is_missing, -1, np.cumsum(~is_missing).reshape(is_missing.shape) - 1)
    )


def read_column(source: Any, name: str) -> Column:
    """Read a series, list or NumPy array. Text and other objects are dictionary-encoded."""
    column = read_series(source)
    if column is None:
        column = read_array(convert_sequence(source, name))
    elif column.codes is not None:
        return column
    if column.values.dtype.kind not in "OSUT":
        return column
    factorized = _read_objects(column.values, name)
    if column.codes is None:
        return factorized
    indices = np.arange(len(factorized.values)) if factorized.codes is None else factorized.codes
    return Column(factorized.values, column.expand_to_rows(indices, -1))


def read_array(array: np.ndarray) -> Column:
    """Read a NumPy array of any shape. Masked entries are missing."""
    if np.ma.is_masked(array):
        return _make_masked_column(np.asarray(np.ma.compressed(array)), np.ma.getmaskarray(array))
    return Column(np.asarray(array))


def _read_objects(values: np.ndarray, name: str) -> Column:
    if values.dtype == object and values.size and isinstance(values.flat[0], float | int | None):
        types = set(map(type, _iterate_objects(values)))
        if float in types and types <= {float, int, bool, type(None)}:
            floats = values.astype(np.float64)
            if int not in types or not has_large_values(floats):
                return Column(floats)
    code_by_value: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(code_by_value.__getitem__, _iterate_objects(values)), np.int32, values.size)
    except TypeError:
        unhashable = next(value for value in values.flat if type(value).__hash__ is None)
        raise make_unsupported_error(name, unhashable) from None
    return Column(make_object_array(list(code_by_value)), codes.reshape(values.shape))


def _iterate_objects(values: np.ndarray) -> Iterator[Any]:
    """Iterate over the elements as Python objects, converting one block at a time to bound memory."""
    blocks = (values[row_slice].ravel().tolist() for row_slice in split_row_blocks(values))
    return itertools.chain.from_iterable(blocks)


def split_row_blocks(array: Any, block_size: int = _BLOCK_SIZE) -> list[slice]:
    """Split the first axis into slices of about `block_size` elements each."""
    return split_range(array.shape[0], block_size / max(1, int(np.prod(array.shape[1:]))))


def convert_sequence(values: Any, name: str) -> np.ndarray:
    """Convert nested lists or an array-like to an array, never rounding numbers or making them text."""
    if isinstance(values, np.ndarray):
        return values
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The entries of {name} differ in length. Make them all the same length.") from error
    kind = array.dtype.kind
    if not isinstance(values, list | tuple) or not (
        kind in "SU" or (kind == "f" and has_large_values(array))
    ):
        return array
    objects = np.array(values, dtype=object)
    types = set(map(type, _iterate_objects(objects)))
    if kind == "f":
        return objects if any(issubclass(cls, int | np.integer) for cls in types) else array
    return array if all(issubclass(cls, str if kind == "U" else bytes) for cls in types) else objects


def make_object_array(values: Sequence[Any]) -> np.ndarray:
    """Make a 1-D object array, even if the values are sequences."""
    return np.fromiter(values, object, len(values))


def make_unsupported_error(name: str, value: Any) -> TypeError:
    return TypeError(
        f"Found a value of type {type(value).__name__}, {value!r:.60}, in {name}. Each value in this "
        "argument must be a string, a number, a date or a duration: convert it or drop it."
    )


def make_complex_error(name: str) -> ValueError:
    return ValueError(f"Complex data not supported, in {name}. Pass the real and imaginary parts separately.")
