"""Every tuned kernel gives the array API reference's result."""

import numpy as np
import pytest

from tests.backends.emulation import Emulator
from xboost._backends.array_api.backend import ArrayApiBackend
from xboost._backends.cuda.backend import CudaBackend
from xboost._backends.cuda.device import create_launcher
from xboost._backends.cuda.launcher import Launcher
from xboost._backends.cuda.parity_check import ParityCase, compare_with_reference
from xboost._backends.protocols import HistogramLayout, RowState, SplitCriterion, SplitInfo
from xboost._boosting.algorithms import gains
from xboost._core.arrays import HOST, DeviceContext, to_host
from xboost._core.constants import MIN_WEIGHT
from xboost._core.trees import concat_ranges


def make_criterion(gain):
    return SplitCriterion(gain, 1e-4, 1e-10)


CASES = {
    "separate rows": ParityCase(row_count=70),
    "shared rows": ParityCase(
        row_count=70,
        model_count=3,
        shares_rows=True,
        has_negative_stats=False,
        criterion=make_criterion(gains.compute_gini_gain),
    ),
    "one output": ParityCase(
        row_count=70,
        output_count=1,
        feature_count=9,
        has_negative_stats=False,
        criterion=make_criterion(gains.compute_edge),
    ),
    "many outputs": ParityCase(
        row_count=70,
        model_count=1,
        output_count=5,
        has_negative_stats=False,
        criterion=make_criterion(gains.compute_normalizer_gain),
    ),
    "16-bit bin indices": ParityCase(
        row_count=900,
        model_count=1,
        output_count=1,
        value_count=400,
        criterion=make_criterion(gains.compute_squared_error_gain),
    ),
    "bins beyond shared memory": ParityCase(
        row_count=1000, model_count=1, output_count=1, feature_count=2, value_count=10**5
    ),
    "signed gain": ParityCase(
        row_count=300,
        feature_count=17,
        has_negative_stats=False,
        criterion=SplitCriterion(gains.compute_edge, 0.0, 1e-10, is_signed=True),
    ),
    "several blocks of rows": ParityCase(
        row_count=6200, model_count=1, output_count=1, feature_count=2, has_negative_stats=False
    ),
}
LARGE_CASE = ParityCase(
    row_count=70_000,
    feature_count=11,
    value_count=250,
    has_negative_stats=False,
    criterion=make_criterion(gains.compute_gini_gain),
)


@pytest.fixture(params=["tuned", pytest.param("emulated", marks=pytest.mark.numpy_only)])
def tested_backend(request, backend):
    """The tuned backend for the backend's arrays, with no fallback, or the emulated CUDA ones."""
    if request.param == "emulated":
        return CudaBackend(Emulator())
    device_context = DeviceContext.from_array(backend.to_device(np.zeros(1)))
    if backend.name == "numpy":
        from xboost._backends.cpu.backend import CpuBackend

        return CpuBackend(device_context, 1)
    return (
        CudaBackend(create_launcher(device_context))
        if backend.name == "cupy"
        else ArrayApiBackend(device_context)
    )


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_method_matches_the_reference(tested_backend, case):
    compare_with_reference(tested_backend, (case,))


@pytest.mark.parametrize("tested_backend", ["tuned"], indirect=True)
def test_every_method_matches_on_many_rows(tested_backend):
    compare_with_reference(tested_backend, (LARGE_CASE,))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "bool"])
@pytest.mark.parametrize("weighted", [False, True])
def test_bins_and_codes_match_for_any_type_and_strides(tested_backend, dtype, weighted):
    rng, to_device = np.random.default_rng(0), tested_backend.device_context.to_device
    wide = (rng.random((1, 80, 6)) * [1, 1, 9, 9, 200, 200]).astype(dtype)
    weight = rng.integers(3, size=(2, 40)) / 2 if weighted else None
    X, quantiles, is_categorical = (
        wide[:, ::2, ::2],
        np.arange(1, 6) / 6 - 1e-9,
        np.array([False, True, False]),
    )
    strided = to_device(wide)[:, ::2, ::2]
    expected = ArrayApiBackend(HOST).find_bins(X, weight, 10, quantiles)
    actual = tested_backend.find_bins(strided, to_device(weight) if weighted else None, 10, quantiles)
    np.testing.assert_array_equal(actual.bin_counts, expected.bin_counts)
    tables = [
        to_host(bins.table)[concat_ranges(bins.offsets.ravel(), bins.bin_counts.ravel())]
        for bins in (actual, expected)
    ]
    np.testing.assert_array_equal(*tables)
    np.testing.assert_array_equal(
        to_host(tested_backend.map_to_bins(strided, actual, is_categorical)),
        ArrayApiBackend(HOST).map_to_bins(X, expected, is_categorical),
    )


