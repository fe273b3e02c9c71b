"""`monotonic_cst` follows the order of an ordered category dtype."""

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xboost import AdaBoostClassifier, AdaBoostClassifierCV, fit_many, load, to_onnx
from xboost._data.tables import encode_table, read_table

pytestmark = pytest.mark.numpy_only

SIZES = ["tiny", "small", "medium", "large", "huge"]
RNG = np.random.default_rng(0)
CODES = RNG.choice([0, 1, 3, 4], 200)  # "medium" is in the dtype but in no row.
Y = RNG.random(200) < np.array([0.1, 0.6, 0, 0.4, 0.9])[CODES]
NUMERIC_TABLE = pd.DataFrame({"size": CODES, "x": RNG.normal(size=200)})
TABLE = NUMERIC_TABLE.assign(size=pd.Categorical.from_codes(CODES, SIZES, ordered=True))
GRID = {"size": [*SIZES, None], "x": [0.0] * 6}
NUMERIC_GRID = GRID | {"size": [*range(5), None]}


def make_estimator(**params):
    return AdaBoostClassifier(**{"n_estimators": 8, "monotonic_cst": {"size": 1}} | params)


@pytest.mark.parametrize(
    "table",
    [TABLE, pa.table(TABLE), pl.from_pandas(TABLE).cast({"size": pl.String}).cast({"size": pl.Enum(SIZES)})],
    ids=["pandas", "arrow", "polars"],
)
@pytest.mark.parametrize("monotonic_cst", [{"size": 1}, [1, 0]])
def test_constrained_ordered_category_gives_the_model_of_its_codes(table, monotonic_cst):
    scores = make_estimator(monotonic_cst=monotonic_cst).fit(table, Y).decision_function(GRID)
    assert_array_equal(scores, make_estimator().fit(NUMERIC_TABLE, Y).decision_function(NUMERIC_GRID))
    assert (np.diff(scores[:5]) >= 0).all() and scores[0] < scores[4]


@pytest.mark.parametrize("categories", [SIZES, [50, 40, 30, 20, 10], pd.interval_range(0, 25, 5)], ids=str)
def test_order_is_preserved_by_saving_and_onnx_export(categories, tmp_path):
    table = NUMERIC_TABLE.assign(size=pd.Categorical.from_codes(CODES, categories, ordered=True))
    make_estimator().fit(table, Y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    table.loc[0, "size"] = None
    expected = (
        make_estimator().fit(NUMERIC_TABLE, Y).predict_proba(NUMERIC_TABLE.assign(size=[np.nan, *CODES[1:]]))
    )
    assert_array_equal(model.predict_proba(table), expected)
    is_numeric = isinstance(categories[0], int)
    inputs = np.array([*categories, np.nan]) if is_numeric else np.array([*map(str, categories), ""], object)
    sizes = inputs[table["size"].cat.codes]
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"size": sizes[:, None], "x": table[["x"]].to_numpy()})[1], expected)


def test_explanations_use_the_category_names():
    model = make_estimator().fit(TABLE[["size"]], Y)
    shapes = model.shape_functions()
    assert_allclose(shapes.intercept + shapes["size"](SIZES), model.decision_function({"size": SIZES}))
    assert "size <= 'tiny'" in model.to_text()


def test_batches_and_searches_take_the_constraint_from_their_parameters():
    params = [{"monotonic_cst": {"size": 1}}, {"monotonic_cst": {"size": -1}}]
    models = fit_many(make_estimator(monotonic_cst=None), TABLE, Y, params=params)
    expected = [make_estimator(**entry).fit(TABLE, Y).decision_function(GRID) for entry in params]
    assert_allclose(models.decision_function(GRID), expected)
    search = AdaBoostClassifierCV({"monotonic_cst": [[-1, 0], [1, 0]]}, n_estimators=3, cv=2).fit(TABLE, Y)
    assert search.best_params_["monotonic_cst"] == [1, 0]
    with pytest.raises(ValueError, match=r"model 1.*does not constrain the column 'size'"):
        fit_many(make_estimator(), TABLE, Y, params=[{}, {"monotonic_cst": None}])


def test_unordered_category_cannot_be_constrained():
    with pytest.raises(ValueError, match="'size', but a categorical feature has no order"):
        make_estimator().fit(TABLE.assign(size=TABLE["size"].cat.as_unordered()), Y)


def test_floats_match_integer_categories_in_the_order_of_the_dtype():
    table = pd.DataFrame({"size": pd.Categorical([10, 30], [30, 10, 20], ordered=True)})
    _, schema = read_table(table, constraints=[{"size": 1}])
    matrix = encode_table({"size": np.array([10.0, 20.0, 30.0, np.nan])}, schema, "Model")
    assert_array_equal(matrix[:, 0], [1, 2, 0, np.nan])
