"""Reference implementations, written from the papers, that share no code with the library.

Every candidate split is a mask over the rows, and no round reuses a result. Labels are 0, 1, ...
"""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, combinations, pairwise

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from tests.problems import append_unseen_rows

TIE_TOLERANCE = 1e-10


@dataclass
class Split:
    feature: int
    threshold: float
    missing_left: bool
    subset: tuple | None = None

    def goes_left(self, X):
        x = X[:, self.feature]
        left = x <= self.threshold if self.subset is None else np.isin(x, self.subset)
        return np.where(np.isnan(x), self.missing_left, left)


@dataclass
class Node:
    row_indices: np.ndarray
    depth: int = 0
    split: Split | None = None
    children: tuple = ()
    value: np.ndarray | None = None

    def predict(self, X):
        """(n_samples, n_outputs): the value of each row's leaf."""
        if not self.children:
            return np.tile(self.value, (len(X), 1))
        left, right = (child.predict(X) for child in self.children)
        return np.where(self.split.goes_left(X)[:, None], left, right)


@dataclass
class Ensemble:
    trees: list = field(default_factory=list)
    estimator_weights: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    row_weights: list = field(default_factory=list)

    def add_tree(self, tree, estimator_weight, error=None):
        self.trees.append(tree)
        self.estimator_weights.append(estimator_weight)
        self.errors.append(error)

    def predict_scores(self, X):
        """(n_samples,) for two classes, else (n_samples, n_classes)."""
        total = sum(
            estimator_weight * tree.predict(X)
            for estimator_weight, tree in zip(self.estimator_weights, self.trees)
        )
        return total[:, 0] if total.shape[1] == 1 else total

    def predict_median(self, X):
        """The lower weighted median of the trees' predictions."""
        estimator_weights = np.array(self.estimator_weights)
        votes = np.hstack([tree.predict(X) for tree in self.trees])
        return np.array(
            [
                min(v for v in row if estimator_weights[row <= v].sum() >= estimator_weights.sum() / 2)
                for row in votes
            ]
        )


def iterate_candidate_splits(X, threshold="midpoint", categorical=()):
    """Every split of these rows, in tie-breaking order."""
    for feature, x in enumerate(X.T):
        values = np.unique(x[~np.isnan(x)])
        thresholds = values if threshold == "lower" else [*(values[:-1] + values[1:]) / 2, np.inf]
        for missing_left in (False, True) if np.isnan(x).any() else (True,):
            if feature in categorical:
                for size in range(1, len(values) + 1):
                    yield from (Split(feature, np.nan, missing_left, s) for s in combinations(values, size))
            else:
                yield from (Split(feature, value, missing_left) for value in thresholds)


def find_best_split(X, stats, gain, min_samples_leaf=1, **search_params):
    """The first split within TIE_TOLERANCE of the best `gain(left sums, right sums)`, and its gain."""
    splits = list(iterate_candidate_splits(X, **search_params))
    left = np.array([split.goes_left(X) for split in splits])
    gains = gain(np.tensordot(1.0 * left, stats, 1), np.tensordot(1.0 * ~left, stats, 1))
    min_child_size = np.minimum(left.sum(axis=1), (~left).sum(axis=1))
    gains[(min_child_size > 0) & (min_child_size < min_samples_leaf)] = -np.inf
    best = np.flatnonzero(gains >= gains.max() - TIE_TOLERANCE)[0]
    return splits[best], gains[best]


def grow_tree(X, stats, score_leaf, compute_leaf_value, max_depth=1, max_leaf_nodes=None, **search_params):
    """Grow best-first. `stats` is (n_samples, 2, n_outputs), and both functions take a leaf's sums."""
    if max_depth is None or (max_leaf_nodes and max_depth == 1):
        max_depth = np.inf

    def search_node(node):
        if node.depth >= max_depth or len(node.row_indices) < 2:
            return node, None, -np.inf
        node_stats = stats[node.row_indices]
        split, gain = find_best_split(
            X[node.row_indices], node_stats, lambda a, b: score_leaf(a) + score_leaf(b), **search_params
        )
        return node, split, gain - score_leaf(node_stats.sum(axis=0)) if node.depth else np.inf

    root = Node(np.arange(len(X)))
    leaves = [search_node(root)]
    while len(leaves) < (max_leaf_nodes or np.inf):
        best = np.argmax([improvement for *_, improvement in leaves])
        if leaves[best][2] <= TIE_TOLERANCE:
            break
        node, split, _ = leaves.pop(best)
        left = split.goes_left(X[node.row_indices])
        node.split = split
        node.children = (
            Node(node.row_indices[left], node.depth + 1),
            Node(node.row_indices[~left], node.depth + 1),
        )
        leaves += [search_node(child) for child in node.children]
    for node, *_ in leaves:
        node.value = compute_leaf_value(stats[node.row_indices].sum(axis=0))
    return root


def _divide_or_keep(numerator, denominator):
    return numerator / np.where(denominator > 0, denominator, 1.0)


