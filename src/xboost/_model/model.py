"""A fitted model: its trees, schema and classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xboost._core.trees import LEAF, Trees
from xboost._model.schema import Schema

ALGORITHMS = ("discrete", "real", "gentle", "logit", "samme")
REGRESSION_ALGORITHMS = ("r2", "least_squares")
STOP_REASONS = ("n_estimators", "perfect", "no_edge", "one_class", "early_stopping", "diverged")

#: Above this many stumps, merging the duplicates costs less than evaluating them.
_MAX_UNMERGED_STUMPS = 256


def is_additive(algorithm: str) -> bool:
    """Return whether the score is the sum of the trees. Otherwise it is their weighted median."""
    return algorithm != "r2"


@dataclass(frozen=True, eq=False)
class Model:
    """The result of a fit.

    `algorithm` is one of ALGORITHMS, or of REGRESSION_ALGORITHMS if `classes` is None. There is one output
    for regression and up to two classes, and otherwise one per class. A model with one class has no trees.
    """

    algorithm: str
    schema: Schema
    classes: np.ndarray | None
    trees: Trees
    stop_reason: str
    #: The validation score after each round, including discarded rounds; None without early stopping.
    validation_score: np.ndarray | None = None

    @cached_property
    def merged_trees(self) -> Trees:
        """Trees with the same summed score, in which each numeric stump appears once."""
        trees = self.trees
        if len(trees) <= _MAX_UNMERGED_STUMPS or not np.all(np.diff(trees.roots) == 3):
            return trees
        root = trees.roots[:-1]
        is_categorical = np.isnan(trees.threshold[root])
        split_keys = (
            trees.feature[root],
            np.where(is_categorical, root, trees.threshold[root]),
            trees.missing_left[root] + 2 * is_categorical,
        )
        _, first_indices, group = np.unique(
            np.stack(split_keys, 1), axis=0, return_index=True, return_inverse=True
        )
        value = np.zeros((len(first_indices), 3, trees.output_count))
        np.add.at(value, group, trees.value.reshape(-1, 3, trees.output_count))
        return replace(trees.take(first_indices), value=value.reshape(-1, trees.output_count))

    def truncate(self, round_count: int) -> Model:
        """Return the model with only its first `round_count` rounds."""
        if round_count >= len(self.trees):
            return self
        curve = None if self.validation_score is None else self.validation_score[:round_count]
        trees = self.trees.take(np.arange(round_count))
        return replace(self, trees=trees, stop_reason="n_estimators", validation_score=curve)

    def compute_importances(self) -> np.ndarray:
        """Return normalized importances (n_features,). A tree's is divided among its splits by gain."""
        trees = self.trees
        tree = np.repeat(np.arange(len(trees)), np.diff(trees.roots))
        split = np.flatnonzero(trees.feature != LEAF)
        left = trees.roots[tree[split]] + trees.left[split]
        split = split[np.minimum(trees.share[left], trees.share[left + 1]) > 1e-15]  # Skip intercepts.
        contribution = self._compute_tree_importances(tree)[tree[split]] * trees.importance[split]
        totals = np.bincount(trees.feature[split], contribution, self.schema.n_features)
        return totals / (totals.sum() or 1.0)

    def _compute_tree_importances(self, tree: np.ndarray) -> np.ndarray:
        """Return each tree's weight for R2, output variance for least squares, or mean absolute output.

        `tree` (n_nodes,) is the index of each node's tree.
        """
        trees = self.trees
        if not is_additive(self.algorithm):
            return trees.weight
        if self.classes is not None:
            return np.bincount(tree, trees.share * np.abs(trees.value).mean(axis=1), len(trees))
        mean = np.bincount(tree, trees.share * trees.value[:, 0])
        deviation = np.where(trees.feature == LEAF, trees.value[:, 0] - mean[tree], 0.0)
        return np.bincount(tree, trees.share * (deviation / (np.abs(deviation).max() or 1.0)) ** 2)
