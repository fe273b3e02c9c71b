"""Training data of one or many models: flat arrays, and the range of rows that each model uses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from xboost._core.arrays import HOST, DeviceContext, get_namespace, reduce_rows, take_first_axis
from xboost._core.typing import Array
from xboost._model.row_ranges import RowRanges, take_matrix_rows
from xboost._model.schema import Schema


@dataclass(frozen=True)
class PerModelVectors:
    """Labels or weights. `vector_indices` (n_models,) indexes `values` (n_vectors, n_samples)."""

    values: Array
    vector_indices: np.ndarray

    @classmethod
    def broadcast_to_models(cls, values: Array, model_count: int) -> PerModelVectors:
        """Wrap `values`, which holds either one shared vector or one vector per model."""
        values = values[None, :] if values.ndim == 1 else values
        return cls(values, np.arange(model_count) * (values.shape[0] > 1))

    def gather(self, model_indices: np.ndarray, index: slice | np.ndarray) -> Array:
        """Return shape (n_models or 1, n_samples), on the device of `values`."""
        device_context = DeviceContext.from_array(self.values)
        vector_indices = self.vector_indices[model_indices]
        if np.ptp(vector_indices) == 0:
            vector = self.values[int(vector_indices[0]), :]
            if isinstance(index, slice):
                return vector[None, index]
            return take_first_axis(vector, device_context.to_device(index))
        if isinstance(index, slice):
            return take_first_axis(self.values[:, index], device_context.to_device(vector_indices))
        flat_indices = device_context.to_device(vector_indices[:, None] * self.values.shape[1] + index)
        return take_first_axis(device_context.xp.reshape(self.values, (-1,)), flat_indices)


@dataclass(frozen=True)
class TrainingData:
    """The encoded input of a batch of models. Its length is the number of models."""

    #: The (n_samples, n_features) matrix of all rows: dense, sparse or on a device.
    X: Any
    schema: Schema
    classes: np.ndarray | None
    target: PerModelVectors
    weight: PerModelVectors | None
    row_ranges: RowRanges
    #: The noun for a model in error messages: "model" or "group"; None for a single fit.
    model_noun: str | None = None
    keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.row_ranges.start)

    def describe_model(self, model_index: int) -> str:
        """Return a phrase such as " of model 3" for an error message."""
        if self.model_noun is None:
            return ""
        if self.keys is not None and model_index >= len(self.keys):
            return " of the pooled model"
        key = model_index if self.keys is None else self.keys[model_index : model_index + 1].tolist()[0]
        return f" of {self.model_noun} {key!r}"

    def gather_features(self, index: slice | np.ndarray, device_context: DeviceContext) -> Any:
        """Return shape (n_models or 1, n_samples, n_features) on the device, or one model's sparse rows."""
        if sparse.issparse(self.X):
            row_indices = np.arange(index.start, index.stop) if isinstance(index, slice) else index[0]
            return self.X if np.array_equal(row_indices, np.arange(self.X.shape[0])) else self.X[row_indices]
        if isinstance(index, slice):
            return _copy_matrix_to_device(self.X[index, :], device_context)[None, ...]
        return device_context.to_device(take_matrix_rows(self.X, index))

    def to_device(self, device_context: DeviceContext, max_bytes: float) -> TrainingData:
        """Copy a host `X` of at most `max_bytes` to the device, once for all chunks."""
        if isinstance(self.X, np.ndarray) and device_context != HOST and self.X.nbytes <= max_bytes:
            return replace(self, X=_copy_matrix_to_device(self.X, device_context))
        return self

    def gather_weights(
        self, model_indices: np.ndarray, index: slice | np.ndarray, device_context: DeviceContext
    ) -> Array | None:
        """Return float64 weights of shape (n_models or 1, n_samples), or None if all would be 1.

        Each model's maximum is scaled to 1, and padding rows get 0.
        """
        xp, weight, row_counts = device_context.xp, None, self.row_ranges.length[model_indices]
        if self.weight is not None:
            weight = device_context.to_device(self.weight.gather(model_indices, index), xp.float64)
            max_weight = reduce_rows(xp.max, weight)
            weight = weight / xp.where(max_weight > 0, max_weight, 1.0)
        if np.ptp(row_counts):
            row_indices = device_context.arange(int(row_counts.max()))
            row_mask = xp.astype(row_indices < device_context.to_device(row_counts[:, None]), xp.float64)
            return row_mask if weight is None else weight * row_mask
        return None if weight is None or bool(xp.all(weight == 1)) else weight


def _copy_matrix_to_device(X: Array, device_context: DeviceContext) -> Array:
    """Copy `X` to the device. A column-major matrix, as frames give, is not reordered on the host."""
    if isinstance(X, np.ndarray) and X.flags.f_contiguous:
        transposed: Any = device_context.to_device(X.T)
        return transposed.T
    return device_context.to_device(X)


def check_vector_length(values: Array, name: str, row_count: int) -> Array:
    """Return `values`, or raise unless its shape is (row_count,)."""
    if values.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array with one entry per row, but has shape {tuple(values.shape)}. "
            "To fit several targets or weight sets at once, use xboost.fit_many."
        )
    if values.shape[0] != row_count:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {values.shape[0]}, but X has "
            f"{row_count} rows."
        )
    return values


def check_any_positive(weight: Array, name: str) -> Array:
    """Return `weight`, or raise if all its elements are zero."""
    xp = get_namespace(weight)
    if not bool(xp.any(weight != xp.zeros_like(weight))):
        raise ValueError(f"Every weight in {name} is zero. At least one weight must be positive.")
    return weight
