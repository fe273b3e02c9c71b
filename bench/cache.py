"""Cache the baselines' results, so that a run with ``--ours`` measures only xboost."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .suite import Settings

CACHE_FILE = Path(__file__).with_name(".baseline_results.json")

_current_results: dict[str, Any] = {}


def get_baseline_result(settings: Settings, key: str, measure: Callable[[], Any]) -> tuple[Any, bool]:
    """Return the JSON-serializable result of ``measure``, and whether it was cached by an earlier run.

    Cases that pass the same key share one measurement.
    """
    key = f"{key}, {settings.thread_count} threads"
    if key not in _current_results:
        if settings.quick:
            return measure(), False
        if settings.reuse_baselines and key in (stored_results := _read_cache()):
            return stored_results[key], True
        _current_results[key] = measure()
        temporary_file = CACHE_FILE.with_suffix(f".{os.getpid()}")
        temporary_file.write_text(json.dumps(_read_cache() | {key: _current_results[key]}, indent=1))
        temporary_file.replace(CACHE_FILE)
    return _current_results[key], False


def _read_cache() -> dict[str, Any]:
    return json.loads(CACHE_FILE.read_text()) if CACHE_FILE.exists() else {}
