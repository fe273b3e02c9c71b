"""Read a table whose partitions are on workers. The client receives only summaries."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from distributed import Future
from scipy import sparse
from sklearn.base import is_regressor

from xboost._core.arrays import to_host
from xboost._dask.partitions import align_collections, check_partition_length, zip_partitions
from xboost._dask.tasks import TaskScope, WorkerLostError
from xboost._data.columns import count_present_rows, find_merged_integers, find_value_kinds
from xboost._data.feature_params import collect_constraints
from xboost._data.frames import Column
from xboost._data.tables import encode_table, infer_schema, read_columns
from xboost._data.targets import read_groups, read_labels, read_target, read_weights
from xboost._data.training_data import check_vector_length
from xboost._model.schema import Schema


class EncodedPartition(NamedTuple):
    """A partition, encoded with the whole table's schema and classes. Only `matrix` may be on a device."""

    matrix: Any
    target: np.ndarray
    weight: np.ndarray | None
    group_indices: np.ndarray | None  #: indices into the whole table's group keys, or -1 for a missing key


class PartitionSummary(NamedTuple):
    """The description of a non-empty partition that its worker sends to the client."""

    base_schema: Schema  #: without categories and times
    columns: list[Column]
    classes: np.ndarray | None
    keys: np.ndarray | None
    group_sizes: np.ndarray | None  #: the row count of each group key
    missing_key_location: str | None  #: the location of the first row without a group key


@dataclass(frozen=True)
class DistributedTable:
    """The non-empty partitions of a table, in order."""

    schema: Schema
    classes: np.ndarray | None
    keys: np.ndarray | None
    partitions: list[Future]  #: of `EncodedPartition`
    workers: list[str]
    summaries: list[PartitionSummary]
    group_indices: list[Any]  #: for each partition, the indices of its group keys in `keys`


def read_distributed_table(
    scope: TaskScope,
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any = None,
    params: Any = None,
) -> DistributedTable:
    """Validate and encode each partition on the worker that holds its X. `params` is as in `fit_many`."""
    constraints = collect_constraints(estimator, params)
    collections = align_collections(X, y=y, sample_weight=sample_weight, groups=groups)
    partitions = zip_partitions(dict(zip(collections, scope.persist(list(collections.values())))))
    scope.wait([future for blocks in partitions for future in blocks.values()])
    workers = _assign_workers(scope, [blocks["X"] for blocks in partitions])

    def summarize(indices: Sequence[int], requested_features: Container[int]) -> list[Any]:
        args = is_regressor(estimator), requested_features
        return scope.gather(
            [scope.submit(_summarize_partition, i, partitions[i], *args, on=workers[i]) for i in indices]
        )

    all_summaries = summarize(range(len(partitions)), ())
    indices = [index for index, summary in enumerate(all_summaries) if summary is not None]
    if not indices:
        raise ValueError("X has 0 sample(s) in all its partitions, while a minimum of 1 is required.")
    summaries = [all_summaries[index] for index in indices]
    schema = _merge_schemas(indices, summaries, estimator.categorical_features, constraints)
    if any(values.dtype != object for values in schema.categories.values()):
        # A numeric column is categorical, and the first summaries have only an example of its values.
        full_summaries = summarize(indices, set(schema.categories))
        schema = _merge_schemas(indices, full_summaries, estimator.categorical_features, constraints)
    classes, class_indices = _merge_distinct_values([summary.classes for summary in summaries], read_labels)
    keys, group_indices = _merge_distinct_values([summary.keys for summary in summaries], read_groups)
    shared_schema = scope.scatter(schema)
    encoded = [
        scope.submit(_encode_partition, partitions[index], shared_schema, *mappings, on=workers[index])
        for index, *mappings in zip(indices, class_indices, group_indices)
    ]
    workers = [workers[index] for index in indices]
    return DistributedTable(schema, classes, keys, encoded, workers, summaries, group_indices)


def _assign_workers(scope: TaskScope, partitions: list[Future]) -> list[str]:
    """Return a worker that holds each partition; among replicas, the one with the fewest assigned so far."""
    who_has, workers, load = scope.client.who_has(partitions), [], Counter[str]()
    for future in partitions:
        if not who_has.get(future.key):
            raise WorkerLostError.from_worker("a worker")
        workers.append(min(sorted(who_has[future.key]), key=load.__getitem__))
        load[workers[-1]] += 1
    return workers


