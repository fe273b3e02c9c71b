"""Build the complete graph. The output steps reproduce `_model/probability.py` in ONNX operators."""

from __future__ import annotations

import math

import numpy as np
import onnx

from xboost._core.trees import Trees
from xboost._model.model import Model, is_additive
from xboost._model.predict import ZERO_SCORE_TOLERANCE
from xboost._model.probability import MAX_EXP_ARGUMENT, is_one_vs_rest
from xboost._onnx.graph import GraphBuilder, escape_invalid_utf8
from xboost._onnx.inputs import InputEncoder
from xboost._onnx.scores import add_score_sum, add_weighted_median


def export_model(model: Model, graph_name: str) -> onnx.ModelProto:
    graph = GraphBuilder(name for name in model.schema.names or () if escape_invalid_utf8(name) == name)
    inputs = InputEncoder(graph, model.schema)
    if model.classes is None:
        if is_additive(model.algorithm):
            scores = add_score_sum(graph, *inputs.encode_features(model.merged_trees))
        else:
            scores = add_weighted_median(graph, *inputs.encode_features(model.trees))
        graph.add_output("prediction", graph.add_node("Squeeze", scores, [1]), np.float64, "rows")
        return graph.build_model(graph_name)
    trees = (
        model.merged_trees
        if len(model.trees)
        else Trees.from_leaf_values(np.zeros((1, model.trees.output_count)))
    )
    scores, labels = add_score_sum(graph, *inputs.encode_features(trees)), _convert_labels(model.classes)
    if len(labels) > 2:
        class_indices, probabilities = _add_multiclass_outputs(graph, scores, model.algorithm, len(labels))
    else:
        class_indices, probabilities = _add_binary_outputs(graph, scores, len(labels))
    label = graph.add_node("Gather", labels, graph.add_node("Squeeze", class_indices, [1]))
    graph.add_output("label", label, labels.dtype, "rows")
    graph.add_output("probabilities", probabilities, np.float64, "rows", len(labels))
    return graph.build_model(graph_name)


def _convert_labels(classes: np.ndarray) -> np.ndarray:
    """Keep numeric and boolean labels. Convert others to objects, which are exported as strings."""
    if classes.dtype.kind not in "biuf":
        return np.fromiter(classes, object)
    return classes.astype(np.float64 if classes.dtype.itemsize > 8 else classes.dtype.newbyteorder("="))


def _add_clipped_exp(graph: GraphBuilder, exponent: str) -> str:
    return graph.add_node("Exp", graph.add_node("Clip", exponent, -MAX_EXP_ARGUMENT, MAX_EXP_ARGUMENT))


def _add_binary_outputs(graph: GraphBuilder, scores: str, class_count: int) -> tuple[str, str]:
    """Return class indices (n_samples, 1) and probabilities (n_samples, n_classes), for 1 or 2 classes."""
    # Round scores within `ZERO_SCORE_TOLERANCE` to exactly 0, as `_model/predict.py` does.
    is_nonzero = graph.add_node("Greater", graph.add_node("Abs", scores), ZERO_SCORE_TOLERANCE)
    scores = graph.add_node("Mul", scores, graph.cast(is_nonzero, np.float64))
    class_indices = graph.cast(graph.add_node("Greater", scores, 0.0), np.int64)
    odds = _add_clipped_exp(graph, graph.add_node("Mul", scores, 2.0))
    if class_count == 1:
        return class_indices, odds  # There are no trees, so the score is 0.
    negative_probability = graph.add_node("Reciprocal", graph.add_node("Add", odds, 1.0))
    return class_indices, graph.concat_columns(
        [negative_probability, graph.add_node("Mul", odds, negative_probability)]
    )


def _add_multiclass_outputs(
    graph: GraphBuilder, scores: str, algorithm: str, class_count: int
) -> tuple[str, str]:
    """Return class indices (n_samples, 1) and probabilities (n_samples, n_classes)."""
    if is_one_vs_rest(algorithm):
        logits = graph.add_node("Sub", graph.add_node("Mul", scores, 2.0), math.log(class_count - 1))
        shift = graph.add_node("Min", graph.add_node("ReduceMax", logits, [1]), 0.0)
        shifted_exp = _add_clipped_exp(graph, graph.add_node("Sub", shift, logits))
        odds = graph.add_node(
            "Reciprocal", graph.add_node("Add", _add_clipped_exp(graph, shift), shifted_exp)
        )
    else:
        odds = _add_clipped_exp(
            graph, graph.add_node("Sub", scores, graph.add_node("ReduceMax", scores, [1]))
        )
    probabilities = graph.add_node("Div", odds, graph.add_node("ReduceSum", odds, [1]))
    # A runtime's `Exp` may round equal scores differently, but a tie must go to the first class.
    best_score = graph.add_node(
        "GatherElements", scores, graph.add_node("ArgMax", probabilities, axis=1), axis=1
    )
    return graph.find_first_true(graph.add_node("Equal", scores, best_score)), probabilities
