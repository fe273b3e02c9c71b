"""A saved and loaded model equals the original."""

import datetime as dt
import json
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, DecisionStump, fit_many, load
from xboost._serialization.archive import _CHUNK_BYTES

pytestmark = pytest.mark.numpy_only

SAVED_DIRECTORY = Path(__file__).parents[1] / "data" / "saved"
X, y = problems.make_classification(classes=3, missing=0.1)


@pytest.fixture
def round_trip(tmp_path):
    def save_and_load(model):
        model.save(tmp_path / "model")
        return load(tmp_path / "model")

    return save_and_load


def assert_identical(actual, expected):
    assert_array_equal(actual, expected, strict=True)
    assert repr(actual.tolist()) == repr(expected.tolist())


@pytest.mark.parametrize(
    "estimator",
    [
        *(AdaBoostClassifier(algorithm=name, max_depth=2, n_estimators=5) for name in problems.ALGORITHMS),
        AdaBoostClassifier(early_stopping=True, random_state=0),
        AdaBoostRegressor(n_estimators=5),
        DecisionStump(),
    ],
    ids=repr,
)
def test_estimator_round_trip(round_trip, estimator):
    model = clone(estimator).fit(X, y)
    loaded = round_trip(model)
    assert type(loaded) is type(model)
    assert (loaded.get_params(), loaded.stop_reason_) == (model.get_params(), model.stop_reason_)
    assert_identical(loaded.predict(X), model.predict(X))
    assert_array_equal(getattr(loaded, "validation_score_", []), getattr(model, "validation_score_", []))
    for name, array in vars(loaded._model.trees).items():
        assert_array_equal(array, getattr(model._model.trees, name), strict=True)
        assert array.flags.writeable and array.flags.c_contiguous and array.flags.aligned


@pytest.mark.parametrize("estimator", [AdaBoostClassifier, AdaBoostRegressor, DecisionStump])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 0, 1, 1], [5] * 4], ids=["no edge", "perfect", "one"])
def test_stopped_model_round_trip(round_trip, estimator, labels):
    X_xor = problems.XOR[0]
    model = estimator().fit(X_xor, labels)
    assert_identical(round_trip(model).predict(X_xor), model.predict(X_xor))


def test_cv_results_round_trip(round_trip):
    grid = [{"max_depth": range(1, 3)}, {"learning_rate": np.array([0.5])}]
    model = AdaBoostClassifierCV(grid, cv=2, n_estimators=4).fit(X, y)
    loaded = round_trip(model)
    for name in (
        "param_grid",
        "best_params_",
        "best_score_",
        "best_index_",
        "cv_results_",
        "best_estimator_",
    ):
        assert repr(getattr(loaded, name)) == repr(getattr(model, name))
    assert_identical(loaded.best_estimator_.predict_proba(X), model.predict_proba(X))


def make_object_array(*values):
    return np.fromiter(values, object)


VALUES = {
    "text": make_object_array("a\0", "a", "\ud83d\ude00", "\U0001f600", ""),
    "fixed text": np.array(["a\0b", "\udc80"], "U9"),
    "bytes": np.array([b"\xff", b"a\0b"]),
    "bytes objects": make_object_array(b"\xff", b"a\0"),
    "booleans": np.array([False, True]),
    "int8": np.array([-1, 1], np.int8),
    "uint64": np.array([2**64 - 1, 2**64 - 2], np.uint64),
    "huge": make_object_array(2**70, 2**80),
    "float32": np.array([1, 2], np.float32),
    "datetime64": np.array([1, 2], "M8[ns]"),
    "timedelta64": np.array([1, 2], "m8[h]"),
    "dates": make_object_array(dt.date(2024, 1, 1), dt.date(1, 1, 1)),
    "zoned": make_object_array(
        *(dt.datetime(2024, 1, 1, tzinfo=zone) for zone in (dt.UTC, ZoneInfo("Asia/Tokyo")))
    ),
    "times": make_object_array(dt.time(1), dt.time(2, 3, 4, 5)),
    "timedeltas": make_object_array(dt.timedelta(-1, 2, 3), dt.timedelta(0)),
    "timestamps": make_object_array(pd.Timestamp(1, tz="Europe/Oslo"), pd.Timestamp(2, tz="UTC")),
    "pandas durations": make_object_array(pd.Timedelta(1), pd.Timedelta(2)),
    "periods": make_object_array(*pd.period_range("2024-01", periods=2, freq="M")),
    "intervals": make_object_array(*pd.interval_range(0.0, 2.0)),
    "uuids": make_object_array(uuid.UUID(int=1), uuid.UUID(int=2)),
    "tuples": make_object_array((1, "a"), (2, "b")),
}


