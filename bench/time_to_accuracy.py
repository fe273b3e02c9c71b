"""Time to reach the test error of the best baseline's 200 stumps, on each dataset of over 4,000 rows.

An untimed fit finds the first round at which each library reaches that error. A fit of that length is timed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from . import synthetic, tables
from .accuracy import ALGORITHMS
from .boosters import BOOSTERS
from .cache import get_baseline_result
from .libraries import XBOOST
from .problem import Dataset, ModelConfig, compute_error_percent, convert_to_labels
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, make_speed_row, time_baselines, time_jobs

MIN_ROW_COUNT = 4_000
MAX_ROUND_COUNT = 2_000
CANDIDATES = ALGORITHMS | {
    f"{name}, rate {learning_rate}": {"algorithm": name, "learning_rate": learning_rate}
    for name, learning_rate in (("real", 0.5), ("gentle", 0.5), ("logit", 1.0))
}


def list_cases(settings: Settings) -> Iterator[Case]:
    yield make_case("synthetic, 20,000 x 20", _measure_time_to_accuracy, settings, None)
    for dataset_name in tables.find_files(settings):
        table = tables.read_table(replace(settings, quick=False), dataset_name)
        if table.class_count and len(table.y) > MIN_ROW_COUNT:
            yield make_case(dataset_name, _measure_time_to_accuracy, settings, dataset_name)


def _measure_time_to_accuracy(settings: Settings, name: str, dataset_name: str | None) -> ResultRow:
    data = (
        tables.read_table(settings, dataset_name).encode_ordinal().split()
        if dataset_name
        else synthetic.make_dense_dataset(*settings.limit_shape(20_000, 20))
    )
    config = ModelConfig(settings.limit_rounds(200), settings.thread_count)
    curves, _ = get_baseline_result(
        settings, f"error by round: {name}", partial(_compute_baseline_curves, data, config)
    )
    target_error = min(curve[-1] for curve in curves.values())

    def make_baseline_jobs() -> dict[str, Job]:
        round_counts = {
            baseline: _count_rounds_to_reach(curves[baseline.name], target_error) for baseline in BOOSTERS
        }
        return {
            f"{baseline.name} ({round_count} rounds)": Job(
                partial(baseline.fit, data, replace(config, round_count=round_count))
            )
            for baseline, round_count in round_counts.items()
            if round_count
        }

    baselines, is_cached = time_baselines(settings, f"to accuracy: {name}", make_baseline_jobs)
    jobs = _make_xboost_jobs(
        data,
        replace(config, round_count=settings.limit_rounds(MAX_ROUND_COUNT)),
        100 if settings.quick else target_error,
    )
    if not jobs:
        cells = {"xboost": "never", "fastest baseline": "", "ratio": ""}
        return ResultRow(
            cells,
            0.0,
            is_cached,
            {"2x": False},
            [f"{target_error:.2f}% not reached in {MAX_ROUND_COUNT:,} rounds"],
        )
    timings = time_jobs(settings, jobs)
    fastest = min(timings, key=lambda name: timings[name].seconds)
    return replace(
        make_speed_row(timings[fastest], baselines, is_cached, 2),
        notes=[f"error {target_error:.2f}% by {fastest}"],
    )


def _compute_baseline_curves(data: Dataset, config: ModelConfig) -> dict[str, list[float]]:
    stages = {
        baseline: baseline.iterate_staged_scores(baseline.fit(data, config), data.X_test, config.thread_count)
        for baseline in BOOSTERS
    }
    return {
        baseline.name: list(_iterate_errors(map(convert_to_labels, stages[baseline]), data))
        for baseline in BOOSTERS
    }


def _make_xboost_jobs(data: Dataset, max_config: ModelConfig, target_error: float) -> dict[str, Job]:
    jobs = {}
    for name, params in CANDIDATES.items():
        for limit in (max_config.round_count // 5 + 1, max_config.round_count):
            config = replace(max_config, round_count=limit, xboost_params=params)
            stages = XBOOST.fit(data, config).staged_predict(data.X_test)
            if round_count := _count_rounds_to_reach(_iterate_errors(stages, data), target_error):
                jobs[f"{name} in {round_count} rounds"] = Job(
                    partial(XBOOST.fit, data, replace(config, round_count=round_count))
                )
                break
    return jobs


def _iterate_errors(stages: Iterable[np.ndarray], data: Dataset) -> Iterator[float]:
    return (compute_error_percent(predicted, data.y_test) for predicted in stages)


def _count_rounds_to_reach(errors: Iterable[float], target_error: float) -> int | None:
    return next((round_count for round_count, error in enumerate(errors, 1) if error <= target_error), None)
