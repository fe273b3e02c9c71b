"""Trees as flat arrays: the representation that models store and backends read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

LEAF = -1

#: The fraction of the total tree weight at the weighted median: one half, minus a rounding tolerance.
MEDIAN_QUANTILE = 0.5 - 1e-12


@dataclass(frozen=True, eq=False)
class Trees:
    """One tree per round. A stump is a tree of three nodes; a tree may also be a single leaf.

    Tree t has nodes `roots[t]:roots[t + 1]`, root first, parents before children. At a numeric node,
    `x <= threshold` goes left. A categorical node has a NaN threshold and the sorted category codes
    `categories[category_start[node]:category_start[node + 1]]`. Those codes go to the opposite child from
    missing values, and all other codes go to the same child.
    """

    roots: np.ndarray  #: (n_rounds + 1,) int64
    weight: np.ndarray  #: (n_rounds,) float64, `estimator_weights_`
    error: np.ndarray  #: (n_rounds,) float64, `estimator_errors_`
    feature: np.ndarray  #: (n_nodes,) int32, or LEAF
    threshold: np.ndarray  #: (n_nodes,) float64
    missing_left: np.ndarray  #: (n_nodes,) bool
    left: np.ndarray  #: (n_nodes,) int32, relative to the root; the right child is `left + 1`; 0 at a leaf
    share: np.ndarray  #: (n_nodes,) float64, the node's fraction of the total `sample_weight`
    importance: np.ndarray  #: (n_nodes,) float32, the split's fraction of its tree's gain
    value: np.ndarray  #: (n_nodes, n_outputs) float64, a leaf's contribution to the score; 0 at a split
    category_start: np.ndarray  #: (n_nodes + 1,) int32
    categories: np.ndarray  #: (n_category_codes,) int32

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def output_count(self) -> int:
        return self.value.shape[1]

    @property
    def has_only_stumps(self) -> bool:
        return bool(np.all(np.diff(self.roots) <= 3))

    def get_categories(self, node: int) -> np.ndarray:
        """Return the category codes that go to the opposite child of `node` from missing values."""
        return self.categories[self.category_start[node] : self.category_start[node + 1]]

    def slice_rounds(self, start: int, stop: int) -> Trees:
        """Return trees `start:stop`, as views where possible."""
        node_start, node_stop = self.roots[start], self.roots[stop]
        bounds = self.category_start[node_start : node_stop + 1]
        return Trees(
            roots=self.roots[start : stop + 1] - node_start,
            weight=self.weight[start:stop],
            error=self.error[start:stop],
            category_start=bounds - bounds[0],
            categories=self.categories[bounds[0] : bounds[-1]],
            **{name: getattr(self, name)[node_start:node_stop] for name in _NODE_FIELDS},
        )

    def take(self, rounds: np.ndarray) -> Trees:
        """Return a copy of the trees at the indices `rounds`, in that order."""
        nodes, roots = take_ranges(self.roots, rounds)
        category_indices, category_start = take_ranges(self.category_start, nodes)
        return Trees(
            roots=roots,
            weight=self.weight[rounds],
            error=self.error[rounds],
            category_start=category_start,
            categories=self.categories[category_indices],
            **{name: getattr(self, name).take(nodes, axis=0) for name in _NODE_FIELDS},
        )

    @classmethod
    def concat(cls, parts: Sequence[Trees]) -> Trees:
        """Concatenate the trees of all `parts`, in order."""
        if len(parts) == 1:
            return parts[0]
        arrays = {}
        for name in (field.name for field in fields(cls)):
            part_arrays = [getattr(part, name) for part in parts]
            if name in ("roots", "category_start"):
                arrays[name] = compute_bounds(np.concatenate([np.diff(array) for array in part_arrays]))
            else:
                arrays[name] = np.concatenate(part_arrays)
        return cls(**arrays)

    @classmethod
    def from_leaf_values(cls, value: np.ndarray) -> Trees:
        """Create a single-leaf tree for each row of `value` (n_rounds, n_outputs), which may be empty."""
        round_count = len(value)
        return cls(
            roots=np.arange(round_count + 1),
            weight=np.ones(round_count),
            error=np.zeros(round_count),
            feature=np.full(round_count, LEAF, np.int32),
            threshold=np.zeros(round_count),
            missing_left=np.zeros(round_count, bool),
            left=np.zeros(round_count, np.int32),
            share=np.ones(round_count),
            importance=np.zeros(round_count, np.float32),
            value=value,
            category_start=np.zeros(round_count + 1, np.int32),
            categories=np.zeros(0, np.int32),
        )


_NODE_FIELDS = ("feature", "threshold", "missing_left", "left", "share", "importance", "value")


def compute_bounds(sizes: np.ndarray) -> np.ndarray:
    """Return the offsets (n + 1,) of consecutive ranges of the given `sizes` (n,)."""
    bounds = np.zeros(len(sizes) + 1, sizes.dtype)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def concat_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + size)` for each start and size."""
    bounds = compute_bounds(sizes)
    return np.repeat(starts - bounds[:-1], sizes) + np.arange(bounds[-1])


def take_ranges(bounds: np.ndarray, range_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated indices of the selected ranges of `bounds`, and their new bounds."""
    sizes = bounds[range_indices + 1] - bounds[range_indices]
    return concat_ranges(bounds[range_indices], sizes), compute_bounds(sizes)
