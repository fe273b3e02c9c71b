"""Many fitted models, stored as a few large sets of arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xboost._core.trees import Trees
from xboost._model.model import STOP_REASONS, Model
from xboost._model.schema import Schema


@dataclass(frozen=True, eq=False)
class ModelBlock:
    """Models with the same algorithm and class count. Model i has trees `tree_bounds[i]:tree_bounds[i+1]`."""

    algorithm: str
    model_indices: np.ndarray  #: (n_models,) int64, the models' indices in the batch
    #: (n_models, n_classes) int32, increasing indices into `Batch.classes`; 0 for regression.
    class_indices: np.ndarray
    trees: Trees
    tree_bounds: np.ndarray  #: (n_models + 1,) int64
    stop_reasons: np.ndarray  #: (n_models,) uint8, indices into STOP_REASONS
    #: The validation scores of the models that have them, by index in this block.
    validation_curves: dict[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Batch:
    """Models with consecutive indices from 0, each in exactly one block."""

    schema: Schema
    classes: np.ndarray | None
    blocks: tuple[ModelBlock, ...]

    @cached_property
    def locations(self) -> np.ndarray:
        """Each model's block index and its position in that block: (n_models, 2)."""
        locations = np.empty((sum(len(block.model_indices) for block in self.blocks), 2), np.int64)
        for block_index, block in enumerate(self.blocks):
            locations[block.model_indices, 0], locations[block.model_indices, 1] = (
                block_index,
                np.arange(len(block.model_indices)),
            )
        return locations

    def __len__(self) -> int:
        return len(self.locations)

    def describe_model(self, model_index: int) -> tuple[str, np.ndarray | None]:
        """Return a model's algorithm and classes."""
        block_index, position = self.locations[model_index].tolist()
        block = self.blocks[block_index]
        return block.algorithm, None if self.classes is None else self.classes[block.class_indices[position]]

    def get_model(self, model_index: int) -> Model:
        block_index, position = self.locations[model_index].tolist()
        block, (algorithm, classes) = self.blocks[block_index], self.describe_model(model_index)
        return Model(
            algorithm,
            self.schema,
            classes,
            block.trees.slice_rounds(block.tree_bounds[position], block.tree_bounds[position + 1]),
            STOP_REASONS[block.stop_reasons[position]],
            block.validation_curves.get(position),
        )
