"""Prediction input is matched to training by name and by value, or rejected."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from xboost import AdaBoostClassifier, fit_many, load
from xboost._data.tables import encode_table, read_table

pytestmark = pytest.mark.numpy_only

ESTIMATOR = AdaBoostClassifier(n_estimators=3)
Y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 2))


def fit_categories(values):
    """Fit a model whose label is the index of a row's value in the pair `values`."""
    return AdaBoostClassifier(categorical_features=["v"]).fit(pd.DataFrame({"v": values[Y]}), Y)


def make_tables(values):
    """Wrap the column `values` in each container that prediction accepts."""
    columns = {"v": values}
    frames = [make_frame(columns) for make_frame in (pd.DataFrame, pl.DataFrame, pa.table)]
    rows = [[value] for value in values]
    return [*frames, frames[0].astype("category"), columns, [{"v": value} for value in values], rows]


@pytest.mark.parametrize(
    ("training_values", "prediction_input"),
    [
        ([False, True], ["False", "True"]),
        ([False, True], ["false", "TRUE"]),
        (["False", "True"], [False, True]),
        (["Oslo", "São Paulo"], ["oslo ", " SA\u0303O  PAULO"]),
        (["02134", "94110"], [2134, 94110]),
        ([1, 2], ["1", "2.0"]),
        (np.float32([0.1, 1 / 3]), [0.1, 1 / 3]),
        (np.float32([0.1, 0.7]), ["0.1", "0.7"]),
        ([0.1, 1 / 3], np.float32([0.1, 1 / 3])),
        ([2**60 + 1, 2**61 + 1], [float(2**60), float(2**61)]),
        (["2020-01-01", "2020-01-02"], np.array(["2020-01-01", "2020-01-02"], "M8[us]")),
    ],
    ids=str,
)
def test_categories_match_in_another_type_or_spelling(training_values, prediction_input):
    model, column = fit_categories(np.array(training_values)), np.array(prediction_input)[Y]
    for table in make_tables(column.tolist() if column.dtype.kind in "UM" else column):
        assert_array_equal(model.predict(table), Y)


def test_boolean_column_accepts_text():
    model = ESTIMATOR.fit(pd.DataFrame({"v": Y == 1}), Y)
    assert_array_equal(model.predict({"v": ["False", "true"]}), [0, 1])


@pytest.mark.parametrize("training_edges", [[0, 10, 20], [0.0, 10.0, 20.0]])
@pytest.mark.parametrize("prediction_edges", [[0, 10, 20], [0.0, 10.0, 20.0]])
def test_intervals_match_by_their_edges(training_edges, prediction_edges):
    model = ESTIMATOR.fit(pd.DataFrame({"v": pd.cut(5 + 10 * Y, training_edges)}), Y)
    table = pd.DataFrame({"v": pd.cut(5 + 10 * Y, prediction_edges)})
    assert_array_equal(model.predict(table), Y)
    assert_array_equal(model.predict(table.astype(str)), Y)
    with pytest.raises(ValueError, match="No value in column 'v'"):
        model.predict(pd.DataFrame({"v": pd.cut(5 + 10 * Y, prediction_edges, right=False)}))


@pytest.mark.parametrize(
    ("training_values", "prediction_input"),
    [(["Oslo", "Bern"], ["OSL", "BRN"]), (["Oslo", "Bern"], [0, 1]), ([False, True], ["no", "yes"]),
     ([1, 2], [3, 4]), (["250.1", "251.1"], ["250.10", "251.10"]), ([2**24, 2**25], [2**24 + 1, 2**25 + 1])],
    ids=str,
)  # fmt: skip
def test_long_column_that_matches_nothing_is_rejected(training_values, prediction_input):
    model = fit_categories(np.array(training_values))
    for table in make_tables(prediction_input * 30):
        with pytest.raises(
            ValueError, match=rf"No value in column 'v'.*{prediction_input[0]}.*{training_values[0]}"
        ):
            model.predict(table)


def test_validation_rows_and_batches_reject_unmatched_categories():
    X_train, unmatched = (
        pd.DataFrame({"v": np.array(pair)[Y]}) for pair in (["Oslo", "Bern"], ["OSL", "BRN"])
    )
    with pytest.raises(ValueError, match="No value in column 'v'"):
        AdaBoostClassifier(early_stopping=True).fit(X_train, Y, X_val=unmatched, y_val=Y)
    with pytest.raises(ValueError, match="No value in column 'v'"):
        fit_many(ESTIMATOR, X_train, [Y, 1 - Y]).predict([X_train, unmatched])


