"""Convert a chunk's `RoundHistory`, with bin indices and padded nodes, to `Trees` with thresholds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xboost._boosting.binning import BinMapper
from xboost._boosting.params import SharedParams
from xboost._core.arrays import DeviceContext, split_range, take_first_axis, to_host
from xboost._core.constants import (
    BIN,
    BIN_MAX_VALUE,
    BIN_MIN_VALUE,
    CUMULATIVE_WEIGHT,
    FEATURE,
    MISSING_LEFT,
    NO_BIN,
    NODE_MAX_BIN,
    NODE_MIN_BIN,
    NODE_MIN_NONMISSING_BIN,
    NODE_WEIGHT,
)
from xboost._core.trees import LEAF, Trees, compute_bounds


class RoundHistory(NamedTuple):
    """The `RoundResult` and `TreeStructure` fields of many rounds. Shapes start with (n_models, n_rounds)."""

    values: np.ndarray
    weight: np.ndarray
    error: np.ndarray
    split_indices: np.ndarray
    subset: np.ndarray | None  #: packed by `np.packbits`
    left_child: np.ndarray | None = None
    gain: np.ndarray | None = None
    summary: np.ndarray | None = None


class _Splits(NamedTuple):
    """All split nodes, with a summary of their training rows. Shapes start with n_splits."""

    model_index: np.ndarray  #: indexes the model axis of the `BinTable`
    split_indices: np.ndarray
    subset: np.ndarray | None
    max_left_bin: np.ndarray  #: the maximum bin index in the left child, or 0
    min_right_bin: np.ndarray  #: the minimum non-missing bin index in the right child, or NO_BIN
    has_missing: np.ndarray
    is_left_heavier: np.ndarray


def build_trees(
    history: RoundHistory, round_counts: np.ndarray, bin_mapper: BinMapper, shared_params: SharedParams
) -> Trees:
    """The first `round_counts` (n_models,) trees of each model, concatenated in model order."""
    is_kept = np.arange(history.error.shape[1]) < round_counts[:, None]
    model_index = np.repeat(
        np.arange(len(round_counts)) * (len(bin_mapper.bins.bin_counts) > 1), round_counts
    )
    keeps_all = is_kept.all()
    history = RoundHistory._make(
        array if array is None else array.reshape(-1, *array.shape[2:]) if keeps_all else array[is_kept]
        for array in history
    )
    build_nodes = _build_stump_nodes if history.left_child is None else _build_tree_nodes
    nodes, split, splits = build_nodes(history, model_index, bin_mapper)
    node_count = len(nodes["share"])
    feature = np.full(node_count, LEAF, np.int32)
    threshold = np.zeros(node_count)
    missing_left = np.zeros(node_count, bool)
    category_counts = np.zeros(node_count, np.int32)
    feature[split] = splits.split_indices[:, FEATURE]
    threshold[split] = _compute_thresholds(splits, bin_mapper, shared_params)
    missing_left[split], category_counts[split], categories = _compute_missing_and_categories(
        splits, bin_mapper
    )
    return Trees(
        weight=np.ascontiguousarray(history.weight),
        error=np.ascontiguousarray(history.error),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left,
        category_start=compute_bounds(category_counts),
        categories=categories,
        **nodes,
    )


def _is_heavier(left_share: np.ndarray, right_share: np.ndarray) -> np.ndarray:
    return left_share >= right_share * (1 - 1e-9)


def _unpack_subsets(
    subset: np.ndarray | None, split_indices: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices and masks (n_splits, n_bins) of the categorical splits, in blocks to limit memory."""
    if subset is not None:
        splits = np.flatnonzero(split_indices[:, BIN] < 0)
        for block in split_range(len(splits), 2**15 / subset.shape[1]):
            yield splits[block], np.unpackbits(subset[splits[block]], axis=1).view(bool)


