"""The thread pool of one fit or prediction.

Each call has a separate pool: a global one would hang after `fork`, and Numba's `prange` aborts under
concurrent callers or hangs after `fork`, depending on its threading layer.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from functools import lru_cache
from itertools import pairwise

import joblib

#: Costs count elementary operations. Below this cost per thread, waking a thread costs more than it saves.
_MIN_COST_PER_THREAD = 400_000

#: The cost of the first call of an interruptible loop, and the duration below which the next call is doubled.
_FIRST_CALL_COST, _MIN_CALL_SECONDS = 2e7, 0.05


def get_core_count() -> int:
    """Return the number of cores that this process may currently use.

    `joblib.cpu_count` reads cgroup files, which takes longer than a small prediction. So its result is reused
    within one second, unless the CPU affinity or LOKY_MAX_CPU_COUNT has changed.
    """
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return _count_cores((affinity, os.environ.get("LOKY_MAX_CPU_COUNT"), int(time.monotonic())))


@lru_cache(maxsize=1)
def _count_cores(cache_key: object) -> int:
    return joblib.cpu_count()


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the thread count for `n_jobs`. joblib limits its workers through OMP_NUM_THREADS."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    limit = os.environ.get("OMP_NUM_THREADS", "")
    core_count = min(get_core_count(), int(limit)) if limit.isdigit() and int(limit) else get_core_count()
    return max(1, core_count + 1 + (n_jobs or -1))


class ThreadPool:
    """Runs functions that release the GIL in parallel. Threads start on first use."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executor: ThreadPoolExecutor | None = None

    def count_useful_threads(self, size: int, cost: float) -> int:
        """Return how many threads to use for `size` items whose total cost is `cost`."""
        return max(1, min(self.thread_count, size, int(cost / _MIN_COST_PER_THREAD)))

    def submit(self, function: Callable[..., object], *args: object) -> Future[object]:
        """Run `function(*args)` on a worker thread. The calling thread is one of the `thread_count`."""
        self._executor = self._executor or ThreadPoolExecutor(self.thread_count - 1, "xboost")
        return self._executor.submit(function, *args)

    def parallel_for(self, function: Callable[..., object], size: int, cost: float, *args: object) -> None:
        """Call `function(start, stop, *args)` on equal subranges of `range(size)`."""
        part_count = self.count_useful_threads(size, cost)
        if part_count == 1:
            function(0, size, *args)
            return
        bounds = [size * index // part_count for index in range(part_count + 1)]
        futures = [self.submit(function, start, stop, *args) for start, stop in pairwise(bounds[1:])]
        function(0, bounds[1], *args)
        for future in futures:
            future.result()

    def run_interruptibly(
        self, make_worker: Callable[[int], Callable[[int, int], object]], size: int, cost: float
    ) -> None:
        """Like `parallel_for`, in calls short enough for Ctrl-C, which Python handles only between them.

        Each thread calls `make_worker(item_count)` once, and its result with consecutive `(start, stop)`.
        """
        if cost <= _FIRST_CALL_COST:
            self.parallel_for(lambda start, stop: make_worker(stop - start)(start, stop), size, cost)
            return
        cancelled = threading.Event()

        def run_part(start: int, stop: int) -> None:
            worker, step = make_worker(stop - start), max(1, int(size * _FIRST_CALL_COST / cost))
            while start < stop and not cancelled.is_set():
                start_time = time.monotonic()
                worker(start, min(start + step, stop))
                start += step
                step *= 2 if time.monotonic() - start_time < _MIN_CALL_SECONDS else 1

        make_worker(1)(0, 0)  # Compile in this thread: `close` would wait for a worker thread that compiles.
        try:
            self.parallel_for(run_part, size, cost)
        finally:
            cancelled.set()

    def map_unordered[Item, Result](
        self,
        function: Callable[[Item, Callable[[], None]], Result],
        items: Iterable[Item],
        on_result: Callable[[Result], object],
    ) -> None:
        """Call `function(item, check_cancelled)` for each item on worker threads, then close the pool.

        The calling thread only waits, so that it handles Ctrl-C promptly, and passes each result to
        `on_result` in order of completion. After an exception, pending items are dropped, and
        `check_cancelled` raises in the running calls.
        """
        cancelled = threading.Event()

        def check_cancelled() -> None:
            if cancelled.is_set():
                raise InterruptedError

        self.close()
        self._executor = ThreadPoolExecutor(self.thread_count, "xboost")
        try:
            for future in as_completed(
                [self._executor.submit(function, item, check_cancelled) for item in items]
            ):
                on_result(future.result())
        finally:
            cancelled.set()
            self.close()

    def close(self) -> None:
        """Drop pending calls, and wait for the running ones."""
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None
