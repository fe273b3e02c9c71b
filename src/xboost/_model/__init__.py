"""Fitted models as NumPy arrays, and prediction from them."""