@pytest.mark.parametrize("values", [["Rome"], ["Rome"] * 59 + ["Oslo"], [None] * 60, ["NA", ""] * 30])
def test_new_categories_in_few_rows_or_beside_known_ones_are_missing(values):
    model = fit_categories(np.array(["Oslo", "Bern"]))
    assert model.decision_function({"v": values})[0] == model.decision_function({"v": None})[0]


def test_identifier_column_may_be_entirely_new():
    X_train, X_test = (
        pd.DataFrame({"x": Y, "id": [f"{prefix}{row}" for row in range(60)]}) for prefix in "ab"
    )
    assert_array_equal(ESTIMATOR.fit(X_train, Y).predict(X_test), Y)


@pytest.mark.parametrize("training_values", [["250.1", "250.10"], [2**60, 2**60 + 1]])
def test_number_that_matches_two_categories_is_rejected(training_values):
    with pytest.raises(ValueError, match="column 'v' of X matches several"):
        fit_categories(np.array(training_values)).predict(pd.DataFrame({"v": [float(training_values[0])]}))


@pytest.mark.parametrize("dtype", ["category", object])
def test_categories_may_mix_numbers_and_text(dtype):
    table, y = pd.DataFrame({"v": pd.Series([1, 2, "3+"] * 10, dtype=dtype)}), [0, 1, 0] * 10
    model = AdaBoostClassifier(categorical_features=["v"] if dtype is object else "from_dtype").fit(table, y)
    for prediction_input in (table, table.astype(str), table.to_numpy()):
        assert_array_equal(model.predict(prediction_input), y)
    assert_array_equal(model.predict({"v": [1.0, 2.0]}), [0, 1])
    models = fit_many(ESTIMATOR, X[:30], y, groups=table["v"].astype("category"))
    assert models.keys_.tolist() == ["1", "2", "3+"]


