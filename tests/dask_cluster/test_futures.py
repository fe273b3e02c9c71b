"""A fit uses only the futures that the client creates, and does not release the user's futures."""

import sys

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Future, futures_of, wait

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier

pytestmark = pytest.mark.numpy_only


def test_fit_constructs_no_future_and_keeps_user_futures(client, monkeypatch):
    X, y = problems.make_classification()
    frame, labels = client.persist(
        [dd.from_pandas(part, npartitions=3) for part in (pd.DataFrame(X), pd.Series(y))]
    )
    wait([frame, labels])
    callers, original_init = set(), Future.__init__

    def record_caller(*args, **kwargs):
        callers.add(sys._getframe(1).f_globals["__name__"].partition(".")[0])
        original_init(*args, **kwargs)

    monkeypatch.setattr(Future, "__init__", record_caller)
    model = AdaBoostClassifier(n_estimators=3).fit(frame, labels)
    assert "distributed" in callers
    assert "xboost" not in callers
    assert_same_model(model, AdaBoostClassifier(n_estimators=3).fit(X, y), X)
    assert sum(map(len, client.gather(futures_of(frame)))) == len(X)
