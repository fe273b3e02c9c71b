"""The main benchmark, 200 rounds on numeric arrays: every library's time, peak memory and test error."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from . import synthetic, tables
from .problem import Dataset, ModelConfig
from .suite import Case, ResultRow, Settings, make_case
from .tables import Table
from .training import BASELINES, compare_fits

SHAPES = {
    (500, 20, 2): {"target": 1, "adaboost_target": 25},
    (10_000, 20, 2): {"target": 3},
    (100_000, 50, 2): {"target": 6},
    (1_000_000, 28, 2): {"target": 5, "max_bytes": 1_000_000 * 28 * 4},
    (5_000, 2_000, 2): {"target": 3},
    (6_000, 36, 6): {"target": 3},
}
DATASET_TARGETS = {"adult": 4}


def _split_majority_vs_rest(table: Table) -> Dataset:
    return replace(table, y=(table.y == np.bincount(table.y).argmax()).astype(int), class_count=2).split()


def _split_binary_subset(table: Table) -> Dataset:
    """At most 20,000 rows of the first ten columns, with the classes merged into two."""
    merged = replace(
        table, X=table.X[:, :10], y=(table.y >= table.class_count // 2).astype(int), class_count=2
    )
    return merged.split().head(20_000)


VARIANTS = (
    ("shuttle", "one class against the rest", _split_majority_vs_rest, 4),
    ("adult", "20,000 x 10", _split_binary_subset, 3),
    ("letter", "A to M against N to Z, 16,000 x 10", _split_binary_subset, 3),
)


def list_cases(settings: Settings) -> Iterator[Case]:
    for (row_count, column_count, class_count), targets in SHAPES.items():
        name = f"{row_count:,} x {column_count:,}" + (f", {class_count} classes" if class_count > 2 else "")
        yield make_case(name, _measure_synthetic, settings, row_count, column_count, class_count, **targets)
    dataset_names = tables.find_files(settings)
    for dataset_name in dataset_names:
        yield make_case(
            dataset_name,
            _measure_csv,
            settings,
            dataset_name,
            Table.split,
            DATASET_TARGETS.get(dataset_name, 1),
        )
    for dataset_name, variant, split, target in VARIANTS:
        if dataset_name in dataset_names:
            yield make_case(f"{dataset_name}, {variant}", _measure_csv, settings, dataset_name, split, target)


def _measure_synthetic(
    settings: Settings, name: str, row_count: int, column_count: int, class_count: int, **targets: Any
) -> ResultRow:
    data = synthetic.make_dense_dataset(*settings.limit_shape(row_count, column_count), class_count)
    row = compare_fits(
        settings, name, data, ModelConfig(), baselines=BASELINES, show_all_libraries=True, **targets
    )
    if row_count >= 100_000:
        row.targets["goal 10x"] = row.ratio >= 10
    return row


def _measure_csv(
    settings: Settings, name: str, dataset_name: str, split: Callable[[Table], Dataset], target: float
) -> ResultRow:
    data = split(tables.read_table(settings, dataset_name).encode_ordinal())
    config = ModelConfig(max_depth=1 if data.class_count else 3)
    row = compare_fits(
        settings, name, data, config, baselines=BASELINES, show_all_libraries=True, target=target
    )
    task = f"{data.class_count} classes" if data.class_count else "regression at depth 3"
    row.notes.append(f"{len(data.y):,} x {data.X.shape[1]:,}, {task}")
    return row
