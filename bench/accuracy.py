"""Test error in percent, with one-hot categories, on the standard split or on five stratified folds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from . import synthetic, tables
from .boosters import XGBOOST
from .cache import get_baseline_result
from .libraries import ADABOOST, RUSBOOST, XBOOST, Library
from .problem import Dataset, ModelConfig, compute_error_percent
from .suite import Case, ResultRow, Settings, make_case
from .tables import Table

ALGORITHMS = {
    "discrete": {},
    "real": {"algorithm": "real"},
    "gentle": {"algorithm": "gentle"},
    "logit, rate 0.5": {"algorithm": "logit", "learning_rate": 0.5},
    "samme": {"algorithm": "samme"},
}
# The error of each algorithm's reference implementation with 200 stumps; samme's is scikit-learn's.
EXPECTED_ERRORS = {
    "sonar": (14.9, 20.7, 17.3, 17.8, 16.8),
    "ionosphere": (10.0, 7.7, 9.1, 8.5, 9.1),
    "breast_w": (4.3, 5.2, 4.7, 4.7, 5.0),
    "spambase": (5.5, 5.8, 5.3, 4.9, 6.1),
    "adult": (13.8, 13.2, 13.4, 13.2, 14.3),
    "glass": (24.8, 26.2, 26.2, 23.4, 42.5),
    "vehicle": (24.5, 23.4, 22.7, 23.6, 38.3),
    "letter": (27.0, 17.1, 17.6, 17.2, 49.3),
    "shuttle": (0.0, 0.0, 0.0, 0.0, 3.4),
}
RAW_FRAMES = ("adult", "german", "penguins", "penguins_raw")


def list_cases(settings: Settings) -> Iterator[Case]:
    dataset_names = tables.find_files(settings)
    reference_names = [dataset_name for dataset_name in EXPECTED_ERRORS if dataset_name in dataset_names]
    for dataset_name in reference_names:
        yield make_case(dataset_name, _measure_stumps, settings)
    if reference_names:
        yield make_case(
            f"mean of {len(reference_names)} sets", _measure_mean_error, settings, reference_names
        )
    yield make_case("Hastie 10.2, 400 rounds", _measure_hastie, settings)
    yield make_case("regressor's R2, diabetes", _measure_regressor, settings, "diabetes")
    yield make_case("early stopping, log loss with 20% of labels flipped", _measure_early_stopping, settings)
    other_cases = [
        ("regressor's R2, concrete", _measure_regressor, "concrete"),
        ("letter, 200 trees of depth 15", _measure_deep_trees, "letter"),
        ("RUSBoost's balanced accuracy, shuttle", _measure_undersampling, "shuttle"),
        *((f"raw frame, {dataset_name}", _measure_raw_frame, dataset_name) for dataset_name in RAW_FRAMES),
    ]
    yield from (
        make_case(name, measure, settings, dataset_name)
        for name, measure, dataset_name in other_cases
        if dataset_name in dataset_names
    )


def _score_folds(
    settings: Settings,
    key: str,
    library: Library,
    table: Table,
    config: ModelConfig,
    metric: Callable[..., float],
) -> list[float]:
    """Return ``metric(y, predicted)`` for each fold."""
    config = replace(
        config, round_count=settings.limit_rounds(config.round_count), thread_count=settings.thread_count
    )

    def compute_scores() -> list[float]:
        folds = map(library.prepare_data, [table.split()] if settings.quick else table.iterate_folds())
        return [metric(data.y_test, library.predict(library.fit(data, config), data)) for data in folds]

    if library is XBOOST:
        return compute_scores()
    return get_baseline_result(settings, f"{key}, {library.name}", compute_scores)[0]


def _compute_errors(
    settings: Settings, name: str, table: Table, round_count: int = 200
) -> dict[str, list[float]]:
    def score_library(library: Library, **xboost_params: Any) -> list[float]:
        config = ModelConfig(round_count, xboost_params=xboost_params)
        return _score_folds(settings, f"error: {name}", library, table, config, compute_error_percent)

    baselines = {baseline.name: score_library(baseline) for baseline in (ADABOOST, XGBOOST)}
    errors = {algorithm: score_library(XBOOST, **params) for algorithm, params in ALGORITHMS.items()}
    return errors | baselines


@cache
def _compute_dataset_errors(settings: Settings, dataset_name: str) -> dict[str, list[float]]:
    return _compute_errors(settings, dataset_name, tables.read_table(settings, dataset_name).encode_one_hot())


def _make_error_row(errors: dict[str, list[float]], targets: dict[str, bool]) -> ResultRow:
    return ResultRow({name: f"{np.mean(folds):.1f}" for name, folds in errors.items()}, targets=targets)


def _estimate_tolerance(errors: list[float]) -> float:
    """Return one percentage point, or the standard error of the mean over folds if that is larger."""
    return max(1.0, np.std(errors, ddof=1) / np.sqrt(len(errors)) if len(errors) > 1 else 0.0)


def _measure_stumps(settings: Settings, dataset_name: str) -> ResultRow:
    errors = _compute_dataset_errors(settings, dataset_name)
    regressions = [
        f"{name} should be {expected}"
        for name, expected in zip(ALGORITHMS, EXPECTED_ERRORS[dataset_name])
        if np.mean(errors[name]) > expected + _estimate_tolerance(errors[name])
    ]
    return replace(
        _make_error_row(errors, {"expected errors": not regressions}),
        notes=[] if settings.quick else regressions,
    )


def _measure_mean_error(settings: Settings, name: str, dataset_names: list[str]) -> ResultRow:
    dataset_errors = [_compute_dataset_errors(settings, dataset_name) for dataset_name in dataset_names]
    errors = {column: [np.mean(errors[column]) for errors in dataset_errors] for column in dataset_errors[0]}
    best_error = min(np.mean(errors[algorithm]) for algorithm in ALGORITHMS)
    return _make_error_row(
        errors, {"best no higher than XGBoost": best_error <= np.mean(errors[XGBOOST.name])}
    )


def _measure_hastie(settings: Settings, name: str) -> ResultRow:
    from sklearn.datasets import make_hastie_10_2

    X, y = make_hastie_10_2(12_000, random_state=1)
    errors = _compute_errors(
        settings, name, Table(X, (y > 0).astype(int), 2, train_row_count=2_000), round_count=400
    )
    return _make_error_row(
        errors, {f"{name} at most 6.3": errors[name][0] <= 6.3 for name in ("real", "gentle")}
    )


def _make_comparison_row(xboost_result: str, baseline_result: str, target: str, is_met: bool) -> ResultRow:
    return ResultRow({"xboost": xboost_result, "baseline": baseline_result}, targets={target: is_met})


def _measure_regressor(settings: Settings, name: str, dataset_name: str) -> ResultRow:
    from sklearn.datasets import load_diabetes
    from sklearn.metrics import r2_score

    if dataset_name == "diabetes":
        table = Table(*load_diabetes(return_X_y=True), 0)
    else:
        table = tables.read_table(settings, dataset_name).encode_one_hot()
    baseline_result, xboost_result = (
        np.mean(_score_folds(settings, name, library, table, ModelConfig(50, max_depth=3), r2_score))
        for library in (ADABOOST, XBOOST)
    )
    return _make_comparison_row(
        f"{xboost_result:.3f}",
        f"{ADABOOST.name} {baseline_result:.3f}",
        "within 0.03",
        xboost_result >= baseline_result - 0.03,
    )


def _measure_undersampling(settings: Settings, name: str, dataset_name: str) -> ResultRow:
    from sklearn.metrics import balanced_accuracy_score

    # At depths up to 3, imbalanced-learn's first tree on shuttle is worse than chance, and it raises.
    # One test row of a rare class changes the score by 0.036, so the result is averaged over seeds.
    table = tables.read_table(settings, dataset_name).encode_one_hot()
    configs = [
        ModelConfig(50, max_depth=6, undersample=True, seed=seed)
        for seed in range(2 if settings.quick else 20)
    ]

    def score_seed(library: Library, config: ModelConfig) -> list[float]:
        key = f"{name} {config.seed}"
        return _score_folds(settings, key, library, table, config, balanced_accuracy_score)

    baseline_result = np.array([score_seed(RUSBOOST, config) for config in configs])
    xboost_result = np.array([score_seed(XBOOST, config) for config in configs])
    summary = [
        f"{scores.mean():.3f} ({scores.min():.3f} to {scores.max():.3f})"
        for scores in (xboost_result, baseline_result)
    ]
    return _make_comparison_row(
        summary[0],
        f"{RUSBOOST.name} {summary[1]}",
        "no worse",
        xboost_result.mean() >= baseline_result.mean(),
    )


def _measure_deep_trees(settings: Settings, name: str, dataset_name: str) -> ResultRow:
    table = tables.read_table(settings, dataset_name).encode_one_hot()
    configs = {
        algorithm: ModelConfig(max_depth=15, xboost_params=ALGORITHMS[algorithm])
        for algorithm in ("discrete", "samme")
    }
    errors = {
        algorithm: np.mean(_score_folds(settings, name, XBOOST, table, config, compute_error_percent))
        for algorithm, config in configs.items()
    }
    summary = ", ".join(f"{algorithm} {error:.1f}" for algorithm, error in errors.items())
    return _make_comparison_row(summary, "", "best at most 3.5", min(errors.values()) <= 3.5)


def _measure_raw_frame(settings: Settings, name: str, dataset_name: str) -> ResultRow:
    table = tables.read_table(settings, dataset_name)
    raw_errors, one_hot_errors = (
        _score_folds(settings, name, XBOOST, variant, ModelConfig(), compute_error_percent)
        for variant in (table, table.encode_one_hot())
    )
    is_met = np.mean(raw_errors) <= np.mean(one_hot_errors) + _estimate_tolerance(one_hot_errors)
    return _make_comparison_row(
        f"{np.mean(raw_errors):.1f}", f"one-hot {np.mean(one_hot_errors):.1f}", "within noise", is_met
    )


def _measure_early_stopping(settings: Settings, name: str) -> ResultRow:
    from sklearn.metrics import log_loss

    data, rng = synthetic.make_dense_dataset(*settings.limit_shape(2_000, 20)), np.random.default_rng(0)
    y, y_test = (labels ^ (rng.random(len(labels)) < 0.2) for labels in (data.y, data.y_test))
    config = ModelConfig(settings.limit_rounds(2_000), settings.thread_count)
    stopped_model, full_model = (
        XBOOST.fit(
            Dataset(data.X, y),
            replace(config, xboost_params={"early_stopping": early_stopping, "random_state": 0}),
        )
        for early_stopping in (True, False)
    )
    stopped_loss, full_loss = (
        log_loss(y_test, model.predict_proba(data.X_test)) for model in (stopped_model, full_model)
    )
    xboost_result = f"{stopped_loss:.3f} at round {stopped_model.n_estimators_}"
    return _make_comparison_row(
        xboost_result,
        f"{full_loss:.3f} at round {full_model.n_estimators_:,}",
        "lower",
        stopped_loss < full_loss,
    )
