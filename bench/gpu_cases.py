"""The rows of the GPU benchmark. Data is on the device before the clock starts."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from . import synthetic, tables
from .boosters import XGBoost
from .libraries import XBOOST
from .problem import Dataset, ModelConfig
from .report import format_ratio, format_seconds
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, make_speed_row, time_job

XGBOOST_SAMPLE = 5  # the models of a batch that XGBoost really fits
SPLIT_FIELDS = "feature", "threshold", "missing_left", "categories"

FIRST_FIT = """
import time, cupy, numpy as np
from xboost import AdaBoostClassifier
X = np.random.default_rng(0).standard_normal((10_000, 28), dtype=np.float32)
X, y = cupy.asarray(X), cupy.asarray((X[:, 0] * X[:, 1] < X[:, 2]).astype(int))
start = time.perf_counter()
AdaBoostClassifier(n_estimators=200).fit(X, y)
print(time.perf_counter() - start)
"""


def create_estimator(class_count: int, model: ModelConfig, backend: str) -> Any:
    return XBOOST.create_estimator(class_count, model).set_params(backend=backend)


def to_device(*arrays: Any) -> list[Any]:
    import cupy

    return [None if array is None else cupy.asarray(array) for array in arrays]


def train_xgboost(X: Any, targets: list[Any], class_count: int, model: ModelConfig) -> None:
    """Fit each target on the GPU, on one binned copy of X."""
    import cupy
    import xgboost

    matrix = xgboost.QuantileDMatrix(X, targets[0])
    for y in targets:
        matrix.set_label(y)
        booster = xgboost.train(
            XGBoost().make_params(class_count, model) | {"device": "cuda"}, matrix, model.round_count
        )
    cupy.cuda.Device().synchronize()
    device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if not device.startswith("cuda"):
        raise RuntimeError(f"XGBoost ran on {device}: install its build for CUDA, not xgboost-cpu")


def measure_first_fit(settings: Settings, name: str) -> ResultRow:
    """A new process with an empty CuPy cache, and then another with the cache that it left."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = os.environ | {"CUPY_CACHE_DIR": cache_directory}
        cold, cached = (
            float(subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment))
            for _ in range(2)
        )
    cells = {"empty cache": format_seconds(cold), "full cache": format_seconds(cached)}
    return ResultRow(cells, targets={"8 s": cold < 8, "1 s": cached < 1})


def measure_agreement(settings: Settings, name: str) -> ResultRow:
    """Stumps, trees and a batch of bootstraps on a raw table: twice on the GPU and once on the CPU."""
    import xboost

    table, model = (
        tables.read_table(settings, name),
        ModelConfig(settings.limit_rounds(100), settings.thread_count),
    )
    weights = np.random.default_rng(0).poisson(1.0, (3, len(table.y)))

    def fit_models(backend: str) -> list[Any]:
        stumps, trees = (
            create_estimator(table.class_count, replace(model, max_depth=max_depth), backend)
            for max_depth in (1, 3)
        )
        batch = xboost.fit_many(stumps, table.X, table.y, sample_weight=weights)
        fitted = stumps.fit(table.X, table.y), trees.fit(table.X, table.y), *batch
        return [estimator._model.trees for estimator in fitted]

    def are_equal(models: list[Any], others: list[Any], *fields: str) -> bool:
        pairs = ((getattr(a, field), getattr(b, field)) for a, b in zip(models, others) for field in fields)
        return all(np.array_equal(*pair, equal_nan=True) for pair in pairs)

    host, first, second = map(fit_models, ("numpy", "cupy", "cupy"))
    has_same_splits = are_equal(host, first, *SPLIT_FIELDS)
    gap = max(np.abs(a.weight - b.weight).max() for a, b in zip(host, first)) if has_same_splits else np.inf
    targets = {
        "the CPU's splits": has_same_splits,
        "steps to 1e-9": gap <= 1e-9,
        "two runs equal": are_equal(first, second, *SPLIT_FIELDS, "weight", "value"),
    }
    return ResultRow(
        {"rounds": str(sum(map(len, first))), "greatest gap in a step": f"{gap:.1e}"}, targets=targets
    )


@lru_cache(1)
def make_data(row_count: int, feature_count: int, class_count: int) -> Dataset:
    return synthetic.make_dense_dataset(row_count, feature_count, class_count)


