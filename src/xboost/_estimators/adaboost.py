"""The estimator classes and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from xboost._core.typing import BackendName, TableLike, VectorLike
from xboost._estimators.base import FittedClassifier, FittedEstimator
from xboost._estimators.boosting import BoostingEstimator, TrainableEstimator

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

type Algorithm = Literal["discrete", "real", "gentle", "logit", "samme", "SAMME"]
type MaxBins = int | Literal["auto"] | None
type ThresholdMode = Literal["midpoint", "lower"]
type ClassWeight = Literal["balanced"] | Mapping[Any, float] | None
type CategoricalFeatures = Literal["from_dtype"] | VectorLike | None
type MonotonicConstraints = Sequence[int] | np.ndarray | Mapping[str, int] | None
type InteractionConstraints = Literal["pairwise", "no_interactions"] | Sequence[Collection[int | str]] | None
type Scoring = str | Callable[..., float] | None
type RandomState = int | np.random.Generator | np.random.RandomState | None


def store_init_params(arguments: dict[str, Any]) -> None:
    """Store each argument of an `__init__` as an attribute, given its `locals()`."""
    vars(arguments["self"]).update((name, value) for name, value in arguments.items() if name != "self")


class AdaBoostClassifier(FittedClassifier, BoostingEstimator):
    """AdaBoost classifier on decision stumps or trees.

    It implements Discrete, Real and Gentle AdaBoost, LogitBoost and SAMME. `X` may be an array of any array
    API library, a sparse matrix or a data frame, and may contain missing values and categorical features.

    Parameters
    ----------
    estimator : DecisionTreeClassifier, default=None
        An alternative way to set `max_depth`, `max_leaf_nodes` and `min_samples_leaf`. The tree itself is
        never fitted, and a non-default value of any other parameter except `random_state` is an error.
    n_estimators : int, default=50
        The maximum number of boosting rounds.
    learning_rate : float, default=1.0
        The positive factor applied to each round's step. Above 1, a fit that diverges is truncated at its
        best round.
    algorithm : {"discrete", "real", "gentle", "logit", "samme"}, default="discrete"
        The boosting algorithm. With more than two classes, the first three use their AdaBoost.MH forms.
        "samme" is the algorithm of scikit-learn's `AdaBoostClassifier`.
    max_depth : int or None, default=1
        The maximum depth of each tree. 1 is a stump, and None is unlimited.
    max_leaf_nodes : int, default=None
        If set, each tree grows best-first to at most this many leaves, and ``max_depth=1`` is ignored.
    min_samples_leaf : int or float, default=1
        The minimum number of samples with positive weight in a leaf. A float in (0, 1) is a fraction of
        the training samples with positive weight, rounded up.
    max_bins : "auto", int or None, default="auto"
        The maximum number of bins per feature. None makes every distinct value a split candidate. "auto"
        does the same for a feature with at most 1,024 distinct values, and otherwise uses 255 bins at
        weighted quantiles, which are narrower in both tails.
    threshold : {"midpoint", "lower"}, default="midpoint"
        The position of a split threshold between two adjacent training values: halfway between them, or at
        the lower one.
    class_weight : "balanced" or dict, default=None
        The factors that multiply the sample weights of each class. "balanced" equalizes the total weight of
        the classes. A dict maps labels to factors; a key that is not in `y` is an error only if some class
        in `y` has no key.
    sampling : {"balanced"} or None, default=None
        "balanced" is RUSBoost: each round chooses its splits on a random undersample of the larger classes.
    categorical_features : "from_dtype", array-like of str, int or bool, or None, default="from_dtype"
        "from_dtype" treats the category and string columns of a data frame as categorical. Names, indices
        or a boolean mask select additional columns. None treats no column as categorical.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        The monotonic constraint of each feature: 1 (increasing), -1 (decreasing) or 0 (none). A dict maps
        feature names to constraints.
        Not supported with more than two classes.
    subsample : float, default=1.0
        The probability, in (0, 1], that a sample takes part in a round's split search. Leaf values and weight
        updates use all samples.
    l2_regularization : float, default=0.0
        The L2 penalty on leaf values, in units of sample weight as in HistGradientBoosting. A positive value
        requires the algorithm "real", "gentle" or "logit".
    max_features : float, int, {"sqrt", "log2"} or None, default=1.0
        The number of features that are drawn at random for each node's split: a fraction in (0, 1], a count,
        or a function of the number of features. It is rounded down, to at least 1. None uses all.
    interaction_cst : {"pairwise", "no_interactions"} or sequence of collections, default=None
        The groups of features, by index or name, that may occur together on a path from the root to a leaf.
        Unlisted features form one more group. "pairwise" allows any two features on a path, and
        "no_interactions" one.
    early_stopping : bool, default=False
        Whether to stop when the validation score no longer improves, and keep the rounds up to the best one.
    validation_fraction : float, default=0.1
        The fraction of each class that is held out for early stopping, unless `fit` receives `X_val`.
    n_iter_no_change : int, default=20
        The number of rounds without improvement after which early stopping ends the fit.
    scoring : str or callable, default="loss"
        The early stopping metric: "loss" (negative log loss), a scikit-learn scorer name, or a callable
        ``scoring(estimator, X, y)``, which receives encoded samples. Higher is better.
    tol : float, default=1e-7
        The minimum increase of the validation score that counts as an improvement.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted model, up to a total of `n_estimators`.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" computes in the array library and on the device of `X`. "numpy" moves the data to the CPU,
        and "cupy" to the GPU.
    n_jobs : int, default=None
        The number of CPU threads. None or -1 uses all CPUs available to the process, limited by
        ``OMP_NUM_THREADS``. The fitted model does not depend on it.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default=None
        The seed for `sampling`, `subsample`, `max_features` and the validation split. Training is otherwise
        deterministic.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels that had positive weight.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The feature names. Defined only if `X` had string column names. Assigning to it renames the features,
        and assigning None removes the names.
    n_estimators_ : int
        The number of rounds in the fitted model, written n_rounds below.
    estimators_ : list of Learner
        A read-only view of each round's stump or tree.
    estimator_weights_ : ndarray of shape (n_rounds,)
        The weight of each round: alpha for "discrete", scikit-learn's estimator weight for "samme", and the
        learning rate for the other algorithms.
    estimator_errors_ : ndarray of shape (n_rounds,)
        The weighted training error of each round. For "real", "gentle" and "logit", this is the error of the
        signs of the leaf values.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the trees' mean absolute outputs, divided within a tree by split gain.
        The importances sum to 1, or are all 0 if the model has no split.
    stop_reason_ : {"n_estimators", "perfect", "no_edge", "one_class", "early_stopping", "diverged"}
        The reason why training stopped.
    validation_score_ : ndarray of shape (n_trained_rounds,)
        The validation score after each trained round, including discarded ones. Defined only with early
        stopping.

    See Also
    --------
    AdaBoostClassifierCV : Select the parameters and the number of rounds by cross-validation.
    fit_many : Fit many models in one call.

    Notes
    -----
    Samples with ``x <= threshold`` go to the left child, and values are compared as float64. Each split
    learns a direction for missing values.

    A sample weight of 0 is equivalent to removing the sample, and an integer weight to repeating it, except
    for `min_samples_leaf`, random sampling and the support of categories, which count samples.

    Examples
    --------
    >>> from xboost import AdaBoostClassifier
    >>> X, y = [[1.0], [2.0], [3.0], [4.0], [5.0]], ["a", "a", "b", "b", "a"]
    >>> model = AdaBoostClassifier(n_estimators=10).fit(X, y)
    >>> model.predict([[1.5], [3.5]]).tolist()
    ['a', 'b']
    >>> model.score(X, y)
    1.0
    >>> model.n_estimators_, model.stop_reason_
    (10, 'n_estimators')
    """

    def __init__(
        self,
        estimator: DecisionTreeClassifier | None = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: Algorithm = "discrete",
        max_depth: int | None = 1,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_bins: MaxBins = "auto",
        threshold: ThresholdMode = "midpoint",
        class_weight: ClassWeight = None,
        sampling: Literal["balanced"] | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: MonotonicConstraints = None,
        subsample: float = 1.0,
        l2_regularization: float = 0.0,
        max_features: float | Literal["sqrt", "log2"] | None = 1.0,
        interaction_cst: InteractionConstraints = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        scoring: Scoring = "loss",
        tol: float = 1e-7,
        warm_start: bool = False,
        backend: BackendName = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        store_init_params(locals())


class AdaBoostRegressor(RegressorMixin, BoostingEstimator):
    """Boosted regression trees: AdaBoost.R2 or least squares.

    `X` may be an array of any array API library, a sparse matrix or a data frame, and may contain missing
    values and categorical features.

    Parameters
    ----------
    estimator : DecisionTreeRegressor, default=None
        An alternative way to set `max_depth`, `max_leaf_nodes` and `min_samples_leaf`. The tree itself is
        never fitted, and a non-default value of any other parameter except `random_state` is an error.
    n_estimators : int, default=50
        The maximum number of boosting rounds.
    learning_rate : float, default=1.0
        The positive factor applied to each round's step. A fit that diverges is truncated at its best round.
    algorithm : {"r2", "least_squares"}, default="r2"
        "r2" is AdaBoost.R2, which reweights the samples and predicts the weighted median of its trees.
        "least_squares" fits each tree to the residuals and predicts their sum. It is usually more accurate,
        with a `learning_rate` near 0.1 and a few hundred rounds.
    loss : {"linear", "square", "exponential"}, default="linear"
        The loss function that updates the sample weights after each round. Only "r2" uses it.
    max_depth : int or None, default=3
        The maximum depth of each tree. 1 is a stump, and None is unlimited.
    max_leaf_nodes : int, default=None
        If set, each tree grows best-first to at most this many leaves, and ``max_depth=1`` is ignored.
    min_samples_leaf : int or float, default=1
        The minimum number of samples with positive weight in a leaf. A float in (0, 1) is a fraction of
        the training samples with positive weight, rounded up.
    max_bins : "auto", int or None, default="auto"
        The maximum number of bins per feature. None makes every distinct value a split candidate. "auto"
        does the same for a feature with at most 1,024 distinct values, and otherwise uses 255 bins at
        weighted quantiles, which are narrower in both tails.
    threshold : {"midpoint", "lower"}, default="midpoint"
        The position of a split threshold between two adjacent training values: halfway between them, or at
        the lower one.
    categorical_features : "from_dtype", array-like of str, int or bool, or None, default="from_dtype"
        "from_dtype" treats the category and string columns of a data frame as categorical. Names, indices
        or a boolean mask select additional columns. None treats no column as categorical.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        The monotonic constraint of each feature: 1 (increasing), -1 (decreasing) or 0 (none). A dict maps
        feature names to constraints.
    subsample : float, default=1.0
        The probability, in (0, 1], that a sample takes part in a round's split search. Leaf values and weight
        updates use all samples.
    l2_regularization : float, default=0.0
        The L2 penalty on leaf values, in units of sample weight as in HistGradientBoosting. AdaBoost.R2
        requires 0.
    max_features : float, int, {"sqrt", "log2"} or None, default=1.0
        The number of features that are drawn at random for each node's split: a fraction in (0, 1], a count,
        or a function of the number of features. It is rounded down, to at least 1. None uses all.
    interaction_cst : {"pairwise", "no_interactions"} or sequence of collections, default=None
        The groups of features, by index or name, that may occur together on a path from the root to a leaf.
        Unlisted features form one more group. "pairwise" allows any two features on a path, and
        "no_interactions" one.
    early_stopping : bool, default=False
        Whether to stop when the validation score no longer improves, and keep the rounds up to the best one.
    validation_fraction : float, default=0.1
        The fraction of the samples that is held out for early stopping, unless `fit` receives `X_val`.
    n_iter_no_change : int, default=20
        The number of rounds without improvement after which early stopping ends the fit.
    scoring : str or callable, default="loss"
        The early stopping metric: "loss" (negative mean squared error), a scikit-learn scorer name, or a
        callable ``scoring(estimator, X, y)``, which receives encoded samples. Higher is better.
    tol : float, default=1e-7
        The minimum increase of the validation score that counts as an improvement. For "loss", a scorer
        named ``neg_*`` or a callable, it is relative to the first round's absolute score, so that it does not
        depend on the unit of `y`.
    warm_start : bool, default=False
        Whether `fit` adds rounds to the fitted model, up to a total of `n_estimators`.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" computes in the array library and on the device of `X`. "numpy" moves the data to the CPU,
        and "cupy" to the GPU.
    n_jobs : int, default=None
        The number of CPU threads. None or -1 uses all CPUs available to the process, limited by
        ``OMP_NUM_THREADS``. The fitted model does not depend on it.
    random_state : int, numpy.random.Generator or numpy.random.RandomState, default=None
        The seed for `subsample`, `max_features` and the validation split. Training is otherwise
        deterministic.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The feature names. Defined only if `X` had string column names. Assigning to it renames the features,
        and assigning None removes the names.
    n_estimators_ : int
        The number of rounds in the fitted model, written n_rounds below.
    estimators_ : list of Learner
        A read-only view of each round's stump or tree.
    estimator_weights_ : ndarray of shape (n_rounds,)
        The weight of each tree in the weighted median, or the learning rate for "least_squares".
    estimator_errors_ : ndarray of shape (n_rounds,)
        The weighted mean loss of each round, or for "least_squares" 1 - R² of the rounds so far.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the tree weights (for "least_squares", of the trees' output variances),
        divided within a tree by split gain. The importances sum to 1, or are all 0 without a split.
    stop_reason_ : str
        The reason why training stopped, such as "n_estimators", "perfect", "no_edge" or "early_stopping".
    validation_score_ : ndarray of shape (n_trained_rounds,)
        The validation score after each trained round, including discarded ones. Defined only with early
        stopping.

    See Also
    --------
    fit_many : Fit many models in one call.

    Notes
    -----
    A weighted median is not additive, so `shap_values` and `shape_functions` need "least_squares".

    Examples
    --------
    >>> from xboost import AdaBoostRegressor
    >>> X, y = [[1.0], [2.0], [3.0], [4.0]], [10.0, 10.0, 20.0, 20.0]
    >>> AdaBoostRegressor().fit(X, y).predict([[1.5], [3.5]])
    array([10., 20.])
    """

    score = FittedEstimator.score  # RegressorMixin.score comes first in the method resolution order.

    def __init__(
        self,
        estimator: DecisionTreeRegressor | None = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        algorithm: Literal["r2", "least_squares"] = "r2",
        loss: Literal["linear", "square", "exponential"] = "linear",
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_bins: MaxBins = "auto",
        threshold: ThresholdMode = "midpoint",
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: MonotonicConstraints = None,
        subsample: float = 1.0,
        l2_regularization: float = 0.0,
        max_features: float | Literal["sqrt", "log2"] | None = 1.0,
        interaction_cst: InteractionConstraints = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        scoring: Scoring = "loss",
        tol: float = 1e-7,
        warm_start: bool = False,
        backend: BackendName = "auto",
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = 0,
    ) -> None:
        store_init_params(locals())


class DecisionStump(FittedClassifier, TrainableEstimator):
    """The decision stump with the minimum weighted classification error.

    If no stump is better than random guessing, or if there is only one class, the fitted stump sends every
    sample left and predicts ``classes_[0]``.

    Parameters
    ----------
    max_bins : "auto", int or None, default="auto"
        The maximum number of bins per feature. None makes every distinct value a split candidate. "auto"
        does the same for a feature with at most 1,024 distinct values, and otherwise uses 255 bins at
        weighted quantiles, which are narrower in both tails.
    threshold : {"midpoint", "lower"}, default="midpoint"
        The position of a split threshold between two adjacent training values: halfway between them, or at
        the lower one.
    class_weight : "balanced" or dict, default=None
        The factors that multiply the sample weights of each class. "balanced" equalizes the total weight of
        the classes. A dict maps labels to factors; a key that is not in `y` is an error only if some class
        in `y` has no key.
    categorical_features : "from_dtype", array-like of str, int or bool, or None, default="from_dtype"
        "from_dtype" treats the category and string columns of a data frame as categorical. Names, indices
        or a boolean mask select additional columns. None treats no column as categorical.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        "auto" computes in the array library and on the device of `X`. "numpy" moves the data to the CPU,
        and "cupy" to the GPU.
    n_jobs : int, default=None
        The number of CPU threads. None or -1 uses all CPUs available to the process, limited by
        ``OMP_NUM_THREADS``. The fitted model does not depend on it.

    Attributes
    ----------
    feature_ : int
        The index of the split feature.
    threshold_ : float
        The split threshold: samples with ``x <= threshold_`` go left. NaN for a categorical split.
    polarity_ : int
        +1 if the right leaf predicts ``classes_[1]``, and otherwise -1. Not defined for a multiclass stump.
    error_ : float
        The weighted training error.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels that had positive weight.
    n_classes_ : int
        The number of classes.
    n_features_in_ : int
        The number of features seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The feature names. Defined only if `X` had string column names. Assigning to it renames the features,
        and assigning None removes the names.

    See Also
    --------
    AdaBoostClassifier : Boost many stumps. Its other fitted attributes are also defined here.

    Examples
    --------
    >>> from xboost import DecisionStump
    >>> stump = DecisionStump().fit([[1.0], [2.0], [3.0], [4.0]], [1, 1, 0, 0])
    >>> stump.feature_, stump.threshold_, stump.polarity_
    (0, 2.5, -1)
    """

    def __init__(
        self,
        *,
        max_bins: MaxBins = "auto",
        threshold: ThresholdMode = "midpoint",
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        backend: BackendName = "auto",
        n_jobs: int | None = None,
    ) -> None:
        store_init_params(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags

    def fit(
        self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None, **metadata: Any
    ) -> Self:
        """Find the stump with the minimum weighted error.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            The class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The non-negative sample weights. None weights all samples equally.
        **metadata : dict
            Metadata for the callbacks that request it, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        DecisionStump
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, metadata)

    @property
    def feature_(self) -> int:
        """Index of the split feature, or 0 if there is no split."""
        return int(self._model.trees.feature[0]) if self.n_estimators_ else 0

    @property
    def threshold_(self) -> float:
        """Split threshold: NaN for a categorical split, and infinity if there is no split."""
        return self.estimators_[0].threshold if self.n_estimators_ else np.inf

    @property
    def polarity_(self) -> int:
        """Direction of a binary stump: +1 if the right leaf predicts ``classes_[1]``, and otherwise -1."""
        return self.estimators_[0].polarity if self.n_estimators_ else 1

    @property
    def error_(self) -> float:
        """Weighted training error."""
        return float(self._model.trees.error[0]) if self.n_estimators_ else 0.5 * (self.n_classes_ > 1)
