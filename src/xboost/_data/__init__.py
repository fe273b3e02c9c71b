"""Validate and encode input."""
