"""Small seeded datasets, as NumPy arrays."""

import json
from pathlib import Path

import numpy as np

ALGORITHMS = ["discrete", "real", "gentle", "logit", "samme"]
XOR = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1, 0])


def load_textbook_problem():
    """The 200 textbook points, their labels of -1 and +1, and the record of 50 rounds on them."""
    record = json.loads((Path(__file__).parent / "data" / "textbook.json").read_text())
    return np.array(record["X"]), np.array(record["y"]), record


def make_column(*values):
    """A table of one feature."""
    return np.array(values, dtype=float)[:, None]


def make_regression(seed=0, rows=80, features=3, *, levels=None, missing=0.0):
    """A noisy target with an interaction. `levels` makes values tie; `missing` is the fraction of NaN."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    slopes = (-0.7) ** np.arange(features)
    y = X @ slopes + 0.5 * X[:, 0] * X[:, -1] + 0.7 * rng.normal(size=rows)
    if levels:
        X = np.clip(np.floor(X * levels / 3 + levels / 2), 0, levels - 1)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def make_classification(seed=0, rows=80, features=3, classes=2, *, levels=None, missing=0.0):
    """The regression target discretized into classes 0, 1, ... of unequal size."""
    X, target = make_regression(seed, rows, features, levels=levels, missing=missing)
    quantiles = (np.arange(1, classes) / classes) ** 1.2
    return X, np.searchsorted(np.quantile(target, quantiles), target)


def make_categorical_problem(seed=0, rows=120, count=6, classes=2):
    """Feature 0 holds category codes whose order is independent of the class; feature 1 is numeric."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(rows) % count)
    effect = rng.permutation(np.linspace(-1.5, 1.5, count))
    numeric_feature = rng.normal(size=rows)
    target = effect[codes] + 0.5 * numeric_feature + 0.7 * rng.normal(size=rows)
    y = np.searchsorted(np.quantile(target, np.arange(1, classes) / classes), target)
    return np.column_stack([codes, numeric_feature]), y


def make_noisy_labels(seed=0, rows=200, features=3, share=0.2):
    """A linear boundary with the fraction `share` of the labels flipped, which boosting overfits."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, ((X[:, 0] + 0.3 * X[:, 1] > 0) ^ (rng.random(rows) < share)).astype(np.int64)


def make_weights(seed=0, rows=80):
    """Positive weights, no two sums of which tie."""
    return np.random.default_rng([seed, 1]).uniform(0.2, 2.0, size=rows)


def append_unseen_rows(X, rows=60):
    """X and more rows from its range, which fall between training values and so distinguish thresholds."""
    low, high = np.nanmin(X, axis=0) - 0.5, np.nanmax(X, axis=0) + 0.5
    return np.vstack([X, np.random.default_rng(99).uniform(low, high, size=(rows, X.shape[1]))])