def make_four_bin_dataset(tested_backend, stats):
    """Rows of one feature, whose bins are 1, 2, 3, 4, 1, ..., and the split after bin 2."""
    to_device, count = tested_backend.device_context.to_device, len(stats)
    bin_indices = (np.arange(count) % 4 + 1).astype(np.uint8)[None, None]
    state = RowState(None, to_device(np.ones((1, count))), stats=to_device(stats[None, None].copy()))
    dataset = tested_backend.create_dataset(
        to_device(bin_indices), HistogramLayout.from_bin_counts(np.array([4]), np.array([1])), state
    )
    return dataset, SplitInfo(None, to_device(np.array([[[0, 2, 0]]])), None)


def test_node_sums_keep_light_nodes_and_exact_zeros(tested_backend):
    dataset, split = make_four_bin_dataset(
        tested_backend, np.tile([[1.0, 0], [1, 0], [0, 1e-200], [0, 3e-200]], (25, 1))
    )
    dataset.route_rows(0, tested_backend.device_context.to_device(np.array([[1]])), split, 1, 2)
    np.testing.assert_allclose(
        to_host(dataset.sum_by_node(3))[0, :, 0], [[0, 0], [50, 0], [0, 1e-198]], 1e-14
    )


def test_reweighting_never_takes_a_positive_weight_to_zero(tested_backend):
    dataset, split = make_four_bin_dataset(tested_backend, np.tile([1e-240, 0], (4, 1)))
    dataset.split_rows(split)
    dataset.update_weights(tested_backend.device_context.to_device(np.full((1, 2, 1, 2), 1e-100)))
    np.testing.assert_array_equal(to_host(dataset.state.stats)[0, 0], np.tile([MIN_WEIGHT, 0], (4, 1)))


def test_stump_sums_keep_light_leaves(tested_backend):
    dataset, split = make_four_bin_dataset(
        tested_backend, np.tile([[1.0, 0], [1, 0], [0, 1e-200], [0, 3e-200]], (25, 1))
    )
    if not isinstance(tested_backend, CudaBackend):
        pytest.skip("only fixed-point histograms lose light rows")
    np.testing.assert_allclose(
        to_host(dataset.recompute_stump_sums(split).child_sums)[0, 0, :, 0], [[50, 0], [0, 1e-198]], 1e-14
    )


@pytest.mark.parametrize("seed", range(6))
def test_bins_match_with_frequent_infinite_and_missing_values(tested_backend, seed):
    rng, to_device = np.random.default_rng(seed), tested_backend.device_context.to_device
    X = rng.normal(size=(1, 500, 5)).round(rng.integers(1, 4))
    for feature, value in enumerate([0.0, -np.inf, np.inf, np.nan, np.nan]):
        X[0, rng.random(500) < (1 if feature == 4 else rng.random()), feature] = value
    X[0, rng.random(500) < 0.2, 0] = 0.5
    weight = rng.poisson(1.0, (2, 500)) * rng.lognormal(size=500) ** (seed % 3) if seed % 2 else None
    quantiles = np.arange(1, 24) / 24 - 1e-9
    expected = ArrayApiBackend(HOST).find_bins(X, weight, 24, quantiles)
    actual = tested_backend.find_bins(
        to_device(X), None if weight is None else to_device(weight), 24, quantiles
    )
    np.testing.assert_array_equal(actual.bin_counts, expected.bin_counts)
    np.testing.assert_allclose(actual.missing_weight, expected.missing_weight, rtol=1e-12)
    tables = [
        to_host(bins.table)[concat_ranges(bins.offsets.ravel(), bins.bin_counts.ravel())]
        for bins in (actual, expected)
    ]
    np.testing.assert_allclose(*tables, rtol=1e-12)


@pytest.mark.parametrize("key_count", [1, 64, 65, 300])
def test_argsort_is_stable(tested_backend, key_count):
    keys = np.random.default_rng(key_count).integers(20, size=(2, 1, key_count)) / 4
    np.testing.assert_array_equal(
        to_host(tested_backend.argsort(tested_backend.device_context.to_device(keys))),
        keys.argsort(kind="stable"),
    )


