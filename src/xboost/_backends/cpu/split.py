"""Find the best split in histograms. Threads divide the features as they do to build the histograms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._backends.cpu.histogram import get_model_slice
from xboost._backends.cpu.incremental_histogram import TYPICAL_UPDATE_FRACTION, apply_pending_update
from xboost._backends.cpu.jit import allocate_aligned, jit_helper, specialize_kernel
from xboost._backends.cpu.kernel_types import (
    ConstraintParams,
    ConstraintTuple,
    CriterionParams,
    CriterionTuple,
    Formula,
    NodeHistograms,
    PendingUpdate,
    ScanBuffers,
    SplitArrays,
)
from xboost._backends.cpu.scan import (
    compute_max_gain,
    initialize_scale_state,
    locate_split,
    select_best_feature,
)
from xboost._backends.cpu.simd import prefetch
from xboost._backends.cpu.spin_pool import make_task, parallel_for
from xboost._backends.protocols import Constraints, HistogramLayout, SplitCriterion, SplitInfo
from xboost._core.constants import FEATURE
from xboost._core.typing import Array

#: Features that are updated and then scanned together, while their bins are in the CPU cache.
_FEATURES_PER_GROUP = 4

#: A histogram of more float64 values than this (16 MiB) is unlikely to stay in the cache between rounds.
_MAX_CACHED_VALUES = 2**21
_VALUES_PER_CACHE_LINE = 8


@jit_helper
def _prefetch_bins(histogram: np.ndarray, low: int, high: int) -> None:
    """Prefetch bins `low:high` of `histogram` (n_outputs, n_bins, 2), which are updated in random order."""
    for output in range(len(histogram)):
        for position in range(2 * low, 2 * high, _VALUES_PER_CACHE_LINE):
            prefetch(histogram[output], position)


@jit_helper
def _scan_features(
    low: int,
    high: int,
    thread: int,
    criterion: CriterionTuple,
    nodes: NodeHistograms,
    node_range: tuple[int, int],
    scan_buffers: ScanBuffers,
    feature_gains: np.ndarray,
    constraints: ConstraintTuple | None,
    pending: PendingUpdate | None,
) -> None:
    (histograms, counts, scale_states), (offsets, sides, gains) = nodes, scan_buffers
    for node_index in range(*node_range):
        node_counts = get_model_slice(counts, node_index)[0]
        node = histograms[node_index], node_counts, scale_states[node_index], node_index
        max_gain = -np.inf
        for group in range(low, high, _FEATURES_PER_GROUP):
            end = min(group + _FEATURES_PER_GROUP, high)
            if pending is not None:
                apply_pending_update(histograms[node_index], offsets, group, end, node_index, pending)
            for feature in range(group, end):
                prefetch_feature = feature + _FEATURES_PER_GROUP
                if (
                    pending is not None
                    and histograms[node_index].size > _MAX_CACHED_VALUES
                    and prefetch_feature < high
                ):
                    _prefetch_bins(
                        histograms[node_index], offsets[prefetch_feature], offsets[prefetch_feature + 1]
                    )
                feature_range = offsets[feature], offsets[feature + 1], np.int64(sides[feature]), feature
                feature_gains[node_index, feature] = compute_max_gain(
                    criterion, node, feature_range, gains[thread], constraints, max_gain
                )
                max_gain = max(max_gain, feature_gains[node_index, feature])


@jit_helper
def search_histograms(
    thread_slots: np.ndarray,
    criterion: CriterionTuple,
    nodes: NodeHistograms,
    node_range: tuple[int, int],
    scan_buffers: ScanBuffers,
    feature_gains: np.ndarray,
    splits: SplitArrays,
    constraints: ConstraintTuple | None,
    pending: PendingUpdate | None,
) -> None:
    """Fill `splits` for the nodes in `node_range`.

    With `pending`, that update is applied first, and the scale states are the `IncrementalHistogram`'s.
    """
    histograms, counts, scale_states = nodes
    offsets, sides, gains = scan_buffers
    split_gains, split_indices, child_sums = splits
    estimated_cost = histograms[0].size / 2
    if pending is None:
        for node_index in range(*node_range):
            initialize_scale_state(scale_states[node_index], histograms[node_index], offsets[0], offsets[1])
    else:
        estimated_cost += TYPICAL_UPDATE_FRACTION * pending[0][0].size * histograms.shape[1]
    task = make_task(
        _scan_features, (criterion, nodes, node_range, scan_buffers, feature_gains, constraints, pending)
    )
    parallel_for(thread_slots, task, len(sides), estimated_cost * (node_range[1] - node_range[0]))
    for node_index in range(*node_range):
        feature, max_gain = select_best_feature(feature_gains[node_index], criterion[2])
        node_counts = get_model_slice(counts, node_index)[0]
        node = histograms[node_index], node_counts, scale_states[node_index], node_index
        feature_range = offsets[feature], offsets[feature + 1], np.int64(sides[feature]), feature
        split_indices[node_index, FEATURE] = feature
        split = split_indices[node_index], child_sums[node_index]
        split_gains[node_index] = locate_split(
            criterion, node, feature_range, gains[0], constraints, max_gain, split
        )


def _make_search_kernel(gain: Formula) -> Callable[..., None]:
    def search_unconstrained(
        thread_slots: np.ndarray,
        criterion_params: CriterionParams,
        nodes: NodeHistograms,
        scan_buffers: ScanBuffers,
        feature_gains: np.ndarray,
        splits: SplitArrays,
        pending: PendingUpdate | None,
    ) -> None:
        criterion, node_range = (gain, criterion_params[0], criterion_params[1]), (0, len(feature_gains))
        search_histograms(
            thread_slots, criterion, nodes, node_range, scan_buffers, feature_gains, splits, None, pending
        )

    return search_unconstrained


def _make_constrained_search_kernel(gain: Formula, compute_leaf_value: Formula) -> Callable[..., None]:
    def search_constrained(
        thread_slots: np.ndarray,
        criterion_params: CriterionParams,
        nodes: NodeHistograms,
        scan_buffers: ScanBuffers,
        feature_gains: np.ndarray,
        splits: SplitArrays,
        constraints: ConstraintParams,
    ) -> None:
        criterion, node_range = (gain, criterion_params[0], criterion_params[1]), (0, len(feature_gains))
        search_histograms(
            thread_slots,
            criterion,
            nodes,
            node_range,
            scan_buffers,
            feature_gains,
            splits,
            (compute_leaf_value, *constraints),
            None,
        )

    return search_constrained


def get_scan_buffers(layout: HistogramLayout, thread_count: int) -> ScanBuffers:
    """Return the `ScanBuffers` for `thread_count` threads, cached on `layout`."""
    if (key := ("scan_buffers", thread_count)) not in layout.cache:
        layout.cache[key] = (
            layout.offsets,
            layout.sides,
            allocate_aligned(thread_count, int(np.diff(layout.offsets).max())),
        )
    return layout.cache[key]


def pack_constraints(constraints: Constraints, total_node_count: int) -> ConstraintParams:
    """Convert `constraints` to a kernel argument."""

    def expand_to_nodes(array: Array | None, dimension_count: int, dtype: type = np.float64) -> np.ndarray:
        if array is None:
            return np.zeros((0,) * dimension_count, dtype)
        values = np.asarray(array).reshape((-1, array.shape[-1])[:dimension_count])
        return values.repeat(total_node_count // len(values), axis=0)

    return (
        expand_to_nodes(constraints.min_samples_leaf, 1),
        np.zeros(0) if constraints.direction is None else np.asarray(constraints.direction),
        expand_to_nodes(constraints.limits, 2),
        expand_to_nodes(constraints.smoothing, 1),
        expand_to_nodes(constraints.feature_mask, 2, np.bool_),
    )


def allocate_splits(total_node_count: int, output_count: int) -> SplitArrays:
    return (
        np.empty(total_node_count),
        np.empty((total_node_count, 3), np.int64),
        np.empty((total_node_count, 2, output_count, 2)),
    )


def make_split_info(splits: SplitArrays, model_count: int) -> SplitInfo:
    gain, split_indices, child_sums = splits
    return SplitInfo(
        gain.reshape(model_count, -1),
        split_indices.reshape(model_count, -1, 3),
        child_sums.reshape(model_count, -1, *child_sums.shape[1:]),
    )


def find_best_split(
    thread_slots: np.ndarray,
    histograms: np.ndarray,
    layout: HistogramLayout,
    criterion: SplitCriterion,
    constraints: Constraints | None = None,
    incremental_state: tuple[np.ndarray, PendingUpdate] | None = None,
) -> SplitInfo:
    """Numba implementation of `ArrayApiBackend.find_best_split`.

    `incremental_state` is the scale states and the pending update of an `IncrementalHistogram`.
    """
    model_count, node_count, output_count, bin_count, _ = histograms.shape
    total_node_count = model_count * node_count
    counts = histograms = np.ascontiguousarray(histograms).reshape(
        total_node_count, output_count, bin_count, 2
    )
    last_argument: PendingUpdate | ConstraintParams | None
    scale_states, last_argument = incremental_state or (
        np.empty((total_node_count, 2, output_count, 2)),
        None,
    )
    if constraints is None:
        kernel = specialize_kernel(_make_search_kernel, criterion.gain)
    else:
        kernel = specialize_kernel(
            _make_constrained_search_kernel, criterion.gain, constraints.compute_leaf_value
        )
        last_argument = pack_constraints(constraints, total_node_count)
        if constraints.counts is not None:
            counts = np.ascontiguousarray(constraints.counts).reshape(-1, 1, bin_count, 2)
    feature_gains = np.empty((total_node_count, len(layout.sides)))
    splits = allocate_splits(total_node_count, output_count)
    kernel(
        thread_slots,
        criterion[1:3],
        (histograms, counts, scale_states),
        get_scan_buffers(layout, len(thread_slots)),
        feature_gains,
        splits,
        last_argument,
    )
    return make_split_info(splits, model_count)
