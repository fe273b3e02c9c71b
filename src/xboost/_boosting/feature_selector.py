"""Select the features that each node's split may use."""

from __future__ import annotations

from typing import Any

import numpy as np

from xboost._backends.protocols import BackendProtocol
from xboost._boosting.algorithms.base import BoostingAlgorithm
from xboost._boosting.sampling import draw_integers, hash_uint32
from xboost._core.typing import Array


class FeatureSelector:
    """Applies `interaction_cst`, and draws `max_features` of the features that it allows.

    `path_features` (n_models, n_nodes, n_features) marks the split features of each node's ancestors.

    A node's random key (n_models, n_nodes) hashes the seed, the round and its path from the root. Its index
    would not do, because the padding of a level depends on the backend and on the other models.
    """

    def __init__(self, backend: BackendProtocol, algorithm: BoostingAlgorithm, feature_count: int) -> None:
        self.backend, self.xp, context = backend, algorithm.xp, algorithm.device_context
        self.max_features = algorithm.shared_params.max_features
        self.seed = context.to_device(algorithm.per_model_params.seed)
        self.features = context.arange(feature_count)
        self.interaction_cst = groups = algorithm.shared_params.interaction_cst
        #: The `path_features` of the roots, or None without `interaction_cst`.
        self.root_path = context.full((algorithm.model_count, 1, feature_count), False) if groups else None
        if isinstance(groups, frozenset):
            masks = [np.isin(np.arange(feature_count), list(group)) for group in groups]
            self.is_in_group = context.to_device(np.array(masks))

    def draw_root_keys(self, round_index: int | Array) -> Array | None:
        # Row indices start at 1, so `subsample` does not use this draw.
        return draw_integers(self.seed, 1 + round_index, 0) if self.max_features else None

    def draw_child_keys(self, keys: Any) -> tuple[Array, Array]:
        """The keys of the left and the right children."""
        return hash_uint32(keys ^ 0x9E3779B9), hash_uint32(keys ^ 0x7F4A7C15)

    def extend_paths(self, path_features: Any, feature: Array) -> Array:
        """The `path_features` of both children of nodes that split on `feature` (n_models, n_nodes)."""
        xp, extended = self.xp, path_features | (feature[..., None] == self.features)
        return xp.reshape(xp.stack([extended, extended], axis=2), (feature.shape[0], -1, extended.shape[2]))

    def compute_mask(self, keys: Any, path_features: Any) -> Array | None:
        """Whether each node may use each feature: (n_models, n_nodes, n_features). None allows all."""
        xp = self.xp
        is_allowed = None if path_features is None else self._find_allowed_features(path_features)
        if self.max_features is None:
            return is_allowed
        draws = xp.astype(hash_uint32(keys[..., None] ^ self.features), xp.float64)  # Distinct within a node.
        if is_allowed is not None:
            draws = xp.where(is_allowed, draws, 2.0**32)
        last_feature = self.backend.argsort(draws)[..., self.max_features - 1 : self.max_features]
        return (draws <= xp.take_along_axis(draws, last_feature, axis=2)) & (draws < 2.0**32)

    def _find_allowed_features(self, path_features: Any) -> Array:
        xp = self.xp
        if isinstance(self.interaction_cst, int):
            feature_count = xp.sum(xp.astype(path_features, xp.int64), axis=2, keepdims=True)
            return path_features | (feature_count < self.interaction_cst)
        contains_path = xp.all(self.is_in_group | ~path_features[:, :, None, :], axis=3, keepdims=True)
        return xp.any(contains_path & self.is_in_group, axis=2)
