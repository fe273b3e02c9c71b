"""Plots show the model's values, with its feature names and class labels."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb, to_rgba_array
from matplotlib.text import Text
from scipy import sparse

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostClassifierCV, AdaBoostRegressor, fit_many, plot

pytestmark = pytest.mark.numpy_only

PLOTS = {
    "shape_functions": lambda model, X, y, **kwargs: plot.shape_functions(model, **kwargs),
    "importances": lambda model, X, y, **kwargs: plot.importances(model, **kwargs),
    "decision_boundary": plot.decision_boundary,
    "sample_weights": plot.sample_weights,
    "training_curve": plot.training_curve,
    "margins": plot.margins,
}


@pytest.fixture(autouse=True)
def _use_agg_backend():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def render_texts(axes):
    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    return [text for text in figure.findobj(Text) if text.get_text()]


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize(
    ("estimator", "classes", "convert"),
    [(AdaBoostClassifier(), 3, np.array), (AdaBoostClassifierCV(n_estimators=9, cv=2), 2, sparse.csr_array)],
)
def test_plot_draws_on_given_axes(name, estimator, classes, convert):
    X, y = problems.make_classification(classes=classes, missing=0.1)
    ax = plt.subplot()
    assert PLOTS[name](estimator.fit(convert(X), y), convert(X), y, ax=ax) is ax
    assert ax.has_data() and render_texts(ax) and len(plt.get_fignums()) == 1


def test_model_without_trees_is_drawn_as_constant():
    X, y = problems.XOR
    model = AdaBoostClassifier().fit(X, y)
    assert len(model.estimators_) == 0
    (shape_ax,) = plot.shape_functions(model)
    assert shape_ax.get_xlabel() == "x0" and shape_ax.patches[0].get_data().values.tolist() == [0]
    importance_ax = plot.importances(model)
    assert not importance_ax.patches and not importance_ax.get_yticklabels()
    curve_ax = plot.training_curve(model, X, y)
    assert [len(line.get_ydata()) for line in curve_ax.lines] == [0]
    boundary_ax = plot.decision_boundary(model, X, y)
    (points,) = boundary_ax.collections  # There is no contour.
    np.testing.assert_array_equal(points.get_offsets(), X)
    np.testing.assert_allclose(points.get_facecolors(), to_rgba_array([f"C{label}" for label in y]))
    assert (boundary_ax.images[0].get_array() == [*to_rgb(f"C{model.predict(X)[0]}"), 0.1]).all()
    assert all(map(render_texts, [shape_ax, importance_ax, curve_ax, boundary_ax]))
    with pytest.raises(ValueError, match="at least one boosting round"):
        plot.sample_weights(model, X, y)


@pytest.mark.parametrize(
    ("name", "expected_label"),
    [
        ("shape_functions", None),
        ("margins", None),
        ("importances", "importance"),
        ("decision_boundary", "prediction"),
        ("sample_weights", "prediction"),
        ("training_curve", "R²"),
    ],
)
def test_regressor_is_plotted_or_rejected(name, expected_label):
    X, y = problems.make_regression()
    model = AdaBoostRegressor(n_estimators=3).fit(X, y)
    if expected_label is None:
        with pytest.raises(TypeError, match="regressor has no"):
            PLOTS[name](model, X, y)
    else:
        assert expected_label in {text.get_text() for text in render_texts(PLOTS[name](model, X, y))}


def test_regressor_surface_and_curve_match_model():
    X, y = problems.make_regression(features=2)
    model = AdaBoostRegressor(n_estimators=3).fit(X, y)
    mesh, points = plot.decision_boundary(model, X, y).collections
    corners = np.asarray(mesh.get_coordinates())
    centers = ((corners[:-1, :-1] + corners[1:, 1:]) / 2)[::10, ::10].reshape(-1, 2)
    np.testing.assert_allclose(mesh.get_array()[::10, ::10].ravel(), model.predict(centers))
    np.testing.assert_allclose(points.get_facecolors(), mesh.cmap(mesh.norm(y)))
    (curve,) = plot.training_curve(model, X_val=X, y_val=y).lines
    np.testing.assert_allclose(curve.get_ydata(), list(model.staged_score(X, y)))


def test_plotted_data_matches_model():
    X, y, _ = problems.load_textbook_problem()
    model = AdaBoostClassifier().fit(X, y)
    steps, function = plot.shape_functions(model, "x1").patches[0].get_data(), model.shape_functions()["x1"]
    np.testing.assert_allclose(steps.values, function.values)
    np.testing.assert_allclose(steps.edges[1:-1], function.cuts)
    areas = plot.sample_weights(model, X, y, after=3).collections[-1].get_sizes()
    np.testing.assert_allclose(areas / areas.sum(), list(model.staged_sample_weights(X, y))[2])
    errors = plot.training_curve(model, X, y).lines[0].get_ydata()
    np.testing.assert_allclose(1 - errors, list(model.staged_score(X, y)))
    margins = plot.margins(model, X, y, rounds=[5]).lines[-1].get_xdata()[1:]
    np.testing.assert_allclose(margins, np.sort(model.truncated(5).margins(X, y)))
    bars = [bar.get_width() for bar in plot.importances(model).patches]
    np.testing.assert_allclose(bars, np.sort(model.feature_importances_)[::-1])


def test_boundary_matches_prediction_with_other_features_at_median():
    X, y = problems.make_classification(rows=201, features=4, classes=3)
    model = AdaBoostClassifier(max_depth=2).fit(X, y)
    (image,) = plot.decision_boundary(model, X, features=[3, "x0"]).images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    rows = np.tile(np.median(X, axis=0), (len(pixels), 1))
    rows[:, 3], rows[:, 0] = np.linspace(left, right, len(rows)), np.linspace(bottom, top, len(rows))[120]
    colors = to_rgba_array([f"C{label}" for label in model.predict(rows)])
    np.testing.assert_allclose(pixels[120, :, :3], colors[:, :3])


def test_bootstrap_batch_is_drawn_as_quantile_band():
    X, y = problems.make_classification()
    counts = np.random.default_rng(0).poisson(size=(21, len(y)))
    models = fit_many(AdaBoostClassifier(n_estimators=10), X, y, sample_weight=counts)
    band, line = (patch.get_data() for patch in plot.shape_functions(models, 0, level=0.8).patches)
    values = [model.shape_functions()[0](line.edges[1:]) for model in models]
    expected = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
    np.testing.assert_allclose([band.baseline, line.values, band.values], expected, atol=1e-12)


@pytest.mark.parametrize("name", ["shape_functions", "importances", "decision_boundary", "sample_weights"])
def test_names_are_not_parsed_as_mathtext(name):
    X, y = problems.make_classification(rows=200, classes=3)
    names, labels = ["$\\oops$", "_größe 'µ'", 'цена "$" $'], np.array(["_a", "$\\b$", "é"])
    table = pd.DataFrame(X, columns=names).assign(**{names[2]: np.where(X[:, 2] > 0, "$\\up$", "_down")})
    model = AdaBoostClassifier(algorithm="real").fit(table, labels[y])
    texts = render_texts(PLOTS[name](model, table, labels[y]))
    expected = {"importances": names, "shape_functions": [*names, *labels, "$\\up$", "_down"]}
    assert {text.get_text() for text in texts if not text.get_parse_math()} >= set(
        expected.get(name, [*names[:2], *labels])
    )


@pytest.mark.parametrize("name", ["shape_functions", "decision_boundary"])
def test_times_are_drawn_as_dates_and_durations(name):
    X, y = problems.make_classification(features=2, missing=0.1)
    days = [pd.to_timedelta(np.round(column), "D") for column in (X[:, 0] * 900, X[:, 1] * 9)]
    table = pd.DataFrame({"joined": pd.Timestamp("2020-01-01") + days[0], "wait": days[1]})
    texts = render_texts(PLOTS[name](AdaBoostClassifier().fit(table, y), table, y))
    assert {"2020", "wait (days)"} <= {text.get_text() for text in texts}


def test_invalid_arguments_are_rejected():
    X, y = problems.make_categorical_problem()
    model = AdaBoostClassifier(n_estimators=5, categorical_features=[0]).fit(X, y)
    with pytest.raises(ValueError, match="two numeric features"):
        plot.decision_boundary(model, X)
    with pytest.raises(ValueError, match="after"):
        plot.sample_weights(model, X, y, after=6)
    with pytest.raises(ValueError, match="one axes for each"):
        plot.shape_functions(model, [0, 1], ax=plt.subplot())
    with pytest.raises(ValueError, match="at least one feature"):
        plot.shape_functions(model, [])
    with pytest.raises(ValueError, match=r"level must be in \(0, 1\], got 90"):
        plot.shape_functions(model, level=90)
    with pytest.raises(ValueError, match="both or neither"):
        plot.training_curve(model, X)
    batch = fit_many(AdaBoostClassifier(n_estimators=2), X, np.array([y, y + 1]))
    with pytest.raises(ValueError, match="different classes"):
        plot.shape_functions(batch)
    with pytest.raises(TypeError, match=r"models\[i\]"):
        plot.importances(batch)


@pytest.mark.parametrize("name", PLOTS)
def test_missing_matplotlib_error_gives_install_command(name, monkeypatch):
    X, y = problems.make_classification()
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        PLOTS[name](AdaBoostClassifier(n_estimators=2).fit(X, y), X, y)


def test_importing_does_not_load_matplotlib():
    subprocess.run(
        [sys.executable, "-c", "import sys, xboost.plot; assert 'matplotlib' not in sys.modules"], check=True
    )
