"""Compare one fit across the libraries: time, test error and peak memory."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from . import synthetic
from .boosters import BOOSTERS
from .cache import get_baseline_result
from .libraries import ADABOOST, RUSBOOST, XBOOST, Library
from .memory import measure_peak_memory, should_measure_memory
from .problem import Dataset, ModelConfig, compute_error_percent
from .report import format_bytes, format_ratio
from .suite import ResultRow, Settings
from .timing import Job, make_speed_row, time_baselines, time_job

BASELINES = (ADABOOST, *BOOSTERS)
ADABOOST_MAX_ELEMENTS = 20_000_000
ADABOOST_ELEMENTS_PER_SECOND = 8_000_000  # roughly, for one round of stumps
BASELINE_MEMORY_ROUNDS = 3  # a baseline's memory peaks during binning or in its first rounds
WARM_UP_ROWS = 300
XBOOST_WARM_UP_ELEMENTS = 500_000  # enough to load the kernels that only large fits use


def make_fit_job(library: Library, data: Dataset, config: ModelConfig) -> Job:
    """Return a library's fit. Libraries that use scikit-learn's trees run about one second of rounds."""
    _warm_up(library)
    data, round_count = library.prepare_data(data), config.round_count
    if library in (ADABOOST, RUSBOOST):
        round_count = min(
            round_count, max(2, ADABOOST_ELEMENTS_PER_SECOND // (data.X.size * config.max_depth))
        )
    if library is RUSBOOST:  # it stops early, so extrapolate from the rounds that it completes
        round_count = len(library.fit(data, replace(config, round_count=round_count)).estimators_)

    def describe_model(model: Any) -> str:
        if round_count < config.round_count:
            return ""
        fitted_round_count = round_count if config.validate else getattr(model, "n_estimators_", round_count)
        metric = _format_test_metric(library.predict(model, data), data)
        return metric + (
            f" after only {fitted_round_count} rounds" if fitted_round_count < round_count else ""
        )

    return Job(
        partial(library.fit, data, replace(config, round_count=round_count)),
        config.round_count / round_count,
        describe_model,
    )


def measure_fit_memory(library: Library, data: Dataset, config: ModelConfig) -> int:
    data = library.prepare_data(data)
    row_count, column_count = data.X.shape
    warm_up_row_count = max(WARM_UP_ROWS, XBOOST_WARM_UP_ELEMENTS // column_count if library is XBOOST else 0)
    if library is not XBOOST:
        config = replace(config, round_count=1 if library is ADABOOST else BASELINE_MEMORY_ROUNDS)
    warm_up_data = data.slice_rows(slice(None, None, max(1, row_count // warm_up_row_count)))
    return measure_peak_memory(partial(library.fit, data, config), partial(library.fit, warm_up_data, config))


def compare_fits(
    settings: Settings,
    key: str,
    data: Dataset,
    config: ModelConfig,
    *,
    baselines: Sequence[Library] = BOOSTERS,
    target: float = 1,
    adaboost_target: float | None = None,
    max_bytes: float | None = None,
    xboost_data: Dataset | None = None,
    show_all_libraries: bool = False,
) -> ResultRow:
    """Compare fits of ``config``. Cases with the same ``key`` share the baselines' measurements.

    ``xboost_data`` is the same data in a form that only xboost accepts. ``show_all_libraries`` adds a result
    column for each baseline.
    """
    config = replace(
        config, round_count=settings.limit_rounds(config.round_count), thread_count=settings.thread_count
    )
    supported = [baseline for baseline in baselines if baseline.supports(data, config)]
    supported = [
        baseline for baseline in supported if baseline is not ADABOOST or data.X.size <= ADABOOST_MAX_ELEMENTS
    ]
    timings, is_cached = time_baselines(
        settings, key, lambda: {baseline.name: make_fit_job(baseline, data, config) for baseline in supported}
    )
    xboost_timing = time_job(settings, make_fit_job(XBOOST, xboost_data or data, config))
    row = make_speed_row(xboost_timing, timings, is_cached, target)
    if adaboost_target:
        ratio = timings[ADABOOST.name].seconds / xboost_timing.seconds
        row.targets[f"{adaboost_target:g}x {ADABOOST.name}"] = ratio >= adaboost_target
        row.notes.append(f"{format_ratio(ratio)} {ADABOOST.name}")

    peak_bytes = {}
    if (show_all_libraries or max_bytes) and should_measure_memory(settings, even_if_quick=bool(max_bytes)):
        for baseline in supported if show_all_libraries else []:
            measure = partial(measure_fit_memory, baseline, data, config)
            peak_bytes[baseline.name] = get_baseline_result(
                settings, f"memory: {key}, {baseline.name}", measure
            )[0]
        peak_bytes[XBOOST.name] = measure_fit_memory(XBOOST, xboost_data or data, config)
        if max_bytes:
            row.targets[f"at most {format_bytes(max_bytes)}"] = peak_bytes[XBOOST.name] <= max_bytes

    timings[XBOOST.name] = xboost_timing
    for name in [library.name for library in (XBOOST, *(baselines if show_all_libraries else ()))]:
        parts = [
            str(timings.get(name, "skipped")),
            format_bytes(peak_bytes[name]) if name in peak_bytes else "",
        ]
        row.cells[name] = ", ".join(filter(None, [*parts, name in timings and timings[name].note]))
    return row


@cache
def _warm_up(library: Library) -> None:
    """Run a tiny fit, so that import time does not make the library's first timed run look slow."""
    library.fit(synthetic.make_dense_dataset(200, 4), ModelConfig(round_count=2, thread_count=1))


def _format_test_metric(predicted: np.ndarray, data: Dataset) -> str:
    if data.class_count:
        return f"error {compute_error_percent(predicted, data.y_test):.1f}%"
    return f"R2 {1 - np.mean((predicted - data.y_test) ** 2) / np.var(data.y_test):.3f}"
