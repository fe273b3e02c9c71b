"""Estimate time and memory, and group the models of a batch into chunks that are trained together."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from scipy import sparse

from xboost._backends.protocols import BackendProtocol
from xboost._boosting.binning import get_bin_limits
from xboost._core.arrays import HOST, split_range
from xboost._core.typing import IndexArray
from xboost._fit.inputs import FitInputs, group_by_row_count
from xboost._fit.params import MAX_CLASSES, find_distinct_params

#: Padding a chunk by this many elements costs about as much as the array calls of one more chunk.
_MAX_PADDING_ELEMENTS = 50_000
#: Do not split a chunk between threads below this many elements: the overhead would exceed the speedup.
_MIN_CHUNK_ELEMENTS = 100_000


def estimate_model_bytes(
    inputs: FitInputs, model_index: int, row_count: int, backend: BackendProtocol
) -> float:
    """Estimate the working memory of one model in a chunk that is padded to `row_count` rows."""
    training_data, shared_params = inputs.training_data, inputs.params[model_index].shared_params
    feature_count, class_count = training_data.schema.n_features, int(inputs.has_class[model_index].sum())
    output_count = class_count if class_count > 2 else 1
    max_exact_bins, quantiles = get_bin_limits(shared_params.max_bins, row_count)
    bin_count = feature_count * (8 + (row_count if row_count <= max_exact_bins else len(quantiles)))
    node_count = 1 if shared_params.uses_stumps else 2 ** min(shared_params.max_depth or 4, 4)
    output_bytes = 16 * bin_count * node_count + row_count * (40 + backend.bytes_per_element * feature_count)
    shares_bins = not training_data.row_ranges.start.any() and (
        training_data.weight is None or not training_data.weight.vector_indices.any()
    )
    binning_bytes = 0 if shares_bins else 2 * row_count * feature_count
    if backend.is_asynchronous and not shares_bins:  # A device's bin table has a fixed width.
        binning_bytes += 24 * feature_count * min(row_count, max_exact_bins)
    return output_count * output_bytes + binning_bytes


def plan_chunks(inputs: FitInputs, backend: BackendProtocol, worker_count: int) -> list[IndexArray]:
    """Return the model indices of each chunk, largest chunk first.

    The models of a chunk have equal `SharedParams` and class counts, and similar row and round counts.
    """
    training_data = inputs.training_data
    if len(training_data) == 1 or sparse.issparse(training_data.X):
        return list(np.arange(len(training_data))[:, None])
    row_counts, feature_count = training_data.row_ranges.length, training_data.schema.n_features
    distinct_params, param_indices = find_distinct_params(inputs.params)
    keys = [
        (params.shared_params, params.round_count.bit_length(), params.early_stopping is None)
        for params in distinct_params
    ]
    key_to_index = {key: index for index, key in enumerate(keys)}
    key_indices = np.array([key_to_index[key] for key in keys])[param_indices]
    group_ids = key_indices * (MAX_CLASSES + 1) + inputs.has_class.sum(axis=1)
    max_padding = _MAX_PADDING_ELEMENTS * (1 if backend.device_context == HOST else 100) / feature_count

    def compute_chunk_size(model_index: int, model_count: int, row_count: int) -> float:
        model_bytes = estimate_model_bytes(inputs, model_index, row_count, backend)
        max_size = max(1, backend.get_chunk_bytes() / model_bytes)
        # This size gives every worker the same number of chunks.
        balanced_size = model_count / (worker_count * math.ceil(model_count / max_size / worker_count))
        size = min(max_size, max(math.ceil(balanced_size), _MIN_CHUNK_ELEMENTS / (row_count * feature_count)))
        return round(size / backend.chunk_multiple) * backend.chunk_multiple or size

    chunks: list[IndexArray] = []
    for first_index in np.sort(np.unique(group_ids, return_index=True)[1]).tolist():
        model_indices = np.flatnonzero(group_ids == group_ids[first_index])
        get_capacity = partial(compute_chunk_size, first_index, len(model_indices))
        chunks += group_by_row_count(row_counts, model_indices, get_capacity, max_padding)
    return sorted(chunks, key=lambda model_indices: -row_counts[model_indices].sum())


def split_in_half(model_indices: IndexArray) -> list[IndexArray]:
    model_count = len(model_indices)
    return [model_indices[half] for half in split_range(model_count, math.ceil(model_count / 2))]
