"""Each input form of ``fit_many``: its arguments, and the same models as separate fits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import synthetic
from .libraries import XBOOST
from .problem import Dataset, ModelConfig


@dataclass(frozen=True)
class Batch:
    """``arguments`` are for ``fit_many``; ``get_single_fit(i, config)`` returns model i as a separate fit."""

    model_count: int
    arguments: dict[str, Any]
    get_single_fit: Callable[[int, ModelConfig], tuple[Dataset, ModelConfig]]


def fit_batch(arguments: dict[str, Any], config: ModelConfig) -> Any:
    import xboost

    return xboost.fit_many(XBOOST.create_estimator(2, config), **arguments)


def make_target_batch(model_count: int, row_count: int, column_count: int) -> Batch:
    X = synthetic.make_features(row_count, column_count)
    y = np.stack([synthetic.make_labels(X, seed=i) for i in range(model_count)])
    return Batch(model_count, {"X": X, "y": y}, lambda i, config: (Dataset(X, y[i]), config))


def make_bootstrap_batch(model_count: int, row_count: int, column_count: int) -> Batch:
    counts = np.random.default_rng(0).multinomial(row_count, np.full(row_count, 1 / row_count), model_count)
    return _make_weighted_batch(counts.astype(np.uint8), column_count)


def make_fold_batch(model_count: int, row_count: int, column_count: int) -> Batch:
    return _make_weighted_batch(np.random.default_rng(0).random((model_count, row_count)) < 0.8, column_count)


def make_sweep_batch(model_count: int, row_count: int, column_count: int) -> Batch:
    """Learning rates at depths 1 and 2. Baselines keep their rate, which does not affect their time."""
    data = synthetic.make_dense_dataset(row_count, column_count)
    learning_rates = np.geomspace(0.05, 1, model_count).tolist()
    params = [
        {"learning_rate": rate, "max_depth": 1 + (i >= model_count // 2)}
        for i, rate in enumerate(learning_rates)
    ]
    arguments = {"X": data.X, "y": data.y, "params": params}
    return Batch(
        model_count, arguments, lambda i, config: (data, replace(config, max_depth=params[i]["max_depth"]))
    )


def make_stacked_batch(model_count: int, row_count: int, column_count: int) -> Batch:
    X = synthetic.make_features(model_count * row_count, column_count)
    y = synthetic.make_labels(X).astype(np.int8)
    return _make_dataset_batch(
        X.reshape(model_count, row_count, column_count), y.reshape(model_count, row_count)
    )


def make_unequal_batch(model_count: int, max_row_count: int, column_count: int) -> Batch:
    """Datasets of 20 to ``max_row_count`` rows, log-spaced, each with a different label function."""
    sizes = np.geomspace(20, max_row_count, model_count).round().astype(int)
    X = [synthetic.make_features(size, column_count, seed=i) for i, size in enumerate(sizes)]
    return _make_dataset_batch(X, [synthetic.make_labels(part, seed=i) for i, part in enumerate(X)])


def make_grouped_batch(model_count: int, max_row_count: int, column_count: int) -> Batch:
    """The datasets of ``make_unequal_batch``, concatenated into one table and shuffled."""
    batch = make_unequal_batch(model_count, max_row_count, column_count)
    concatenated = {name: np.concatenate(parts) for name, parts in batch.arguments.items()}
    concatenated["groups"] = np.repeat(np.arange(model_count), [len(y) for y in batch.arguments["y"]])
    order = np.random.default_rng(0).permutation(len(concatenated["y"]))
    return replace(batch, arguments={name: values[order] for name, values in concatenated.items()})


def _make_dataset_batch(X: Any, y: Any) -> Batch:
    return Batch(len(y), {"X": X, "y": y}, lambda i, config: (Dataset(X[i], y[i]), config))


def _make_weighted_batch(weights: np.ndarray, column_count: int) -> Batch:
    data = synthetic.make_dense_dataset(weights.shape[1], column_count)

    def get_single_fit(i: int, config: ModelConfig) -> tuple[Dataset, ModelConfig]:
        is_included = weights[i] > 0
        counts = None if weights.dtype == bool else weights[i, is_included].astype(float)
        return Dataset(data.X[is_included], data.y[is_included], sample_weight=counts), config

    return Batch(len(weights), {"X": data.X, "y": data.y, "sample_weight": weights}, get_single_fit)
