"""Load a saved estimator or batch. This is the only module that maps class names in a file to classes."""

from __future__ import annotations

import os
from typing import Any

import narwhals as nw
import numpy as np

from xboost._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor, DecisionStump
from xboost._estimators.base import FittedClassifier
from xboost._estimators.cross_validation import (
    AdaBoostClassifierCV,
    AdaBoostRegressorCV,
    CrossValidatedEstimator,
)
from xboost._estimators.model_batch import ModelBatch
from xboost._fit.factory import EstimatorFactory
from xboost._serialization import archive
from xboost._serialization.archive import ArrayStream, check_condition
from xboost._serialization.migration import upgrade_record
from xboost._serialization.records import Record, read_batch, read_model
from xboost._serialization.validation import check_array
from xboost._serialization.values import decode_value
from xboost._serialization.writer import SEARCH_RESULT_KEYS

type Estimator = (
    AdaBoostClassifier | AdaBoostClassifierCV | AdaBoostRegressor | AdaBoostRegressorCV | DecisionStump
)

_ESTIMATOR_CLASSES: dict[str, type[Estimator]] = {
    "AdaBoostClassifier": AdaBoostClassifier,
    "AdaBoostClassifierCV": AdaBoostClassifierCV,
    "AdaBoostRegressor": AdaBoostRegressor,
    "AdaBoostRegressorCV": AdaBoostRegressorCV,
    "DecisionStump": DecisionStump,
}


def load(path: str | os.PathLike[str]) -> Estimator | ModelBatch:
    """Load an estimator or a model batch from a file that its `save` method wrote.

    Loading executes no code from the file, and validates every index in it.

    Parameters
    ----------
    path : str or path-like
        The file to read.

    Returns
    -------
    estimator or ModelBatch
        A fitted object of the class that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, of another format or from a newer version of xboost, or if its
        uncompressed size exceeds its file size by more than 64 MiB.

    Examples
    --------
    >>> import xboost
    >>> model = xboost.AdaBoostClassifier().fit([[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1])
    >>> model.save("model.xboost")
    >>> xboost.load("model.xboost").predict([[0.0], [5.0]])
    array([0, 1])
    """
    return archive.read_archive(path, _decode_content)


def _decode_content(content: Any, arrays: ArrayStream, version: int) -> Estimator | ModelBatch:
    record = upgrade_record(decode_value(content, arrays), version)
    return _read_model_batch(record) if record["class"] == "ModelBatch" else _read_fitted_estimator(record)


def _read_unfitted_estimator(record: Record) -> Estimator:
    check_condition(
        record["class"] in _ESTIMATOR_CLASSES, f"it contains the unknown class {record['class']!r:.40}"
    )
    return _ESTIMATOR_CLASSES[record["class"]](**record["params"])


def _check_classes(estimator: Estimator, classes: np.ndarray | None) -> None:
    is_classifier = isinstance(estimator, FittedClassifier)
    expected = "an array" if is_classifier else "None"
    check_condition(
        is_classifier == (classes is not None), f"classes must be {expected} for {type(estimator).__name__}"
    )


def _read_fitted_estimator(record: Record) -> Estimator:
    estimator, model, seed = _read_unfitted_estimator(record), read_model(record["model"]), record["seed"]
    _check_classes(estimator, model.classes)
    is_valid_seed = seed is None or (type(seed) is int and 0 <= seed < 2**32)
    check_condition(is_valid_seed, "seed must be None or an integer in [0, 2**32)")
    estimator._set_model(model, seed)
    if isinstance(estimator, CrossValidatedEstimator):
        estimator.__dict__.update({key: record["search"][key] for key in SEARCH_RESULT_KEYS})
        estimator.__dict__["best_estimator_"] = _read_fitted_estimator(record["best"])
    return estimator


def _read_model_batch(record: Record) -> ModelBatch:
    batch, template = read_batch(record["batch"]), _read_unfitted_estimator(record["template"])
    overrides, keys, grouped, pooled, library, pooled_keys = (
        record[key] for key in ("changes", "keys", "grouped", "pooled", "library", "pooled_keys")
    )
    _check_classes(template, batch.classes)
    are_valid_flags = type(grouped) is type(pooled) is bool and grouped >= pooled
    check_condition(are_valid_flags, "grouped and pooled must be booleans, and pooled requires grouped")
    if keys is not None or grouped:
        check_array(keys, "keys", None, len(batch) - pooled)
    if overrides is not None:
        has_one_per_model = type(overrides) is list and len(overrides) == len(batch)
        check_condition(
            has_one_per_model and set(map(type, overrides)) == {dict},
            f"changes must be a list of {len(batch)} dicts, with the params of each model",
        )
    libraries = (None, *(implementation.value for implementation in nw.Implementation))
    check_condition(library in libraries, "library must be None or the name of a data frame library")
    if pooled_keys is not None:
        check_array(pooled_keys, "pooled_keys", None, None)
    factory = EstimatorFactory(template, overrides)
    return ModelBatch(batch, factory, keys, grouped, pooled, library, pooled_keys)
