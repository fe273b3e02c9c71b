"""Exact, fast AdaBoost on NumPy and CuPy, for one model or thousands at once."""

from xboost import plot
from xboost._backends.dispatch import available_backends
from xboost._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor, DecisionStump
from xboost._estimators.base import Learner
from xboost._estimators.cross_validation import AdaBoostClassifierCV, AdaBoostRegressorCV
from xboost._estimators.fit_many import fit_many
from xboost._estimators.loading import load
from xboost._estimators.model_batch import ModelBatch, ModelsByKey
from xboost._estimators.versions import show_versions
from xboost._inspection.shape_functions import ShapeFunction, ShapeFunctions
from xboost._onnx import to_onnx
from xboost._serialization import migration as _migration
from xboost._serialization.values import Unsaved

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostClassifierCV",
    "AdaBoostRegressor",
    "AdaBoostRegressorCV",
    "DecisionStump",
    "ModelBatch",
    "available_backends",
    "fit_many",
    "load",
    "plot",
    "show_versions",
    "to_onnx",
]

#: Pickles refer to these classes as `xboost.<key>`, so that private modules can move. The keys never change.
#: Overriding `__module__` disables `inspect.getsource` for the classes, but not for their methods.
_PICKLED_CLASSES: dict[str, type] = {
    "AdaBoostClassifier": AdaBoostClassifier,
    "AdaBoostClassifierCV": AdaBoostClassifierCV,
    "AdaBoostRegressor": AdaBoostRegressor,
    "AdaBoostRegressorCV": AdaBoostRegressorCV,
    "DecisionStump": DecisionStump,
    "Learner": Learner,
    "ModelBatch": ModelBatch,
    "ShapeFunction": ShapeFunction,
    "ShapeFunctions": ShapeFunctions,
    "Unsaved": Unsaved,
}
for _name, _cls in _PICKLED_CLASSES.items():
    _cls.__module__, _cls.__qualname__ = __name__, _name
globals().update(_PICKLED_CLASSES)
_migration.register_v1_classes({**_PICKLED_CLASSES, "_Named": ModelsByKey})
