"""Seeded data with several informative features, nonlinear terms, an interaction and noisy labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from .problem import Dataset

LABEL_NOISE = 0.03
MAX_TEST_ROW_COUNT = 20_000


def make_features(row_count: int, column_count: int, seed: int = 0) -> np.ndarray:
    """Normal float32 columns; the second of each pair is correlated with the first."""
    X = np.random.default_rng(seed).standard_normal((row_count, column_count), dtype=np.float32)
    X[:, 1::2] *= 0.8
    X[:, 1::2] += 0.6 * X[:, : column_count - 1 : 2]
    return X


def make_signal(X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random function of up to twelve columns, plus noise, with a standard deviation of about 1."""
    informative = X[:, rng.permutation(X.shape[1])[:12]]
    total = 0.5 * informative[:, 0] * informative[:, 1]
    curves = (np.positive, np.abs, lambda x: np.sin(2 * x), np.tanh, lambda x: 0.5 * x * x)
    for i, column in enumerate(informative.T):
        total += rng.choice([-1, 1]) * 0.88**i * curves[i % len(curves)](column)
    return (total - total.mean()) / total.std() + 0.3 * rng.standard_normal(len(X))


def make_labels(
    X: np.ndarray, class_count: int = 2, seed: int = 0, positive_fraction: float = 0.5
) -> np.ndarray:
    """Labels for ``X``, some replaced by another row's; if ``class_count`` is 0, a continuous target."""
    rng = np.random.default_rng([seed, 1])
    if class_count == 0:
        return make_signal(X, rng)
    if class_count == 2:
        score = make_signal(X, rng)
        y = (score > np.quantile(score, 1 - positive_fraction)).astype(np.int64)
    else:
        y = np.argmax([make_signal(X, rng) for _ in range(class_count)], axis=0)
    return np.where(rng.random(len(y)) < 2 * LABEL_NOISE, rng.permutation(y), y)


def make_dense_dataset(
    row_count: int, column_count: int, class_count: int = 2, positive_fraction: float = 0.5, seed: int = 0
) -> Dataset:
    X = make_features(_count_total_rows(row_count), column_count, seed)
    return _split_train_test(X, make_labels(X, class_count, seed, positive_fraction), row_count, class_count)


def make_weighted_dataset(row_count: int, column_count: int) -> Dataset:
    sample_weight = np.random.default_rng(2).lognormal(size=row_count)
    return replace(make_dense_dataset(row_count, column_count), sample_weight=sample_weight)


def make_missing_dataset(row_count: int, column_count: int) -> Dataset:
    rng = np.random.default_rng(3)
    return make_dense_dataset(row_count, column_count).transform_features(
        lambda X: np.where(rng.random(X.shape) < 0.15, np.nan, X)
    )


def make_sorted_dataset(row_count: int, column_count: int) -> Dataset:
    """Rows in order of class, and within a class in order of the first column."""
    data = make_dense_dataset(row_count, column_count)
    order = np.lexsort((data.X[:, 0], data.y))
    return replace(data, X=data.X[order], y=data.y[order])


def make_frame_dataset(row_count: int, column_count: int, category_count: int = 0) -> Dataset:
    """A pandas frame. If ``category_count`` > 0, every second column is categorical, with shuffled codes."""
    import pandas as pd

    names = [f"level {i}" for i in range(category_count)]
    permutation = np.random.default_rng(4).permutation(category_count)

    def convert_to_frame(X: np.ndarray) -> Any:
        table = {f"x{j}": column for j, column in enumerate(X.T)}
        for name in list(table)[::2] if category_count else []:
            codes = np.clip((table[name] + 3) / 6 * category_count, 0, category_count - 1).astype(int)
            table[name] = pd.Categorical.from_codes(permutation[codes], names)
        return pd.DataFrame(table)

    return make_dense_dataset(row_count, column_count).transform_features(convert_to_frame)


def make_sparse_dataset(row_count: int, column_count: int, density: float = 0.01) -> Dataset:
    """A CSR matrix that resembles term frequencies: a few columns are common, and most are rare."""
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(5)
    total = _count_total_rows(row_count)
    nonzero_count = max(int(total * column_count * density), 3 * total)
    row_indices = rng.integers(total, size=nonzero_count)
    column_indices = (column_count * rng.random(nonzero_count) ** 2).astype(int)
    values = rng.lognormal(size=nonzero_count).astype(np.float32)
    X = csr_matrix((values, (row_indices, column_indices)), shape=(total, column_count))
    coefficients = rng.standard_normal(column_count) * (np.arange(column_count) < 300)
    score = X @ coefficients + 0.3 * rng.standard_normal(total)
    return _split_train_test(X, (score > np.median(score)).astype(np.int64), row_count, 2)


def _count_total_rows(row_count: int) -> int:
    return row_count + min(max(row_count // 2, 1_000), MAX_TEST_ROW_COUNT)


def _split_train_test(X: Any, y: np.ndarray, row_count: int, class_count: int) -> Dataset:
    return Dataset(X[:row_count], y[:row_count], X[row_count:], y[row_count:], class_count)
