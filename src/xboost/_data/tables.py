"""Encode an input table as a numeric matrix of shape (n_samples, n_features)."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas, is_pandas_series
from scipy import sparse

from xboost._core.arrays import HOST, DeviceContext, to_host
from xboost._core.typing import Array
from xboost._data.column_names import format_label, match_columns, read_column_names, reject_unsplit_header
from xboost._data.columns import FeatureEncoder, fit_encoder
from xboost._data.feature_params import find_constrained_features, find_listed_features
from xboost._data.frame_matrices import has_large_values, select_matrix_dtype
from xboost._data.frames import (
    Column,
    Frame,
    canonicalize_sparse,
    check_shape,
    is_dict,
    is_list_of_dicts,
    is_sequence,
    make_object_array,
    open_table,
    read_column,
)
from xboost._model.schema import Schema

_ENCODER_CACHE: WeakKeyDictionary[Schema, list[FeatureEncoder]] = WeakKeyDictionary()


def is_dask_collection(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and type(X).__module__.startswith("dask")


def reject_dask(**arguments: Any) -> None:
    """Raise for a Dask collection, because converting it would load all of it into this process."""
    for name, value in arguments.items():
        if is_dask_collection(value):
            raise TypeError(
                f"{name} is a Dask collection, but here it must be in memory. Call .compute() on it, or on a "
                "sample of it. An estimator's fit and predict, and fit_many, take a Dask X and y together."
            )


def read_table(
    X: Any, categorical_features: Any = "from_dtype", constraints: Sequence[Any] = ()
) -> tuple[Array, Schema]:
    """Return a training table's (n_samples, n_features) matrix, and the schema to encode others with.

    `constraints` holds each `monotonic_cst` that the matrix will be fitted with. The matrix may share memory
    with `X`, so it must not be written to.
    """
    reject_dask(X=X)
    return _read_opened_tables([open_table(X, "X")], ["X"], categorical_features, constraints)


def read_tables(
    tables: Sequence[Any], categorical_features: Any = "from_dtype", constraints: Sequence[Any] = ()
) -> tuple[Array, Schema, np.ndarray]:
    """Stack tables that have the same columns. Return the matrix, its schema and the row counts."""
    if not len(tables):
        raise ValueError("X is an empty list. Pass at least one table.")
    input_names = [f"X[{index}]" for index in range(len(tables))]
    reject_dask(**dict(zip(input_names, tables)))
    opened_tables = [open_table(table, input_name) for table, input_name in zip(tables, input_names)]
    row_counts = np.array([table.shape[0] for table in opened_tables], np.int64)
    return *_read_opened_tables(opened_tables, input_names, categorical_features, constraints), row_counts


def encode_table(X: Any, schema: Schema, expected_by: str, allow_sparse: bool = True) -> Array:
    """Encode a prediction table as an (n_samples, n_features) matrix.

    `expected_by` names the estimator in errors. With `allow_sparse`, a pandas frame of sparse columns gives
    a sparse matrix.
    """
    table: Any
    if is_dict(X):
        values = _get_values_by_name(X, schema, "X")
        if not any(map(is_sequence, values)):
            encoded = list(map(FeatureEncoder.encode_value, _get_encoders(schema), values))
            return np.array([encoded], np.float64)
        table = _open_columns(values, schema)
    elif is_list_of_dicts(X):
        rows = [_get_values_by_name(row, schema, f"X[{index}]") for index, row in enumerate(X)]
        table = _open_columns([make_object_array(column) for column in zip(*rows)], schema)
    else:
        reject_dask(X=X)
        is_series_list = isinstance(X, list | tuple) and len(X) > 0 and all(map(is_pandas_series, X))
        table = open_table(get_pandas().DataFrame(list(X)) if is_series_list else X, "X")
    column_order = match_columns(table, schema, "X", expected_by)
    is_numeric = not (schema.categories or schema.times or schema.ordinals)
    if is_numeric and (matrix := _convert_to_matrix(table, column_order, allow_sparse)) is not None:
        return matrix
    encoders = _get_encoders(schema)
    if not _is_on_host(table):
        features = (*schema.categories, *schema.times, *schema.ordinals)
        return _encode_on_device(table, {feature: encoders[feature] for feature in features})
    columns = _read_host_columns(table, column_order, [encoder.name for encoder in encoders])
    return _encode_columns([columns], encoders, [table.shape[0]])


def take_rows(X: Any, selection: Any) -> Any:
    """Select rows by indices or by a boolean mask, keeping the container type of `X`."""
    indices = to_host(selection)
    indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64, copy=False)
    if isinstance(X, list | tuple):
        return [X[index] for index in indices.tolist()]
    if sparse.issparse(X):
        return (X if X.format in ("csr", "csc") else X.tocsr())[indices]
    if (device_context := DeviceContext.from_array(X)) != HOST:
        return device_context.xp.take(X, device_context.to_device(indices), axis=0)
    if hasattr(X, "take") and not isinstance(X, np.ndarray):
        return X.take(indices)
    frame = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.Series):
        return frame[indices].to_native()
    return np.asanyarray(X)[indices]


def _read_opened_tables(
    tables: list[Any], input_names: list[str], categorical_features: Any, constraints: Sequence[Any]
) -> tuple[Array, Schema]:
    """Return the stacked matrix and the schema. Numeric tables bypass the column-by-column path."""
    frame_index = next((index for index, table in enumerate(tables) if isinstance(table, Frame)), 0)
    base_schema = read_column_names(tables[frame_index], input_names[frame_index])
    base_schema = replace(base_schema, n_features=tables[0].shape[1])
    column_orders = [
        match_columns(table, base_schema, name, input_names[0]) for table, name in zip(tables, input_names)
    ]
    listed_features = find_listed_features(categorical_features, base_schema)
    matrices = [
        None if listed_features and _is_on_host(table) else _read_exact_matrix(table, order, len(tables) == 1)
        for table, order in zip(tables, column_orders)
    ]
    if all(matrix is not None for matrix in matrices) or not all(map(_is_on_host, tables)):
        matrix, encoders = stack_matrices(matrices, input_names), {}
        for feature in listed_features:
            name = _describe_column(base_schema, feature)
            column = _fetch_column(matrix, feature, name)
            encoders[feature] = fit_encoder([column], [name], is_listed=True, infer_categorical=True)
        is_float32 = str(matrix.dtype).endswith("float32") and all(map(_has_only_float32, tables))
        schema = _make_schema(base_schema, encoders, is_float32)
        return _encode_on_device(matrix, encoders) if encoders else matrix, schema
    if all(isinstance(table, np.ndarray) and table.dtype == tables[0].dtype for table in tables):
        tables, input_names, column_orders = [stack_matrices(tables, input_names)], ["X"], [None]
    columns = [
        _read_host_columns(table, order, _describe_columns(base_schema, name))
        for table, order, name in zip(tables, column_orders, input_names)
    ]
    schema, host_encoders = infer_schema(base_schema, columns, input_names, categorical_features, constraints)
    return _encode_columns(columns, host_encoders, [table.shape[0] for table in tables]), schema


def _has_only_float32(table: Any) -> bool:
    dtypes = set(table.get_dtypes()) if isinstance(table, Frame) else {table.dtype}
    return all(str(dtype).lower().endswith("float32") for dtype in dtypes)


def _read_exact_matrix(table: Any, column_order: list[int] | None, allow_sparse: bool) -> Array | None:
    """Like `_convert_to_matrix`, but return None if an integer column has values that float64 may merge."""
    matrix = _convert_to_matrix(table, None, allow_sparse)
    if isinstance(matrix, np.ndarray):
        dtypes = table.get_dtypes() if isinstance(table, Frame) else [matrix.dtype] * matrix.shape[1]
        wide_dtypes = {dtype for dtype in set(dtypes) if str(dtype).lower().endswith(("int64", "int128"))}
        if wide_dtypes:
            indices = [feature for feature, dtype in enumerate(dtypes) if dtype in wide_dtypes]
            if has_large_values(matrix[:, indices[0] : indices[-1] + 1]):
                return None
    return _convert_to_matrix(matrix, column_order, allow_sparse)


def read_columns(X: Any, input_name: str, requested_features: Container[int]) -> tuple[Schema, list[Column]]:
    """Return the base schema and the columns of a dense table.

    For a device array, only `requested_features` are copied to the host in full; the others have one row.
    """
    table = open_table(X, input_name)
    base_schema = read_column_names(table, input_name)
    names = _describe_columns(base_schema, input_name)
    if _is_on_host(table):
        return base_schema, _read_host_columns(table, None, names)
    return base_schema, [
        _fetch_column(table if feature in requested_features else table[:1, :], feature, name)
        for feature, name in enumerate(names)
    ]


def infer_schema(
    base_schema: Schema,
    columns: Sequence[Sequence[Column]],
    input_names: Sequence[str],
    categorical_features: Any,
    constraints: Sequence[Any],
) -> tuple[Schema, list[FeatureEncoder]]:
    """Add each feature's kind and categories to `base_schema`, given the `columns` of each table."""
    listed_features = find_listed_features(categorical_features, base_schema)
    infer_categorical = categorical_features is not None
    monotonic_features = {
        feature
        for constraint in constraints
        for feature in find_constrained_features(constraint, base_schema)
    }
    encoders = [
        fit_encoder(
            feature_columns,
            [_describe_column(base_schema, feature, input_name) for input_name in input_names],
            feature in listed_features,
            infer_categorical,
            feature in monotonic_features,
        )
        for feature, feature_columns in enumerate(zip(*columns))
    ]
    if not listed_features and encoders[0].categories is not None:
        reject_unsplit_header(base_schema, input_names[0])
    is_float32 = all(column.values.dtype == np.float32 for table in columns for column in table)
    return _make_schema(base_schema, dict(enumerate(encoders)), is_float32), encoders


