"""The boosting algorithms, which share one training loop."""

from xboost._boosting.algorithms.adaboost import (
    DiscreteAdaBoost,
    DiscreteStumpAdaBoost,
    GentleAdaBoost,
    RealAdaBoost,
)
from xboost._boosting.algorithms.base import BoostingAlgorithm
from xboost._boosting.algorithms.least_squares import LeastSquaresBoost
from xboost._boosting.algorithms.logit import LogitBoost
from xboost._boosting.algorithms.r2 import AdaBoostR2
from xboost._boosting.algorithms.samme import BinarySamme, MulticlassSamme
from xboost._boosting.params import PerModelParams, SharedParams
from xboost._core.arrays import DeviceContext


def create_algorithm(
    device_context: DeviceContext, shared_params: SharedParams, per_model_params: PerModelParams
) -> BoostingAlgorithm:
    algorithm_types: dict[str, type[BoostingAlgorithm]] = {
        "discrete": DiscreteStumpAdaBoost if shared_params.has_one_split else DiscreteAdaBoost,
        "real": RealAdaBoost,
        "gentle": GentleAdaBoost,
        "logit": LogitBoost,
        "samme": MulticlassSamme if per_model_params.class_factor.shape[1] > 2 else BinarySamme,
        "r2": AdaBoostR2,
        "least_squares": LeastSquaresBoost,
    }
    return algorithm_types[shared_params.algorithm](device_context, shared_params, per_model_params)
