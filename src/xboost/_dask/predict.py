"""Predict and score each partition separately. This needs no client, and runs on any Dask scheduler."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from xboost._core.arrays import DeviceContext, to_host
from xboost._core.typing import Array
from xboost._dask.partitions import (
    align_collections,
    check_partition_length,
    get_partition_lengths,
    zip_partitions,
)
from xboost._data.targets import read_target, read_weights
from xboost._data.training_data import check_any_positive, check_vector_length
from xboost._fit.scoring import find_class_indices


def predict_lazily(estimator: Any, X: Any, method: str) -> da.Array:
    """Return the result of the prediction `method` as a Dask array with a chunk for each partition of `X`."""
    estimator = _copy_for_tasks(estimator)
    example = estimator._run_prediction(np.full((1, estimator.n_features_in_), np.nan), method)
    return _map_partitions(estimator, method, align_collections(X), example, axis=0)


def predict_batch_lazily(models: Any, X: Any, groups: Any, method: str) -> da.Array:
    """Like `predict_lazily`, for a `ModelBatch`. Without `groups`, the rows are on the second axis."""
    models = copy.copy(models)
    models._factory = replace(models._factory, template=_copy_for_tasks(models._factory.template))
    models._library = None
    row = np.full((1, models._batch.schema.n_features), np.nan)
    key = None if groups is None else np.resize(models.keys_, 1)
    example = getattr(models, method)(row, groups=key)
    return _map_partitions(
        models, method, align_collections(X, groups=groups), example, axis=int(groups is None)
    )


def score_partitions(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy or R², computed from sufficient statistics of each partition."""
    shared = _wrap_shared(_copy_for_tasks(estimator))
    partitions = _split_into_partitions(align_collections(X, y=y, sample_weight=sample_weight))
    statistics = dask.compute(
        *(
            dask.delayed(_compute_score_statistics)(shared, index, blocks)
            for index, blocks in enumerate(partitions)
        )
    )
    weight, loss, mean, squared_deviations = np.array(statistics).T
    check_any_positive(weight, "sample_weight")
    total = weight.sum()
    if estimator._model.classes is None:
        total = squared_deviations.sum() + weight @ (mean - weight @ mean / total) ** 2
    # As in scikit-learn, a constant target scores 1 if it is predicted exactly, and otherwise 0.
    return float(1 - loss.sum() / total if total else not loss.any())


def _copy_for_tasks(estimator: Any) -> Any:
    """Return a copy that a refit does not affect. Dask runs a task per thread, so n_jobs defaults to 1."""
    estimator = copy.copy(estimator)
    estimator.n_jobs = estimator.n_jobs or 1
    return estimator


def _wrap_shared(value: Any) -> Any:
    """Wrap `value` as a single graph node that all tasks share."""
    return dask.delayed(value, traverse=False, pure=False)


def _split_into_partitions(collections: dict[str, Any]) -> list[dict[str, Any]]:
    # Dask's optimizer may merge the partitions of a frame, and differently for each selection of columns.
    delayed = {name: collection.to_delayed(optimize_graph=False) for name, collection in collections.items()}
    return zip_partitions(
        {name: blocks if isinstance(blocks, list) else blocks.ravel() for name, blocks in delayed.items()}
    )


def _map_partitions(
    predictor: Any, method: str, collections: dict[str, Any], example: np.ndarray, axis: int
) -> da.Array:
    X, shared, empty = collections["X"], _wrap_shared(predictor), example.take([], axis=axis)
    meta = DeviceContext.from_array(X._meta).to_device(empty) if empty.dtype.kind in "biuf" else empty
    # The graph is built explicitly: `dask.delayed` would release a persisted frame's partitions, and
    # `dask.array.concatenate` would drop the chunks of empty ones.
    name, trailing_index = f"{method}-{uuid4().hex}", (0,) * (empty.ndim - axis - 1)
    partitions = _split_into_partitions(collections)
    layer: dict[Any, Any] = {}
    for partition_index, blocks in enumerate(partitions):
        task = partial(_predict_partition, method, partition_index, list(blocks), meta)
        block_keys = (block.key for block in blocks.values())
        layer[name, *(0,) * axis, partition_index, *trailing_index] = task, shared.key, *block_keys
    # The blocks of a collection share one graph, so those of the first partition cover all dependencies.
    graph = HighLevelGraph.from_collections(name, layer, [shared, *partitions[0].values()])
    chunks = [get_partition_lengths(X) if dim == axis else (size,) for dim, size in enumerate(empty.shape)]
    return da.Array(graph, name, tuple(chunks), meta=meta)


def _predict_partition(
    method: str, partition_index: int, names: list[str], empty: Array, predictor: Any, *values: Any
) -> Array:
    blocks = dict(zip(names, values))
    return getattr(predictor, method)(**blocks) if check_partition_length(partition_index, blocks) else empty


def _compute_score_statistics(
    estimator: Any, partition_index: int, blocks: dict[str, Any]
) -> tuple[float, float, float, float]:
    """Return a partition's total weight and loss, and its target's mean and sum of squared deviations."""
    if not (row_count := check_partition_length(partition_index, blocks)):
        return 0, 0, 0, 0
    classes, name = estimator._model.classes, f"partition {partition_index} of sample_weight"
    labels, target = read_target(blocks["y"], classes is None, row_count, f"partition {partition_index} of y")
    weight = check_vector_length(
        read_weights(blocks.get("sample_weight", np.ones(row_count)), name), name, row_count
    )
    target, weight = to_host(target), to_host(weight).astype(np.float64)
    predicted, total = to_host(estimator.predict(blocks["X"])), weight.sum()
    if labels is not None:
        class_indices = find_class_indices(classes, labels)[target]
        is_correct = (class_indices >= 0) & (classes[class_indices] == predicted)
        return total, weight @ ~is_correct, 0, 0
    mean = weight @ target / (total or 1.0)
    return total, weight @ (predicted - target) ** 2, mean, weight @ (target - mean) ** 2
