"""Plots of fitted models. Each function takes a model and an optional `ax`, and returns the axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse, stats

from xboost._core.arrays import to_host
from xboost._core.trees import LEAF
from xboost._core.typing import TableLike, VectorLike
from xboost._data.targets import read_target
from xboost._estimators.base import FittedClassifier, FittedEstimator, find_known_class_indices
from xboost._estimators.model_batch import ModelBatch
from xboost._fit.params import check_integer
from xboost._inspection.shape_functions import (
    ShapeFunction,
    compute_quantile_band,
    find_feature_index,
    restore_units,
)
from xboost._inspection.text import escape_text, format_categories
from xboost._model import predict
from xboost._model.model import Model
from xboost._model.probability import compute_probabilities, predict_class_indices

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

__all__ = [
    "decision_boundary",
    "importances",
    "margins",
    "sample_weights",
    "shape_functions",
    "training_curve",
]

#: Prevents feature names and labels from being parsed as mathtext or TeX.
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_BAND_STYLE: dict[str, Any] = {"fill": True, "alpha": 0.2}
_SCATTER_STYLE: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4}
_DURATION_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_MAX_CATEGORIES, _GRID_SIZE = 20, 300


def shape_functions(
    model: FittedEstimator | ModelBatch,
    features: str | int | Sequence[str | int] | None = None,
    *,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
    max_features: int = 6,
    level: float = 0.9,
) -> Axes | Sequence[Axes] | np.ndarray:
    """Plot the contribution of each feature to the score of a model of stumps.

    Each feature is drawn on separate axes. A categorical feature shows at most 20 categories, those with the
    largest contributions.

    Parameters
    ----------
    model : estimator or ModelBatch
        A fitted classifier or least-squares regressor of stumps, or a batch of them with equal classes, such
        as bootstrap fits. A batch is drawn as its pointwise median and a quantile band.
    features : str, int or sequence of str or int, default=None
        Names or indices of the features. If None, the most important features that the model uses.
    ax : matplotlib.axes.Axes or array-like of Axes, default=None
        One axes per feature. If None, a new figure is created, whose axes share the scale of the score.
    max_features : int, default=6
        Maximum number of features to draw when `features` and `ax` are both None.
    level : float, default=0.9
        Fraction of a batch's models that the band covers, in (0, 1].

    Returns
    -------
    matplotlib.axes.Axes or ndarray of Axes
        `ax` if it was given. Otherwise one axes if `features` is a single name or index, or else an array of
        shape (n_plotted_features,).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> [ax.get_xlabel() for ax in plot.shape_functions(model, [2, 3])]
    ['x2', 'x3']
    """
    estimators = list(model) if isinstance(model, ModelBatch) else [model]
    first_model = _get_fitted_model(estimators[0])
    shapes: list[Any] = [estimator.shape_functions() for estimator in estimators]
    for index, other in enumerate(shapes):
        if not np.array_equal(other.classes, shapes[0].classes):
            raise ValueError(f"Models 0 and {index} have different classes. Resample within each class.")
    is_single_feature = isinstance(features, str | int | np.integer)
    panels = np.ravel(np.asarray(ax, object))
    if features is None:
        used = {function.feature for model_shapes in shapes for function in model_shapes.used} or {0}
        total_importances = sum(estimator.feature_importances_ for estimator in estimators)
        order = np.argsort(-total_importances, kind="stable").tolist()
        max_count = check_integer("max_features", max_features, 1) if ax is None else len(panels)
        features = [feature for feature in order if feature in used][:max_count]
    keys = [features] if isinstance(features, str | int | np.integer) else features
    features = [find_feature_index(first_model.schema, key) for key in keys]
    if not features:
        raise ValueError("features must list at least one feature, got an empty sequence.")
    if ax is None:
        panels = _create_axes_grid(len(features))
    elif len(panels) < len(features):
        raise ValueError(f"ax must have one axes for each of {len(features)} features, got {len(panels)}.")
    for panel, feature in zip(panels, features):
        functions = [model_shapes[feature] for model_shapes in shapes]
        _draw_shape_function(panel, first_model, functions, level, legend=panel is panels[0])
    if ax is None:  # Share the score limits, so that effect sizes are comparable.
        names = ["xlim" if feature in first_model.schema.categories else "ylim" for feature in features]
        limits = [getattr(panel, f"get_{name}")() for panel, name in zip(panels, names)]
        for panel, name in zip(panels, names):
            panel.set(**{name: (np.min(limits), np.max(limits))})
    return ax if ax is not None else panels[0] if is_single_feature else panels


def decision_boundary(
    model: FittedEstimator,
    X: TableLike,
    y: VectorLike | None = None,
    *,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the prediction over two numeric features, with a scatter plot of the samples.

    Every other feature is fixed at its median in `X`, or at its most frequent category.

    Parameters
    ----------
    model : estimator
        A fitted xboost classifier or regressor.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Samples to draw. They also determine the axis limits.
    y : array-like of shape (n_samples,), default=None
        Labels or targets, which determine the marker colors. If None, the markers are gray.
    features : sequence of two str or int, default=None
        Names or indices of the numeric features on the x and y axes. If None, the two most important.
    ax : matplotlib.axes.Axes, default=None
        Axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> ax = plot.decision_boundary(model, X, y, features=[2, 3])
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('x2', 'x3')
    """
    return _draw_prediction_surface(ax, model, _get_fitted_model(model), X, y, features, 16.0)


