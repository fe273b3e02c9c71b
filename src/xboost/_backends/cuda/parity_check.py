"""Compare a backend with the array API reference, on small random inputs that reach every method."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.cuda.backend import CudaBackend
from xboost._backends.cuda.launcher import KernelVariant, Launcher
from xboost._backends.protocols import (
    BackendProtocol,
    BinTable,
    DatasetProtocol,
    HistogramLayout,
    RowState,
    SplitCriterion,
    SplitInfo,
)
from xboost._core.arrays import HOST, to_host
from xboost._core.trees import LEAF, Trees, concat_ranges

type Results = Iterator[tuple[str, Any]]

_QUANTILES = np.arange(1, 5) / 5 - 1e-9

#: This many features make a full group, as most tables do.
_FULL_GROUP = 17


def _compute_gain(left0: Any, left1: Any, right0: Any, right1: Any, smoothing: float) -> Any:
    """Uses every operation that a gain may."""
    scale = (abs(left1) + smoothing) * (abs(right1) + smoothing)
    return abs(left0 * right1 - right0 * left1) / scale**0.5


def _compute_signed_gain(left0: Any, left1: Any, right0: Any, right1: Any, smoothing: float) -> Any:
    return abs((left1 - left0) - (right1 - right0))


@dataclass(frozen=True)
class ParityCase:
    """The sizes of a comparison. Feature 0 is categorical, and feature 1 has missing values."""

    model_count: int = 2
    output_count: int = 2
    row_count: int = 300
    feature_count: int = 3
    value_count: int = 12  #: the maximum number of distinct values in a feature
    shares_rows: bool = False  #: whether the models have the same rows and weights
    #: If not, a row has one statistic that is positive and one that is 0, as a weight update expects.
    has_negative_stats: bool = True
    criterion: SplitCriterion = SplitCriterion(_compute_gain, 1e-3, 1e-10)  # noqa: RUF009
    dtype: str = "float64"

    def iterate_results(self, backend: BackendProtocol) -> Results:
        """The name and the result of each call."""
        rng, to_device, row_count = np.random.default_rng(0), backend.device_context.to_device, self.row_count
        shape = 1 if self.shares_rows else self.model_count, row_count
        X = rng.integers(self.value_count, size=(*shape, self.feature_count)).astype(self.dtype)
        X[..., 0] %= 5
        X[:, ::7, 1] = np.nan
        weight, device_X = rng.integers(4, size=shape) / 4, to_device(X)
        exact_bins = backend.find_bins(device_X, to_device(weight), row_count, np.zeros(0))
        yield from _describe_bins("exact bins", exact_bins)
        yield from _describe_bins("quantile bins", backend.find_bins(device_X, None, 5, _QUANTILES))
        yield "argsort", backend.argsort(to_device(np.nan_to_num(X[..., 1]).astype(np.float64)))
        bins = ArrayApiBackend(HOST).find_bins(X, weight, row_count, np.zeros(0))
        bin_indices = backend.map_to_bins(device_X, bins, np.arange(self.feature_count) == 0)
        yield "map_to_bins", bin_indices

        stats = rng.uniform(0.5, 1, (self.model_count, self.output_count, row_count, 2))
        mask = rng.random(stats.shape[:3]) < 0.3
        signs = [1 - 2 * mask, np.ones_like(mask)] if self.has_negative_stats else [mask, ~mask]
        stats *= np.stack(signs, axis=-1) * weight[:, None, :, None] / row_count
        sides = np.array([0, 2] + [1] * (self.feature_count - 2))
        layout = HistogramLayout.from_bin_counts(bins.bin_counts.max(axis=0), sides)
        state = RowState(to_device(np.zeros(shape)), to_device(weight), stats=to_device(stats))
        yield from self._iterate_dataset_results(backend.create_dataset(bin_indices, layout, state))

        prediction = to_device(X[0]), _make_trees(rng, self.output_count), np.array([0, 2, 2, 3])
        yield "sum_trees", backend.sum_trees(*prediction)
        yield "sum_trees by row range", backend.sum_trees(*prediction, np.array([0, 5, 9, row_count]))

    def _iterate_dataset_results(self, dataset: DatasetProtocol) -> Results:
        rng, to_device = np.random.default_rng(1), dataset.backend.device_context.to_device

        def repeat(*entries: object) -> Any:
            return to_device(np.array([entries] * self.model_count))

        def draw_factors(node_count: int) -> Any:
            return to_device(rng.uniform(0.5, 2, (self.model_count, node_count, self.output_count, 2)))

        yield "root counts", dataset.build_root_histogram(True)
        yield "build_root_histogram", (root := dataset.build_root_histogram())
        yield from _describe_split("find_root_split", split := dataset.find_root_split(self.criterion))
        yield "route_rows from the root", dataset.route_rows(0, repeat(1), split, 1, 2)
        yield "node counts", dataset.build_node_histograms(1, repeat(1, 0), 2, True)
        yield "build_node_histograms", dataset.build_node_histograms(1, repeat(-1, 0), 1)
        siblings = dataset.build_sibling_histograms(root, repeat(0), 1, repeat(2, 1), False)
        yield "build_sibling_histograms", siblings
        level = dataset.backend.find_best_split(siblings, dataset.layout, self.criterion)
        yield from _describe_split("find_best_split", level)
        subset = to_device(rng.random((self.model_count, 2, 6)) < 0.5)
        level = level._replace(split_indices=repeat((0, -1, 0), (1, self.value_count // 2, 1)), subset=subset)
        yield "route_rows", dataset.route_rows(1, repeat(3, 5), level, 3, 4)
        yield "route_rows of one node", dataset.route_rows(4, repeat(-1, 7), level, 7, 2)
        yield "sum_by_node", dataset.sum_by_node(9)
        if not self.has_negative_stats:
            dataset.update_weights(draw_factors(9))
            yield "update_weights", dataset.build_root_histogram()
        dataset.split_rows(split)
        yield "split_rows", dataset.state.node
        if not self.has_negative_stats:
            for stump in split, split._replace(split_indices=repeat((0, -1, 0)), subset=subset[:, :1, :]):
                dataset.update_stump_weights(stump, draw_factors(2))
                yield "total_weight", dataset.total_weight
                yield "update_stump_weights", dataset.build_root_histogram()
        yield "statistics", dataset.map(lambda state: state.stats)


def _describe_bins(name: str, bins: BinTable) -> Results:
    yield f"{name}.count", bins.bin_counts
    yield f"{name}.missing", bins.missing_weight
    yield f"{name}.table", to_host(bins.table)[concat_ranges(bins.offsets.ravel(), bins.bin_counts.ravel())]


def _describe_split(name: str, split: SplitInfo) -> Results:
    return ((f"{name}.{field}", value) for field, value in zip(split._fields[:3], split))


def _make_trees(rng: np.random.Generator, output_count: int) -> Trees:
    """A tree with a split on categories below a numeric one, a single leaf, and a stump."""
    feature = np.array([1, 0, LEAF, LEAF, LEAF, LEAF, 1, LEAF, LEAF], np.int32)
    return replace(
        Trees.from_leaf_values(rng.normal(size=(9, output_count)) * (feature == LEAF)[:, None]),
        roots=np.array([0, 5, 6, 9]),
        weight=np.ones(3),
        error=np.zeros(3),
        feature=feature,
        threshold=np.array([6, np.nan, 0, 0, 0, 0, 3.5, 0, 0]),
        missing_left=np.arange(9) == 0,
        left=np.array([1, 3, 0, 0, 0, 0, 1, 0, 0], np.int32),
        category_start=np.array([0, 0] + [2] * 8, np.int32),
        categories=np.array([1, 3], np.int32),
    )


#: Together these launch the kernels of the most common fits, with the same argument types.
_CASES = (
    ParityCase(feature_count=_FULL_GROUP),
    ParityCase(feature_count=_FULL_GROUP, row_count=150, output_count=1),
    ParityCase(
        feature_count=_FULL_GROUP,
        shares_rows=True,
        has_negative_stats=False,
        criterion=SplitCriterion(_compute_signed_gain, 0.0, 1e-10, is_signed=True),
        dtype="float32",
    ),
)


def compare_with_reference(backend: BackendProtocol, cases: Sequence[ParityCase]) -> None:
    """Raise at the first result that differs from the array API backend's on the host."""
    for case in cases:
        _compare_results(case.iterate_results(backend), case.iterate_results(ArrayApiBackend(HOST)))


