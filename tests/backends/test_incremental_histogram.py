"""Incremental histogram updates do not accumulate rounding error."""

import numpy as np
import pytest

from xboost import AdaBoostClassifier
from xboost._boosting.booster import Booster

ROUND_COUNT = 5000


@pytest.mark.numpy_only
@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("algorithm", ["discrete", "real"])
def test_incremental_histogram_matches_rebuilt_histogram(monkeypatch, algorithm, class_count):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y = np.argsort(np.argsort(X.sum(axis=1))) * class_count // len(X)
    errors, original_rounds = [], Booster._fit_rounds

    def fit_and_measure_error(booster, round_indices, on_round_end):
        history, dataset = original_rounds(booster, round_indices[:7], on_round_end), booster.dataset
        errors.append(np.abs(dataset.build_root_histogram()[0, 0] - build_reference_histogram(dataset)).max())
        return history

    monkeypatch.setenv("XBOOST_KERNELS", "tuned")
    monkeypatch.setattr(Booster, "_fit_rounds", fit_and_measure_error)
    model = AdaBoostClassifier(n_estimators=ROUND_COUNT, algorithm=algorithm).fit(X, y)
    assert model.n_estimators_ == ROUND_COUNT
    assert max(errors) < 1e-11


def build_reference_histogram(dataset):
    """Sum the true statistics by bin. Reading them with `dataset.map` would reset the incremental state."""
    from xboost._backends.cpu.scan import SCALE

    incremental = dataset._incremental
    stats = incremental.stats[0] * incremental.scale_states[0, SCALE, :, None, :]
    histogram = np.zeros((len(stats), dataset.layout.bin_count, 2))
    for offset, bin_indices in zip(dataset.layout.offsets, dataset.bin_indices[0]):
        np.add.at(histogram, (slice(None), offset + bin_indices), stats)
    return histogram
