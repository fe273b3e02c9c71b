"""The boosting loop. Each round adds one tree to every model of a chunk."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xboost._backends.protocols import BinTable, DatasetProtocol, SupportsFusedRounds
from xboost._boosting.algorithms import create_algorithm
from xboost._boosting.binning import BinMapper
from xboost._boosting.early_stopping import EarlyStopping
from xboost._boosting.grower import StumpGrower, TreeGrower
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._boosting.replay import RoundArrays, RoundReplay
from xboost._boosting.sampling import make_row_sampler
from xboost._boosting.splitter import Splitter
from xboost._boosting.tree_builder import RoundHistory, build_trees
from xboost._core.arrays import to_host
from xboost._core.trees import Trees, compute_bounds
from xboost._core.typing import Array, IndexArray
from xboost._model.model import STOP_REASONS

#: Rounds between stop-condition checks; each check synchronizes the device.
#: A model that has stopped keeps training until the next check, and its extra rounds are discarded.
_CHECK_INTERVAL = 32

#: The same for replayed rounds, which cost much less than a check.
_REPLAY_CHECK_INTERVAL = 256

#: A device's bin table is copied to the host if it has at most this many rows, or one for each node.
_MAX_COPIED_TABLE_ROWS = 2**15

#: The cost of building one node, in the units of `ThreadPool.parallel_for`.
_NODE_COST = 4


class BoostingResult(NamedTuple):
    """The new trees of a range of a chunk's models. Model i has `tree_bounds[i]:tree_bounds[i + 1]`."""

    model_slice: slice
    trees: Trees
    tree_bounds: np.ndarray
    stop_reasons: np.ndarray  #: uint8 indices into STOP_REASONS