def sample_weights(
    model: FittedEstimator,
    X: TableLike,
    y: VectorLike,
    sample_weight: VectorLike | None = None,
    *,
    after: int | None = None,
    features: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the sample weights after one boosting round, over the prediction of that round's learner.

    The area of each marker is proportional to the weight of its sample.

    Parameters
    ----------
    model : estimator
        A fitted xboost estimator other than `DecisionStump`, with at least one round.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Samples to draw, usually the training data.
    y : array-like of shape (n_samples,)
        Labels or targets.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights before the first round. If None, they are equal.
    after : int, default=None
        The round to draw, counted from 1. If None, the last round.
    features : sequence of two str or int, default=None
        Names or indices of the numeric features on the x and y axes. If None, the two most important.
    ax : matplotlib.axes.Axes, default=None
        Axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> ax = plot.sample_weights(model, X, y, after=2)
    >>> ax.collections[-1].get_sizes().shape
    (150,)
    """
    estimator: Any = getattr(model, "best_estimator_", model)
    fitted = _get_fitted_model(estimator)
    round_count = len(fitted.trees)
    if not (round_count and hasattr(estimator, "staged_sample_weights")):
        raise ValueError(f"model must have at least one boosting round; {type(estimator).__name__} has none.")
    after = round_count if after is None else check_integer("after", after, 1, round_count)
    weights = to_host(next(islice(estimator.staged_sample_weights(X, y, sample_weight), after - 1, None)))
    learner = replace(fitted, trees=fitted.trees.slice_rounds(after - 1, after))
    return _draw_prediction_surface(ax, estimator, learner, X, y, features, 16 * len(weights) * weights)


def training_curve(
    model: FittedEstimator,
    X: TableLike | None = None,
    y: VectorLike | None = None,
    *,
    X_val: TableLike | None = None,
    y_val: VectorLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a classifier's error rate, or a regressor's R², after each boosting round.

    One curve is drawn for each dataset that is given. With neither, the plot shows `validation_score_` if
    the model was fitted with early stopping, and otherwise the weighted error of each round's learner.

    Parameters
    ----------
    model : estimator
        A fitted xboost classifier or regressor.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features), default=None
        Training samples. Requires `y`.
    y : array-like of shape (n_samples,), default=None
        Training labels or targets.
    X_val : array-like, sparse matrix or data frame of shape (n_val_samples, n_features), default=None
        Held-out samples. Requires `y_val`.
    y_val : array-like of shape (n_val_samples,), default=None
        Held-out labels or targets.
    ax : matplotlib.axes.Axes, default=None
        Axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> plot.training_curve(model, X, y).get_ylabel()
    'error rate'
    """
    fitted, curves = _get_fitted_model(model), {}
    y_label = "R²" if fitted.classes is None else "error rate"
    for label, samples, target, suffix in (("training", X, y, ""), ("held out", X_val, y_val, "_val")):
        if (samples is None) != (target is None):
            raise ValueError(f"X{suffix} and y{suffix} must be given together: pass both or neither.")
        if samples is not None and target is not None:
            scores = np.array(list(model.staged_score(samples, target)))
            curves[label] = scores if fitted.classes is None else 1 - scores
    ax = _get_or_create_axes(ax)
    if not curves and fitted.validation_score is not None:
        y_label, curves = "validation score", {"validation": fitted.validation_score}
        ax.axvline(len(fitted.trees), color="0.3", linestyle="--", label=f"kept: {len(fitted.trees)} rounds")
    elif not curves:
        y_label, curves = "weighted error", {"each round's learner": fitted.trees.error}
    for label, curve in curves.items():
        ax.plot(np.arange(1, len(curve) + 1), curve, label=label, marker="o" if len(curve) == 1 else None)
    ax.set(xlabel="round", ylabel=y_label)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def margins(
    model: FittedClassifier,
    X: TableLike,
    y: VectorLike,
    *,
    rounds: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the cumulative distribution of a classifier's margins.

    A sample with a negative margin is misclassified.

    Parameters
    ----------
    model : classifier
        A fitted xboost classifier.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Samples whose margins are computed.
    y : array-like of shape (n_samples,)
        True labels.
    rounds : sequence of int, default=None
        Numbers of rounds, with one curve for the model truncated to each. If None, one curve for all rounds.
    ax : matplotlib.axes.Axes, default=None
        Axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> plot.margins(model, X, y, rounds=[1, 3]).get_legend_handles_labels()[1]
    ['after round 1', 'after round 3']
    """
    fitted = _get_fitted_model(model)
    if fitted.classes is None:
        raise TypeError("A regressor has no margins. Use training_curve.")
    stages = [fitted] if rounds is None else [fitted.truncate(check_integer("rounds", n, 1)) for n in rounds]
    ax = _get_or_create_axes(ax)
    ax.axvline(0, color="0.6", linewidth=0.8)
    for stage in stages:
        ax.ecdf(to_host(model._copy_with_model(stage).margins(X, y)), label=f"after round {len(stage.trees)}")
    ax.set(xlabel="margin (below 0 is wrong)", ylabel="share of rows at or below")
    ax.legend()
    return ax


def importances(model: FittedEstimator, *, max_features: int = 20, ax: Axes | None = None) -> Axes:
    """Plot `feature_importances_` as horizontal bars, largest first.

    Features with zero importance are omitted.

    Parameters
    ----------
    model : estimator
        A fitted xboost classifier or regressor.
    max_features : int, default=20
        Maximum number of bars.
    ax : matplotlib.axes.Axes, default=None
        Axes to draw on. If None, a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from xboost import AdaBoostClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AdaBoostClassifier(n_estimators=5).fit(X, y)
    >>> len(plot.importances(model, max_features=1).patches)
    1
    """
    fitted = _get_fitted_model(model)
    values = fitted.compute_importances()
    bar_count = min(check_integer("max_features", max_features, 1), int(np.count_nonzero(values)))
    order = np.argsort(-values, kind="stable")[:bar_count]
    labels = [escape_text(fitted.schema.get_feature_name(feature)) for feature in order]
    ax = _get_or_create_axes(ax)
    ax.barh(-np.arange(bar_count), values[order])
    ax.set_yticks(-np.arange(bar_count), labels, **_PLAIN_TEXT)
    ax.set_xlabel("importance")
    return ax


def _get_fitted_model(model: object) -> Model:
    if not isinstance(model, FittedEstimator):
        raise TypeError(
            f"model must be one fitted xboost estimator, got {type(model).__name__}. "
            "For a ModelBatch, pass models[i]; for a Pipeline, pass its last step."
        )
    return model._model


def _create_axes_grid(axes_count: int, width: float = 4.2, height: float = 3.1) -> np.ndarray:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError('Plots need matplotlib. In a clone of xboost: pip install ".[plot]"') from error
    column_count = 2 if axes_count == 4 else min(axes_count, 3)
    row_count = -(-axes_count // column_count)
    figure = plt.figure(figsize=(width * column_count, height * row_count), layout="constrained")
    axes = [figure.add_subplot(row_count, column_count, index + 1) for index in range(axes_count)]
    return np.array(axes, object)


def _get_or_create_axes(ax: Axes | None) -> Axes:
    return _create_axes_grid(1, 6, 4.2)[0] if ax is None else ax


def _add_legend(ax: Axes, handles: Sequence[Artist], labels: Iterable[object]) -> None:
    """Set the labels after creating the legend: matplotlib may drop labels that start with an underscore."""
    for text, label in zip(ax.legend(handles, ["-"] * len(handles), fontsize="small").get_texts(), labels):
        text.set(text=escape_text(label), **_PLAIN_TEXT)


def _compute_limits(values: np.ndarray, margin: float) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    padding = margin * ((high - low) or abs(low) or 1)
    return low - padding, high + padding


def _configure_axis(axis: Axis, model: Model, feature: int, *encoded: np.ndarray) -> list[np.ndarray]:
    """Label `axis`, and convert each array to its units. The first array determines a duration's unit."""
    name, time_kind = escape_text(model.schema.get_feature_name(feature)), model.schema.times.get(feature)
    if time_kind == "duration":
        unit, size = next(
            (pair for pair in _DURATION_UNITS if 2 * pair[1] <= np.ptp(encoded[0])), _DURATION_UNITS[-1]
        )
        axis.set_label_text(f"{name} ({unit})", **_PLAIN_TEXT)
        return [values / size for values in encoded]
    if time_kind:
        from matplotlib import dates

        axis.axis_date()
        axis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(dates.ConciseDateFormatter(axis.get_major_locator()))
    axis.set_label_text(name + " (UTC)" * (time_kind == "datetime_utc"), **_PLAIN_TEXT)
    return [dates.date2num(restore_units(values, time_kind)) if time_kind else values for values in encoded]


def _draw_shape_function(
    ax: Axes, model: Model, functions: list[ShapeFunction], level: float, legend: bool
) -> None:
    feature, categorical = functions[0].feature, functions[0].categorical
    knots, (lower, median, upper) = compute_quantile_band(functions, level)
    handles: list[Artist] = []
    value_label = f"added to the {'prediction' if model.classes is None else 'score'}"
    if categorical:
        indices = np.argsort(-np.abs(median[:, :-1]).max(axis=0), kind="stable")[:_MAX_CATEGORIES]
        indices = indices[np.argsort(-median[0, indices])]
        labels = [
            *format_categories(model.schema, feature, knots[indices], escape_text),
            "(other or missing)",
        ]
        indices, y_ticks = np.append(indices, -1), -np.arange(len(labels))
        for output, offset in enumerate(np.linspace(0.4, -0.4, len(median) + 2)[1:-1]):
            positions, color = y_ticks + offset, f"C{output}"
            ax.hlines(positions, lower[output, indices], upper[output, indices], color, lw=6, alpha=0.25)
            handles += ax.plot(median[output, indices], positions, "o", color=color)
        ax.set_yticks(y_ticks, labels, **_PLAIN_TEXT)
        ax.locator_params(axis="x", nbins=5)
        ax.set(xlabel=value_label, ylim=(y_ticks[-1] - 0.6, 0.6))
        ax.set_ylabel(escape_text(functions[0].name), **_PLAIN_TEXT)
    else:
        low, high = _compute_limits(knots, 0.1)
        positions = np.r_[low, knots, high, high + (high - low) / 14]
        *edges, missing_x = _configure_axis(ax.xaxis, model, feature, positions)[0]
        for output, color in enumerate(f"C{output}" for output in range(len(median))):
            if len(functions) > 1:
                ax.stairs(upper[output, :-1], edges, baseline=lower[output, :-1], color=color, **_BAND_STYLE)
                ax.vlines(missing_x, lower[output, -1], upper[output, -1], color, lw=6, alpha=0.25)
            handles.append(ax.stairs(median[output, :-1], edges, baseline=None, color=color, lw=1.8))
            ax.plot(missing_x, median[output, -1], "o", color=color, markersize=4)
        ax.axvline(edges[-1], color="0.6", linewidth=0.8)
        ax.set_xticks([tick for tick in ax.get_xticks() if edges[0] <= tick <= edges[-1]])
        ax.annotate(
            "missing", (missing_x, 1.02), xycoords=("data", "axes fraction"), ha="center", size="small"
        )
        ax.set(ylabel=value_label, xlim=(edges[0], 2 * missing_x - edges[-1]))
    ax.use_sticky_edges = False
    (ax.axvline if categorical else ax.axhline)(0, color="0.6", linewidth=0.8, zorder=0)
    if legend and model.classes is not None:
        _add_legend(
            ax, handles, model.classes if len(median) > 1 else [f"above 0 favours {model.classes[-1]}"]
        )


def _draw_prediction_surface(
    ax: Axes | None,
    estimator: FittedEstimator,
    model: Model,
    X: TableLike,
    y: VectorLike | None,
    features: Sequence[str | int] | None,
    areas: float | np.ndarray,
) -> Axes:
    """Draw the prediction of `model` over two features, and scatter `X`, which `estimator` encodes."""
    schema, matrix = model.schema, estimator._encode_input(X)
    if features is None:
        order = np.argsort(-estimator.feature_importances_, kind="stable").tolist()
        features = sorted([feature for feature in order if feature not in schema.categories][:2])
    pair = [find_feature_index(schema, key) for key in (features if np.ndim(features) else [features])]
    if not len(pair) == len(set(pair) - set(schema.categories)) == 2:
        names = [schema.get_feature_name(feature) for feature in pair]
        raise ValueError(f"features must be two numeric features, got {names}. Try plot.shape_functions.")
    used = np.union1d(pair, model.trees.feature[model.trees.feature != LEAF])
    matrix = matrix.tocsc()[:, used].toarray() if sparse.issparse(matrix) else to_host(matrix)[:, used]
    matrix, columns, ax = matrix.astype(float), np.searchsorted(used, pair), _get_or_create_axes(ax)
    grid_axes = [np.linspace(*_compute_limits(matrix[:, column], 0.05), _GRID_SIZE) for column in columns]
    # Missing values sort last, so this is the median of the rest. Categorical features use the mode.
    fill_values = np.sort(matrix, axis=0)[np.sum(~np.isnan(matrix), axis=0) // 2, np.arange(len(used))]
    is_categorical = np.isin(used, list(schema.categories))
    fill_values[is_categorical] = (
        stats.mode(matrix[:, is_categorical], nan_policy="omit").mode if is_categorical.any() else []
    )
    feature = np.where(model.trees.feature == LEAF, LEAF, np.searchsorted(used, model.trees.feature))
    reduced_model = replace(model, trees=replace(model.trees, feature=feature.astype(np.int32)))
    grid = np.tile(fill_values, (_GRID_SIZE**2, 1))
    grid[:, columns] = np.stack(np.meshgrid(*grid_axes), axis=-1).reshape(-1, 2)
    thread_count = estimator._read_runtime_params().thread_count
    scores = to_host(predict.predict_scores(reduced_model, grid, thread_count)).reshape(
        _GRID_SIZE, _GRID_SIZE, -1
    )
    x_grid, x_points = _configure_axis(ax.xaxis, model, pair[0], grid_axes[0], matrix[:, columns[0]])
    y_grid, y_points = _configure_axis(ax.yaxis, model, pair[1], grid_axes[1], matrix[:, columns[1]])
    colors: str | np.ndarray = "0.3"
    if y is not None:
        labels, target = read_target(y, model.classes is None, len(matrix))
    if model.classes is None:
        mesh = ax.pcolormesh(x_grid, y_grid, scores[..., 0], alpha=0.6, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
        if y is not None:
            colors = np.asarray(mesh.cmap(mesh.norm(to_host(target))))
    else:
        palette = _draw_class_regions(ax, model.classes, model.algorithm, scores, x_grid, y_grid)
        if y is not None and labels is not None:
            colors = palette[find_known_class_indices(model.classes, labels, "y")[to_host(target)]]
    ax.scatter(x_points, y_points, areas, colors, **_SCATTER_STYLE)
    return ax


def _draw_class_regions(
    ax: Axes, classes: np.ndarray, algorithm: str, scores: np.ndarray, x_grid: np.ndarray, y_grid: np.ndarray
) -> np.ndarray:
    """Color the grid by predicted class, with opacity by confidence. Return the colors (n_classes, 4)."""
    from matplotlib.colors import to_rgba_array

    class_count = len(classes)
    palette = to_rgba_array([f"C{index}" for index in range(class_count)])
    predicted = to_host(predict_class_indices(scores, algorithm, class_count))
    confidence = to_host(compute_probabilities(scores, algorithm, class_count)).max(axis=-1)
    image = palette[predicted]
    image[..., 3] = np.interp(confidence, [1 / class_count, 1], [0.1, 0.35])
    extent = x_grid[0], x_grid[-1], y_grid[0], y_grid[-1]
    ax.imshow(image, origin="lower", aspect="auto", extent=extent, interpolation="nearest")
    for class_index in np.unique(predicted)[1:]:
        ax.contour(x_grid, y_grid, predicted == class_index, [0.5], colors="0.25", linewidths=0.9)
    _add_legend(ax, [ax.plot([], [], "o", color=color)[0] for color in palette], classes)
    return palette
