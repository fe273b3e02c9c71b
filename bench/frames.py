"""Data frame overhead: peak memory for narrow and sparse dtypes, and CPU time by column count."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from xboost import AdaBoostClassifier

from .memory import measure_peak_memory, should_measure_memory
from .report import format_bytes, format_ratio, format_seconds
from .suite import Case, ResultRow, Settings, make_case


def list_cases(settings: Settings) -> Iterator[Case]:
    if should_measure_memory(settings):
        yield make_case("uint8, 20,000 x 1,000", _measure_memory, settings, np.uint8, 80e6)
        yield make_case(
            "sparse uint8, 20,000 x 1,000", _measure_memory, settings, pd.SparseDtype(np.uint8, 0), 40e6
        )
    for has_text in (False, True):
        name = f"200 rows of floats{' and one text column' * has_text}"
        yield make_case(name, _measure_width_scaling, settings, has_text)


def _measure_memory(settings: Settings, name: str, dtype: Any, max_bytes: float) -> ResultRow:
    values = np.random.default_rng(0).random((20_000, 1_000)) < 0.01
    frame, y = pd.DataFrame(values.astype(np.uint8)).astype(dtype), values[:, :30].any(axis=1)
    fit = AdaBoostClassifier(n_jobs=settings.thread_count).fit
    peak = measure_peak_memory(partial(fit, frame, y), partial(fit, frame[:2_000], y[:2_000]))
    return ResultRow(
        {"peak memory": format_bytes(peak)}, targets={f"under {format_bytes(max_bytes)}": peak < max_bytes}
    )


def _measure_width_scaling(settings: Settings, name: str, has_text: bool) -> ResultRow:
    narrow_seconds, wide_seconds = (
        _measure_fit_time(settings, column_count, has_text) for column_count in (2_000, 20_000)
    )
    cells = {"2,000 columns": format_seconds(narrow_seconds), "20,000 columns": format_seconds(wide_seconds)}
    return ResultRow(
        cells | {"growth": format_ratio(wide_seconds / narrow_seconds)},
        targets={"at most 12x": wide_seconds <= 12 * narrow_seconds},
    )


def _measure_fit_time(settings: Settings, column_count: int, has_text: bool) -> float:
    """Return the minimum CPU time of three fits, in seconds."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=settings.limit_shape(200, column_count))).add_prefix("x")
    if has_text:
        frame["x0"] = rng.choice(["a", "b", "c"], len(frame))
    y, durations = rng.random(len(frame)) < 0.5, []
    for _ in range(3):
        start = time.process_time()
        AdaBoostClassifier(n_estimators=settings.limit_rounds(50), n_jobs=1).fit(frame, y)
        durations.append(time.process_time() - start)
    return min(durations)
