"""Open the files and pickles of format version 1.

The strings here are part of the format, and must not change when code is moved or renamed.

A version-1 pickle holds instances of private classes. Unpickling puts their version-1 attributes in the
`__dict__` of whichever class has that path: a current one, or an empty placeholder. The `convert_*`
functions read only that `__dict__`. So a class that keeps a path in `_V1_CLASSES` needs a `__dict__`, and
must not define `__setstate__` unless it is public.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from xboost._serialization.records import Record, make_curves_record

_V1_CLASSES = {
    "xboost._api.cross_validation": ("AdaBoostClassifierCV",),
    "xboost._api.estimators": ("AdaBoostClassifier", "AdaBoostRegressor", "DecisionStump"),
    "xboost._api.explain.shapes": ("ShapeFunction", "ShapeFunctions"),
    "xboost._api.fitted": ("Learner",),
    "xboost._api.model_batch": ("Family", "ModelBatch", "_Named"),
    "xboost._kernels.trees": ("Trees",),
    "xboost._model.batch": ("Batch", "Shelf"),
    "xboost._model.model": ("Model",),
    "xboost._model.schema": ("Schema",),
    "xboost._model.values": ("Unsaved",),
}
_V1_SCHEMA_KEYS = {"n_features", "names", "categories", "times", "dtype"}


def upgrade_record(record: Record, version: int) -> Record:
    """Return the top-level record of a file or pickle of format `version` in the current format."""
    if version > 1:
        return record
    defaults: Record = {"pooled_keys": None} if "batch" in record else {}
    record = defaults | record
    if "schema" in record:
        record["schema"] = {"labels": None, "ordinals": {}, "requires_match": ()} | record["schema"]
    nested_keys = [key for key in ("model", "best", "batch") if key in record]
    return record | {key: upgrade_record(record[key], version) for key in nested_keys}


class _Placeholder:
    """Holds the attributes of an instance of a version-1 class that no longer exists."""


def _import_or_create_module(name: str) -> ModuleType:
    if name not in sys.modules:
        _import_or_create_module(name.rpartition(".")[0])
        try:
            import_module(name)
        except ModuleNotFoundError as error:
            if error.name != name:
                raise
            sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    return sys.modules[name]


def register_v1_classes(current_classes: Mapping[str, type]) -> None:
    """Make each path in `_V1_CLASSES` resolve: to the class of that name in `current_classes`, if any."""
    for module_name, class_names in _V1_CLASSES.items():
        namespace = vars(_import_or_create_module(module_name))
        for name in class_names:
            namespace.setdefault(name, current_classes.get(name, _Placeholder))


def _convert_object(instance: Any) -> Record:
    """Return the version-1 record of a Model, Batch, ModelBlock, Schema or Trees: a dict of its fields."""
    record = dict(vars(instance))
    record.update({key: _convert_object(record[key]) for key in ("schema", "trees") if key in record})
    if "shelves" in record:
        record["shelves"] = [_convert_object(block) for block in record["shelves"]]
    if "curves" in record:
        record["curves"] = make_curves_record(record["curves"])
    return record


# Each function below removes the private attributes from a version-1 `state`, and returns their record.


def convert_estimator_state(state: Record) -> Record:
    schema = vars(state["_fitted"]).get("schema") if "_fitted" in state else None
    if schema is None or vars(schema).keys() != _V1_SCHEMA_KEYS:
        return {}  # Unfitted, or the current `__dict__` of a subclass that overrides the pickling methods.
    state.pop("_known", None)
    return {"model": _convert_object(state.pop("_fitted")), "seed": state.pop("_seed", None)}


def convert_learner_state(state: Record) -> Record:
    return {"estimator": state.pop("_owner"), "trees": _convert_object(state.pop("_trees"))}


def convert_batch_state(state: Record) -> Record:
    state.pop("_named", None)
    record = {key: state.pop(f"_{key}") for key in ("keys", "grouped", "pooled", "library")}
    return record | vars(state.pop("_family")) | {"batch": _convert_object(state.pop("_batch"))}


def convert_shape_function_state(state: Record) -> Record:
    state.pop("_own_schema", None)
    return {"knots": state.pop("_knots"), "schema": _convert_object(state.pop("_schema"))}


def convert_shape_functions_state(state: Record) -> Record:
    del state["_by_feature"]
    return {"schema": _convert_object(state.pop("_schema")), "trees": _convert_object(state.pop("_no_trees"))}


def get_named_batch(state: Record) -> Any:
    """Return the `ModelBatch` in the version-1 state of its `named` mapping."""
    return state["_models"]


def get_unsaved_arguments(state: Record) -> tuple[str, str]:
    """Return the parameter name and the description in the version-1 state of an `Unsaved`."""
    return state["name"], state["was"]
