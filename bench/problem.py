"""A library-independent description of a fit: its dataset and its model configuration."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Dataset:
    """Training and test rows. Labels are 0 to ``class_count - 1``; ``class_count`` is 0 for regression."""

    X: Any
    y: np.ndarray
    X_test: Any = None
    y_test: np.ndarray | None = None
    class_count: int = 2
    sample_weight: np.ndarray | None = None

    def head(self, row_count: int) -> Self:
        return self.slice_rows(slice(row_count))

    def slice_rows(self, rows: slice) -> Self:
        """Apply the slice ``rows`` to both the training and the test rows."""
        names = [
            name
            for name in ("X", "y", "X_test", "y_test", "sample_weight")
            if getattr(self, name) is not None
        ]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def transform_features(self, transform: Any) -> Self:
        """Return a copy with ``transform`` applied to the training and the test features."""
        return replace(self, X=transform(self.X), X_test=transform(self.X_test))


@dataclass(frozen=True)
class ModelConfig:
    """Hyperparameters for all libraries. ``xboost_params`` holds extra parameters for xboost only."""

    round_count: int = 200
    thread_count: int = 2
    max_depth: int = 1
    max_leaf_nodes: int | None = None
    min_samples_leaf: int = 1
    monotonic_cst: list[int] | None = None
    exact: bool = False
    undersample: bool = False
    seed: int = 0  # of the undersampling
    validate: bool = False  # scores the test rows each round but never stops, so that rounds stay equal
    xboost_params: dict[str, Any] = field(default_factory=dict)


def convert_to_labels(scores: np.ndarray) -> np.ndarray:
    """Return class indices from scores of shape (n_samples,) for two classes, or (n_samples, n_classes)."""
    return scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)


def compute_error_percent(predicted: np.ndarray, y: np.ndarray) -> float:
    return 100 * float(np.mean(predicted != y))
