"""Benchmarks of xboost against baseline libraries: run ``python -m bench --help``.

A suite is a module of this package with a function ``list_cases(settings)`` that yields ``Case`` objects.
"""
