"""Time to the first model in a new process: interpreter start-up, imports, data generation and one fit."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from . import synthetic
from .boosters import BOOSTERS
from .libraries import ADABOOST, XBOOST, Library
from .problem import ModelConfig
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, compare_speed


def list_cases(settings: Settings) -> Iterator[Case]:
    yield make_case("new process, 500 x 20", _measure_first_fit, settings, (500, 20), (ADABOOST, *BOOSTERS))
    if not settings.quick:
        yield make_case("new process, 50,000 x 30", _measure_first_fit, settings, (50_000, 30), BOOSTERS)


def _measure_first_fit(
    settings: Settings, name: str, shape: tuple[int, int], baselines: tuple[Library, ...]
) -> ResultRow:
    """The warm-up run fills any cache of compiled code, so the time excludes compilation."""

    def make_job(library: Library) -> Job:
        arguments = *settings.limit_shape(*shape), settings.limit_rounds(50), settings.thread_count
        command = [sys.executable, "-m", __name__, library.name, *map(str, arguments)]
        return Job(partial(subprocess.run, command, check=True, cwd=Path(__file__).parents[1]))

    timed_baselines = () if settings.quick else baselines
    return compare_speed(
        settings,
        name,
        partial(make_job, XBOOST),
        lambda: {baseline.name: make_job(baseline) for baseline in timed_baselines},
    )


def _fit_once(name: str, row_count: int, column_count: int, round_count: int, thread_count: int) -> None:
    library = next(library for library in (XBOOST, ADABOOST, *BOOSTERS) if library.name == name)
    library.fit(synthetic.make_dense_dataset(row_count, column_count), ModelConfig(round_count, thread_count))


if __name__ == "__main__":
    _fit_once(sys.argv[1], *map(int, sys.argv[2:]))
