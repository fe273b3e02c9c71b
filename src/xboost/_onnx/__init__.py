"""Export a fitted estimator to ONNX. The submodules import the `onnx` package."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xboost._estimators.base import FittedEstimator
from xboost._estimators.model_batch import ModelBatch

if TYPE_CHECKING:
    import onnx


def to_onnx(model: FittedEstimator) -> onnx.ModelProto:
    """Export a fitted estimator as an ONNX model.

    The graph computes in float64, so every sample reaches the same leaves as in `predict`. It uses IR version
    10, operator set 21 and `TreeEnsemble` from `ai.onnx.ml` 5.

    Parameters
    ----------
    model : estimator
        A fitted xboost estimator. A cross-validated one exports its best model. For a `ModelBatch`, pass one
        of its models, `models[i]`.

    Returns
    -------
    onnx.ModelProto
        The exported model. A classifier has the outputs `label`, of shape (n_samples,), and `probabilities`,
        of shape (n_samples, n_classes). A regressor has `prediction`, of shape (n_samples,).

    Raises
    ------
    TypeError
        If `model` is not a single xboost estimator.
    sklearn.exceptions.NotFittedError
        If `model` is not fitted.
    ImportError
        If the `onnx` package is not installed.

    Notes
    -----
    A model fitted on a numeric array has one input, `X`, of shape (n_samples, n_features): float if it was
    fitted on float32, and otherwise double. NaN is a missing value.

    A model fitted on a data frame has one input of shape (n_samples, 1) per column, named after the column.
    String categories are strings, integer categories that a double cannot represent are int64 or uint64, and
    all other columns are doubles. Durations are in seconds, and dates in seconds since 1970-01-01. An unseen
    category is treated as missing.

    Examples
    --------
    >>> import xboost
    >>> model = xboost.AdaBoostClassifier().fit([[0.0], [1.0]], [0, 1])
    >>> graph = xboost.to_onnx(model).graph
    >>> [tensor.name for tensor in (*graph.input, *graph.output)]
    ['X', 'label', 'probabilities']
    """
    if isinstance(model, ModelBatch):
        raise TypeError("to_onnx exports one model, but got a ModelBatch. Pass one of them: models[i].")
    if not isinstance(model, FittedEstimator):
        raise TypeError(f"to_onnx needs a fitted xboost estimator, but got {model!r:.80}.")
    try:
        import onnx  # noqa: F401
    except ImportError as error:
        raise ImportError(
            'to_onnx needs the onnx package. Run `pip install ".[onnx]"` in a clone of xboost.'
        ) from error
    from xboost._onnx.outputs import export_model

    return export_model(model._model, type(model).__name__)
