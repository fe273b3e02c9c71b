"""Truncate each model that diverged at its round of lowest training error."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from xboost._boosting.divergence import can_diverge, find_best_round
from xboost._core.trees import Trees, compute_bounds, concat_ranges
from xboost._fit.inputs import FitInputs
from xboost._model.batch import ModelBlock
from xboost._model.model import STOP_REASONS, Model

DIVERGED = STOP_REASONS.index("diverged")

#: `evaluate_model` on a model's training rows, from its index in the batch, the model and `is_staged`.
type Evaluator = Callable[[int, Model, bool], np.ndarray]


def truncate_diverged(block: ModelBlock, inputs: FitInputs, evaluate: Evaluator) -> ModelBlock:
    training_data, init_model = inputs.training_data, inputs.options.init_model
    init_trees, init_round_count = [init_model.trees] if init_model else [], inputs.options.init_round_count
    round_counts, stop_reasons = np.diff(block.tree_bounds), block.stop_reasons.copy()
    for index, model_index in enumerate(block.model_indices.tolist()):
        if not (
            round_counts[index] and can_diverge(block.algorithm, inputs.params[model_index].learning_rate)
        ):
            continue
        trees = Trees.concat([*init_trees, block.trees.slice_rounds(*block.tree_bounds[index : index + 2])])
        classes = None if training_data.classes is None else block.class_indices[index]
        model = Model(block.algorithm, training_data.schema, classes, trees, "n_estimators")
        best_round = find_best_round(partial(evaluate, model_index, model), init_round_count)
        if best_round is not None:
            round_counts[index], stop_reasons[index] = best_round - init_round_count, DIVERGED
    if DIVERGED not in stop_reasons:
        return block
    trees = block.trees.take(concat_ranges(block.tree_bounds[:-1], round_counts))
    return replace(block, trees=trees, tree_bounds=compute_bounds(round_counts), stop_reasons=stop_reasons)
