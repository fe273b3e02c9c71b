"""Align the partitions of a Dask table with those of its labels, weights and groups."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series

from xboost._data.tables import is_dask_collection
from xboost._data.targets import convert_to_array
from xboost._data.training_data import check_vector_length

_ALIGNMENT_HINT = "Select them from one Dask frame, or give them the same row chunks."


def get_partition_lengths(X: Any) -> tuple[float, ...]:
    """Return the row count of each partition, or NaN where it is unknown before computing."""
    return X.chunks[0] if isinstance(X, da.Array) else (math.nan,) * X.npartitions


def align_collections(X: Any, **vectors: Any) -> dict[str, Any]:
    """Return `X` and the given `vectors` by name, as collections that are partitioned only by rows."""
    if getattr(X, "ndim", None) != 2:
        raise ValueError(f"A Dask X must be an array or a frame of rows and features, but is {X!r:.80}.")
    if isinstance(X, da.Array) and len(X.chunks[1]) > 1:
        X = X.rechunk({1: -1})
    given_vectors = {name: vector for name, vector in vectors.items() if vector is not None or name == "y"}
    return {"X": X} | {
        name: _align_vector(get_partition_lengths(X), vector, name) for name, vector in given_vectors.items()
    }


def _align_vector(lengths: tuple[float, ...], vector: Any, name: str) -> Any:
    has_known_lengths = not math.isnan(sum(lengths))
    if not is_dask_collection(vector):
        vector = convert_to_array(vector, name)
        if not has_known_lengths:
            raise TypeError(
                f"{name} is in memory, but the lengths of the partitions of X are unknown. Make {name} a "
                "column of the same Dask frame, or a Dask array with the same chunks of rows."
            )
        vector = da.from_array(vector, chunks=-1, name=False)
    if vector.ndim != 1 and (vector.ndim != 2 or vector.shape[1] != 1):
        raise ValueError(
            f"With a Dask X, {name} must have one value per row, but has shape {vector.shape}. Call fit "
            "once for each column."
        )
    if has_known_lengths and not math.isnan(sum(get_partition_lengths(vector))):
        check_vector_length(vector if vector.ndim == 1 else vector[:, 0], name, int(sum(lengths)))
        return vector.rechunk({0: lengths})
    return vector


def zip_partitions(partitions: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Regroup each collection's partitions into one dictionary per partition index."""
    for name, blocks in partitions.items():
        if len(blocks) != len(partitions["X"]):
            raise ValueError(
                f"{name} has {len(blocks)} partitions, but X has {len(partitions['X'])}. {_ALIGNMENT_HINT}"
            )
    return [dict(zip(partitions, blocks)) for blocks in zip(*partitions.values())]


def check_partition_length(partition_index: int, blocks: Mapping[str, Any]) -> int:
    """Return a partition's row count, after checking that all its blocks have the same rows."""
    X = blocks["X"]
    for name, block in blocks.items():
        if block.shape[0] != X.shape[0]:
            raise ValueError(
                f"Partition {partition_index} has {block.shape[0]} rows of {name}, but {X.shape[0]} of X. "
                f"{_ALIGNMENT_HINT}"
            )
        # Dask may run a shuffle once for each selection of columns, and each run may order rows differently.
        if (
            is_pandas_like_dataframe(X)
            and is_pandas_like_series(block)
            and _is_permutation(X.index, block.index)
        ):
            raise ValueError(
                f"Partition {partition_index} has the rows of {name} in another order than those of X. "
                "Call persist() on the frame before selecting them from it."
            )
    return X.shape[0]


def _is_permutation(index: Any, other: Any) -> bool:
    return not index.equals(other) and index.sort_values().equals(other.sort_values())
