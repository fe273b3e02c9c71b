"""Format a model as text, with its feature names and class labels."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from xboost._core.trees import LEAF, Trees
from xboost._inspection.shape_functions import (
    ShapeFunction,
    compute_shape_functions,
    find_degenerate_splits,
    restore_units,
)
from xboost._model.model import Model, is_additive
from xboost._model.schema import Schema


def escape_text(name: Any) -> str:
    """Return `str(name)`, or its `repr` if it is blank or has non-printable characters."""
    text = str(name)
    return text if text.isprintable() and text.strip() else repr(text)


def _format_time(seconds: float, time_kind: str) -> str:
    value = restore_units(np.array(seconds, np.float64), time_kind)
    if time_kind == "duration":
        return "-" * int(seconds < 0) + str(dt.timedelta(microseconds=abs(int(value.astype(np.int64)))))
    text = str(value).replace("T", " ").removesuffix(".000000")
    return f"{text} UTC" if time_kind == "datetime_utc" else text.removesuffix(" 00:00:00")


def format_categories(
    schema: Schema, feature: int, codes: np.ndarray, format_value: Callable[[Any], str]
) -> list[str]:
    """Format the categories at `codes`: as times for a time feature, and otherwise with `format_value`."""
    time_kind, categories = schema.times.get(feature), schema.categories[feature][codes].tolist()
    return [
        _format_time(category, time_kind) if time_kind else format_value(category) for category in categories
    ]


def format_model(model: Model) -> str:
    if model.classes is not None and len(model.classes) == 1:
        return f"Always predicts {_format_label(model.classes[0])}, the only class in training."
    has_shape_functions = is_additive(model.algorithm) and model.trees.has_only_stumps
    formatter = _ModelFormatter(model)
    return "\n".join(
        [
            *_format_header(model, has_shape_functions),
            *(formatter.format_stumps() if has_shape_functions else formatter.format_trees()),
        ]
    )


def _format_label(label: Any) -> str:
    """Quote strings, to distinguish the category 'missing' from a missing value."""
    return repr(str(label)) if isinstance(label, str) else escape_text(label)


def _format_header(model: Model, has_shape_functions: bool) -> list[str]:
    if not is_additive(model.algorithm):
        return ["The prediction is the weighted median of the leaf reached in each tree."]
    terms = (
        "the intercept plus one line for each feature"
        if has_shape_functions
        else "the sum of one leaf of each tree"
    )
    if model.classes is None:
        return [f"The prediction is {terms}."]
    labels = [_format_label(label) for label in model.classes]
    if len(labels) == 2:
        return [f"The score is {terms}.", f"Above 0 it predicts {labels[1]}, and otherwise {labels[0]}."]
    return [f"A class's score is {terms}. The highest wins.", f"Columns: {', '.join(labels)}."]


def _format_distinct_numbers(thresholds: list[float]) -> list[str]:
    """Format with at least six significant digits and two decimals, and more until all are distinct."""
    for digits in range(6, 18):
        texts = [
            f"{threshold:.{min(17, max(digits, len(f'{abs(threshold):.0f}') + 2))}g}"
            for threshold in thresholds
        ]
        if len(set(texts)) == len(thresholds):
            break
    return texts


class _ModelFormatter:
    def __init__(self, model: Model) -> None:
        self.model, self.schema = model, model.schema
        self._threshold_texts: dict[int, dict[float, str]] = {}

    def _format_scores(self, values: float | np.ndarray) -> str:
        number_format = "+z12.6g" if self.model.classes is None else "+z8.4f"
        return " ".join(format(value, number_format) for value in np.atleast_1d(values).tolist())

    def _format_threshold(self, feature: int, threshold: float) -> str:
        if feature in self.schema.times and np.isfinite(threshold):
            return _format_time(threshold, self.schema.times[feature])
        if feature in self.schema.ordinals and np.isfinite(threshold):
            return _format_label(self.schema.ordinals[feature].tolist()[int(threshold)])
        if feature not in self._threshold_texts:
            thresholds = np.unique(self.model.trees.threshold[self.model.trees.feature == feature]).tolist()
            self._threshold_texts[feature] = dict(zip(thresholds, _format_distinct_numbers(thresholds)))
        return self._threshold_texts[feature][threshold]

    def format_stumps(self) -> Iterator[str]:
        shapes = compute_shape_functions(self.model)
        yield from ("", f"{self._format_scores(shapes.intercept)}  intercept")
        for function in shapes.used:
            yield ""
            lines = (
                self._format_category_lines(function)
                if function.categorical
                else self._format_step_lines(function)
            )
            yield from (f"{self._format_scores(values)}  {condition}" for values, condition in lines)

    def _format_step_lines(self, function: ShapeFunction) -> Iterator[tuple[float | np.ndarray, str]]:
        name, knots, values = escape_text(function.name), function._knots, function.values
        if len(knots) and knots[0] == -np.inf:
            # A threshold of -inf separates missing values. The only value at or below it is -inf.
            matches_missing = np.allclose(values[0], function.missing, rtol=0, atol=1e-12)
            if not matches_missing:
                yield values[0], f"{name} is -inf"
            missing, knots, values = f"{name} is missing{' or -inf' * matches_missing}", knots[1:], values[1:]
        else:
            missing = f"{name} is missing"
        thresholds = [self._format_threshold(function.feature, threshold) for threshold in knots.tolist()]
        intervals = [f"{low} < {name} <= {high}" for low, high in pairwise(thresholds)]
        steps = (
            [f"{name} <= {thresholds[0]}", *intervals, f"{name} > {thresholds[-1]}"]
            if thresholds
            else [f"{name} is present"]
        )
        yield from zip(values, steps)
        yield function.missing, missing

    def _format_category_lines(self, function: ShapeFunction) -> Iterator[tuple[float | np.ndarray, str]]:
        groups: dict[bytes, list[int]] = {}
        for index, values in enumerate(function.values):
            groups.setdefault(values.tobytes(), []).append(index)
        for indices in groups.values():
            yield (
                function.values[indices[0]],
                _format_membership(self.schema, function.feature, function._knots[indices]),
            )
        yield function.missing, f"{escape_text(function.name)} is anything else, or missing"

    def format_trees(self) -> Iterator[str]:
        for index in range(len(self.model.trees)):
            tree = self.model.trees.slice_rounds(index, index + 1)
            weight = "" if is_additive(self.model.algorithm) else f", weight {tree.weight[0]:.6g}"
            yield from ("", f"tree {index + 1}{weight}")
            yield from self._format_tree(tree)

    def _format_tree(self, tree: Trees) -> Iterator[str]:
        """Use a stack, because the depth may exceed the recursion limit. A node of None marks an `else`."""
        is_degenerate = find_degenerate_splits(tree)
        stack: list[tuple[int | None, int]] = [(0, 1)]
        while stack:
            node, depth = stack.pop()
            indent = "  " * depth
            if node is None:
                yield f"{indent}else:"
            elif tree.feature[node] == LEAF:
                value = tree.value[node]
                yield indent + (
                    f"{value[0]:.6g}" if self.model.classes is None else self._format_scores(value).lstrip()
                )
            elif is_degenerate[node]:
                stack.append((tree.left[node], depth))
            else:
                condition, side = self._format_condition(tree, node)
                yield f"{indent}if {condition}:"
                first, second = tree.left[node] + side, tree.left[node] + 1 - side
                stack += [(second, depth + 1), (None, depth), (first, depth + 1)]

    def _format_condition(self, tree: Trees, node: int) -> tuple[str, int]:
        """Return a split's condition, and the child where it is true: 0 for left, 1 for right."""
        feature, threshold, missing_left = (
            int(tree.feature[node]),
            tree.threshold[node],
            tree.missing_left[node],
        )
        name = escape_text(self.schema.get_feature_name(feature))
        if np.isnan(threshold):
            return _format_membership(self.schema, feature, tree.get_categories(node)), int(missing_left)
        if threshold == np.inf:
            return f"{name} is missing", 1
        if threshold == -np.inf:
            return f"{name} is {'missing or ' * int(missing_left)}-inf", 0
        return f"{name} <= {self._format_threshold(feature, threshold)}{' or missing' * int(missing_left)}", 0


def _format_membership(schema: Schema, feature: int, codes: np.ndarray) -> str:
    texts = format_categories(schema, feature, codes, _format_label)
    name = escape_text(schema.get_feature_name(feature))
    return f"{name} is {texts[0]}" if len(texts) == 1 else f"{name} in {{{', '.join(texts)}}}"
