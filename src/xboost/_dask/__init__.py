"""Training and prediction on Dask. This package is imported only when a collection or a client appears."""

try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "Dask collections and clients need both dask and distributed, in versions that match. In a clone "
        'of xboost, run: pip install ".[dask]"'
    ) from error

from xboost._dask.batch import train_on_cluster
from xboost._dask.fit import open_distributed_trainer
from xboost._dask.groups import fit_collections
from xboost._dask.predict import predict_batch_lazily, predict_lazily, score_partitions

__all__ = [
    "fit_collections",
    "open_distributed_trainer",
    "predict_batch_lazily",
    "predict_lazily",
    "score_partitions",
    "train_on_cluster",
]
