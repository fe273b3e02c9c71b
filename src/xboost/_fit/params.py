"""Validate an estimator's parameters, and convert them to `FitParams` and `RuntimeParams`."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from xboost._backends.dispatch import BACKENDS
from xboost._boosting.params import SharedParams
from xboost._core.threads import resolve_thread_count
from xboost._core.typing import FloatArray, IndexArray
from xboost._fit.scoring import Scorer
from xboost._model.model import ALGORITHMS, REGRESSION_ALGORITHMS
from xboost._model.schema import Schema

LOSSES = ("linear", "square", "exponential")
MAX_BINS, MAX_CLASSES, MAX_ROWS = 65_535, 1_000, 2**31 - 1

_TREE_PARAM_NAMES = ("max_depth", "max_leaf_nodes", "min_samples_leaf")

#: Defaults for the parameters that some estimators do not have.
_DEFAULT_PARAMS = {
    "estimator": None,
    "n_estimators": 1,
    "learning_rate": 1.0,
    "algorithm": "discrete",
    "max_depth": 1,
    "max_leaf_nodes": None,
    "min_samples_leaf": 1,
    "class_weight": None,
    "sampling": None,
    "monotonic_cst": None,
    "subsample": 1.0,
    "l2_regularization": 0.0,
    "max_features": 1.0,
    "interaction_cst": None,
    "early_stopping": False,
    "validation_fraction": 0.1,
    "n_iter_no_change": 20,
    "scoring": "loss",
    "tol": 1e-7,
    "warm_start": False,
    "random_state": None,
    "verbose": 0,
}


@dataclass(frozen=True)
class EarlyStoppingParams:
    fraction: float
    n_iter_no_change: int
    tol: float
    scorer: Scorer


@dataclass(frozen=True)
class FitParams:
    """The validated parameters of one model."""

    shared_params: SharedParams
    learning_rate: float
    round_count: int
    #: (n_classes,) factors from a `class_weight` dict, with a maximum of 1.
    class_weight: FloatArray | None
    is_balanced: bool
    is_undersampled: bool
    subsample: float
    #: Divided by the same factor as `class_weight`.
    l2_regularization: float
    seed: int
    early_stopping: EarlyStoppingParams | None


@dataclass(frozen=True)
class RuntimeParams:
    """The parameters that affect execution but not the model. All models of a batch share them."""

    backend: str
    thread_count: int
    verbose: bool


def check_option(name: str, value: Any, options: tuple[Any, ...]) -> Any:
    if not isinstance(value, str | bool | np.bool_ | None) or value not in options:
        raise ValueError(f"{name} must be one of {options}, but is {value!r}.")
    return value


def check_integer(name: str, value: Any, min_value: int, max_value: int | None = None) -> int:
    if type(value) is int and min_value <= value and (max_value is None or value <= max_value):
        return value  # A sweep validates every model, and `check_scalar` is slow.
    if isinstance(value, bool):
        raise TypeError(f"{name} must be an integer, but is {value}.")
    return int(check_scalar(value, name, Integral, min_val=min_value, max_val=max_value))


def _check_real(name: str, value: Any, min_value: float, max_value: float, closed: str) -> float:
    if type(value) is float and (
        min_value < value < max_value or (closed, value) in (("left", min_value), ("right", max_value))
    ):
        return value
    check_scalar(value, name, Real, min_val=min_value, max_val=max_value, include_boundaries=closed)
    if math.isnan(value):
        raise ValueError(f"{name} must be a number, but is NaN.")
    return float(value)


def read_runtime_params(backend: Any, n_jobs: Any, verbose: Any = 0) -> RuntimeParams:
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -(2**31)) == 0:
        raise ValueError("n_jobs must not be 0. Pass a number of threads, or None to use all cores.")
    if not isinstance(verbose, bool | np.bool_ | None):
        check_integer("verbose", verbose, 0)
    backend = check_option("backend", backend, BACKENDS)
    return RuntimeParams(backend, resolve_thread_count(n_jobs), bool(verbose))


def read_fit_params(params: Mapping[str, Any], schema: Schema, classes: np.ndarray | None) -> FitParams:
    """Validate `params` against `schema` and `classes`, which is None for regression."""
    params = {**_DEFAULT_PARAMS, **params}
    is_regression, algorithm, max_bins = classes is None, params["algorithm"], params["max_bins"]
    algorithm = "samme" if isinstance(algorithm, str) and algorithm.lower() == "samme" else algorithm
    if isinstance(max_bins, str | None):
        check_option("max_bins, unless it is an integer,", max_bins, ("auto", None))
    else:
        max_bins = check_integer("max_bins", max_bins, 2, MAX_BINS)
    is_undersampled = check_option("sampling", params["sampling"], (None, "balanced")) is not None
    subsample = _check_real("subsample", params["subsample"], 0, 1, "right")
    l2_regularization = _check_real("l2_regularization", params["l2_regularization"], 0, math.inf, "left")
    shared_params = SharedParams(
        check_option("algorithm", algorithm, REGRESSION_ALGORITHMS if is_regression else ALGORITHMS),
        check_option("loss", params["loss"], LOSSES) if is_regression else None,
        *_read_tree_params(params, is_regression),
        max_bins=max_bins,
        threshold=check_option("threshold", params["threshold"], ("midpoint", "lower")),
        is_sampled=is_undersampled or subsample < 1,
        monotonic=_read_monotonic_cst(params["monotonic_cst"], schema),
        has_l2_regularization=l2_regularization > 0,
        max_features=_read_max_features(params["max_features"], schema.n_features),
    )
    interaction_cst = _read_interaction_cst(params["interaction_cst"], schema)
    if interaction_cst and not shared_params.has_one_split:  # A root may use every feature.
        shared_params = replace(shared_params, interaction_cst=interaction_cst)
    if l2_regularization and shared_params.algorithm in ("discrete", "samme", "r2"):
        expected = "'least_squares'" if is_regression else "'real', 'gentle' or 'logit'"
        raise ValueError(
            f"l2_regularization must be 0 for algorithm={shared_params.algorithm!r}, but is "
            f"{l2_regularization}. To shrink leaf values, set algorithm to {expected}."
        )
    check_option("warm_start", params["warm_start"], (False, True))
    early_stopping = check_option("early_stopping", params["early_stopping"], (False, True))
    stopping_params = EarlyStoppingParams(
        _check_real("validation_fraction", params["validation_fraction"], 0, 1, "neither"),
        check_integer("n_iter_no_change", params["n_iter_no_change"], 1),
        _check_real("tol", params["tol"], 0, math.inf, "left"),
        Scorer(params["scoring"], is_regression),
    )
    random_state = _check_random_state(params["random_state"])
    class_weight = params["class_weight"]
    if not isinstance(class_weight, Mapping):
        check_option("class_weight, unless it is a dict,", class_weight, (None, "balanced"))
    class_factors = _read_class_weight(class_weight, classes) if isinstance(class_weight, Mapping) else None
    max_factor = 1.0 if class_factors is None else float(class_factors.max()) or 1.0
    return FitParams(
        shared_params,
        _check_real("learning_rate", params["learning_rate"], 0, 1e300, "right"),
        check_integer("n_estimators", params["n_estimators"], 1, 2**62),
        None if class_factors is None else class_factors / max_factor,
        is_balanced=isinstance(class_weight, str) or is_undersampled,
        is_undersampled=is_undersampled,
        subsample=subsample,
        l2_regularization=l2_regularization / max_factor,
        seed=_draw_seed(random_state) if shared_params.is_randomized or early_stopping else 0,
        early_stopping=stopping_params if early_stopping else None,
    )


def find_distinct_params(params: Sequence[FitParams]) -> tuple[list[FitParams], IndexArray]:
    """Return the distinct objects in `params`, usually one, and each model's index into them."""
    if len(params) == 1:
        return [params[0]], np.zeros(1, np.intp)
    object_ids = np.fromiter(map(id, params), np.uintp, len(params))
    _, first_indices, param_indices = np.unique(object_ids, return_index=True, return_inverse=True)
    return [params[index] for index in first_indices.tolist()], param_indices


