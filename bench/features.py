"""Fit time for each algorithm, tree parameter and input type, on a small and a large dataset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import startup, synthetic, tables
from .boosters import BOOSTERS, LIGHTGBM, XGBOOST
from .libraries import ADABOOST, RUSBOOST
from .problem import Dataset, ModelConfig
from .suite import Case, ResultRow, Settings, make_case
from .training import BASELINES, compare_fits

SMALL_SHAPE, LARGE_SHAPE, REFERENCE_SHAPE = (1_000, 20), (50_000, 30), (100_000, 50)


@dataclass(frozen=True)
class Scenario:
    """A small and a large case of 100 rounds, or 200 with ``targets``, which apply to the large one."""

    make_dataset: Callable[[int, int], Dataset] = synthetic.make_dense_dataset
    config: ModelConfig = field(default_factory=ModelConfig)
    large_shape: tuple[int, int] = LARGE_SHAPE
    small_shape: tuple[int, int] = SMALL_SHAPE
    targets: dict[str, float] = field(default_factory=dict)
    baselines: tuple[Any, ...] = BOOSTERS
    baseline_key: str = ""  # scenarios with the same key share the baselines' measurements
    xboost_converter: Callable[[Any], Any] | None = None


def _make_algorithm_scenario(name: str, target: float) -> Scenario:
    config = ModelConfig(xboost_params={"algorithm": name})
    return Scenario(
        config=config, large_shape=REFERENCE_SHAPE, targets={"target": target}, baseline_key="stumps"
    )


def _make_multiclass_scenario(**xboost_params: Any) -> Scenario:
    make_dataset = partial(synthetic.make_dense_dataset, class_count=6)
    return Scenario(
        make_dataset,
        ModelConfig(xboost_params=xboost_params),
        large_shape=(20_000, 30),
        baseline_key="6 classes",
    )


def _make_transformed_scenario(transform: Callable[[np.ndarray], np.ndarray]) -> Scenario:
    return Scenario(lambda *shape: synthetic.make_dense_dataset(*shape).transform_features(transform))


def _make_categorical_scenario(
    category_count: int = 30, xboost_converter: Callable[[Any], Any] | None = None
) -> Scenario:
    make_dataset = partial(synthetic.make_frame_dataset, category_count=category_count)
    return Scenario(
        make_dataset, baseline_key=f"{category_count} categories", xboost_converter=xboost_converter
    )


def _convert_to_text(frame: Any) -> Any:
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "str"))


def _convert_to_arrow(frame: Any) -> Any:
    import pyarrow

    return pyarrow.Table.from_pandas(frame)


def _convert_to_polars(frame: Any) -> Any:
    import polars

    return polars.from_pandas(frame)


ALGORITHM_TARGETS = {"discrete": 6, "real": 4, "gentle": 4, "samme": 4, "logit": 2}
SCENARIOS = {
    **{name: _make_algorithm_scenario(name, target) for name, target in ALGORITHM_TARGETS.items()},
    "depth 2": Scenario(config=ModelConfig(max_depth=2)),
    "depth 3": Scenario(
        config=ModelConfig(max_depth=3), large_shape=REFERENCE_SHAPE, targets={"target": 2.5}
    ),
    "depth 6": Scenario(config=ModelConfig(max_depth=6)),
    "max_leaf_nodes 8": Scenario(config=ModelConfig(max_depth=6, max_leaf_nodes=8)),
    "min_samples_leaf 50": Scenario(config=ModelConfig(max_depth=3, min_samples_leaf=50)),
    "monotonic": Scenario(config=ModelConfig(monotonic_cst=[1, -1])),
    **{f"6 classes, {name}": _make_multiclass_scenario(algorithm=name) for name in ALGORITHM_TARGETS},
    "6 classes, depth 3": Scenario(
        partial(synthetic.make_dense_dataset, class_count=6),
        ModelConfig(max_depth=3),
        large_shape=(10_000, 20),
    ),
    "26 classes": Scenario(partial(synthetic.make_dense_dataset, class_count=26), large_shape=(10_000, 16)),
    "regression": Scenario(
        partial(synthetic.make_dense_dataset, class_count=0),
        ModelConfig(max_depth=3),
        large_shape=(100_000, 20),
        targets={"adaboost_target": 20},
        baselines=BASELINES,
    ),
    "RUSBoost": Scenario(
        partial(synthetic.make_dense_dataset, positive_fraction=0.05),
        ModelConfig(undersample=True),
        baselines=(RUSBOOST, LIGHTGBM),
    ),
    "weights": Scenario(synthetic.make_weighted_dataset),
    "pandas frame": Scenario(synthetic.make_frame_dataset),
    "30 categories": _make_categorical_scenario(),
    "200 categories": _make_categorical_scenario(200),
    "30 categories as text": _make_categorical_scenario(xboost_converter=_convert_to_text),
    "30 categories in Arrow": _make_categorical_scenario(xboost_converter=_convert_to_arrow),
    "30 categories in Polars": _make_categorical_scenario(xboost_converter=_convert_to_polars),
    "missing values": Scenario(synthetic.make_missing_dataset),
    "sparse at 1%": Scenario(
        synthetic.make_sparse_dataset, small_shape=(1_000, 500), large_shape=(50_000, 1_000)
    ),
    "exact search": Scenario(
        config=ModelConfig(exact=True), large_shape=(20_000, 20), baselines=(ADABOOST, XGBOOST)
    ),
    "early stopping": Scenario(config=ModelConfig(validate=True)),
    "tall": Scenario(small_shape=(5_000, 3), large_shape=(500_000, 4)),
    "wide": Scenario(small_shape=(100, 500), large_shape=(500, 4_000)),
    "rare class": Scenario(partial(synthetic.make_dense_dataset, positive_fraction=0.02)),
    "skewed": _make_transformed_scenario(lambda X: np.exp(3 * X)),
    "sorted": Scenario(synthetic.make_sorted_dataset),
    "few-valued": _make_transformed_scenario(np.round),
    "float64": _make_transformed_scenario(lambda X: X.astype(np.float64) * np.pi),
    "Fortran order": _make_transformed_scenario(np.asfortranarray),
}
OPTIONAL_MODULES = {_convert_to_arrow: ["pyarrow"], _convert_to_polars: ["pyarrow", "polars"]}


def list_cases(settings: Settings) -> Iterator[Case]:
    for name, scenario in SCENARIOS.items():
        if all(map(find_spec, OPTIONAL_MODULES.get(scenario.xboost_converter, []))):
            shapes = [scenario.small_shape, scenario.large_shape]
            for shape in shapes[1:] if settings.quick else shapes:
                title = f"{name}, {shape[0]:,} x {shape[1]:,}"
                yield make_case(title, _measure_scenario, settings, scenario, shape)
    yield make_case("sparse at 0.1%, 20,000 x 50,000", _measure_very_sparse, settings)
    if "adult" in tables.find_files(settings):
        yield make_case("adult, raw frame", _measure_raw_frame, settings, "adult")
    yield from startup.list_cases(settings)


def _measure_scenario(settings: Settings, name: str, scenario: Scenario, shape: tuple[int, int]) -> ResultRow:
    data = scenario.make_dataset(*settings.limit_shape(*shape))
    config = replace(scenario.config, round_count=200 if scenario.targets else 100)
    if config.monotonic_cst:
        config = replace(
            config, monotonic_cst=config.monotonic_cst + [0] * (data.X.shape[1] - len(config.monotonic_cst))
        )
    return compare_fits(
        settings,
        f"{scenario.baseline_key} {shape}" if scenario.baseline_key else name,
        data,
        config,
        baselines=scenario.baselines,
        xboost_data=scenario.xboost_converter and data.transform_features(scenario.xboost_converter),
        **(scenario.targets if shape == scenario.large_shape else {}),
    )


def _measure_very_sparse(settings: Settings, name: str) -> ResultRow:
    data = synthetic.make_sparse_dataset(*settings.limit_shape(20_000, 50_000), density=0.001)
    return compare_fits(settings, name, data, ModelConfig(), baselines=(LIGHTGBM, XGBOOST), max_bytes=1e9)


def _measure_raw_frame(settings: Settings, name: str, dataset_name: str) -> ResultRow:
    """xboost gets the text columns unconverted; the baselines get category dtypes."""
    table = tables.read_table(settings, dataset_name)
    return compare_fits(
        settings,
        name,
        table.convert_to_categories().split(),
        ModelConfig(),
        target=3,
        xboost_data=table.split(),
    )
