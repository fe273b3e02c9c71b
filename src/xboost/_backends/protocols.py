"""The specification of a backend, and the values that it exchanges with the boosting loop.

The axes in the shapes below are:

- n_models: the models of a chunk. An axis of length 1 is shared by all of them.
- n_nodes: nodes of the current tree.
- n_outputs: 1 for two classes or regression, otherwise the number of classes.
- n_samples, n_features.
- n_bins: the bins of all features, concatenated as in `HistogramLayout`.
- A last axis of two statistics per row, whose meaning depends on the boosting algorithm.

An `Array` is on the backend's device and an `np.ndarray` is on the host. Floats are float64.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from xboost._core.arrays import DeviceContext
from xboost._core.constants import SIMD_WIDTH
from xboost._core.threads import ThreadPool
from xboost._core.trees import Trees, compute_bounds
from xboost._core.typing import Array

#: The default of a field that is always assigned before it is read.
_UNSET: Any = None


class BinTable(NamedTuple):
    """Each model's bins. Bin 0 of a feature holds missing values; its bin 1 and up are rows of `table`."""

    #: (n_entries, 3) BIN_MIN_VALUE, BIN_MAX_VALUE and CUMULATIVE_WEIGHT, on the host or the device.
    table: Array
    offsets: np.ndarray  #: (n_models, n_features) int64, the row of `table` for bin 1
    #: (n_models, n_features) int64, the number of bins, excluding bin 0.
    bin_counts: np.ndarray
    missing_weight: np.ndarray  #: (n_models, n_features) the total weight of the missing values


class SparseBinIndices(NamedTuple):
    """The bin indices of one model's sparse matrix, in CSC format."""

    bounds: np.ndarray  #: (n_features + 1,) int64, each feature's range of stored entries
    row_indices: np.ndarray  #: (n_entries,) sorted within each feature
    bin_indices: np.ndarray  #: (n_entries,)
    zero_bin: np.ndarray  #: (n_features,) the bin index of the implicit zeros
    row_count: int


