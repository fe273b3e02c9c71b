"""Fit one model to rows that stay on their workers, using the boosting loop of a local fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from xboost._backends.dispatch import select_backend
from xboost._backends.protocols import BackendProtocol
from xboost._boosting.booster import Booster
from xboost._boosting.divergence import compute_baseline_error, evaluate_model
from xboost._boosting.early_stopping import EarlyStopping
from xboost._core.arrays import HOST
from xboost._core.typing import FloatArray, IndexArray
from xboost._dask.actors import ActorGroup, WorkerActor
from xboost._dask.binning import fit_distributed_bin_mapper
from xboost._dask.dataset import DaskBinnedDataset
from xboost._dask.table import DistributedTable, read_distributed_table
from xboost._dask.tasks import TaskScope, connect_client
from xboost._data.training_data import PerModelVectors, TrainingData, check_any_positive
from xboost._fit.batch import Trainer, open_progress_bar
from xboost._fit.chunk import ChunkTrainer
from xboost._fit.inputs import FitInputs
from xboost._fit.params import FitParams, RuntimeParams, read_fit_params
from xboost._fit.truncation import Evaluator
from xboost._model.batch import ModelBlock
from xboost._model.model import Model
from xboost._model.row_ranges import RowRanges


@contextmanager
def open_distributed_trainer(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, has_eval_set: bool
) -> Iterator[tuple[TrainingData, FitParams, Trainer]]:
    """Yield the arguments of `fit_batch` for one model on Dask collections, valid until the block exits."""
    reject_local_only_params(vars(estimator), has_eval_set)
    with connect_client() as client, TaskScope(client) as scope:
        table = read_distributed_table(scope, estimator, X, y, sample_weight)
        params = read_fit_params(vars(estimator), table.schema, table.classes)
        training_data, trainer = create_distributed_trainer(scope, table, estimator)
        yield training_data, params, trainer


def reject_local_only_params(params: Mapping[str, Any], has_eval_set: bool) -> None:
    if params.get("warm_start"):
        raise ValueError(
            "warm_start does not work with a Dask X. Set warm_start=False, and fit all rounds in one call."
        )
    if params.get("early_stopping") and not has_eval_set:
        raise ValueError(
            "early_stopping cannot split validation_fraction from the rows of a Dask X. Pass X_val and y_val "
            "to fit, in memory, or set early_stopping=False."
        )


def create_distributed_trainer(
    scope: TaskScope, table: DistributedTable, estimator: BaseEstimator
) -> tuple[TrainingData, Trainer]:
    """Start the actors, and return the `training_data` and `trainer` arguments of `fit_batch`.

    The client holds no rows, so `training_data` has one row per class, with that class's total weight.
    """
    actors = ActorGroup(scope, table, estimator.backend, estimator.n_jobs)
    max_weights = np.array(actors.call_workers(_get_max_weight))
    check_any_positive(max_weights, "sample_weight")
    max_weight, class_count = float(max_weights.max()), 1 if table.classes is None else len(table.classes)
    class_totals, class_row_counts, worker_row_counts, worker_partition_counts = zip(
        *actors.call_workers(_normalize_and_summarize_weights, max_weight, class_count)
    )
    partition_counts = {index: count for counts in worker_partition_counts for index, count in counts.items()}
    summary = _WeightSummary(
        np.sum(class_totals, axis=0),
        np.sum(class_row_counts, axis=0),
        max_weight,
        list(worker_row_counts),
        np.array([partition_counts[index] for index in range(len(partition_counts))]),
    )
    training_data = TrainingData(
        None,
        table.schema,
        table.classes,
        PerModelVectors.broadcast_to_models(np.arange(class_count), 1),
        PerModelVectors.broadcast_to_models(summary.class_totals, 1),
        RowRanges.from_shared_rows(1, class_count),
    )
    return training_data, partial(_train_on_actors, actors, summary)


@dataclass(frozen=True)
class _WeightSummary:
    class_totals: np.ndarray  #: (n_classes,) sums of the weights, after division by `weight_scale`
    class_row_counts: FloatArray  #: (n_classes,) counts of rows of positive weight
    weight_scale: float  #: the maximum of `sample_weight`
    worker_row_counts: list[int]  #: (n_workers,) counts of all rows
    partition_row_counts: IndexArray  #: (n_partitions,) counts of rows of positive weight


def _train_on_actors(
    actors: ActorGroup, summary: _WeightSummary, inputs: FitInputs, runtime_params: RuntimeParams
) -> list[ModelBlock]:
    # `runtime_params.backend` applies to the workers. The client only searches histograms, on the host.
    with (
        select_backend(HOST, runtime_params.thread_count) as backend,
        open_progress_bar(runtime_params.verbose, inputs.params[0].round_count, "round") as update_progress,
    ):
        return _DaskChunkTrainer(inputs, actors, summary).train(backend, update_progress)


class _DaskChunkTrainer(ChunkTrainer):
    """A chunk of one model, whose rows are held by `actors`."""

    def __init__(self, inputs: FitInputs, actors: ActorGroup, summary: _WeightSummary) -> None:
        super().__init__(inputs, np.arange(1), HOST)
        self.actors, self.summary = actors, summary

    def make_booster(self, backend: BackendProtocol) -> tuple[Booster, list[EarlyStopping | None]]:
        actors, summary = self.actors, self.summary
        if self.can_diverge:
            actors.enqueue_call(_keep_matrices)
        if not self.inputs.has_class.all():
            actors.enqueue_call(_remap_classes, self.target[0])
        bin_mapper = fit_distributed_bin_mapper(
            actors, self.training_data.schema, summary.worker_row_counts, self.shared_params.max_bins
        )
        per_model_params = replace(self.make_per_model_params(), weight_scale=summary.weight_scale)
        dataset = DaskBinnedDataset(backend, actors, bin_mapper, summary.partition_row_counts)
        booster = Booster(dataset, bin_mapper, self.shared_params, per_model_params)
        return booster, self.make_early_stoppings(per_model_params)

    def compute_class_totals(self) -> tuple[FloatArray, FloatArray | None]:
        return self.summary.class_totals[self.classes], self.summary.class_row_counts[self.classes]

    def make_evaluator(self, thread_count: int) -> Evaluator:
        (class_factor,) = self.make_per_model_params().class_factor
        if self.training_data.classes is None:
            mean = class_factor[0] * sum(self.actors.call_workers(_sum_deviations, 0.0, 1))
            baseline_error = class_factor[0] * sum(self.actors.call_workers(_sum_deviations, mean, 2))
        else:
            class_weight = class_factor * self.summary.class_totals[self.classes[0]]
            baseline_error = compute_baseline_error(np.arange(len(class_factor)), class_weight, False)
        return lambda _, model, is_staged: self.actors.sum_over_workers(
            _evaluate_partitions, model, class_factor, baseline_error, is_staged
        )


def _keep_matrices(actor: WorkerActor) -> None:
    actor.keeps_matrices = True


def _get_max_weight(actor: WorkerActor) -> float:
    return actor.weight.max()


def _split_by_partition(actor: WorkerActor, values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, np.cumsum(actor.row_counts[:-1], dtype=np.int64))


def _normalize_and_summarize_weights(
    actor: WorkerActor, max_weight: float, class_count: int
) -> tuple[np.ndarray, np.ndarray, int, dict[int, int]]:
    """Divide the weights by `max_weight`, and return this worker's part of the `_WeightSummary`."""
    actor.weight /= max_weight
    has_weight = actor.weight > 0
    class_indices = actor.target if class_count > 1 else np.zeros(len(has_weight), np.uint8)
    partition_counts = [int(np.count_nonzero(mask)) for mask in _split_by_partition(actor, has_weight)]
    return (
        np.bincount(class_indices, actor.weight, class_count),
        np.bincount(class_indices, has_weight, class_count),
        len(has_weight),
        dict(zip(actor.partition_indices, partition_counts)),
    )


def _remap_classes(actor: WorkerActor, class_mapping: IndexArray) -> None:
    """Convert the targets to the model's class indices, which omit the classes without weight."""
    actor.target = class_mapping[actor.target]


def _sum_deviations(actor: WorkerActor, center: float, power: int) -> float:
    return float(actor.weight @ np.where(actor.weight > 0, actor.target - center, 0.0) ** power)


def _evaluate_partitions(
    actor: WorkerActor, model: Model, class_factor: FloatArray, baseline_error: float, is_staged: bool
) -> FloatArray:
    weights = actor.weight * class_factor[0 if model.classes is None else actor.target]
    thread_count = actor.backend.thread_pool.thread_count
    total = np.zeros((len(model.trees) if is_staged else 1, 2))
    for matrix, target, weight in zip(
        actor.matrices, _split_by_partition(actor, actor.target), _split_by_partition(actor, weights)
    ):
        if weight.any():
            X = actor.device_context.to_device(matrix)
            total += evaluate_model(model, X, target, weight, baseline_error, thread_count, is_staged)
    return total
