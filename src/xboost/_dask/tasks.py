"""Connect to a cluster, submit and wait for tasks, detect lost workers, and release futures."""

from __future__ import annotations

import itertools
import queue
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from distributed import Client, Future, LocalCluster, futures_of

from xboost._core.threads import resolve_thread_count

#: The interval between checks for lost workers while waiting for a task.
_POLL_INTERVAL_SECONDS = 0.5
#: How long to wait for a new worker after a cluster has lost all its workers.
_WORKER_TIMEOUT_SECONDS = 60.0
#: A batch fails after this many consecutive worker losses during which no model finished.
_MAX_ATTEMPTS = 3


class WorkerLostError(RuntimeError):
    """A worker that held data of the fit has left the cluster."""

    @classmethod
    def from_worker(cls, description: str) -> Self:
        return cls(
            f"The fit lost {description} and the rows that it held, so no model was made. Check the worker "
            "logs for the cause, which is often insufficient memory, and fit again. Data that was scattered "
            "to a lost worker must be scattered again."
        )


@contextmanager
def connect_client(client: Any = None) -> Iterator[Client]:
    """Yield `client`, or else the current client, or else the client of a temporary in-process cluster."""
    if client is None:
        with suppress(ValueError):
            client = Client.current()
    elif not isinstance(client, Client):
        raise TypeError(f"client must be a dask.distributed.Client, but is {client!r:.80}.")
    with ExitStack() as stack:
        if client is None:
            # The kernels release the GIL, and threads need no `__main__` guard in the user's script.
            cluster = LocalCluster(
                n_workers=1,
                threads_per_worker=resolve_thread_count(None),
                processes=False,
                memory_limit=None,
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
            )
            stack.enter_context(cluster)
            client = Client(cluster, set_as_default=False, direct_to_workers=True)
            stack.callback(client.close)
        with client.as_current():
            yield client


class TaskScope:
    """The futures of one operation. Leaving the `with` block releases them from the workers."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._owned_futures: list[Future] = []
        self._persisted_futures: list[Future] = []
        self._required_workers: set[str] = set()
        self._last_worker_time = time.monotonic() if client.nthreads() else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._owned_futures and self.client.status == "running":
            self.client.cancel(self._owned_futures)
        # The user may hold the persisted partitions too, so they must not be cancelled. `persist` created
        # their futures for this scope, so releasing them does not affect the user's.
        for future in self._owned_futures + self._persisted_futures:
            future.release()

    def submit(
        self, function: Callable[..., Any], *args: Any, on: str | None = None, **options: Any
    ) -> Future:
        """Submit a task. `on` pins it to a worker, because work stealing would transfer its rows."""
        if on is not None:
            self._required_workers.add(on)
        self._owned_futures.append(self.client.submit(function, *args, pure=False, workers=on, **options))
        return self._owned_futures[-1]

    def get_thread_count(self, timeout: float) -> int:
        """Return the total thread count of the workers, after waiting up to `timeout` seconds for one."""
        self.client.wait_for_workers(1, timeout=timeout)
        return max(1, sum(self.client.nthreads().values()))

    def scatter(self, value: Any, everywhere: bool = False) -> Future:
        """Scatter `value`, to all workers if `everywhere`, and return its future."""
        try:
            self._owned_futures += self.client.scatter([value], broadcast=everywhere, hash=False)
        except OSError as error:
            raise WorkerLostError.from_worker("a worker") from error
        return self._owned_futures[-1]

    def persist(self, collections: list[Any]) -> list[list[Future]]:
        """Return each collection's partitions. One graph computes them all, so shared tasks run once."""
        partitions: list[list[Future]] = []
        for collection in self.client.persist(collections):
            # A persisted frame's keys are only aliases, which the scheduler does not know.
            futures = {future.key[1:]: future for future in futures_of(collection)}
            partitions.append([futures[index] for index in sorted(futures)])
            self._persisted_futures += partitions[-1]
        return partitions

    def iterate_completed(self, futures: Sequence[Future]) -> Iterator[int]:
        """Yield the index of each future as it completes. Raises the error of a failed task."""
        completed: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index, future in enumerate(futures):
            future.add_done_callback(lambda _, index=index: completed.put(index))
        for _ in futures:
            index = self.poll_until_done(lambda timeout: completed.get(timeout=timeout))
            if futures[index].status in ("error", "cancelled"):
                self.get_result(futures[index])
            yield index

    def wait(self, futures: Sequence[Future]) -> None:
        for _ in self.iterate_completed(futures):
            pass

    def get_result(self, future: Future) -> Any:
        # A fetch that times out restarts its transfer, so the timeout doubles on each attempt.
        multipliers = (2**attempt for attempt in itertools.count(2))
        try:
            return self.poll_until_done(lambda timeout: future.result(timeout * next(multipliers)), future)
        except BaseException as error:
            if future.cancelled() and not isinstance(error, KeyboardInterrupt):
                raise WorkerLostError.from_worker("a worker") from error
            raise

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        results = {index: self.get_result(futures[index]) for index in self.iterate_completed(futures)}
        return [results[index] for index in range(len(futures))]

    def poll_until_done[T](self, attempt: Callable[[float], T], task: Future | None = None) -> T:
        """Repeat `attempt(timeout)` while it times out. Raises if a required worker is lost."""
        while True:
            try:
                return attempt(_POLL_INTERVAL_SECONDS)
            except (TimeoutError, queue.Empty):
                if task is not None and task.status == "error":
                    raise  # The task itself raised the TimeoutError.
            workers = self.client.nthreads()
            if lost_workers := self._required_workers - workers.keys():
                raise WorkerLostError.from_worker(f"the worker {min(lost_workers)}")
            if workers:
                self._last_worker_time = time.monotonic()
            elif (
                self._last_worker_time is not None
                and time.monotonic() - self._last_worker_time > _WORKER_TIMEOUT_SECONDS
            ):
                raise RuntimeError(
                    f"The cluster has lost all its workers, and none has started within "
                    f"{_WORKER_TIMEOUT_SECONDS:g} seconds. Start a worker, and fit again."
                )


def retry_on_worker_loss[T](
    client: Client, attempt: Callable[[TaskScope], T], get_progress: Callable[[], int]
) -> T:
    """Return `attempt(scope)`, retrying if a worker is lost. `get_progress` counts the completed work."""
    failure_count, last_progress = 0, get_progress()
    while True:
        try:
            with TaskScope(client) as scope:
                return attempt(scope)
        except WorkerLostError:
            failure_count, last_progress = (
                (1 if get_progress() > last_progress else failure_count + 1),
                get_progress(),
            )
            if failure_count == _MAX_ATTEMPTS:
                raise
