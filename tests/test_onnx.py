"""The exported model gives the same outputs in onnxruntime as the estimator."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from tests import problems
from xboost import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    DecisionStump,
    fit_many,
    to_onnx,
)
from xboost._core.trees import Trees

pytestmark = pytest.mark.numpy_only


def create_session(model):
    exported = to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    return onnxruntime.InferenceSession(exported.SerializeToString(), options)


def convert_to_input(column, onnx_type):
    if onnx_type == "tensor(string)":
        return column.astype(object).fillna("").to_numpy(object)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    return column.to_numpy(onnx_type.removeprefix("tensor(").removesuffix(")"))


def run_onnx(model, X):
    session = create_session(model)
    if isinstance(X, np.ndarray):
        return session.run(None, {"X": X})
    pairs = zip(session.get_inputs(), X, strict=True)
    return session.run(
        None, {tensor.name: convert_to_input(X[name], tensor.type)[:, None] for tensor, name in pairs}
    )


def assert_matches_estimator(model, X):
    results = run_onnx(model, X)
    assert_array_equal(results[0], model.predict(X))
    if hasattr(model, "classes_"):
        assert_allclose(results[1], model.predict_proba(X), rtol=0, atol=1e-12, strict=True)


def append_edge_case_rows(model, X):
    """Append rows equal to each threshold and to the next float above it, and rows of NaN and infinity."""
    thresholds = model._model.trees.threshold.astype(X.dtype)
    values = np.concatenate(
        [thresholds, np.nextafter(thresholds, np.inf), [np.nan, np.inf, -np.inf]], dtype=X.dtype
    )
    return np.vstack([X, np.repeat(values[:, None], X.shape[1], axis=1)])


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_labels_and_probabilities_match_for_every_algorithm(algorithm, classes, depth):
    X, y = problems.make_classification(classes=classes, missing=0.1)
    model = AdaBoostClassifier(algorithm=algorithm, max_depth=depth, n_estimators=20).fit(X, y)
    assert_matches_estimator(model, append_edge_case_rows(model, X))


@pytest.mark.parametrize("round_count", [1, 20])
def test_regressor_predictions_match(round_count):
    X, y = problems.make_regression(missing=0.1)
    model = AdaBoostRegressor(n_estimators=round_count).fit(X, y)
    assert_matches_estimator(model, append_edge_case_rows(model, X))


def test_stump_cv_estimator_and_batch_models_match():
    X, y = problems.make_classification(classes=3)
    assert_matches_estimator(DecisionStump().fit(X, y > 0), X)
    assert_matches_estimator(AdaBoostClassifierCV(cv=2, n_estimators=5).fit(X, y), X)
    for model in fit_many(AdaBoostClassifier(n_estimators=5), X, np.stack([y, y.clip(1), 0 * y])):
        assert_matches_estimator(model, X)


@pytest.mark.parametrize("threshold", ["midpoint", "lower"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adjacent_floats_are_distinguished(dtype, threshold):
    X = (1 + np.finfo(dtype).eps * np.arange(4)).astype(dtype)[:, None]
    model = AdaBoostClassifier(threshold=threshold).fit(X, [0, 0, 1, 1])
    assert_array_equal(run_onnx(model, X)[0], [0, 0, 1, 1])


def test_infinite_thresholds_route_as_in_predict():
    X = problems.make_column(-np.inf, -np.inf, 0, 1, np.inf, np.nan, np.nan)
    model = AdaBoostClassifier(max_depth=3).fit(X, [1, 1, 0, 0, 0, 1, 1])
    assert np.isinf(model._model.trees.threshold).any()
    assert_matches_estimator(model, append_edge_case_rows(model, X))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", problems.ALGORITHMS)
def test_huge_scores_give_finite_probabilities(algorithm, classes):
    X, y = problems.make_classification(classes=classes)
    assert_matches_estimator(
        AdaBoostClassifier(algorithm=algorithm, learning_rate=1e4, n_estimators=5).fit(X, y), X
    )


@pytest.mark.parametrize(
    ("X", "y"),
    [
        problems.XOR,
        (problems.XOR[0], [7] * 4),
        (np.ones((6, 2)), [0, 1, 2] * 2),
        (np.ones((3, 1)), [0, 1, 1]),
    ],
    ids=["no edge", "one class", "three tied classes", "constant"],
)
@pytest.mark.parametrize("depth", [1, 2])
def test_model_without_splits_matches(X, y, depth):
    assert_matches_estimator(AdaBoostClassifier(max_depth=depth).fit(X, y), X)
    assert_matches_estimator(AdaBoostRegressor(max_depth=depth).fit(X, y), X)


@pytest.mark.parametrize("classes", [2, 3])
def test_single_leaf_trees_combine_with_other_trees(classes):
    X, y = problems.make_classification(classes=classes)
    model = AdaBoostClassifier(max_depth=2, n_estimators=3).fit(X, y)
    trees = model._model.trees
    leaves = Trees.from_leaf_values(np.random.default_rng(0).normal(size=(2, trees.output_count)))
    assert_matches_estimator(
        model._copy_with_model(replace(model._model, trees=Trees.concat([leaves, trees, leaves]))), X
    )


@pytest.mark.parametrize("depth", [1, 4])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_categorical_features_take_original_values(dtype, depth):
    X, y = problems.make_categorical_problem(classes=3)
    X = (X * [0.1, 1]).astype(dtype)
    model = AdaBoostClassifier(categorical_features=[0], max_depth=depth, n_estimators=10).fit(X, y)
    assert_matches_estimator(
        model, np.vstack([X, np.array([[np.nan, 0], [99, 0], [-0.0, 0], [0.15, 0]], dtype)])
    )


def test_array_model_with_large_or_empty_categories_takes_matrix():
    X, y = problems.make_categorical_problem()
    X = np.column_stack([X * [1e17, 1], np.full(len(X), np.nan)])
    assert_matches_estimator(AdaBoostClassifier(categorical_features=[0, 2], threshold="lower").fit(X, y), X)


@pytest.mark.parametrize("classes", [2, 3])
def test_empty_input_gives_empty_outputs(classes):
    X, y = problems.make_classification(classes=classes)
    label, probabilities = run_onnx(AdaBoostClassifier().fit(X, y), X[:0])
    assert (label.shape, probabilities.shape) == ((0,), (0, classes))


def test_frame_with_missing_values_and_unseen_categories_matches():
    X = pd.read_csv(Path(__file__).parent / "data" / "penguins_raw.csv", parse_dates=["Date Egg"])
    y = X.pop("Species")
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    assert_matches_estimator(
        model, pd.concat([X, X.assign(Island="Atlantis"), X.assign(Island=None, Sex="?")])
    )


COLUMNS = {
    "text": lambda codes: pd.Series([f"é{code}$'漢" for code in codes]),
    "boolean": lambda codes: pd.Series(codes > 2),
    "boolean category": lambda codes: pd.Series(codes > 2, dtype="category"),
    "number category": lambda codes: pd.Series(codes * 10, dtype="category"),
    "large category": lambda codes: pd.Series(codes + 2**60, dtype="category"),
    "unsigned category": lambda codes: pd.Series(codes.astype(np.uint64) + 2**63, dtype="category"),
    "date": lambda codes: pd.Series(pd.to_datetime(codes, unit="D")),
    "zoned date": lambda codes: pd.Series(pd.to_datetime(codes, unit="h", utc=True).tz_convert("Asia/Tokyo")),
    "duration": lambda codes: pd.Series(pd.to_timedelta(codes, unit="ms")),
    "blank": lambda codes: pd.Series([None] * len(codes), dtype=object),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_column_type_has_documented_input(kind):
    X, y = problems.make_categorical_problem()
    table = pd.DataFrame({"a": COLUMNS[kind](X[:, 0].astype(int)), "b": X[:, 1]})
    for columns in (table, table[["a"]]):
        assert_matches_estimator(AdaBoostClassifier(threshold="lower").fit(columns, y), columns)


def test_unnamed_table_with_strings_has_one_input_per_column():
    table = pd.DataFrame([["a", 1.0], ["b", 2.0], ["a", 3.0], ["b", 0.0]])
    model = AdaBoostClassifier().fit(table.to_numpy(), [0, 1, 0, 1])
    assert [tensor.name for tensor in create_session(model).get_inputs()] == ["x0", "x1"]
    assert_matches_estimator(model, table)


def test_column_names_do_not_collide_with_tensor_names():
    X, y = problems.make_classification(classes=3)
    reference_graph = to_onnx(AdaBoostClassifier().fit(pd.DataFrame(X, columns=list("abc")), y)).graph
    names = [name for node in reference_graph.node for name in node.output] + [
        tensor.name for tensor in reference_graph.initializer
    ]
    names += ["X", "label_", "leaves", "after", "x0", "rows", '$a "b"', "größe/漢"]
    table = pd.DataFrame(np.resize(X.T, (len(names) + 2, len(X))).T)
    table.columns = pd.Index(["", "\ud800", *names], dtype=object)
    model = AdaBoostClassifier().fit(table, y)
    session = create_session(model)
    assert [tensor.name for tensor in session.get_inputs()] == ["x0_", "\\ud800", *names]
    assert [tensor.name for tensor in session.get_outputs()] == ["label__", "probabilities_"]
    assert_matches_estimator(model, table)


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([False, True]), None),
        (np.array([-3, 5], np.int8), None),
        (np.array([1, 2**64 - 1], np.uint64), None),
        (np.array([1, 2], np.float32), None),
        (np.array(["naïve", "漢"]), ["naïve", "漢"]),
        (np.array([b"a", b"\xff"]), ["a", "\\xff"]),
        (np.array(["2024-01-01", "2025-01-01"], "M8[D]"), ["2024-01-01", "2025-01-01"]),
    ],
)
def test_labels_keep_dtype_or_become_strings(classes, expected):
    X = problems.make_column(0, 1)
    label = run_onnx(AdaBoostClassifier().fit(X, classes), X)[0]
    assert_array_equal(label, classes if expected is None else np.array(expected, object), strict=True)


def test_multiclass_export_stores_each_tree_once():
    X, y = problems.make_classification(rows=400, classes=40)
    model = AdaBoostClassifier(algorithm="real", n_estimators=50).fit(X, y)
    assert to_onnx(model).ByteSize() < 1.5 * (50 * 2 * 40 * 8)
    assert_matches_estimator(model, X)


def test_batch_unfitted_model_and_non_estimator_are_rejected():
    X, y = problems.make_classification()
    with pytest.raises(TypeError, match=r"ModelBatch.*models\[i\]"):
        to_onnx(fit_many(DecisionStump(), X, np.stack([y, y])))
    with pytest.raises(NotFittedError):
        to_onnx(AdaBoostClassifier())
    with pytest.raises(TypeError, match="xboost estimator"):
        to_onnx("model")


def test_missing_onnx_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        to_onnx(DecisionStump().fit(*problems.XOR))


def test_importing_xboost_does_not_import_onnx():
    subprocess.run([sys.executable, "-c", "import sys, xboost; assert 'onnx' not in sys.modules"], check=True)