class Booster:
    """Trains one chunk of models on a binned dataset."""

    def __init__(
        self,
        dataset: DatasetProtocol,
        bin_mapper: BinMapper,
        shared_params: SharedParams,
        per_model_params: PerModelParams,
    ) -> None:
        self.dataset, self.bin_mapper = dataset, bin_mapper
        self.shared_params, self.per_model_params = shared_params, per_model_params
        self.algorithm = create_algorithm(dataset.backend.device_context, shared_params, per_model_params)
        self.algorithm.initialize_stats(dataset)
        self.splitter = Splitter(dataset, bin_mapper, self.algorithm)
        self.grower = StumpGrower(self.splitter) if shared_params.uses_stumps else TreeGrower(self.splitter)
        self.sample_rows = make_row_sampler(dataset, per_model_params)
        may_fuse = shared_params.uses_stumps and self.splitter.is_unconstrained_numeric
        self.fused_dataset = dataset if may_fuse and isinstance(dataset, SupportsFusedRounds) else None

    def fit_round(self, round_index: int | Array) -> RoundArrays:
        """Fit one tree per model to the current weights, and update them. Return `RoundHistory`'s fields."""
        self.sample_rows(round_index)
        tree, leaves = self.grower.grow_tree(round_index)
        result = self.algorithm.compute_leaf_values(self.dataset, leaves)
        self.algorithm.update_weights(self.dataset, leaves, result)
        return result.values, result.weight, result.error, *tree

    def run(
        self, on_round_end: Callable[[], object], early_stoppings: Sequence[EarlyStopping | None] = ()
    ) -> list[BoostingResult]:
        """Fit rounds until every model has stopped. `early_stoppings` is empty or has one item per model."""
        init_round_count = self.per_model_params.init_round_count
        round_counts = self.per_model_params.round_count.copy()
        stop_reasons = np.full(len(round_counts), STOP_REASONS.index("n_estimators"), np.uint8)
        replay, histories, start = None, [], 0
        if self.dataset.is_capturable and self.grower.has_static_shapes:
            replay = RoundReplay(self.dataset, self.fit_round, init_round_count, int(round_counts.max()))
        while start < round_counts.max():
            interval = self._get_check_interval(start, bool(early_stoppings), replay is not None)
            stop = min(start + interval, int(round_counts.max()))
            if replay:
                history = RoundHistory._make(replay.run_rounds(stop - start, on_round_end))
            else:
                history = self._fit_rounds(
                    range(init_round_count + start, init_round_count + stop), on_round_end
                )
            if history.subset is not None:
                history = history._replace(subset=np.packbits(history.subset, axis=-1))
            histories.append(self._apply_stop_conditions(history, start, round_counts, stop_reasons))
            if early_stoppings:
                self._apply_early_stopping(histories[-1], start, round_counts, early_stoppings)
            start += history.error.shape[1]
        for model_index, stopping in enumerate(early_stoppings):
            if stopping and (
                stopping.is_stopped or stopping.find_best_round_count() < len(stopping.validation_scores)
            ):
                round_counts[model_index] = max(stopping.find_best_round_count() - init_round_count, 0)
                stop_reasons[model_index] = STOP_REASONS.index("early_stopping")
        history = RoundHistory._make(
            None if arrays[0] is None else _concat_rounds(arrays) for arrays in zip(*histories)
        )
        return self._build_results(history, round_counts, stop_reasons)

    def _get_check_interval(self, fitted_count: int, has_early_stopping: bool, is_replayed: bool) -> int:
        """The number of rounds to fit before the next stop-condition check."""
        if self.dataset.backend.is_asynchronous:
            is_long = is_replayed and not has_early_stopping
            return max(_REPLAY_CHECK_INTERVAL, fitted_count) if is_long else _CHECK_INTERVAL
        if not self.shared_params.uses_stumps:
            return min(1 + fitted_count, 8)  # A tree can be slow and perfect, and a CPU check is cheap.
        return _CHECK_INTERVAL if has_early_stopping else max(_CHECK_INTERVAL, 4 * fitted_count)

    def _fit_rounds(self, round_indices: range, on_round_end: Callable[[], object]) -> RoundHistory:
        """Fit the rounds `round_indices`. A fused kernel may fit only a prefix of them."""
        algorithm = self.algorithm
        if self.fused_dataset and (formulas := algorithm.stump_formulas):
            stumps = self.fused_dataset.fit_stump_rounds(
                len(round_indices), algorithm.criterion, formulas, algorithm.learning_rate
            )
            for _ in stumps.error:
                on_round_end()
            values, weight, error, split_indices = (array.swapaxes(0, 1) for array in stumps)
            return RoundHistory(values, weight, error, split_indices[:, :, None], None)
        rounds = []
        for round_index in round_indices:
            rounds.append(self.fit_round(round_index))
            on_round_end()
        return RoundHistory._make(
            None if arrays[0] is None else _stack_rounds(algorithm.xp, arrays) for arrays in zip(*rounds)
        )

    def _apply_stop_conditions(
        self, history: RoundHistory, start: int, round_counts: IndexArray, stop_reasons: np.ndarray
    ) -> RoundHistory:
        """Update `round_counts` and `stop_reasons` for the models that stop in `history`, and finalize it."""
        round_indices = start + np.arange(history.error.shape[1])
        is_first = round_indices + self.per_model_params.init_round_count == 0
        is_final, has_no_edge = self.algorithm.find_stop_rounds(history.error, is_first)
        # With sampling, a round without an edge does not stop the fit: the next sample may have one.
        is_stop = is_final | (has_no_edge & (not self.shared_params.is_randomized))
        is_stop &= round_indices < round_counts[:, None]
        stopped_models = np.flatnonzero(is_stop.any(axis=1))
        offsets = is_stop[stopped_models].argmax(axis=1)
        round_counts[stopped_models] = start + offsets + is_final[stopped_models, offsets]
        stop_reasons[stopped_models] = np.where(
            has_no_edge[stopped_models, offsets], STOP_REASONS.index("no_edge"), STOP_REASONS.index("perfect")
        )
        return self.algorithm.finalize_rounds(history, is_final)

    def _apply_early_stopping(
        self,
        history: RoundHistory,
        start: int,
        round_counts: IndexArray,
        early_stoppings: Sequence[EarlyStopping | None],
    ) -> None:
        """Score the trees of `history`, and update `round_counts` for the models that stop early."""
        new_counts = np.clip(round_counts - start, 0, history.error.shape[1])
        trees = build_trees(history, new_counts, self.bin_mapper, self.shared_params)
        bounds = compute_bounds(new_counts)
        for model_index, stopping in enumerate(early_stoppings):
            if stopping and new_counts[model_index]:
                stopping.extend(trees.slice_rounds(bounds[model_index], bounds[model_index + 1]))
                if stopping.is_stopped:
                    round_counts[model_index] = (
                        len(stopping.validation_scores) - self.per_model_params.init_round_count
                    )

    def _build_results(
        self, history: RoundHistory, round_counts: IndexArray, stop_reasons: np.ndarray
    ) -> list[BoostingResult]:
        """Build ranges of models in parallel: a single thread would take longer than a GPU fit."""
        bins, node_count, results = self.bin_mapper.bins, math.prod(history.values.shape[:3]), []
        if bins.table.shape[0] <= max(_MAX_COPIED_TABLE_ROWS, node_count):
            bins = bins._replace(table=to_host(bins.table))

        def build_range(start: int, stop: int) -> None:
            model_slice = slice(start, stop)
            range_history = RoundHistory._make(
                None if field is None else field[model_slice] for field in history
            )
            range_bins = BinTable(
                bins.table, *(field[model_slice] if len(field) > 1 else field for field in bins[1:])
            )
            counts, bin_mapper = round_counts[model_slice], self.bin_mapper._replace(bins=range_bins)
            trees = build_trees(range_history, counts, bin_mapper, self.shared_params)
            results.append(
                BoostingResult(model_slice, trees, compute_bounds(counts), stop_reasons[model_slice])
            )

        # A table on a device is read on this thread, because the current device and stream are thread-local.
        cost = _NODE_COST * node_count if isinstance(bins.table, np.ndarray) else 0
        self.dataset.backend.thread_pool.parallel_for(build_range, len(round_counts), cost)
        return sorted(results, key=lambda result: result.model_slice.start)


def _stack_rounds(xp: Any, arrays: Sequence[Array]) -> np.ndarray:
    """Stack one device array (n_models, ...) per round into a host array (n_models, n_rounds, ...)."""
    if len({array.shape for array in arrays}) > 1:
        return _concat_rounds([to_host(array)[:, None] for array in arrays])
    return to_host(xp.concat(arrays, axis=0)).reshape(len(arrays), *arrays[0].shape).swapaxes(0, 1)


def _concat_rounds(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate along the round axis, padding the node axis with zeros."""
    if len(arrays) == 1:
        return arrays[0]
    if arrays[0].ndim == 2 or len({array.shape[2] for array in arrays}) == 1:
        return np.concatenate(arrays, axis=1)
    bounds = compute_bounds(np.array([array.shape[1] for array in arrays]))
    shape = len(arrays[0]), bounds[-1], max(array.shape[2] for array in arrays), *arrays[0].shape[3:]
    result = np.zeros(shape, arrays[0].dtype)
    for array, start in zip(arrays, bounds):
        result[:, start : start + array.shape[1], : array.shape[2]] = array
    return result