@dataclass(frozen=True, eq=False)
class HistogramLayout:
    """Each feature's range on the bin axis, and its candidate splits.

    Candidates are ordered by feature, then missing-value direction (right before left), then bin from 1.
    """

    offsets: np.ndarray  #: (n_features + 1,) int64
    #: (n_features,) uint8: 0 skips the feature, 1 sends missing values right, 2 tries both directions.
    sides: np.ndarray
    cache: dict[Any, Any] = field(default_factory=dict)  #: arrays that backends derive from the layout

    @classmethod
    def from_bin_counts(cls, bin_counts: np.ndarray, sides: np.ndarray) -> HistogramLayout:
        """Create the layout of features with bins 0 to `bin_counts` (n_features,), padded to SIMD_WIDTH."""
        widths = (bin_counts.astype(np.int64) // SIMD_WIDTH + 1) * SIMD_WIDTH
        return cls(compute_bounds(widths), sides.astype(np.uint8))

    @property
    def bin_count(self) -> int:
        """The length n_bins of the bin axis, including padding."""
        return int(self.offsets[-1])


class SplitCriterion(NamedTuple):
    """The ranking of splits: the first candidate within `tolerance` of the maximum gain is chosen."""

    #: `gain(left0, left1, right0, right1, smoothing)`: elementwise, symmetric in left and right, and summed
    #: over the outputs. It may use only arithmetic, `abs` and `** 0.5`, so that backends can compile it.
    gain: Callable[..., Any]
    smoothing: float
    tolerance: float
    #: Whether the gain depends only on each child's second statistic minus its first, is convex in those
    #: differences, and changes by no more than they do.
    is_signed: bool = False


class Constraints(NamedTuple):
    """The regularization of a split search. `array_api/split.py` defines the predicates."""

    compute_leaf_value: Callable[..., Any]  #: as `Formulas.compute_raw_leaf_value`
    min_samples_leaf: Array | None  #: (n_models, 1, 1) float64
    counts: Array | None  #: (n_models, n_nodes, 1, n_bins, 2) row counts, given with `min_samples_leaf`
    direction: Array | None  #: (n_features,) the monotonic constraint: -1.0, 0.0 or 1.0
    limits: Array | None  #: (n_models, n_nodes, 2) bounds on the raw leaf value, given with `direction`
    smoothing: Array | None  #: (n_models, 1, 1) replaces `SplitCriterion.smoothing`
    feature_mask: Array | None  #: (n_models, n_nodes, n_features) bool, the features that a split may use


class Formulas(NamedTuple):
    """The functions from a stump's sums to its leaf values and weight factors.

    Each is elementwise, and may use only arithmetic, `abs`, and the `exp`, `log` and `where` of its first
    argument `xp`, so that backends can compile it.
    """

    #: (xp, first sum, second sum, smoothing)
    compute_raw_leaf_value: Callable[..., Any]
    #: (xp, raw leaf value, right minus left raw leaf value, -1 for the left leaf or +1 for the right)
    compute_vote: Callable[..., Any]
    #: (xp, vote, first sum, second sum). The sum over leaves and outputs is the stump's error.
    compute_weighted_error: Callable[..., Any]
    #: (xp, error, learning rate, error of a random guess). A leaf value is its vote times this weight.
    compute_weight: Callable[..., Any]
    #: (xp, leaf value, -1 for the first statistic or +1 for the second)
    compute_factor: Callable[..., Any]


class StumpRounds(NamedTuple):
    """The stumps of consecutive rounds."""

    values: np.ndarray  #: (n_rounds, n_models, 2, n_outputs) the left and right leaf values
    weight: np.ndarray  #: (n_rounds, n_models)
    error: np.ndarray  #: (n_rounds, n_models)
    split_indices: np.ndarray  #: (n_rounds, n_models, 3) as in `SplitInfo`


class SplitInfo(NamedTuple):
    """The best split of each node. Bins 1 to BIN go left, and bin 0 goes left if MISSING_LEFT is 1."""

    gain: Array  #: (n_models, n_nodes) relative to sending every row left; -inf if there is no candidate
    split_indices: Array  #: (n_models, n_nodes, 3) int64: FEATURE, BIN and MISSING_LEFT
    child_sums: Array  #: (n_models, n_nodes, 2, n_outputs, 2) the statistics of the left and right child
    #: (n_models, n_nodes, n_feature_bins) bool, the bins that go left at the nodes whose BIN is -1.
    subset: Array | None = None


class Odds(NamedTuple):
    """The state of an algorithm whose statistics are functions of each row's class probabilities."""

    odds: Array  #: (n_models, n_outputs, n_samples) odds for one output, probabilities for several
    class_indicator: (
        Array  #: (n_models, n_outputs, n_samples) 1.0 if the row is of the output's class, else 0.0
    )
    weight: Array  #: (n_models, 1, n_samples)


@dataclass
class RowState:
    """The arrays with a sample axis. Only backends and functions passed to `DatasetProtocol.map` use them."""

    target: Array  #: (n_models, n_samples) class indices, or regression targets
    weight: Array  #: (n_models, n_samples) the sample weight; 0 for excluded rows
    #: For random draws: the number of positive-weight rows in earlier partitions that are on other workers.
    #: An array (n_samples,) if it differs between the partitions here.
    row_offset: int | Array = 0
    node: Array = _UNSET  #: (n_models, n_samples) node indices, set by `split_rows` and `route_rows`
    stats: Array = _UNSET  #: (n_models, n_outputs, n_samples, 2) contiguous, set by the algorithm
    sample: Array | None = None  #: shaped like `stats`; if set, histograms sum this instead
    odds: Odds = _UNSET  #: set by the algorithms that call `update_odds`
    algorithm_state: dict[str, Array] = field(default_factory=dict)  #: arrays private to the algorithm


class DatasetProtocol(Protocol):
    """Binned rows and their statistics. No result has a sample axis, so the rows may be distributed."""

    #: The per-row arrays.
    state: RowState
    #: The bin axis of the histograms.
    layout: HistogramLayout
    #: Whether `BackendProtocol.capture` can record calls of the methods.
    is_capturable: bool
    #: (n_models,) the total that the last `update_stump_weights` divided by.
    total_weight: Array

    @property
    def backend(self) -> BackendProtocol:
        """The backend on whose device the arguments and results are."""

    def map(self, function: Callable[..., Any], /, *args: Any, combine: str = "sum") -> Any:
        """Return `function(state, *args)`, reduced over partitions by `combine`: "sum" or "max"."""

    def build_root_histogram(self, counted: bool = False) -> Array:
        """Sum the statistics of all rows by bin: (n_models, 1, n_outputs, n_bins, 2).

        If `counted`, n_outputs is 1 and the first statistic is the number of rows with weight.
        """

    def take_root_bins(self, bins: Array, /) -> Array:
        """Return the entries `bins` (n_selected,) of `build_root_histogram()`, along its bin axis."""

    def find_root_split(self, criterion: SplitCriterion, /) -> SplitInfo:
        """Return the best split of `build_root_histogram()`, with n_nodes = 1."""

    def recompute_stump_sums(self, split: SplitInfo, /) -> SplitInfo:
        """Return a root `split` with accurate `sums` (n_models, 1, 2, n_outputs, 2).

        A backend whose histograms lose low-weight rows recomputes them from the rows. Others return `split`.
        """

    def build_node_histograms(
        self, first_node: int, slots: Array, slot_count: int, /, counted: bool = False
    ) -> Array:
        """Sum the statistics of selected nodes by bin: (n_models, slot_count, n_outputs, n_bins, 2).

        `slots` (n_models, n_nodes) gives each node from `first_node` on a distinct index in the result, or -1
        to skip it. `counted` is as in `build_root_histogram`.
        """

    def build_sibling_histograms(
        self, parents: Array, parent_indices: Array, first_node: int, row_counts: Array, counted: bool, /
    ) -> Array:
        """Return histograms (n_models, 2 * n_pairs, n_outputs, n_bins, 2) of siblings from `first_node` on.

        Build the histogram of the child with the smaller `row_counts` (n_models, 2 * n_pairs), and compute
        its sibling's by subtracting it from `parents` (n_models, n_parents, n_outputs, n_bins, 2), which
        `parent_indices` (n_models, n_pairs) indexes. `counted` is as in `build_root_histogram`.
        """

    def prefers_subtraction(self, node_count: int, /) -> bool:
        """Return whether `build_sibling_histograms` is the faster way to search `node_count` nodes."""

    def split_rows(self, split: SplitInfo, /) -> None:
        """Set `state.node` to 0 (left) or 1 (right) under a root `split`, with n_nodes = 1."""

    def route_rows(
        self, first_parent: int, left_children: Array, split: SplitInfo, first_child: int, child_count: int, /
    ) -> Array:
        """Move rows down one level, and summarize nodes from `first_child` on: (n_models, child_count, 5).

        `split` and `left_children` (n_models, n_nodes) describe the nodes from `first_parent` on. A right
        child follows its left sibling, and a left child of -1 keeps the rows in their node. A `first_child`
        of 1 starts a new tree, with every row at the root. The NODE_* constants index the last axis.
        """

    def sum_by_node(self, node_count: int, /) -> Array:
        """Sum `state.stats` by node: (n_models, node_count, n_outputs, 2). A sum of zeros is exactly 0."""

    def update_weights(self, factors: Array, /) -> None:
        """Multiply each row's statistics by its node's `factors` (n_models, n_nodes, n_outputs, 2).

        The statistics must not be negative. Positive ones are floored at MIN_WEIGHT.
        """

    def update_stump_weights(self, split: SplitInfo, factors: Array, /) -> None:
        """Apply `split_rows` and `update_weights`, then divide each model's statistics by their total.

        `factors` is (n_models, 2, n_outputs, 2), for the left and the right leaf.
        """

    def update_odds(self, factors: Array, formula: Callable[..., Any], /) -> Array:
        """Multiply each row's odds by its node's `factors` (n_models, n_nodes, n_outputs).

        The row's statistics become `formula(xp, probability, truth, weight)`, which has the restrictions of
        `Formulas`. Returns the sum of the absolute first statistics: (n_models,).
        """


@runtime_checkable
class SupportsFusedRounds(Protocol):
    """A dataset that runs several rounds of stumps in one compiled call."""

    def fit_stump_rounds(
        self, max_rounds: int, criterion: SplitCriterion, formulas: Formulas, learning_rate: Any, /
    ) -> StumpRounds:
        """Run 1 to `max_rounds` rounds of `find_root_split`, `formulas` and `update_stump_weights`.

        `learning_rate` is an array with one element per model.
        """


@runtime_checkable
class SupportsDirectSplits(Protocol):
    """A dataset that can search nodes from their rows, without complete histograms."""

    def find_node_splits(
        self, first_node: int, node_count: int, criterion: SplitCriterion, constraints: Constraints | None, /
    ) -> SplitInfo | None:
        """Return the best splits of the nodes from `first_node` on, with n_nodes = `node_count`.

        Returns None if the `constraints` need histograms.
        """


class BackendProtocol(Protocol):
    """The operations over rows on one device, for one fit or prediction."""

    #: The array library and the device of all `Array` arguments and results.
    device_context: DeviceContext
    #: The threads for work on the host.
    thread_pool: ThreadPool
    #: Whether reading a result synchronizes a device.
    is_asynchronous: bool
    #: The temporary bytes of a histogram pass per row, feature and output.
    bytes_per_element: float
    #: A large chunk is fastest when its model count is a multiple of this.
    chunk_multiple: int

    def get_chunk_bytes(self) -> float:
        """Return the memory budget in bytes for one chunk of models."""

    def capture(self, function: Callable[[], None], /) -> Callable[[], None]:
        """Return a function that replays the device work of `function`. Capturing executes none of it."""

    def synchronize(self) -> None:
        """Wait for the work that replays have enqueued."""

    def find_bins(
        self, X: Array, weight: Array | None, max_distinct: int, quantiles: np.ndarray, /
    ) -> BinTable:
        """Bin `X` (n_models, n_samples, n_features) over the rows of positive `weight` (n_models, n_samples).

        A feature with at most `max_distinct` distinct values gets one bin per value. Any other is binned at
        the increasing `quantiles` (n_quantiles,), as `array_api.binning.find_bins` specifies. A `weight` of
        None is 1 for every row.
        """

    def map_to_bins(self, X: Array, bins: BinTable, is_categorical: np.ndarray, /) -> Array:
        """Map `X` (n_models, n_samples, n_features) to bin indices (n_models, n_features, n_samples).

        A value maps to the first bin whose maximum is not below it, or else to the last bin. NaN maps to 0.
        In a feature marked in `is_categorical` (n_features,), so does a value that is not a bin's maximum.
        """

    def create_dataset(
        self, bin_indices: Array | SparseBinIndices, layout: HistogramLayout, state: RowState, /
    ) -> DatasetProtocol:
        """Create the dataset of sparse or dense (n_models, n_features, n_samples) `bin_indices`."""

    def find_best_split(
        self,
        histogram: Array,
        layout: HistogramLayout,
        criterion: SplitCriterion,
        constraints: Constraints | None = None,
        /,
    ) -> SplitInfo:
        """Return the best split of each node of `histogram` (n_models, n_nodes, n_outputs, n_bins, 2)."""

    def argsort(self, keys: Array, /) -> Array:
        """Return the stable argsort of `keys` (..., n) along the last axis.

        Rounds must sort with this method, because a CUDA graph cannot capture CuPy's sort.
        """

    def compute_medians(self, values: Array, trees: Trees, stage_count: int, /) -> Array:
        """Return each row's weighted median after each of the last rounds: (stage_count, n_samples).

        `values` (n_rounds, n_samples) are the rows' leaf values in `trees`, weighted by `trees.weight`.
        """

    def sum_trees(
        self, X: Array, trees: Trees, tree_bounds: np.ndarray, row_bounds: np.ndarray | None = None, /
    ) -> Array:
        """Sum the leaf values of `X` (n_samples, n_features) over each model's trees.

        Model i has trees `tree_bounds[i]:tree_bounds[i + 1]`. Without `row_bounds`, every model scores every
        row, and the result is (n_models, n_samples, n_outputs). With them, model i scores only rows
        `row_bounds[i]:row_bounds[i + 1]`, and the result is (1, n_samples, n_outputs).
        """
