"""The public API: estimators, model batches, cross-validation and loading."""
