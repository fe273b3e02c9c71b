"""Dask partitions are parsed and matched in the same way as an in-memory table."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.dask_cluster.partitioning import assert_same_fit, scatter_partitions
from xboost import AdaBoostClassifier, fit_many

pytestmark = pytest.mark.numpy_only

ROW_INDICES = np.arange(120)
Y = ROW_INDICES % 2


def test_partitions_match_local_schema_and_model(client):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2019-01-01", periods=120).astype(str),
            "size": pd.Categorical.from_codes(rng.integers(3, size=120), ["S", "M", "L"], ordered=True),
            "kids": pd.Categorical([1, 2] * 30 + [2, "3+"] * 30),
            "cabin": [f"deck {row}" if row % 10 == 0 else None for row in ROW_INDICES],
        }
    )
    y = ROW_INDICES / 60 + table["size"].cat.codes + Y + rng.normal(size=120) > 2.5
    expected, actual = (AdaBoostClassifier(n_estimators=6, monotonic_cst={"size": 1}) for _ in range(2))
    assert_same_fit(
        actual.fit(scatter_partitions(client, table, [60, 60]), scatter_partitions(client, y, [60, 60])),
        expected.fit(table, y),
    )


def test_integers_that_float64_merges_are_rejected(client):
    with pytest.raises(ValueError, match="column 0 of partition 0 of X that float64 cannot distinguish"):
        AdaBoostClassifier().fit(scatter_partitions(client, 2**60 + Y[:, None], [60, 60]), Y)


def test_lazy_predictions_convert_or_reject_unmatched_values():
    table = pd.DataFrame({"town": np.array(["Oslo", "Bern"])[Y]})
    models = fit_many(AdaBoostClassifier(), table, Y, groups=ROW_INDICES // 60, fallback="pooled")
    frame = dd.from_pandas(
        table.assign(town=table["town"].str.lower(), key=(ROW_INDICES // 60).astype(str)), 2
    )
    assert_array_equal(models.predict(frame[["town"]], groups=frame["key"]).compute(scheduler="sync"), Y)
    with pytest.raises(ValueError, match="No value in groups"):
        models.predict(frame[["town"]], groups="store " + frame["key"]).compute(scheduler="sync")
    with pytest.raises(ValueError, match="No value in column 'town'"):
        models.pooled_.predict(frame[["town"]] + "!").compute(scheduler="sync")