def _make_schema(base_schema: Schema, encoders: dict[int, FeatureEncoder], is_float32: bool) -> Schema:
    categories: dict[int, np.ndarray] = {}
    ordinals: dict[int, np.ndarray] = {}
    for feature, encoder in encoders.items():
        if encoder.categories is not None:
            (ordinals if encoder.is_ordinal else categories)[feature] = encoder.categories
    return replace(
        base_schema,
        categories=categories,
        ordinals=ordinals,
        times={feature: encoder.time_kind for feature, encoder in encoders.items() if encoder.time_kind},
        dtype="float32" if is_float32 else "float64",
        requires_match=tuple(feature for feature, encoder in encoders.items() if encoder.requires_match),
    )


def _get_encoders(schema: Schema) -> list[FeatureEncoder]:
    if (encoders := _ENCODER_CACHE.get(schema)) is None:
        requires_match = set(schema.requires_match)
        encoders = _ENCODER_CACHE[schema] = [
            FeatureEncoder(
                _describe_column(schema, feature),
                schema.times.get(feature),
                schema.get_categories(feature),
                is_ordinal=feature in schema.ordinals,
                requires_match=feature in requires_match,
            )
            for feature in range(schema.n_features)
        ]
    return encoders


def _describe_column(schema: Schema, feature: int, input_name: str = "X") -> str:
    label = (
        repr(schema.names[feature]) if schema.names else schema.labels[feature] if schema.labels else feature
    )
    return f"column {label} of {input_name}"


