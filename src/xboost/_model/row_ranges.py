"""The assignment of the rows of a matrix to models."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from xboost._core.arrays import DeviceContext, take_first_axis


@dataclass(frozen=True)
class RowRanges:
    """Model i has rows `order[start[i]:start[i] + length[i]]`. An `order` of None is the identity."""

    start: np.ndarray
    length: np.ndarray
    order: np.ndarray | None = None

    @classmethod
    def from_shared_rows(cls, model_count: int, row_count: int) -> RowRanges:
        return cls(np.zeros(model_count, np.int64), np.full(model_count, row_count))

    def get_rows(self, model_index: int) -> np.ndarray:
        row_indices = np.arange(self.start[model_index], self.start[model_index] + self.length[model_index])
        return row_indices if self.order is None else self.order[row_indices]

    def get_index(self, model_indices: np.ndarray) -> slice | np.ndarray:
        """Return a slice if the models share consecutive rows, else (n_models, n_samples) row indices.

        A shorter range is padded by repeating its last index.
        """
        start, length = self.start[model_indices], self.length[model_indices]
        if self.order is None and np.ptp(start) == np.ptp(length) == 0:
            return slice(int(start[0]), int(start[0] + length[0]))
        row_indices = start[:, None] + np.minimum(np.arange(length.max()), length[:, None] - 1)
        return row_indices if self.order is None else self.order[row_indices]


def take_matrix_rows(X: Any, row_indices: np.ndarray) -> Any:
    """Return the given rows of a dense or sparse encoded matrix."""
    if isinstance(X, np.ndarray):
        return X.take(row_indices, axis=0) if X.flags.c_contiguous else X[row_indices]
    return (
        X[row_indices]
        if sparse.issparse(X)
        else take_first_axis(X, DeviceContext.from_array(X).to_device(row_indices))
    )
