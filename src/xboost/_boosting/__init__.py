"""Boosting in array API code: binning, the algorithms, split search, tree growth and the training loop."""
