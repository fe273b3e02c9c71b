"""Decompose a stump model into an intercept and one step function per feature."""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from xboost._core.arrays import HOST, DeviceContext, to_host
from xboost._core.trees import LEAF, Trees, take_ranges
from xboost._core.typing import Array, FloatArray, VectorLike
from xboost._data.tables import encode_table
from xboost._model.model import Model, is_additive
from xboost._model.predict import ZERO_SCORE_TOLERANCE
from xboost._model.schema import Schema
from xboost._serialization import migration
from xboost._serialization.pickling import RecordPickleMixin
from xboost._serialization.records import (
    Record,
    build_schema,
    build_trees,
    make_schema_record,
    make_trees_record,
)

#: A feature with at most this many categories lists them all. Otherwise it lists those used in a split.
_MAX_LISTED_CATEGORIES = 32


def restore_units(encoded: np.ndarray, time_kind: str | None) -> np.ndarray:
    """Convert seconds to dates or durations in microseconds, unless `time_kind` is None. Inf becomes NaT."""
    if time_kind is None:
        return encoded
    microseconds = np.round(np.where(np.isfinite(encoded), encoded, np.nan) * 1e6)
    return microseconds.astype("m8[us]" if time_kind == "duration" else "M8[us]")


@dataclass(frozen=True, eq=False)
class ShapeFunction(RecordPickleMixin):
    """The contribution of one feature to the score of a model of stumps.

    The function is piecewise constant, and its mean over the weighted training samples is 0. Get instances
    from the result of an estimator's `shape_functions` method; the constructor is internal.

    Parameters
    ----------
    feature : int
        Column index of the feature.
    values : ndarray of shape (n_values,) or (n_values, n_classes)
        For a numeric feature, `values[i]` is the contribution where `cuts[i - 1] < x <= cuts[i]`. For a
        categorical feature, it is the contribution of `categories[i]`. The class axis is present only with
        more than two classes.
    missing : float or ndarray of shape (n_classes,)
        Contribution of a missing value, and of any category that is not in `categories`.
    _knots : ndarray of shape (n_knots,)
        Encoded thresholds or category codes. Private: use `cuts` or `categories`.
    _schema : Schema
        Column metadata of the model. Private.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier
    >>> model = AdaBoostClassifier().fit([[20], [30], [40], [50]], [0, 0, 0, 1])
    >>> function = model.shape_functions()["x0"]
    >>> function.cuts.tolist()
    [45.0]
    >>> function([25, 60]).round(2).tolist()
    [-5.76, 17.27]
    """

    feature: int
    values: FloatArray
    missing: float | FloatArray
    _knots: np.ndarray = field(repr=False)
    _schema: Schema = field(repr=False)

    _private_attributes = ("_knots", "_schema", "_feature_schema")
    _convert_v1_state = migration.convert_shape_function_state

    def _make_record(self) -> Record:
        return {"knots": self._knots, "schema": make_schema_record(self._schema)}

    def _restore_record(self, record: Record) -> None:
        schema = build_schema(record["schema"])
        ShapeFunction.__init__(self, self.feature, self.values, self.missing, record["knots"], schema)

    @property
    def name(self) -> str:
        """Name of the feature: its column name, or `"x0"`, `"x1"` and so on for an array."""
        return self._schema.get_feature_name(self.feature)

    @property
    def categorical(self) -> bool:
        """Whether the feature is categorical."""
        return self.feature in self._schema.categories

    @property
    def cuts(self) -> np.ndarray | None:
        """Increasing thresholds (numbers, dates or durations) of shape (n_values - 1,).

        None for a categorical feature.
        """
        return None if self.categorical else restore_units(self._knots, self._schema.times.get(self.feature))

    @property
    def categories(self) -> np.ndarray | None:
        """Categories that correspond to `values`, of shape (n_values,).

        All categories are listed if there are at most 32, and otherwise those used in a split. None for a
        numeric feature.
        """
        if not self.categorical:
            return None
        return restore_units(
            self._schema.categories[self.feature][self._knots], self._schema.times.get(self.feature)
        )

    def __call__(self, values: VectorLike | float | str | dt.date | dt.timedelta | None) -> Array | float:
        """Evaluate the function at raw feature values.

        Parameters
        ----------
        values : scalar or array-like of shape (n_samples,)
            Values of the feature, which are encoded as in `predict`.

        Returns
        -------
        float or array of shape (n_samples,)
            Contribution of each value to the score, in the array library and on the device of `values`.
            With more than two classes there is a last axis of length n_classes.
        """
        output_context = DeviceContext.from_array(values)
        column: Any = values
        if output_context != HOST:
            column = to_host(column)
        result = self._evaluate(
            encode_table({self.name: column}, self._feature_schema, "ShapeFunction")[:, 0]
        )
        return output_context.to_device(result) if np.ndim(column) else result[0]

    def __repr__(self) -> str:
        return f"<ShapeFunction of {self.name!r}: {len(self.values)} values>"

    @cached_property
    def _feature_schema(self) -> Schema:
        categories, times, ordinals = self._schema.categories, self._schema.times, self._schema.ordinals
        return Schema(
            1,
            (self.name,),
            {0: categories[self.feature]} if self.categorical else {},
            {0: times[self.feature]} if self.feature in times else {},
            ordinals={0: ordinals[self.feature]} if self.feature in ordinals else {},
        )

    def _evaluate(self, encoded: np.ndarray) -> np.ndarray:
        encoded = encoded.astype(np.float64, copy=False)
        indices = np.searchsorted(self._knots, encoded)
        is_known = np.isin(encoded, self._knots) if self.categorical else ~np.isnan(encoded)
        return np.concatenate([self.values, [self.missing]])[np.where(is_known, indices, -1)]


