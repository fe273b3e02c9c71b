"""Training parameters: those that all models of a chunk share, and those of each model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SharedParams:
    """Models can be in the same chunk only if these parameters are equal."""

    algorithm: str
    loss: str | None = None
    max_depth: int | None = 1
    max_leaf_nodes: int | None = None
    #: A row count, or a fraction of each model's rows if it is below 1.
    min_samples_leaf: float = 1
    max_bins: int | str | None = "auto"
    threshold: str = "midpoint"
    is_sampled: bool = False
    #: (feature, direction) for each constrained feature.
    monotonic: tuple[tuple[int, int], ...] = ()
    has_l2_regularization: bool = False
    #: The number of features that each node draws, or None for all.
    max_features: int | None = None
    #: The maximum number of distinct features on a path, or groups of which one must contain them all.
    interaction_cst: int | frozenset[frozenset[int]] | None = None

    @property
    def is_randomized(self) -> bool:
        """Whether a round searches only a random part of the rows or the features."""
        return self.is_sampled or self.max_features is not None

    @property
    def has_one_split(self) -> bool:
        return self.max_depth == 1 or self.max_leaf_nodes == 2

    @property
    def has_min_samples(self) -> bool:
        return self.min_samples_leaf != 1

    @property
    def has_constraints(self) -> bool:
        return (
            self.has_min_samples
            or bool(self.monotonic)
            or self.has_l2_regularization
            or self.max_features is not None
            or self.interaction_cst is not None
        )

    @property
    def uses_stumps(self) -> bool:
        """Whether a round needs only the root's histogram, and no pass that routes the rows."""
        return self.has_one_split and not self.is_randomized and self.algorithm != "r2"


@dataclass(frozen=True)
class PerModelParams:
    """The parameters that may differ between models, as host arrays."""

    learning_rate: np.ndarray  #: (n_models,)
    round_count: np.ndarray  #: (n_models,) the maximum number of rounds to add
    #: (n_models, n_classes) normalizes `sample_weight` to sum to 1. Regression has one class.
    class_factor: np.ndarray
    seed: np.ndarray  #: (n_models,) below 2**32
    #: (n_models, n_classes) the probability that a round samples a row; None without sampling.
    sampling_probability: np.ndarray | None = None
    #: (n_models,) the number of rows with positive weight; None unless a parameter depends on it.
    row_count: np.ndarray | None = None
    #: (n_models,) or a scalar: `l2_regularization` divided by the class-weighted sum of `RowState.weight`.
    l2_regularization: np.ndarray | float = 0.0
    #: The number of rounds that a warm start continues from.
    init_round_count: int = 0
    #: (n_models,) or a scalar: `sample_weight` is `RowState.weight` times this.
    weight_scale: np.ndarray | float = 1.0
