"""Measure xboost on Dask, with single-thread worker processes on this machine, and project to a cluster.

Run it as ``python -m bench.cluster``. The data is on the workers before a data-parallel fit is timed.
"""

import argparse
import math
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from xboost import AdaBoostClassifier, fit_many

from . import synthetic
from .report import Report, format_bytes, format_ratio, format_seconds
from .suite import ResultRow, Settings
from .timing import Job, make_speed_row, time_job, time_jobs

ROW_COUNT, FEATURE_COUNT, ROUND_COUNT, PARTITION_COUNT = 4_000_000, 28, 200, 8
LATENCY_ROW_COUNT = 4_000  # fills every bin, but takes negligible computation
PROJECTED_WORKER_COUNT, PROJECTED_ROW_COUNT = 100, 10**9
BANDWIDTH_BYTES_PER_SECOND = 1.25e9  # the client's link in the projection: 10 Gbit/s


class Cost(NamedTuple):
    """The time or bytes of a fit: up to the end of its first round, and for each later round."""

    initial: float
    per_round: float


@contextmanager
def start_cluster(worker_count: int) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, direct_to_workers=True) as client,
    ):
        yield client


def make_distributed_data(client: Client, row_count: int) -> tuple[da.Array, da.Array]:
    """Generate seeded rows on the workers, with an equal row count per worker."""
    workers, size, X, y = sorted(client.nthreads()), row_count // PARTITION_COUNT, [], []
    for partition_index in range(PARTITION_COUNT):
        worker = workers[partition_index % len(workers)]
        features = client.submit(
            synthetic.make_features, size, FEATURE_COUNT, partition_index, workers=worker
        )
        X.append(da.from_delayed(features, (size, FEATURE_COUNT), np.float32))
        y.append(
            da.from_delayed(client.submit(synthetic.make_labels, features, workers=worker), (size,), int)
        )
    persisted = client.persist([da.concatenate(X), da.concatenate(y)])
    wait(persisted)
    return tuple(persisted)


def make_fit_call(data: tuple[da.Array, da.Array], round_count: int) -> Callable[[], Any]:
    return lambda: AdaBoostClassifier(n_estimators=round_count).fit(*data)


def measure_cost(measure: Callable[[int], float], round_count: int) -> Cost:
    initial = measure(1)
    return Cost(initial, max(measure(round_count) - initial, 0) / (round_count - 1))


def time_fit(settings: Settings, data: tuple[da.Array, da.Array], round_count: int) -> Cost:
    return measure_cost(
        lambda count: time_job(settings, Job(make_fit_call(data, count))).seconds, round_count
    )


def time_batch(settings: Settings, client: Client) -> float:
    X = synthetic.make_features(*settings.limit_shape(10_000, 20))
    y = np.stack(
        [synthetic.make_labels(X, seed=seed).astype(np.uint8) for seed in range(settings.limit_models(1000))]
    )
    estimator = AdaBoostClassifier(n_estimators=settings.limit_rounds(ROUND_COUNT))
    fit_many(estimator, X, y[:100], client=client)  # This loads the kernels on the workers.
    return time_job(settings, Job(lambda: fit_many(estimator, X, y, client=client))).seconds


def compare_with_xgboost(settings: Settings, client: Client, data: tuple[da.Array, da.Array]) -> ResultRow:
    import xgboost.dask

    def train_xgboost() -> Any:
        params = {"max_depth": 1, "objective": "binary:logistic", "tree_method": "hist"}
        tracker = xgboost.collective.Config(tracker_host_ip="127.0.0.1")
        matrix = xgboost.dask.DaskQuantileDMatrix(client, *data)
        return xgboost.dask.train(
            client, params, matrix, settings.limit_rounds(ROUND_COUNT), coll_cfg=tracker
        )

    timings = time_jobs(
        settings,
        {
            "xboost": Job(make_fit_call(data, settings.limit_rounds(ROUND_COUNT))),
            "xgboost.dask": Job(train_xgboost),
        },
    )
    return make_speed_row(timings.pop("xboost"), timings, target=2)


def measure_client_memory(run: Callable[[], Any]) -> int:
    """Return the peak bytes that Python and NumPy allocate in this process, which also runs the scheduler."""
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@contextmanager
def record_message_sizes() -> Iterator[list[int]]:
    """Record the bytes of each exchange between the client and a worker."""
    from xboost._dask.actors import ActorGroup

    sizes, original_exchange = [], ActorGroup.send_calls

    def exchange(actor_group: ActorGroup, calls: list[bytes]) -> dict[str, bytes]:
        replies = original_exchange(actor_group, calls)
        sizes.append(sum(map(len, calls)) + max(map(len, replies.values())))
        return replies

    ActorGroup.send_calls = exchange
    try:
        yield sizes
    finally:
        ActorGroup.send_calls = original_exchange


