"""A common interface to all libraries, and its scikit-learn implementations. Imports are lazy."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .problem import Dataset, ModelConfig, convert_to_labels

LEARNING_RATE = 0.5  # for the gradient boosters: their defaults converge too slowly for 200 stumps


class Library:
    """Adapter for a library. The default implementations call a scikit-learn estimator."""

    name: str

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return True

    def prepare_data(self, data: Dataset) -> Dataset:
        """Convert the data to a form that the library accepts. This is not timed."""
        return data

    def create_estimator(self, class_count: int, config: ModelConfig) -> Any:
        raise NotImplementedError

    def fit(self, data: Dataset, config: ModelConfig) -> Any:
        validation_data = {"X_val": data.X_test, "y_val": data.y_test} if config.validate else {}
        return self.create_estimator(data.class_count, config).fit(
            data.X, data.y, sample_weight=data.sample_weight, **validation_data
        )

    def predict(self, model: Any, data: Dataset) -> np.ndarray:
        """Return the predicted labels or values for the test rows."""
        scores = self.predict_scores(model, data.X_test, 1)
        return convert_to_labels(scores) if data.class_count else scores

    def predict_scores(
        self, model: Any, X: Any, thread_count: int, probabilities: bool = False
    ) -> np.ndarray:
        if probabilities:
            return model.predict_proba(X)
        return getattr(model, "decision_function", model.predict)(X)

    def iterate_staged_scores(self, model: Any, X: Any, thread_count: int) -> Iterator[np.ndarray]:
        return (np.squeeze(scores) for scores in model.staged_decision_function(X))

    def save(self, model: Any, path: Path) -> None:
        path.write_bytes(pickle.dumps(model))

    def load(self, path: Path) -> Any:
        return pickle.loads(path.read_bytes())


class Xboost(Library):
    name = "xboost"

    def create_estimator(self, class_count: int, config: ModelConfig) -> Any:
        import xboost

        params = _make_tree_params(config) | {
            "n_estimators": config.round_count,
            "n_jobs": config.thread_count,
        }
        params |= {"max_bins": None} if config.exact else {}
        params |= {"sampling": "balanced", "random_state": config.seed} if config.undersample else {}
        params |= {"early_stopping": True, "n_iter_no_change": config.round_count} if config.validate else {}
        return (xboost.AdaBoostClassifier if class_count else xboost.AdaBoostRegressor)(
            **params | config.xboost_params
        )

    def predict(self, model: Any, data: Dataset) -> np.ndarray:
        return model.predict(data.X_test)

    def save(self, model: Any, path: Path) -> None:
        model.save(path)

    def load(self, path: Path) -> Any:
        import xboost

        return xboost.load(path)


class AdaBoost(Library):
    name = "scikit-learn AdaBoost"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return isinstance(data.X, np.ndarray) and not (config.validate or config.undersample)

    def prepare_data(self, data: Dataset) -> Dataset:
        """scikit-learn's AdaBoost rejects missing values, so impute the column medians."""
        if not (np.isnan(data.X).any() or np.isnan(data.X_test).any()):
            return data
        medians = np.nan_to_num(np.nanmedian(data.X, axis=0))
        return data.transform_features(lambda X: np.where(np.isnan(X), medians, X))

    def create_estimator(self, class_count: int, config: ModelConfig) -> Any:
        from sklearn import ensemble, tree

        learner = tree.DecisionTreeClassifier if class_count else tree.DecisionTreeRegressor
        booster = ensemble.AdaBoostClassifier if class_count else ensemble.AdaBoostRegressor
        return booster(learner(**_make_tree_params(config)), n_estimators=config.round_count, random_state=0)


class RUSBoost(Library):
    name = "imbalanced-learn"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return config.undersample

    def create_estimator(self, class_count: int, config: ModelConfig) -> Any:
        from imblearn.ensemble import RUSBoostClassifier
        from sklearn.tree import DecisionTreeClassifier

        learner = DecisionTreeClassifier(**_make_tree_params(config))
        return RUSBoostClassifier(learner, n_estimators=config.round_count, random_state=config.seed)


class HistGradientBoosting(Library):
    name = "HistGradientBoosting"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return not (config.exact or config.undersample or hasattr(data.X, "nnz"))

    def create_estimator(self, class_count: int, config: ModelConfig) -> Any:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        return (HistGradientBoostingClassifier if class_count else HistGradientBoostingRegressor)(
            max_iter=config.round_count,
            learning_rate=LEARNING_RATE,
            l2_regularization=1.0,
            early_stopping=config.validate,
            n_iter_no_change=config.round_count,
            random_state=0,
            **_make_tree_params(config),
        )


def _make_tree_params(config: ModelConfig) -> dict[str, Any]:
    params = {
        "max_depth": config.max_depth,
        "max_leaf_nodes": config.max_leaf_nodes,
        "min_samples_leaf": config.min_samples_leaf,
    }
    return params | ({"monotonic_cst": config.monotonic_cst} if config.monotonic_cst else {})


XBOOST, ADABOOST, RUSBOOST, HIST_GRADIENT_BOOSTING = Xboost(), AdaBoost(), RUSBoost(), HistGradientBoosting()
