"""Estimate, once before the first round, how reliable each category's mean response is.

The model is a random effect for each category. If two rows of one category have responses with correlation
`rho`, the mean of n rows has the reliability `n rho / (1 + (n - 1) rho)`. The estimate reads only the targets
and the repeat counts of the rows, so a warm start gets the same one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xboost._backends.protocols import DatasetProtocol, RowState, SplitInfo
from xboost._boosting.algorithms.base import BoostingAlgorithm, compute_positive_mask
from xboost._boosting.binning import MAX_EXACT_CATEGORIES, BinMapper
from xboost._core.arrays import get_namespace, to_host
from xboost._core.trees import compute_bounds, concat_ranges
from xboost._core.typing import Array

#: Integer weights are repeat counts if their minimum is at most this. Others are survey weights or amounts.
_MAX_MIN_REPEAT_COUNT = 100

#: The estimate of `rho` is lowered by this many standard errors.
_STANDARD_ERRORS = 1.0

#: Even if `rho` is 0, a category of this many rows keeps half of its statistics, for interactions.
_MAX_SMOOTHING = 100.0

#: Single-row categories are pooled if they outnumber the others by this factor: they will rarely recur.
_MAX_SINGLETON_RATIO = 5

#: Categories with more rows on average may be split in a tree without a main effect, for interactions.
_MIN_INTERACTION_ROWS = 30

#: Categories with fewer rows on average may be copies of single rows.
_MAX_MEAN_REPEATS = 8

#: Rows seldom agree by chance in two numeric features with more bins than this.
_MIN_CONTINUOUS_BINS = 32

#: Correlations that differ by less than this count as equal.
_CORRELATION_TOLERANCE = 0.1

_EPSILON = 1e-12


class CategorySupport(NamedTuple):
    """Host arrays (n_models, n_bins). A bin that is not regularized has reliability 1 and no noise."""

    reliability: np.ndarray  #: the maximum fraction of a category's statistics that is not pooled
    #: The fraction of the noise variance that offsets a gain; for regression, times the target's variance.
    noise_fraction: np.ndarray
    row_count: np.ndarray  #: with repeats
    min_factor: np.ndarray  #: the feature's minimum James-Stein factor on its missing bin, and 0 elsewhere


class _CategoryBins:
    """The bins of the categorical features, concatenated on the last axis of host arrays."""

    def __init__(self, dataset: DatasetProtocol, bin_mapper: BinMapper) -> None:
        self.dataset, widths = dataset, np.diff(bin_mapper.layout.offsets)[bin_mapper.is_categorical]
        self.bins = concat_ranges(bin_mapper.layout.offsets[:-1][bin_mapper.is_categorical], widths)
        self.feature_starts = compute_bounds(widths)[:-1]
        self.bin_features = np.repeat(np.arange(len(widths)), widths)

    def sum_moments(self, get_values: Callable[..., Array], *args: Any) -> np.ndarray:
        """The sums of `get_values(state, *args)` and of its squares: (2, n_models, n_outputs, n_bins)."""
        self.dataset.map(_set_moments, get_values, *args)
        device_context = self.dataset.backend.device_context
        sums = device_context.xp.take(
            self.dataset.build_root_histogram(), device_context.to_device(self.bins), axis=3
        )
        return np.moveaxis(to_host(sums)[:, 0], -1, 0)

    def sum_by_feature(self, values: np.ndarray) -> np.ndarray:
        """Reduce (n_models, n_outputs, n_bins) to (n_models, n_outputs, n_features)."""
        return np.add.reduceat(values, self.feature_starts, axis=-1, dtype=np.float64)

    def estimate_correlation(self, count: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """A lower bound (n_models, 1, n_features) of `rho`, from a one-way analysis of variance."""
        pair_count, divisor = count * (count - 1), np.maximum(count, 1)
        weight = pair_count / (count + 8) ** 2  # At most 1, so that no large category dominates.
        total_weight = self.sum_by_feature(weight) + _EPSILON

        def compute_average(values: np.ndarray) -> np.ndarray:
            return self.sum_by_feature(weight * values) / total_weight

        mean = moments[0] / divisor
        within = (moments[1] - moments[0] * mean) / np.maximum(count - 1, 1)
        variance = compute_average(
            (mean - compute_average(mean)[..., self.bin_features]) ** 2 + within * (1 - 1 / divisor)
        )
        total = variance.sum(axis=1, keepdims=True)
        correlation = 1 - compute_average(within).sum(axis=1, keepdims=True) / (total + _EPSILON)
        pair_variance = 2 * (variance**2).sum(axis=1, keepdims=True) / (total + _EPSILON) ** 2
        error = np.sqrt(pair_variance * compute_average(weight / np.maximum(pair_count, 1)) / total_weight)
        return np.clip(correlation - _STANDARD_ERRORS * error * (1 - correlation), 0, 1) * (total > 1e-9)


def estimate_support(
    dataset: DatasetProtocol, bin_mapper: BinMapper, algorithm: BoostingAlgorithm
) -> CategorySupport:
    """The support of every category, on the bin axis of `bin_mapper.layout`."""
    category_bins = _CategoryBins(dataset, bin_mapper)
    sum_by_feature, bin_features = category_bins.sum_by_feature, category_bins.bin_features
    _set_repeat_counts(dataset, algorithm)
    count = np.round(category_bins.sum_moments(_get_ones)[0])
    moments = category_bins.sum_moments(_get_response, algorithm.class_count, algorithm.output_count)
    if algorithm.class_count > 1:
        moments = np.round(moments)  # These are counts too, which a GPU sums in fixed point.
    known_count = count.copy()  # Missing values carry no information about the categories.
    known_count[..., category_bins.feature_starts] = 0
    correlation = category_bins.estimate_correlation(known_count, moments)
    is_identifier = _detect_copied_rows(category_bins, bin_mapper, known_count, correlation)
    dataset.map(_clear_moments)

    # A numeric split is not penalized for its search, so the first few categories are not either.
    category_count = np.maximum(sum_by_feature(known_count > 0), MAX_EXACT_CATEGORIES)
    excess_fraction = 1 - MAX_EXACT_CATEGORIES / category_count[..., bin_features]
    correlation = correlation[..., bin_features]
    signal_fraction = count * correlation / np.maximum(1 + (count - 1) * correlation, 1)
    reliability = np.maximum(signal_fraction, (count - 1) / (count - 1 + _MAX_SMOOTHING))
    reliability = 1 - excess_fraction * (1 - reliability)
    # A new category is predicted as a missing value, so the missing values join the pooled categories.
    is_pooled = sum_by_feature(known_count == 1) > _MAX_SINGLETON_RATIO * sum_by_feature(known_count > 1)
    is_pooled = is_pooled[..., bin_features] & (known_count <= 1)
    reliability[(count == 0) | is_identifier[..., bin_features] | is_pooled] = 0

    noise_fraction = 1 - signal_fraction  # Boosting then stops at the residual that the shrunken means leave.
    if algorithm.class_count == 1:
        mean, mean_square = sum_by_feature(moments)[..., :1] / sum_by_feature(count)[..., :1]
        noise_fraction *= (1 - correlation) * (mean_square - mean**2)
    elif not algorithm.shared_params.uses_stumps:
        # A tree's leaves are not shrunk and each node has independent noise, so a split must exceed the
        # noise by three standard errors, unless the categories nearly determine the class.
        noise_fraction = (1 + 3 * np.sqrt(2 / category_count))[..., bin_features] * (1 - correlation**4)
    min_factor = np.zeros_like(count)
    if not algorithm.shared_params.has_one_split:
        mean_count = np.maximum(sum_by_feature(known_count) / category_count, _MIN_INTERACTION_ROWS)
        interaction_factor = 1 - _MIN_INTERACTION_ROWS / mean_count
        min_factor[..., category_bins.feature_starts] = interaction_factor * ~is_identifier

    reliability = np.where(
        bin_mapper.is_regularized[:, None, bin_mapper.is_categorical][..., bin_features], reliability, 1
    )
    support = np.zeros((4, len(count), 1, bin_mapper.layout.bin_count))
    support[..., category_bins.bins] = reliability, noise_fraction * excess_fraction, count, min_factor
    return CategorySupport(*support[:, :, 0])


def _set_repeat_counts(dataset: DatasetProtocol, algorithm: BoostingAlgorithm) -> None:
    """Count each row as its weight, or else as its ratio to the minimum weight, if all are integers.

    Otherwise a row of positive weight counts once.
    """
    device_context = dataset.backend.device_context
    min_weight = -to_host(dataset.map(_get_negated_min_weight, combine="max"))
    scale = np.reshape(algorithm.per_model_params.weight_scale, (-1, 1))
    multiplier = np.zeros((algorithm.model_count, 1))
    for candidate in (
        1 / np.maximum(min_weight, 1e-100),
        np.where(min_weight * scale < _MAX_MIN_REPEAT_COUNT + 0.5, scale, 0),
    ):
        candidate = np.where((candidate * min_weight > 0.5) & (min_weight > 1e-9), candidate, 0.0)
        remainder = dataset.map(_measure_remainder, device_context.to_device(candidate), combine="max")
        multiplier = np.where((to_host(remainder) < 1e-6) & (candidate > 0), candidate, multiplier)
    dataset.map(_store_repeat_counts, device_context.to_device(multiplier))


def _get_negated_min_weight(state: RowState) -> Array:
    xp = get_namespace(state.weight)
    return xp.max(xp.where(state.weight > 0, -state.weight, -xp.inf), axis=1, keepdims=True)


def _measure_remainder(state: RowState, multiplier: Array) -> Array:
    xp, count = get_namespace(multiplier), state.weight * multiplier
    return xp.max(xp.abs(count - xp.round(count)), axis=1, keepdims=True)


def _store_repeat_counts(state: RowState, multiplier: Array) -> None:
    xp = get_namespace(multiplier)
    has_weight = xp.astype(state.weight > 0, xp.float64)
    state.algorithm_state["repeats"] = xp.where(
        multiplier > 0, xp.round(state.weight * multiplier), has_weight
    )


def _detect_copied_rows(
    category_bins: _CategoryBins, bin_mapper: BinMapper, count: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """A mask (n_models, 1, n_features) of where `correlation` is due to duplicate rows, as in a bootstrap.

    Copies share their identifier and their target without any signal. They also share a hash of all their
    bins, which then correlates within the categories as much as the target does.
    """
    bins, dataset = bin_mapper.bins, category_bins.dataset
    category_count = category_bins.sum_by_feature(count > 0)
    is_rare = category_bins.sum_by_feature(count) < _MAX_MEAN_REPEATS * category_count
    is_pure = correlation > 1 - _CORRELATION_TOLERANCE
    has_other_features = np.sum(bins.bin_counts + (bins.missing_weight > 0) > 1, axis=1)[:, None, None] > 1
    has_continuous = (
        np.sum(bins.bin_counts[:, ~bin_mapper.is_categorical] > _MIN_CONTINUOUS_BINS, axis=1)[:, None, None]
        > 1
    )
    is_suspect = np.where(has_continuous, is_rare | is_pure, is_rare & is_pure & has_other_features)
    is_suspect &= (correlation > _CORRELATION_TOLERANCE) & bin_mapper.is_regularized[
        :, None, bin_mapper.is_categorical
    ]
    if not is_suspect.any():
        return is_suspect
    to_device, shape = dataset.backend.device_context.to_device, (len(count), 1, 1)
    is_even = to_device(np.tile(np.arange(bins.bin_counts.max() + 1) % 2 == 0, shape))
    unused: Any = None  # `split_rows` reads neither the gain nor the sums.
    for feature in range(bins.bin_counts.shape[1]):
        dataset.split_rows(SplitInfo(unused, to_device(np.tile([feature, -1, 0], shape)), unused, is_even))
        dataset.map(_update_parity)
    hash_correlation = category_bins.estimate_correlation(count, category_bins.sum_moments(_pop_parity))
    is_suspect &= hash_correlation > _CORRELATION_TOLERANCE
    return is_suspect & (np.abs(hash_correlation - correlation) < _CORRELATION_TOLERANCE)


def _update_parity(state: RowState) -> None:
    state.algorithm_state["parity"] = (state.node == 1) ^ state.algorithm_state.get("parity", False)


def _pop_parity(state: RowState) -> Array:
    xp = get_namespace(state.weight)
    return xp.astype(state.algorithm_state.pop("parity"), xp.float64)[:, None, :]


def _get_ones(state: RowState) -> Array:
    return get_namespace(state.weight).ones_like(state.weight)[:, None, :]


def _get_response(state: RowState, class_count: int, output_count: int) -> Array:
    if class_count == 1:
        return state.algorithm_state["target"][:, None, :]
    xp = get_namespace(state.weight)
    return xp.astype(compute_positive_mask(state, output_count), xp.float64)


def _set_moments(state: RowState, get_values: Callable[..., Array], *args: Any) -> None:
    values = get_values(state, *args)
    first = state.algorithm_state["repeats"][:, None, :] * values
    state.sample = get_namespace(first).stack([first, first * values], axis=-1)


def _clear_moments(state: RowState) -> None:
    state.sample = None
    del state.algorithm_state["repeats"]
