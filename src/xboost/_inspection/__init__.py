"""Explain a fitted model: shape functions, text and SHAP values."""