def stack_class_weights(params: Sequence[FitParams]) -> FloatArray:
    """Return the `(len(params), n_classes)` class weights, or one column of ones if none are set."""
    factors = [np.ones(1) if entry.class_weight is None else entry.class_weight for entry in params]
    return np.array(np.broadcast_arrays(*factors)) if len(factors) > 1 else factors[0][None]


def _check_random_state(random_state: Any) -> Any:
    if isinstance(random_state, Integral):
        return check_integer("random_state", random_state, 0, 2**32 - 1)
    if not isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        raise TypeError(
            f"random_state must be None, an integer or a NumPy generator, but is {random_state!r}."
        )
    return random_state


def _draw_seed(random_state: Any) -> int:
    if isinstance(random_state, int):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))


def _read_tree_params(params: Mapping[str, Any], is_regression: bool) -> tuple[int | None, int | None, float]:
    tree_params = {name: params[name] for name in _TREE_PARAM_NAMES}
    defaults = dict(zip(_TREE_PARAM_NAMES, (3 if is_regression else 1, None, 1)))
    if params["estimator"] is not None:
        for name in _TREE_PARAM_NAMES:
            if tree_params[name] != defaults[name]:
                raise ValueError(
                    f"{name}={tree_params[name]!r} conflicts with estimator. Set {name} on estimator, or "
                    "pass estimator=None."
                )
        tree_params = _read_estimator_params(params["estimator"], is_regression)
    elif tree_params["max_leaf_nodes"] is not None and tree_params["max_depth"] == 1:
        tree_params["max_depth"] = None  # max_leaf_nodes would have no effect on a stump.
    max_depth, max_leaf_nodes, min_samples_leaf = tree_params.values()
    return (
        None if max_depth is None else check_integer("max_depth", max_depth, 1),
        None if max_leaf_nodes is None else check_integer("max_leaf_nodes", max_leaf_nodes, 2),
        check_integer("min_samples_leaf", min_samples_leaf, 1)
        if isinstance(min_samples_leaf, Integral)
        else _check_real("min_samples_leaf", min_samples_leaf, 0, 1, "neither"),
    )


