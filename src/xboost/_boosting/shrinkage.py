"""Shrink the categories' statistics in a node's histogram, so that noise gives a subset no gain."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from xboost._boosting.algorithms.base import ERROR_TOLERANCE, BoostingAlgorithm
from xboost._boosting.support import CategorySupport
from xboost._core.arrays import to_host
from xboost._core.constants import MIN_WEIGHT
from xboost._core.typing import Array


class CategoryShrinkage:
    """Mixes each category's statistics with the pooled ones of its feature. Node totals do not change.

    A category keeps its reliability times a James-Stein factor: the fraction of the node's variance between
    the feature's categories that noise does not explain. That variance bounds the gain of every subset, so
    the factor accounts for all the subsets that the search tries.
    """

    def __init__(
        self,
        algorithm: BoostingAlgorithm,
        support: CategorySupport,
        bin_features: Array,
        sum_by_feature: Callable[[Array], Array],
    ) -> None:
        """`bin_features` (n_bins,) is each bin's feature. `sum_by_feature` reduces the last axis."""
        self.algorithm, self.bin_features, self.sum_by_feature = algorithm, bin_features, sum_by_feature
        to_device = algorithm.device_context.to_device
        reliability, noise_fraction, count, min_factor = (array[:, None, None, :] for array in support)
        row_weight = 1 / to_host(sum_by_feature(to_device(count))[..., :1])
        relevance = reliability**2 / np.maximum(count, 1)
        self.reliability, self.row_weight = to_device(reliability), to_device(row_weight)
        self.row_fraction, self.relevance = to_device(count * row_weight), to_device(relevance)
        self.penalty = to_device(relevance * noise_fraction)
        self.min_factor = sum_by_feature(to_device(min_factor))

    def compute_factors(self, histogram: Array) -> Array:
        """The James-Stein factors (n_models, n_nodes, 1, n_features) of `histogram`, in [0, 1]."""
        xp = self.algorithm.xp
        total, weight = self.algorithm.to_response_sums(histogram[..., 0], histogram[..., 1])
        node_weight = xp.abs(self.sum_by_feature(weight)[..., :1])
        mean = self.sum_by_feature(total)[..., :1] / (node_weight + ERROR_TOLERANCE)
        noise = self._estimate_noise(weight, node_weight, mean) * self.penalty
        observed = (total - mean * weight) ** 2 * self.relevance
        noise, observed = self.sum_by_feature(noise), self.sum_by_feature(observed)
        if histogram.shape[2] > 1:
            noise, observed = xp.sum(noise, axis=2, keepdims=True), xp.sum(observed, axis=2, keepdims=True)
        noise = xp.abs(noise)
        return xp.maximum(1 - noise / (xp.maximum(observed, noise) + MIN_WEIGHT), self.min_factor)

    def shrink_histogram(self, histogram: Array, factors: Array) -> tuple[Array, Array]:
        """The shrunken `histogram`, and the pooled mean response (n_models, n_nodes, n_outputs, n_bins)."""
        xp = self.algorithm.xp
        retained_fraction = xp.take(factors, self.bin_features, axis=3) * self.reliability
        # With the statistics on the first axis, the loops of each array call run along the bins.
        stats = xp.stack([histogram[..., 0], histogram[..., 1]])
        pooled_stats = stats * (1 - retained_fraction)
        pooled = self.sum_by_feature(pooled_stats)
        pooled = pooled / (
            xp.abs(self.algorithm.to_response_sums(pooled[0, ...], pooled[1, ...])[1]) + ERROR_TOLERANCE
        )
        pooled = xp.take(pooled, self.bin_features, axis=4)
        stats = (
            stats * retained_fraction
            + pooled * self.algorithm.to_response_sums(pooled_stats[0, ...], pooled_stats[1, ...])[1]
        )
        histogram = xp.stack([stats[0, ...], stats[1, ...]], axis=-1)
        return histogram, self.algorithm.to_response_sums(pooled[0, ...], pooled[1, ...])[0]

    def _estimate_noise(self, weight: Array, node_weight: Array, mean: Array) -> Array:
        """The variance of each category's summed response if the categories have no effect."""
        if self.algorithm.shared_params.algorithm == "logit":
            return weight * self.row_weight  # The Hessian is the variance of the gradient.
        # Row weights become less uniform with each round, and are 0 outside the node. The deviation of a
        # category's weight from `uniform_weight` estimates the sum of its squared row weights.
        uniform_weight = node_weight * self.row_fraction
        squares = uniform_weight * (node_weight * self.row_weight) + (weight - uniform_weight) ** 2
        return squares if self.algorithm.class_count == 1 else squares * (1 - mean * mean)
