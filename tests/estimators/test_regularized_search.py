"""The regularization parameters of `AdaBoostClassifierCV`."""

import pytest
from sklearn.model_selection import cross_val_score

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostClassifierCV

pytestmark = pytest.mark.numpy_only


def test_search_score_matches_cross_val_score():
    X, y = problems.make_classification(rows=150)
    params = {"algorithm": "gentle", "max_depth": 3, "n_estimators": 3, "random_state": 0}
    params |= {"min_samples_leaf": 0.05, "subsample": 0.8, "l2_regularization": 2.0}
    params |= {"max_features": 2, "interaction_cst": "pairwise"}
    search = AdaBoostClassifierCV(cv=3, **params).fit(X, y)
    expected = cross_val_score(AdaBoostClassifier(**params), X, y, cv=3).mean()
    assert search.cv_results_["mean_test_score"][-1] == pytest.approx(expected)
