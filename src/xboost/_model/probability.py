"""Convert a classifier's scores (..., n_outputs) to probabilities (..., n_classes) and class indices."""

from __future__ import annotations

import math

from xboost._core.arrays import clip_symmetric, get_namespace
from xboost._core.typing import Array

#: Arguments of `exp` are clipped to this, to avoid overflow.
MAX_EXP_ARGUMENT = 700.0


def is_one_vs_rest(algorithm: str) -> bool:
    return algorithm not in ("logit", "samme")


def compute_probabilities(scores: Array, algorithm: str, class_count: int) -> Array:
    xp = get_namespace(scores)
    if class_count == 1:
        return xp.ones_like(scores)
    if class_count == 2:
        odds = xp.exp(clip_symmetric(scores + scores, MAX_EXP_ARGUMENT))
        negative_probability = 1 / (1 + odds)
        return xp.concat([negative_probability, odds * negative_probability], axis=-1)
    if is_one_vs_rest(algorithm):
        logits = 2 * scores - math.log(class_count - 1)
        # Scale the sigmoids by exp(-shift), which preserves their ratios when all of them would underflow.
        shift = xp.max(logits, axis=-1, keepdims=True)
        shift = xp.where(shift < 0, shift, 0.0)
        odds = 1 / (
            xp.exp(clip_symmetric(shift, MAX_EXP_ARGUMENT))
            + xp.exp(clip_symmetric(shift - logits, MAX_EXP_ARGUMENT))
        )
    else:
        odds = xp.exp(clip_symmetric(scores - xp.max(scores, axis=-1, keepdims=True), MAX_EXP_ARGUMENT))
    return odds / xp.sum(odds, axis=-1, keepdims=True)


def predict_class_indices(scores: Array, algorithm: str, class_count: int) -> Array:
    """Return the index of the most probable class, with shape `scores.shape[:-1]`."""
    xp = get_namespace(scores)
    if class_count > 2:
        return xp.argmax(compute_probabilities(scores, algorithm, class_count), axis=-1)
    return xp.astype(scores[..., 0] > 0, xp.int64)
