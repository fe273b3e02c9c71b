"""The tuples that the kernels of several modules share.

They are plain tuples because Numba's dispatcher is slower for named ones: 0.9 against 0.4 microseconds for a
call with one tuple of three arrays. A `node_index` enumerates the nodes of all models in one search.
"""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

#: An elementwise function of a boosting algorithm, compiled into a kernel.
type Formula = Callable[..., Any]
#: The fields of `Formulas`.
type FormulaTuple = tuple[Formula, Formula, Formula, Formula, Formula]

#: (smoothing, tolerance) of a `SplitCriterion`.
type CriterionParams = tuple[float, float]
#: (gain, smoothing, tolerance).
type CriterionTuple = tuple[Formula, float, float]

#: (min_samples_leaf (n_nodes,), direction (n_features,), limits (n_nodes, 2), smoothing (n_nodes,),
#: feature_mask (n_nodes, n_features)). An unused array is empty.
type ConstraintParams = tuple[ndarray, ndarray, ndarray, ndarray, ndarray]
#: (compute_leaf_value, *ConstraintParams).
type ConstraintTuple = tuple[Formula, ndarray, ndarray, ndarray, ndarray, ndarray]

#: (histogram (n_outputs, n_bins, 2), counts (n_bins, 2), scale_state, node_index) of one node.
type NodeHistogram = tuple[ndarray, ndarray, ndarray, int]
#: (histograms, counts, scale_states), each indexed by `node_index`.
type NodeHistograms = tuple[ndarray, ndarray, ndarray]
#: (first bin, end of the bins, side count, feature) of one feature.
type FeatureRange = tuple[int, int, int, int]
#: (offsets, sides) of a `HistogramLayout`, and a gain buffer (n_threads, largest bin count).
type ScanBuffers = tuple[ndarray, ndarray, ndarray]

#: (gain, split_indices, sums) of a `SplitInfo`, each indexed by `node_index`.
type SplitArrays = tuple[ndarray, ndarray, ndarray]
#: The fields of `StumpRounds`.
type StumpArrays = tuple[ndarray, ndarray, ndarray, ndarray]

#: (order, work_buffer, row_ranges) of a `RowPartition`.
type PartitionArrays = tuple[ndarray, ndarray, ndarray]
#: The rows of selected nodes, made contiguous: (row indices (n_models, n_samples), statistics
#: (n_models, n_outputs, n_samples, 2), start of each segment (n_models, n_nodes, n_segments + 1)).
type GatheredRows = tuple[ndarray, ndarray, ndarray]

#: The rows that the last stump changed, by block: (row indices, deltas of the statistics, row counts).
type RowDeltas = tuple[ndarray, ndarray, ndarray]
#: (stats, scale_states, status, total_weight, nonzero_masks, left_mask, block_sums, row deltas).
type UpdateArrays = tuple[ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, ndarray, RowDeltas]
#: (bin_indices, stats, status, row deltas, block_histogram).
type PendingUpdate = tuple[ndarray, ndarray, ndarray, RowDeltas, ndarray]

#: Arrays that the receiving kernel unpacks by name.
type Buffers = tuple[ndarray, ...]
