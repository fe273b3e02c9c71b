"""Train one chunk of models: gather its rows, bin them, boost and validate."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from xboost._backends.protocols import BackendProtocol, RowState
from xboost._boosting.binning import bin_chunk
from xboost._boosting.booster import Booster, BoostingResult
from xboost._boosting.divergence import can_diverge, compute_baseline_error, evaluate_model
from xboost._boosting.early_stopping import EarlyStopping, attach_round_callback
from xboost._boosting.params import PerModelParams
from xboost._boosting.sampling import draw_validation_rows
from xboost._boosting.weights import compute_class_factors, iterate_init_scores
from xboost._core.arrays import DeviceContext, sum_by_group, take_per_model, to_host
from xboost._core.trees import Trees
from xboost._core.typing import Array, FloatArray, IndexArray
from xboost._fit.inputs import FitInputs
from xboost._fit.params import FitParams, find_distinct_params, stack_class_weights
from xboost._fit.scoring import EvalSet
from xboost._fit.truncation import Evaluator, truncate_diverged
from xboost._model import predict
from xboost._model.batch import ModelBlock
from xboost._model.model import STOP_REASONS, Model
from xboost._model.row_ranges import take_matrix_rows


class ChunkTrainer:
    """Holds a chunk's targets and weights on the training device. Each model's class indices start at 0."""

    def __init__(self, inputs: FitInputs, model_indices: IndexArray, device_context: DeviceContext) -> None:
        self.inputs, self.model_indices, self.device_context = inputs, model_indices, device_context
        self.training_data = training_data = inputs.training_data
        self.params = list(map(inputs.params.__getitem__, model_indices.tolist()))
        self.shared_params = self.params[0].shared_params
        self._distinct_params, self._param_indices = find_distinct_params(self.params)
        self.can_diverge = can_diverge(
            self.shared_params.algorithm, max(params.learning_rate for params in self._distinct_params)
        )
        self.row_index = training_data.row_ranges.get_index(model_indices)
        has_class = inputs.has_class[model_indices]
        #: (n_models, n_classes) indices into `training_data.classes`.
        self.classes = np.nonzero(has_class)[1].reshape(len(model_indices), -1).astype(np.int32)
        self.target = device_context.to_device(training_data.target.gather(model_indices, self.row_index))
        if not has_class.all():
            class_mapping = device_context.to_device(np.maximum(has_class.cumsum(axis=1) - 1, 0))
            self.target = take_per_model(class_mapping, self._broadcast_to_models(self.target))
        #: Equal to `weight`, or None if all weights are 1.
        self._binning_weight = weight = training_data.gather_weights(
            model_indices, self.row_index, device_context
        )
        self.weight = device_context.full((1, self.target.shape[1]), 1.0) if weight is None else weight
        is_regression = training_data.classes is None
        self.class_indices = device_context.full(self.target.shape, 0) if is_regression else self.target

    def train(self, backend: BackendProtocol, on_progress: Callable[[], object]) -> list[ModelBlock]:
        """Boost, calling `on_progress` once per round, and then truncate the models that diverged."""
        blocks = self._run_booster(backend, on_progress)
        if not self.can_diverge:
            return blocks
        evaluate = self.make_evaluator(backend.thread_pool.thread_count)
        return [truncate_diverged(block, self.inputs, evaluate) for block in blocks]

    def _run_booster(self, backend: BackendProtocol, on_progress: Callable[[], object]) -> list[ModelBlock]:
        if self.training_data.classes is not None and self.classes.shape[1] == 1:
            model_count = len(self.model_indices)
            stop_reasons = np.full(model_count, STOP_REASONS.index("one_class"), np.uint8)
            trees, tree_bounds = Trees.from_leaf_values(np.zeros((0, 1))), np.zeros(model_count + 1, np.int64)
            result = BoostingResult(slice(0, model_count), trees, tree_bounds, stop_reasons)
            return [self._make_block(result, [])]
        booster, early_stoppings = self.make_booster(backend)
        results = booster.run(on_progress, early_stoppings)
        return [self._make_block(result, early_stoppings) for result in results]

    def make_booster(self, backend: BackendProtocol) -> tuple[Booster, list[EarlyStopping | None]]:
        """Bin the training rows. Return the booster, and the result of `make_early_stoppings`."""
        training_data, device_context, xp = self.training_data, self.device_context, self.device_context.xp
        X, eval_sets = training_data.gather_features(self.row_index, device_context), None
        if self.params[0].early_stopping and self.inputs.options.eval_set is None:
            eval_sets = self._split_eval_sets(X)
        category_counts = {index: len(values) for index, values in training_data.schema.categories.items()}
        bin_mapper, bin_indices = bin_chunk(
            backend, X, self._binning_weight, self.shared_params.max_bins, category_counts
        )
        per_model_params, state = self.make_per_model_params(), RowState(self.target, self.weight)
        if training_data.weight is not None and (
            bin_mapper.is_regularized.any() or self.shared_params.has_l2_regularization
        ):
            sample_weight = training_data.weight.gather(self.model_indices, self.row_index)
            max_weight = xp.max(device_context.to_device(sample_weight, xp.float64), axis=1)
            per_model_params = replace(per_model_params, weight_scale=to_host(max_weight))
        if (init_model := self.inputs.options.init_model) is not None and len(init_model.trees):
            loss, thread_count = self.shared_params.loss, backend.thread_pool.thread_count
            staged_scores = iterate_init_scores(
                init_model, _get_model_matrix(X, 0), self.target, self.weight, loss, thread_count
            )
            state.algorithm_state["init_scores"] = device_context.to_device(deque(staged_scores, maxlen=1)[0])
        del X  # Free the gathered rows before the dataset allocates its buffers.
        early_stoppings = self.make_early_stoppings(per_model_params, eval_sets)
        dataset = backend.create_dataset(bin_indices, bin_mapper.layout, state)
        return Booster(dataset, bin_mapper, self.shared_params, per_model_params), early_stoppings

    def make_per_model_params(self) -> PerModelParams:
        class_totals, class_row_counts = self.compute_class_totals()
        class_weight, init_round_count = np.ones(self.classes.shape), self.inputs.options.init_round_count
        if any(params.class_weight is not None for params in self._distinct_params):
            all_class_weights = stack_class_weights(self._distinct_params)[self._param_indices]
            class_weight = np.take_along_axis(all_class_weights, self.classes, axis=1)
        is_balanced = self._gather_param(lambda params: params.is_balanced)
        sampling_probability = None
        if class_row_counts is not None and self.shared_params.is_sampled:
            is_undersampled = self._gather_param(lambda params: params.is_undersampled)[:, None]
            min_row_count = class_row_counts.min(axis=1, keepdims=True)
            sampling_probability = np.where(
                is_undersampled, min_row_count / np.maximum(class_row_counts, 1), 1.0
            )
            sampling_probability *= self._gather_param(lambda params: params.subsample)[:, None]
        l2_regularization: FloatArray | float = 0.0
        if self.shared_params.has_l2_regularization:
            total_weight = np.sum(class_totals * class_weight, axis=1)
            l2_regularization = self._gather_param(lambda params: params.l2_regularization) / total_weight
        return PerModelParams(
            learning_rate=self._gather_param(lambda params: params.learning_rate),
            round_count=self._gather_param(lambda params: params.round_count - init_round_count),
            class_factor=compute_class_factors(class_totals, class_weight, is_balanced),
            seed=self._gather_param(lambda params: params.seed),
            sampling_probability=sampling_probability,
            row_count=None if class_row_counts is None else class_row_counts.sum(axis=1),
            l2_regularization=l2_regularization,
            init_round_count=init_round_count,
        )

    def compute_class_totals(self) -> tuple[FloatArray, FloatArray | None]:
        """Return two `(n_models, n_classes)` arrays: total weights and, if needed, weighted-row counts."""
        xp, shape = self.device_context.xp, self.classes.shape

        def sum_by_class(values: Array) -> FloatArray:
            return np.broadcast_to(to_host(sum_by_group(values, self.class_indices, shape[1])), shape)

        if not self.shared_params.is_sampled and self.shared_params.min_samples_leaf >= 1:
            return sum_by_class(self.weight), None
        return sum_by_class(self.weight), sum_by_class(xp.astype(self.weight > 0, xp.float64))

    def make_evaluator(self, thread_count: int) -> Evaluator:
        X = self.training_data.gather_features(self.row_index, self.device_context)
        class_factor = self.make_per_model_params().class_factor
        chunk_indices = {model_index: index for index, model_index in enumerate(self.model_indices.tolist())}
        targets, class_indices, weights = (
            np.broadcast_to(to_host(array), (len(self.model_indices), array.shape[1]))
            for array in (self.target, self.class_indices, self.weight)
        )

        def evaluate(model_index: int, model: Model, is_staged: bool) -> np.ndarray:
            index = chunk_indices[model_index]
            model_X, target = _get_model_matrix(X, index), targets[index]
            weight = weights[index] * class_factor[index, class_indices[index]]
            baseline_error = compute_baseline_error(target, weight, model.classes is None)
            return evaluate_model(model, model_X, target, weight, baseline_error, thread_count, is_staged)

        return evaluate

    def make_early_stoppings(
        self, per_model_params: PerModelParams, eval_sets: Sequence[EvalSet] | None = None
    ) -> list[EarlyStopping | None]:
        """Return each model's `EarlyStopping`, or an empty list without early stopping and callbacks.

        `eval_sets` defaults to the user's evaluation set. A model without validation weight gets None.
        """
        options = self.inputs.options
        if eval_sets is None and options.eval_set is not None:
            X = options.eval_set.X
            X = X if sparse.issparse(X) else self.device_context.to_device(X)
            eval_sets = [options.eval_set._replace(X=X)]
        early_stoppings = [
            self._make_early_stopping(index, eval_set, per_model_params.class_factor[index])
            for index, eval_set in enumerate(eval_sets or ())
        ]
        return attach_round_callback(early_stoppings, options.on_round_end, options.init_round_count)

    def _split_eval_sets(self, X: Any) -> list[EvalSet]:
        """Draw each model's validation rows, and set their training weights to 0."""
        seed = self._gather_param(lambda params: params.seed)
        fraction = self._gather_param(lambda params: params.early_stopping and params.early_stopping.fraction)
        to_device, all_classes = self.device_context.to_device, self.training_data.classes
        is_validation = draw_validation_rows(
            self.class_indices, self.weight, self.classes.shape[1], to_device(seed), to_device(fraction)
        )
        masks, targets, weights = (
            to_host(self._broadcast_to_models(array)) for array in (is_validation, self.target, self.weight)
        )
        self.weight = self._binning_weight = self.device_context.xp.where(is_validation, 0.0, self.weight)
        return [
            EvalSet(
                take_matrix_rows(_get_model_matrix(X, index), row_indices),
                None if all_classes is None else all_classes[self.classes[index]],
                targets[index, row_indices],
                None if self.training_data.weight is None else weights[index, row_indices],
            )
            for index, row_indices in enumerate(map(np.flatnonzero, masks))
        ]

    def _make_early_stopping(
        self, index: int, eval_set: EvalSet, class_factor: FloatArray
    ) -> EarlyStopping | None:
        params, classes, algorithm = self.params[index], eval_set.classes, self.shared_params.algorithm
        if classes is not None and (params.is_balanced or params.class_weight is not None):
            # Weight the validation rows by class, like the training rows.
            factor = class_factor[eval_set.target]
            weight = factor if eval_set.weight is None else factor * eval_set.weight
            eval_set = eval_set._replace(weight=weight)
        if not len(eval_set.target) or (eval_set.weight is not None and not eval_set.weight.any()):
            return None
        stopping_params = params.early_stopping
        assert stopping_params is not None
        scorer, predictor = stopping_params.scorer, predict.StagedPredictor(eval_set.X, algorithm)
        tree_parts: list[Trees] = []

        def make_truncated_estimator(round_count: int) -> BaseEstimator:
            tree_parts[:] = [Trees.concat(tree_parts)]
            trees = tree_parts[0].slice_rounds(0, round_count)
            schema = self.training_data.schema.drop_encoding()  # `eval_set.X` is already encoded.
            model = Model(algorithm, schema, classes, trees, "n_estimators")
            return self.inputs.make_estimator(int(self.model_indices[index]), model)

        def score_trees(trees: Trees) -> FloatArray:
            offset = sum(map(len, tree_parts))
            tree_parts.append(trees)
            return scorer.score_stages(
                predictor.add_trees(trees),
                eval_set,
                algorithm,
                classes,
                lambda round_count: make_truncated_estimator(offset + round_count),
            )

        early_stopping = EarlyStopping(
            score_trees, stopping_params.n_iter_no_change, stopping_params.tol, scorer.has_target_unit
        )
        if (init_model := self.inputs.options.init_model) is not None:
            early_stopping.extend(init_model.trees, may_stop=False)
        return early_stopping

    def _make_block(
        self, result: BoostingResult, early_stoppings: Sequence[EarlyStopping | None]
    ) -> ModelBlock:
        validation_curves = {
            index: np.array(early_stopping.validation_scores)
            for index, early_stopping in enumerate(early_stoppings[result.model_slice])
            if early_stopping and early_stopping.score_trees
        }
        return ModelBlock(
            self.shared_params.algorithm,
            self.model_indices[result.model_slice],
            self.classes[result.model_slice],
            result.trees,
            result.tree_bounds,
            result.stop_reasons,
            validation_curves,
        )

    def _gather_param(self, get_value: Callable[[FitParams], object]) -> np.ndarray:
        """Return `(n_models,)` values, calling `get_value` once per distinct `FitParams`."""
        return np.array([get_value(params) for params in self._distinct_params])[self._param_indices]

    def _broadcast_to_models(self, array: Array) -> Array:
        return self.device_context.xp.broadcast_to(array, (len(self.model_indices), array.shape[1]))


def _get_model_matrix(X: Any, index: int) -> Any:
    """Return one model's matrix from `(n_models or 1, n_samples, n_features)`. Sparse `X` has one model."""
    return X[index if X.shape[0] > 1 else 0, ...] if X.ndim == 3 else X
