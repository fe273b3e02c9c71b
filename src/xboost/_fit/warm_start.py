"""Add rounds to a fitted model."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from xboost._core.trees import Trees
from xboost._fit.inputs import SingleFitOptions
from xboost._fit.params import FitParams
from xboost._model.model import Model

_HINT = "Set warm_start=False to train a new model."


def check_resumable(init_model: Model, params: FitParams, classes: np.ndarray | None) -> None:
    if params.round_count < len(init_model.trees):
        raise ValueError(
            f"With warm_start, n_estimators must be at least the {len(init_model.trees)} fitted rounds, but "
            f"is {params.round_count}. {_HINT}"
        )
    if params.shared_params.algorithm != init_model.algorithm:
        raise ValueError(
            f"warm_start cannot change algorithm from {init_model.algorithm!r} to "
            f"{params.shared_params.algorithm!r}. {_HINT}"
        )
    if classes is not None and init_model.classes is not None:
        actual, expected = classes.tolist(), init_model.classes.tolist()
        if actual != expected:
            raise ValueError(
                f"warm_start requires the fitted classes {expected!r:.200}, but y has {actual!r:.200}. "
                f"{_HINT}"
            )


def has_rounds_to_keep(init_model: Model) -> bool:
    """Return whether a warm start continues `init_model` instead of training from the first round.

    A perfect round has the maximum step, which would take many rounds to cancel on different data. On the
    same data, retraining gives the same model.
    """
    return len(init_model.trees) > 0 and init_model.stop_reason != "perfect"


def resume_training(
    fit_model: Callable[[FitParams, SingleFitOptions], Model],
    params: FitParams,
    options: SingleFitOptions,
    score_model: Callable[[Model], float],
) -> Model:
    """Return `options.init_model` followed by the new rounds. `score_model` scores the training rows."""
    init_model, round_count = options.init_model, options.init_round_count
    assert init_model is not None
    if params.round_count == round_count:
        message = f"warm_start has n_estimators={round_count} rounds already. Increase it to train more."
        warnings.warn(message, stacklevel=2)
        return init_model
    added = fit_model(params, options)
    model = replace(added, trees=Trees.concat([init_model.trees, added.trees]))
    is_stalled = added.stop_reason == "perfect" or (added.stop_reason == "no_edge" and not len(added.trees))
    if is_stalled and score_model(model) < 1 - 1e-9:
        first_round = fit_model(replace(params, round_count=1), SingleFitOptions(eval_set=options.eval_set))
        if _has_first_round_changed(first_round.trees, init_model):
            raise ValueError(
                f"warm_start cannot adapt its {round_count} rounds to this X and y: training stops with "
                f"{added.stop_reason!r} after {len(added.trees)} more rounds. {_HINT}"
            )
    return model


def _has_first_round_changed(actual: Trees, init_model: Model) -> bool:
    """Return whether a new fit's first tree differs from `init_model`'s, meaning that the data changed."""
    expected = init_model.trees.slice_rounds(0, 1)
    if not np.array_equal(actual.feature, expected.feature) or not np.allclose(actual.error, expected.error):
        return True
    if init_model.classes is None:
        return not np.allclose(actual.value, expected.value, atol=1e-9 * np.abs(expected.value).max())
    return not np.array_equal(np.sign(actual.value), np.sign(expected.value))  # learning_rate may differ
