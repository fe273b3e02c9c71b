"""A suite's input (``Settings``) and output (``Case``, whose measurement is a ``ResultRow``)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Settings:
    """The command-line options. The ``limit_*`` methods reduce a size if ``quick`` is set."""

    data_directory: Path | None = None
    name_filter: str = ""
    thread_count: int = 2
    quick: bool = False
    reuse_baselines: bool = False
    measure_memory: bool = True
    output_file: Path | None = None

    def limit_shape(self, row_count: int, column_count: int) -> tuple[int, int]:
        return (min(row_count, 300), min(column_count, 10)) if self.quick else (row_count, column_count)

    def limit_rounds(self, round_count: int) -> int:
        return min(round_count, 3) if self.quick else round_count

    def limit_models(self, model_count: int) -> int:
        return min(model_count, 4) if self.quick else model_count


@dataclass
class ResultRow:
    """A row of a result table: the text of each column, the speed ratio, and whether each target was met."""

    cells: dict[str, str]
    ratio: float | None = None
    is_cached: bool = False
    targets: dict[str, bool] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """A deferred measurement. ``measure`` generates the data, so a skipped case costs nothing."""

    name: str
    measure: Callable[[], ResultRow]


def make_case(
    name: str, measure: Callable[..., ResultRow], settings: Settings, *args: Any, **kwargs: Any
) -> Case:
    """Return the case that calls ``measure(settings, name, *args, **kwargs)``."""
    return Case(name, partial(measure, settings, name, *args, **kwargs))