class ShapeFunctions(RecordPickleMixin, Mapping[str, ShapeFunction]):
    """A read-only mapping from each feature's name to its `ShapeFunction`.

    Column indices are also accepted as keys. The sum of `intercept` and all the functions equals the model's
    `decision_function`, or a regressor's `predict`. Get an instance from an estimator's `shape_functions`
    method; the constructor is internal.

    Parameters
    ----------
    intercept : float or ndarray of shape (n_classes,)
        Value of the `intercept` attribute.
    used : list of ShapeFunction
        Items of the `used` attribute.
    model : Model
        Internal representation of the fitted model.

    Attributes
    ----------
    intercept : float or ndarray of shape (n_classes,)
        Mean score over the weighted training samples. It is an array only with more than two classes.
    used : tuple of ShapeFunction
        The functions that are not identically 0, in column order.
    classes : ndarray of shape (n_classes,) or None
        Class labels of the model, or None for a regressor.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier
    >>> X = [[20, 1], [30, 1], [40, 1], [50, 1]]
    >>> shapes = AdaBoostClassifier().fit(X, [0, 0, 0, 1]).shape_functions()
    >>> list(shapes)
    ['x0', 'x1']
    >>> [function.name for function in shapes.used]
    ['x0']
    """

    _private_attributes = ("_schema", "_empty_trees", "_functions_by_feature")
    _convert_v1_state = migration.convert_shape_functions_state

    def __init__(self, intercept: float | FloatArray, used: list[ShapeFunction], model: Model) -> None:
        self.intercept, self.used, self.classes = intercept, tuple(used), model.classes
        self._schema, self._empty_trees = model.schema, model.trees.slice_rounds(0, 0)

    def _make_record(self) -> Record:
        return {"schema": make_schema_record(self._schema), "trees": make_trees_record(self._empty_trees)}

    def _restore_record(self, record: Record) -> None:
        self._schema, self._empty_trees = build_schema(record["schema"]), build_trees(record["trees"])

    @cached_property
    def _functions_by_feature(self) -> dict[int, ShapeFunction]:
        return {function.feature: function for function in self.used}

    def __getitem__(self, key: str | int) -> ShapeFunction:
        feature = find_feature_index(self._schema, key)
        return self._functions_by_feature.get(feature) or _merge_stumps(
            self._empty_trees, np.zeros(0, int), feature, self._schema
        )

    def __iter__(self) -> Iterator[str]:
        return map(self._schema.get_feature_name, range(len(self)))

    def __len__(self) -> int:
        return self._schema.n_features

    def __repr__(self) -> str:
        return f"<ShapeFunctions of {len(self)} features, {len(self.used)} of them used>"