def _describe_columns(schema: Schema, input_name: str) -> list[str]:
    return [_describe_column(schema, feature, input_name) for feature in range(schema.n_features)]


def _is_on_host(table: Any) -> bool:
    """Whether an opened table is dense and in host memory."""
    return isinstance(table, np.ndarray | Frame)


def _get_values_by_name(row: Any, schema: Schema, input_name: str) -> list[Any]:
    if (names := schema.names or schema.labels) is None:
        raise TypeError(
            f"{input_name} is a dict, but the model was fitted without column names. Pass an array."
        )
    if not isinstance(row, Mapping):
        raise TypeError(f"{input_name} is a {type(row).__name__} in a list of dicts. Make every row a dict.")
    if schema.labels:
        row = {format_label(key): value for key, value in row.items()}
    if missing_keys := [name for name in names if name not in row]:
        raise ValueError(f"{input_name} lacks the keys {missing_keys}. Pass None for a missing value.")
    return [row[name] for name in names]


def _open_columns(columns: list[Any], schema: Schema) -> Frame:
    for feature, column in enumerate(columns):
        if not is_sequence(column) or isinstance(column, Mapping | set) or len(column) != len(columns[0]):
            raise ValueError(
                f"The values of the dict X must be all scalars or all sequences of one length, but "
                f"{schema.get_feature_name(feature)!r} is {column!r:.60}."
            )
    shape = (len(columns[0]), len(columns))
    check_shape(shape, "X")
    return Frame(range(len(columns)), shape, lambda: columns)


