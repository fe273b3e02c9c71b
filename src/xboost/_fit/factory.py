"""Create the estimator and read the parameters of each model of a batch."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from xboost._data.training_data import TrainingData
from xboost._fit.params import FitParams, read_fit_params
from xboost._model.model import Model

#: Parameters that describe the data or the hardware, and so must be equal for all models of a batch.
_BATCH_PARAM_NAMES = ("backend", "n_jobs", "verbose", "categorical_features")

#: The `params` of `fit_many`: one mapping per model, one mapping for all models, or None.
type ParamOverrides = list[Mapping[str, Any]] | Mapping[str, Any] | None


@dataclass(frozen=True)
class EstimatorFactory:
    """The estimators of a batch: an unfitted template, and each model's parameter overrides."""

    template: BaseEstimator
    overrides: Sequence[Mapping[str, Any]] | None

    def make_unfitted(self, model_index: int) -> BaseEstimator:
        overrides = self.overrides[model_index] if self.overrides else {}
        return clone(self.template).set_params(**clone(dict(overrides), safe=False))

    def make_fitted(self, model_index: int, model: Model) -> BaseEstimator:
        return self.make_unfitted(model_index)._copy_with_model(model)


def make_estimator_factory(
    estimator: BaseEstimator, params: ParamOverrides, model_indices: Sequence[int], has_pooled: bool
) -> EstimatorFactory:
    """Return the factory of the entries `model_indices` of `params`, followed by any pooled model."""
    if params is None:
        return EstimatorFactory(clone(estimator), None)
    overrides = [params[index] if isinstance(params, list) else params for index in model_indices]
    return EstimatorFactory(clone(estimator), overrides + [{}] * has_pooled)


def read_batch_params(factory: EstimatorFactory, training_data: TrainingData) -> list[FitParams]:
    """Return each model's validated parameters. Without overrides, all models share one object."""
    template_params = factory.template.get_params()
    if not factory.overrides:
        params = read_fit_params(copy.deepcopy(template_params), training_data.schema, training_data.classes)
        return [params] * len(training_data)
    batch_params = []
    for model_index in range(len(training_data)):
        try:
            batch_params.append(_read_model_params(factory, template_params, training_data, model_index))
        except (TypeError, ValueError) as error:
            error_class = TypeError if isinstance(error, TypeError) else ValueError
            raise error_class(f"In the params{training_data.describe_model(model_index)}: {error}") from None
    return batch_params


def _read_model_params(
    factory: EstimatorFactory, template_params: dict[str, Any], training_data: TrainingData, model_index: int
) -> FitParams:
    assert factory.overrides is not None
    overrides, schema = factory.overrides[model_index], training_data.schema
    if not isinstance(overrides, Mapping):
        raise TypeError(f"each entry must be a dict, but this one is {overrides!r:.80}.")
    for name in _BATCH_PARAM_NAMES:
        if name in overrides and not np.array_equal(overrides[name], template_params.get(name, 0)):
            raise ValueError(
                f"all models of a batch share {name}. Set {name}={overrides[name]!r:.80} on the estimator."
            )
    # `set_params` is slow, and is needed only for nested or unknown names.
    is_flat = all(name in template_params and "__" not in name for name in overrides)
    params = {**template_params, **overrides} if is_flat else vars(factory.make_unfitted(model_index))
    # Like `clone`, give each model a separate copy of a random generator.
    params["random_state"] = copy.deepcopy(params.get("random_state"))
    fit_params = read_fit_params(params, schema, training_data.classes)
    if unconstrained := schema.ordinals.keys() - dict(fit_params.shared_params.monotonic).keys():
        raise ValueError(
            f"monotonic_cst does not constrain the column {schema.get_feature_name(min(unconstrained))!r}, "
            "but another model's does. All models of a batch share one encoding: constrain the column in all "
            "of them, or convert it to its integer codes."
        )
    return fit_params
