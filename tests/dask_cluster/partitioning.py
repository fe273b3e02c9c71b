"""Scatter test data to known workers, and compare the fitted models."""

import itertools
import time
from dataclasses import fields

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd


def scatter_partitions(client, data, lengths):
    """Return `data` as a Dask collection with partitions of `lengths` rows, assigned round-robin."""
    bounds, workers = np.cumsum([0, *lengths]), itertools.cycle(sorted(client.nthreads()))
    assert bounds[-1] == len(data)
    parts = [data[start:stop] for start, stop in itertools.pairwise(bounds)]
    futures = [client.scatter([part], workers=next(workers), hash=False)[0] for part in parts]
    if isinstance(data, np.ndarray):
        return da.concatenate(
            [da.from_delayed(future, part.shape, part.dtype) for future, part in zip(futures, parts)]
        )
    return dd.from_delayed(futures, meta=data[:0], verify_meta=False)


def make_mixed_frame(row_count=900):
    """Return a frame of all column types, sorted so that the first rows lack a class and most categories."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "price": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "colour": rng.choice(["red", "green", "blue", None], row_count),
            "town": pd.Categorical(rng.zipf(1.3, row_count) % 70),
            "floor": rng.integers(5, size=row_count),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=row_count), "D"),
            "rating": np.where(np.arange(row_count) < row_count // 2, np.nan, rng.random(row_count)),
        }
    )
    score = frame.price.fillna(1) + 2 * (frame.colour == "red") + frame.town.astype(int) % 3 + frame.floor % 2
    frame["kind"] = np.array(["low", "mid", "top"])[np.digitize(score + rng.normal(size=row_count), [1, 3])]
    return frame.sort_values(["kind", "colour"], ignore_index=True)


def assert_same_fit(actual, expected):
    """Assert equal classes, schemas and splits, and leaf values that are equal up to rounding."""
    actual, expected = actual._model, expected._model
    np.testing.assert_array_equal(actual.classes, expected.classes, strict=True)
    np.testing.assert_equal(vars(actual.schema), vars(expected.schema))
    assert actual.stop_reason == expected.stop_reason
    for name in (field.name for field in fields(expected.trees)):
        tolerance = {"threshold": 0, "importance": 1e-6}.get(name, 1e-9)
        np.testing.assert_allclose(
            getattr(actual.trees, name),
            getattr(expected.trees, name),
            rtol=tolerance,
            atol=tolerance,
            err_msg=name,
        )


def assert_workers_are_empty(client):
    def list_keys(dask_worker):
        return [*dask_worker.data, *dask_worker.state.actors]

    deadline = time.monotonic() + 60
    while any(remaining_keys := list(client.run(list_keys).values())):
        assert time.monotonic() < deadline, remaining_keys
        time.sleep(0.05)
