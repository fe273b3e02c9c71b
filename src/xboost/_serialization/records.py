"""Models and batches as records: dicts of builtins and NumPy arrays, which files and pickles store.

The string keys and their order are the format, and do not follow the names of fields. The `build_*` functions
trust their record; the `read_*` functions validate it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from xboost._core.trees import Trees, compute_bounds
from xboost._model.batch import Batch, ModelBlock
from xboost._model.model import Model
from xboost._model.schema import Schema
from xboost._serialization.validation import check_array, check_batch, check_model, validate_bounds

Record = dict[str, Any]


def make_schema_record(schema: Schema) -> Record:
    return {
        "n_features": schema.n_features,
        "names": schema.names,
        "categories": schema.categories,
        "times": schema.times,
        "dtype": schema.dtype,
        "labels": schema.labels,
        "ordinals": schema.ordinals,
        "requires_match": schema.requires_match,
    }


def build_schema(record: Record) -> Schema:
    return Schema(
        n_features=record["n_features"],
        names=record["names"],
        categories=record["categories"],
        times=record["times"],
        dtype=record["dtype"],
        labels=record["labels"],
        ordinals=record["ordinals"],
        requires_match=record["requires_match"],
    )


def make_trees_record(trees: Trees) -> Record:
    return {
        "roots": trees.roots,
        "weight": trees.weight,
        "error": trees.error,
        "feature": trees.feature,
        "threshold": trees.threshold,
        "missing_left": trees.missing_left,
        "left": trees.left,
        "share": trees.share,
        "importance": trees.importance,
        "value": trees.value,
        "category_start": trees.category_start,
        "categories": trees.categories,
    }


def build_trees(record: Record) -> Trees:
    return Trees(
        roots=record["roots"],
        weight=record["weight"],
        error=record["error"],
        feature=record["feature"],
        threshold=record["threshold"],
        missing_left=record["missing_left"],
        left=record["left"],
        share=record["share"],
        importance=record["importance"],
        value=record["value"],
        category_start=record["category_start"],
        categories=record["categories"],
    )


def make_model_record(model: Model) -> Record:
    return {
        "algorithm": model.algorithm,
        "schema": make_schema_record(model.schema),
        "classes": model.classes,
        "trees": make_trees_record(model.trees),
        "stop_reason": model.stop_reason,
        "validation_score": model.validation_score,
    }


def build_model(record: Record) -> Model:
    return Model(
        algorithm=record["algorithm"],
        schema=build_schema(record["schema"]),
        classes=record["classes"],
        trees=build_trees(record["trees"]),
        stop_reason=record["stop_reason"],
        validation_score=record["validation_score"],
    )


def read_model(record: Record) -> Model:
    model = build_model(record)
    check_model(model)
    return model


def make_curves_record(curves: dict[int, np.ndarray]) -> Record:
    return {
        "positions": np.fromiter(curves, np.int64),
        "bounds": compute_bounds(np.fromiter(map(len, curves.values()), np.int64)),
        "scores": np.concatenate([np.zeros(0), *curves.values()]),
    }


def _build_curves(record: Record) -> dict[int, np.ndarray]:
    return dict(zip(record["positions"].tolist(), np.split(record["scores"], record["bounds"][1:-1])))


def _check_curves(record: Record) -> None:
    check_array(record["positions"], "positions", np.int64, None)
    check_array(record["bounds"], "bounds", np.int64, len(record["positions"]) + 1)
    check_array(record["scores"], "scores", np.float64, None)
    validate_bounds(record["bounds"], "bounds", len(record["scores"]))


def _make_block_record(block: ModelBlock) -> Record:
    return {
        "algorithm": block.algorithm,
        "models": block.model_indices,
        "classes": block.class_indices,
        "trees": make_trees_record(block.trees),
        "first": block.tree_bounds,
        "reasons": block.stop_reasons,
        "curves": make_curves_record(block.validation_curves),
    }


def _build_block(record: Record) -> ModelBlock:
    return ModelBlock(
        algorithm=record["algorithm"],
        model_indices=record["models"],
        class_indices=record["classes"],
        trees=build_trees(record["trees"]),
        tree_bounds=record["first"],
        stop_reasons=record["reasons"],
        validation_curves=_build_curves(record["curves"]),
    )


def make_batch_record(batch: Batch) -> Record:
    return {
        "schema": make_schema_record(batch.schema),
        "classes": batch.classes,
        "shelves": [_make_block_record(block) for block in batch.blocks],
    }


def build_batch(record: Record) -> Batch:
    return Batch(
        schema=build_schema(record["schema"]),
        classes=record["classes"],
        blocks=tuple(map(_build_block, record["shelves"])),
    )


def read_batch(record: Record) -> Batch:
    for block_record in record["shelves"]:
        _check_curves(block_record["curves"])
    batch = build_batch(record)
    check_batch(batch)
    return batch
