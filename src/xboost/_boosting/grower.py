"""Grow one tree for each model: level by level, or best-first if `max_leaf_nodes` is set.

Each step splits some nodes and appends their children in pairs. Models that split fewer nodes than others
get empty pairs, so that every array keeps its model axis.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xboost._backends.protocols import SplitInfo
from xboost._boosting.algorithms.base import MIN_IMPURITY, Leaves
from xboost._boosting.feature_selector import FeatureSelector
from xboost._boosting.splitter import Splitter
from xboost._core.arrays import find_first_true, split_range, take_first_axis, take_per_model
from xboost._core.constants import FEATURE, NODE_ROW_COUNT, TIE_TOLERANCE
from xboost._core.typing import Array

#: On a GPU, allocate children for every node of a level up to this size: counting the nodes with positive
#: gain needs a device synchronization.
_MAX_NODES_WITHOUT_SYNC = 64

#: To concatenate more arrays CuPy copies their addresses to the device, which a CUDA graph cannot capture.
_MAX_CONCAT_ARRAYS = 8

#: The memory limit of the histograms that are cached for sibling subtraction, or built in one call.
_MAX_HISTOGRAM_BYTES = 2**27

#: The gain recorded for a zero-gain split. It exceeds a leaf's by more than the tie tolerance.
_ZERO_GAIN = 3 * TIE_TOLERANCE

#: The maximum difference between the mean responses of the children of a zero-gain split.
_MEAN_TOLERANCE = 1e-7


class TreeStructure(NamedTuple):
    """One tree for each model. Shapes start with (n_models, n_nodes). A stump has only two fields."""

    split_indices: Array
    subset: Array | None
    left_child: Array | None = None
    gain: Array | None = None
    summary: Array | None = None  #: excludes the root


class _NodeState(NamedTuple):
    """What nodes inherit from their ancestors. Shapes start with (n_models, n_nodes)."""

    value_bounds: Array | None  #: None without monotonic constraints
    depth: Array | None  #: None unless the tree grows best-first
    random_key: Array | None  #: None without `max_features`
    path_features: Array | None  #: None without `interaction_cst`


class _Nodes(NamedTuple):
    """The `SplitInfo` and `_NodeState` fields of nodes. Shapes start with (n_models, n_nodes)."""

    gain: Array
    split_indices: Array
    sums: Array
    subset: Array | None
    value_bounds: Array | None
    depth: Array | None
    random_key: Array | None
    path_features: Array | None


#: Each searched node's left child, those nodes, and the summaries of the children.
type _GrownNodes = tuple[Array, list[_Nodes], list[Array]]


class StumpGrower:
    """Grows stumps from the root histogram alone, without routing the rows."""

    has_static_shapes = True

    def __init__(self, splitter: Splitter) -> None:
        self.splitter = splitter
        needs_counts = splitter.algorithm.shared_params.has_min_samples
        self.counts = splitter.dataset.build_root_histogram(True) if needs_counts else None

    def grow_tree(self, round_index: int | Array) -> tuple[TreeStructure, Leaves]:
        split = self.splitter.find_stump_split(self.counts)
        return TreeStructure(split.split_indices, split.subset), Leaves(split.child_sums[:, 0, ...], split)


class TreeGrower:
    """Grows trees of any size. `histograms` holds the statistics and, if needed, the row counts."""

    def __init__(self, splitter: Splitter) -> None:
        self.splitter, self.balanced_splitter = splitter, splitter.make_balanced_splitter()
        self.dataset, self.backend = splitter.dataset, splitter.dataset.backend
        self.algorithm = algorithm = splitter.algorithm
        self.device_context, self.xp = algorithm.device_context, algorithm.xp
        self.model_count, params = algorithm.model_count, algorithm.shared_params
        self.max_depth, self.max_leaf_nodes = params.max_depth or math.inf, params.max_leaf_nodes
        self.feature_selector = FeatureSelector(self.backend, algorithm, len(splitter.layout.sides))
        #: For each of `histograms`, whether it counts rows.
        self.count_flags = (False, True) if params.has_min_samples else (False,)
        output_count = algorithm.output_count + len(self.count_flags) - 1
        self.bytes_per_node = 16 * self.model_count * splitter.layout.bin_count * output_count

    @property
    def has_static_shapes(self) -> bool:
        """Whether an asynchronous backend grows every tree with the same calls, reading no result."""
        if self.max_leaf_nodes:
            return 2 * self.max_leaf_nodes - 3 <= _MAX_NODES_WITHOUT_SYNC
        return self.max_depth <= _MAX_NODES_WITHOUT_SYNC.bit_length()

    def grow_tree(self, round_index: int | Array) -> tuple[TreeStructure, Leaves]:
        """Grow the trees, and assign the rows to their leaves."""
        xp, params = self.xp, self.algorithm.shared_params
        histograms = [self.dataset.build_root_histogram(is_count) for is_count in self.count_flags]
        depth = self.device_context.full((self.model_count, 1), 0) if self.max_leaf_nodes else None
        state = _NodeState(
            self.splitter.root_bounds,
            depth,
            self.feature_selector.draw_root_keys(round_index),
            self.feature_selector.root_path,
        )

        def search_root(splitter: Splitter) -> _Nodes:
            return self._search_histograms(splitter, histograms, state)

        root = search_root(self.splitter)
        if not params.has_one_split:
            root = self._add_zero_gain_splits(root, search_root, 0)
        elif params.is_randomized:
            # A stump has two leaves even without gain on the sample: their values come from all rows.
            root = root._replace(gain=xp.where(xp.abs(root.gain) <= TIE_TOLERANCE, _ZERO_GAIN, root.gain))
        grow = self._grow_best_first if self.max_leaf_nodes else self._grow_by_level
        left_child, node_groups, summaries = grow(root, histograms)
        nodes, summary = self._concat_nodes(node_groups), self._concat_arrays(summaries)
        leaves = Leaves(self.dataset.sum_by_node(1 + summary.shape[1]), value_bounds=nodes.value_bounds)
        return TreeStructure(nodes.split_indices, nodes.subset, left_child, nodes.gain, summary), leaves

    def _grow_by_level(self, level: _Nodes, histograms: list[Array] | None) -> _GrownNodes:
        """Split all nodes with a positive gain, one level at a time. The last level is not searched."""
        xp, level_start, left_children, levels, summaries = self.xp, 0, [], [level], []
        avoids_sync = self.backend.is_asynchronous and self.max_depth < math.inf
        while True:
            is_split, node_count = level.gain > TIE_TOLERANCE, level.gain.shape[1]
            rank = xp.cumulative_sum(xp.astype(is_split, xp.int64), axis=1)
            skip_sync = node_count == 1 or (avoids_sync and node_count <= _MAX_NODES_WITHOUT_SYNC)
            pair_count, first_child = node_count if skip_sync else int(xp.max(rank)), level_start + node_count
            left_children.append(xp.where(is_split, 2 * rank + (first_child - 2), -1))
            if pair_count == 0:
                break
            splits = SplitInfo(*level[:4])
            summary = self.dataset.route_rows(
                level_start, left_children[-1], splits, first_child, 2 * pair_count
            )
            summaries.append(summary)
            is_last_level = len(left_children) == self.max_depth
            if is_last_level and level.value_bounds is None:
                break
            parent = self.backend.argsort(xp.astype(~is_split, xp.int8))[:, :pair_count]
            if is_last_level:
                levels.append(self._make_leaf_children(level, parent))
                break
            may_deepen = len(left_children) + 1 < self.max_depth
            level, histograms = self._search_children(
                level, histograms, parent, first_child, summary, may_deepen
            )
            levels.append(level)
            level_start = first_child
        return xp.concat(left_children, axis=1), levels, summaries

    def _grow_best_first(self, nodes: _Nodes, histograms: list[Array] | None) -> _GrownNodes:
        """Split the leaf with the highest gain, until there are `max_leaf_nodes` leaves."""
        xp, context, max_leaves, summaries = self.xp, self.device_context, self.max_leaf_nodes, []
        assert max_leaves is not None and histograms is not None
        caches = None
        if self._should_cache_histograms(2 * max_leaves):
            shapes = [(self.model_count, 2 * max_leaves, *histogram.shape[2:]) for histogram in histograms]
            caches = [xp.empty(shape, dtype=xp.float64, device=context.device) for shape in shapes]
        left_child, depth_limit = context.full((self.model_count, 1), -1), min(self.max_depth, max_leaves)
        for node_count in range(1, 2 * max_leaves - 1, 2):
            for cache, histogram in zip(caches or (), histograms or ()):
                cache[:, node_count - histogram.shape[1] : node_count, ...] = histogram
            assert nodes.depth is not None
            gain = xp.where((left_child < 0) & (nodes.depth < depth_limit), nodes.gain, -xp.inf)
            best_gain = xp.max(gain, axis=1, keepdims=True)
            may_sync = not self.backend.is_asynchronous or node_count % _MAX_NODES_WITHOUT_SYNC == 1
            remaining_splits = max_leaves - 2 - node_count // 2
            has_gain = best_gain > (_ZERO_GAIN if node_count > 1 and not remaining_splits else TIE_TOLERANCE)
            if node_count > 1 and may_sync and not xp.any(has_gain):
                break
            parent = find_first_true(gain >= best_gain - TIE_TOLERANCE)[:, None]
            is_split = (context.arange(node_count) == parent) & has_gain
            new_child = xp.where(is_split, node_count, context.full((1,), -1))
            left_child = xp.concat(
                [xp.maximum(left_child, new_child), context.full((self.model_count, 2), -1)], axis=1
            )
            summaries.append(self.dataset.route_rows(0, new_child, SplitInfo(*nodes[:4]), node_count, 2))
            if not remaining_splits:
                return left_child, [nodes, self._make_leaf_children(nodes, parent)], summaries
            children, histograms = self._search_children(
                nodes, caches, parent, node_count, summaries[-1], remaining_splits > 1
            )
            nodes = self._concat_nodes([nodes, children])
        return left_child, [nodes], summaries

    def _search_children(
        self,
        nodes: _Nodes,
        parent_histograms: list[Array] | None,
        parent: Array,
        first_child: int,
        summary: Array,
        may_deepen: bool,
    ) -> tuple[_Nodes, list[Array] | None]:
        """The searched children of `parent` (n_models, n_pairs), and their histograms if those are cached.

        `may_deepen` is whether the tree's size limit allows two more splits below a child.
        """
        row_counts, child_count = summary[..., NODE_ROW_COUNT], 2 * parent.shape[1]
        state = self._compute_child_state(nodes, parent)
        histograms = None
        if parent_histograms is not None and (
            self.max_leaf_nodes or self._should_cache_histograms(child_count)
        ):
            histograms = [
                self.dataset.build_sibling_histograms(histogram, parent, first_child, row_counts, is_count)
                for histogram, is_count in zip(parent_histograms, self.count_flags)
            ]

        def search_nodes(splitter: Splitter) -> _Nodes:
            if histograms is not None:
                return self._search_histograms(splitter, histograms, state)
            mask = self._compute_feature_mask(state)
            if splits := splitter.find_direct_splits(first_child, child_count, state.value_bounds, mask):
                return _Nodes(*splits, *state)
            blocks = split_range(child_count, _MAX_HISTOGRAM_BYTES / self.bytes_per_node)
            return self._concat_nodes(
                [self._search_block(splitter, first_child, block, state) for block in blocks]
            )

        children = search_nodes(self.splitter)
        children = children._replace(gain=self.xp.where(row_counts > 1, children.gain, -self.xp.inf))
        if may_deepen:
            children = self._add_zero_gain_splits(children, search_nodes, first_child)
        return children, histograms

    def _add_zero_gain_splits(
        self, nodes: _Nodes, search_nodes: Callable[[Splitter], _Nodes], first_node: int
    ) -> _Nodes:
        """Give each impure node without gain its most balanced split: its children may gain, as in XOR.

        The ordinary search cannot find that split, because a split with an empty child ties with it, or with
        smoothing exceeds it. A synchronous backend returns as soon as no node qualifies.
        """
        xp, may_sync = self.xp, not self.backend.is_asynchronous
        is_split = xp.abs(nodes.gain) <= TIE_TOLERANCE
        if nodes.depth is not None and self.max_depth < math.inf:
            is_split = is_split & (nodes.depth < self.max_depth - 1)
        if may_sync and not xp.any(is_split):
            return nodes
        totals = nodes.sums[:, :, 0, ...] + nodes.sums[:, :, 1, ...]
        is_split = is_split & self.algorithm.find_impure_nodes(self.dataset, totals, first_node)
        if may_sync and not xp.any(is_split):
            return nodes
        balanced = search_nodes(self.balanced_splitter)
        # Unequal means show that smoothing or a constraint removed the gain, and then the node stays a leaf.
        total, weight = self.algorithm.to_response_sums(balanced.sums[..., 0], balanced.sums[..., 1])
        products = total * xp.flip(weight, axis=2)
        tolerance = _MEAN_TOLERANCE * weight[:, :, 0, :] * weight[:, :, 1, :]
        has_equal_means = xp.all(xp.abs(products[:, :, 0, :] - products[:, :, 1, :]) < tolerance, axis=2)
        is_split = is_split & has_equal_means & (balanced.gain > MIN_IMPURITY)
        subset = nodes.subset
        return nodes._replace(
            gain=xp.where(is_split, _ZERO_GAIN, nodes.gain),
            split_indices=xp.where(is_split[..., None], balanced.split_indices, nodes.split_indices),
            sums=xp.where(is_split[..., None, None, None], balanced.sums, nodes.sums),
            subset=None if subset is None else xp.where(is_split[..., None], balanced.subset, subset),
        )

    def _should_cache_histograms(self, node_count: int) -> bool:
        """Whether to keep the histograms of `node_count` nodes for sibling subtraction."""
        is_faster = self.splitter.categorical_splitter is not None or self.dataset.prefers_subtraction(
            node_count
        )
        return is_faster and node_count * self.bytes_per_node <= _MAX_HISTOGRAM_BYTES

    def _search_block(self, splitter: Splitter, first_node: int, block: slice, state: _NodeState) -> _Nodes:
        """Search a `block` of the nodes from `first_node` on, building their histograms from the rows."""
        node_count = block.stop - block.start
        slots = self.xp.broadcast_to(self.device_context.arange(node_count), (self.model_count, node_count))
        histograms = [
            self.dataset.build_node_histograms(first_node + block.start, slots, node_count, is_count)
            for is_count in self.count_flags
        ]
        state = _NodeState._make(None if array is None else array[:, block, ...] for array in state)
        return self._search_histograms(splitter, histograms, state)

    def _search_histograms(self, splitter: Splitter, histograms: list[Array], state: _NodeState) -> _Nodes:
        counts, mask = histograms[1] if len(histograms) > 1 else None, self._compute_feature_mask(state)
        return _Nodes(
            *splitter.find_histogram_splits(histograms[0], counts, state.value_bounds, mask), *state
        )

    def _compute_feature_mask(self, state: _NodeState) -> Array | None:
        return self.feature_selector.compute_mask(state.random_key, state.path_features)

    def _make_leaf_children(self, nodes: _Nodes, parent: Array) -> _Nodes:
        """Children that are not searched. Only their `value_bounds` are used."""
        child_parent = self._interleave_children(parent, parent)
        splits = (None if array is None else take_per_model(array, child_parent) for array in nodes[:4])
        return _Nodes._make([*splits, *self._compute_child_state(nodes, parent)])

    def _compute_child_state(self, nodes: _Nodes, parent: Array) -> _NodeState:
        interleave, selector, keys = self._interleave_children, self.feature_selector, nodes.random_key
        depth = None if nodes.depth is None else take_per_model(nodes.depth, interleave(parent, parent)) + 1
        if keys is not None:
            keys = interleave(*selector.draw_child_keys(take_per_model(keys, parent)))
        if (path_features := nodes.path_features) is not None:
            feature = take_per_model(nodes.split_indices, parent)[..., FEATURE]
            path_features = selector.extend_paths(take_per_model(path_features, parent), feature)
        return _NodeState(self._compute_child_bounds(nodes, parent), depth, keys, path_features)

    def _compute_child_bounds(self, nodes: _Nodes, parent: Array) -> Array | None:
        """The children's value bounds. A monotonic split divides its range at the mean value."""
        xp, interleave = self.xp, self._interleave_children
        if nodes.value_bounds is None or self.splitter.direction is None:
            return None
        values = self.algorithm.compute_raw_values(Leaves(take_per_model(nodes.sums, parent)[:, :, :, 0, :]))
        bounds = take_per_model(nodes.value_bounds, parent)
        lower, upper = bounds[..., 0], bounds[..., 1]
        middle = xp.minimum(xp.maximum(xp.mean(values, axis=2), lower), upper)
        feature = take_per_model(nodes.split_indices, parent)[..., FEATURE]
        direction = take_first_axis(self.splitter.direction, feature)
        # A split that only separates the missing values may violate the direction, and then adds no bound.
        direction = xp.where((values[..., 1] - values[..., 0]) * direction >= -TIE_TOLERANCE, direction, 0.0)
        lower = interleave(xp.where(direction < 0, middle, lower), xp.where(direction > 0, middle, lower))
        upper = interleave(xp.where(direction > 0, middle, upper), xp.where(direction < 0, middle, upper))
        return xp.stack([lower, upper], axis=-1)

    def _interleave_children(self, left: Array, right: Array) -> Array:
        return self.xp.reshape(self.xp.stack([left, right], axis=-1), (self.model_count, -1))

    def _concat_nodes(self, node_groups: list[_Nodes]) -> _Nodes:
        if len(node_groups) == 1:
            return node_groups[0]
        fields = zip(*node_groups)
        return _Nodes._make(None if arrays[0] is None else self._concat_arrays(arrays) for arrays in fields)

    def _concat_arrays(self, arrays: Sequence[Array]) -> Array:
        """Concatenate along the node axis."""
        while len(arrays) > _MAX_CONCAT_ARRAYS:
            blocks = split_range(len(arrays), _MAX_CONCAT_ARRAYS)
            arrays = [self.xp.concat(arrays[block], axis=1) for block in blocks]
        return self.xp.concat(arrays, axis=1)
