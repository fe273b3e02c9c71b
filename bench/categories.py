"""Test log loss and fit time with one categorical column of 50 to 50,000 categories."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from .boosters import CATBOOST, LIGHTGBM, XGBOOST
from .libraries import LEARNING_RATE, XBOOST
from .problem import Dataset, ModelConfig
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, time_jobs

#: (categories, training rows per category, standard deviation of their effect on the log-odds)
SHAPES = [
    *(
        (category_count, rows_per_category, 1.5)
        for category_count in (50, 500, 5_000)
        for rows_per_category in (2, 20, 200)
    ),
    (50_000, 2, 1.5),
    (50_000, 20, 1.5),
    (5_000, 2, 0.0),
    (500, 20, 0.0),
]
SLOPES = np.array([1.0, -0.7, 0.5, 0.0])
TEST_ROW_COUNT, ROUND_COUNT = 20_000, 100


def list_cases(settings: Settings) -> Iterator[Case]:
    for category_count, rows_per_category, effect_std in SHAPES[:2] if settings.quick else SHAPES:
        name = f"{category_count:,} categories x {rows_per_category} rows" + (
            "" if effect_std else ", no effect"
        )
        yield make_case(name, _measure_row, settings, category_count, rows_per_category, effect_std)


def _make_data(category_count: int, rows_per_category: int, effect_std: float) -> Dataset:
    """A logistic model with a normal effect for each category, and four numeric columns."""
    import pandas as pd

    rng, row_count = np.random.default_rng(0), category_count * rows_per_category
    codes = np.append(
        rng.permutation(row_count) % category_count,
        rng.integers(category_count, size=TEST_ROW_COUNT),
    )
    numeric_features = rng.normal(size=(len(codes), len(SLOPES))).astype(np.float32)
    log_odds = effect_std * rng.normal(size=category_count)[codes] + numeric_features @ SLOPES
    y = (rng.random(len(codes)) < expit(log_odds)).astype(np.int64)
    X = pd.DataFrame(numeric_features).add_prefix("x")
    X["category"] = pd.Categorical.from_codes(codes, [f"level {code}" for code in range(category_count)])
    return Dataset(X[:row_count], y[:row_count], X[row_count:], y[row_count:])


def _measure_row(settings: Settings, name: str, *shape: Any) -> ResultRow:
    from sklearn.metrics import log_loss

    data, config = (
        _make_data(*shape),
        ModelConfig(round_count=settings.limit_rounds(ROUND_COUNT), thread_count=settings.thread_count),
    )
    logit_config = replace(config, xboost_params={"algorithm": "logit", "learning_rate": LEARNING_RATE})
    fits = {"discrete": (XBOOST, config), "logit": (XBOOST, logit_config)}
    fits |= {library.name: (library, config) for library in (LIGHTGBM, XGBOOST, CATBOOST)}

    def describe_loss(library: Any, model: Any) -> str:
        probabilities = library.predict_scores(model, data.X_test, settings.thread_count, probabilities=True)
        return f"{log_loss(data.y_test, probabilities.astype(np.float64)):.3f}"

    jobs = {
        column: Job(partial(library.fit, data, params), describe=partial(describe_loss, library))
        for column, (library, params) in fits.items()
    }
    return ResultRow(
        {column: f"{timing.note}, {timing}" for column, timing in time_jobs(settings, jobs).items()}
    )
