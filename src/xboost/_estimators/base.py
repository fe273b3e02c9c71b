"""Base classes for fitted estimators. All fitted state is one `Model`, which `fit` assigns last."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from xboost._backends.dispatch import (
    iterate_on_device,
    resolve_prediction_device,
    run_on_input_device,
    use_device,
)
from xboost._core.arrays import HOST, DeviceContext, get_namespace, take_first_axis, take_per_model, to_host
from xboost._core.trees import LEAF
from xboost._core.typing import Array, BackendName, FloatArray, TableLike, VectorLike
from xboost._data.tables import encode_table, is_dask_collection
from xboost._data.targets import read_sample_weight, read_target
from xboost._fit.params import RuntimeParams, read_runtime_params
from xboost._fit.scoring import EvalSet, Scorer, find_class_indices
from xboost._inspection.shap import compute_shap_values
from xboost._inspection.shape_functions import ShapeFunctions, compute_shape_functions
from xboost._inspection.text import format_model
from xboost._model.model import Model
from xboost._model.predict import StagedPredictor, iterate_staged_scores, predict_scores
from xboost._model.probability import compute_probabilities, predict_class_indices
from xboost._serialization import migration
from xboost._serialization.pickling import RecordPickleMixin
from xboost._serialization.records import (
    Record,
    build_model,
    build_trees,
    make_model_record,
    make_trees_record,
)
from xboost._serialization.values import Parameters
from xboost._serialization.writer import write_record


def find_known_class_indices(classes: np.ndarray, labels: np.ndarray, name: str) -> np.ndarray:
    """Return the index of each label in `classes`. Raise if the argument `name` has an unknown label."""
    class_indices = find_class_indices(classes, labels)
    if (class_indices < 0).any():
        raise ValueError(
            f"{name} has the labels {labels[class_indices < 0].tolist()!r:.200}, which are not among the "
            f"training classes {classes.tolist()!r:.200}."
        )
    return class_indices


def take_labels(classes: np.ndarray, class_indices: Array) -> Array:
    """Return `classes[class_indices]` on the indices' device, or in NumPy if that would change a label."""
    if isinstance(class_indices, np.ndarray):
        return classes.take(class_indices)
    context = DeviceContext.from_array(class_indices)
    is_numeric = classes.dtype.kind in "biuf"
    if is_numeric and (classes.astype(context.narrow_dtype(classes.dtype)) == classes).all():
        return take_first_axis(context.to_device(classes), class_indices)
    return classes[to_host(class_indices)]


def move_for_prediction(
    matrix: Any, runtime_params: RuntimeParams, X: Any = None
) -> tuple[Any, DeviceContext]:
    """Move an encoded matrix to the prediction device, and return it with the device context of the output.

    The output context is that of the original input `X`, if given: encoding may have copied it to the host.
    """
    output_context = DeviceContext.from_array(matrix if X is None else X)
    if sparse.issparse(matrix):
        return matrix, output_context
    return resolve_prediction_device(runtime_params.backend, matrix).to_device(matrix), output_context


