"""LightGBM, XGBoost and CatBoost through their native interfaces, which are their fastest."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from .libraries import HIST_GRADIENT_BOOSTING, LEARNING_RATE, Library
from .problem import Dataset, ModelConfig


class LightGBM(Library):
    name = "LightGBM"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return not config.exact

    def fit(self, data: Dataset, config: ModelConfig) -> Any:
        import lightgbm

        params = {
            "objective": {0: "regression", 2: "binary"}.get(data.class_count, "multiclass"),
            "num_class": data.class_count if data.class_count > 2 else 1,
            "learning_rate": LEARNING_RATE,
            "lambda_l2": 1.0,
            "max_depth": config.max_depth,
            "num_leaves": config.max_leaf_nodes or 2**config.max_depth,
            "min_data_in_leaf": config.min_samples_leaf,
            "monotone_constraints": config.monotonic_cst,
            "num_threads": config.thread_count,
            "verbosity": -1,
        }
        if config.undersample:
            params |= {"neg_bagging_fraction": data.y.mean() / (1 - data.y.mean()), "bagging_freq": 1}
        train = lightgbm.Dataset(data.X, data.y, weight=data.sample_weight)
        validation_data = [train.create_valid(data.X_test, data.y_test)] if config.validate else None
        # Keeping the training booster avoids serializing the model to text and back.
        return lightgbm.train(
            params, train, config.round_count, valid_sets=validation_data, keep_training_booster=True
        )

    def predict_scores(
        self, model: Any, X: Any, thread_count: int, probabilities: bool = False
    ) -> np.ndarray:
        return model.predict(X, raw_score=not probabilities, num_threads=thread_count)

    def iterate_staged_scores(self, model: Any, X: Any, thread_count: int) -> Iterator[np.ndarray]:
        return accumulate(
            model.predict(X, start_iteration=i, num_iteration=1, raw_score=True, num_threads=thread_count)
            for i in range(model.current_iteration())
        )

    def save(self, model: Any, path: Path) -> None:
        model.save_model(path)

    def load(self, path: Path) -> Any:
        import lightgbm

        return lightgbm.Booster(model_file=path)


class XGBoost(Library):
    name = "XGBoost"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return not config.undersample

    def make_params(self, class_count: int, config: ModelConfig) -> dict[str, Any]:
        params = {
            "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(class_count, "multi:softprob"),
            "tree_method": "exact" if config.exact else "hist",
            "learning_rate": LEARNING_RATE,
            "max_depth": config.max_depth,
            "min_child_weight": max(1, config.min_samples_leaf / 4),  # a row's Hessian is at most a quarter
            "nthread": config.thread_count,
            "verbosity": 0,
        }
        params |= {"num_class": class_count} if class_count > 2 else {}
        params |= (
            {"max_leaves": config.max_leaf_nodes, "grow_policy": "lossguide"} if config.max_leaf_nodes else {}
        )
        return params | (
            {"monotone_constraints": tuple(config.monotonic_cst)} if config.monotonic_cst else {}
        )

    def fit(self, data: Dataset, config: ModelConfig) -> Any:
        import xgboost

        matrix = xgboost.DMatrix if config.exact else xgboost.QuantileDMatrix
        options = {"nthread": config.thread_count, "enable_categorical": True}
        train = matrix(data.X, data.y, weight=data.sample_weight, **options)
        validation_data = (
            [(matrix(data.X_test, data.y_test, ref=train, **options), "test")] if config.validate else []
        )
        params = self.make_params(data.class_count, config)
        return xgboost.train(params, train, config.round_count, evals=validation_data, verbose_eval=False)

    def predict_scores(
        self, model: Any, X: Any, thread_count: int, probabilities: bool = False
    ) -> np.ndarray:
        predict_type = "value" if probabilities else "margin"
        return model.inplace_predict(X, predict_type=predict_type, validate_features=False)

    def iterate_staged_scores(self, model: Any, X: Any, thread_count: int) -> Iterator[np.ndarray]:
        import xgboost

        matrix = xgboost.DMatrix(X, nthread=thread_count)  # its cached scores make each stage cost one round
        for i in range(model.num_boosted_rounds()):
            yield model.predict(matrix, output_margin=True, iteration_range=(0, i + 1))

    def save(self, model: Any, path: Path) -> None:
        path.write_bytes(model.save_raw())

    def load(self, path: Path) -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(path.read_bytes()))


class CatBoost(Library):
    name = "CatBoost"

    def supports(self, data: Dataset, config: ModelConfig) -> bool:
        return not (config.exact or config.undersample)

    def prepare_data(self, data: Dataset) -> Dataset:
        """CatBoost rejects missing categories, so encode them as an extra category."""
        names = _find_category_columns(data.X)

        def fill_missing(X: Any) -> Any:
            return X.assign(**{name: X[name].cat.add_categories("").fillna("") for name in names})

        return data.transform_features(fill_missing) if names else data

    def fit(self, data: Dataset, config: ModelConfig) -> Any:
        import catboost

        params = {
            "loss_function": {0: "RMSE", 2: "Logloss"}.get(data.class_count, "MultiClass"),
            "iterations": config.round_count,
            "learning_rate": LEARNING_RATE,
            "depth": config.max_depth,
            "boosting_type": "Plain",
            "bootstrap_type": "No",
            "leaf_estimation_iterations": 1,
            "one_hot_max_size": 255,
            "metric_period": 1 if config.validate else config.round_count,
            "thread_count": config.thread_count,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        params |= (
            {"grow_policy": "Depthwise", "min_data_in_leaf": config.min_samples_leaf}
            if config.min_samples_leaf > 1
            else {}
        )
        params |= (
            {"grow_policy": "Lossguide", "max_leaves": config.max_leaf_nodes} if config.max_leaf_nodes else {}
        )
        params |= {"monotone_constraints": config.monotonic_cst} if config.monotonic_cst else {}
        options = {"cat_features": _find_category_columns(data.X), "thread_count": config.thread_count}
        validation_data = catboost.Pool(data.X_test, data.y_test, **options) if config.validate else None
        train = catboost.Pool(data.X, data.y, weight=data.sample_weight, **options)
        return catboost.CatBoost(params).fit(train, eval_set=validation_data)

    def predict_scores(
        self, model: Any, X: Any, thread_count: int, probabilities: bool = False
    ) -> np.ndarray:
        return model.predict(
            X, "Probability" if probabilities else "RawFormulaVal", thread_count=thread_count
        )

    def iterate_staged_scores(self, model: Any, X: Any, thread_count: int) -> Iterator[np.ndarray]:
        return model.staged_predict(X, thread_count=thread_count)

    def save(self, model: Any, path: Path) -> None:
        model.save_model(str(path))

    def load(self, path: Path) -> Any:
        import catboost

        return catboost.CatBoost().load_model(str(path))


def _find_category_columns(X: Any) -> list[str] | None:
    return list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else None


LIGHTGBM, XGBOOST, CATBOOST = LightGBM(), XGBoost(), CatBoost()
BOOSTERS = (HIST_GRADIENT_BOOSTING, LIGHTGBM, XGBOOST, CATBOOST)
