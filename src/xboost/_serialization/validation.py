"""Validate a model that was read from a file, because the kernels do no bounds checking.

Error messages name the keys of the file format, such as `shelves` for `Batch.blocks`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from xboost._core.trees import LEAF, Trees
from xboost._model.batch import Batch, ModelBlock
from xboost._model.model import ALGORITHMS, REGRESSION_ALGORITHMS, STOP_REASONS, Model
from xboost._model.schema import TIME_KINDS, Schema
from xboost._serialization.archive import check_condition


def check_array(array: object, name: str, dtype: DTypeLike | None, *shape: int | None) -> None:
    """Check the type, dtype and shape of `array`. None matches any dtype, or any length of an axis."""
    if type(array) is not np.ndarray:
        raise ValueError(f"{name} must be an array, got {type(array).__name__}")
    if dtype is not None and array.dtype != dtype:
        raise ValueError(f"{name} must have dtype {np.dtype(dtype)}, got {array.dtype}")
    if array.ndim != len(shape) or any(
        size not in (None, actual) for size, actual in zip(shape, array.shape)
    ):
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")


def _check_range(array: np.ndarray, name: str, start: int, stop: int) -> None:
    if array.size and not (start <= array.min() and array.max() < stop):
        raise ValueError(f"{name} must be in [{start}, {stop}), got {array.min()} to {array.max()}")


def _check_option(value: object, name: str, options: tuple[str, ...]) -> None:
    check_condition(
        type(value) is str and value in options, f"{name} must be one of {options}, got {value!r:.40}"
    )


def validate_bounds(bounds: np.ndarray, name: str, total: int, min_size: int = 0) -> np.ndarray:
    """Check that `bounds` partitions `total` items into consecutive ranges, and return their sizes."""
    _check_range(bounds, name, 0, total + 1)
    sizes = bounds[1:] - bounds[:-1]
    is_partition = bounds[0] == 0 and bounds[-1] == total and (sizes >= min_size).all()
    check_condition(is_partition, f"{name} must increase from 0 to {total} in steps of at least {min_size}")
    return sizes


def _check_schema(schema: Schema) -> None:
    feature_count = schema.n_features
    is_valid_count = type(feature_count) is int and 0 < feature_count < 2**31
    check_condition(is_valid_count, f"n_features must be an integer in [1, 2**31), got {feature_count!r:.40}")
    for key, names in (("names", schema.names), ("labels", schema.labels)):
        if names is not None:
            are_strings = type(names) is tuple and set(map(type, names)) == {str}
            is_valid = are_strings and len(set(names)) == len(names) == feature_count
            check_condition(is_valid, f"{key} must be a tuple of {feature_count} distinct strings")
    _check_option(schema.dtype, "dtype", ("float32", "float64"))
    are_dicts = type(schema.categories) is type(schema.times) is type(schema.ordinals) is dict
    check_condition(are_dicts, "categories, times and ordinals must be dicts")
    check_condition(type(schema.requires_match) is tuple, "requires_match must be a tuple")
    for feature in (*schema.categories, *schema.times, *schema.ordinals, *schema.requires_match):
        is_valid = type(feature) is int and 0 <= feature < feature_count
        check_condition(
            is_valid, f"a feature index in schema must be in [0, {feature_count}), got {feature!r:.40}"
        )
    for feature, time_kind in schema.times.items():
        _check_option(time_kind, f"times[{feature}]", TIME_KINDS)
    is_ordinal_only = schema.ordinals.keys().isdisjoint((*schema.categories, *schema.times))
    check_condition(is_ordinal_only, "a feature is in ordinals and also in categories or times")
    for feature, categories in schema.categories.items():
        _check_categories(categories, f"categories[{feature}]")
    for feature, categories in schema.ordinals.items():
        check_array(categories, f"ordinals[{feature}]", None, None)
        _check_categories(np.sort(categories), f"ordinals[{feature}]")


def _check_categories(categories: np.ndarray, name: str) -> None:
    check_array(categories, name, None, None)
    are_strings = categories.dtype == object and set(map(type, categories)) <= {str}
    check_condition(
        are_strings or categories.dtype.kind in "biuf", f"{name} must be numbers, booleans or strings"
    )
    check_condition((categories[:-1] < categories[1:]).all(), f"{name} has duplicate or unsorted values")


def _check_classes(classes: np.ndarray | None) -> None:
    if classes is not None:
        check_array(classes, "classes", None, None)
        check_condition(len(classes), "classes must not be empty")


def _check_trees(trees: Trees, schema: Schema, algorithm: str, class_count: int | None) -> None:
    _check_option(algorithm, "algorithm", REGRESSION_ALGORITHMS if class_count is None else ALGORITHMS)
    check_array(trees.weight, "weight", np.float64, None)
    check_array(trees.feature, "feature", np.int32, None)
    round_count, node_count = len(trees.weight), len(trees.feature)
    output_count = class_count if class_count and class_count > 2 else 1
    check_array(trees.roots, "roots", np.int64, round_count + 1)
    check_array(trees.error, "error", np.float64, round_count)
    check_array(trees.threshold, "threshold", np.float64, node_count)
    check_array(trees.missing_left, "missing_left", np.bool_, node_count)
    check_array(trees.left, "left", np.int32, node_count)
    check_array(trees.share, "share", np.float64, node_count)
    check_array(trees.importance, "importance", np.float32, node_count)
    check_array(trees.value, "value", np.float64, node_count, output_count)
    check_array(trees.category_start, "category_start", np.int32, node_count + 1)
    check_array(trees.categories, "categories", np.int32, None)
    _check_range(trees.feature, "feature", LEAF, schema.n_features)
    split_nodes = np.flatnonzero(trees.feature != LEAF)
    _check_children(trees, split_nodes)
    _check_category_codes(trees, split_nodes[np.isnan(trees.threshold[split_nodes])], schema)


def _check_children(trees: Trees, split_nodes: np.ndarray) -> None:
    node_count = len(trees.feature)
    tree_sizes = validate_bounds(trees.roots, "roots", node_count, min_size=1)
    tree_indices = np.repeat(np.arange(len(trees)), tree_sizes)[split_nodes]
    left = trees.roots[tree_indices] + trees.left[split_nodes]
    is_in_bounds = (left > split_nodes) & (left + 1 < trees.roots[tree_indices + 1])
    check_condition(is_in_bounds.all(), "a node's children must follow it within its tree")
    check_condition(np.count_nonzero(trees.left) == len(split_nodes), "a leaf has a left child")
    is_reachable = np.zeros(node_count, bool)
    is_reachable[trees.roots[:-1]] = is_reachable[left] = is_reachable[left + 1] = True
    is_forest = is_reachable.all() and len(trees) + 2 * len(split_nodes) == node_count
    check_condition(is_forest, "each node except a root must have exactly one parent")


def _check_category_codes(trees: Trees, categorical_nodes: np.ndarray, schema: Schema) -> None:
    codes = trees.categories
    code_counts = validate_bounds(trees.category_start, "category_start", len(codes))[categorical_nodes]
    check_condition(code_counts.sum() == len(codes), "a node that is not categorical has categories")
    if not len(categorical_nodes):
        return
    features, inverse = np.unique(trees.feature[categorical_nodes], return_inverse=True)
    check_condition(
        schema.categories.keys() >= set(features.tolist()), "a numeric feature has a NaN threshold"
    )
    category_counts = np.array([len(schema.categories[feature]) for feature in features.tolist()])
    is_in_bounds = (codes >= 0) & (codes < np.repeat(category_counts[inverse], code_counts))
    check_condition(is_in_bounds.all(), "a node's categories are out of range for its feature")
    nodes = np.repeat(categorical_nodes, code_counts)
    is_sorted = (codes[:-1] < codes[1:]) | (nodes[:-1] != nodes[1:])
    check_condition(is_sorted.all(), "a node's categories must be strictly increasing")


def check_model(model: Model) -> None:
    _check_schema(model.schema)
    _check_classes(model.classes)
    class_count = None if model.classes is None else len(model.classes)
    _check_trees(model.trees, model.schema, model.algorithm, class_count)
    check_condition(class_count or len(model.trees), "a regressor must have at least one tree")
    _check_option(model.stop_reason, "stop_reason", STOP_REASONS)
    if model.validation_score is not None:
        check_array(model.validation_score, "validation_score", np.float64, None)


def _check_block(block: ModelBlock, name: str, batch: Batch) -> None:
    check_array(block.model_indices, f"{name}.models", np.int64, None)
    model_count, class_count = len(block.model_indices), None
    check_condition(model_count, f"{name}.models must not be empty")
    check_array(block.class_indices, f"{name}.classes", np.int32, model_count, None)
    check_array(block.tree_bounds, f"{name}.first", np.int64, model_count + 1)
    check_array(block.stop_reasons, f"{name}.reasons", np.uint8, model_count)
    if batch.classes is not None:
        class_count = block.class_indices.shape[1]
        _check_range(block.class_indices, f"{name}.classes", 0, len(batch.classes))
        is_sorted = (block.class_indices[:, :-1] < block.class_indices[:, 1:]).all()
        check_condition(
            class_count and is_sorted, f"{name}.classes must be non-empty and strictly increasing"
        )
    _check_trees(block.trees, batch.schema, block.algorithm, class_count)
    validate_bounds(block.tree_bounds, f"{name}.first", len(block.trees), min_size=int(class_count is None))
    _check_range(block.stop_reasons, f"{name}.reasons", 0, len(STOP_REASONS))
    _check_range(np.fromiter(block.validation_curves, np.int64), f"{name}.curves.positions", 0, model_count)


def check_batch(batch: Batch) -> None:
    _check_schema(batch.schema)
    _check_classes(batch.classes)
    check_condition(batch.blocks, "shelves must not be empty")
    for block_index, block in enumerate(batch.blocks):
        _check_block(block, f"shelves[{block_index}]", batch)
    model_indices = np.sort(np.concatenate([block.model_indices for block in batch.blocks]))
    is_permutation = (model_indices == np.arange(len(model_indices))).all()
    check_condition(
        is_permutation, f"shelves must list each model index in [0, {len(model_indices)}) exactly once"
    )
