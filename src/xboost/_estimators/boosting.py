"""The single-model `fit` that the classifier, the regressor and the stump share."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_regressor

from xboost._backends.dispatch import iterate_on_device, run_on_input_device, use_device
from xboost._backends.protocols import RowState
from xboost._boosting.weights import compute_row_weights, iterate_init_scores
from xboost._core.arrays import DeviceContext, to_host
from xboost._core.trees import Trees
from xboost._core.typing import Array, TableLike, VectorLike
from xboost._data.tables import encode_table, is_dask_collection, read_table, reject_dask
from xboost._data.targets import read_sample_weight, read_target
from xboost._data.training_data import PerModelVectors, TrainingData
from xboost._estimators.base import FittedEstimator, find_known_class_indices, move_for_prediction
from xboost._estimators.callbacks import CallbackSupportMixin, FitHooks, route_metadata, with_callbacks
from xboost._fit.batch import Trainer, fit_batch
from xboost._fit.chunk import ChunkTrainer
from xboost._fit.inputs import FitInputs, SingleFitOptions, validate_training_data
from xboost._fit.params import (
    FitParams,
    RuntimeParams,
    check_integer,
    check_option,
    read_fit_params,
    read_runtime_params,
)
from xboost._fit.scoring import EvalSet
from xboost._fit.warm_start import check_resumable, has_rounds_to_keep, resume_training
from xboost._model.model import Model
from xboost._model.row_ranges import RowRanges
from xboost._model.schema import Schema


class _ValidationArguments(NamedTuple):
    X_val: TableLike | None = None
    y_val: VectorLike | None = None
    sample_weight_val: VectorLike | None = None


class TrainableEstimator(CallbackSupportMixin, FittedEstimator):
    """Base class of the estimators that `fit_many` accepts."""

    categorical_features: Any

    @with_callbacks
    def _fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None,
        metadata: dict[str, Any],
        validation: _ValidationArguments | None = None,
    ) -> Self:
        params, validation = vars(self), validation or _ValidationArguments()
        runtime_params = read_runtime_params(self.backend, self.n_jobs, params.get("verbose"))
        reject_dask(**validation._asdict())
        routed = route_metadata(self, {"sample_weight": sample_weight, **validation._asdict()}, metadata)
        hooks = FitHooks(self, X, y, routed.get("callback", {}))
        if is_dask_collection(X):
            from xboost._dask import open_distributed_trainer

            has_eval_set = validation.X_val is not None
            with open_distributed_trainer(self, X, y, sample_weight, has_eval_set) as distributed_fit:
                training_data, fit_params, trainer = distributed_fit
                return self._train(
                    training_data, fit_params, runtime_params, validation, hooks, None, trainer
                )
        reject_dask(y=y, sample_weight=sample_weight)
        warm_start = check_option("warm_start", params.get("warm_start", False), (False, True))
        init_model = self._model if warm_start and self.__sklearn_is_fitted__() else None
        with use_device(DeviceContext.from_array(X)):
            if init_model is None:
                matrix, schema = read_table(X, self.categorical_features, [params.get("monotonic_cst")])
            else:
                matrix, schema = self._encode_input(X), init_model.schema
            training_data = self._read_training_data(matrix, schema, y, sample_weight)
            fit_params = read_fit_params(params, schema, training_data.classes)
            return self._train(training_data, fit_params, runtime_params, validation, hooks, init_model)

    def _train(
        self,
        training_data: TrainingData,
        params: FitParams,
        runtime_params: RuntimeParams,
        validation: _ValidationArguments,
        hooks: FitHooks,
        init_model: Model | None,
        trainer: Trainer | None = None,
    ) -> Self:
        """Fit a batch of one model, and store the model only if the fit succeeds."""
        has_class, schema = validate_training_data(training_data, [params]), training_data.schema
        classes = None if training_data.classes is None else training_data.classes[has_class[0]]
        if params.early_stopping is None and "X_val" in hooks.metadata.get("on_fit_task_end", ()):
            validation = _ValidationArguments()  # Only a callback uses these rows.
        eval_set = self._read_eval_set(params, schema, classes, validation)
        if init_model is not None:
            check_resumable(init_model, params, classes)
            if not isinstance(vars(self)["random_state"], Integral):
                # A new seed would move earlier training rows into the validation split.
                params = replace(params, seed=vars(self).get("_seed", params.seed))
            init_model = init_model if has_rounds_to_keep(init_model) else None
        options = SingleFitOptions(init_model, eval_set)

        def fit_model(params: FitParams, options: SingleFitOptions) -> Model:
            return fit_batch(
                training_data,
                [params],
                runtime_params,
                self._make_stage_estimator,
                options=options,
                has_class=has_class,
                trainer=trainer,
            ).get_model(0)

        def make_model(trees: Trees) -> Model:
            return Model(params.shared_params.algorithm, schema, classes, trees, "n_estimators")

        def score_model(model: Model) -> float:
            return self._copy_with_model(model).score(hooks.X, hooks.y)

        with hooks.run_fit_task(params.round_count - options.init_round_count) as context:
            if context is not None:
                init_trees = [init_model.trees] if init_model else []
                on_round_end = hooks.make_round_callback(context, make_model, init_trees)
                options = options._replace(on_round_end=on_round_end)
            if init_model is None:
                model = fit_model(params, options)
            else:
                model = resume_training(fit_model, params, options, score_model)
            self.__dict__.update(_fitted=model, _seed=params.seed)
        return self

    def _make_stage_estimator(self, model_index: int, model: Model) -> Self:
        return self._copy_with_model(model)

    def _read_training_data(
        self, matrix: Any, schema: Schema, y: VectorLike, sample_weight: VectorLike | None
    ) -> TrainingData:
        row_count = matrix.shape[0]
        classes, target = read_target(y, is_regressor(self), row_count)
        weight = read_sample_weight(sample_weight, row_count)
        return TrainingData(
            matrix,
            schema,
            classes,
            PerModelVectors.broadcast_to_models(target, 1),
            None if weight is None else PerModelVectors.broadcast_to_models(weight, 1),
            RowRanges.from_shared_rows(1, row_count),
        )

    def _read_eval_set(
        self, params: FitParams, schema: Schema, classes: np.ndarray | None, validation: _ValidationArguments
    ) -> EvalSet | None:
        X, y, sample_weight = validation
        if X is None and y is None and sample_weight is None:
            return None
        if params.early_stopping is None:
            raise ValueError("X_val, y_val and sample_weight_val require early_stopping=True.")
        if X is None or y is None:
            missing_name = "X_val" if X is None else "y_val"
            raise ValueError(f"X_val and y_val must be passed together, but {missing_name} is None.")
        matrix = encode_table(X, schema, type(self).__name__)
        labels, device_target = read_target(y, classes is None, matrix.shape[0], "y_val")
        weight = read_sample_weight(sample_weight, matrix.shape[0], "sample_weight_val")
        target = to_host(device_target)
        if classes is not None and labels is not None:
            target = find_known_class_indices(classes, labels, "y_val")[target]
        return EvalSet(matrix, classes, target, None if weight is None else to_host(weight).astype(float))


class BoostingEstimator(TrainableEstimator):
    """Base class of the estimators that fit more than one round."""

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: VectorLike | None = None,
        sample_weight_val: VectorLike | None = None,
        **metadata: object,
    ) -> Self:
        """Fit the boosted ensemble.

        If the fit raises an exception, the previously fitted model is unchanged. `X`, `y` and
        `sample_weight` may be Dask collections, whose rows then stay on their workers.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training data. It may contain missing values and categorical columns.
        y : array-like of shape (n_samples,)
            Class labels, or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A weight of 0 is equivalent to removing the row.
        X_val : {array-like, sparse matrix, dataframe} of shape (n_val_samples, n_features), default=None
            In-memory validation data for ``early_stopping=True``, used instead of splitting
            `validation_fraction` from `X`.
        y_val : array-like of shape (n_val_samples,), default=None
            Validation labels or targets. Required with `X_val`.
        sample_weight_val : array-like of shape (n_val_samples,), default=None
            Validation weights.
        **metadata : dict
            Passed to the callbacks that request it. Requires
            ``sklearn.set_config(enable_metadata_routing=True)``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        validation = _ValidationArguments(X_val, y_val, sample_weight_val)
        return self._fit(X, y, sample_weight, metadata, validation)

    def truncated(self, n: int) -> Self:
        """Return a fitted copy of this estimator that has only the first `n` rounds.

        Parameters
        ----------
        n : int
            Number of rounds to keep, at least 1. If it exceeds `n_estimators_`, all rounds are kept.

        Returns
        -------
        estimator : object
            A new estimator of the same class, with ``n_estimators=n``.
        """
        round_count = check_integer("n", n, 1)
        return self._copy_with_model(self._model.truncate(round_count)).set_params(n_estimators=round_count)

    @run_on_input_device
    def staged_sample_weights(
        self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None
    ) -> Iterator[Array]:
        """Return an iterator over the boosting weights of the rows after each round.

        The weights are recomputed from the fitted trees, so the rows need not be the training rows. With
        "least_squares" they are constant.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Input data.
        y : array-like of shape (n_samples,)
            Class labels from `classes_`, or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Initial weights. None gives all rows equal weight.

        Returns
        -------
        weights : iterator of arrays of shape (n_samples,)
            One array per round, on the device of `X`. Each sums to 1.
        """
        model, runtime_params = self._model, self._read_runtime_params()
        matrix, output_context = move_for_prediction(self._encode_input(X), runtime_params, X)
        device_context, model_indices = DeviceContext.from_array(matrix), np.zeros(1, np.int64)
        training_data = self._read_training_data(matrix, model.schema, y, sample_weight)
        params = read_fit_params(vars(self), model.schema, training_data.classes)
        validate_training_data(training_data, [params])
        if model.classes is not None and training_data.classes is not None:
            # Index the fitted classes, some of which may be absent from `y`.
            class_indices = find_known_class_indices(model.classes, training_data.classes, "y")
            target = PerModelVectors(class_indices[to_host(training_data.target.values)], model_indices)
            training_data = replace(training_data, classes=model.classes, target=target)
            params = read_fit_params(vars(self), model.schema, model.classes)
        shared_params = replace(params.shared_params, algorithm=model.algorithm, is_sampled=False)
        params = replace(params, shared_params=shared_params)
        has_class = np.ones((1, 1 if model.classes is None else len(model.classes)), bool)
        inputs = FitInputs(training_data, [params], has_class, self._make_stage_estimator)
        chunk = ChunkTrainer(inputs, model_indices, device_context)
        per_model_params = chunk.make_per_model_params()
        staged_scores = iterate_init_scores(
            model, matrix, chunk.target, chunk.weight, shared_params.loss, runtime_params.thread_count
        )
        weights = (
            compute_row_weights(RowState(chunk.target, chunk.weight), shared_params, per_model_params, scores)
            for scores in staged_scores
        )
        return iterate_on_device(device_context, map(output_context.to_device, weights))
