"""Fit a batch of models, chunk by chunk. A single fit is a batch of one model."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from xboost._backends.dispatch import resolve_device, select_backend, use_device
from xboost._backends.protocols import BackendProtocol
from xboost._boosting.divergence import MAX_STABLE_RATE
from xboost._core.arrays import HOST
from xboost._core.interop import is_out_of_memory
from xboost._core.threads import ThreadPool
from xboost._core.typing import BoolArray, IndexArray
from xboost._data.training_data import TrainingData
from xboost._fit import planning
from xboost._fit.chunk import ChunkTrainer
from xboost._fit.inputs import EstimatorBuilder, FitInputs, SingleFitOptions, validate_training_data
from xboost._fit.params import FitParams, RuntimeParams
from xboost._fit.truncation import DIVERGED
from xboost._model.batch import Batch, ModelBlock
from xboost._model.model import is_additive

#: A model with at least this many elements (rows x features) uses all threads. Smaller models use one thread
#: per chunk.
_MIN_MULTITHREADED_ELEMENTS = 2_000_000

#: Trains every model of a batch: `train_locally`, or a function of `xboost._dask`.
type Trainer = Callable[[FitInputs, RuntimeParams], list[ModelBlock]]


def fit_batch(
    training_data: TrainingData,
    params: Sequence[FitParams],
    runtime_params: RuntimeParams,
    make_estimator: EstimatorBuilder,
    *,
    options: SingleFitOptions | None = None,
    has_class: BoolArray | None = None,
    trainer: Trainer | None = None,
) -> Batch:
    """Validate `training_data` and fit one model per entry of `params`, by default in this process.

    `has_class` is the result of `validate_training_data`; passing it skips the validation.
    """
    if has_class is None:
        has_class = validate_training_data(training_data, params)
    inputs = FitInputs(training_data, params, has_class, make_estimator, options or SingleFitOptions())
    blocks = (trainer or train_locally)(inputs, runtime_params)
    _warn_unvalidated(inputs, blocks)
    _warn_diverged(inputs, blocks)
    blocks = sorted(blocks, key=lambda block: block.model_indices[0])
    return Batch(training_data.schema, training_data.classes, tuple(blocks))


def train_locally(inputs: FitInputs, runtime_params: RuntimeParams) -> list[ModelBlock]:
    """Train in this process. The progress bar counts the rounds of a single fit, or the models of a batch."""
    training_data, thread_count = inputs.training_data, runtime_params.thread_count
    device_context = resolve_device(runtime_params.backend, training_data.X)
    with (
        use_device(device_context),
        select_backend(device_context, thread_count) as backend,
    ):
        worker_count = thread_count if device_context == HOST else 1
        chunks = planning.plan_chunks(inputs, backend, worker_count)
        if training_data.model_noun is None:
            round_count = inputs.params[0].round_count - inputs.options.init_round_count
            with open_progress_bar(runtime_params.verbose, round_count, "round") as update_progress:
                return train_chunk(inputs, chunks[0], backend, update_progress)
        with open_progress_bar(runtime_params.verbose, len(training_data), "model") as update_progress:
            training_data = training_data.to_device(device_context, backend.get_chunk_bytes())
            inputs = replace(inputs, training_data=training_data)
            return _train_chunks(inputs, chunks, backend, worker_count, update_progress)


def _train_chunks(
    inputs: FitInputs,
    chunks: list[IndexArray],
    backend: BackendProtocol,
    worker_count: int,
    update_progress: Callable[[int], object],
) -> list[ModelBlock]:
    """Train the chunks of large models sequentially, and then the other chunks concurrently."""
    training_data, blocks, small_chunks = inputs.training_data, [], []

    def collect_blocks(chunk_blocks: list[ModelBlock]) -> None:
        blocks.extend(chunk_blocks)
        update_progress(sum(len(block.model_indices) for block in chunk_blocks))

    def train_small_chunk(model_indices: IndexArray, check_cancelled: Callable[[], None]) -> list[ModelBlock]:
        return train_chunk(inputs, model_indices, backend_class(HOST), check_cancelled)

    backend_class: Callable[..., BackendProtocol] = type(backend)
    for model_indices in chunks:
        element_count = training_data.row_ranges.length[model_indices[0]] * training_data.schema.n_features
        if worker_count > 1 and len(chunks) > 1 and element_count < _MIN_MULTITHREADED_ELEMENTS:
            small_chunks.append(model_indices)
        else:
            collect_blocks(train_chunk(inputs, model_indices, backend))
    if small_chunks:
        ThreadPool(worker_count).map_unordered(train_small_chunk, small_chunks, collect_blocks)
    return blocks


def train_chunk(
    inputs: FitInputs,
    model_indices: IndexArray,
    backend: BackendProtocol,
    on_progress: Callable[[], object] = lambda: None,
) -> list[ModelBlock]:
    """Train one chunk, calling `on_progress` once per round. If memory runs out, retry on each half."""
    try:
        return ChunkTrainer(inputs, model_indices, backend.device_context).train(backend, on_progress)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        error_message = str(error)  # The traceback references the arrays, so retry outside of this block.
    if len(model_indices) > 1:
        halves = planning.split_in_half(model_indices)
        return [block for half in halves for block in train_chunk(inputs, half, backend, on_progress)]
    training_data, model_index = inputs.training_data, int(model_indices[0])
    row_count = int(training_data.row_ranges.length[model_index])
    required_bytes = planning.estimate_model_bytes(inputs, model_index, row_count, backend)
    required_bytes += row_count * (10 * training_data.schema.n_features + 64)
    raise MemoryError(
        f"The fit{training_data.describe_model(model_index)} needs about {required_bytes / 2**20:,.1f} MiB "
        f"on {backend.device_context.device}, which exceeds the free memory. Free memory, use fewer rows, "
        f"lower max_bins, or change backend. ({error_message})"
    )


def _warn_unvalidated(inputs: FitInputs, blocks: list[ModelBlock]) -> None:
    """Warn once for all models that request early stopping but have no validation rows."""
    model_indices = [
        model_index
        for block in blocks
        if inputs.params[block.model_indices[0]].early_stopping
        and (inputs.training_data.classes is None or block.class_indices.shape[1] > 1)
        for index, model_index in enumerate(block.model_indices.tolist())
        if index not in block.validation_curves
    ]
    if model_indices:
        others = f" and of {len(model_indices) - 1} more" if len(model_indices) > 1 else ""
        warnings.warn(
            f"The rows{inputs.training_data.describe_model(min(model_indices))}{others} are too few for a "
            "validation split, so early_stopping=True is ignored for them.",
            stacklevel=2,
        )


def _warn_diverged(inputs: FitInputs, blocks: list[ModelBlock]) -> None:
    """Warn once for all models that diverged."""
    model_indices = np.concatenate([block.model_indices[block.stop_reasons == DIVERGED] for block in blocks])
    if len(model_indices):
        first_index = int(model_indices.min())
        others = f" and {len(model_indices) - 1} more" if len(model_indices) > 1 else ""
        advice = f"Lower learning_rate to {MAX_STABLE_RATE:g} or less."
        if not is_additive(inputs.params[first_index].shared_params.algorithm):
            advice = "Lower learning_rate, or transform a skewed y, for example by its logarithm."
        warnings.warn(
            f"The fit{inputs.training_data.describe_model(first_index)} with learning_rate="
            f"{inputs.params[first_index].learning_rate:g}{others} diverged. The rounds after the one with "
            f"the lowest training error were dropped. {advice}",
            ConvergenceWarning,
            stacklevel=2,
        )


@contextmanager
def open_progress_bar(verbose: bool, total: int, unit: str) -> Iterator[Callable[..., object]]:
    """Yield `update_progress(count=1)`, which does nothing unless `verbose`."""
    if not verbose:
        yield lambda count=1: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as progress_bar:
        yield progress_bar.update
