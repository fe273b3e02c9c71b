"""Numba kernels for NumPy arrays. Importing a module of this package imports Numba."""