def _convert_to_matrix(table: Any, column_order: list[int] | None, allow_sparse: bool) -> Array | None:
    """Return the table as a matrix, or None if it must be read column by column."""
    matrix = table.to_matrix(allow_sparse) if isinstance(table, Frame) else table
    return matrix if matrix is None or column_order is None else matrix[:, column_order]


def stack_matrices(matrices: list[Any], input_names: list[str]) -> Array:
    """Concatenate the rows of matrices that share an array library, a device and sparsity."""
    if len(matrices) == 1:
        return matrices[0]
    if all(type(matrix) is np.ndarray for matrix in matrices):
        return np.concatenate(matrices)
    storages = [
        "sparse" if sparse.issparse(matrix) else DeviceContext.from_array(matrix) for matrix in matrices
    ]
    for storage, input_name in zip(storages, input_names):
        if storage != storages[0]:
            raise TypeError(
                f"{input_name} and {input_names[0]} differ in array library, device or sparsity. "
                "Convert all tables to one format."
            )
    if storages[0] == "sparse":
        return canonicalize_sparse(sparse.vstack(matrices, format="csr"))
    device_context = DeviceContext.from_array(matrices[0])
    if len({matrix.dtype for matrix in matrices}) > 1:
        matrices = [device_context.to_device(matrix, device_context.xp.float64) for matrix in matrices]
    return device_context.xp.concat(matrices, axis=0)


def _read_host_columns(
    table: Frame | np.ndarray, column_order: list[int] | None, input_names: list[str]
) -> list[Column]:
    # Each series is released before the next is made: pandas and the garbage collector scan the live ones.
    sources = table.get_columns() if isinstance(table, Frame) else table.T
    features = range(len(input_names)) if column_order is None else np.argsort(column_order).tolist()
    by_feature = {
        feature: read_column(source, input_names[feature]) for feature, source in zip(features, sources)
    }
    columns = [by_feature[feature] for feature in range(len(input_names))]
    for column, input_name in zip(columns, input_names):
        if (column.values if column.codes is None else column.codes).ndim != 1:
            raise TypeError(f"Found sequences in {input_name}. Expand them into one column per element.")
    return columns


def _encode_columns(
    tables: list[list[Column]], encoders: list[FeatureEncoder], row_counts: list[int]
) -> Array:
    dtype = np.dtype(np.float64)
    if not any(encoder.time_kind or encoder.categories is not None for encoder in encoders):
        dtypes = {column.values.dtype for columns in tables for column in columns}
        if any(column.codes is not None for columns in tables for column in columns):
            dtypes.add(np.dtype(np.float32))  # For NaN.
        if all(column_dtype.kind in "biuf" for column_dtype in dtypes):
            dtype = select_matrix_dtype(dtypes)
    matrix: np.ndarray = np.empty((sum(row_counts), len(encoders)), dtype, order="F")
    start = 0
    for columns, row_count in zip(tables, row_counts):
        for feature, (column, encoder) in enumerate(zip(columns, encoders)):
            matrix[start : start + row_count, feature] = encoder.encode_column(column)
        start += row_count
    return matrix


def _fetch_column(matrix: Array, feature: int, input_name: str) -> Column:
    if sparse.issparse(matrix):
        raise ValueError(
            f"A sparse matrix cannot hold categories or times, as {input_name} would. Pass a dense table, or "
            "fit without categorical_features."
        )
    return Column(to_host(matrix[:, feature]))


def _encode_on_device(matrix: Array, encoders: dict[int, FeatureEncoder]) -> Array:
    """Encode a copy of `matrix` on its device. Only the features in `encoders` are copied to the host."""
    encoded = {
        feature: encoder.encode_column(_fetch_column(matrix, feature, encoder.name))
        for feature, encoder in encoders.items()
    }
    device_context = DeviceContext.from_array(matrix)
    matrix = device_context.xp.astype(matrix, device_context.xp.float64, copy=True)
    for feature, values in encoded.items():
        matrix[:, feature] = device_context.to_device(values)
    return matrix
