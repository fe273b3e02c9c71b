"""`ModelBatch`, the result of `fit_many`."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, overload

import narwhals as nw
import numpy as np

from xboost._backends.dispatch import run_on_input_device, use_device
from xboost._core.arrays import DeviceContext, get_namespace, to_host
from xboost._core.typing import Array, Shaped, TableLike, VectorLike
from xboost._data.batch_input import (
    ModelCounter,
    align_vectors,
    flatten_tables,
    get_column_labels,
    is_list_of_arrays,
    make_row_ranges,
)
from xboost._data.frames import open_frame
from xboost._data.matching import MIN_UNMATCHED_ROWS, CategoryMatcher, make_mismatch_error
from xboost._data.tables import encode_table, is_dask_collection, stack_matrices
from xboost._data.targets import read_groups, read_labels, read_regression_targets, read_weights
from xboost._data.training_data import PerModelVectors, check_vector_length
from xboost._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor, DecisionStump
from xboost._estimators.base import move_for_prediction, take_labels
from xboost._fit.factory import EstimatorFactory
from xboost._fit.params import RuntimeParams
from xboost._fit.scoring import EvalSet, Scorer
from xboost._model.batch import Batch
from xboost._model.batch_predict import iterate_model_scores, predict_batch
from xboost._model.row_ranges import RowRanges, take_matrix_rows
from xboost._serialization import migration
from xboost._serialization.pickling import RecordPickleMixin
from xboost._serialization.records import Record, build_batch, make_batch_record
from xboost._serialization.values import Parameters
from xboost._serialization.writer import write_record

type BatchEstimator = AdaBoostClassifier | AdaBoostRegressor | DecisionStump


def get_frame_library(table: Any) -> str | None:
    """Return the name of a data frame's library, or None for any other object."""
    frame = nw.from_native(table, pass_through=True) if open_frame(table) else None
    return frame.implementation.value if isinstance(frame, nw.DataFrame) else None


def _list_keys(keys: np.ndarray) -> list[Any]:
    """Return group keys as scalars. `tolist` would convert nanosecond times to integers."""
    return list(keys) if keys.dtype.kind in "Mm" else keys.tolist()


class _BatchInput(NamedTuple):
    """The encoded input of a prediction method."""

    matrix: Any
    output_context: DeviceContext
    #: The rows of each model, or None if every model predicts all rows.
    row_ranges: RowRanges | None
    #: The row count of each table, if `X` has one table per model.
    table_lengths: np.ndarray | None


class ModelsByKey(Mapping[Any, BatchEstimator]):
    """The type of `ModelBatch.named`. It creates an estimator on each lookup."""

    def __init__(self, models: ModelBatch) -> None:
        self._models = models

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._models, "named")

    def __setstate__(self, v1_state: Record) -> None:
        self._models = migration.get_named_batch(v1_state)

    @cached_property
    def _index_by_key(self) -> dict[Any, int]:
        return {key: index for index, key in enumerate(self._models.keys_.tolist())}

    def __getitem__(self, key: Any) -> BatchEstimator:
        if isinstance(key, np.datetime64):
            key = key.astype(self._models.keys_.dtype).tolist()
        return self._models[self._index_by_key[key]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._index_by_key)

    def __len__(self) -> int:
        return len(self._index_by_key)