def _compute_mean(sums):
    """The weighted least-squares fit, from the sums of (w, w z)."""
    return _divide_or_keep(sums[..., 1, :], sums[..., 0, :])


def _compute_explained_squares(sums):
    """The decrease in squared error from the mean. For z of -1 or +1 this ranks splits as Gini does."""
    return (_compute_mean(sums) * sums[..., 1, :]).sum(axis=-1)


def _compute_sign(values):
    return np.where(values >= -TIE_TOLERANCE, 1.0, -1.0)


def _normalize_weights(sample_weight, row_count):
    weight = np.ones(row_count) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    return weight / weight.sum()


def _encode_signs(y):
    """(n_samples, 1) for two classes, else (n_samples, n_classes): +1 on the true class and -1 elsewhere."""
    signs = np.where(y[:, None] == np.arange(y.max() + 1), 1.0, -1.0)
    return signs[:, 1:] if signs.shape[1] == 2 else signs


def _fit_discrete_tree(X, Y, weight, max_depth=1, max_leaf_nodes=None, **search_params):
    if max_depth != 1 or max_leaf_nodes:
        stats = np.stack([weight, weight * Y], axis=1)
        return grow_tree(
            X,
            stats,
            _compute_explained_squares,
            lambda s: _compute_sign(s[1]),
            max_depth,
            max_leaf_nodes,
            **search_params,
        )
    split, _ = find_best_split(
        X, weight * Y, lambda left, right: np.abs(right - left).sum(axis=-1) / 2, **search_params
    )
    left = split.goes_left(X)
    polarity = _compute_sign((weight * Y)[~left].sum(axis=0) - (weight * Y)[left].sum(axis=0))
    leaves = Node(np.flatnonzero(left), value=-polarity), Node(np.flatnonzero(~left), value=polarity)
    return Node(np.arange(len(X)), split=split, children=leaves)


def _fit_real_tree(X, Y, weight, **params):
    def score_leaf(sums):
        return -np.sqrt(sums[..., 0, :] + eps) * np.sqrt(sums[..., 1, :] + eps) @ np.ones(Y.shape[1])

    eps = 1e-4 / Y.shape[1]
    stats = np.stack([weight * (Y > 0), weight * (Y < 0)], axis=1)
    return grow_tree(X, stats, score_leaf, lambda s: 0.5 * np.log((s[0] + eps) / (s[1] + eps)), **params)


def _fit_gentle_tree(X, Y, weight, **params):
    return grow_tree(
        X, np.stack([weight, weight * Y], axis=1), _compute_explained_squares, _compute_mean, **params
    )


def fit_adaboost(
    X, y, sample_weight=None, *, algorithm="discrete", n_estimators=50, learning_rate=1.0, **params
):
    """Discrete, Real and Gentle AdaBoost; with more than two classes, Schapire and Singer's MH form."""
    fit_tree = {"discrete": _fit_discrete_tree, "real": _fit_real_tree, "gentle": _fit_gentle_tree}[algorithm]
    Y, model = _encode_signs(y), Ensemble()
    weight = _normalize_weights(sample_weight, len(y))[:, None]
    if Y.shape[1] > 1:
        weight = weight * np.where(Y > 0, 0.5, 0.5 / (Y.shape[1] - 1))
    for _ in range(n_estimators):
        tree = fit_tree(X, Y, weight, **params)
        votes, estimator_weight = tree.predict(X), learning_rate
        error = weight[votes * Y <= 0].sum()
        if algorithm == "discrete":
            if error >= 0.5 - TIE_TOLERANCE:
                break
            clipped = max(error, TIE_TOLERANCE)
            estimator_weight *= 0.5 * np.log((1 - clipped) / clipped)
        model.add_tree(tree, estimator_weight, error)
        weight = weight * np.exp(-estimator_weight * Y * votes)
        weight /= weight.sum()
        model.row_weights.append(weight.sum(axis=1))
        if algorithm == "discrete" and error == 0:
            break
    return model


def fit_logitboost(X, y, sample_weight=None, *, n_estimators=50, learning_rate=1.0, **params):
    """Algorithms 3 and 6 of Friedman, Hastie and Tibshirani, with one tree a round for all classes."""
    is_positive, initial_weight, model = (
        _encode_signs(y) > 0,
        _normalize_weights(sample_weight, len(y)),
        Ensemble(),
    )
    output_count = is_positive.shape[1]

    def compute_leaf_value(sums):
        mean = _compute_mean(sums)
        return mean / 2 if output_count == 1 else (output_count - 1) / output_count * (mean - mean.mean())

    F = np.zeros(is_positive.shape)
    for _ in range(n_estimators):
        p = expit(2 * F) if output_count == 1 else softmax(F, axis=1)
        z = np.where(is_positive, 1 / np.maximum(p, 0.1), -1 / np.maximum(1 - p, 0.1))
        weight = initial_weight[:, None] * (is_positive - p) / z  # p (1 - p), except where z was clipped
        tree = grow_tree(
            X,
            np.stack([weight, weight * z], axis=1),
            _compute_explained_squares,
            compute_leaf_value,
            **params,
        )
        model.add_tree(tree, learning_rate)
        F += learning_rate * tree.predict(X)
    return model


