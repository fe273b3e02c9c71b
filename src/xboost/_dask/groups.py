"""`fit_many` on Dask collections. Each group is trained on a worker that holds many of its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Client
from sklearn.base import BaseEstimator

from xboost._core.typing import IndexArray
from xboost._dask.batch import plan_on_worker, train_on_worker
from xboost._dask.fit import create_distributed_trainer, reject_local_only_params
from xboost._dask.table import DistributedTable, EncodedPartition, read_distributed_table
from xboost._dask.tasks import TaskScope, connect_client, retry_on_worker_loss
from xboost._data.batch_input import make_model_counter, make_row_ranges, select_large_groups
from xboost._data.tables import stack_matrices
from xboost._data.training_data import PerModelVectors, TrainingData
from xboost._fit.batch import fit_batch, open_progress_bar
from xboost._fit.factory import EstimatorFactory, ParamOverrides, make_estimator_factory, read_batch_params
from xboost._fit.inputs import FitInputs, validate_training_data
from xboost._fit.params import FitParams, RuntimeParams
from xboost._model.batch import Batch, ModelBlock
from xboost._model.row_ranges import RowRanges, take_matrix_rows


class CollectionFitResult(NamedTuple):
    batch: Batch
    factory: EstimatorFactory
    keys: np.ndarray | None  #: the keys of the groups that have a model
    pooled_keys: np.ndarray | None  #: the keys of the groups that use the pooled model


def fit_collections(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    overrides: ParamOverrides,
    has_pooled: bool,
    min_group_size: int,
    runtime_params: RuntimeParams,
    client: Client | None,
) -> CollectionFitResult:
    """Fit group models as parallel tasks, and models of all rows (a sweep, or pooled) sequentially."""
    blocks: list[ModelBlock] = []  # Kept between retries.

    def fit_pending_models(scope: TaskScope) -> CollectionFitResult:
        table = read_distributed_table(scope, estimator, X, y, sample_weight, groups, overrides)
        selected, keys, pooled_keys = np.arange(make_model_counter(table.keys, overrides).count), None, None
        if table.keys is not None:
            selected = _select_groups(table, has_pooled, min_group_size)
            keys, pooled_keys = table.keys[selected], np.delete(table.keys, selected) if has_pooled else None
        factory = make_estimator_factory(estimator, overrides, selected.tolist(), has_pooled)
        model_count = len(selected) + has_pooled
        # The client holds no rows, so the workers validate the labels and weights.
        training_data = TrainingData(
            None,
            table.schema,
            table.classes,
            PerModelVectors.broadcast_to_models(np.zeros(0, np.int64), model_count),
            None,
            RowRanges.from_shared_rows(model_count, 0),
            "model" if keys is None else "group",
            keys,
        )
        params, has_class = read_batch_params(factory, training_data), np.ones((model_count, 0), bool)
        all_row_models = range(0 if keys is None else len(selected), model_count)
        for model_index in all_row_models:
            reject_local_only_params(vars(factory.make_unfitted(model_index)), has_eval_set=False)

        def train_pending_models(inputs: FitInputs, runtime_params: RuntimeParams) -> list[ModelBlock]:
            trained = [model_index for block in blocks for model_index in block.model_indices.tolist()]
            if keys is not None:
                pending = np.setdiff1d(np.arange(len(selected)), trained)
                with open_progress_bar(runtime_params.verbose, len(pending), "model") as update_progress:
                    for block in _train_groups(scope, table, inputs, factory, selected, pending):
                        blocks.append(block)
                        update_progress(len(block.model_indices))
            for index in sorted(set(all_row_models).difference(trained)):
                block = _fit_all_rows(
                    scope.client, table, factory.make_unfitted(index), params[index], runtime_params
                )
                blocks.append(replace(block, model_indices=np.array([index])))
            return blocks

        batch = fit_batch(
            training_data,
            params,
            runtime_params,
            factory.make_fitted,
            has_class=has_class,
            trainer=train_pending_models,
        )
        return CollectionFitResult(batch, factory, keys, pooled_keys)

    with connect_client(client) as client:
        return retry_on_worker_loss(client, fit_pending_models, blocks.__len__)


def _select_groups(table: DistributedTable, has_pooled: bool, min_group_size: int) -> IndexArray:
    """Return the indices of the groups that get a separate model."""
    assert table.keys is not None
    group_sizes = np.zeros(len(table.keys), np.int64)
    for group_indices, summary in zip(table.group_indices, table.summaries):
        group_sizes[group_indices] += summary.group_sizes
    missing_key_location = next(
        (summary.missing_key_location for summary in table.summaries if summary.missing_key_location), None
    )
    return select_large_groups(table.keys, group_sizes, missing_key_location, has_pooled, min_group_size)


def _fit_all_rows(
    client: Client,
    table: DistributedTable,
    estimator: BaseEstimator,
    params: FitParams,
    runtime_params: RuntimeParams,
) -> ModelBlock:
    with TaskScope(client) as scope:
        training_data, trainer = create_distributed_trainer(scope, table, estimator)
        (block,) = fit_batch(
            training_data,
            [params],
            runtime_params,
            lambda _, model: estimator._copy_with_model(model),
            trainer=trainer,
        ).blocks
    return block


def _assign_partitions(
    table: DistributedTable, group_indices: IndexArray
) -> tuple[IndexArray, dict[int, set[int]]]:
    """Return the partition whose worker trains each group, and the source partitions of each of those."""
    group_partition_sizes: dict[int, dict[int, int]] = defaultdict(dict)
    for partition_index, (partition_groups, summary) in enumerate(zip(table.group_indices, table.summaries)):
        for group_index, size in zip(partition_groups.tolist(), np.asarray(summary.group_sizes).tolist()):
            group_partition_sizes[group_index][partition_index] = size
    sources: dict[int, set[int]] = defaultdict(set)
    destinations, assigned_row_counts = [], [0] * len(table.partitions)
    for sizes in map(group_partition_sizes.__getitem__, group_indices.tolist()):
        # The rows of an evenly distributed group move in any case, so choose the least loaded candidate.
        max_size = max(sizes.values())
        candidates = (index for index, size in sizes.items() if 2 * size > max_size)
        destination = min(candidates, key=assigned_row_counts.__getitem__)
        destinations.append(destination)
        assigned_row_counts[destination] += sum(sizes.values())
        sources[destination].update(sizes)
    return np.array(destinations), sources


def _train_groups(
    scope: TaskScope,
    table: DistributedTable,
    inputs: FitInputs,
    factory: EstimatorFactory,
    group_indices: IndexArray,
    pending: IndexArray,
) -> Iterator[ModelBlock]:
    """Train the models `pending`, and yield blocks as they finish. Model `i` fits `group_indices[i]`."""
    destinations, sources = _assign_partitions(table, group_indices[pending])
    shared_future, input_futures = scope.scatter((inputs, factory)), []
    for destination, partition_indices in sources.items():
        model_indices, worker = pending[destinations == destination], table.workers[destination]
        groups_future = scope.submit(np.asarray, group_indices[model_indices], on=worker)
        row_futures = [
            scope.submit(_take_group_rows, table.partitions[index], groups_future, on=table.workers[index])
            for index in sorted(partition_indices)
        ]
        input_futures.append(
            scope.submit(_build_inputs, shared_future, model_indices, row_futures, on=worker)
        )
    scope.wait(input_futures)  # Validate all groups before training any.
    backend_name, n_jobs = factory.template.backend, factory.template.n_jobs
    futures = [
        scope.submit(_train_models, input_future, backend_name, n_jobs, on=table.workers[destination])
        for destination, input_future in zip(sources, input_futures)
    ]
    for task_index in scope.iterate_completed(futures):
        yield from scope.get_result(futures[task_index])


def _take_group_rows(partition: EncodedPartition, group_indices: IndexArray) -> EncodedPartition:
    """Return the rows of some groups, with each row's group replaced by its index in `group_indices`."""
    assert partition.group_indices is not None
    row_indices = np.flatnonzero(np.isin(partition.group_indices, group_indices))
    matrix = partition.matrix
    return EncodedPartition(
        matrix if len(row_indices) == len(partition.group_indices) else take_matrix_rows(matrix, row_indices),
        partition.target[row_indices],
        None if partition.weight is None else partition.weight[row_indices],
        group_indices.searchsorted(partition.group_indices[row_indices]),
    )