def list_variants(launcher: Launcher, cases: Sequence[ParityCase] = _CASES) -> list[KernelVariant]:
    """The variants that `cases` launch on the device of `launcher`, found without running them."""
    dry_run = Launcher(HOST, launcher.multiprocessor_count, launcher.max_shared_bytes)
    dry_run.long_column_size = ParityCase.row_count
    for case in cases:
        deque(case.iterate_results(CudaBackend(dry_run)), 0)
    return list(dry_run.variants)


def check_kernels(launcher: Launcher) -> None:
    """Compile the kernels together, and compare them with the reference. This changes `launcher`."""
    launcher.long_column_size = ParityCase.row_count
    launcher.precompile(list_variants(launcher))
    compare_with_reference(CudaBackend(launcher), _CASES)


def check_replay(launcher: Launcher) -> None:
    """Raise unless replays of a round of kernels and array calls give the reference's result."""
    _compare_results(_replay_rounds(CudaBackend(launcher)), _replay_rounds(ArrayApiBackend(HOST)))


def _replay_rounds(backend: BackendProtocol) -> Results:
    rng, to_device = np.random.default_rng(2), backend.device_context.to_device
    state = RowState(
        to_device(np.zeros((1, 40))), to_device(np.ones((1, 40))), stats=to_device(rng.random((2, 1, 40, 2)))
    )
    bin_indices = to_device(rng.integers(6, size=(1, _FULL_GROUP, 40), dtype=np.uint8))
    layout = HistogramLayout.from_bin_counts(np.full(_FULL_GROUP, 5), np.full(_FULL_GROUP, 2))
    dataset, factor_sum = (
        backend.create_dataset(bin_indices, layout, state),
        to_device(np.zeros((2, 2, 1, 2))),
    )

    def fit_round() -> None:
        split = dataset.find_root_split(ParityCase.criterion)
        factors = 1 / (split.child_sums[:, 0, ...] + 0.1)
        dataset.update_stump_weights(split, factors)
        factor_sum[...] = factor_sum + factors

    fit_round()
    replay = backend.capture(fit_round)
    for _ in range(3):
        replay()
    yield "replayed factors", factor_sum
    yield "replayed statistics", state.stats


def _compare_results(results: Results, expected_results: Results) -> None:
    for (name, actual), (_, expected) in zip(results, expected_results):
        actual = to_host(actual)
        if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=1e-11, atol=1e-12):
            raise ArithmeticError(f"{name} differs from the array API reference")
