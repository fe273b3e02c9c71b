"""Shared primitives: arrays, trees, threads and constants."""
