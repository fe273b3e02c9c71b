"""Exact SHAP values of an additive model's score. They are computed on the host."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import numpy as np
from scipy import sparse

from xboost._core.arrays import to_host
from xboost._core.threads import ThreadPool
from xboost._inspection.shape_functions import check_additive, compute_mean_score
from xboost._model import predict
from xboost._model.model import Model


def compute_shap_values(
    model: Model, X: Any, background: Any | None, threads: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return SHAP values (n_samples, n_features) and base values (n_samples,), both on the host.

    `X` and `background` are encoded matrices. With more than two classes, both results have a last axis of
    length n_classes.
    """
    check_additive(model, "SHAP values")
    from xboost._backends.cpu.shap import compute_contributions

    X = _move_to_host(X)
    if background is None:
        base_values = compute_mean_score(model.trees)
    else:
        background = _move_to_host(background)
        base_values = to_host(predict.predict_scores(model, background, threads)).mean(axis=0)
    with closing(ThreadPool(threads)) as pool:
        values = compute_contributions(pool, X, model.trees, background)
    base_values = np.tile(base_values, (X.shape[0], 1))
    if model.trees.output_count == 1:
        values, base_values = values[..., 0], base_values[:, 0]
    return values, base_values


def _move_to_host(matrix: Any) -> Any:
    return matrix if sparse.issparse(matrix) else to_host(matrix)