def fit_samme(X, y, sample_weight=None, *, n_estimators=50, learning_rate=1.0, **params):
    """Zhu, Zou, Rosset and Hastie's SAMME. A class's score is the summed weight of its voting trees."""
    class_count, weight, model = y.max() + 1, _normalize_weights(sample_weight, len(y)), Ensemble()
    one_hot = np.eye(class_count)
    for _ in range(n_estimators):
        stats = weight[:, None, None] * np.stack([np.ones((len(y), class_count)), one_hot[y]], axis=1)
        tree = grow_tree(
            X, stats, _compute_explained_squares, lambda sums: one_hot[sums[1].argmax()], **params
        )
        is_misclassified = tree.predict(X).argmax(axis=1) != y
        error = weight[is_misclassified].sum()
        if error == 0:
            model.add_tree(tree, 1.0, 0.0)
        if not 0 < error < 1 - 1 / class_count - TIE_TOLERANCE:
            break
        model.add_tree(tree, learning_rate * np.log((1 - error) / error * (class_count - 1)), error)
        weight = _normalize_weights(weight * np.exp(model.estimator_weights[-1] * is_misclassified), len(y))
        model.row_weights.append(weight)
    return model


def fit_r2(
    X, y, sample_weight=None, *, loss="linear", n_estimators=50, learning_rate=1.0, max_depth=3, **params
):
    """Drucker's AdaBoost.R2, with each tree fitted to the weights and not to a resample."""
    weight, model = _normalize_weights(sample_weight, len(y)), Ensemble()
    for _ in range(n_estimators):
        tree = grow_tree(
            X,
            np.stack([weight, weight * y], axis=1)[:, :, None],
            _compute_explained_squares,
            _compute_mean,
            max_depth,
            **params,
        )
        relative_error = np.abs(tree.predict(X)[:, 0] - y)
        relative_error /= relative_error.max()
        losses = {
            "linear": relative_error,
            "square": relative_error**2,
            "exponential": 1 - np.exp(-relative_error),
        }[loss]
        error = weight @ losses
        if error >= 0.5:
            if not model.trees:
                model.add_tree(tree, 1.0, error)
            break
        beta = error / (1 - error)
        model.add_tree(tree, -learning_rate * np.log(beta), error)
        weight = _normalize_weights(weight * beta ** (learning_rate * (1 - losses)), len(y))
    return model


def fit_classifier(X, y, sample_weight=None, *, algorithm="discrete", **params):
    """The reference fit that `AdaBoostClassifier(algorithm=algorithm, **settings)` should equal."""
    if algorithm in ("logit", "samme"):
        return {"logit": fit_logitboost, "samme": fit_samme}[algorithm](X, y, sample_weight, **params)
    return fit_adaboost(X, y, sample_weight, algorithm=algorithm, **params)


def compute_probabilities(scores, algorithm):
    """(n_samples, n_classes) from the result of `Ensemble.predict_scores`."""
    if scores.ndim == 1:
        return np.column_stack([expit(-2 * scores), expit(2 * scores)])
    if algorithm in ("logit", "samme"):
        return softmax(scores, axis=1)
    one_vs_rest = expit(2 * scores - np.log(scores.shape[1] - 1))
    return one_vs_rest / one_vs_rest.sum(axis=1, keepdims=True)


def compute_bin_max_values(x, counts, quantiles):
    """The maximum of each quantile bin of `x`, with rows repeated `counts` times, in exact arithmetic."""
    weights = Counter(np.repeat(x, counts * ~np.isnan(x)).tolist())
    values, total = sorted(weights), weights.total()
    max_fraction = Fraction(2.000003 * np.diff([0, *quantiles, 1]).max())
    cap = max_fraction * total
    for _ in range(4):
        others = [weight for weight in weights.values() if weight <= cap]
        cap = max_fraction * sum(others) / (1 - max_fraction * (len(values) - len(others)))
    cumulative = list(accumulate(min(weights[value], cap) for value in values))
    max_values = {values[bisect_left(cumulative, Fraction(level) * cumulative[-1])] for level in quantiles}
    return sorted({*max_values, values[-1], *(low for low, high in pairwise(values) if weights[high] > cap)})


def assert_same_model(actual, expected, X):
    """Two fitted estimators have the same rounds, and agree on the rows of X and between them."""
    assert actual.n_estimators_ == expected.n_estimators_
    assert_allclose(actual.estimator_weights_, expected.estimator_weights_, rtol=1e-9, atol=1e-9)
    assert_allclose(actual.estimator_errors_, expected.estimator_errors_, rtol=1e-9, atol=1e-9)
    X = append_unseen_rows(X) if isinstance(X, np.ndarray) else X
    if hasattr(expected, "classes_"):
        assert_array_equal(actual.classes_, expected.classes_)
        assert_allclose(actual.decision_function(X), expected.decision_function(X), rtol=1e-8, atol=1e-8)
    else:
        assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-8, atol=1e-8)
