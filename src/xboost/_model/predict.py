"""A model's scores: the sum of its trees, or their weighted median for AdaBoost.R2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from xboost._backends.dispatch import select_backend
from xboost._core.arrays import DeviceContext, get_namespace, split_range
from xboost._core.trees import LEAF, Trees
from xboost._core.typing import Array
from xboost._model.model import REGRESSION_ALGORITHMS, Model, is_additive

#: Temporary arrays over rows and trees have about this many elements.
_BLOCK_SIZE = 2**21

#: A score of at most this magnitude is the rounding error of votes that cancel.
ZERO_SCORE_TOLERANCE = 1e-14


def sum_trees(
    X: Any, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None, thread_count: int
) -> Array:
    """Run `BackendProtocol.sum_trees` on the device of `X`.

    A sparse matrix is reduced to the features that the trees use, and densified in blocks of rows.
    """
    if isinstance(X, np.ndarray):
        # Numba compiles a kernel for each dtype and layout. Converting a single row is cheap, and
        # guarantees that only a server's first one-row request can compile.
        X = np.ascontiguousarray(X, np.float64) if len(X) == 1 else X
    elif sparse.issparse(X):
        used_features = (
            np.unique(np.maximum(trees.feature, 0, dtype=np.int32)) if len(trees) else np.zeros(1, int)
        )
        feature = np.where(trees.feature == LEAF, LEAF, np.searchsorted(used_features, trees.feature)).astype(
            np.int32
        )
        X, trees = X[:, used_features].tocsr(), replace(trees, feature=feature)
        parts: list[np.ndarray] = []
        for row_slice in split_range(X.shape[0], _BLOCK_SIZE / len(used_features)):
            block_bounds = (
                None
                if row_bounds is None
                else np.clip(row_bounds, row_slice.start, row_slice.stop) - row_slice.start
            )
            scores = sum_trees(X[row_slice].toarray(), trees, tree_bounds, block_bounds, thread_count)
            parts.append(np.asarray(scores))
        return np.concatenate(parts, axis=1)
    with select_backend(DeviceContext.from_array(X), thread_count) as backend:
        return backend.sum_trees(X, trees, tree_bounds, row_bounds)


def predict_tree_values(X: Any, trees: Trees, thread_count: int) -> Array:
    """Return each row's leaf value in each tree: (n_rounds, n_samples, n_outputs)."""
    return sum_trees(X, trees, np.arange(len(trees) + 1), None, thread_count)


def snap_zero_scores(scores: Array, algorithm: str) -> Array:
    """Set a classifier's scores within ZERO_SCORE_TOLERANCE to 0, so that summation order breaks no tie.

    A NumPy array is changed in place. The array API does not promise that other arrays are mutable.
    """
    if scores.shape[-1] > 1 or algorithm in REGRESSION_ALGORITHMS:
        return scores
    if not isinstance(scores, np.ndarray):
        return get_namespace(scores).where(abs(scores) <= ZERO_SCORE_TOLERANCE, 0.0, scores)
    scores[abs(scores) <= ZERO_SCORE_TOLERANCE] = 0.0
    return scores


def predict_scores(model: Model, X: Any, thread_count: int = 1) -> Array:
    """Return the scores (n_samples, n_outputs) of an encoded matrix."""
    if is_additive(model.algorithm):
        trees = model.merged_trees
        scores = sum_trees(X, trees, np.array([0, len(trees)]), None, thread_count)[0, ...]
        return snap_zero_scores(scores, model.algorithm)
    return _predict_medians(X, model.trees, 1, thread_count)[0, ...]


def _predict_medians(X: Any, trees: Trees, stage_count: int, thread_count: int) -> Array:
    """Return the weighted median after each of the last rounds: (stage_count, n_samples, 1)."""
    parts = []
    for row_slice in split_range(X.shape[0], _BLOCK_SIZE / len(trees)):
        values = predict_tree_values(X[row_slice, :], trees, thread_count)[..., 0]
        with select_backend(DeviceContext.from_array(values), thread_count) as backend:
            parts.append(backend.compute_medians(values, trees, stage_count))
    return get_namespace(parts[0]).concat(parts, axis=1)[..., None]


class StagedPredictor:
    """Computes the scores of a fixed matrix after each round, as trees are added."""

    def __init__(self, X: Any, algorithm: str, thread_count: int = 1) -> None:
        self.X, self.algorithm, self.thread_count = X, algorithm, thread_count
        self._sum: Array | float = 0.0
        self._previous_trees: list[Trees] = []

    def add_trees(self, trees: Trees) -> Iterator[Array]:
        """Yield the scores after each of `trees`, in blocks (n_rounds, n_samples, n_outputs)."""
        # A median evaluates all previous trees again for each block, so its blocks are larger.
        block_size = _BLOCK_SIZE / 8 if is_additive(self.algorithm) else 8 * _BLOCK_SIZE
        for round_slice in split_range(len(trees), block_size / (self.X.shape[0] * trees.output_count)):
            block_trees = trees.slice_rounds(round_slice.start, round_slice.stop)
            if not is_additive(self.algorithm):
                self._previous_trees = [Trees.concat([*self._previous_trees, block_trees])]
                yield _predict_medians(self.X, self._previous_trees[0], len(block_trees), self.thread_count)
                continue
            values = predict_tree_values(self.X, block_trees, self.thread_count)
            _, *sums = accumulate(
                (values[index, ...] for index in range(len(block_trees))), initial=self._sum
            )
            self._sum = sums[-1]
            yield snap_zero_scores(get_namespace(values).stack(sums), self.algorithm)


def iterate_staged_scores(model: Model, X: Any, thread_count: int = 1) -> Iterator[Array]:
    """Yield the scores (n_samples, n_outputs) after each round."""
    for block in StagedPredictor(X, model.algorithm, thread_count).add_trees(model.trees):
        for index in range(block.shape[0]):
            yield block[index, ...]