@pytest.mark.parametrize("kind", VALUES)
def test_labels_and_keys_preserve_values_and_dtypes(round_trip, kind):
    values = np.resize(VALUES[kind], len(X))
    model = DecisionStump().fit(X, values)
    assert_identical(round_trip(model).classes_, model.classes_)
    models = fit_many(DecisionStump(), X, y, groups=values)
    loaded = round_trip(models)
    assert_identical(loaded.keys_, models.keys_)
    assert_identical(loaded.predict(X, groups=values), models.predict(X, groups=values))


@pytest.mark.parametrize("kind", [kind for kind in VALUES if kind not in ("bytes", "tuples")])
def test_column_names_and_categories_round_trip(round_trip, kind):
    column = pd.Series(VALUES[kind][y % 2], dtype=object)
    column = column if "text" in kind else column.astype(pd.CategoricalDtype(pd.Index(VALUES[kind], object)))
    table = pd.DataFrame({0: column, 1: X[:, 0], 2: pd.to_datetime(y, unit="D", utc=True)})
    table.columns = pd.Index(["a\0", "é", "\udc80"], dtype=object)
    model = AdaBoostClassifier(n_estimators=3).fit(table, y)
    loaded = round_trip(model)
    assert_identical(loaded.feature_names_in_, model.feature_names_in_)
    assert_identical(loaded._model.schema.categories[0], model._model.schema.categories[0])
    assert_identical(loaded.predict_proba(table), model.predict_proba(table))


@pytest.mark.parametrize(
    "params",
    [
        {"class_weight": {0: 2, np.int64(1): Fraction(1, 3), Decimal(2): np.float32(3)}},
        {"monotonic_cst": np.zeros(3, np.int8), "categorical_features": (), "max_depth": np.uint8(2)},
        {"estimator": DecisionTreeClassifier(max_depth=2, random_state=1)},
        {"sampling": "balanced", "random_state": np.random.RandomState(1)},
        {"sampling": "balanced", "random_state": np.random.default_rng(1)},
        {"sampling": "balanced", "random_state": np.random.Generator(np.random.Philox(1))},
    ],
)
def test_loaded_parameters_give_identical_refit(round_trip, params):
    model = AdaBoostClassifier(n_estimators=5, **params).fit(X, y)
    loaded = round_trip(model)
    for name in params.keys() - {"random_state"}:
        assert repr(getattr(loaded, name)) == repr(getattr(model, name))
    assert_identical(clone(loaded).fit(X, y).predict_proba(X), clone(model).fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(2, shuffle=True, random_state=3),
        model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=3),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=3),
        model_selection.PredefinedSplit(np.arange(len(X)) % 2),
        model_selection.TimeSeriesSplit(2, gap=1),
        [(np.arange(50), np.arange(50, 80))],
    ],
)
def test_loaded_cv_splitter_gives_identical_scores(round_trip, cv):
    model = AdaBoostClassifierCV(cv=cv, n_estimators=3).fit(X, y)
    refitted = clone(round_trip(model)).fit(X, y)
    assert_identical(refitted.cv_results_["mean_test_score"], model.cv_results_["mean_test_score"])


def test_warm_start_after_load_uses_saved_seed(round_trip):
    model = AdaBoostClassifier(n_estimators=5, sampling="balanced", warm_start=True).fit(X, y)
    first, second = (
        estimator.set_params(n_estimators=10).fit(X, y) for estimator in (round_trip(model), model)
    )
    assert_identical(first.predict_proba(X), second.predict_proba(X))


def compute_accuracy(estimator, X, y):
    return estimator.score(X, y)


class CustomKFold(model_selection.KFold):
    pass


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (AdaBoostClassifier(n_estimators=3, early_stopping=True, scoring=compute_accuracy), "scoring"),
        (AdaBoostClassifierCV(n_estimators=3, scoring=compute_accuracy), "scoring"),
        (AdaBoostClassifierCV(n_estimators=3, cv=CustomKFold(2)), "cv"),
    ],
)
def test_unsupported_parameter_warns_on_save_and_raises_on_refit(round_trip, estimator, name):
    model = clone(estimator).fit(X, y)
    with pytest.warns(UserWarning, match=f"leaves out {name}") as warning_records:
        loaded = round_trip(round_trip(model))
    assert [warning.filename for warning in warning_records] == [__file__] * 2
    assert_identical(loaded.predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match=f"{name} was .* set_params"):
        clone(loaded).fit(X, y)
    loaded.set_params(**{name: getattr(model, name)}).fit(X, y)


