"""Methods of a fitted model of 200 rounds: prediction, staged prediction, SHAP, saving and export."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import expit, log_expit

from . import synthetic
from .boosters import BOOSTERS, CATBOOST, LIGHTGBM, XGBOOST
from .libraries import XBOOST, Library
from .problem import Dataset, ModelConfig, convert_to_labels
from .suite import Case, ResultRow, Settings, make_case
from .timing import Job, compare_speed

ROW_COUNT, COLUMN_COUNT = 50_000, 20
MODELS = {
    "stumps": (synthetic.make_dense_dataset, 1),
    "depth 3": (synthetic.make_dense_dataset, 3),
    "6 classes": (partial(synthetic.make_dense_dataset, class_count=6), 1),
    "regression": (partial(synthetic.make_dense_dataset, class_count=0), 3),
    "frame": (partial(synthetic.make_frame_dataset, category_count=30), 1),
}
# How a baseline computes each method's result from its raw scores and the labels.
SCORE_CONVERTERS = {
    "predict_proba": lambda scores, y: expit(scores),
    "predict": lambda scores, y: convert_to_labels(scores),
    "decision_function": lambda scores, y: scores,
    "score": lambda scores, y: np.mean(convert_to_labels(scores) == y),
    "predict_log_proba": lambda scores, y: log_expit(scores),
    "margins": lambda scores, y: scores * (2 * y - 1),
    "sample_weights": lambda scores, y: np.exp(scores * (1 - 2 * y)),
}
METHODS_WITH_LABELS = ("score", "margins", "sample_weights")
METHODS = ("predict_proba", "predict", "decision_function", "predict_log_proba", "score", "margins")
STAGED_METHODS = ("predict_proba", "predict", "decision_function", "score", "sample_weights")


def list_cases(settings: Settings) -> Iterator[Case]:
    for name, measure, *args in _list_measurements():
        yield make_case(name, measure, settings, *args)


def _list_measurements() -> Iterator[tuple[Any, ...]]:
    """Yield the name, the measuring function and the extra arguments of each case."""
    calls = [("stumps", method) for method in METHODS]
    calls += [(name, "predict" if name == "regression" else "predict_proba") for name in list(MODELS)[1:]]
    for name, method in calls:
        target = 3 if (name, method) == ("stumps", "predict_proba") else 1
        yield f"{method}, {name}, {ROW_COUNT:,} rows", _measure_method, name, method, ROW_COUNT, target
        yield f"{method}, {name}, one row", _measure_method, name, method, 1, 1
    yield "predict_proba, one dict", _measure_dict_input
    for name, method in [*(("stumps", method) for method in STAGED_METHODS), ("regression", "predict")]:
        for row_count in (500, ROW_COUNT):
            yield f"staged_{method}, {name}, {row_count:,} rows", _measure_staged, name, method, row_count
    for name, target in (("stumps", 10), ("depth 3", 1)):
        yield f"shap_values, {name}, {ROW_COUNT:,} rows", _measure_shap, name, ROW_COUNT, target
        yield f"shap_values, {name}, one row", _measure_shap, name, 1, 1
        yield f"shap_values, {name}, 1,000 rows, background of 100", _measure_shap_background, name
        yield f"save, {name}", _measure_file_operation, name, _make_save_job, BOOSTERS
        yield f"load, {name}", _measure_file_operation, name, _make_load_job, BOOSTERS
        yield f"to_onnx, {name}", _measure_file_operation, name, _make_onnx_job, [CATBOOST]
    for method in ("shape_functions", "to_text"):
        yield f"{method}, stumps", _measure_inspection, method


@cache
def _make_dataset(settings: Settings, model_name: str) -> Dataset:
    return MODELS[model_name][0](*settings.limit_shape(ROW_COUNT, COLUMN_COUNT))


@cache
def _fit_model(settings: Settings, model_name: str, library: Library) -> Any:
    config = ModelConfig(settings.limit_rounds(200), settings.thread_count, MODELS[model_name][1])
    return library.fit(library.prepare_data(_make_dataset(settings, model_name).head(10_000)), config)


def _bind_xboost_method(settings: Settings, model_name: str, method: str, data: Dataset) -> Callable[[], Any]:
    arguments = (data.X, data.y) if method.endswith(METHODS_WITH_LABELS) else (data.X,)
    return partial(getattr(_fit_model(settings, model_name, XBOOST), method), *arguments)


def _measure_method(
    settings: Settings, name: str, model_name: str, method: str, row_count: int, target: float
) -> ResultRow:
    data = _make_dataset(settings, model_name).head(row_count)
    convert_scores = SCORE_CONVERTERS[method if data.class_count else "decision_function"]

    def make_baseline_job(baseline: Library) -> Job:
        thread_count = settings.thread_count if row_count > 1 else 1
        scores = partial(
            baseline.predict_scores,
            _fit_model(settings, model_name, baseline),
            baseline.prepare_data(data).X,
            thread_count,
        )
        if method == "predict_proba":
            return Job(partial(scores, probabilities=True))
        return Job(lambda: convert_scores(scores(), data.y))

    return compare_speed(
        settings,
        name,
        lambda: Job(_bind_xboost_method(settings, model_name, method, data)),
        lambda: {baseline.name: make_baseline_job(baseline) for baseline in BOOSTERS},
        target,
    )


def _measure_dict_input(settings: Settings, name: str) -> ResultRow:
    frame = _make_dataset(settings, "frame").X[:1]
    fit_model = partial(_fit_model, settings, "frame")

    def make_baseline_jobs() -> dict[str, Job]:
        return {
            "LightGBM, one-row frame": Job(
                partial(LIGHTGBM.predict_scores, fit_model(LIGHTGBM), frame, 1, True)
            )
        }

    record = frame.to_dict("records")[0]
    return compare_speed(
        settings, name, lambda: Job(partial(fit_model(XBOOST).predict_proba, record)), make_baseline_jobs, 10
    )


def _measure_staged(settings: Settings, name: str, model_name: str, method: str, row_count: int) -> ResultRow:
    data = _make_dataset(settings, model_name).head(row_count)
    convert_scores = SCORE_CONVERTERS[method if data.class_count else "decision_function"]

    def make_baseline_job(baseline: Library) -> Job:
        model = _fit_model(settings, model_name, baseline)
        if not data.class_count and hasattr(model, "n_iter_"):
            return Job(lambda: deque(model.staged_predict(data.X), 0))
        stages = partial(baseline.iterate_staged_scores, model, data.X, settings.thread_count)
        return Job(lambda: deque((convert_scores(scores, data.y) for scores in stages()), 0))

    def make_xboost_job() -> Job:
        stages = _bind_xboost_method(settings, model_name, f"staged_{method}", data)
        return Job(lambda: deque(stages(), 0))

    return compare_speed(
        settings,
        name,
        make_xboost_job,
        lambda: {baseline.name: make_baseline_job(baseline) for baseline in BOOSTERS},
    )


def _measure_shap(settings: Settings, name: str, model_name: str, row_count: int, target: float) -> ResultRow:
    data = _make_dataset(settings, model_name).head(row_count)

    def make_baseline_jobs() -> dict[str, Job]:
        import xgboost

        model = _fit_model(settings, model_name, XGBOOST)
        return {XGBOOST.name: Job(lambda: model.predict(xgboost.DMatrix(data.X), pred_contribs=True))}

    return compare_speed(
        settings,
        name,
        lambda: Job(_bind_xboost_method(settings, model_name, "shap_values", data)),
        make_baseline_jobs,
        target,
    )


def _measure_shap_background(settings: Settings, name: str, model_name: str) -> ResultRow:
    data = _make_dataset(settings, model_name)
    explain = _bind_xboost_method(settings, model_name, "shap_values", data.head(1_000))
    return compare_speed(settings, name, lambda: Job(partial(explain, background=data.X_test[:100])))


def _measure_inspection(settings: Settings, name: str, method: str) -> ResultRow:
    return compare_speed(settings, name, lambda: Job(getattr(_fit_model(settings, "stumps", XBOOST), method)))


def _measure_file_operation(
    settings: Settings, name: str, model_name: str, make_job: Callable[..., Job], baselines: list[Library]
) -> ResultRow:
    with TemporaryDirectory() as output_directory:

        def make_library_job(library: Library) -> Job:
            return make_job(
                library, _fit_model(settings, model_name, library), Path(output_directory, library.name)
            )

        return compare_speed(
            settings,
            name,
            partial(make_library_job, XBOOST),
            lambda: {baseline.name: make_library_job(baseline) for baseline in baselines},
        )


def _make_save_job(library: Library, model: Any, path: Path) -> Job:
    return Job(partial(library.save, model, path), describe=lambda _: f"{path.stat().st_size:,} bytes")


def _make_load_job(library: Library, model: Any, path: Path) -> Job:
    library.save(model, path)
    return Job(partial(library.load, path))


def _make_onnx_job(library: Library, model: Any, path: Path) -> Job:
    if library is CATBOOST:
        return Job(partial(model.save_model, str(path), format="onnx"))
    import xboost

    return Job(lambda: path.write_bytes(xboost.to_onnx(model).SerializeToString()))