def test_many_nodes_match(tested_backend):
    """There are more nodes than a block has threads, so their sums cannot stay in shared memory."""
    count, results = 600 if tested_backend.device_context != HOST else 70, []
    for backend in tested_backend, ArrayApiBackend(HOST):
        rng, to_device = np.random.default_rng(0), backend.device_context.to_device
        bin_indices = np.stack([np.arange(2 * count) // 2 + 1, rng.integers(4, size=2 * count)]).astype(
            np.uint16
        )
        state = RowState(
            None, to_device(rng.random((1, 2 * count))), stats=to_device(rng.random((1, 1, 2 * count, 2)))
        )
        dataset = backend.create_dataset(
            to_device(bin_indices[None]),
            HistogramLayout.from_bin_counts(np.array([count, 3]), np.array([1, 2])),
            state,
        )
        bounds, base = np.array([0, count]), 0
        for _ in range(count.bit_length() - 1):  # Each level halves the ranges of feature 0.
            middle, size = (bounds[:-1] + bounds[1:]) // 2, len(bounds) - 1
            split_indices = np.column_stack([0 * middle, middle, 0 * middle])[None]
            child = to_device(base + size + 2 * np.arange(size)[None])
            summary = dataset.route_rows(
                base, child, SplitInfo(None, to_device(split_indices), None), base + size, 2 * size
            )
            bounds, base = np.sort(np.append(bounds, middle)), base + size
        histogram = dataset.build_node_histograms(base, to_device(np.arange(2 * size)[None]), 2 * size)
        results.append(
            [to_host(array) for array in (summary, histogram, dataset.sum_by_node(base + 2 * size))]
        )
    for actual, expected in zip(*results):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("is_signed", [False, True])
@pytest.mark.parametrize("output_count", [1, 2])
def test_the_first_split_within_the_tolerance_of_the_best_wins(tested_backend, is_signed, output_count):
    """Gains rise by 0.6 of the tolerance from bin 1 to bin 2 of feature 3, and again to feature 35."""
    bin_indices = np.ones((1, 40, 4), np.uint8)
    bin_indices[0, 3], bin_indices[0, 35] = [1, 2, 3, 3], [1, 1, 1, 2]
    stats = np.tile([[0.5, 0], [3e-11, 0], [3e-11, 0], [0, 0.5]], (1, output_count, 1, 1)) / output_count
    to_device = tested_backend.device_context.to_device
    state = RowState(None, to_device(np.ones((1, 4))), stats=to_device(stats))
    dataset = tested_backend.create_dataset(
        to_device(bin_indices), HistogramLayout.from_bin_counts(np.full(40, 3), np.ones(40)), state
    )
    assert to_host(
        dataset.find_root_split(SplitCriterion(gains.compute_edge, 0.0, 1e-10, is_signed)).split_indices
    ).tolist() == [[[3, 2, 0]]]


@pytest.mark.parametrize("shared_kilobytes", [48, 64, 99])
@pytest.mark.parametrize("value_count", [250, 600])
def test_cuda_kernels_fit_the_shared_memory_of_consumer_cards(backend, shared_kilobytes, value_count):
    """The emulator asserts the limit. A GPU runs with the feature groups that such a card would get."""
    if backend.name == "cupy":
        launcher = create_launcher(DeviceContext.from_array(backend.to_device(np.zeros(1))))
    elif backend.name == "numpy" and shared_kilobytes == 48:
        launcher = Emulator(max_shared_bytes=shared_kilobytes * 1024)
    else:
        pytest.skip("needs a GPU")
    launcher.histogram_bytes = Launcher(HOST, 1, shared_kilobytes * 1024).histogram_bytes
    case = ParityCase(
        row_count=2 * value_count,
        model_count=1,
        output_count=1,
        feature_count=5,
        value_count=value_count,
        has_negative_stats=False,
    )
    compare_with_reference(CudaBackend(launcher), (case,))


@pytest.mark.numpy_only
def test_cuda_results_do_not_depend_on_the_order_of_threads():
    case = ParityCase(row_count=200, model_count=1, output_count=1, has_negative_stats=False)
    for (name, one), (_, other) in zip(
        *(case.iterate_results(CudaBackend(Emulator(seed))) for seed in (1, 2))
    ):
        np.testing.assert_array_equal(one, other, name)
