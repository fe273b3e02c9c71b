"""Fit many models in one call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from sklearn.base import is_regressor

from xboost._backends.dispatch import run_on_input_device
from xboost._core.typing import TableLike, VectorLike
from xboost._data.batch_input import (
    ModelCounter,
    align_vectors,
    flatten_tables,
    get_column_labels,
    is_list_of_arrays,
    make_model_counter,
    make_row_ranges,
    select_large_groups,
)
from xboost._data.feature_params import collect_constraints
from xboost._data.tables import is_dask_collection, read_table, read_tables, reject_dask
from xboost._data.targets import read_groups, read_labels, read_regression_targets, read_weights
from xboost._data.training_data import PerModelVectors, TrainingData, check_vector_length
from xboost._estimators.boosting import TrainableEstimator
from xboost._estimators.model_batch import ModelBatch, get_frame_library
from xboost._fit.batch import Trainer, fit_batch
from xboost._fit.factory import ParamOverrides, make_estimator_factory, read_batch_params
from xboost._fit.params import check_integer, check_option, read_runtime_params
from xboost._model.row_ranges import RowRanges

if TYPE_CHECKING:
    from distributed import Client


@run_on_input_device
def fit_many(
    estimator: TrainableEstimator,
    X: TableLike | Sequence[TableLike],
    y: VectorLike | TableLike,
    *,
    sample_weight: VectorLike | TableLike | None = None,
    params: Iterable[Mapping[str, Any]] | None = None,
    groups: VectorLike | None = None,
    fallback: Literal["pooled"] | None = None,
    min_group_size: int = 1,
    client: Client | None = None,
) -> ModelBatch:
    """Fit a batch of models in one call.

    Each of `X`, `y`, `sample_weight` and `params` is either shared by all models, or has one entry per model
    on its first axis. Each model equals the one that a single ``fit`` on its data gives: its bins,
    thresholds and classes come from its rows only. Invalid input raises before training starts, and the
    error names the model.

    Parameters
    ----------
    estimator : AdaBoostClassifier, AdaBoostRegressor or DecisionStump
        Template for all models. It is cloned, not modified.
    X : {array-like, sparse matrix, dataframe} or list of these
        One table of shape (n_samples, n_features), an array of shape (n_models, n_samples, n_features), or a
        list of tables that have the same columns and any lengths. One table may be a Dask collection.
    y : array-like of shape (n_samples,) or (n_models, n_samples), list of array-like, or dataframe
        Class labels or regression targets. A dataframe has one column per model, and its column names become
        ``keys_``.
    sample_weight : array-like, list of array-like, or dataframe, default=None
        Non-negative weights, in any of the shapes of `y`. Boolean masks express folds, and integer counts
        express bootstrap samples. The columns of a dataframe are matched by name to those of `y`, or to the
        group keys.
    params : iterable of dict, default=None
        Each model's overrides of the parameters of `estimator`, such as a
        :class:`~sklearn.model_selection.ParameterGrid`. Models cannot differ in ``backend``, ``n_jobs``,
        ``verbose`` or ``categorical_features``.
    groups : array-like of shape (n_samples,), default=None
        Group key of each row. One model is fitted to the rows of each key.
    fallback : {"pooled"} or None, default=None
        With "pooled", also fit ``pooled_`` on all rows, and use it for groups that are unseen, missing or
        smaller than `min_group_size`. With None, such groups raise a ValueError. Requires `groups`.
    min_group_size : int, default=1
        Minimum number of rows for which a group gets a separate model. Requires `groups`.
    client : dask.distributed.Client, default=None
        Cluster on which to train. With None, a Dask `X` uses the current client, and any other `X` is
        trained in this process.

    Returns
    -------
    ModelBatch
        The fitted models. Indexing it returns ordinary estimators.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier, fit_many
    >>> X = [[0.0], [1.0], [2.0], [3.0]]
    >>> models = fit_many(AdaBoostClassifier(), X, [[0, 0, 1, 1], [1, 0, 0, 0]])
    >>> models.predict(X).tolist()
    [[0, 0, 1, 1], [1, 0, 0, 0]]

    Fit one model per group:

    >>> models = fit_many(AdaBoostClassifier(), X, [0, 1, 1, 0], groups=["a", "a", "b", "b"])
    >>> models.keys_.tolist()
    ['a', 'b']
    >>> models.predict([[0.0], [0.0]], groups=["a", "b"]).tolist()
    [0, 1]
    """
    if not isinstance(estimator, TrainableEstimator):
        raise TypeError(
            "estimator must be an AdaBoostClassifier, AdaBoostRegressor or DecisionStump, but is "
            f"{estimator!r:.80}."
        )
    has_pooled = check_option("fallback", fallback, (None, "pooled")) is not None
    if groups is None and (has_pooled or min_group_size != 1):
        raise ValueError(
            f"fallback and min_group_size require groups, but groups is None, fallback={fallback!r} and "
            f"min_group_size={min_group_size!r}."
        )
    runtime_params = read_runtime_params(estimator.backend, estimator.n_jobs, vars(estimator).get("verbose"))
    min_group_size = check_integer("min_group_size", min_group_size, 1)
    overrides: ParamOverrides = params if params is None or isinstance(params, Mapping) else list(params)
    if is_dask_collection(X):
        from xboost._dask import fit_collections

        batch, factory, keys, pooled_keys = fit_collections(
            estimator,
            X,
            y,
            sample_weight,
            groups,
            overrides,
            has_pooled,
            min_group_size,
            runtime_params,
            client,
        )
        return ModelBatch(batch, factory, keys, keys is not None, has_pooled, None, pooled_keys)
    reject_dask(y=y, sample_weight=sample_weight, groups=groups)
    grouping = None if groups is None else _Grouping(*read_groups(groups))
    counter = make_model_counter(None if grouping is None else grouping.keys, overrides)
    training_data = _read_training_data(estimator, X, y, sample_weight, overrides, counter, grouping)
    model_indices: Sequence[int] = range(len(training_data))
    if grouping is not None:
        training_data, model_indices = grouping.split_rows(training_data, has_pooled, min_group_size)
    factory = make_estimator_factory(estimator, overrides, model_indices, has_pooled)
    fit_params = read_batch_params(factory, training_data)
    trainer: Trainer | None = None
    if client is not None:
        from xboost._dask import train_on_cluster

        trainer = partial(train_on_cluster, client, estimator.n_jobs)
    batch = fit_batch(training_data, fit_params, runtime_params, factory.make_fitted, trainer=trainer)
    if grouping is None:
        return ModelBatch(batch, factory, training_data.keys, False, False, get_frame_library(y), None)
    pooled_keys = np.delete(grouping.keys, model_indices) if has_pooled else None
    return ModelBatch(batch, factory, training_data.keys, True, has_pooled, None, pooled_keys)


def _read_training_data(
    estimator: TrainableEstimator,
    X: Any,
    y: VectorLike | TableLike,
    sample_weight: VectorLike | TableLike | None,
    overrides: ParamOverrides,
    counter: ModelCounter,
    grouping: _Grouping | None,
) -> TrainingData:
    lengths: np.ndarray | None
    constraints, target_names = collect_constraints(estimator, overrides), get_column_labels(y)
    keys = target_names if grouping is None else grouping.keys
    if is_list_of_arrays(X, 2):
        matrix, schema, lengths = read_tables(X, estimator.categorical_features, constraints)
    else:
        table, lengths = flatten_tables(X)
        matrix, schema = read_table(table, estimator.categorical_features, constraints)
    row_count = matrix.shape[0]
    if lengths is not None:
        if grouping is not None:
            raise ValueError(f"groups requires X to be one table, but X has {len(lengths)} tables.")
        counter.check_count(len(lengths), "X")
    elif grouping is not None:
        check_vector_length(grouping.group_indices, "groups", row_count)

    def read_vectors(reader: Callable[..., Any], vectors: VectorLike | TableLike, name: str) -> Any:
        values, describe_index = align_vectors(vectors, name, row_count, lengths, counter, keys)
        if grouping is None:
            return reader(values, name, describe_index)
        return reader(
            values, name, lambda index: describe_index(index) + grouping.describe_row(index % row_count)
        )

    if is_regressor(estimator):
        classes, target = None, read_vectors(read_regression_targets, y, "y")
    else:
        classes, target = read_vectors(read_labels, y, "y")
    weight = None if sample_weight is None else read_vectors(read_weights, sample_weight, "sample_weight")
    model_count = counter.count
    return TrainingData(
        matrix,
        schema,
        classes,
        PerModelVectors.broadcast_to_models(target, model_count),
        None if weight is None else PerModelVectors.broadcast_to_models(weight, model_count),
        RowRanges.from_shared_rows(model_count, row_count) if lengths is None else make_row_ranges(lengths),
        model_noun="model",
        keys=target_names,
    )


@dataclass(frozen=True)
class _Grouping:
    keys: np.ndarray
    group_indices: np.ndarray  #: (n_samples,) indices into `keys`, or -1 for a missing key

    def describe_row(self, row_index: int) -> str:
        """Return a suffix for an error message, such as ", in group 'north'"."""
        group_index = self.group_indices[row_index]
        return "" if group_index < 0 else f", in group {self.keys[group_index:][:1].tolist()[0]!r}"

    def split_rows(
        self, training_data: TrainingData, has_pooled: bool, min_group_size: int
    ) -> tuple[TrainingData, list[int]]:
        """Assign rows to each large enough group, and then to any pooled model. Also return those groups."""
        counts = np.bincount(self.group_indices + 1, minlength=len(self.keys) + 1)
        missing_count, group_sizes, row_count = counts[0], counts[1:], len(self.group_indices)
        missing_key_location = f"row {np.argmin(self.group_indices)}" if missing_count else None
        selected = select_large_groups(
            self.keys, group_sizes, missing_key_location, has_pooled, min_group_size
        )
        # NumPy uses radix sort for 16-bit integers.
        sort_keys = self.group_indices.astype(np.int16) if len(self.keys) < 2**15 else self.group_indices
        row_order = np.argsort(sort_keys, kind="stable")
        starts, lengths = make_row_ranges(group_sizes).start[selected] + missing_count, group_sizes[selected]
        target, weight = training_data.target, training_data.weight
        if has_pooled:
            if target.vector_indices.any() or (weight is not None and weight.vector_indices.any()):
                raise ValueError(
                    "fallback='pooled' requires all groups to share one y and one sample_weight."
                )
            starts, lengths = np.append(starts, row_count), np.append(lengths, row_count)
            row_order = np.append(row_order, np.arange(row_count))

        def select_vectors(vectors: PerModelVectors) -> PerModelVectors:
            indices = np.append(vectors.vector_indices[selected], np.zeros(int(has_pooled), np.int64))
            return replace(vectors, vector_indices=indices)

        grouped_data = replace(
            training_data,
            target=select_vectors(target),
            weight=None if weight is None else select_vectors(weight),
            row_ranges=RowRanges(starts, lengths, row_order),
            model_noun="group",
            keys=self.keys[selected],
        )
        return grouped_data, selected.tolist()
