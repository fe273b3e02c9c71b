"""Find the features that `categorical_features` and `monotonic_cst` refer to, before the table is encoded."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from xboost._data.frames import is_sequence
from xboost._model.schema import Schema


def collect_constraints(estimator: Any, params: Any = None) -> list[Any]:
    """Return each model's `monotonic_cst`. `params` is None, a dict of overrides or a list of them."""
    default = vars(estimator).get("monotonic_cst")
    overrides = params if isinstance(params, list) else [params]
    return [
        entry.get("monotonic_cst", default) if isinstance(entry, Mapping) else default for entry in overrides
    ]


def find_constrained_features(monotonic_cst: Any, schema: Schema) -> list[int]:
    """Return the features that `monotonic_cst` constrains. It is validated later, with the schema."""
    if isinstance(monotonic_cst, Mapping):
        signs = [monotonic_cst.get(name) for name in schema.names or ()]
    else:
        signs = monotonic_cst if is_sequence(monotonic_cst) else []
    return [feature for feature, sign in enumerate(signs) if np.isscalar(sign) and sign in (-1, 1)]


def find_listed_features(categorical_features: Any, schema: Schema) -> set[int]:
    """Return the features that `categorical_features` lists by name, by index or in a mask."""
    if categorical_features is None or (
        isinstance(categorical_features, str) and categorical_features == "from_dtype"
    ):
        return set()
    feature_count = schema.n_features
    entries: list[Any] = (
        list(categorical_features)
        if is_sequence(categorical_features) and not isinstance(categorical_features, Mapping)
        else [None]
    )
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != feature_count:
            raise ValueError(
                f"categorical_features is a mask of size {len(entries)}, but X has {feature_count} features."
            )
        return {feature for feature, entry in enumerate(entries) if entry}
    if all(isinstance(entry, str) for entry in entries):
        indices = {name: feature for feature, name in enumerate(schema.names or ())}
        if unknown_names := [str(entry) for entry in entries if entry not in indices]:
            advice = "Check the spelling" if schema.names else "X has no column names, so list indices"
            raise ValueError(
                f"categorical_features names {unknown_names}, which are not columns of X. {advice}."
            )
        return {indices[entry] for entry in entries}
    if all(isinstance(entry, int | np.integer) and not isinstance(entry, bool) for entry in entries):
        if out_of_range := [int(entry) for entry in entries if not 0 <= entry < feature_count]:
            raise ValueError(
                f"categorical_features lists {out_of_range}, but X has indices 0 to {feature_count - 1}."
            )
        return set(map(int, entries))
    raise ValueError(
        "categorical_features must be 'from_dtype', None, or a list of names, a list of indices or a "
        f"boolean mask, but is {categorical_features!r}."
    )
