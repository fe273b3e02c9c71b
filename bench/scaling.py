"""xboost's time and peak memory at one size and at ten times that size."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from . import batch_forms, synthetic
from .libraries import XBOOST
from .memory import measure_peak_memory, should_measure_memory
from .problem import Dataset, ModelConfig
from .report import format_bytes, format_ratio
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, time_job

MAX_GROWTH = 12
MIN_PEAK_BYTES = 2e6  # a smaller peak is mostly allocator noise

Call = Callable[[], Any]


def _bind_fit(
    make_dataset: Callable[[int, int], Dataset], column_count: int, **overrides: Any
) -> Callable[[int, ModelConfig], Call]:
    return lambda row_count, config: partial(
        XBOOST.fit, make_dataset(row_count, column_count), replace(config, **overrides)
    )


def _make_wide_fit(column_count: int, config: ModelConfig) -> Call:
    return partial(XBOOST.fit, synthetic.make_dense_dataset(2_000, column_count), config)


def _make_long_fit(round_count: int, config: ModelConfig) -> Call:
    return partial(
        XBOOST.fit, synthetic.make_dense_dataset(10_000, 20), replace(config, round_count=round_count)
    )


def _make_method_call(method: str, row_count: int, config: ModelConfig) -> Call:
    data = synthetic.make_dense_dataset(row_count, 28)
    return partial(getattr(XBOOST.fit(data.head(10_000), config), method), data.X)


def _make_batch_fit(
    make_batch: Callable[..., batch_forms.Batch], row_count: int, model_count: int, config: ModelConfig
) -> Call:
    return partial(batch_forms.fit_batch, make_batch(model_count, row_count, 20).arguments, config)


# name: (factory of the call for a given size, the smaller size, the unit of the size)
JOBS = {
    "stumps": (_bind_fit(synthetic.make_dense_dataset, 28), 100_000, "rows"),
    "logit": (
        _bind_fit(synthetic.make_dense_dataset, 28, xboost_params={"algorithm": "logit"}),
        30_000,
        "rows",
    ),
    "depth 3": (_bind_fit(synthetic.make_dense_dataset, 28, max_depth=3), 30_000, "rows"),
    "6 classes": (
        _bind_fit(partial(synthetic.make_dense_dataset, class_count=6), 28),
        30_000,
        "rows",
    ),
    "regression": (
        _bind_fit(partial(synthetic.make_dense_dataset, class_count=0), 20, max_depth=3),
        30_000,
        "rows",
    ),
    "weights": (_bind_fit(synthetic.make_weighted_dataset, 28), 50_000, "rows"),
    "exact search": (_bind_fit(synthetic.make_dense_dataset, 20, exact=True), 10_000, "rows"),
    "categories": (
        _bind_fit(partial(synthetic.make_frame_dataset, category_count=30), 20),
        50_000,
        "rows",
    ),
    "sparse": (_bind_fit(synthetic.make_sparse_dataset, 2_000), 20_000, "rows"),
    "wide": (_make_wide_fit, 500, "columns"),
    "long": (_make_long_fit, 500, "rounds"),
    "predict_proba": (partial(_make_method_call, "predict_proba"), 100_000, "rows"),
    "shap_values": (partial(_make_method_call, "shap_values"), 50_000, "rows"),
    "many targets": (partial(_make_batch_fit, batch_forms.make_target_batch, 500), 400, "models"),
    "groups": (partial(_make_batch_fit, batch_forms.make_grouped_batch, 1_000), 200, "models"),
}


def list_cases(settings: Settings) -> Iterator[Case]:
    for i, (name, (make_call, size, unit)) in enumerate(JOBS.items()):
        measure_memory = should_measure_memory(settings, even_if_quick=i == 0)
        small_size = (100 if unit == "rows" else 3) if settings.quick else size
        yield make_case(
            f"{name}, {size:,} {unit} and ten times as many",
            _measure_growth,
            settings,
            make_call,
            small_size,
            measure_memory,
        )


def _measure_growth(
    settings: Settings,
    name: str,
    make_call: Callable[[int, ModelConfig], Call],
    size: int,
    measure_memory: bool,
) -> ResultRow:
    config = ModelConfig(settings.limit_rounds(100), settings.thread_count)
    calls = [make_call(size, config), make_call(10 * size, config)]
    small, large = (time_job(settings, Job(call)) for call in calls)
    growth = {"time": large.seconds / small.seconds}
    cells = {"time": f"{small} to {large}", "memory": ""}
    if measure_memory:
        small_bytes, large_bytes = (measure_peak_memory(call, warm_up=calls[0]) for call in calls)
        growth["memory"] = large_bytes / max(small_bytes, MIN_PEAK_BYTES)
        cells["memory"] = f"{format_bytes(small_bytes)} to {format_bytes(large_bytes)}"
    cells |= {f"growth in {resource}": format_ratio(growth.get(resource)) for resource in ("time", "memory")}
    return ResultRow(
        cells,
        targets={
            f"{resource} at most {MAX_GROWTH}x": factor <= MAX_GROWTH for resource, factor in growth.items()
        },
    )