class ModelBatch(RecordPickleMixin, Sequence[BatchEstimator]):
    """A sequence of fitted models that predict in one call.

    `fit_many` and `load` create instances; the constructor is not public API. ``models[i]`` returns model
    ``i`` as an ordinary fitted estimator. The prediction methods accept four input layouts:

    - One table for all models. The result has shape (n_models, n_samples, ...).
    - An array of shape (n_models, n_samples, n_features). The result has shape (n_models, n_samples, ...).
    - A list of one table per model. The result is the same, or a list of arrays if the lengths differ.
    - One table and `groups`. The model of each sample's group predicts it, and the result has shape
      (n_samples, ...).

    Attributes
    ----------
    keys_ : ndarray of shape (n_models,)
        The group key or target name of each model, or else its index.
    named : mapping
        The fitted estimators by key.
    classes_ : ndarray of shape (n_classes,)
        The sorted union of the classes of all models. Defined only for classifiers.
    pooled_ : estimator
        The model fitted to all samples. Defined only with ``fallback="pooled"``.

    Other Parameters
    ----------------
    batch : Batch
        The fitted models, followed by the pooled model if there is one.
    factory : EstimatorFactory
        Creates the estimator of each model.
    keys : ndarray of shape (n_models,) or None
        The group keys or target names.
    grouped : bool
        Whether the models were fitted with `groups`.
    pooled : bool
        Whether `batch` ends with a pooled model.
    library : str or None
        The data frame library of `y`, if it had one column per model.
    pooled_keys : ndarray, default=None
        The keys of the training groups that use the pooled model. Format version 1 does not store them.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier, fit_many
    >>> X, y = [[1.0], [2.0], [1.0], [2.0]], [0, 1, 1, 0]
    >>> models = fit_many(AdaBoostClassifier(), X, y, groups=["a", "a", "b", "b"])
    >>> models.keys_.tolist()
    ['a', 'b']
    >>> models.predict([[2.0], [2.0]], groups=["a", "b"])
    array([1, 0])
    >>> models.named["b"].predict([[1.0]])
    array([1])
    """

    _private_attributes = (
        "_batch",
        "_factory",
        "_keys",
        "_grouped",
        "_pooled",
        "_pooled_keys",
        "_library",
        "_models_by_key",
    )
    _convert_v1_state = migration.convert_batch_state

    def __init__(
        self,
        batch: Batch,
        factory: EstimatorFactory,
        keys: np.ndarray | None,
        grouped: bool,
        pooled: bool,
        library: str | None,
        pooled_keys: np.ndarray | None = None,
    ) -> None:
        self._batch, self._factory, self._keys, self._pooled_keys = batch, factory, keys, pooled_keys
        self._grouped, self._pooled, self._library = grouped, pooled, library

    def _make_record(self) -> Record:
        return {
            "template": self._factory.template,
            "changes": self._factory.overrides,
            "keys": self._keys,
            "grouped": self._grouped,
            "pooled": self._pooled,
            "pooled_keys": self._pooled_keys,
            "library": self._library,
            "batch": make_batch_record(self._batch),
        }

    def _restore_record(self, record: Record) -> None:
        arguments = (record[key] for key in ("keys", "grouped", "pooled", "library", "pooled_keys"))
        factory = EstimatorFactory(record["template"], record["changes"])
        ModelBatch.__init__(self, build_batch(record["batch"]), factory, *arguments)

    def __len__(self) -> int:
        return len(self._batch) - self._pooled

    @overload
    def __getitem__(self, index: int) -> BatchEstimator: ...
    @overload
    def __getitem__(self, index: slice) -> list[BatchEstimator]: ...
    def __getitem__(self, index: int | slice) -> BatchEstimator | list[BatchEstimator]:
        if isinstance(index, slice):
            return [self[model_index] for model_index in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"Model index {index} is out of range for a batch of {len(self)} models.")
        return self._make_estimator(index % len(self))

    def __repr__(self) -> str:
        return f"<ModelBatch of {len(self)} {self._factory.template!r}>"

    def _make_estimator(self, model_index: int) -> BatchEstimator:
        return self._factory.make_fitted(model_index, self._batch.get_model(model_index))

    def _make_scorer_estimator(self, model_index: int, _stage_index: int) -> BatchEstimator:
        """Return the estimator for a scorer, which calls it with samples that are already encoded."""
        model = self._batch.get_model(model_index)
        return self._factory.make_fitted(model_index, replace(model, schema=model.schema.drop_encoding()))

    @property
    def keys_(self) -> np.ndarray:
        """Group key or target name of each model, or else its index, of shape (n_models,)."""
        return np.arange(len(self)) if self._keys is None else self._keys

    @property
    def named(self) -> Mapping[Any, BatchEstimator]:
        """Read-only mapping from each of `keys_` to its fitted estimator."""
        return self._models_by_key

    @cached_property
    def _models_by_key(self) -> ModelsByKey:
        return ModelsByKey(self)

    @property
    def classes_(self) -> np.ndarray:
        """Sorted union of the classes of all models, of shape (n_classes,)."""
        if self._batch.classes is None:
            raise AttributeError("A batch of regressors has no classes_.")
        return self._batch.classes

    @property
    def pooled_(self) -> BatchEstimator:
        """Estimator fitted to all samples. Defined only with ``fallback="pooled"``."""
        if not self._pooled:
            raise AttributeError("This batch was fitted without fallback='pooled'.")
        return self._make_estimator(len(self))

    def predict(self, X: TableLike, *, groups: VectorLike | None = None) -> Array | list[Array] | Shaped:
        """Predict class labels or regression targets with every model.

        Parameters
        ----------
        X : table, array of shape (n_models, n_samples, n_features) or list of tables
            The input samples: one table of shape (n_samples, n_features), or one table per model.
        groups : array-like of shape (n_samples,), default=None
            The group key of each sample, which selects its model. An unknown or missing key selects the
            pooled model, or raises a `ValueError` if there is none.

        Returns
        -------
        array of shape (n_models, n_samples), list of arrays or data frame
            The predictions. With `groups`, the shape is (n_samples,). Tables of different lengths give a
            list. Otherwise, models fitted to a data frame of targets return a frame with one column each.
        """
        result = self._run_prediction(X, groups, "predict")
        if self._library is None or isinstance(result, list) or is_dask_collection(result):
            return result
        columns = {str(model_index): column for model_index, column in enumerate(to_host(result))}
        frame = (
            nw.from_dict(columns, backend=nw.Implementation(self._library).to_native_namespace())
            .rename(dict(zip(columns, self.keys_.tolist())))
            .to_native()
        )
        if self._library == get_frame_library(X) == "pandas":
            return frame.set_axis(X.index)  # type: ignore[union-attr]
        return frame

    def predict_proba(self, X: TableLike, *, groups: VectorLike | None = None) -> Array | list[Array]:
        """Predict class probabilities with every model.

        Parameters
        ----------
        X : table, array of shape (n_models, n_samples, n_features) or list of tables
            The input samples: one table of shape (n_samples, n_features), or one table per model.
        groups : array-like of shape (n_samples,), default=None
            The group key of each sample, which selects its model. An unknown or missing key selects the
            pooled model, or raises a `ValueError` if there is none.

        Returns
        -------
        array of shape (n_models, n_samples, n_classes) or list of arrays
            The probabilities, in the order of `classes_`. A class that is absent from a model's training
            data has probability 0. With `groups`, there is no model axis. Tables of different lengths give
            a list.
        """
        return self._run_prediction(X, groups, "predict_proba")

    def decision_function(self, X: TableLike, *, groups: VectorLike | None = None) -> Array | list[Array]:
        """Compute the raw scores of every model.

        Parameters
        ----------
        X : table, array of shape (n_models, n_samples, n_features) or list of tables
            The input samples: one table of shape (n_samples, n_features), or one table per model.
        groups : array-like of shape (n_samples,), default=None
            The group key of each sample, which selects its model. An unknown or missing key selects the
            pooled model, or raises a `ValueError` if there is none.

        Returns
        -------
        array of shape (n_models, n_samples) or (n_models, n_samples, n_classes), or list of arrays
            The scores. With more than two `classes_` there is a class axis, and a class that is absent from
            a model's training data scores ``-inf``. With `groups`, there is no model axis. Tables of
            different lengths give a list.
        """
        return self._run_prediction(X, groups, "decision_function")

    @run_on_input_device
    def score(
        self,
        X: TableLike,
        y: VectorLike,
        *,
        sample_weight: VectorLike | None = None,
        scoring: str | Callable[..., float] | None = None,
        groups: VectorLike | None = None,
    ) -> Array:
        """Score every model.

        Parameters
        ----------
        X : table, array of shape (n_models, n_samples, n_features) or list of tables
            The input samples: one table of shape (n_samples, n_features), or one table per model.
        y : array-like of shape (n_samples,) or (n_models, n_samples), list of vectors or data frame
            The true labels or targets, shared or per model. A data frame has one column per model.
        sample_weight : array-like, list of vectors or data frame, default=None
            The sample weights, in any layout that `y` accepts. Samples of weight 0 are excluded.
        scoring : str or callable, default=None
            A scikit-learn scorer name, "loss" or a callable ``scoring(estimator, X, y)``, which receives
            encoded samples. None is accuracy for classifiers and R² for regressors.
        groups : array-like of shape (n_samples,), default=None
            The group key of each sample. Each model is scored on the samples of its group.

        Returns
        -------
        array of shape (n_models,)
            The score of each model, or NaN for a model without samples.
        """
        batch, scorer, counter = self._batch, Scorer(scoring, self._batch.classes is None), ModelCounter()
        matrix, output_context, row_ranges, table_lengths = self._encode_input(X, groups)
        counter.check_count(len(self), "the batch")
        keys = get_column_labels(y) if self._keys is None else self._keys

        def read_vectors(reader: Callable[..., Any], argument: VectorLike, name: str) -> Any:
            values, locate = align_vectors(argument, name, matrix.shape[0], table_lengths, counter, keys)
            return reader(values, name, locate)

        if batch.classes is None:
            labels, target = None, read_vectors(read_regression_targets, y, "y")
        else:
            labels, target = read_vectors(read_labels, y, "y")
        targets, weights = PerModelVectors.broadcast_to_models(to_host(target), len(self)), None
        if sample_weight is not None:
            host_weight = to_host(read_vectors(read_weights, sample_weight, "sample_weight"))
            weights = PerModelVectors.broadcast_to_models(host_weight, len(self))
        result, thread_count = np.full(len(self), np.nan), self._read_runtime_params().thread_count
        for model_index, scores in iterate_model_scores(batch, matrix, row_ranges, thread_count):
            if model_index == len(self):
                continue  # The pooled model is not scored.
            rows = np.arange(len(scores)) if row_ranges is None else row_ranges.get_rows(model_index)
            weight = None
            if weights is not None:
                weight = weights.values[weights.vector_indices[model_index], rows].astype(float)
                has_weight = weight > 0
                rows, scores, weight = rows[has_weight], scores[has_weight], weight[has_weight]
            if len(rows):
                # A named scorer only passes X back to the estimator, whose scores are cached.
                model_X = take_matrix_rows(matrix, rows) if callable(scoring) else rows
                model_target = targets.values[targets.vector_indices[model_index], rows]
                eval_set = EvalSet(model_X, labels, model_target, weight)
                algorithm, classes = batch.describe_model(model_index)
                make_estimator = partial(self._make_scorer_estimator, model_index)
                result[model_index] = scorer(scores[None], eval_set, algorithm, classes, make_estimator)[0]
        return output_context.to_device(result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save all models to one file, which `xboost.load` reads.

        The file contains data only. A parameter that is code, such as a callable `scoring`, is omitted with
        a warning; this does not affect predictions.

        Parameters
        ----------
        path : str or path-like
            The file to write. No extension is appended, and an existing file is replaced atomically.

        Raises
        ------
        TypeError
            If the estimator is an instance of a subclass, or if a label or key has an unsupported type.
        """
        record: Record = {"class": "ModelBatch", **self._make_record()}
        record["template"] = record["template"]._make_params_record()
        record["changes"] = Parameters(record["changes"] or None)
        write_record(path, record)

    def _read_runtime_params(self) -> RuntimeParams:
        return self._factory.template._read_runtime_params()

    def _find_group_models(self, keys: np.ndarray, row_count: int) -> np.ndarray:
        """Return the model index of each distinct key, or -1. `row_count` rows have one of these keys."""
        pooled_keys = [] if self._pooled_keys is None else _list_keys(self._pooled_keys)
        training_keys, input_keys = _list_keys(self.keys_) + pooled_keys, _list_keys(keys)
        indices = np.fromiter(map(CategoryMatcher(training_keys, "groups").find_index, input_keys), np.int64)
        if self._pooled_keys is not None and row_count >= MIN_UNMATCHED_ROWS and indices.max() < 0:
            # A single new group of any size is a valid use of the pooled model.
            has_same_type = isinstance(input_keys[0], str) == isinstance(training_keys[0], str)
            if not (len(input_keys) == 1 and has_same_type):
                advice = "If they are all new groups, predict with the batch's pooled_ model."
                raise make_mismatch_error("groups", input_keys, training_keys, advice)
        return np.where(indices < len(self), indices, -1)

    def _encode_input(self, X: Any, groups: VectorLike | None) -> _BatchInput:
        schema, row_ranges, is_table_list = self._batch.schema, None, is_list_of_arrays(X, 2)
        if is_table_list:
            matrices = [encode_table(table, schema, "ModelBatch", allow_sparse=False) for table in X]
            matrix = stack_matrices(matrices, [f"X[{index}]" for index in range(len(X))])
            table_lengths: np.ndarray | None = np.array([part.shape[0] for part in matrices])
        else:
            table, table_lengths = flatten_tables(X)
            matrix = encode_table(table, schema, "ModelBatch")
        if table_lengths is not None:
            if len(table_lengths) != len(self) or groups is not None:
                raise ValueError(
                    f"X has {len(table_lengths)} tables. Pass one table, or omit groups and pass one for "
                    f"each of the {len(self)} models."
                )
            row_ranges = make_row_ranges(np.append(table_lengths, [0] * self._pooled).astype(np.int64))
        elif groups is not None:
            row_ranges = self._assign_rows_to_models(groups, matrix.shape[0])
        first_table = X[0] if is_table_list else X
        matrix, output_context = move_for_prediction(matrix, self._read_runtime_params(), first_table)
        return _BatchInput(matrix, output_context, row_ranges, table_lengths)

    def _assign_rows_to_models(self, groups: VectorLike, row_count: int) -> RowRanges:
        if not self._grouped:
            raise ValueError("groups must be None, because this batch was fitted without groups.")
        keys, key_indices = read_groups(groups)
        check_vector_length(key_indices, "groups", row_count)
        # A missing key has the index -1, which selects the appended entry.
        key_to_model = np.append(self._find_group_models(keys, int(np.sum(key_indices >= 0))), -1)
        model_indices = key_to_model[key_indices]
        if model_indices.min() < 0 and not self._pooled:
            if unknown_keys := keys[key_to_model[:-1] < 0].tolist():
                problem = f"has the keys {unknown_keys!r:.200}, which have no model"
            else:
                problem = f"is missing at row {model_indices.argmin()}"
            raise ValueError(f"groups {problem}. Fit with fallback='pooled' to predict such rows.")
        model_indices[model_indices < 0] = len(self)
        row_counts = np.bincount(model_indices, minlength=len(self._batch))
        return make_row_ranges(row_counts, np.argsort(model_indices, kind="stable"))

    @run_on_input_device
    def _run_prediction(self, X: TableLike, groups: VectorLike | None, method: str) -> Array | list[Array]:
        if self._batch.classes is None and method != "predict":
            raise AttributeError(f"A batch of regressors has no {method}.")
        if is_dask_collection(X):
            from xboost._dask import predict_batch_lazily

            return predict_batch_lazily(self, X, groups, method)
        matrix, output_context, row_ranges, table_lengths = self._encode_input(X, groups)
        thread_count = self._read_runtime_params().thread_count
        with use_device(DeviceContext.from_array(matrix)):
            result = predict_batch(self._batch, matrix, row_ranges, method, thread_count)
            result = output_context.to_device(result)
            if self._batch.classes is not None and method == "predict":
                result = take_labels(self._batch.classes, result)
        if row_ranges is None:
            return result[: len(self), ...]
        if table_lengths is None:
            return result
        if np.ptp(table_lengths):
            ranges = zip(row_ranges.start.tolist(), table_lengths.tolist())
            return [result[start : start + length, ...] for start, length in ranges]
        return get_namespace(result).reshape(result, (len(self), -1, *result.shape[1:]))
