"""scikit-learn's fit callbacks."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from tests import problems
from tests.oracles import assert_same_model
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, DecisionStump

pytest.importorskip("sklearn", minversion="1.10")
callback = pytest.importorskip("sklearn.callback")

X, Y = problems.make_classification(rows=120)


class RecordingCallback(callback.FitCallback):
    """Records the estimator of each round, and requests a stop after `max_rounds` rounds."""

    def __init__(self, max_rounds=None):
        self.max_rounds, self.estimators, self.task_names, self.teardown_count = max_rounds, [], [], 0

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.task_names.append(context.task_name)
        if context.task_name == "round":
            self.estimators.append(fitted_estimator)
        return len(self.estimators) == self.max_rounds

    def teardown(self, estimator, context):
        self.teardown_count += 1


class PropagatedRecordingCallback(callback.AutoPropagatedCallbackMixin, RecordingCallback):
    max_propagation_depth = None


@pytest.mark.numpy_only
@pytest.mark.parametrize(
    "estimator",
    [AdaBoostClassifier(), AdaBoostRegressor(), DecisionStump(), AdaBoostClassifierCV(n_estimators=3, cv=2)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_check_callback_support_passes(estimator):
    assert estimator_checks.check_callback_support(type(estimator).__name__, estimator) is None


@pytest.mark.parametrize(
    "model",
    [AdaBoostClassifier(n_estimators=40), AdaBoostRegressor(n_estimators=4, max_depth=2)],
    ids=["stumps", "regressor"],
)
def test_each_round_reports_the_partial_model(backend, model):
    recorder = RecordingCallback()
    actual = backend.fit(clone(model).set_callbacks(recorder), X, Y)
    assert_same_model(actual, clone(model).fit(X, Y), X)
    assert not hasattr(actual, "validation_score_")
    assert recorder.task_names == ["round"] * actual.n_estimators_ + ["fit"]
    assert_allclose([stage.predict(X) for stage in recorder.estimators], list(actual.staged_predict(X)))


@pytest.mark.parametrize("early_stopping", [False, True])
def test_callback_stops_the_fit_at_the_requested_round(backend, early_stopping):
    model = AdaBoostClassifier(learning_rate=0.1, early_stopping=early_stopping, random_state=0)
    actual = backend.fit(clone(model).set_callbacks(RecordingCallback(max_rounds=5)), X, Y)
    assert actual.stop_reason_ == "early_stopping"
    assert_array_equal(actual.predict(X), model.set_params(n_estimators=5).fit(X, Y).predict(X))
    assert actual.n_estimators_ == model.n_estimators_


@pytest.mark.numpy_only
def test_warm_start_reports_only_new_rounds():
    model, recorder = (
        AdaBoostClassifier(n_estimators=3, warm_start=True).fit(X, Y),
        RecordingCallback(max_rounds=2),
    )
    model.set_params(n_estimators=9).set_callbacks(recorder).fit(X, Y)
    assert [stage.n_estimators_ for stage in recorder.estimators] == [4, 5]
    assert_same_model(model, AdaBoostClassifier(n_estimators=5).fit(X, Y), X)


@pytest.mark.numpy_only
def test_failing_callback_is_torn_down_and_preserves_the_previous_fit():
    class FailingCallback(RecordingCallback):
        def on_fit_task_end(self, estimator, context):
            raise OSError("the log is full")

    model, failing_callback = AdaBoostClassifier(n_estimators=3).fit(X, Y), FailingCallback()
    with pytest.raises(OSError, match="the log is full"):
        model.set_params(n_estimators=9).set_callbacks(failing_callback).fit(X, Y)
    assert (model.n_estimators_, failing_callback.teardown_count) == (3, 1)


@pytest.mark.numpy_only
def test_callbacks_propagate_through_a_pipeline_and_the_search():
    search, recorder = AdaBoostClassifierCV(n_estimators=4, cv=2), PropagatedRecordingCallback()
    make_pipeline(StandardScaler(), search).set_callbacks(recorder).fit(X, Y)
    assert "search" in recorder.task_names
    assert (len(recorder.estimators), recorder.teardown_count) == (search.n_estimators_, 1)


@pytest.mark.numpy_only
def test_scoring_monitor_receives_sample_weight():
    monitor, sample_weight = (
        callback.ScoringMonitor(scoring_train="accuracy"),
        problems.make_weights(rows=120),
    )
    model = AdaBoostClassifier(n_estimators=4).set_callbacks(monitor).fit(X, Y, sample_weight)
    scores = [row["accuracy"] for row in monitor.get_logs().train_scores if row["task_name"] == "round"]
    assert_allclose(scores, list(model.staged_score(X, Y, sample_weight)))


@pytest.mark.numpy_only
def test_validation_data_is_routed_to_scoring_monitor_without_early_stopping():
    with sklearn.config_context(enable_metadata_routing=True):
        monitor = callback.ScoringMonitor(scoring_val="accuracy")
        monitor.set_on_fit_task_end_request(X_val=True, y_val=True)
        model = AdaBoostClassifier(n_estimators=4).set_callbacks(monitor)
        model.fit(X[:60], Y[:60], X_val=X[60:], y_val=Y[60:])
    scores = [row["accuracy"] for row in monitor.get_logs().val_scores if row["task_name"] == "round"]
    assert_allclose(scores, [accuracy_score(Y[60:], stage) for stage in model.staged_predict(X[60:])])


@pytest.mark.numpy_only
@pytest.mark.parametrize("enable_routing", [False, True])
def test_unknown_fit_argument_raises_type_error(enable_routing):
    with (
        sklearn.config_context(enable_metadata_routing=enable_routing),
        pytest.raises(TypeError, match="weights"),
    ):
        AdaBoostClassifier().fit(X, Y, weights=np.ones(120))
