"""Read a directory of CSV files, encode their text, and split their rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from .problem import Dataset
from .suite import Settings

TRAIN_ROW_COUNTS = {"adult": 32_561, "letter": 16_000, "shuttle": 43_500}
LABEL_COLUMN = {"penguins_raw": "Species"}  # published with its label in the middle
MAX_CLASS_COUNT = 50  # a numeric label with more values, or with fractions, is a regression target


def find_files(settings: Settings) -> dict[str, Path]:
    directory = settings.data_directory
    paths = [*directory.glob("*.csv"), *directory.glob("*.csv.gz")] if directory else []
    return {path.name.removesuffix(".gz").removesuffix(".csv"): path for path in sorted(paths)}


@dataclass(frozen=True)
class Table:
    """A labeled table. ``X`` is initially the frame from ``read_csv``."""

    X: Any
    y: np.ndarray
    class_count: int
    train_row_count: int | None = None

    def convert_to_categories(self) -> Self:
        return replace(self, X=self.X.astype(dict.fromkeys(self._find_text_columns(), "category")))

    def encode_ordinal(self) -> Self:
        """Convert ``X`` to an array with text as integer codes. Missing text gets an extra code."""
        encoded = {name: self.X[name].astype("category").cat.codes for name in self._find_text_columns()}
        return replace(self, X=_convert_to_array(self.X.assign(**encoded)))

    def encode_one_hot(self) -> Self:
        import pandas as pd

        return replace(self, X=_convert_to_array(pd.get_dummies(self.X, columns=self._find_text_columns())))

    def iterate_folds(self) -> Iterator[Dataset]:
        """Yield the standard split if there is one, else five seeded folds, stratified for classification."""
        from sklearn.model_selection import KFold, StratifiedKFold

        if self.train_row_count:
            splits = [np.split(np.arange(len(self.y)), [self.train_row_count])]
        else:
            splitter_class = StratifiedKFold if self.class_count else KFold
            splits = splitter_class(5, shuffle=True, random_state=0).split(self.X, self.y)
        rows = getattr(self.X, "iloc", self.X)
        for train, test in splits:
            yield Dataset(rows[train], self.y[train], rows[test], self.y[test], self.class_count)

    def split(self) -> Dataset:
        return next(self.iterate_folds())

    def _find_text_columns(self) -> list[str]:
        return list(self.X.select_dtypes(exclude=["number", "bool"]))


def read_table(settings: Settings, name: str) -> Table:
    import pandas as pd

    frame = pd.read_csv(find_files(settings)[name])
    label = LABEL_COLUMN.get(name, frame.columns[-1])
    frame = frame.dropna(subset=label)
    y = frame[label]
    is_continuous = y.dtype.kind in "iuf" and (y.nunique() > MAX_CLASS_COUNT or bool((y % 1).any()))
    if settings.quick:
        frame = frame.sample(min(len(frame), 300), random_state=0)
        if not is_continuous:
            frame = frame.groupby(label).filter(lambda rows: len(rows) >= 5)
    X, y = frame.drop(columns=label), frame[label].to_numpy()
    if is_continuous:
        return Table(X, y.astype(float), 0)
    names, y = np.unique(y, return_inverse=True)
    train_row_count = TRAIN_ROW_COUNTS.get(name, len(y))
    return Table(X, y, len(names), train_row_count if train_row_count < len(y) else None)


def _convert_to_array(frame: Any) -> np.ndarray:
    return np.ascontiguousarray(frame.to_numpy(dtype=np.float64, na_value=np.nan))
