"""Compatibility with scikit-learn's estimator checks, meta-estimators and metadata routing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from tests import problems
from tests.oracles import assert_same_model
from tests.problems import ALGORITHMS
from xboost import (
    AdaBoostClassifier,
    AdaBoostClassifierCV,
    AdaBoostRegressor,
    AdaBoostRegressorCV,
    DecisionStump,
    fit_many,
)

pytestmark = pytest.mark.numpy_only


@pytest.mark.parametrize(
    "estimator",
    [
        *(AdaBoostClassifier(algorithm=algorithm, n_estimators=10) for algorithm in ALGORITHMS),
        AdaBoostRegressor(n_estimators=10),
        AdaBoostRegressor(n_estimators=10, algorithm="least_squares"),
        AdaBoostClassifierCV(n_estimators=10, cv=2),
        AdaBoostRegressorCV(n_estimators=10, cv=2, algorithm="least_squares"),
        DecisionStump(),
    ],
    ids=[*ALGORITHMS, "regressor", "least_squares", "cv", "regressor_cv", "stump"],
)
def test_estimator_checks_pass(estimator):
    expected_failures = {
        "check_class_weight_classifiers": "requires an accuracy that boosted stumps do not reach",
        "check_array_api_same_namespace": "a fitted model predicts on any array library, instead of raising",
    }
    if sklearn.__version__.startswith("1.6."):
        expected_failures["check_array_api_input"] = "selects a version of the standard before 2024.12"
    results = check_estimator(estimator, expected_failed_checks=expected_failures, on_skip=None, on_fail=None)
    assert {
        result["check_name"]: result["exception"] for result in results if result["status"] == "failed"
    } == {}
    assert sum(result["status"] == "passed" for result in results) > 40


def test_default_params_match_the_documentation():
    assert (
        AdaBoostClassifier().get_params().items()
        >= {
            "estimator": None,
            "n_estimators": 50,
            "learning_rate": 1.0,
            "algorithm": "discrete",
            "max_depth": 1,
            "max_bins": "auto",
            "threshold": "midpoint",
            "categorical_features": "from_dtype",
            "early_stopping": False,
            "validation_fraction": 0.1,
            "n_iter_no_change": 20,
            "scoring": "loss",
            "tol": 1e-7,
            "backend": "auto",
        }.items()
    )
    assert (AdaBoostRegressor().max_depth, AdaBoostRegressor().loss) == (3, "linear")


def test_only_estimator_is_positional():
    with pytest.raises(TypeError):
        AdaBoostClassifier(None, 100)


@pytest.mark.parametrize(
    "tree_params",
    [{"max_depth": 1}, {"max_depth": 3, "min_samples_leaf": 5}, {"max_depth": None, "max_leaf_nodes": 4}],
    ids=str,
)
def test_decision_tree_estimator_sets_the_tree_params(tree_params):
    X, y = problems.make_classification()
    tree = DecisionTreeClassifier(random_state=3, **tree_params)
    model = AdaBoostClassifier(tree, n_estimators=5).fit(X, y)
    assert_same_model(model, AdaBoostClassifier(n_estimators=5, **tree_params).fit(X, y), X)
    assert not hasattr(tree, "tree_")


def test_decision_tree_of_depth_one_ignores_max_leaf_nodes():
    X, y = problems.make_classification()
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1, max_leaf_nodes=6), n_estimators=1)
    assert len(np.unique(model.set_params(algorithm="gentle").fit(X, y).decision_function(X))) == 2


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (AdaBoostClassifier(DecisionTreeClassifier(criterion="entropy")), "criterion"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_features=1)), "max_features"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), max_depth=3), "max_depth"),
        (AdaBoostClassifier(LogisticRegression()), "LogisticRegression"),
    ],
)
def test_unsupported_estimator_error_names_the_cause(model, name):
    with pytest.raises((ValueError, TypeError), match=name):
        model.fit(*problems.make_classification())


def test_nested_max_depth_grid_matches_the_flat_grid():
    X, y = problems.make_classification(rows=150)
    nested = GridSearchCV(
        AdaBoostClassifier(DecisionTreeClassifier(), n_estimators=5), {"estimator__max_depth": [1, 3]}
    )
    flat = GridSearchCV(AdaBoostClassifier(n_estimators=5), {"max_depth": [1, 3]})
    assert_array_equal(*(search.fit(X, y).cv_results_["mean_test_score"] for search in (nested, flat)))


def test_pipeline_routes_sample_weight():
    (X, y), sample_weight = problems.make_classification(), problems.make_weights()
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            AdaBoostClassifier(n_estimators=8).set_fit_request(sample_weight=True),
        ).fit(X, y, sample_weight=sample_weight)
    assert_allclose(
        pipeline.predict_proba(X),
        AdaBoostClassifier(n_estimators=8).fit(X, y, sample_weight).predict_proba(X),
    )


def test_frame_with_string_column_fits_and_pickles():
    X, y = problems.make_categorical_problem()
    frame = pd.DataFrame({"shop": np.array(list("abcdef"))[X[:, 0].astype(int)], "price": X[:, 1]})
    model = AdaBoostClassifier(n_estimators=8).fit(frame, y)
    expected = clone(model).set_params(categorical_features=[0]).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(frame), expected)
    restored = pickle.loads(pickle.dumps(model))
    assert restored.feature_names_in_.tolist() == ["shop", "price"]
    assert_allclose(restored.predict_proba(frame[["price", "shop"]]), expected)
    assert_allclose(restored.predict_proba(frame.to_dict("records")), expected)
    assert_allclose(restored.predict_proba(frame.to_dict("records")[0]), expected[:1])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_class_weight_can_name_a_class_absent_from_y():
    X, y = problems.make_classification()
    model = AdaBoostClassifier(n_estimators=5, class_weight={0: 1, 1: 2, 2: 5}).fit(X, y)
    assert_same_model(model, AdaBoostClassifier(n_estimators=5).fit(X, y, 1 + y), X)
    with pytest.raises(ValueError, match=r"keys \['1'\].*classes \[1\]"):
        model.set_params(class_weight={0: 1, "1": 2}).fit(X, y)
    with pytest.raises(ValueError, match=r"class_weight\[2\]"):
        model.set_params(class_weight={0: 1, 1: 2, 2: -5}).fit(X, y)


@pytest.mark.parametrize(
    "scoring",
    [lambda model, X, y: model.score(X, y), make_scorer(lambda y, predicted: np.mean(y == predicted))],
)
def test_cv_and_batch_warn_about_a_scorer_without_sample_weight(scoring):
    (X, y), weight = problems.make_classification(), np.full(80, 2.0)
    search = AdaBoostClassifierCV(n_estimators=3, cv=2)
    models = fit_many(AdaBoostClassifier(n_estimators=3), X, [y, 1 - y])
    expected_scores = models.score(X, y)
    with pytest.warns(UserWarning, match="has no sample_weight parameter"):
        assert (
            clone(search).set_params(scoring=scoring).fit(X, y, weight).best_score_
            == search.fit(X, y).best_score_
        )
    with pytest.warns(UserWarning, match="has no sample_weight parameter"):
        assert_allclose(models.score(X, y, sample_weight=weight, scoring=scoring), expected_scores)


@pytest.mark.parametrize("name", ["groups", "site"])
def test_groups_are_routed_to_the_splitter(name):
    (X, y), groups = problems.make_classification(), np.arange(80) % 5
    expected = AdaBoostClassifierCV(n_estimators=3, cv=GroupKFold(3)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        cv_splitter = GroupKFold(3) if name == "groups" else GroupKFold(3).set_split_request(groups=name)
        actual = AdaBoostClassifierCV(n_estimators=3, cv=cv_splitter)
        make_pipeline(StandardScaler(), actual).fit(X, y, **{name: groups})
        assert len(cross_val_score(actual, X, y, cv=2, params={name: groups}, error_score="raise")) == 2
    assert_allclose(actual.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize("cls", [AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, DecisionStump])
def test_array_api_tag_is_set(cls):
    assert get_tags(cls()).array_api_support


def test_feature_names_can_be_replaced_and_removed():
    X, y = problems.make_classification()
    model = AdaBoostClassifier(n_estimators=5).fit(pd.DataFrame(X, columns=list("abc")), y)
    expected = model.predict_proba(X)
    model.feature_names_in_ = np.array(list("xyz"))
    assert_array_equal(model.predict_proba(pd.DataFrame(X[:, ::-1], columns=list("zyx"))), expected)
    for names in ["x", "y"], ["x", "x", "z"], "xyz":
        with pytest.raises(ValueError, match="feature_names_in_"):
            model.feature_names_in_ = names
    del model.feature_names_in_
    assert not hasattr(model, "feature_names_in_")