LABELS = {
    "years": [2023, 2024],
    "default": [0, 1],
    "mixed": ["age", 2024],
    "multiindex": pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
    "dates": pd.to_datetime(["2023-01-01", "2024-01-01"]),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_columns_with_labels_of_any_type_match_by_name(labels, tmp_path):
    table, y = pd.DataFrame(X, columns=labels), X[:, 0] > 0
    ESTIMATOR.fit(table, y).save(tmp_path / "model")
    model, reversed_table = load(tmp_path / "model"), table.iloc[:, ::-1]
    rows = [row for _, row in reversed_table.iterrows()]
    for prediction_input in (reversed_table, reversed_table.to_dict("list"), rows, X, pd.DataFrame(X)):
        assert_array_equal(model.predict(prediction_input), y)
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(fit_many(ESTIMATOR, [table, reversed_table], [y, y]).predict(table), [y, y])


def test_integer_labels_match_their_text_and_no_other_labels():
    table, y = pd.DataFrame(X, columns=[2023, 2024]), X[:, 0] > 0
    text = table.rename(columns=str)
    assert_array_equal(ESTIMATOR.fit(text, y).predict(table[[2024, 2023]]), y)
    assert_array_equal(ESTIMATOR.fit(table, y).predict(pl.from_pandas(text[["2024", "2023"]])), y)
    with pytest.raises(ValueError, match=r"(?s)unseen at fit time:\n- 2025.*missing:\n- 2023"):
        ESTIMATOR.predict(table.set_axis([2024, 2025], axis=1))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_of_weights_match_frames_of_targets_by_name(make_frame):
    targets, weights = {"a": Y, "b": X[:, 0] * X[:, 1] > 0}, {"b": 1.0 * (X[:, 0] > 0), "a": np.exp(X[:, 1])}
    y, weight = (np.stack([columns["a"], columns["b"]]) for columns in (targets, weights))
    expected = fit_many(ESTIMATOR, X, y, sample_weight=weight)
    models = fit_many(ESTIMATOR, X, make_frame(targets), sample_weight=make_frame(weights))
    assert_array_equal(models.decision_function(X), expected.decision_function(X))
    for batch in (models, expected):
        actual = batch.score(X, make_frame(targets), sample_weight=make_frame(weights))
        assert_array_equal(actual, expected.score(X, y, sample_weight=weight))
    misnamed = make_frame({"a": Y, "c": Y})
    with pytest.raises(ValueError, match=r"sample_weight has the columns \['a', 'c'\]"):
        fit_many(ESTIMATOR, X, make_frame(targets), sample_weight=misnamed)
    with pytest.raises(ValueError, match=r"y has the columns \['a', 'c'\]"):
        models.score(X, misnamed)


GROUP_LABELS = (X[:, 0] > 0) ^ (Y == 1)


@pytest.mark.parametrize("fallback", [None, "pooled"])
@pytest.mark.parametrize(
    ("training_values", "prediction_input"),
    [
        ([1, 2], ["1", "2"]),
        (["1", "2"], [1.0, 2.0]),
        (["North", "South"], ["north ", "SOUTH"]),
        (np.array(["2020-01-01", "2020-01-02"], "M8[ns]"), ["2020-01-01", "2020-01-02"]),
        (np.array(["2020-01-01", "2020-01-02"], "M8[D]"), np.array(["2020-01-01", "2020-01-02"], "M8[ns]")),
    ],
    ids=str,
)
def test_group_keys_match_in_another_type_or_spelling(training_values, prediction_input, fallback):
    models = fit_many(ESTIMATOR, X, GROUP_LABELS, groups=np.array(training_values)[Y], fallback=fallback)
    assert_array_equal(models.predict(X, groups=np.array(prediction_input)[Y]), GROUP_LABELS)


def test_many_rows_whose_keys_match_nothing_are_rejected_despite_the_fallback(tmp_path):
    groups = np.array([1, 2])[Y]
    groups[:2] = 8, 9
    fit_many(ESTIMATOR, X, GROUP_LABELS, groups=groups, fallback="pooled", min_group_size=5).save(
        tmp_path / "batch"
    )
    models = load(tmp_path / "batch")
    for unmatched in (["store 1", "store 2"], ["store 1", "store 1"], [3, 4]):
        with pytest.raises(ValueError, match="No value in groups"):
            models.predict(X, groups=unmatched * 30)
    for small_or_new in ([8, 9], [7, 7]):
        assert_array_equal(models.predict(X, groups=small_or_new * 30), models.pooled_.predict(X))


def test_callable_scorer_does_not_encode_the_rows_twice():
    def compute_accuracy(estimator, X, y):
        return estimator.score(X, y)

    table = pd.DataFrame({"v": np.array(["Oslo", "Bern"])[Y]})
    model = AdaBoostClassifier(early_stopping=True, scoring=compute_accuracy, random_state=0).fit(table, Y)
    assert model.validation_score_.tolist() == [1]
    assert fit_many(ESTIMATOR, table, Y).score(table, Y, scoring=compute_accuracy).tolist() == [1]


def test_scoring_rejects_text_labels_for_numeric_classes():
    for model in (ESTIMATOR.fit(X, Y), fit_many(ESTIMATOR, X, Y)):
        with pytest.raises(ValueError, match="y has labels such as '0'"):
            model.score(X, Y.astype(str))


def test_unmatched_column_is_rejected_from_twenty_rows():
    model = fit_categories(np.array(["Oslo", "Bern"]))
    assert len(model.predict({"v": ["Rome"] * 19 + [None]})) == 20
    with pytest.raises(ValueError, match="No value in column 'v'"):
        model.predict({"v": ["Rome"] * 20})


@pytest.mark.parametrize(
    ("values", "requires_match"),
    [(["a", "b"] * 5, (0,)), (["a", "b"] * 4 + ["a", None], ()), (["a"] * 10, ())],
)
def test_match_is_required_with_two_categories_and_five_rows_per_category(values, requires_match):
    assert read_table(pd.DataFrame({"v": values}))[1].requires_match == requires_match


def test_text_that_normalizes_to_two_categories_is_missing():
    _, schema = read_table(pd.DataFrame({"v": ["Oslo", "OSLO"]}))
    matrix = encode_table({"v": ["OSLO", "Oslo", "oslo"]}, schema, "Model")
    assert_array_equal(matrix[:, 0], [0, 1, np.nan])


def test_duplicate_of_a_training_column_is_rejected():
    table = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match=r"more than one column named \['a'\]"):
        ESTIMATOR.fit(table, Y).predict(table[["a", "b", "a"]])
