"""The inputs of a batch fit, and the validation of each model's labels and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from xboost._core.arrays import HOST, DeviceContext, sum_by_group, to_host
from xboost._core.trees import Trees
from xboost._core.typing import BoolArray, IndexArray
from xboost._data.training_data import TrainingData
from xboost._fit.params import MAX_CLASSES, MAX_ROWS, FitParams, find_distinct_params, stack_class_weights
from xboost._fit.scoring import EvalSet
from xboost._model.model import Model

#: Builds the estimator that a scorer receives, from a model index and the partially trained model.
type EstimatorBuilder = Callable[[int, Model], BaseEstimator]


class SingleFitOptions(NamedTuple):
    """The inputs that only a batch of one model supports."""

    #: The model that a warm start continues.
    init_model: Model | None = None
    #: The encoded `X_val`, `y_val` and `sample_weight_val`.
    eval_set: EvalSet | None = None
    #: Receives each round's tree, and returns whether to stop.
    on_round_end: Callable[[Trees], bool] | None = None

    @property
    def init_round_count(self) -> int:
        return len(self.init_model.trees) if self.init_model else 0


@dataclass(frozen=True)
class FitInputs:
    """The validated inputs from which any chunk of a batch can be trained."""

    training_data: TrainingData
    params: Sequence[FitParams]  #: one entry per model
    has_class: BoolArray  #: (n_models, n_classes), from `validate_training_data`
    make_estimator: EstimatorBuilder
    options: SingleFitOptions = field(default_factory=SingleFitOptions)


def validate_training_data(training_data: TrainingData, params: Sequence[FitParams]) -> BoolArray:
    """Reject models that cannot be trained. Return `(n_models, n_classes)`: whether a class has weight."""
    model_count, max_row_count = len(training_data), training_data.row_ranges.length.max()
    class_count = 1 if training_data.classes is None else len(training_data.classes)
    if class_count > MAX_CLASSES and (model_count == 1 or class_count * model_count > 10**8):
        raise _make_class_count_error(class_count, "")
    if max_row_count > MAX_ROWS:
        raise ValueError(f"X has {max_row_count:,} rows, but the limit for one machine is {MAX_ROWS:,}.")
    if training_data.model_noun is None and training_data.weight is None:
        has_class = np.ones((model_count, class_count), bool)
    else:
        has_class = _find_weighted_classes(training_data, class_count)
    _check_classes(training_data, params, has_class)
    return has_class


def _find_weighted_classes(training_data: TrainingData, class_count: int) -> BoolArray:
    has_class = np.ones((len(training_data), class_count), bool)
    device_context = DeviceContext.from_array(training_data.target.values)
    # Each block synchronizes a device, so blocks are larger there.
    block_size, max_padding = (2**21, 1) if device_context == HOST else (2**25, 2**21)
    for model_indices in group_by_row_count(
        training_data.row_ranges.length,
        np.arange(len(training_data)),
        lambda row_count: block_size / (row_count + class_count),
        max_padding,
    ):
        row_index, xp = training_data.row_ranges.get_index(model_indices), device_context.xp
        weight = training_data.gather_weights(model_indices, row_index, device_context)
        target = training_data.target.gather(model_indices, row_index)
        if weight is None and class_count == 2:  # Summing by class would take 5% of such a batch's time.
            columns = [xp.any(target == class_index, axis=1) for class_index in range(2)]
            has_class[model_indices] = to_host(xp.stack(columns, axis=1))
            continue
        weight = device_context.full((1, target.shape[1]), 1.0) if weight is None else weight
        class_indices = device_context.full(target.shape, 0) if training_data.classes is None else target
        has_class[model_indices] = to_host(sum_by_group(weight, class_indices, class_count)) > 0
    return has_class


def _check_classes(training_data: TrainingData, params: Sequence[FitParams], has_class: BoolArray) -> None:
    """Raise for the first model whose classes are incompatible with its parameters."""
    distinct_params, param_indices = find_distinct_params(params)
    class_counts = has_class.sum(axis=1)
    is_monotonic = np.array([bool(entry.shared_params.monotonic) for entry in distinct_params])[param_indices]
    has_weight = (has_class & (stack_class_weights(distinct_params) > 0)[param_indices]).any(axis=1)
    is_invalid = ~has_weight | (class_counts > np.where(is_monotonic, 2, MAX_CLASSES))
    if not is_invalid.any():
        return
    model_index = int(is_invalid.argmax())
    class_count, suffix = int(class_counts[model_index]), training_data.describe_model(model_index)
    if class_count == 0:
        raise ValueError(f"Every weight in sample_weight{suffix} is zero. At least one must be positive.")
    if class_count > MAX_CLASSES:
        raise _make_class_count_error(class_count, suffix)
    if class_count > 2 and is_monotonic[model_index]:
        raise ValueError(
            f"monotonic_cst requires two classes or regression, but y{suffix} has {class_count} classes."
        )
    raise ValueError(f"class_weight is zero for every class in y{suffix}. At least one must be positive.")


def _make_class_count_error(class_count: int, model_suffix: str) -> ValueError:
    return ValueError(
        f"y{model_suffix} has {class_count:,} classes, but the limit is {MAX_CLASSES:,}. Check that y is not "
        "a column of identifiers, and use AdaBoostRegressor for a continuous target."
    )


def group_by_row_count(
    row_counts: IndexArray,
    model_indices: IndexArray,
    get_capacity: Callable[[int], float],
    max_padding: float,
) -> Iterator[IndexArray]:
    """Partition `model_indices`, in order of decreasing row count, into groups that need little padding.

    A group whose longest model has `n` rows holds at most `get_capacity(n)` models. A model may be more than
    25% shorter than the longest only while the group's padding is at most `max_padding` rows in total.
    """
    model_indices = model_indices[np.argsort(-row_counts[model_indices], kind="stable")]
    while len(model_indices):
        capacity = max(1, math.ceil(get_capacity(int(row_counts[model_indices[0]]))))
        lengths = row_counts[model_indices[:capacity]]
        group_size = np.count_nonzero(
            (lengths >= 0.75 * lengths[0]) | (np.cumsum(lengths[0] - lengths) <= max_padding)
        )
        yield model_indices[:group_size]
        model_indices = model_indices[group_size:]