def count_transferred_bytes(data: tuple[da.Array, da.Array], round_count: int) -> float:
    with record_message_sizes() as sizes:
        make_fit_call(data, round_count)()
    return sum(sizes)


def project_times(row_count: int, large_cost: Cost, latency_cost: Cost, transferred: Cost) -> dict[str, str]:
    """Extrapolate from two workers, assuming that the fixed cost grows linearly with the worker count."""
    rows_per_worker = PROJECTED_ROW_COUNT / PROJECTED_WORKER_COUNT
    row_scale, worker_scale = rows_per_worker / (row_count / 2), PROJECTED_WORKER_COUNT / 2
    sort_scale = row_scale * math.log(rows_per_worker) / math.log(row_count / 2)
    transfer_seconds = [PROJECTED_WORKER_COUNT * size / BANDWIDTH_BYTES_PER_SECOND for size in transferred]
    initial_seconds = (
        max(large_cost.initial - latency_cost.initial, 0) * sort_scale
        + latency_cost.initial * worker_scale
        + transfer_seconds[0]
    )
    round_seconds = (
        max(large_cost.per_round - latency_cost.per_round, 0) * row_scale
        + latency_cost.per_round * worker_scale
        + transfer_seconds[1]
    )
    return {
        "reading and binning": format_seconds(initial_seconds),
        "a round": format_seconds(round_seconds),
        f"{ROUND_COUNT} rounds": format_seconds(initial_seconds + (ROUND_COUNT - 1) * round_seconds),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.cluster", description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="smoke test with tiny sizes; times are meaningless"
    )
    settings = Settings(quick=parser.parse_args().quick)
    row_count, round_count = 8_000 if settings.quick else ROW_COUNT, settings.limit_rounds(ROUND_COUNT)
    report = Report(settings)
    report.start_section("Dask, on single-thread worker processes")
    with start_cluster(1) as client:
        one_worker_seconds = time_batch(settings, client)
    with start_cluster(2) as client:
        two_worker_seconds = time_batch(settings, client)
        ratio = one_worker_seconds / two_worker_seconds
        cells = {
            "one worker": format_seconds(one_worker_seconds),
            "two workers": format_seconds(two_worker_seconds),
            "ratio": format_ratio(ratio),
        }
        report.add_row("1,000 targets on 10,000 x 20", ResultRow(cells, targets={"1.7x": ratio >= 1.7}))

        latency_data, tenth_data, data = (
            make_distributed_data(client, count) for count in (LATENCY_ROW_COUNT, row_count // 10, row_count)
        )
        make_fit_call(latency_data, round_count)()
        report.add_row(
            f"{row_count:,} x {FEATURE_COUNT}, {round_count} rounds",
            compare_with_xgboost(settings, client, data),
        )

        peaks = {
            f"{arrays[0].shape[0]:,} rows": measure_client_memory(make_fit_call(arrays, round_count))
            for arrays in (tenth_data, data)
        }
        report.add_row(
            "the client's peak memory", ResultRow({name: format_bytes(size) for name, size in peaks.items()})
        )

        large_cost = time_fit(settings, data, round_count)
        latency_cost = time_fit(settings, latency_data, round_count)
        transferred = measure_cost(lambda count: count_transferred_bytes(data, count), round_count)
        for name, cost, format_value in (
            (f"time at {row_count:,} rows", large_cost, format_seconds),
            (f"fixed latency: time at {LATENCY_ROW_COUNT:,} rows", latency_cost, format_seconds),
            ("bytes to and from a worker", transferred, lambda size: f"{size / 1e3:,.0f} kB"),
        ):
            cells = {
                "reading and binning": format_value(cost.initial),
                "a round": format_value(cost.per_round),
            }
            report.add_row(name, ResultRow(cells))
    name = f"projection, not measured: {PROJECTED_WORKER_COUNT} workers"
    name += f", {PROJECTED_ROW_COUNT:,} x {FEATURE_COUNT}"
    report.add_row(name, ResultRow(project_times(row_count, large_cost, latency_cost, transferred)))


if __name__ == "__main__":
    main()
