"""Many models of 100 rounds in one call, against each baseline's loop of fits on warm joblib workers."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config

from . import batch_forms, synthetic, tables
from .batch_forms import Batch, fit_batch
from .boosters import BOOSTERS
from .libraries import ADABOOST, XBOOST, Library
from .memory import measure_peak_memory, should_measure_memory
from .problem import Dataset, ModelConfig
from .report import format_bytes, format_seconds
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, compare_speed, make_speed_row, time_baselines, time_job

# name, batch factory, (n_models, n_samples, n_features), models timed for a baseline, target ratio
BATCHES = (
    ("many targets", batch_forms.make_target_batch, (400, 500, 20), 64, 20),
    ("many targets", batch_forms.make_target_batch, (400, 2_000, 20), 40, 18),
    ("many targets", batch_forms.make_target_batch, (64, 20_000, 30), 8, 15),
    ("bootstraps", batch_forms.make_bootstrap_batch, (400, 2_000, 20), 40, 5),
    ("folds", batch_forms.make_fold_batch, (50, 20_000, 30), 8, 1),
    ("sweep", batch_forms.make_sweep_batch, (64, 5_000, 20), 24, 1),
    ("equal data sets", batch_forms.make_stacked_batch, (400, 1_000, 20), 48, 1),
    ("data sets of 20 rows and more", batch_forms.make_unequal_batch, (400, 5_000, 10), 50, 1),
    ("groups of 20 rows and more", batch_forms.make_grouped_batch, (2_000, 5_000, 10), 80, 5),
)
ROUND_GRID = (100, 200, 300, 400, 500)
ADABOOST_ROUND_DIVISOR = 20  # scikit-learn's search is timed on the round counts divided by this


def list_cases(settings: Settings) -> Iterator[Case]:
    for name, make_batch, size, timed_count, target in BATCHES:
        title = "{}, {:,} x ({:,} x {})".format(name, *size)
        yield make_case(title, _measure_fit, settings, make_batch, size, timed_count, target)
    yield make_case("batch predict_proba, 400 x (2,000 x 20)", _measure_predict, settings)
    for name, library, target in ("xboost", XBOOST, 3), ("scikit-learn", ADABOOST, 100):
        title = f"AdaBoostClassifierCV against GridSearchCV over {name}"
        yield make_case(title, _measure_search, settings, library, target)
    if should_measure_memory(settings, even_if_quick=True):
        yield make_case("memory, 100,000 x (200 x 10)", _measure_memory, settings)


def make_baseline_loop(settings: Settings, baseline: Library, batch: Batch, timed_count: int) -> Job:
    """A baseline's fits of ``timed_count`` evenly spaced models, as one task per single-thread worker."""
    worker_count = settings.thread_count
    timed_count = min(batch.model_count, -(-timed_count // worker_count) * worker_count)
    model_indices = ((np.arange(timed_count) + 0.5) * batch.model_count / timed_count).astype(int)
    fits = [
        batch.get_single_fit(i, ModelConfig(settings.limit_rounds(100), thread_count=1))
        for i in model_indices
    ]

    def run_fits(fits: list[tuple[Dataset, ModelConfig]]) -> None:
        tasks = [delayed(_fit_each)(baseline, fits[i::worker_count]) for i in range(worker_count)]
        _call_with_single_thread_workers(lambda: Parallel(worker_count)(tasks))

    run_fits(fits[:worker_count])  # starts the workers and imports the baseline library in them
    return Job(partial(run_fits, fits), batch.model_count / timed_count)


def _call_with_single_thread_workers(call: Callable[[], Any]) -> None:
    with parallel_config("loky", inner_max_num_threads=1):
        call()


def _fit_each(baseline: Library, fits: list[tuple[Dataset, ModelConfig]]) -> None:
    for data, config in fits:
        baseline.fit(data, config)


def _make_config(settings: Settings) -> ModelConfig:
    return ModelConfig(settings.limit_rounds(100), settings.thread_count)


def _make_scaled_batch(
    settings: Settings, make_batch: Callable[..., Batch], model_count: int, row_count: int, column_count: int
) -> Batch:
    return make_batch(settings.limit_models(model_count), *settings.limit_shape(row_count, column_count))


def _measure_fit(
    settings: Settings,
    name: str,
    make_batch: Callable[..., Batch],
    size: tuple,
    timed_count: int,
    target: float,
) -> ResultRow:
    batch = _make_scaled_batch(settings, make_batch, *size)
    row = compare_speed(
        settings,
        name,
        lambda: Job(partial(fit_batch, batch.arguments, _make_config(settings))),
        lambda: {
            baseline.name: make_baseline_loop(settings, baseline, batch, timed_count) for baseline in BOOSTERS
        },
        target,
    )
    if make_batch is batch_forms.make_target_batch:
        row.targets["goal 30x"] = row.ratio >= 30
    return row


def _measure_predict(settings: Settings, name: str) -> ResultRow:
    batch = _make_scaled_batch(settings, batch_forms.make_target_batch, 400, 2_000, 20)
    X, config = batch.arguments["X"], _make_config(settings)

    def make_baseline_job(baseline: Library) -> Job:
        model = baseline.fit(*batch.get_single_fit(0, config))
        return Job(
            partial(baseline.predict_scores, model, X, settings.thread_count, probabilities=True),
            batch.model_count,
        )

    def make_xboost_job() -> Job:
        return Job(partial(fit_batch(batch.arguments, config).predict_proba, X))

    return compare_speed(
        settings,
        name,
        make_xboost_job,
        lambda: {baseline.name: make_baseline_job(baseline) for baseline in BOOSTERS},
    )


def _measure_search(settings: Settings, name: str, library: Library, target: float) -> ResultRow:
    """Five folds on spambase, or on synthetic data of its shape."""
    from sklearn.model_selection import GridSearchCV

    has_spambase = "spambase" in tables.find_files(settings)
    data = (
        tables.read_table(settings, "spambase").encode_ordinal()
        if has_spambase
        else synthetic.make_dense_dataset(*settings.limit_shape(4_601, 57))
    )
    grid = [round_count // 100 for round_count in ROUND_GRID] if settings.quick else ROUND_GRID
    divisor = ADABOOST_ROUND_DIVISOR if library is ADABOOST and not settings.quick else 1

    def make_baseline_jobs() -> dict[str, Job]:
        values = {"n_estimators": [round_count // divisor for round_count in grid]}
        search = GridSearchCV(
            library.create_estimator(2, ModelConfig(thread_count=1)), values, n_jobs=settings.thread_count
        )
        return {
            "GridSearchCV": Job(
                partial(_call_with_single_thread_workers, lambda: search.fit(data.X, data.y)), divisor
            )
        }

    if library is XBOOST:  # both sides change with xboost, so cached times would be stale
        timings, is_cached = (
            {name: time_job(settings, job) for name, job in make_baseline_jobs().items()},
            False,
        )
    else:
        timings, is_cached = time_baselines(settings, f"{name}, {has_spambase=}", make_baseline_jobs)
    from xboost import AdaBoostClassifierCV

    search = AdaBoostClassifierCV(cv=5, n_estimators=max(grid), n_jobs=settings.thread_count)
    row = make_speed_row(
        time_job(settings, Job(partial(search.fit, data.X, data.y))), timings, is_cached, target
    )
    row.notes.append("spambase" if has_spambase else "synthetic")
    return row


def _measure_memory(settings: Settings, name: str) -> ResultRow:
    arguments = _make_scaled_batch(settings, batch_forms.make_stacked_batch, 100_000, 200, 10).arguments
    config = _make_config(settings)
    warm_up_arguments = {name: values[:500] for name, values in arguments.items()}
    start = time.perf_counter()
    size = measure_peak_memory(
        partial(fit_batch, arguments, config), partial(fit_batch, warm_up_arguments, config)
    )
    notes = [f"{format_seconds(time.perf_counter() - start)} including process start-up"]
    return ResultRow(
        {"memory beyond the input": format_bytes(size)}, targets={"under 2 GB": size < 2e9}, notes=notes
    )