def _read_estimator_params(tree: Any, is_regression: bool) -> dict[str, Any]:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    tree_class = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    if type(tree) is not tree_class:
        raise TypeError(
            f"estimator must be None or a {tree_class.__name__}, but is {tree!r:.80}. Other "
            "weak learners are not supported."
        )
    tree_params = tree.get_params()
    for name, default in tree_class().get_params().items():
        if name not in (*_TREE_PARAM_NAMES, "random_state") and not np.array_equal(
            tree_params[name], default
        ):
            raise ValueError(
                f"estimator sets {name}={tree_params[name]!r}, but only {_TREE_PARAM_NAMES} are read from it."
            )
    return {name: tree_params[name] for name in _TREE_PARAM_NAMES}


def _read_max_features(max_features: Any, feature_count: int) -> int | None:
    """Return the number of features that a node draws, or None for all."""
    if isinstance(max_features, str | None):
        check_option("max_features, unless it is a number,", max_features, ("sqrt", "log2", None))
        count = {"sqrt": math.sqrt, "log2": math.log2, None: float}[max_features](feature_count)
    elif isinstance(max_features, Integral):
        count = check_integer("max_features", max_features, 1, feature_count)
    else:
        count = _check_real("max_features", max_features, 0, 1, "right") * feature_count
    return max(int(count), 1) if max(count, 1) < feature_count else None


