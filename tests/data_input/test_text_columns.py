"""Text that holds numbers, quantities or dates gives the clean result or is rejected."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from xboost import AdaBoostClassifier, fit_many
from xboost._data.tables import encode_table, read_table, read_tables

pytestmark = pytest.mark.numpy_only

RNG = np.random.default_rng(0)
DATES = pd.Series(pd.Timestamp("2018-01-01") + pd.to_timedelta(RNG.integers(0, 900, 400), unit="D"))
MASSES = RNG.uniform(1, 150, 100)
IDS = RNG.integers(1, 5000, 100)
LARGE_CODES = [1234567890123456789, 1234567890123456788]


def make_object_array(columns):
    return np.array(list(columns.values()), object).T


def make_row_list(columns):
    return [list(row) for row in zip(*columns.values())]


parametrize_container = pytest.mark.parametrize(
    "make_table", [pd.DataFrame, pl.DataFrame, pa.table, make_object_array, make_row_list]
)


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_iso_dates_from_csv_give_the_model_of_the_datetime_column(read_csv):
    clean, y = pd.DataFrame({"day": DATES}), (DATES > "2019-03-31").to_numpy()
    text = read_csv(io.StringIO(clean.to_csv(index=False)))
    model, expected = (
        AdaBoostClassifier().fit(text[:300], y[:300]),
        AdaBoostClassifier().fit(clean[:300], y[:300]),
    )
    assert model.score(text[300:], y[300:]) >= 0.99
    for table in (text, clean):
        assert_array_equal(model.decision_function(table), expected.decision_function(clean))


@parametrize_container
@pytest.mark.parametrize(
    ("date_format", "kind"),
    [
        ("%Y-%m-%d", "datetime"),
        (" %Y-%m-%d %H:%M:%S", "datetime"),
        ("%Y%m%dT%H%M", "datetime"),
        ("%Y-%m-%dT%H:%M:%SZ", "datetime_utc"),
        ("%Y-%m-%dT01:00+01:00", "datetime_utc"),
    ],
)
def test_iso_text_is_a_date(make_table, date_format, kind):
    matrix, schema = read_table(make_table({"day": [*DATES[:5].dt.strftime(date_format), "NA", None]}))
    assert (schema.times, schema.categories) == ({0: kind}, {})
    assert_array_equal(matrix[:, 0], [*read_table(DATES[:5].to_frame())[0][:, 0], np.nan, np.nan])


def test_iso_month_is_its_first_day():
    assert read_table([["1970-01"], ["1970-02"]])[0].tolist() == [[0], [31 * 86400]]


def test_iso_text_and_dates_share_a_feature_across_tables():
    matrix, schema, _ = read_tables([pd.DataFrame({"day": ["1970-01-02"]}), pd.DataFrame({"day": DATES[:1]})])
    assert schema.times == {0: "datetime"} and matrix[0, 0] == 86400


@pytest.mark.parametrize(
    "date_format",
    [
        "%m/%d/%Y",
        "%d/%m/%y",
        "%d.%m.%Y",
        "%Y/%m/%d %H:%M",
        "%m/%d/%Y %I %p",
        "%B %d, %Y",
        "%d-%b-%y",
        "%d mars %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%d %H:%M:%S UTC",
        "%b %Y",
        "%m/%Y",
        "%YQ1",
    ],
)
def test_dates_in_other_formats_are_rejected_with_the_conversion(date_format):
    values = DATES.dt.strftime(date_format)
    with pytest.raises(ValueError, match=r"dates stored as text in column 'day'.*to_datetime") as error:
        read_table(pd.DataFrame({"day": values}))
    assert repr(values.min()) in str(error.value)
    assert len(read_table(pd.DataFrame({"day": values}), ["day"])[1].categories[0]) == values.nunique()


@pytest.mark.parametrize("outlier", ["unknown", "?", "0000-00-00", "03/14/2019", "2019-03-14T00:00Z"])
def test_outlier_among_iso_dates_is_named(outlier):
    with pytest.raises(ValueError, match="column 'day'") as error:
        read_table(pd.DataFrame({"day": [*DATES.dt.strftime("%Y-%m-%d"), outlier]}))
    assert repr(outlier) in str(error.value)


@pytest.mark.parametrize(
    "template",
    ["{:.1f} kg", "{:.0f}kg", "{:.1f} °C", "{:.1f} km/h", "USD {:.2f}", "${:.1f}M", "<{:.1f}", "{:.0f}:30",
     "{:.0f} days 04:00:00", "PT{:.0f}M", "5'{:.0f}\"", "{:.0f} sq. ft."],
)  # fmt: skip
def test_quantities_are_rejected_with_an_example(template):
    values = [template.format(mass) for mass in MASSES]
    with pytest.raises(ValueError, match=r"column 'mass'.*Convert the column to numbers") as error:
        read_table(pd.DataFrame({"mass": values}))
    assert repr(min(values)) in str(error.value)


@parametrize_container
def test_quantities_in_mixed_units_are_rejected_in_every_container(make_table):
    table = make_table({"mass": [f"{mass:.1f} kg" if mass > 50 else f"{mass:.0f}00 g" for mass in MASSES]})
    with pytest.raises(ValueError, match=r"quantities stored as text in column ('mass'|0)"):
        fit_many(AdaBoostClassifier(), table, MASSES > 80)


@pytest.mark.parametrize(
    "template",
    ["shop {}", "#{}", "P{}", "{}-A", "{}B", "{}.jpg", "1.2.{}", "10.0.{}.1", "{:x}z", "E{}.9", "{}/2019",
     "555-{:04}", "2019-03-14-{:04}"],
)  # fmt: skip
def test_codes_that_contain_digits_stay_categorical(template):
    values = [template.format(number) for number in IDS]
    assert read_table(pd.DataFrame({"code": values}))[1].categories[0].tolist() == sorted(set(values))


@pytest.mark.parametrize(
    "values", [["36 months", "60 months"], ["1st", "2nd", "3rd"], ["0-9", "10-19", "20-29"]]
)
def test_few_quantities_stay_categorical(values):
    assert read_table(pd.DataFrame({"band": values}))[1].categories[0].tolist() == sorted(values)


@parametrize_container
@pytest.mark.parametrize("codes", [["250.1", "250.10"], list(map(str, LARGE_CODES)), LARGE_CODES])
def test_codes_that_float64_merges_are_distinct_if_listed_and_else_rejected(make_table, codes):
    table, y = make_table({"code": codes * 20, "other": [0.5] * 40}), [0, 1] * 20
    assert AdaBoostClassifier(categorical_features=[0]).fit(table, y).score(table, y) == 1
    with pytest.raises(ValueError, match=r"column ('code'|0).*categorical_features") as error:
        AdaBoostClassifier().fit(table, y)
    assert all(str(code) in str(error.value) for code in codes)


@pytest.mark.parametrize(
    "codes", [[10**20, 10**20 + 1], [-1, 2**63 + 1, 2**63 + 2], [2**60, 2**60 + 1, np.nan]]
)
def test_integer_categories_beyond_every_dtype_stay_distinct(codes):
    rows = [[code] for code in codes]
    matrix, schema = read_table(rows, [0])
    assert len(np.unique(matrix)) == len(codes)
    assert_array_equal(encode_table(rows, schema, "Model"), matrix)


def test_large_integers_that_stay_distinct_are_numbers():
    nanoseconds = DATES.to_numpy("M8[ns]").astype(np.int64)[:, None]
    for table in (nanoseconds, pd.DataFrame(nanoseconds)):
        assert_array_equal(read_table(table)[0], nanoseconds)


def test_signed_zeros_in_text_are_numbers():
    assert read_table([["0.0"], ["-0.0"], ["1.5"]])[0].tolist() == [[0], [0], [1.5]]


@parametrize_container
def test_blank_text_is_missing(make_table):
    assert_array_equal(read_table(make_table({"town": ["Oslo", "", " "]}))[0][:, 0], [0, np.nan, np.nan])


@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("separator", [";", "\t"])
def test_file_read_with_the_wrong_separator_is_rejected(read_csv, separator):
    table = read_csv(io.StringIO("town;age\nOslo;31\nBern;45\n".replace(";", separator)))
    with pytest.raises(ValueError, match="Read the file with the separator"):
        read_table(table)
    assert len(read_table(table, [0])[1].categories[0]) == 2


def test_quantities_are_categories_up_to_ten_distinct_values():
    rows = [[f"{month_count} months"] for month_count in range(1, 12)]
    assert len(read_table(rows[:10])[1].categories[0]) == 10
    with pytest.raises(ValueError, match="quantities stored as text"):
        read_table(rows)


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame])
def test_integers_that_float64_merges_are_rejected_in_a_later_column(make_table):
    with pytest.raises(ValueError, match="column 'code' of X that float64 cannot distinguish"):
        read_table(make_table({"count": [1, 2], "size": [0.5, 1.5], "code": LARGE_CODES}))


def test_numbers_padded_with_spaces_give_the_numeric_model():
    values = np.random.default_rng(0).normal(size=100).round(3) + 0.0
    padded = pd.DataFrame({"v": [f"{value:8.3f}" for value in values]})
    actual = AdaBoostClassifier().fit(padded, values > 0.2)
    expected = AdaBoostClassifier().fit(values[:, None], values > 0.2)
    np.testing.assert_array_equal(actual.predict_proba(padded), expected.predict_proba(values[:, None]))
