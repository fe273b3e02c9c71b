"""Find the best split of each node, over the numeric and the categorical features."""

from __future__ import annotations

import copy

import numpy as np

from xboost._backends.protocols import DatasetProtocol, SplitCriterion, SplitInfo, SupportsDirectSplits
from xboost._boosting.algorithms.base import BoostingAlgorithm
from xboost._boosting.binning import BinMapper
from xboost._boosting.categorical_splitter import make_categorical_splitter
from xboost._core.constants import TIE_TOLERANCE
from xboost._core.typing import Array


class Splitter:
    """The split search of one chunk of models.

    `counts` is a histogram of row counts, given if `min_samples_leaf` is not 1. `value_bounds`
    (n_models, n_nodes, 2) is given if there are monotonic constraints. `feature_mask` is as in `Constraints`.
    """

    def __init__(self, dataset: DatasetProtocol, bin_mapper: BinMapper, algorithm: BoostingAlgorithm) -> None:
        self.dataset, self.layout = dataset, bin_mapper.layout
        self.algorithm, self.criterion = algorithm, algorithm.criterion
        self.direction: Array | None = None
        self.root_bounds: Array | None = None
        if algorithm.shared_params.monotonic:
            to_device, direction = (
                algorithm.device_context.to_device,
                np.zeros(len(bin_mapper.is_categorical)),
            )
            features, signs = zip(*algorithm.shared_params.monotonic)
            direction[list(features)] = signs
            self.direction = to_device(direction)
            self.root_bounds = to_device(np.tile([-np.inf, np.inf], (algorithm.model_count, 1, 1)))
        self.direct_dataset = dataset if isinstance(dataset, SupportsDirectSplits) else None
        self.has_numeric_features = not bin_mapper.is_categorical.all()
        self.categorical_splitter = make_categorical_splitter(dataset, bin_mapper, algorithm)

    @property
    def is_unconstrained_numeric(self) -> bool:
        return self.categorical_splitter is None and not self.algorithm.shared_params.has_constraints

    def make_balanced_splitter(self) -> Splitter:
        """A copy that finds the valid split which divides the weight most evenly."""
        splitter, formula = copy.copy(self), type(self.algorithm).balance_formula
        splitter.criterion = SplitCriterion(formula, self.criterion.smoothing, TIE_TOLERANCE)
        return splitter

    def find_stump_split(self, counts: Array | None) -> SplitInfo:
        """The best root split. Without constraints, the backend may fuse the search and the weight update."""
        dataset, categorical_splitter = self.dataset, self.categorical_splitter
        if self.algorithm.shared_params.has_constraints or not self.has_numeric_features:
            split = self.find_histogram_splits(dataset.build_root_histogram(), counts, self.root_bounds)
        else:
            split = dataset.find_root_split(self.criterion)
            if categorical_splitter is not None:
                histogram = dataset.take_root_bins(categorical_splitter.source_bins)
                split = categorical_splitter.find_splits(histogram, None, None, self.criterion, split)
        # A stump's values come from the shrunken statistics, which the raw sums must not replace.
        return (
            split
            if categorical_splitter and categorical_splitter.shrinkage
            else dataset.recompute_stump_sums(split)
        )

    def find_histogram_splits(
        self,
        histogram: Array,
        counts: Array | None,
        value_bounds: Array | None,
        feature_mask: Array | None = None,
    ) -> SplitInfo:
        """The best split of each node of `histogram` (n_models, n_nodes, n_outputs, n_bins, 2)."""

        def find_numeric_splits() -> SplitInfo:
            constraints = self.algorithm.make_constraints(counts, self.direction, value_bounds, feature_mask)
            return self.dataset.backend.find_best_split(histogram, self.layout, self.criterion, constraints)

        if self.categorical_splitter is None:
            return find_numeric_splits()
        numeric = find_numeric_splits() if self.has_numeric_features else None
        xp, bins = self.algorithm.xp, self.categorical_splitter.source_bins
        histogram, counts = (
            xp.take(histogram, bins, axis=3),
            None if counts is None else xp.take(counts, bins, axis=3),
        )
        return self.categorical_splitter.find_splits(
            histogram, counts, value_bounds, self.criterion, numeric, feature_mask
        )

    def find_direct_splits(
        self, first_node: int, node_count: int, value_bounds: Array | None, feature_mask: Array | None
    ) -> SplitInfo | None:
        """The best split of `node_count` nodes, or None if the backend needs their histograms."""
        if self.categorical_splitter is not None or self.direct_dataset is None:
            return None
        constraints = self.algorithm.make_constraints(None, self.direction, value_bounds, feature_mask)
        return self.direct_dataset.find_node_splits(first_node, node_count, self.criterion, constraints)