def _build_stump_nodes(
    history: RoundHistory, model_index: np.ndarray, bin_mapper: BinMapper
) -> tuple[dict, slice, _Splits]:
    """A stump does not route its rows, so the weight of each leaf comes from the bin table."""
    bins, split_indices, stump_count = bin_mapper.bins, history.split_indices[:, 0], len(model_index)
    first, count, missing = (_take_split_features(array, model_index, split_indices) for array in bins[1:])
    max_left_bin = np.clip(split_indices[:, BIN], 0, count)
    total = missing + _read_bin_values(bin_mapper, first, count, CUMULATIVE_WEIGHT, 0.0)
    left = (
        _read_bin_values(bin_mapper, first, max_left_bin, CUMULATIVE_WEIGHT, 0.0)
        + missing * split_indices[:, MISSING_LEFT]
    )
    subset = None if history.subset is None else history.subset[:, 0]
    for indices, goes_left in _unpack_subsets(subset, split_indices):
        bin_indices = np.arange(goes_left.shape[1])
        cumulative_weight = _read_bin_values(
            bin_mapper,
            first[indices, None],
            np.minimum(bin_indices, count[indices, None]),
            CUMULATIVE_WEIGHT,
            0.0,
        )
        bin_weight = np.diff(cumulative_weight + missing[indices, None], prepend=0)
        left[indices] = np.sum(bin_weight * goes_left, axis=1)
        total[indices] = left[indices] + np.sum(bin_weight * ~goes_left, axis=1)
    share, value = np.ones((stump_count, 3)), np.zeros((stump_count, 3, history.values.shape[2]))
    share[:, 1] = np.minimum(left / total, 1)
    share[:, 2], value[:, 1:] = 1 - share[:, 1], history.values
    is_root = np.tile(np.array([1, 0, 0], np.int32), stump_count)
    nodes = {
        "roots": np.arange(0, 3 * stump_count + 1, 3),
        "left": is_root,
        "share": share.reshape(-1),
        "importance": is_root.astype(np.float32),
        "value": value.reshape(-1, value.shape[2]),
    }
    min_right_bin = np.where(max_left_bin < count, max_left_bin + 1, NO_BIN)
    splits = _Splits(
        model_index,
        split_indices,
        subset,
        max_left_bin,
        min_right_bin,
        missing > 0,
        _is_heavier(share[:, 1], share[:, 2]),
    )
    return nodes, slice(None, None, 3), splits


def _build_tree_nodes(
    history: RoundHistory, model_index: np.ndarray, bin_mapper: BinMapper
) -> tuple[dict, np.ndarray, _Splits]:
    assert history.left_child is not None and history.gain is not None and history.summary is not None
    tree, node = np.nonzero(history.left_child > 0)
    child = history.left_child[tree, node]
    exists = np.zeros(history.values.shape[:2], bool)
    exists[:, 0] = exists[tree, child] = exists[tree, child + 1] = True
    roots, compact_index = compute_bounds(exists.sum(axis=1)), np.cumsum(exists, axis=1) - 1
    split, first_child = roots[tree] + compact_index[tree, node], roots[tree] + compact_index[tree, child]
    left_summary, right_summary = history.summary[tree, child - 1], history.summary[tree, child]
    total = history.summary[tree, 0, NODE_WEIGHT] + history.summary[tree, 1, NODE_WEIGHT]
    share, value = np.ones(roots[-1]), history.values[exists]
    share[first_child] = left_summary[:, NODE_WEIGHT] / total
    share[first_child + 1] = right_summary[:, NODE_WEIGHT] / total
    left, importance = np.zeros(roots[-1], np.int32), np.zeros(roots[-1], np.float32)
    gain = history.gain[tree, node]
    left[split] = compact_index[tree, child]
    importance[split] = gain / np.bincount(tree, gain)[tree]
    value[split] = 0
    splits = _Splits(
        model_index[tree],
        history.split_indices[tree, node],
        None if history.subset is None else history.subset[tree, node],
        left_summary[:, NODE_MAX_BIN].astype(np.int64),
        right_summary[:, NODE_MIN_NONMISSING_BIN].astype(np.int64),
        np.minimum(left_summary[:, NODE_MIN_BIN], right_summary[:, NODE_MIN_BIN]) == 0,
        _is_heavier(left_summary[:, NODE_WEIGHT], right_summary[:, NODE_WEIGHT]),
    )
    nodes = {"roots": roots, "left": left, "share": share, "importance": importance, "value": value}
    return nodes, split, splits


def _take_split_features(
    feature_values: np.ndarray, model_index: np.ndarray, split_indices: np.ndarray
) -> np.ndarray:
    return feature_values.take(model_index * feature_values.shape[1] + split_indices[:, FEATURE])


