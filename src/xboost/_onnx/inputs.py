"""Declare the graph's inputs, and encode them as the float64 matrix that the trees read.

Each distinct categorical split becomes one column, computed by table lookup: 0 for left, 1 for right.
`TreeEnsemble` has a set membership test, but onnxruntime copies the subtree under it for every member.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from xboost._core.trees import LEAF, Trees
from xboost._model.schema import Schema
from xboost._onnx.graph import ML_DOMAIN, GraphBuilder, escape_invalid_utf8, make_tensor, make_value_info

_TIME_UNITS = {
    "datetime": "seconds since 1970-01-01 00:00",
    "datetime_utc": "seconds since 1970-01-01 00:00 UTC",
    "duration": "seconds",
}


def _get_input_dtype(categories: np.ndarray | None) -> Any:
    """Return the input dtype of a column with these `categories`, which are None if it is numeric."""
    if categories is None:
        return np.float64
    if categories.dtype == object:
        return object
    return np.float64 if categories.astype(np.float64).tolist() == categories.tolist() else categories.dtype


class InputEncoder:
    """Declares the inputs of a graph, and reads features from them."""

    def __init__(self, graph: GraphBuilder, schema: Schema) -> None:
        self.graph, self.schema = graph, schema
        all_categories = (*schema.categories.values(), *schema.ordinals.values())
        is_all_float64 = all(
            _get_input_dtype(categories) is np.float64 for categories in all_categories if len(categories)
        )
        self.matrix_name = None
        if schema.names is None and is_all_float64 and not schema.times:
            self.matrix_name = graph.reserve_name("X")
            graph.inputs.append(make_value_info(self.matrix_name, schema.dtype, "rows", schema.n_features))
            return
        for feature in range(schema.n_features):
            name = escape_invalid_utf8(schema.get_feature_name(feature))
            if not (schema.names and name and name == schema.names[feature]):
                name = graph.reserve_name(name or f"x{feature}")
            description = _TIME_UNITS.get(schema.times.get(feature, ""), "")
            graph.inputs.append(
                make_value_info(
                    name, _get_input_dtype(schema.get_categories(feature)), "rows", 1, description=description
                )
            )

    def _select_features(self, features: list[int]) -> str:
        """Return the columns (n_samples, len(features)), as float64 unless it is one non-float input."""
        graph = self.graph
        if self.matrix_name is None:
            return graph.concat_columns([graph.inputs[feature].name for feature in features])
        is_all_features = len(features) == self.schema.n_features
        return graph.cast(
            self.matrix_name
            if is_all_features
            else graph.add_node("Gather", self.matrix_name, features, axis=1),
            np.float64,
        )

    def _encode_category_splits(
        self, trees: Trees, nodes: np.ndarray, feature: int
    ) -> tuple[str, np.ndarray, int]:
        """Return a column per distinct split on `feature`, each node's column index, and the column count."""
        categories, thresholds = self.schema.categories[feature], trees.threshold[nodes]
        codes_by_node = [trees.get_categories(node) for node in nodes]
        codes = (
            np.unique(np.concatenate([[0], *codes_by_node]))
            if np.isnan(thresholds).all()
            else np.arange(len(categories))
        )
        codes = codes[codes < len(categories)]
        # The last entry is for all other values, which are routed as missing.
        goes_right = np.repeat(~trees.missing_left[nodes, None], len(codes) + 1, axis=1)
        for row, threshold, node_codes in zip(goes_right, thresholds, codes_by_node):
            if np.isnan(threshold):
                row[np.searchsorted(codes, node_codes)] = not row[-1]
            else:
                row[:-1] = codes > threshold
        distinct_splits, column_indices = np.unique(goes_right, axis=0, return_inverse=True)
        graph = self.graph
        indices = (
            self._find_indices(feature, categories, codes) if len(codes) else self._make_zero_column(np.int64)
        )
        columns = graph.add_node("Gather", distinct_splits.T, graph.add_node("Squeeze", indices, [1]))
        return graph.cast(columns, np.float64), column_indices.ravel(), len(distinct_splits)

    def _find_indices(self, feature: int, categories: np.ndarray, codes: np.ndarray) -> str:
        """Return each value's index (n_samples, 1) in `categories[codes]`, or `len(codes)` if absent."""
        column, keys = (
            self._select_features([feature]),
            categories[codes].astype(_get_input_dtype(categories)),
        )
        if keys.dtype == np.uint64:  # `LabelEncoder` has no uint64 keys; both casts wrap identically.
            column, keys = self.graph.cast(column, np.int64), keys.astype(np.int64)
        return self.graph.add_node(
            "LabelEncoder",
            column,
            domain=ML_DOMAIN,
            keys_tensor=make_tensor(keys),
            values_tensor=make_tensor(np.arange(len(codes))),
            default_tensor=make_tensor([len(codes)]),
        )

    def _encode_ordinal(self, feature: int) -> str:
        """Return the codes (n_samples, 1) of an ordinal feature as float64, with NaN for unknown values."""
        categories = self.schema.ordinals[feature]
        codes = np.arange(len(categories))
        return self.graph.add_node(
            "Gather", np.append(codes, np.nan), self._find_indices(feature, categories, codes)
        )

    def _make_zero_column(self, dtype: Any) -> str:
        """Return zeros of shape (n_samples, 1)."""
        row_count = self.graph.add_node("Shape", self.graph.inputs[0].name, end=1)
        shape = self.graph.add_node("Concat", row_count, [1], axis=0)
        return self.graph.add_node("ConstantOfShape", shape, value=make_tensor(np.zeros(1, dtype)))

    def encode_features(self, trees: Trees) -> tuple[str, Trees]:
        """Return a matrix (n_samples, n_columns), and equivalent trees with only threshold splits on it."""
        feature, threshold = trees.feature.copy(), trees.threshold.copy()
        used = np.unique(feature[feature != LEAF]).tolist()
        numeric_features = [index for index in used if self.schema.get_categories(index) is None]
        nodes = np.flatnonzero(np.isin(feature, numeric_features))
        feature[nodes] = np.searchsorted(numeric_features, feature[nodes])
        parts, column_count = (
            [self._select_features(numeric_features)] if numeric_features else [],
            len(numeric_features),
        )
        for ordinal in sorted(self.schema.ordinals.keys() & used):
            feature[trees.feature == ordinal] = column_count
            parts.append(self._encode_ordinal(ordinal))
            column_count += 1
        for categorical in sorted(self.schema.categories.keys() & used):
            nodes = np.flatnonzero(trees.feature == categorical)
            columns, column_indices, split_count = self._encode_category_splits(trees, nodes, categorical)
            feature[nodes], threshold[nodes] = column_count + column_indices, 0.5
            parts.append(columns)
            column_count += split_count
        matrix = self.graph.concat_columns(parts or [self._make_zero_column(np.float64)])
        return matrix, replace(trees, feature=feature, threshold=threshold)
