"""Write the record of an estimator or a batch to a file."""

from __future__ import annotations

import os
import warnings

from xboost._serialization import archive
from xboost._serialization.records import Record
from xboost._serialization.values import ValueEncoder

#: The keys of the "search" record, which are also attributes of a `CrossValidatedEstimator`.
SEARCH_RESULT_KEYS = ("best_index_", "best_params_", "best_score_", "cv_results_")


def write_record(path: str | os.PathLike[str], record: Record) -> None:
    """Write `record` atomically. Warn the caller of `save` about parameters that cannot be serialized."""
    encoder = ValueEncoder()
    content = encoder.encode(record)
    if encoder.unsaved:
        names = ", ".join(f"{name} ({value.was})" for name, value in encoder.unsaved.items())
        warnings.warn(
            f"A saved file cannot contain code, so it leaves out {names}. Predictions are unaffected. To "
            "refit the loaded model, first restore these parameters with set_params.",
            stacklevel=3,
        )
    archive.write_archive(path, content, encoder.arrays)