def _read_table(bin_mapper: BinMapper, row_index: np.ndarray, column: int) -> np.ndarray:
    """Rows of a `column` of the bin table, which may be on a device. Row -1 gives an arbitrary value."""
    table, index = bin_mapper.bins.table, 3 * row_index + column
    if isinstance(table, np.ndarray):
        return table.take(index, mode="clip")
    context = DeviceContext.from_array(table)
    return to_host(take_first_axis(context.xp.reshape(table, (-1,)), context.to_device(index)))


def _read_bin_values(
    bin_mapper: BinMapper, first: np.ndarray, bin_index: np.ndarray, column: int, missing_bin_value: float
) -> np.ndarray:
    """A `column` of the bin table at `bin_index`, or `missing_bin_value` for bin 0."""
    return np.where(bin_index > 0, _read_table(bin_mapper, first + bin_index - 1, column), missing_bin_value)


def _compute_thresholds(splits: _Splits, bin_mapper: BinMapper, shared_params: SharedParams) -> np.ndarray:
    first = _take_split_features(bin_mapper.bins.offsets, splits.model_index, splits.split_indices)
    is_last_bin = splits.min_right_bin == NO_BIN
    threshold = _read_bin_values(bin_mapper, first, splits.max_left_bin, BIN_MAX_VALUE, -np.inf)
    if shared_params.threshold == "midpoint":
        next_value = _read_bin_values(
            bin_mapper, first, np.where(is_last_bin, 0, splits.min_right_bin), BIN_MIN_VALUE, np.inf
        )
        with np.errstate(invalid="ignore"):
            middle = threshold / 2 + next_value / 2
        # Next to an infinity, or between adjacent floats, there is no value in between.
        threshold = np.where((threshold <= middle) & (middle < next_value), middle, threshold)
    # A split after the last bin has an infinite threshold, except for the textbook's intercept stump.
    is_textbook_stump = (
        shared_params.threshold == "lower"
        and shared_params.algorithm == "discrete"
        and shared_params.uses_stumps
        and not shared_params.monotonic
    )
    separates_missing = splits.has_missing & (splits.split_indices[:, MISSING_LEFT] == 0)
    is_unbounded = is_last_bin & (splits.max_left_bin > 0) & (separates_missing | (not is_textbook_stump))
    threshold[is_unbounded] = np.inf
    threshold[splits.split_indices[:, BIN] < 0] = np.nan
    return threshold


def _compute_missing_and_categories(
    splits: _Splits, bin_mapper: BinMapper
) -> tuple[np.ndarray, np.ndarray | int, np.ndarray]:
    """Each split's `missing_left`, and the count and values of the categories that go to the other child."""
    missing_left = np.where(
        splits.has_missing, splits.split_indices[:, MISSING_LEFT] == 1, splits.is_left_heavier
    )
    if splits.subset is None:
        return missing_left, 0, np.zeros(0, np.int32)
    first, count, is_regularized = (
        _take_split_features(array, splits.model_index, splits.split_indices)
        for array in (*bin_mapper.bins[1:3], bin_mapper.is_regularized)
    )
    sizes, categories = np.zeros(len(count), np.int32), [np.zeros(0, np.int32)]
    for indices, goes_left in _unpack_subsets(splits.subset, splits.split_indices):
        exists = np.arange(goes_left.shape[1] - 1) < count[indices, None]
        # In a regularized feature, an unseen category follows the majority of categories, not the weight.
        is_majority_left = 2 * np.sum(goes_left[:, 1:] & exists, axis=1) >= count[indices]
        default = np.where(is_regularized[indices], is_majority_left, missing_left[indices])
        missing_left[indices] = np.where(splits.has_missing[indices], goes_left[:, 0], default)
        is_listed = exists & (goes_left[:, 1:] != missing_left[indices, None])
        split, bin_index = np.nonzero(is_listed)
        sizes[indices] = is_listed.sum(axis=1)
        categories.append(
            _read_table(bin_mapper, first[indices][split] + bin_index, BIN_MAX_VALUE).astype(np.int32)
        )
    return missing_left, sizes, np.concatenate(categories)