def _read_interaction_cst(groups: Any, schema: Schema) -> int | frozenset[frozenset[int]] | None:
    """Return `SharedParams.interaction_cst`. The unlisted features form one more group."""
    if isinstance(groups, str | None):
        path_limits = {"no_interactions": 1, "pairwise": 2, None: None}
        return path_limits[check_option("interaction_cst, unless it is a list,", groups, tuple(path_limits))]
    if not _is_collection(groups) or not all(map(_is_collection, groups)):
        raise TypeError(
            "interaction_cst must be 'pairwise', 'no_interactions', None or a list of lists of features, but "
            f"is {groups!r:.200}."
        )
    name_to_index = {name: index for index, name in enumerate(schema.names or ())}

    def find_index(feature: Any) -> int:
        index: Any = name_to_index.get(feature) if isinstance(feature, str) else feature
        if (
            isinstance(index, bool)
            or not isinstance(index, int | np.integer)
            or not 0 <= index < schema.n_features
        ):
            raise ValueError(
                f"interaction_cst lists {feature!r:.80}, which is neither a column name of X nor an index "
                f"from 0 to {schema.n_features - 1}."
            )
        return int(index)

    index_groups = [frozenset(map(find_index, group)) for group in groups]
    return frozenset([*index_groups, frozenset(range(schema.n_features)).difference(*index_groups)])


def _is_collection(value: Any) -> bool:
    is_scalar = isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0
    return isinstance(value, Collection) and not is_scalar and not isinstance(value, Mapping)


def _read_monotonic_cst(monotonic_cst: Any, schema: Schema) -> tuple[tuple[int, int], ...]:
    """Return the `(feature, sign)` pairs of the constrained features."""
    if monotonic_cst is None:
        return ()
    if isinstance(monotonic_cst, Mapping):
        name_to_index = {name: index for index, name in enumerate(schema.names or ())}
        if unknown_names := [name for name in monotonic_cst if name not in name_to_index]:
            raise ValueError(f"monotonic_cst has the keys {unknown_names}, which are not column names of X.")
        pairs = sorted((name_to_index[name], sign) for name, sign in monotonic_cst.items())
    elif np.shape(monotonic_cst) == (schema.n_features,):
        pairs = list(enumerate(monotonic_cst))
    else:
        raise ValueError(
            f"monotonic_cst must be a dict or have shape ({schema.n_features},), one entry per feature, but "
            f"has shape {np.shape(monotonic_cst)}."
        )
    for feature, sign in pairs:
        if sign not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, but is {sign!r} for {schema.get_feature_name(feature)!r}."
            )
        if sign and feature in schema.categories:
            raise ValueError(
                f"monotonic_cst constrains {schema.get_feature_name(feature)!r}, but a categorical feature "
                "has no order. Give it an ordered category dtype of text or numbers, or convert it to "
                "numbers."
            )
    return tuple((feature, int(sign)) for feature, sign in pairs if sign)


def _read_class_weight(class_weight: Mapping[Any, Any], classes: Any) -> FloatArray:
    indices = {label: index for labels in (classes, classes.tolist()) for index, label in enumerate(labels)}
    factors, is_listed, unknown_keys = np.ones(len(classes)), np.zeros(len(classes), bool), []
    for label, factor in class_weight.items():
        factor = _check_real(f"class_weight[{label!r}]", factor, 0, math.inf, "left")
        if label in indices:
            factors[indices[label]], is_listed[indices[label]] = factor, True
        else:
            unknown_keys.append(label)
    # An unknown key may be a class that this fold lacks. If a class has no key, it is probably misspelled.
    if unknown_keys and not is_listed.all():
        raise ValueError(
            f"class_weight has the keys {unknown_keys!r:.200}, which are not in y, and has no weight for the "
            f"classes {classes[~is_listed].tolist()!r:.200}. Correct the keys, or list every class."
        )
    return factors