def test_batch_preserves_keys_params_curves_and_pooled_model(round_trip):
    groups = np.array(["a", "b"] * 39 + ["rare"] * 2)
    models = fit_many(
        AdaBoostClassifier(n_estimators=5, early_stopping=True, random_state=0),
        X,
        np.where(groups == "a", y.clip(1), y),
        groups=groups,
        params=[{"max_depth": 2}, {"algorithm": "real"}, {}],
        fallback="pooled",
        min_group_size=5,
    )
    loaded = round_trip(models)
    assert_identical(loaded.predict_proba(X, groups=groups), models.predict_proba(X, groups=groups))
    for actual, expected in zip(
        [*loaded.named.values(), loaded.pooled_], [*models, models.pooled_], strict=True
    ):
        assert actual.get_params() == expected.get_params()
        assert_identical(actual.classes_, expected.classes_)
        assert_identical(actual.validation_score_, expected.validation_score_)


@pytest.mark.parametrize("estimator", [AdaBoostClassifier, AdaBoostRegressor])
def test_loaded_multi_target_batch_predicts_frame(round_trip, estimator):
    models = fit_many(estimator(n_estimators=3), X, pd.DataFrame({"p": y, "q": y.clip(1), "r": 0 * y}))
    pd.testing.assert_frame_equal(round_trip(models).predict(X), models.predict(X))


def test_unsupported_model_is_rejected_before_writing(tmp_path):
    class CustomStump(DecisionStump):
        pass

    with pytest.raises(NotFittedError):
        DecisionStump().save(tmp_path / "model")
    with pytest.raises(TypeError, match="CustomStump is a subclass"):
        CustomStump().fit(X, y).save(tmp_path / "model")
    with pytest.raises(TypeError, match=r"label or key.*Path"):
        DecisionStump().fit(X, make_object_array(*(Path(str(label)) for label in y))).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", ["classifier", "regressor", "stump", "search", "batch"])
def test_v1_file_gives_expected_output(kind):
    record = json.loads((SAVED_DIRECTORY / "v1.json").read_text())
    model, table = load(SAVED_DIRECTORY / f"v1-{kind}.xboost"), pd.DataFrame(record["X"])
    kwargs = {"groups": record["groups"]} if kind == "batch" else {}
    for method, expected in record[kind].items():
        actual = getattr(model, method)(table, **kwargs)
        if actual.dtype.kind == "f":
            assert_allclose(actual, expected, rtol=1e-12)
        else:
            assert actual.tolist() == expected


def round_trip_value(round_trip, value):
    """Save and load `value` as a parameter. Parameters are validated only by `fit`."""
    return round_trip(AdaBoostClassifier(n_estimators=1).fit(X, y).set_params(scoring=value)).scoring


@pytest.mark.parametrize(
    "value",
    [{1}, frozenset({1}), dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))],
    ids=["set", "frozenset", "ambiguous time"],
)
def test_value_preserves_type_and_fields(round_trip, value):
    assert repr(round_trip_value(round_trip, value)) == repr(value)


def test_fortran_order_array_round_trip(round_trip):
    array = np.asfortranarray(np.arange(6).reshape(2, 3))
    assert_identical(round_trip_value(round_trip, array), array)


def test_array_larger_than_read_chunk_round_trip(round_trip):
    array = np.arange(_CHUNK_BYTES // 4 + 1, dtype=np.int64)  # Two chunks and a partial one.
    assert_array_equal(round_trip_value(round_trip, array), array, strict=True)


def test_random_state_preserves_cached_gaussian(round_trip):
    random_state = np.random.RandomState(0)
    random_state.normal()  # Generates two values and caches the second.
    assert round_trip_value(round_trip, random_state).normal() == random_state.normal()


def test_loaded_model_rejects_column_without_known_categories(round_trip):
    table = pd.DataFrame({"town": np.array(["Oslo", "Bern"])[y % 2]})
    model = AdaBoostClassifier(n_estimators=2).fit(table, y)
    for estimator in (model, round_trip(model)):
        with pytest.raises(ValueError, match="No value in column 'town'"):
            estimator.predict(pd.DataFrame({"town": ["OSL", "BRN"] * 100}))
