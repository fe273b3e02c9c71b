"""Device transfers, and the array operations that the array API standard lacks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from xboost._core.typing import Array

_TILE_SIZE = 1024


class DeviceContext(NamedTuple):
    """An array library and one of its devices."""

    xp: Any
    device: Any

    @staticmethod
    def from_array(array: Any) -> DeviceContext:
        """Return the context of `array`, or `HOST` if it is not an array API array."""
        if isinstance(array, np.ndarray) or not compat.is_array_api_obj(array) or compat.is_dask_array(array):
            return HOST
        if np.isscalar(array):
            return HOST
        # A JAX array's sharding fits only its own shape, so results go to the default device.
        is_sharded = compat.is_jax_array(array) and len(array.devices()) > 1
        return DeviceContext(compat.array_namespace(array), None if is_sharded else compat.device(array))

    def to_device(self, array: Any, dtype: Any = None) -> Array:
        """Return `array` on this device, without a copy if it is already there."""
        if (source := DeviceContext.from_array(array)) != self:
            if self == HOST:
                array = to_host(array)
            elif source.xp is self.xp:
                array = self.xp.asarray(array, device=self.device)
            elif compat.is_torch_array(array) and array.is_cuda and compat.is_cupy_namespace(self.xp):
                array = self.xp.asarray(self.xp.from_dlpack(array), device=self.device)
            else:
                array = to_host(array)
                # Some libraries reject read-only memory and negative strides.
                array = np.require(array, self.narrow_dtype(array.dtype), ["C", "W"])
                array = self.xp.asarray(array, device=self.device)
        elif self == HOST:
            array = np.asarray(array)
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def get_dtypes(self) -> dict[str, Any]:
        """Return the standard dtypes that the device supports, by name."""
        return self.xp.__array_namespace_info__().dtypes(device=self.device)

    def narrow_dtype(self, dtype: np.dtype) -> np.dtype:
        """Return `dtype`, or its 32-bit equivalent if it is a 64-bit type that the device lacks."""
        if dtype.name not in ("float64", "int64") or self == HOST or compat.is_cupy_namespace(self.xp):
            return dtype
        return dtype if dtype.name in self.get_dtypes() else np.dtype(f"{dtype.kind}4")

    def arange(self, *bounds: int) -> Array:
        return self.xp.arange(*bounds, dtype=self.xp.int64, device=self.device)

    def full(self, shape: tuple[int, ...], value: float) -> Array:
        """Return an array filled with `value`: bool, int64 or float64, according to its Python type."""
        dtype = {bool: self.xp.bool, int: self.xp.int64}.get(type(value), self.xp.float64)
        return self.xp.full(shape, value, dtype=dtype, device=self.device)


HOST = DeviceContext(np, "cpu")


def to_host(array: Any) -> np.ndarray:
    """Convert `array` to NumPy. On a GPU this synchronizes the device."""
    if DeviceContext.from_array(array) == HOST:
        return np.asarray(array)
    if compat.is_cupy_array(array):
        return array.get()
    if compat.is_jax_array(array):
        return np.array(array)  # DLPack does not export a sharded array.
    array = np.from_dlpack(array.detach().cpu() if compat.is_torch_array(array) else array, device="cpu")
    return np.require(array, requirements="W")  # NumPy 2.1 makes it read-only.


def get_namespace(array: Array) -> Any:
    return np if isinstance(array, (np.ndarray, np.generic)) else compat.array_namespace(array)


def take_first_axis(table: Array, index: Array) -> Array:
    """Return `table[index]` along the first axis, for an index of any shape."""
    if isinstance(table, np.ndarray):
        return table.take(index, axis=0)  # type: ignore[call-overload]
    xp = get_namespace(table)
    flat_index = xp.reshape(index, (-1,))
    if flat_index.dtype != xp.int32:  # int32 is the widest index on a device without int64
        flat_index = xp.astype(flat_index, xp.int64, copy=False)
    return xp.reshape(xp.take(table, flat_index, axis=0), (*index.shape, *table.shape[1:]))


def take_per_model(table: Array, index: Array) -> Array:
    """Index `table` (n_models, n_entries, ...) with `index` (n_models, ...), separately for each model."""
    if table.shape[0] == 1:
        return take_first_axis(table[0, ...], index)
    context, (model_count, entry_count) = DeviceContext.from_array(table), table.shape[:2]
    xp = context.xp
    offset = xp.reshape(
        context.arange(0, model_count * entry_count, entry_count), (-1,) + (1,) * (index.ndim - 1)
    )
    index = xp.astype(index, xp.int64, copy=False) + offset
    return take_first_axis(xp.reshape(table, (model_count * entry_count, *table.shape[2:])), index)


def find_first_true(mask: Array, axis: int = -1) -> Array:
    """Return the index of the first true value along `axis`, or 0 if there is none."""
    xp = get_namespace(mask)
    return xp.argmax(xp.astype(mask, xp.int8), axis=axis)


def count_below(sorted_rows: Array, values: Array) -> Array:
    """Apply `searchsorted` to each row of `sorted_rows` (n, n_entries) and `values` (n, n_values)."""
    context = DeviceContext.from_array(sorted_rows)
    xp, entry_count = context.xp, sorted_rows.shape[1]
    count = context.full(values.shape, 0)
    for power in reversed(range(entry_count.bit_length())):
        probe = count + 2**power
        is_in_range = probe <= entry_count
        is_below = (
            take_per_model(sorted_rows, xp.where(is_in_range, probe, count + (entry_count - count)) - 1)
            < values
        )
        count = xp.where(is_in_range & is_below, probe, count)
    return count


def split_range(count: int, max_size: float) -> list[slice]:
    """Split `range(count)` evenly into the fewest slices of at most `max_size` elements."""
    slice_count = math.ceil(count / max(1, int(max_size)))
    return [slice(count * i // slice_count, count * (i + 1) // slice_count) for i in range(slice_count)]


def iterate_group_masks(group: Array, start: int, count: int, cost: int = 1) -> Iterator[Array]:
    """Yield masks (n_models, block_size, n_samples) of groups `start:start + count`, in blocks.

    `cost` is the number of temporary elements that the caller allocates per mask element.
    """
    context = DeviceContext.from_array(group)
    group = context.xp.astype(group, context.xp.int64, copy=False)
    for block in split_range(count, 2**22 / (cost * group.shape[0] * group.shape[1])):
        yield group[:, None, :] == context.arange(start + block.start, start + block.stop)[:, None]


def reduce_rows(reduction: Callable[..., Array], values: Array) -> Array:
    """Apply `reduction`, a namespace's `sum` or `max`, to the last axis of `values`, with keepdims.

    A GPU library gives each result one block of threads, so a long axis is reduced in tiles first.
    """
    xp, (*shape, row_count) = get_namespace(values), values.shape
    if xp is not np and row_count >= 32 * _TILE_SIZE:
        tiled_count = row_count - row_count % _TILE_SIZE
        tiles = reduction(xp.reshape(values[..., :tiled_count], (*shape, -1, _TILE_SIZE)), axis=-1)
        values = xp.concat([tiles, values[..., tiled_count:]], axis=-1) if tiled_count < row_count else tiles
    return reduction(values, axis=-1, keepdims=True)


def sum_by_group(values: Array, group: Array, count: int) -> Array:
    """Sum `values` (n_models, n_samples) by `group` index. The result is (n_models, count)."""
    xp = get_namespace(values)
    if xp is np:
        model_count = max(values.shape[0], group.shape[0])
        flat_group: Any = (
            group if model_count == 1 else group + np.arange(0, model_count * count, count)[:, None]
        )
        return np.bincount(
            flat_group.ravel(), xp.broadcast_to(values, flat_group.shape).ravel(), model_count * count
        ).reshape(model_count, -1)
    masks = iterate_group_masks(group, 0, count)
    return xp.concat(
        [reduce_rows(xp.sum, xp.where(mask, values[:, None, :], 0.0))[..., 0] for mask in masks], axis=1
    )


def clip_symmetric(values: Array, limit: float) -> Array:
    """Clip `values` to [-limit, limit]. Unlike array-api-compat's `clip`, this does not synchronize."""
    xp = get_namespace(values)
    if xp is np:
        return xp.minimum(xp.maximum(values, -limit), limit)
    return xp.where(values > limit, limit, xp.where(values < -limit, -limit, values))
