"""Every model of a batch equals the model that a single fit gives."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.tree import DecisionTreeClassifier

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor, fit_many

ESTIMATORS = {
    "exact": AdaBoostClassifier(n_estimators=5, max_bins=None),
    "quantile": AdaBoostClassifier(n_estimators=5, max_bins=8),
    "real": AdaBoostClassifier(n_estimators=3, algorithm="real", class_weight="balanced"),
    "logit": AdaBoostClassifier(n_estimators=3, algorithm="logit", max_bins=8),
    "samme-trees": AdaBoostClassifier(n_estimators=2, algorithm="samme", max_depth=2, min_samples_leaf=3),
    "sampled": AdaBoostClassifier(n_estimators=3, sampling="balanced", random_state=0),
    "regressor": AdaBoostRegressor(n_estimators=2, max_depth=2),
}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    return clone(ESTIMATORS[request.param])


def assert_equals_single_fits(batch, estimator, datasets, params=None):
    """`datasets` holds each model's arguments of `fit`, and `params` its parameter overrides."""
    assert len(batch) == len(datasets)
    for index, dataset in enumerate(datasets):
        expected = clone(estimator).set_params(**params[index] if params else {}).fit(*dataset)
        assert type(batch[index]) is type(expected)
        assert batch[index].stop_reason_ == expected.stop_reason_, f"model {index}"
        assert_same_model(batch[index], expected, dataset[0])


def make_targets(X, seed, class_counts):
    """Return `(n_models, n_samples)` noisy labels from feature 0, with `class_counts` classes."""
    noisy_feature = np.nan_to_num(X[:, 0]) + np.random.default_rng(seed).normal(
        size=(len(class_counts), len(X))
    )
    return noisy_feature.argsort(axis=1).argsort(axis=1) * np.array(class_counts)[:, None] // len(X)


