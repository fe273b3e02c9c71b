"""Run a batch of fits."""
