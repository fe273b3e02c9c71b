"""Distribute the models of an in-memory batch over a cluster, with one task per chunk."""

from __future__ import annotations

from distributed import Client

from xboost._backends.dispatch import resolve_device, select_backend, use_device
from xboost._core.threads import resolve_thread_count
from xboost._core.typing import IndexArray
from xboost._dask.tasks import TaskScope, connect_client, retry_on_worker_loss
from xboost._fit.batch import open_progress_bar, train_chunk
from xboost._fit.inputs import FitInputs
from xboost._fit.params import RuntimeParams
from xboost._fit.planning import plan_chunks
from xboost._model.batch import ModelBlock


def train_on_cluster(
    client: Client, n_jobs: int | None, inputs: FitInputs, runtime_params: RuntimeParams
) -> list[ModelBlock]:
    """Train on `client`, as the `trainer` of `fit_batch`. Each worker resolves `n_jobs` for its machine."""
    backend_name = runtime_params.backend
    chunks: list[IndexArray] = []
    chunk_blocks: dict[int, list[ModelBlock]] = {}

    def train_pending_chunks(scope: TaskScope) -> None:
        thread_count = scope.poll_until_done(scope.get_thread_count)
        inputs_future = scope.scatter(inputs, everywhere=True)
        if not chunks:
            # The chunk size depends on the device memory, which only a worker can query.
            chunks.extend(
                scope.get_result(scope.submit(plan_on_worker, inputs_future, backend_name, thread_count))
            )
        pending = [index for index in range(len(chunks)) if index not in chunk_blocks]
        futures = [
            scope.submit(train_on_worker, inputs_future, [chunks[index]], backend_name, n_jobs)
            for index in pending
        ]
        for task_index in scope.iterate_completed(futures):
            chunk_blocks[pending[task_index]] = scope.get_result(futures[task_index])
            futures[task_index].release()
            update_progress(len(chunks[pending[task_index]]))

    with (
        connect_client(client),
        open_progress_bar(runtime_params.verbose, len(inputs.training_data), "model") as update_progress,
    ):
        retry_on_worker_loss(client, train_pending_chunks, chunk_blocks.__len__)
    return [block for blocks in chunk_blocks.values() for block in blocks]


def plan_on_worker(inputs: FitInputs, backend_name: str, thread_count: int) -> list[IndexArray]:
    device_context = resolve_device(backend_name, inputs.training_data.X)
    with use_device(device_context), select_backend(device_context) as backend:
        return plan_chunks(inputs, backend, thread_count)


def train_on_worker(
    inputs: FitInputs, chunks: list[IndexArray], backend_name: str, n_jobs: int | None
) -> list[ModelBlock]:
    """Train on this worker's device. Dask runs one task per thread, so a task defaults to one thread."""
    device_context = resolve_device(backend_name, inputs.training_data.X)
    with (
        use_device(device_context),
        select_backend(device_context, resolve_thread_count(n_jobs or 1)) as backend,
    ):
        return [block for model_indices in chunks for block in train_chunk(inputs, model_indices, backend)]
