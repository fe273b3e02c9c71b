"""Select hyperparameters and the number of rounds by cross-validation, with all fits in one batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import RegressorMixin, clone, is_regressor
from sklearn.model_selection import BaseCrossValidator, ParameterGrid, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from xboost._backends.dispatch import run_on_input_device
from xboost._core.arrays import HOST, DeviceContext, to_host
from xboost._core.interop import to_supported_array
from xboost._core.typing import BackendName, FloatArray, TableLike, VectorLike
from xboost._data.feature_params import collect_constraints
from xboost._data.tables import read_table, reject_dask, take_rows
from xboost._data.targets import read_sample_weight, read_target
from xboost._data.training_data import PerModelVectors, TrainingData
from xboost._estimators.adaboost import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    InteractionConstraints,
    store_init_params,
)
from xboost._estimators.base import FittedClassifier, FittedEstimator, move_for_prediction
from xboost._estimators.boosting import BoostingEstimator
from xboost._estimators.callbacks import CallbackSupportMixin, FitHooks, route_metadata, with_callbacks
from xboost._fit.batch import fit_batch
from xboost._fit.factory import EstimatorFactory, read_batch_params
from xboost._fit.params import check_integer, read_runtime_params
from xboost._fit.scoring import EvalSet, Scorer
from xboost._model import predict
from xboost._model.row_ranges import RowRanges, take_matrix_rows
from xboost._serialization.records import Record
from xboost._serialization.values import Parameters
from xboost._serialization.writer import SEARCH_RESULT_KEYS

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

_CV_PARAM_NAMES = ("param_grid", "cv", "scoring")

type _Grid = Mapping[str, Sequence[Any] | np.ndarray]
type _CrossValidation = int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None
type _CategoricalFeatures = Literal["from_dtype"] | Sequence[int] | Sequence[str] | np.ndarray | None


class CrossValidatedEstimator(CallbackSupportMixin, FittedEstimator):
    """Base class of the estimators that tune an `_estimator_class` by cross-validation."""

    _estimator_class: ClassVar[type[BoostingEstimator]]
    param_grid: _Grid | Sequence[_Grid] | None
    cv: _CrossValidation
    scoring: str | Callable[..., float] | None
    n_estimators: int
    categorical_features: _CategoricalFeatures
    verbose: int

    # With metadata routing, the splitter's request determines whether `groups` is passed.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _make_file_record(self) -> Record:
        record = super()._make_file_record()
        record["search"] = Parameters({key: getattr(self, key) for key in SEARCH_RESULT_KEYS})
        record["best"] = self.best_estimator_._make_file_record()
        return record

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the metadata routing of this estimator.

        Returns
        -------
        MetadataRouter
            Routes the metadata of `fit` to the ``split`` method of `cv`, and to callbacks.
        """
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return self._add_callback_routing(router)

    @with_callbacks
    @run_on_input_device
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        groups: VectorLike | None = None,
        **metadata: object,
    ) -> Self:
        """Cross-validate every candidate, and refit the best one on all rows.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Training data. Dask collections are not supported.
        y : array-like of shape (n_samples,)
            Class labels, or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, used for both fitting and scoring.
        groups : array-like of shape (n_samples,), default=None
            Group labels, passed to the ``split`` method of `cv`.
        **metadata : dict
            Passed to the splitter or the callbacks that request it. Requires
            ``sklearn.set_config(enable_metadata_routing=True)``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        routed = route_metadata(self, {"sample_weight": sample_weight, "groups": groups}, metadata)
        hooks = FitHooks(self, X, y, routed.get("callback", {}))
        split_params = {"groups": groups, **routed.get("splitter", {}).get("split", {})}
        params = self.get_params(deep=False)
        template = self._estimator_class(
            **{name: params[name] for name in params if name not in _CV_PARAM_NAMES}
        )
        with hooks.run_fit_task(max_subtasks=2) as context:
            with hooks.run_subtask(context, "search"):
                results = self._run_search(template, X, y, sample_weight, **split_params)
            best_index = int(np.argmin(results["rank_test_score"]))
            best_estimator = clone(template).set_params(**clone(results["params"][best_index], safe=False))
            with hooks.run_subtask(context, "refit", best_estimator):
                best_estimator.fit(X, y, sample_weight)
            self.cv_results_, self.best_index_, self.best_estimator_ = results, best_index, best_estimator
            self.best_params_ = results["params"][best_index]
            self.best_score_ = float(results["mean_test_score"][best_index])
            self._fitted = best_estimator._model
        return self

    def _run_search(
        self, template: BoostingEstimator, X: Any, y: Any, sample_weight: Any, groups: Any, **metadata: Any
    ) -> dict[str, Any]:
        """Fit and score every candidate on every fold, and return `cv_results_`."""
        runtime_params = read_runtime_params(self.backend, self.n_jobs, self.verbose)
        is_regression = is_regressor(self)
        scorer = Scorer(self.scoring, is_regression)
        round_count = check_integer("n_estimators", self.n_estimators, 1)
        candidates = list(ParameterGrid(self.param_grid or {}))
        if reserved_names := {"n_estimators", "early_stopping"}.intersection(set().union(*candidates)):
            raise ValueError(
                f"param_grid must not set {min(reserved_names)}: every number of rounds up to "
                f"n_estimators={round_count} is scored."
            )
        reject_dask(X=X, y=y, sample_weight=sample_weight, groups=groups)
        X = to_supported_array(X)
        matrix, schema = read_table(X, self.categorical_features, collect_constraints(self, candidates))
        row_count = matrix.shape[0]
        classes, target = read_target(y, is_regression, row_count)
        device_weight, host_target = read_sample_weight(sample_weight, row_count), to_host(target)
        weight = None if device_weight is None else to_host(device_weight).astype(float)
        if DeviceContext.from_array(groups) != HOST:
            groups = to_host(groups)
        cv_splitter = check_cv(self.cv, host_target, classifier=not is_regression)
        folds = [
            (np.arange(row_count)[train], np.arange(row_count)[test])
            for train, test in cv_splitter.split(np.empty((row_count, 0)), host_target, groups, **metadata)
        ]

        # All models share the rows. A row's weight is multiplied by its count in the model's training fold.
        train_counts = np.stack([np.bincount(train, minlength=row_count) for train, _ in folds])
        fold_indices = np.tile(np.arange(len(folds)), len(candidates))
        training_data = TrainingData(
            matrix,
            schema,
            classes,
            PerModelVectors.broadcast_to_models(target, len(fold_indices)),
            PerModelVectors(train_counts if weight is None else train_counts * weight, fold_indices),
            RowRanges.from_shared_rows(len(fold_indices), row_count),
            "fit",
        )
        factory = EstimatorFactory(template, [candidate for candidate in candidates for _ in folds])
        fit_params = read_batch_params(factory, training_data)
        batch = fit_batch(training_data, fit_params, runtime_params, factory.make_fitted)

        scores = np.empty((len(candidates), round_count, len(folds)))
        for fold_index, (_, test) in enumerate(folds):
            test_matrix = move_for_prediction(take_matrix_rows(matrix, test), runtime_params)[0]
            test_X = take_rows(X, test) if callable(self.scoring) else test_matrix
            eval_set = EvalSet(test_X, classes, host_target[test], None if weight is None else weight[test])
            for candidate_index in range(len(candidates)):
                model_index = candidate_index * len(folds) + fold_index
                estimator = factory.make_fitted(model_index, batch.get_model(model_index))
                curve = _score_rounds(scorer, estimator, test_matrix, eval_set, runtime_params.thread_count)
                # A model that stopped early keeps its last score.
                scores[candidate_index, :, fold_index] = curve.take(np.arange(round_count), mode="clip")
        return _build_cv_results(
            candidates, scores.reshape(-1, len(folds)), round_count, scorer.has_target_unit
        )


class AdaBoostClassifierCV(FittedClassifier, CrossValidatedEstimator):
    """AdaBoost classifier whose hyperparameters and number of rounds are selected by cross-validation.

    Every candidate of `param_grid` is fitted once per fold, all in one batch, and is scored after each
    round. The best candidate is then refitted on all rows with its best number of rounds, and makes the
    predictions. The parameters from `estimator` on are those of :class:`AdaBoostClassifier`, and apply to
    every candidate that does not override them.

    Parameters
    ----------
    param_grid : dict or list of dict, default=None
        Candidate values by parameter name, as in :class:`~sklearn.model_selection.GridSearchCV`. It must not
        contain ``n_estimators`` or ``early_stopping``. With None, only the number of rounds is selected.
    cv : int, cross-validation splitter or iterable, default=5
        Number of stratified folds, a scikit-learn splitter, or pairs of train and test indices.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None is accuracy, and "loss" is the negative log loss. Accuracy,
        balanced accuracy, log loss and unweighted ROC AUC are computed for all rounds at once; any other
        scorer is called once per round.
    n_estimators : int, default=500
        Maximum number of rounds. Every number from 1 to `n_estimators` is scored.
    estimator : DecisionTreeClassifier, default=None
        A tree from which `max_depth`, `max_leaf_nodes` and `min_samples_leaf` are read.
    learning_rate : float, default=1.0
        Multiplier of each round's step.
    algorithm : {"discrete", "real", "gentle", "logit", "samme"}, default="discrete"
        Boosting algorithm.
    max_depth : int or None, default=1
        Maximum depth of each tree. A depth of 1 gives stumps, and None is unlimited.
    max_leaf_nodes : int, default=None
        Grow each tree best first, to at most this many leaves. It overrides ``max_depth=1``.
    min_samples_leaf : int or float, default=1
        Minimum number of rows of positive weight in a leaf, or a fraction of them.
    max_bins : "auto", int or None, default="auto"
        Maximum number of bins per feature. None makes every distinct value a split candidate. "auto" does so
        for a feature with at most 1,024 distinct values, and otherwise uses 255 quantile bins.
    threshold : {"midpoint", "lower"}, default="midpoint"
        Position of a split threshold between two adjacent training values.
    class_weight : "balanced" or dict, default=None
        Weight of each class. A dict is keyed by class label.
    sampling : {"balanced"} or None, default=None
        With "balanced", each round selects its splits on an undersample of the larger classes (RUSBoost).
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Names, indices or a boolean mask of the features to treat as categorical, in addition to the category
        and string columns of a dataframe. None treats no feature as categorical.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        Monotonic constraint of each feature, by index or by name: -1, 0 or 1. Requires two classes.
    subsample : float, default=1.0
        Probability that a row takes part in a round's split search.
    l2_regularization : float, default=0.0
        L2 penalty on leaf values.
    max_features : float, int, {"sqrt", "log2"} or None, default=1.0
        Fraction or number of the features that are drawn for each split.
    interaction_cst : {"pairwise", "no_interactions"} or sequence of collections, default=None
        Groups of features that may occur together on a path from the root to a leaf.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute. "auto" uses the array library and device of `X`.
    n_jobs : int, default=None
        Number of CPU threads. None or -1 uses all available cores. It does not affect the result.
    random_state : int, RandomState or Generator, default=None
        Seed for `sampling`, `subsample` and `max_features`. It does not affect the folds.
    verbose : int, default=0
        A positive value shows a progress bar.

    Attributes
    ----------
    best_estimator_ : AdaBoostClassifier
        The best candidate, refitted on all rows.
    best_params_ : dict
        Parameters of the best candidate, including ``n_estimators``. Ties go to the first entry of
        `cv_results_`.
    best_score_ : float
        Mean test score of `best_params_`.
    best_index_ : int
        Index of `best_params_` in `cv_results_`.
    cv_results_ : dict
        One entry per candidate and number of rounds under each of the keys ``params``, ``param_<name>``,
        ``split<k>_test_score``, ``mean_test_score``, ``std_test_score`` and ``rank_test_score``.
    classes_ : ndarray of shape (n_classes,)
        Sorted class labels.
    n_features_in_ : int
        Number of features seen during `fit`.

    See Also
    --------
    AdaBoostClassifier : The estimator that is tuned.
    fit_many : Fit a batch of models.

    Examples
    --------
    >>> import numpy as np
    >>> from xboost import AdaBoostClassifierCV
    >>> X = np.tile([[0.0], [1.0], [2.0], [3.0]], (6, 1))
    >>> y = X[:, 0] > 1
    >>> search = AdaBoostClassifierCV({"learning_rate": [0.5, 1.0]}, cv=3, n_estimators=10).fit(X, y)
    >>> search.best_params_
    {'learning_rate': 0.5, 'n_estimators': 1}
    >>> search.predict([[0.5], [2.5]]).tolist()
    [False, True]
    """

    _estimator_class = AdaBoostClassifier

    def __init__(
        self,
        param_grid: _Grid | Sequence[_Grid] | None = None,
        *,
        cv: _CrossValidation = 5,
        scoring: str | Callable[..., float] | None = None,
        n_estimators: int = 500,
        estimator: DecisionTreeClassifier | None = None,
        learning_rate: float = 1.0,
        algorithm: Literal["discrete", "real", "gentle", "logit", "samme"] = "discrete",
        max_depth: int | None = 1,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_bins: int | Literal["auto"] | None = "auto",
        threshold: Literal["midpoint", "lower"] = "midpoint",
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        sampling: Literal["balanced"] | None = None,
        categorical_features: _CategoricalFeatures = "from_dtype",
        monotonic_cst: Sequence[int] | Mapping[str, int] | np.ndarray | None = None,
        subsample: float = 1.0,
        l2_regularization: float = 0.0,
        max_features: float | Literal["sqrt", "log2"] | None = 1.0,
        interaction_cst: InteractionConstraints = None,
        backend: BackendName = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        store_init_params(locals())


class AdaBoostRegressorCV(RegressorMixin, CrossValidatedEstimator):
    """Boosted regressor whose hyperparameters and number of rounds are selected by cross-validation.

    Every candidate of `param_grid` is fitted once per fold, all in one batch, and is scored after each
    round. The best candidate is then refitted on all rows with its best number of rounds, and makes the
    predictions. The parameters from `estimator` on are those of :class:`AdaBoostRegressor`, and apply to
    every candidate that does not override them.

    Parameters
    ----------
    param_grid : dict or list of dict, default=None
        Candidate values by parameter name, as in :class:`~sklearn.model_selection.GridSearchCV`. It must not
        contain ``n_estimators`` or ``early_stopping``. With None, only the number of rounds is selected.
    cv : int, cross-validation splitter or iterable, default=5
        Number of consecutive folds, a scikit-learn splitter, or pairs of train and test indices.
    scoring : str or callable, default=None
        A scikit-learn scorer or its name. None is R², and "loss" is the negative mean squared error. These
        two are computed for all rounds at once; any other scorer is called once per round.
    n_estimators : int, default=500
        Maximum number of rounds. Every number from 1 to `n_estimators` is scored.
    estimator : DecisionTreeRegressor, default=None
        A tree from which `max_depth`, `max_leaf_nodes` and `min_samples_leaf` are read.
    learning_rate : float, default=1.0
        Multiplier of each round's step.
    algorithm : {"r2", "least_squares"}, default="r2"
        Boosting algorithm.
    loss : {"linear", "square", "exponential"}, default="linear"
        Loss function that updates the sample weights. Only "r2" uses it.
    max_depth : int or None, default=3
        Maximum depth of each tree. A depth of 1 gives stumps, and None is unlimited.
    max_leaf_nodes : int, default=None
        Grow each tree best first, to at most this many leaves. It overrides ``max_depth=1``.
    min_samples_leaf : int or float, default=1
        Minimum number of rows of positive weight in a leaf, or a fraction of them.
    max_bins : "auto", int or None, default="auto"
        Maximum number of bins per feature. None makes every distinct value a split candidate. "auto" does so
        for a feature with at most 1,024 distinct values, and otherwise uses 255 quantile bins.
    threshold : {"midpoint", "lower"}, default="midpoint"
        Position of a split threshold between two adjacent training values.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        Names, indices or a boolean mask of the features to treat as categorical, in addition to the category
        and string columns of a dataframe. None treats no feature as categorical.
    monotonic_cst : array-like of shape (n_features,) or dict, default=None
        Monotonic constraint of each feature, by index or by name: -1, 0 or 1.
    subsample : float, default=1.0
        Probability that a row takes part in a round's split search.
    l2_regularization : float, default=0.0
        L2 penalty on leaf values.
    max_features : float, int, {"sqrt", "log2"} or None, default=1.0
        Fraction or number of the features that are drawn for each split.
    interaction_cst : {"pairwise", "no_interactions"} or sequence of collections, default=None
        Groups of features that may occur together on a path from the root to a leaf.
    backend : {"auto", "numpy", "cupy"}, default="auto"
        Where to compute. "auto" uses the array library and device of `X`.
    n_jobs : int, default=None
        Number of CPU threads. None or -1 uses all available cores. It does not affect the result.
    random_state : int, RandomState or Generator, default=None
        Seed for `subsample` and `max_features`. It does not affect the folds.
    verbose : int, default=0
        A positive value shows a progress bar.

    Attributes
    ----------
    best_estimator_ : AdaBoostRegressor
        The best candidate, refitted on all rows.
    best_params_ : dict
        Parameters of the best candidate, including ``n_estimators``. Ties go to the first entry of
        `cv_results_`.
    best_score_ : float
        Mean test score of `best_params_`.
    best_index_ : int
        Index of `best_params_` in `cv_results_`.
    cv_results_ : dict
        One entry per candidate and number of rounds under each of the keys ``params``, ``param_<name>``,
        ``split<k>_test_score``, ``mean_test_score``, ``std_test_score`` and ``rank_test_score``.
    n_features_in_ : int
        Number of features seen during `fit`.

    See Also
    --------
    AdaBoostRegressor : The estimator that is tuned.
    fit_many : Fit a batch of models.

    Examples
    --------
    >>> import numpy as np
    >>> from xboost import AdaBoostRegressorCV
    >>> X = np.tile([[0.0], [1.0], [2.0], [3.0]], (6, 1))
    >>> y = 10 * X[:, 0]
    >>> grid = {"learning_rate": [0.1, 1.0]}
    >>> search = AdaBoostRegressorCV(grid, cv=3, n_estimators=10, algorithm="least_squares").fit(X, y)
    >>> search.best_params_
    {'learning_rate': 1.0, 'n_estimators': 1}
    >>> search.predict([[1.0], [3.0]]).round(6).tolist()
    [10.0, 30.0]
    """

    _estimator_class = AdaBoostRegressor
    score = FittedEstimator.score  # RegressorMixin.score comes first in the method resolution order.

    def __init__(
        self,
        param_grid: _Grid | Sequence[_Grid] | None = None,
        *,
        cv: _CrossValidation = 5,
        scoring: str | Callable[..., float] | None = None,
        n_estimators: int = 500,
        estimator: DecisionTreeRegressor | None = None,
        learning_rate: float = 1.0,
        algorithm: Literal["r2", "least_squares"] = "r2",
        loss: Literal["linear", "square", "exponential"] = "linear",
        max_depth: int | None = 3,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_bins: int | Literal["auto"] | None = "auto",
        threshold: Literal["midpoint", "lower"] = "midpoint",
        categorical_features: _CategoricalFeatures = "from_dtype",
        monotonic_cst: Sequence[int] | Mapping[str, int] | np.ndarray | None = None,
        subsample: float = 1.0,
        l2_regularization: float = 0.0,
        max_features: float | Literal["sqrt", "log2"] | None = 1.0,
        interaction_cst: InteractionConstraints = None,
        backend: BackendName = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: int = 0,
    ) -> None:
        store_init_params(locals())


def _score_rounds(
    scorer: Scorer, estimator: FittedEstimator, matrix: Any, eval_set: EvalSet, thread_count: int
) -> FloatArray:
    """Return the score after each round, or a single score for a model without rounds."""
    model = estimator._model
    if len(model.trees):
        score_blocks = predict.StagedPredictor(matrix, model.algorithm, thread_count).add_trees(model.trees)
    else:
        score_blocks = iter([predict.predict_scores(model, matrix)[None, ...]])
    return scorer.score_stages(
        score_blocks,
        eval_set,
        model.algorithm,
        model.classes,
        lambda round_count: estimator._copy_with_model(model.truncate(round_count)),
    )


def _build_cv_results(
    candidates: list[dict[str, Any]], scores: FloatArray, round_count: int, has_target_unit: bool
) -> dict[str, Any]:
    """Build `cv_results_` from `scores` of shape `(n_candidates * n_rounds, n_folds)`."""
    params = [
        {**candidate, "n_estimators": count}
        for candidate in candidates
        for count in range(1, round_count + 1)
    ]
    results: dict[str, Any] = {"params": params}
    for name in sorted({"n_estimators"}.union(*candidates)):
        values = np.fromiter((entry.get(name) for entry in params), object)
        results[f"param_{name}"] = np.ma.masked_array(values, [name not in entry for entry in params])
    results.update({f"split{index}_test_score": column for index, column in enumerate(scores.T)})
    mean = scores.mean(axis=1)
    # The tie tolerance of a score that scales with `y` is relative to the best score.
    best_score = mean.max(where=np.isfinite(mean), initial=-np.inf)
    unit = abs(best_score) if has_target_unit and 0 < abs(best_score) < np.inf else 1.0
    rank = rankdata(-np.nan_to_num((mean / unit).round(12), nan=-np.inf), method="min").astype(np.int32)
    return {**results, "mean_test_score": mean, "std_test_score": scores.std(axis=1), "rank_test_score": rank}