def compute_quantile_band(functions: list[ShapeFunction], level: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the union of the knots of `functions`, which share one feature, and pointwise quantiles.

    The quantiles have shape (3, n_outputs, n_points): the lower bound of the central interval that covers a
    fraction `level` of the models, the median, and the upper bound. The points are the intervals between
    knots, or the categories, followed by the missing value.
    """
    if not 0 < level <= 1:
        raise ValueError(f"level must be in (0, 1], got {level!r}.")
    knots = np.unique(np.concatenate([function._knots for function in functions]))
    knots = knots[np.isfinite(knots)]
    points = np.append(knots, np.nan if functions[0].categorical else [np.inf, np.nan])
    values = [function._evaluate(points).reshape(len(points), -1).T for function in functions]
    return knots, np.quantile(values, [0.5 - level / 2, 0.5, 0.5 + level / 2], axis=0)


def find_feature_index(schema: Schema, key: Any) -> int:
    """Return the column index of the feature whose name or index is `key`."""
    feature = -1
    if hasattr(key, "__index__"):
        feature = operator.index(key)
    elif schema.names:
        feature = schema.names.index(key) if key in schema.names else -1
    elif isinstance(key, str) and key[1:].isdecimal() and key == schema.get_feature_name(int(key[1:])):
        feature = int(key[1:])
    if not 0 <= feature < schema.n_features:
        raise KeyError(
            f"The model has no feature {key!r}. Pass a name, such as {schema.get_feature_name(0)!r}, "
            f"or an index from 0 to {schema.n_features - 1}."
        )
    return feature


def check_additive(model: Model, output_name: str) -> None:
    if not is_additive(model.algorithm):
        raise TypeError(
            f"With algorithm='r2', a regressor has no {output_name}: it predicts the weighted median of its "
            "trees, which is not a sum. Fit with algorithm='least_squares', or use to_text(), or "
            "sklearn.inspection's partial_dependence or permutation_importance."
        )


def find_degenerate_splits(trees: Trees) -> np.ndarray:
    """Return a mask (n_nodes,) of the splits that send every value to the left child."""
    return (trees.threshold == np.inf) & trees.missing_left


def compute_mean_score(trees: Trees) -> np.ndarray:
    """Return the mean score over the weighted training samples, of shape (n_outputs,)."""
    return np.einsum("n,no->o", trees.share, trees.value)


def compute_shape_functions(model: Model) -> ShapeFunctions:
    check_additive(model, "shape functions")
    trees = model.trees
    if not trees.has_only_stumps:
        round_number = int(np.argmax(np.diff(trees.roots) > 3)) + 1
        raise ValueError(
            f"Only a model of stumps has shape functions, but round {round_number} has several splits, "
            "in which features interact. Fit with max_depth=1, or use shap_values."
        )
    roots = trees.roots[:-1]
    roots = roots[(trees.feature[roots] != LEAF) & ~find_degenerate_splits(trees)[roots]]
    roots = roots[np.argsort(trees.feature[roots], kind="stable")]
    features, starts = np.unique(trees.feature[roots], return_index=True)
    tolerance = 0.0 if model.classes is None else ZERO_SCORE_TOLERANCE  # A target has an arbitrary unit.
    functions = [
        _merge_stumps(trees, feature_roots, feature, model.schema, tolerance)
        for feature, feature_roots in zip(features.tolist(), np.split(roots, starts[1:]))
    ]
    used = [
        function
        for function in functions
        if np.abs(np.append(function.values, function.missing)).max() > tolerance
    ]
    return ShapeFunctions(_squeeze_outputs(compute_mean_score(trees)), used, model)


def _squeeze_outputs(values: np.ndarray) -> Any:
    """Drop the last axis of `values` (..., n_outputs) if its length is 1."""
    return values.take(0, axis=-1) if values.shape[-1] == 1 else values


def _merge_stumps(
    trees: Trees, roots: np.ndarray, feature: int, schema: Schema, tolerance: float = 0.0
) -> ShapeFunction:
    """Sum the stumps at `roots`, which all split on `feature`, after centering each one.

    A step of at most `tolerance` is omitted.
    """
    left, right = trees.value[roots + 1], trees.value[roots + 2]
    mean = trees.share[roots + 1, None] * left + trees.share[roots + 2, None] * right
    missing_left = trees.missing_left[roots, None]
    missing = np.sum(np.where(missing_left, left, right) - mean, axis=0)
    if feature in schema.categories:
        code_indices, bounds = take_ranges(trees.category_start, roots)
        codes, category_count = trees.categories[code_indices], len(schema.categories[feature])
        knots = np.arange(category_count) if category_count <= _MAX_LISTED_CATEGORIES else np.unique(codes)
        deltas = np.repeat(np.where(missing_left, right - left, left - right), np.diff(bounds), axis=0)
        values = missing + _sum_by_knot(knots, codes, deltas)
    else:
        knots = np.unique(trees.threshold[roots])
        jumps = _sum_by_knot(knots, trees.threshold[roots], right - left)
        is_step = (knots < np.inf) & (np.abs(jumps) > tolerance).any(axis=1)
        knots, values = knots[is_step], np.cumsum([np.sum(left - mean, axis=0), *jumps[is_step]], axis=0)
    return ShapeFunction(feature, _squeeze_outputs(values), _squeeze_outputs(missing), knots, schema)


def _sum_by_knot(knots: np.ndarray, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(knots), values.shape[1]))
    np.add.at(totals, np.searchsorted(knots, points), values)
    return totals