def _build_inputs(
    shared: tuple[FitInputs, EstimatorFactory], model_indices: IndexArray, partitions: list[EncodedPartition]
) -> tuple[FitInputs, IndexArray]:
    """Return the validated inputs of the models `model_indices` of the batch, and those indices."""
    (batch_inputs, factory), (matrices, *vectors) = shared, zip(*partitions)
    target, weight, row_groups = (None if parts[0] is None else np.concatenate(parts) for parts in vectors)
    assert target is not None and row_groups is not None and batch_inputs.training_data.keys is not None
    training_data = replace(
        batch_inputs.training_data,
        X=stack_matrices(list(matrices), ["a partition of X"] * len(matrices)),
        target=PerModelVectors.broadcast_to_models(target, len(model_indices)),
        weight=None if weight is None else PerModelVectors.broadcast_to_models(weight, len(model_indices)),
        row_ranges=make_row_ranges(np.bincount(row_groups), np.argsort(row_groups, kind="stable")),
        keys=batch_inputs.training_data.keys[model_indices],
    )
    params = list(map(batch_inputs.params.__getitem__, model_indices.tolist()))
    factory = replace(
        factory, overrides=factory.overrides and [factory.overrides[index] for index in model_indices]
    )
    has_class = validate_training_data(training_data, params)
    return FitInputs(training_data, params, has_class, factory.make_fitted), model_indices


def _train_models(
    task_input: tuple[FitInputs, IndexArray], backend_name: str, n_jobs: int | None
) -> list[ModelBlock]:
    inputs, model_indices = task_input
    blocks = train_on_worker(inputs, plan_on_worker(inputs, backend_name, 1), backend_name, n_jobs)
    return [replace(block, model_indices=model_indices[block.model_indices]) for block in blocks]
