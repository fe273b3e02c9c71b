"""Invalid input raises a descriptive error, and no call modifies its arguments or a previous fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from tests import problems
from tests.problems import ALGORITHMS
from xboost import AdaBoostClassifier, AdaBoostRegressor

INVALID_PARAMS = {
    "n_estimators": [0, -1, 2.5, "many"],
    "learning_rate": [0, -0.1, np.nan, np.inf, "fast"],
    "algorithm": ["SAMME.R", "modest", None],
    "max_depth": [0, 1.5],
    "max_leaf_nodes": [1],
    "min_samples_leaf": [0],
    "max_bins": [1, 65_536, "all"],
    "threshold": ["upper"],
    "class_weight": ["even", {0: -1}, {0: np.nan}],
    "sampling": ["random"],
    "categorical_features": [[7], ["colour"], [True, False]],
    "monotonic_cst": [[1], [2, 0, 0]],
    "backend": ["unknown"],
    "n_jobs": [0, "two"],
}
INVALID_EARLY_STOPPING_PARAMS = {
    "validation_fraction": [0, 1.0],
    "n_iter_no_change": [0],
    "scoring": ["unknown"],
    "tol": [-1],
}

X, y = problems.make_classification(rows=20, features=4)
INVALID_DATA = {
    "one-dimensional X": ((X[:, 0], y), "2.?d|dimension|reshape"),
    "three-dimensional X": ((X[:, :, None], y), "2.?d|dim"),
    "no rows": ((X[:0], y[:0]), "row|sample"),
    "no columns": ((X[:, :0], y), "column|feature"),
    "complex X": ((X + 1j, y), "complex"),
    "too few labels": ((X, y[:17]), "17"),
    "two-dimensional y": ((X, np.column_stack([y, y])), r"\by\b"),
    "no labels": ((X, None), r"\by\b"),
    "a NaN label": ((X, np.append(y[1:], np.nan)), "nan|missing"),
    "a None label": ((X, np.array(["a", "b"] * 9 + ["a", None])), "none|missing"),
    "continuous labels": ((X, X[:, 0]), "continuous"),
    "too few weights": ((X, y, np.ones(17)), "sample_weight"),
    "two-dimensional weights": ((X, y, np.ones((20, 2))), "weight"),
    "a negative weight": ((X, y, -np.ones(20)), "negative"),
}


def flatten_params(params):
    return [(name, value) for name, values in params.items() for value in values]


@pytest.fixture
def fitted_model(backend):
    """A fitted model, which the test must leave unchanged."""
    X, y = problems.make_classification(classes=3)
    model = backend.fit(AdaBoostClassifier(n_estimators=2), X, y + 10)
    params, expected = model.get_params(), model.predict_proba(X)
    yield model
    model.set_params(**params)
    assert (model.n_features_in_, model.n_estimators_, model.classes_.tolist()) == (3, 2, [10, 11, 12])
    assert_array_equal(model.predict_proba(X), expected)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    ("name", "value"), flatten_params(INVALID_PARAMS) + flatten_params(INVALID_EARLY_STOPPING_PARAMS), ids=str
)
def test_invalid_param_error_names_the_param(fitted_model, name, value):
    fitted_model.set_params(**{name: value}, early_stopping=name in INVALID_EARLY_STOPPING_PARAMS)
    with pytest.raises((ValueError, TypeError), match=name):
        fitted_model.fit(*problems.make_classification())


@pytest.mark.parametrize("case_name", INVALID_DATA)
def test_invalid_data_error_names_the_cause(backend, fitted_model, case_name):
    data, pattern = INVALID_DATA[case_name]
    with pytest.raises((ValueError, TypeError), match=f"(?i){pattern}"):
        backend.fit(fitted_model, *data)


def test_validation_data_without_early_stopping_is_rejected(backend, fitted_model):
    with pytest.raises(ValueError, match="early_stopping"):
        backend.fit(fitted_model, X, y, X_val=backend.to_device(X), y_val=y)


@pytest.mark.numpy_only
def test_more_than_1000_classes_are_rejected(fitted_model):
    labels = np.arange(3003) % 1001
    with pytest.raises(ValueError, match="classes"):
        fitted_model.fit(labels[:, None], labels)


@pytest.mark.numpy_only
def test_interrupted_fit_preserves_the_previous_fit(fitted_model):
    def raise_interrupt(estimator, X, y, **_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted_model.set_params(early_stopping=True, scoring=raise_interrupt).fit(
            *problems.make_classification(features=5)
        )


def test_failed_first_fit_leaves_the_model_unfitted(backend):
    model = AdaBoostClassifier()
    with pytest.raises(ValueError, match="sample_weight"):
        backend.fit(model, X, y, np.zeros(len(y)))
    with pytest.raises(NotFittedError):
        backend.call(model.predict, X)


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    "call_method",
    [
        lambda model: model.decision_function(X),
        lambda model: list(model.staged_predict(X)),
        lambda model: list(model.staged_sample_weights(X, y)),
        lambda model: model.margins(X, y),
        lambda model: model.truncated(1),
        lambda model: model.feature_importances_,
    ],
)
def test_unfitted_model_raises_not_fitted_error(call_method):
    with pytest.raises(NotFittedError):
        call_method(AdaBoostClassifier())


def test_margins_reject_an_unknown_label(backend, fitted_model):
    with pytest.raises(ValueError, match=r"\[77\].*\[10, 11, 12\]"):
        backend.call(fitted_model.margins, np.zeros((2, 3)), [10, 77])


@pytest.mark.parametrize(
    "model",
    [
        *(AdaBoostClassifier(algorithm=name, n_estimators=3, class_weight="balanced") for name in ALGORITHMS),
        AdaBoostRegressor(n_estimators=3, max_bins=8),
    ],
    ids=[*ALGORITHMS, "regressor"],
)
def test_fit_and_score_do_not_modify_their_arguments(backend, model):
    X, y = problems.make_classification(missing=0.1)
    originals = X, y.astype(float), problems.make_weights()
    arguments = [backend.to_device(array.copy()) for array in originals]
    model.fit(*arguments).score(*arguments)
    for array, original in zip(arguments, originals):
        assert_array_equal(backend.to_numpy(array), original)


@pytest.mark.numpy_only
def test_fitted_model_does_not_share_memory_with_its_input():
    X, y = problems.make_classification()
    model, test_X = AdaBoostClassifier(n_estimators=3, threshold="lower").fit(X, y), X.copy()
    expected = model.predict(test_X)
    X[:], y[:] = 0, 9
    assert_array_equal(model.predict(test_X), expected)
