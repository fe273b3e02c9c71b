"""Row sampling and the validation split.

Each random number hashes (seed, round, row), so one seed gives one model on every backend and in any batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xboost._backends.protocols import DatasetProtocol, RowState
from xboost._boosting.params import PerModelParams
from xboost._core.arrays import get_namespace, sum_by_group, take_per_model
from xboost._core.typing import Array, BitwiseArray

_UINT32_MASK = 2**32 - 1


def hash_uint32(value: BitwiseArray) -> BitwiseArray:
    """A permutation of the 32-bit integers, computed without overflow in 64 bits."""
    for _ in range(2):
        value = ((value ^ (value >> 16)) * 0x45D9F3B) & _UINT32_MASK
    return value ^ (value >> 16)


def _enumerate_weighted_rows(weight: Array) -> Array:
    """A 1-based index that skips rows of weight 0, so that they do not affect the other rows' draws."""
    xp = get_namespace(weight)
    return xp.cumulative_sum(xp.astype(weight > 0, xp.int64), axis=1)


def draw_integers(seed: Any, stream: int | Array, row_indices: Any) -> Array:
    """Integers below 2**32 with the shape (n_models, n_samples) of `row_indices`. `seed` is (n_models,)."""
    return hash_uint32(
        (row_indices & _UINT32_MASK) ^ hash_uint32((hash_uint32(seed) + stream) & _UINT32_MASK)[:, None]
    )


def make_row_sampler(dataset: DatasetProtocol, params: PerModelParams) -> Callable[[int | Array], object]:
    """A function that draws the sample of a round, given its index. Without sampling it is a no-op."""
    if params.sampling_probability is None:
        return lambda round_index: None
    seed, probability = map(
        dataset.backend.device_context.to_device, (params.seed, params.sampling_probability)
    )
    return lambda round_index: dataset.map(_undersample_rows, seed, round_index, probability)


def _undersample_rows(state: RowState, seed: Array, round_index: int | Array, probability: Array) -> None:
    """Keep each row with its class's `probability`, and divide its weight by that to stay unbiased."""
    xp, memory = get_namespace(probability), state.algorithm_state
    if "sampling_threshold" not in memory:
        memory["row_indices"] = _enumerate_weighted_rows(state.weight) + state.row_offset
        is_regression = probability.shape[1] == 1
        row_probability = probability if is_regression else take_per_model(probability, state.target)
        memory["sampling_threshold"] = xp.astype(row_probability * 2.0**32, xp.int64)
        memory["inverse_probability"] = 1 / row_probability
    is_sampled = draw_integers(seed, 1 + round_index, memory["row_indices"]) < memory["sampling_threshold"]
    factor = xp.astype(is_sampled, xp.float64) * memory["inverse_probability"]
    state.sample = state.stats * xp.stack([factor, factor], axis=-1)[:, None, ...]


def draw_validation_rows(
    labels: Array, weight: Array, class_count: int, seed: Array, fraction: Array
) -> Array:
    """A mask (n_models, n_samples) of about `fraction` (n_models,) of each class, never a whole class."""
    xp = get_namespace(weight)
    draws = draw_integers(seed, 0, _enumerate_weighted_rows(weight))
    labels = xp.broadcast_to(xp.where(weight > 0, xp.astype(labels, xp.int64), class_count), draws.shape)
    counts = sum_by_group(xp.ones_like(draws, dtype=xp.float64), labels, class_count + 1)
    validation_counts = xp.minimum(xp.floor(counts * fraction[:, None] + 0.5), counts - 1)
    rank = xp.argsort(xp.argsort(labels * 2**32 + draws, axis=1), axis=1)
    rank_stop = xp.cumulative_sum(counts, axis=1) - counts + validation_counts
    return (xp.astype(rank, xp.float64) < take_per_model(rank_stop, labels)) & (labels < class_count)
