"""One cluster of two worker processes on the loopback address, shared by the tests in this directory."""

import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as local_cluster:
        yield local_cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as cluster_client:
        cluster_client.wait_for_workers(2, timeout=120)  # A nanny replaces the worker that a test has killed.
        yield cluster_client
