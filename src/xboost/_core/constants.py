"""Tolerances, limits and the indices of packed axes."""

from __future__ import annotations

#: Each feature's bins are padded to a multiple of this, so that a scan reads whole SIMD vectors.
SIMD_WIDTH = 8

#: Lower bound of a positive statistic: denormals are slow, and zero would drop the row.
MIN_WEIGHT = 1e-250

#: Odds are clipped to [MIN_ODDS, 1 / MIN_ODDS], so that no factor can make them 0 or infinite.
MIN_ODDS = 1e-150

#: Gains, edges and weights within this tolerance are equal, so that summation order cannot change a model.
TIE_TOLERANCE = 1e-10

#: The last axis of `BinTable.table`: a bin's minimum and maximum value, and its inclusive cumulative weight.
BIN_MIN_VALUE, BIN_MAX_VALUE, CUMULATIVE_WEIGHT = range(3)

#: The last axis of `SplitInfo.split_indices`.
FEATURE, BIN, MISSING_LEFT = range(3)

#: The last axis of a node summary, over the node's rows of positive weight: their count, their total weight,
#: and their minimum nonzero, maximum and minimum bin index in the parent's split feature.
NODE_ROW_COUNT, NODE_WEIGHT, NODE_MIN_NONMISSING_BIN, NODE_MAX_BIN, NODE_MIN_BIN = range(5)

#: The minimum bin index of an empty set of rows.
NO_BIN = 2**31 - 1