def _merge_schemas(
    partition_indices: list[int],
    summaries: list[PartitionSummary],
    categorical_features: Any,
    constraints: list[Any],
) -> Schema:
    input_names = [f"partition {index} of X" for index in partition_indices]
    base_schema = summaries[0].base_schema
    for input_name, summary in zip(input_names, summaries):
        if vars(summary.base_schema) != vars(base_schema):
            raise ValueError(
                f"The columns in {input_name} are not those in {input_names[0]}. "
                "All partitions must have the same columns."
            )
    columns = [summary.columns for summary in summaries]
    return infer_schema(base_schema, columns, input_names, categorical_features, constraints)[0]


def _merge_distinct_values(
    parts: list[Any], read_values: Callable[[Any], Any]
) -> tuple[np.ndarray | None, list[Any]]:
    """Return the sorted union of the partitions' values, and each partition's indices into it."""
    if parts[0] is None:
        return None, parts
    non_empty = [part for part in parts if len(part)] or parts
    if len({part.dtype.kind in "biuf" for part in non_empty}) > 1:
        non_empty = [part.astype(object) for part in non_empty]  # NumPy would convert numbers to strings.
    concatenated = np.concatenate(non_empty)
    values, codes = read_values(concatenated)
    values = values.astype(concatenated.dtype) if concatenated.dtype.kind in "SU" else values
    return values, np.split(codes, np.cumsum([len(part) for part in parts[:-1]], dtype=np.int64))


def _summarize_partition(
    partition_index: int, blocks: dict[str, Any], is_regression: bool, requested_features: Container[int]
) -> PartitionSummary | None:
    X = blocks["X"]
    if sparse.issparse(X) or hasattr(X, "todense"):
        raise TypeError(
            f"Partition {partition_index} of X is sparse, but a fit on Dask requires dense partitions. "
            "Densify them, or fit the sparse matrix on one machine."
        )
    if not (row_count := check_partition_length(partition_index, blocks)):
        return None
    base_schema, columns = read_columns(X, f"partition {partition_index} of X", requested_features)
    classes = read_target(blocks["y"], is_regression, row_count, f"partition {partition_index} of y")[0]
    if "sample_weight" in blocks:
        name = f"partition {partition_index} of sample_weight"
        check_vector_length(read_weights(blocks["sample_weight"], name), name, row_count)
    keys = sizes = missing_key_location = None
    if "groups" in blocks:
        keys, codes = read_groups(blocks["groups"])
        sizes = np.bincount(codes + 1, minlength=len(keys) + 1)[1:]
        if codes.min() < 0:
            missing_key_location = f"row {codes.argmin()} of partition {partition_index}"
    columns = [
        _summarize_column(column, feature in requested_features) for feature, column in enumerate(columns)
    ]
    return PartitionSummary(base_schema, columns, classes, keys, sizes, missing_key_location)


def _summarize_column(column: Column, is_requested: bool) -> Column:
    """Reduce `column` to its distinct values if they may be categories, else to one example of each kind."""
    values, kinds = column.values, find_value_kinds(column)
    if not (is_requested or column.has_category_dtype or "text" in kinds or find_merged_integers(values)):
        values = np.fromiter(kinds.values(), values.dtype, len(kinds))
    elif values.dtype != object:  # Objects are distinct already.
        values = np.unique(values)
    return column._replace(values=values, codes=None, present_count=count_present_rows(column))


def _encode_partition(
    blocks: dict[str, Any], schema: Schema, class_indices: np.ndarray | None, group_indices: np.ndarray | None
) -> EncodedPartition:
    matrix = encode_table(blocks["X"], schema, "the first partition", allow_sparse=False)
    target = to_host(read_target(blocks["y"], class_indices is None, matrix.shape[0])[1])
    weight = to_host(read_weights(blocks["sample_weight"])) if "sample_weight" in blocks else None
    group = None if group_indices is None else np.append(group_indices, -1)[read_groups(blocks["groups"])[1]]
    return EncodedPartition(matrix, target if class_indices is None else class_indices[target], weight, group)