class FittedEstimator(RecordPickleMixin, BaseEstimator):
    """The fitted attributes and the prediction, inspection and saving methods of every estimator."""

    backend: BackendName
    n_jobs: int | None
    _fitted: Model
    #: An input and its precomputed scores. See `_set_cached_scores`.
    _score_cache: tuple[Any, Array] | None = None

    _private_attributes = ("_fitted", "_seed", "_score_cache")
    _convert_v1_state = migration.convert_estimator_state

    def _make_record(self) -> Record:
        if "_fitted" not in vars(self):
            return {}
        return {"model": make_model_record(self._fitted), "seed": vars(self).get("_seed")}

    def _restore_record(self, record: Record) -> None:
        # An older pickle lacks the parameters that were added since. Their defaults keep its behavior.
        public_class = next((cls for cls in type(self).__mro__ if cls.__module__ == "xboost"), object)
        for name, parameter in inspect.signature(public_class).parameters.items():
            self.__dict__.setdefault(name, parameter.default)
        if "model" in record:
            self._set_model(build_model(record["model"]), record["seed"])

    def _make_params_record(self) -> Record:
        """Return the class name and the constructor parameters, as a saved file stores them."""
        cls = type(self)
        if cls.__module__ != "xboost":  # The package sets this on the public classes; it is not inherited.
            raise TypeError(
                f"{cls.__name__} is a subclass of an xboost estimator, and a saved file cannot contain its "
                "code. Fit the xboost estimator itself, or use pickle."
            )
        params = {name: getattr(self, name) for name in inspect.signature(cls).parameters}
        return {"class": cls.__name__, "params": Parameters(params)}

    def _make_file_record(self) -> Record:
        """Return the record that `save` writes."""
        record = self._make_params_record()
        self._check_fitted()
        return record | self._make_record()

    def _set_model(self, model: Model, seed: int | None) -> None:
        self._fitted = model
        if seed is not None:
            self._seed = seed

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.array_api_support = True
        return tags

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    @property
    def _model(self) -> Model:
        self._check_fitted()
        return self._fitted

    def _copy_with_model(self, model: Model) -> Self:
        """Return a shallow copy of this estimator whose fitted model is `model`."""
        estimator = copy.copy(self)
        estimator._fitted = model
        return estimator

    def _set_cached_scores(self, X: Any, scores: Array) -> Self:
        """Make this temporary estimator predict the object `X` from `scores`, without evaluating trees."""
        self._score_cache = X, scores
        return self

    @property
    def n_features_in_(self) -> int:
        """Number of features seen during `fit`."""
        return self._model.schema.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """Feature names, of shape (n_features,). Defined only if `X` had string column names.

        Assigning distinct strings renames the features. Assigning None, or deleting the attribute, removes
        the names, so that columns are matched by position.
        """
        if self._model.schema.names is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without column names.")
        return np.array(self._model.schema.names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: Sequence[str] | np.ndarray | None) -> None:
        model, new_names = self._model, None
        if names is not None:  # The shap package assigns None to its copy of the estimator.
            are_strings = np.ndim(names) == 1 and all(isinstance(name, str) for name in names)
            if not (are_strings and len(set(names)) == len(names) == self.n_features_in_):
                raise ValueError(
                    f"feature_names_in_ must be None or {self.n_features_in_} distinct strings, but is "
                    f"{names!r:.200}."
                )
            new_names = tuple(map(str, names))
        self._fitted = replace(model, schema=replace(model.schema, names=new_names))

    @feature_names_in_.deleter
    def feature_names_in_(self) -> None:
        self.feature_names_in_ = None

    @property
    def n_estimators_(self) -> int:
        """Number of boosting rounds in the fitted model."""
        return len(self._model.trees)

    @property
    def estimators_(self) -> list[Learner]:
        """List with one `Learner` per round: a read-only view of that round's stump or tree."""
        snapshot = self._copy_with_model(self._model)
        return [Learner(snapshot, round_index) for round_index in range(self.n_estimators_)]

    @property
    def estimator_weights_(self) -> FloatArray:
        """Weight of each round, of shape (n_rounds,).

        This is alpha for "discrete", scikit-learn's estimator weight for "samme", the weight in the median
        for "r2", and the learning rate for the other algorithms.
        """
        return self._model.trees.weight.copy()

    @property
    def estimator_errors_(self) -> FloatArray:
        """Weighted training error of each round, of shape (n_rounds,).

        For "real", "gentle" and "logit", this is the error of the signs of the leaf values. For
        "least_squares", it is 1 - R² of the rounds so far.
        """
        return self._model.trees.error.copy()

    @property
    def feature_importances_(self) -> FloatArray:
        """Importance of each feature, of shape (n_features,).

        Each tree's mean absolute output (its weight for "r2", and its output's variance for "least_squares")
        is divided among its features by split gain. The importances sum to 1, or are all 0 if the model has
        no split.
        """
        return self._model.compute_importances()

    @property
    def stop_reason_(self) -> str:
        """Reason why training stopped.

        - "n_estimators": the maximum number of rounds was reached.
        - "perfect": a round had no training error.
        - "no_edge": no weak learner was better than random guessing.
        - "one_class": only one class had positive weight.
        - "early_stopping": early stopping or a callback ended the fit.
        - "diverged": the fit diverged, and was truncated at its best round.
        """
        return self._model.stop_reason

    @property
    def validation_score_(self) -> FloatArray:
        """Validation score after each trained round, including the rounds that early stopping discarded.

        Defined only if the model was fitted with early stopping. Higher is better.
        """
        if self._model.validation_score is None:
            raise AttributeError(f"This {type(self).__name__} was fitted without early stopping.")
        return self._model.validation_score.copy()

    def _read_runtime_params(self) -> RuntimeParams:
        return read_runtime_params(self.backend, self.n_jobs)

    def _encode_input(self, X: TableLike) -> Any:
        """Encode `X` with the fitted schema, as a dense array or a sparse matrix."""
        with use_device(DeviceContext.from_array(X)):
            return encode_table(X, self._model.schema, type(self).__name__)

    def _run_prediction(self, X: TableLike, method: str) -> Array:
        """Return the result of the prediction method named `method`, in the array library of `X`."""
        if self._score_cache is not None and self._score_cache[0] is X:
            return self._convert_scores(self._score_cache[1], method)
        if not isinstance(X, np.ndarray) and is_dask_collection(X):
            from xboost._dask import predict_lazily

            return predict_lazily(self, X, method)
        output_context = DeviceContext.from_array(X)
        with use_device(output_context):
            model = self._model
            matrix = encode_table(X, model.schema, type(self).__name__)
            if output_context is HOST and matrix.shape[0] == 1 and self.backend != "cupy":
                # Resolving the device and the thread count would take a third of the time for one sample.
                return self._convert_scores(predict_scores(model, matrix), method)
            runtime_params = self._read_runtime_params()
            matrix = move_for_prediction(matrix, runtime_params)[0]
            scores = predict_scores(model, matrix, runtime_params.thread_count)
            return self._convert_scores(scores, method, output_context)

    @run_on_input_device
    def _run_staged_prediction(self, X: TableLike, method: str) -> Iterator[Array]:
        runtime_params = self._read_runtime_params()
        matrix, output_context = move_for_prediction(self._encode_input(X), runtime_params, X)
        staged_scores = iterate_staged_scores(self._model, matrix, runtime_params.thread_count)
        results = (self._convert_scores(scores, method, output_context) for scores in staged_scores)
        return iterate_on_device(DeviceContext.from_array(matrix), results)

    def _convert_scores(
        self, scores: Array, method: str, output_context: DeviceContext | None = None
    ) -> Array:
        """Convert `scores` (n_samples, n_outputs) to the result of the prediction method named `method`.

        The result is moved to `output_context` last, because that device may not support float64.
        """
        model = self._model
        if model.classes is None or method == "decision_function":
            result = scores[:, 0] if scores.shape[1] == 1 else scores
        elif method == "predict":
            indices = predict_class_indices(scores, model.algorithm, len(model.classes))
            indices = indices if output_context is None else output_context.to_device(indices)
            return take_labels(model.classes, indices)
        else:
            result = compute_probabilities(scores, model.algorithm, len(model.classes))
            result = get_namespace(result).log(result) if method == "predict_log_proba" else result
        return result if output_context is None else output_context.to_device(result)

    def _make_eval_set(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None) -> EvalSet:
        matrix = move_for_prediction(self._encode_input(X), self._read_runtime_params())[0]
        labels, target = read_target(y, self._model.classes is None, matrix.shape[0])
        weight = read_sample_weight(sample_weight, matrix.shape[0])
        host_weight = None if weight is None else to_host(weight).astype(float)
        return EvalSet(matrix, labels, to_host(target), host_weight)

    def predict(self, X: TableLike) -> Array:
        """Predict class labels or regression targets.

        A classifier predicts the most probable class; with two classes, a score of 0 gives ``classes_[0]``.
        A regressor predicts the weighted median of its trees for "r2", and their sum for "least_squares".

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        array of shape (n_samples,)
            The predictions, in the array library and on the device of `X`. The result is a NumPy array for
            lists and data frames, and for labels that the device cannot represent exactly. It is a lazy Dask
            array for a Dask collection.
        """
        return self._run_prediction(X, "predict")

    def staged_predict(self, X: TableLike) -> Iterator[Array]:
        """Predict class labels or regression targets after each boosting round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        iterator of arrays of shape (n_samples,)
            One item per round: the result of `predict` for the rounds so far.
        """
        return self._run_staged_prediction(X, "predict")

    @run_on_input_device
    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """Compute the accuracy of a classifier, or the R² of a regressor.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.
        y : array-like of shape (n_samples,)
            The true labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The non-negative sample weights. None weights all samples equally.

        Returns
        -------
        float
            The weighted accuracy or R² of ``predict(X)`` with respect to `y`.
        """
        if is_dask_collection(X):
            from xboost._dask import score_partitions

            return score_partitions(self, X, y, sample_weight)
        eval_set, model = self._make_eval_set(X, y, sample_weight), self._model
        scores = to_host(predict_scores(model, eval_set.X, self._read_runtime_params().thread_count))
        scorer = Scorer(None, model.classes is None)
        (score,) = scorer(
            scores[None], eval_set, model.algorithm, model.classes, lambda _: self._copy_with_model(model)
        )
        return float(score)

    @run_on_input_device
    def staged_score(
        self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None
    ) -> Iterator[float]:
        """Compute the accuracy or R² after each boosting round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.
        y : array-like of shape (n_samples,)
            The true labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The non-negative sample weights. None weights all samples equally.

        Returns
        -------
        iterator of float
            One item per round: the result of `score` for the rounds so far.
        """
        eval_set, model = self._make_eval_set(X, y, sample_weight), self._model
        is_regression, thread_count = model.classes is None, self._read_runtime_params().thread_count
        score_blocks = StagedPredictor(eval_set.X, model.algorithm, thread_count).add_trees(model.trees)
        scorer = Scorer(None, is_regression)
        curve = scorer.score_stages(score_blocks, eval_set, model.algorithm, model.classes, lambda _: self)
        return iter(curve.tolist())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted estimator to one file, which `xboost.load` reads.

        The file contains data only. A parameter that is code, such as a callable `scoring`, is omitted with
        a warning; this does not affect predictions.

        Parameters
        ----------
        path : str or path-like
            The file to write. No extension is appended, and an existing file is replaced atomically.

        Raises
        ------
        TypeError
            If the estimator is an instance of a subclass, or if a label has an unsupported type.
        """
        write_record(path, self._make_file_record())

    def to_text(self) -> str:
        """Format the model as human-readable rules.

        A sum of stumps is written as its shape functions. Deeper trees and "r2" regressors are written as
        nested conditions. Values are rounded, so use `save` to export a model.

        Returns
        -------
        str
            The rules, with the feature, category and class names of the training data.
        """
        return format_model(self._model)

    def shape_functions(self) -> ShapeFunctions:
        """Decompose a model of stumps into an intercept and one step function per feature.

        Each function has a weighted mean of 0 over the training samples. The intercept and the functions sum
        to `decision_function`, or to a regressor's `predict`.

        Returns
        -------
        ShapeFunctions
            A mapping from each feature's name or index to its function.

        Raises
        ------
        TypeError
            If `algorithm` is "r2", whose weighted median is not additive.
        ValueError
            If a tree has more than one split.
        """
        return compute_shape_functions(self._model)

    @run_on_input_device
    def shap_values(self, X: TableLike, background: TableLike | None = None) -> tuple[Array, Array]:
        """Compute exact SHAP values of a classifier's `decision_function`, or a regressor's `predict`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The samples to explain.
        background : array-like, sparse matrix or data frame of shape (n_background, n_features), default=None
            The reference samples for interventional SHAP values. If None, the values are path-dependent:
            they use each node's fraction of the training weight.

        Returns
        -------
        values : array of shape (n_samples, n_features) or (n_samples, n_features, n_classes)
            The contribution of each feature. The class axis is present with more than two classes.
        base_values : array of shape (n_samples,) or (n_samples, n_classes)
            The mean score of the training samples or of `background`. ``base_values + values.sum(axis=1)``
            equals ``decision_function(X)``, or a regressor's ``predict(X)``.

        Raises
        ------
        TypeError
            If `algorithm` is "r2", whose weighted median is not additive.
        """
        background_matrix = None if background is None else self._encode_input(background)
        values, base_values = compute_shap_values(
            self._model, self._encode_input(X), background_matrix, self._read_runtime_params().thread_count
        )
        output_context = DeviceContext.from_array(X)
        return output_context.to_device(values), output_context.to_device(base_values)


class FittedClassifier(ClassifierMixin, FittedEstimator):
    """The fitted attributes and the prediction methods that only classifiers have."""

    score = FittedEstimator.score  # ClassifierMixin.score comes first in the method resolution order.

    @property
    def classes_(self) -> np.ndarray:
        """Sorted class labels that had positive weight in training, of shape (n_classes,)."""
        assert self._model.classes is not None
        return self._model.classes

    @property
    def n_classes_(self) -> int:
        """Number of classes."""
        return len(self.classes_)

    def decision_function(self, X: TableLike) -> Array:
        """Compute the raw scores: the sum of the outputs of all rounds.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score per sample, which is positive for ``classes_[1]``. With more, one
            score per class, in the order of `classes_`.
        """
        return self._run_prediction(X, "decision_function")

    def predict_proba(self, X: TableLike) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        return self._run_prediction(X, "predict_proba")

    def predict_log_proba(self, X: TableLike) -> Array:
        """Predict class log-probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        array of shape (n_samples, n_classes)
            The natural logarithm of `predict_proba`. It is always finite.
        """
        return self._run_prediction(X, "predict_log_proba")

    def staged_decision_function(self, X: TableLike) -> Iterator[Array]:
        """Compute the raw scores after each boosting round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        iterator of arrays of shape (n_samples,) or (n_samples, n_classes)
            One item per round: the result of `decision_function` for the rounds so far.
        """
        return self._run_staged_prediction(X, "decision_function")

    def staged_predict_proba(self, X: TableLike) -> Iterator[Array]:
        """Predict class probabilities after each boosting round.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        iterator of arrays of shape (n_samples, n_classes)
            One item per round: the result of `predict_proba` for the rounds so far.
        """
        return self._run_staged_prediction(X, "predict_proba")

    @run_on_input_device
    def margins(self, X: TableLike, y: VectorLike) -> Array:
        """Compute the normalized classification margin of each sample.

        The margin is the score of the true class minus the highest score of another class, divided by the
        sum over rounds of the largest such difference that the round can produce.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.
        y : array-like of shape (n_samples,)
            The true labels. Each must be in `classes_`.

        Returns
        -------
        array of shape (n_samples,)
            The margins, in [-1, 1]. A positive margin is a correct prediction.
        """
        runtime_params, trees = self._read_runtime_params(), self._model.trees
        matrix, output_context = move_for_prediction(self._encode_input(X), runtime_params, X)
        scores = predict_scores(self._model, matrix, runtime_params.thread_count)
        context = DeviceContext.from_array(scores)
        xp = context.xp
        labels, target = read_target(y, False, scores.shape[0])
        assert labels is not None
        label_to_class = context.to_device(find_known_class_indices(self.classes_, labels, "y"))
        class_indices = take_first_axis(label_to_class, context.to_device(target))
        if scores.shape[1] == 1:
            raw_margins = xp.where(class_indices == 1, scores[:, 0], -scores[:, 0])
            node_bounds = np.abs(trees.value[:, 0])
        else:
            is_true_class = class_indices[:, None] == context.arange(self.n_classes_)
            best_other_scores = xp.max(xp.where(is_true_class, -xp.inf, scores), axis=1)
            raw_margins = take_per_model(scores, class_indices) - best_other_scores
            is_samme = self._model.algorithm == "samme"
            node_bounds = np.ptp(trees.value, axis=1) if is_samme else 2 * np.abs(trees.value).max(axis=1)
        max_margin = float(np.maximum.reduceat(node_bounds, trees.roots[:-1]).sum())
        return output_context.to_device(raw_margins / (max_margin or 1.0))


class Learner(RecordPickleMixin):
    """A read-only view of the weak learner of one boosting round.

    Instances are the elements of a fitted estimator's `estimators_`. The attributes describe the root split.

    Parameters
    ----------
    estimator : estimator
        The fitted xboost estimator.
    round_index : int
        The zero-based index of the round.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier
    >>> model = AdaBoostClassifier().fit([[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1])
    >>> stump = model.estimators_[0]
    >>> stump.feature, stump.threshold, stump.polarity
    (0, 2.5, 1)
    """

    _private_attributes = ("_estimator", "_trees")
    _convert_v1_state = migration.convert_learner_state

    def __init__(self, estimator: FittedEstimator, round_index: int) -> None:
        self._estimator = estimator
        self._trees = estimator._model.trees.slice_rounds(round_index, round_index + 1)

    def _make_record(self) -> Record:
        return {"estimator": self._estimator, "trees": make_trees_record(self._trees)}

    def _restore_record(self, record: Record) -> None:
        self._estimator, self._trees = record["estimator"], build_trees(record["trees"])

    @property
    def feature(self) -> int | None:
        """Index of the split feature, or None if the tree is a single leaf."""
        return None if self._trees.feature[0] == LEAF else int(self._trees.feature[0])

    @property
    def threshold(self) -> float:
        """Split threshold: samples with ``x <= threshold`` go left. NaN for a categorical split."""
        return float(self._trees.threshold[0])

    @property
    def missing_left(self) -> bool:
        """Whether samples with a missing value go to the left child."""
        return bool(self._trees.missing_left[0])

    @property
    def polarity(self) -> int:
        """Direction of a binary stump: +1 if the right leaf favors ``classes_[1]``, -1 if the left does."""
        node_count, output_count = self._trees.value.shape
        if (node_count, output_count) != (3, 1):
            raise AttributeError(
                "polarity is defined only for a binary stump, with 3 nodes and 1 output, but this tree has "
                f"{node_count} and {output_count}."
            )
        return 1 if self._trees.value[2, 0] >= self._trees.value[1, 0] else -1

    def predict(self, X: TableLike) -> Array:
        """Predict with this round's tree only.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The input samples.

        Returns
        -------
        array of shape (n_samples,)
            The predicted class labels or regression targets. For "least_squares", this is the tree's term of
            the sum; the first tree's includes the mean target.
        """
        model = replace(self._estimator._model, trees=self._trees)
        return self._estimator._copy_with_model(model).predict(X)

    def __repr__(self) -> str:
        node_count = len(self._trees.feature)
        return f"Learner(feature={self.feature}, threshold={self.threshold}, nodes={node_count})"