def test_targets_with_different_class_counts(backend, estimator):
    X, _ = problems.make_classification(missing=0.05)
    Y = make_targets(X, 0, [2, 3, 2, 4])
    Y[2] += 5
    assert_equals_single_fits(
        fit_many(estimator, backend.to_device(X), backend.to_device(Y)), estimator, [(X, y) for y in Y]
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_fold_and_bootstrap_weights(backend, estimator, dtype):
    X, y = problems.make_classification(classes=3, missing=0.05)
    weights = np.random.default_rng(0).poisson(1.0, size=(3, len(y))).astype(dtype)
    weights[1, y == 0] = 0
    batch = fit_many(estimator, backend.to_device(X), y, sample_weight=backend.to_device(weights))
    assert_equals_single_fits(batch, estimator, [(X, y, weight) for weight in weights])


def test_sweep_over_learning_rate_and_n_estimators(backend, estimator):
    X, y = problems.make_classification()
    grid = ParameterGrid({"learning_rate": [0.3, 1.0], "n_estimators": [2, 4]})
    batch = fit_many(estimator, backend.to_device(X), y, params=grid)
    assert_equals_single_fits(batch, estimator, [(X, y)] * 4, grid)
    assert all(model.get_params().items() >= overrides.items() for model, overrides in zip(batch, grid))


def test_sweep_over_params_that_need_separate_chunks(backend):
    X, y = problems.make_classification(levels=12)
    params = [{"algorithm": algorithm} for algorithm in ALGORITHMS]
    params += [{"max_depth": 2}, {"max_bins": 4}, {"threshold": "lower"}, {"class_weight": {0: 3}}]
    params += [{"monotonic_cst": [-1, 0, 0]}, {"min_samples_leaf": 30}]
    params += [{"sampling": "balanced", "random_state": seed} for seed in (0, 1)]
    estimator = AdaBoostClassifier(n_estimators=3)
    batch = fit_many(estimator, backend.to_device(X), y, params=params)
    assert_equals_single_fits(batch, estimator, [(X, y)] * len(params), params)


def test_sweep_over_nested_estimator_params(backend):
    X, y = problems.make_classification()
    estimator = AdaBoostClassifier(DecisionTreeClassifier(max_depth=5), n_estimators=2)
    params = [{"estimator__max_depth": depth} for depth in (1, 2)]
    assert_equals_single_fits(
        fit_many(estimator, backend.to_device(X), y, params=params), estimator, [(X, y)] * 2, params
    )
    assert estimator.estimator.max_depth == 5


def test_stacked_datasets(backend, estimator):
    datasets = [
        problems.make_classification(seed, 50, classes=2 + seed % 2, missing=0.05 * seed) for seed in range(3)
    ]
    X, Y = (np.stack(arrays) for arrays in zip(*datasets))
    assert_equals_single_fits(fit_many(estimator, backend.to_device(X), Y), estimator, datasets)


def test_datasets_of_different_lengths(backend, estimator):
    datasets = [
        (*problems.make_classification(size, size, classes=2 + size % 2), problems.make_weights(size, size))
        for size in (20, 90, 41)
    ]
    X, y, weight = (list(arrays) for arrays in zip(*datasets))
    assert_equals_single_fits(
        fit_many(estimator, [backend.to_device(table) for table in X], y, sample_weight=weight),
        estimator,
        datasets,
    )


def test_one_model_per_group(backend, estimator):
    (X, y), weight = (
        problems.make_classification(rows=150, classes=3, missing=0.05),
        problems.make_weights(rows=150),
    )
    groups = np.random.default_rng(0).choice([30, 10, 20], size=150, p=[0.6, 0.25, 0.15])
    y[groups == 10] %= 2
    batch = fit_many(estimator, backend.to_device(X), y, sample_weight=weight, groups=groups)
    assert sorted(batch.keys_) == [10, 20, 30]
    assert_equals_single_fits(
        batch, estimator, [(X[groups == key], y[groups == key], weight[groups == key]) for key in batch.keys_]
    )


def test_per_model_targets_weights_and_params_combine(backend, estimator):
    X, _ = problems.make_classification()
    Y, weights = make_targets(X, 1, [2, 2, 3]), np.random.default_rng(1).integers(0, 3, size=(3, len(X)))
    params = [{"learning_rate": 0.5}, {"n_estimators": 1}, {}]
    batch = fit_many(estimator, backend.to_device(X), Y, sample_weight=weights, params=params)
    assert_equals_single_fits(batch, estimator, [(X, y, weight) for y, weight in zip(Y, weights)], params)


@pytest.mark.numpy_only
@pytest.mark.parametrize("seed", range(30))
def test_random_mix_of_shared_and_per_model_arguments(seed):
    rng = np.random.default_rng(seed)
    model_count, row_count = int(rng.integers(2, 12)), int(rng.integers(15, 70))
    data_params = {"levels": [None, 5][rng.integers(2)], "missing": rng.choice([0, 0.1])}
    X = np.stack(
        [
            problems.make_regression(100 * seed + index, row_count, **data_params)[0]
            for index in range(model_count)
        ]
    )
    Y = make_targets(X[0], seed, rng.integers(1, 5, size=model_count))
    weights = rng.poisson(1.5, size=(model_count, row_count))
    arguments = [array if rng.random() < 0.5 else array[0] for array in (X, Y, weights)]
    estimator = AdaBoostClassifier(
        algorithm=ALGORITHMS[seed % 5], max_bins=[None, 6][seed % 2], max_depth=1 + (seed % 3 == 0)
    )
    params = [{"learning_rate": rng.uniform(0.2, 1), "n_estimators": int(rng.integers(1, 7))} for _ in Y]
    batch = fit_many(estimator, arguments[0], arguments[1], sample_weight=arguments[2], params=params)
    datasets = list(
        zip(
            *(
                np.broadcast_to(argument, stacked.shape)
                for argument, stacked in zip(arguments, (X, Y, weights))
            )
        )
    )
    assert_equals_single_fits(batch, estimator, datasets, params)


@pytest.mark.numpy_only
@pytest.mark.parametrize("algorithm", ["discrete", "gentle"])
def test_hundreds_of_targets_with_default_bins(algorithm):
    X, _ = problems.make_classification(rows=1500, features=6, missing=0.02)
    Y, estimator = make_targets(X, 0, [2] * 203), AdaBoostClassifier(algorithm=algorithm, n_estimators=40)
    batch, model_indices = fit_many(estimator, X, Y), [0, 7, 8, 101, 199, 202]
    assert_equals_single_fits(
        [batch[index] for index in model_indices], estimator, [(X, Y[index]) for index in model_indices]
    )


@pytest.mark.numpy_only
def test_one_large_group_among_many_small_groups():
    groups = np.append(np.arange(300).repeat(12), [300] * 20_000)
    X, y = problems.make_classification(rows=len(groups))
    estimator, model_indices = AdaBoostClassifier(n_estimators=8), [0, 150, 299, 300]
    batch = fit_many(estimator, X, y, groups=groups)
    datasets = [(X[groups == key], y[groups == key]) for key in model_indices]
    assert_equals_single_fits([batch.named[key] for key in model_indices], estimator, datasets)


@pytest.mark.numpy_only
def test_categories_are_learned_per_model():
    X, y = problems.make_categorical_problem(rows=240)
    frame = pd.DataFrame({"shop": np.array(list("abcdef"))[X[:, 0].astype(int)], "price": X[:, 1]})
    groups = np.where((np.arange(240) % 2 == 0) & (X[:, 0] > 1), "east", "west")
    estimator = AdaBoostClassifier(n_estimators=5, algorithm="gentle")
    tables, labels = (
        [frame[groups == key] for key in ("east", "west")],
        [y[groups == key] for key in ("east", "west")],
    )
    group_batch, list_batch = (
        fit_many(estimator, frame, y, groups=groups),
        fit_many(estimator, tables, labels),
    )
    for index, key in enumerate(["east", "west"]):
        expected = clone(estimator).fit(tables[index], labels[index])
        assert_same_model(group_batch.named[key], expected, frame)
        assert_same_model(list_batch[index], expected, frame)


def test_stopped_model_does_not_stop_batch(backend):
    X = np.tile(problems.XOR[0], (3, 1))
    Y = np.array([[1] * 12, [0, 0, 1, 1] * 3, [0, 1, 1, 0] * 3, [0, 0, 0, 1] * 3])
    estimator = AdaBoostClassifier(n_estimators=6)
    batch = fit_many(estimator, backend.to_device(X), Y)
    assert [model.stop_reason_ for model in batch] == ["one_class", "perfect", "no_edge", "n_estimators"]
    assert [model.n_estimators_ for model in batch] == [0, 1, 0, 6]
    assert_equals_single_fits(list(batch)[1:], estimator, [(X, y) for y in Y[1:]])


def test_early_stopping_is_per_model(backend):
    X, _ = problems.make_classification(rows=120)
    Y = make_targets(X, 2, [2, 2, 3])
    estimator = AdaBoostClassifier(
        n_estimators=15, early_stopping=True, validation_fraction=0.3, n_iter_no_change=3, random_state=0
    )
    assert_equals_single_fits(fit_many(estimator, backend.to_device(X), Y), estimator, [(X, y) for y in Y])


def test_models_too_small_for_validation_warn_once(backend):
    X, y = problems.make_classification(rows=104)
    y[:4], groups = [0, 1, 0, 1], np.repeat([0, 1, 2], [2, 2, 100])
    estimator = AdaBoostClassifier(n_estimators=3, early_stopping=True, random_state=0)
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        batch = fit_many(estimator, backend.to_device(X), y, groups=groups)
    assert sum("validation" in str(warning.message) for warning in records) == 1
    assert_same_model(batch.named[0], AdaBoostClassifier(n_estimators=3).fit(X[:2], y[:2]), X)
    assert_same_model(batch.named[2], clone(estimator).fit(X[4:], y[4:]), X)
