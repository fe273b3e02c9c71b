"""`to_text` describes the function that the model computes."""

import re

import numpy as np
import pandas as pd
import pytest

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor

pytestmark = pytest.mark.numpy_only


def evaluate_text(text, row):
    """Yield the leaf value that `row`, a dict, reaches in each tree of `text`."""

    def evaluate_condition(condition):
        name, operator, operand = condition.split(" ", 2)
        if operator == "<=":
            return (
                operand.endswith("missing") if pd.isna(row[name]) else row[name] <= float(operand.split()[0])
            )
        return pd.isna(row[name]) if operand.startswith("missing") else repr(row[name]) in operand

    for tree in text.split("\n\n")[1:]:
        lines = [line[2:] for line in tree.splitlines()[1:]]
        while lines[0].startswith("if "):
            else_index = lines.index("else:")
            lines = [
                line[2:]
                for line in (
                    lines[1:else_index] if evaluate_condition(lines[0][3:-1]) else lines[else_index + 1 :]
                )
            ]
        yield np.array(lines[0].split(), float)


def parse_conditions(model):
    return [line[10:] for line in model.to_text().splitlines()[2:] if line]


def test_stumps_are_merged_into_steps():
    X = pd.DataFrame({"age": [20, 30, 40, 50]})
    assert AdaBoostClassifier().fit(X, ["no", "no", "no", "yes"]).to_text().splitlines() == [
        "The score is the intercept plus one line for each feature.",
        "Above 0 it predicts 'yes', and otherwise 'no'.",
        "",
        " -5.7565  intercept",
        "",
        " -5.7565  age <= 45",
        "+17.2694  age > 45",
        " -5.7565  age is missing",
    ]
    X, y = problems.make_classification(features=1, levels=3)
    model = AdaBoostClassifier(n_estimators=100, algorithm="real").fit(X, y)
    assert parse_conditions(model) == [
        "intercept",
        "x0 <= 0.5",
        "0.5 < x0 <= 1.5",
        "x0 > 1.5",
        "x0 is missing",
    ]


@pytest.mark.parametrize("classes", [2, 3])
def test_evaluating_tree_text_reproduces_score(classes):
    X, y = problems.make_classification(rows=200, classes=classes, levels=6, missing=0.2)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(b=lambda t: t.b.map(dict(enumerate("uzvywx"))))
    model = AdaBoostClassifier(n_estimators=8, max_depth=4, algorithm="real").fit(table, y)
    text = model.to_text()
    scores = np.squeeze([sum(evaluate_text(text, row)) for row in table.to_dict("records")])
    np.testing.assert_allclose(scores, model.decision_function(table), atol=1e-3)


@pytest.mark.parametrize("depth", [1, 3])
def test_regressor_text_has_each_tree_and_weight(depth):
    X, y = problems.make_regression(levels=5)
    model = AdaBoostRegressor(n_estimators=3, max_depth=depth).fit(X, y)
    text = model.to_text()
    assert "weighted median" in text
    np.testing.assert_allclose(
        np.array(re.findall("weight (.+)", text), float), model.estimator_weights_, 1e-5
    )
    leaves = np.ravel(list(evaluate_text(text, {f"x{j}": X[0, j] for j in range(3)})))
    np.testing.assert_allclose(leaves, [tree.predict(X[:1])[0] for tree in model.estimators_], 1e-5)


@pytest.mark.parametrize(
    ("column", "condition"),
    [
        (pd.to_datetime(["2024-03-01", "2024-03-03"]), "x <= 2024-03-02"),
        (pd.to_datetime(["2024-03-01", "2024-03-02"], utc=True), "x <= 2024-03-01 12:00:00 UTC"),
        (pd.to_timedelta([1, 2], "D"), "x <= 1 day, 12:00:00"),
        (pd.to_timedelta([-2, -1], "h"), "x <= -1:30:00"),
        (pd.Categorical(pd.to_datetime(["2024-03-01", "2024-03-03"])), "x is 2024-03-01"),
        (["missing", "other"], "x is 'missing'"),
        ([123456788, 123456789], "x <= 123456788.5"),
        ([1.0, np.nan], "x is present"),
    ],
)
def test_values_are_formatted_by_column_type(column, condition):
    assert condition in parse_conditions(AdaBoostClassifier().fit(pd.DataFrame({"x": column}), [0, 1]))


def test_tree_text_formats_dates_and_durations():
    columns = pd.to_timedelta([1, 3], "h"), pd.to_datetime(["2024-03-01", "2024-03-03"])
    for column, condition in zip(columns, ["if x <= 2:00:00", "if x <= 2024-03-02"]):
        assert condition in AdaBoostRegressor().fit(pd.DataFrame({"x": column}), [0, 1]).to_text()


def test_close_thresholds_are_formatted_distinctly():
    model = AdaBoostClassifier().fit(problems.make_column(1, 1 + 2e-9, 1 + 4e-9), [0, 1, 0])
    assert "1.000000001 < x0 <= 1.000000003" in parse_conditions(model)


@pytest.mark.parametrize("depth", [1, 2])
def test_control_characters_in_names_are_escaped(depth):
    X, y = problems.make_categorical_problem()

    def fit_and_format(name, suffix):
        table = pd.DataFrame({name: [f"{code}{suffix}" for code in X[:, 0]], "_größe 'µ' $価格$": X[:, 1]})
        return AdaBoostClassifier(max_depth=depth).fit(table, [f"{label}{suffix}" for label in y]).to_text()

    escaped = fit_and_format("a\n+1.0000  b", "\r\u2028\x1b[2K")
    assert len(escaped.splitlines()) == len(fit_and_format("a", "x").splitlines())
    assert "_größe 'µ' $価格$ <= " in escaped and "\x1b" not in escaped


def test_text_of_models_without_splits():
    X = np.ones((10, 1))
    assert parse_conditions(AdaBoostClassifier().fit(X, np.arange(10) < 7)) == ["intercept"]
    assert parse_conditions(AdaBoostClassifier().fit(*problems.XOR)) == ["intercept"]
    assert AdaBoostClassifier().fit(X, ["a"] * 10).to_text().startswith("Always predicts 'a'")
    assert AdaBoostRegressor(n_estimators=1).fit(X, np.full(10, 2.5)).to_text().endswith("\n  2.5")
