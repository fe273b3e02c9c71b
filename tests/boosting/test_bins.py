"""`max_bins` limits the candidate thresholds of features that have more distinct values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests import oracles, problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier
from xboost._backends.dispatch import select_backend
from xboost._boosting.binning import bin_chunk, get_bin_limits
from xboost._core.arrays import DeviceContext
from xboost._core.constants import BIN_MAX_VALUE, BIN_MIN_VALUE, CUMULATIVE_WEIGHT


def get_thresholds(model):
    return np.array(sorted({stump.threshold for stump in model.estimators_} - {np.inf}))


@pytest.mark.parametrize("max_bins", [2, 5])
def test_integer_limits_the_distinct_thresholds(backend, max_bins):
    X, y = problems.make_classification(features=1)
    model = backend.fit(AdaBoostClassifier(n_estimators=15, algorithm="gentle", max_bins=max_bins), X, y)
    assert 1 <= len(get_thresholds(model)) < max_bins


def test_binned_thresholds_lie_between_adjacent_training_values(backend):
    X, y = problems.make_classification(features=1)
    values = np.sort(X[:, 0])
    model = AdaBoostClassifier(n_estimators=8, max_bins=8)
    midpoints = (values[:-1] + values[1:]) / 2
    assert np.isclose(get_thresholds(backend.fit(model, X, y))[:, None], midpoints).any(axis=1).all()
    assert np.isin(get_thresholds(backend.fit(model.set_params(threshold="lower"), X, y)), values).all()


def test_feature_with_no_more_values_than_bins_is_searched_exactly(backend):
    X, y = problems.make_classification(levels=6)
    binned, exact = (
        backend.fit(AdaBoostClassifier(n_estimators=8, max_bins=max_bins), X, y) for max_bins in (6, None)
    )
    assert_same_model(binned, exact, X)


@pytest.mark.numpy_only
@pytest.mark.parametrize("distinct", [255, 256, 257, 1024])
def test_default_is_exact_up_to_1024_values(distinct):
    rng = np.random.default_rng(0)
    X = np.append(np.arange(3000) % distinct, [np.nan] * 50)[:, None]
    y = rng.integers(0, 2, size=len(X))
    assert_same_model(AdaBoostClassifier().fit(X, y), AdaBoostClassifier(max_bins=None).fit(X, y), X)


@pytest.mark.numpy_only
def test_default_has_at_most_255_bins_beyond_1024_values():
    X = np.arange(1025.0)[:, None]
    stump = AdaBoostClassifier(n_estimators=1)
    thresholds = {
        stump.fit(X, X[:, 0] > threshold).estimators_[0].threshold for threshold in range(0, 1024, 3)
    }
    assert 50 < len(thresholds) <= 255


@pytest.mark.numpy_only
def test_exact_search_distinguishes_more_than_65536_values():
    X = np.random.default_rng(0).permutation(70_000)[:, None]
    model = AdaBoostClassifier(max_bins=None).fit(X, X[:, 0] > 66_001)
    assert (model.stop_reason_, model.estimators_[0].threshold) == ("perfect", 66_001.5)


def make_frequent_columns(seed, row_count=3000):
    """Columns of over 1,024 distinct values with none, one or many frequent ones, in any position."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, row_count))
    is_frequent = rng.random(row_count) < 0.55
    replacements = [
        x,
        0,
        -9,
        np.inf,
        np.nan,
        noise.round(),
        rng.zipf(1.5, row_count) / 7,
        (noise * 4).round() / 8,
    ]
    return np.column_stack([np.where(is_frequent, values, x) for values in replacements])


def compute_bin_tables(backend, X, weight, max_bins):
    """The rows of the bin table for each column of `X`, which may be sparse."""
    X = X if sparse.issparse(X) else backend.to_device(X[None])
    with select_backend(DeviceContext.from_array(X)) as compute_backend:
        weight = None if weight is None else backend.to_device(weight[None])
        bins = bin_chunk(compute_backend, X, weight, max_bins, {})[0].bins
    return [
        backend.to_numpy(bins.table)[first : first + count]
        for first, count in zip(bins.offsets[0], bins.bin_counts[0])
    ]


@pytest.mark.parametrize("max_bins", [2, 3, 4, 7, 30, 255])
@pytest.mark.parametrize("weighted", [False, True])
def test_bins_follow_the_capped_quantiles(backend, max_bins, weighted):
    X = make_frequent_columns(max_bins, 1500)
    counts = np.random.default_rng(0).integers(4, size=len(X)) if weighted else np.ones(len(X), int)
    for x, table in zip(
        X.T, compute_bin_tables(backend, X, counts / 3 if weighted else None, max_bins), strict=True
    ):
        max_values = oracles.compute_bin_max_values(x, counts, get_bin_limits(max_bins, len(x))[1])
        assert len(table) <= max_bins
        assert_array_equal(table[:, BIN_MAX_VALUE], max_values)
        assert_array_equal(
            table[1:, BIN_MIN_VALUE],
            [x[(x > max_value) & (counts > 0)].min() for max_value in max_values[:-1]],
        )
        assert_allclose(
            table[:, CUMULATIVE_WEIGHT] * (3 if weighted else 1),
            [counts[x <= max_value].sum() for max_value in max_values],
        )


@pytest.mark.parametrize("frequent_value", [-9.0, 0.0, 9.0])
@pytest.mark.parametrize(("max_bins", "min_count"), [(3, 2), (16, 13), (255, 210)])
def test_frequent_value_takes_one_bin_and_does_not_coarsen_the_others(
    backend, frequent_value, max_bins, min_count
):
    x = np.append(np.random.default_rng(0).normal(size=3000), frequent_value)
    (table,) = compute_bin_tables(backend, x[:, None], np.append(np.ones(3000), 1e6), max_bins)
    assert [frequent_value] * 2 in table[:, [BIN_MIN_VALUE, BIN_MAX_VALUE]].tolist()
    assert min_count <= len(table) <= max_bins


@pytest.mark.parametrize("max_bins", [3, 9, 60])
def test_weights_of_any_magnitude_stay_within_max_bins(backend, max_bins):
    rng = np.random.default_rng(max_bins)
    X, weight = rng.normal(size=(200, 20)), 10 ** rng.uniform(-40, 0, size=200)
    for x, table in zip(X.T, compute_bin_tables(backend, X, weight, max_bins), strict=True):
        assert 1 < len(table) <= max_bins
        assert table[-1, BIN_MAX_VALUE] == x.max()


@pytest.mark.numpy_only
@pytest.mark.parametrize("max_bins", [5, "auto"])
def test_sparse_columns_with_frequent_values_get_the_dense_bins(backend, max_bins):
    X, weight = make_frequent_columns(0), problems.make_weights(rows=3000)
    actual, expected = (
        compute_bin_tables(backend, data, weight, max_bins) for data in (sparse.csc_array(X), X)
    )
    assert_allclose(np.concatenate(actual), np.concatenate(expected), rtol=1e-12)


@pytest.mark.numpy_only
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_column_of_mostly_zeros_is_resolved_among_its_other_values(convert):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 1)) * (rng.random((200_000, 1)) < 0.02)
    y = X[:, 0] > 0.37
    assert np.count_nonzero(AdaBoostClassifier().fit(convert(X), y).predict(X) != y) <= 20
