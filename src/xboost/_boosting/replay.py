"""Run rounds on a GPU without the host: capture one round's device work, and replay it.

A replay repeats the same kernels on the same addresses. So a capturable round has static shapes, neither
reads from the device nor copies to it, and updates in place any array that the next round reads.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from xboost._backends.protocols import DatasetProtocol, RowState
from xboost._core.arrays import to_host
from xboost._core.typing import Array

#: The approximate limit on enqueued device time, because a synchronization cannot be interrupted.
_MAX_ENQUEUED_SECONDS = 0.1

#: Limits on the rounds whose results stay on the device until the host reads them.
_MAX_HISTORY_BYTES, _MAX_HISTORY_ROUNDS = 2**28, 1024

#: The results of one round. Each shape starts with n_models.
type RoundArrays = tuple[Array | None, ...]


class RoundReplay:
    """Calls `fit_round` once, which compiles its kernels, and replays a capture of it from then on.

    `fit_round` takes the round's index as a device array.
    """

    def __init__(
        self,
        dataset: DatasetProtocol,
        fit_round: Callable[[Array], RoundArrays],
        first_round: int,
        round_count: int,
    ) -> None:
        self._backend, self._dataset, self._fit_round = dataset.backend, dataset, fit_round
        self._round_count = round_count
        #: The index of the next round in the fit, and in the history.
        self._counters = self._backend.device_context.to_device(np.array([first_round, 0]))
        #: For each result, (n_models, n_rounds, size) and its shape without the model axis, or None.
        self._history: list[tuple[Any, tuple[int, ...]] | None] = []
        self._capacity = 0
        self._replay: Callable[[], None] | None = None
        self._enqueue_limit = 2

    def run_rounds(self, round_count: int, on_round_end: Callable[[], object]) -> list[np.ndarray | None]:
        """The results (n_models, n_rounds, ...) of at least one round and at most `round_count`."""
        self._counters[1] = fitted_count = 0
        if not self._history:
            self._record_round()
            on_round_end()
            fitted_count = 1
        round_count = min(round_count, self._capacity)
        while fitted_count < round_count:
            self._replay = self._replay or self._capture_round()
            start_time, count = time.perf_counter(), min(round_count - fitted_count, self._enqueue_limit)
            for _ in range(count):
                self._replay()
                on_round_end()
            self._backend.synchronize()
            self._enqueue_limit = 1 + int(
                count * _MAX_ENQUEUED_SECONDS / (time.perf_counter() - start_time + 1e-9)
            )
            fitted_count += count
        return [
            None
            if entry is None
            else to_host(entry[0][:, :fitted_count].copy()).reshape(-1, fitted_count, *entry[1])
            for entry in self._history
        ]

    def _capture_round(self) -> Callable[[], None]:
        try:
            return self._backend.capture(self._record_round)
        except RuntimeError as error:
            message = (
                f"A round could not be captured as a CUDA graph ({error}). Slower eager rounds run instead."
            )
            warnings.warn(message, RuntimeWarning, 1)
        self._dataset.map(lambda state: None)  # Discard the results cached for kernels that never ran.
        return self._record_round

    def _record_round(self) -> None:
        with _preserve_addresses(self._dataset.state):
            # A capturable backend has NumPy-like arrays, with methods beyond the array API standard.
            results: tuple[Any, ...] = self._fit_round(self._counters[:1])
        if not self._history:
            self._allocate_history(results)
        for entry, result in zip(self._history, results):
            if entry is not None:
                entry[0][:, self._counters[1:]] = result.reshape(len(result), 1, -1)
        self._counters += 1

    def _allocate_history(self, results: tuple[Any, ...]) -> None:
        round_bytes = sum(result.nbytes for result in results if result is not None)
        self._capacity = min(self._round_count, _MAX_HISTORY_ROUNDS, 1 + _MAX_HISTORY_BYTES // round_bytes)
        for result in results:
            if result is None:
                self._history.append(None)
                continue
            shape = len(result), self._capacity, result.size // len(result)
            self._history.append(
                (self._backend.device_context.xp.empty(shape, dtype=result.dtype), result.shape[1:])
            )


@contextmanager
def _preserve_addresses(state: RowState) -> Iterator[None]:
    """Copy the arrays that the block rebinds in `state` back into the original arrays.

    A round writes `node` and `sample` before it reads them, so they need no copy.
    """
    stats, odds, memory = state.stats, state.odds, dict(state.algorithm_state)
    try:
        yield
        pairs = [(stats, state.stats), *zip(odds or (), state.odds or ())]
        for previous, current in (
            *pairs,
            *((array, state.algorithm_state[name]) for name, array in memory.items()),
        ):
            if current is not previous:
                previous[...] = current
    finally:
        state.stats, state.odds = stats, odds
        state.algorithm_state.update(memory)
