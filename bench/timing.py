"""Time jobs against each other: a warm-up, then the best of several repeats."""

import gc
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .cache import get_baseline_result
from .report import format_ratio, format_seconds
from .suite import ResultRow, Settings

MIN_TOTAL_SECONDS = 0.25  # short jobs are repeated for this long, up to MAX_REPEATS times
MAX_REPEATS = 500
LONG_RUN_SECONDS = 0.3  # above this, warm-up is a negligible part of the first run
SLOWDOWN_THRESHOLD = 1.3


@dataclass(frozen=True)
class Job:
    """A call to time. It is ``1 / scale`` of the full job; ``describe`` formats its result as a note."""

    run: Callable[[], Any]
    scale: float = 1.0
    describe: Callable[[Any], str] = lambda result: ""


class Timing(NamedTuple):
    seconds: float
    is_scaled: bool
    note: str

    def __str__(self) -> str:
        return "~" * self.is_scaled + format_seconds(self.seconds)


def time_jobs(settings: Settings, jobs: Mapping[str, Job]) -> dict[str, Timing]:
    """Return each job's minimum time. A long job that is clearly slower than the fastest runs only once."""
    best_seconds, notes = {}, {}
    for name, job in jobs.items():
        _wait_until_idle(settings)
        best_seconds[name], result = _time_once(job)
        notes[name] = job.describe(result)
        del result

    def get_scaled_seconds(name: str) -> float:
        return best_seconds[name] * jobs[name].scale

    for name in [] if settings.quick else sorted(jobs, key=get_scaled_seconds):
        is_slower = get_scaled_seconds(name) > SLOWDOWN_THRESHOLD * min(map(get_scaled_seconds, jobs))
        if is_slower and best_seconds[name] > LONG_RUN_SECONDS:
            continue
        _wait_until_idle(settings)
        total_seconds = 0.0
        for repeat in range(1, MAX_REPEATS + 1):
            seconds = _time_once(jobs[name])[0]
            best_seconds[name] = min(best_seconds[name], seconds)
            total_seconds += seconds
            has_enough_samples = (
                repeat >= 3
                or total_seconds > 1.5
                or get_scaled_seconds(name) > SLOWDOWN_THRESHOLD * min(map(get_scaled_seconds, jobs))
            )
            if has_enough_samples and total_seconds > MIN_TOTAL_SECONDS:
                break
    return {name: Timing(get_scaled_seconds(name), job.scale != 1, notes[name]) for name, job in jobs.items()}


def time_job(settings: Settings, job: Job) -> Timing:
    return time_jobs(settings, {"": job})[""]


def time_baselines(
    settings: Settings, key: str, jobs: Callable[[], Mapping[str, Job]]
) -> tuple[dict[str, Timing], bool]:
    """Time the baselines, or read their times from the cache under ``key``; also return whether cached."""
    timings, is_cached = get_baseline_result(settings, f"time: {key}", lambda: time_jobs(settings, jobs()))
    return {name: Timing(*timing) for name, timing in timings.items()}, is_cached


def make_speed_row(
    xboost_timing: Timing, baselines: Mapping[str, Timing], is_cached: bool = False, target: float = 1
) -> ResultRow:
    """Compare xboost's time with the fastest baseline's. ``target`` is the minimum expected ratio."""
    row = ResultRow({"xboost": str(xboost_timing), "fastest baseline": "", "ratio": ""}, is_cached=is_cached)
    if baselines:
        fastest = min(baselines, key=lambda name: baselines[name].seconds)
        row.ratio = baselines[fastest].seconds / xboost_timing.seconds
        row.cells |= {
            "fastest baseline": f"{fastest} {baselines[fastest]}",
            "ratio": format_ratio(row.ratio, is_cached),
        }
        row.targets[f"{target:g}x"] = row.ratio >= target
    return row


def compare_speed(
    settings: Settings,
    key: str,
    make_xboost_job: Callable[[], Job],
    make_baseline_jobs: Callable[[], Mapping[str, Job]] = dict,
    target: float = 1,
) -> ResultRow:
    """Time xboost and the baselines, and return their result row. Creating the jobs is not timed."""
    timings, is_cached = time_baselines(settings, key, make_baseline_jobs)
    timing = time_job(settings, make_xboost_job())
    row = make_speed_row(timing, timings, is_cached, target)
    row.notes += [timing.note] if timing.note else []
    return row


def _time_once(job: Job) -> tuple[float, Any]:
    gc.disable()
    try:
        start = time.perf_counter()
        result = job.run()
        return time.perf_counter() - start, result
    finally:
        gc.enable()


def _wait_until_idle(settings: Settings) -> None:
    """Wait for this process to go idle: OpenMP threads spin for a while after their last task."""
    for _ in range(0 if settings.quick else 50):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.001:
            return
