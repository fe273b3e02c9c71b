"""Call functions on the workers that hold rows, through one Dask actor on each."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import Any

import cloudpickle
import numpy as np
from distributed import get_worker

from xboost._backends.dispatch import resolve_device, select_backend, use_device
from xboost._dask.table import DistributedTable, EncodedPartition
from xboost._dask.tasks import TaskScope, WorkerLostError
from xboost._fit.params import MAX_ROWS, read_runtime_params


class WorkerActor:
    """One worker's partitions, concatenated, and the state that a fit derives from them."""

    def __init__(
        self,
        partition_indices: list[int],
        partitions: list[EncodedPartition],
        backend: str,
        n_jobs: int | None,
    ) -> None:
        self.partition_indices, self.matrices = (
            partition_indices,
            [partition.matrix for partition in partitions],
        )
        self.row_counts = [matrix.shape[0] for matrix in self.matrices]
        if sum(self.row_counts) > MAX_ROWS:
            raise ValueError(
                f"A worker has {sum(self.row_counts):,} rows of X, but a worker takes at most {MAX_ROWS:,}."
            )
        self.target = np.concatenate([partition.target for partition in partitions])
        weights = [
            np.ones(len(partition.target)) if partition.weight is None else partition.weight
            for partition in partitions
        ]
        self.weight = np.concatenate(weights, dtype=np.float64)
        thread_count = read_runtime_params(backend, n_jobs or get_worker().state.nthreads).thread_count
        self.device_context = resolve_device(backend, self.matrices[0])
        with use_device(self.device_context):
            self.backend = select_backend(self.device_context, thread_count)
        #: The state of the current stage: the sorted columns during binning, and then the dataset.
        self.stage: Any = None
        #: Whether `matrices` are kept after binning, for the divergence check.
        self.keeps_matrices = False
        self._sequence_number = 0

    def run(self, sequence_number: int, calls: list[bytes]) -> bytes:
        """Run the pickled `calls`, and return the pickled result of the last one, or the first error."""
        try:
            if sequence_number != self._sequence_number:  # Dask has recreated this actor without its state.
                raise WorkerLostError.from_worker("a worker that then restarted")
            self._sequence_number += 1
            with use_device(self.device_context):
                for call in calls:
                    function, args = pickle.loads(call)
                    result = function(self, *args)
        except Exception as error:
            result = error
        return cloudpickle.dumps(result)

    def __del__(self) -> None:
        if hasattr(self, "backend"):
            self.backend.thread_pool.close()


class ActorGroup:
    """One actor on each worker that has partitions of a table, ordered by first partition."""

    def __init__(self, scope: TaskScope, table: DistributedTable, backend: str, n_jobs: int | None) -> None:
        partitions_by_worker = defaultdict(list)
        for partition_index, worker in enumerate(table.workers):
            partitions_by_worker[worker].append(partition_index)
        futures = [
            scope.submit(
                WorkerActor,
                indices,
                [table.partitions[i] for i in indices],
                backend,
                n_jobs,
                on=worker,
                actor=True,
            )
            for worker, indices in partitions_by_worker.items()
        ]
        self._scope, self._actors = scope, dict(zip(partitions_by_worker, scope.gather(futures)))
        self._sequence_number = 0
        self._pending_calls: list[bytes] = []

    def enqueue_call(self, function: Callable[..., Any], *args: Any) -> None:
        """Queue `function(actor, *args)` for every worker. The next `call_workers` sends it."""
        self._pending_calls.append(cloudpickle.dumps((function, args)))

    def call_workers(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return each worker's `function(actor, *args)`, in one round trip."""
        self.enqueue_call(function, *args)
        calls, self._pending_calls, results = self._pending_calls, [], []
        for worker, reply in self.send_calls(calls).items():
            results.append(pickle.loads(reply))
            if isinstance(results[-1], Exception):
                results[-1].add_note(f"This was raised on the worker {worker}.")
                raise results[-1]
        return results

    def send_calls(self, calls: list[bytes]) -> dict[str, bytes]:
        """Send `calls` and return each worker's reply.

        Errors in the calls are returned in the replies, so an error raised here means that a worker is lost.
        """
        futures, replies = {}, {}
        try:
            for worker, actor in self._actors.items():
                futures[worker] = actor.run(self._sequence_number, calls)
            for worker in futures:
                replies[worker] = self._scope.poll_until_done(futures[worker].result)
        except WorkerLostError:
            raise
        except (OSError, RuntimeError) as error:
            raise WorkerLostError.from_worker(f"the worker {worker}") from error
        self._sequence_number += 1
        return replies

    def sum_over_workers(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return the sum of `function(actor, *args)` over the workers."""
        return reduce(np.add, self.call_workers(function, *args))