def measure_single_fit(
    settings: Settings, name: str, row_count: int, model: ModelConfig, target: float, class_count: int = 2
) -> ResultRow:
    data = make_data(*settings.limit_shape(row_count, 28), class_count)
    model = replace(
        model, round_count=settings.limit_rounds(model.round_count), thread_count=settings.thread_count
    )
    (X, y), gpu, cpu = (
        to_device(data.X, data.y),
        *(create_estimator(class_count, model, b) for b in ("cupy", "numpy")),
    )
    gpu.fit(X, y)  # compiles
    timing = time_job(settings, Job(lambda: gpu.fit(X, y)))
    baseline = time_job(settings, Job(lambda: train_xgboost(X, [y], class_count, model)))
    row = make_speed_row(timing, {"XGBoost": baseline}, target=target)
    row.cells["from NumPy"] = str(time_job(settings, Job(lambda: gpu.fit(data.X, data.y))))
    row.cells["CPU"] = (
        str(time_job(settings, Job(lambda: cpu.fit(data.X, data.y)))) if model.max_depth == 1 else ""
    )
    if (round_count := len(gpu.estimator_weights_)) < model.round_count:
        row.notes.append(f"xboost stopped after {round_count} rounds")
    return row


def measure_batch(
    settings: Settings,
    name: str,
    kind: str,
    shape: tuple[int, int, int],
    max_seconds: float,
    target: float = 1,
) -> ResultRow:
    import xboost

    model_count, (row_count, feature_count) = (
        settings.limit_models(shape[0]),
        settings.limit_shape(*shape[1:]),
    )
    model = ModelConfig(settings.limit_rounds(100), settings.thread_count)
    X = synthetic.make_features(row_count * (model_count if kind == "groups" else 1), feature_count)
    y = (
        np.stack([synthetic.make_labels(X, seed=seed) for seed in range(model_count)])
        if kind == "targets"
        else synthetic.make_labels(X)
    )
    weights = (
        np.random.default_rng(0).poisson(1.0, (model_count, row_count)) if kind == "bootstraps" else None
    )
    groups = np.arange(len(X)) % model_count if kind == "groups" else None

    def time_batch(backend: str, X: Any, y: Any, weights: Any, groups: Any) -> Any:
        estimator = create_estimator(2, model, backend)
        job = Job(lambda: xboost.fit_many(estimator, X, y, sample_weight=weights, groups=groups))
        job.run()  # compiles
        return time_job(settings, job)

    arrays = to_device(X, y, weights, groups)
    timing, cpu = time_batch("cupy", *arrays), time_batch("numpy", X, y, weights, groups)
    sample = [
        (arrays[1][index] if y.ndim == 2 else arrays[1][:row_count])
        for index in range(min(XGBOOST_SAMPLE, model_count))
    ]
    loop = Job(lambda: train_xgboost(arrays[0][:row_count], sample, 2, model), model_count / len(sample))
    row = make_speed_row(timing, {"a loop of XGBoost": time_job(settings, loop)}, target=target)
    row.cells |= {"CPU": str(cpu), "ratio to the CPU": format_ratio(cpu.seconds / timing.seconds)}
    row.targets[format_seconds(max_seconds)] = timing.seconds <= max_seconds
    return row


def list_cases(settings: Settings) -> Iterator[Case]:
    yield make_case("first fit", measure_first_fit, settings)
    for name, *args in (
        ("1,000 targets of 10,000 x 50", "targets", (1000, 10_000, 50), 0.1, 300),
        ("10,000 targets of 1,000 x 20", "targets", (10_000, 1000, 20), 0.2),
        ("500 bootstraps of 10,000 x 50", "bootstraps", (500, 10_000, 50), 0.1),
        ("2,000 groups of 500 x 28", "groups", (2000, 500, 28), 0.1),
    ):
        yield make_case(name, measure_batch, settings, *args)
    for row_count, target in (10_000_000, 3), (10_000, 2), (100_000, 2), (1_000_000, 3):
        yield make_case(
            f"200 stumps, {row_count:,} x 28",
            measure_single_fit,
            settings,
            row_count,
            ModelConfig(200),
            target,
        )
    for name, model, class_count in (
        ("100 logit stumps", ModelConfig(100, xboost_params={"algorithm": "logit"}), 2),
        ("100 trees of depth 3", ModelConfig(100, max_depth=3), 2),
        ("100 trees of depth 6", ModelConfig(100, max_depth=6), 2),
        ("50 regression trees of depth 3", ModelConfig(50, max_depth=3), 0),
        ("100 stumps of 6 classes", ModelConfig(100), 6),
    ):
        yield make_case(
            f"{name}, 1,000,000 x 28", measure_single_fit, settings, 1_000_000, model, 1.5, class_count
        )
    for name in tables.find_files(settings):
        yield make_case(name, measure_agreement, settings)
