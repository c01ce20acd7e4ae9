"""The Dask cluster that a stage starts for itself."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from dask import config
from distributed import Client, LocalCluster, Security

from preprocess.stages.workers import forked_workers

_LOOPBACK = "127.0.0.1"
_ANY_PORT = f"{_LOOPBACK}:0"
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def local_cluster(workers: int, *, processes: bool) -> Iterator[Client]:
    """A scheduler runs whatever it is sent, and nodes are shared: so loopback only, and one-off TLS keys."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with config.set(_CONFIG), (_of_processes if processes else _of_threads)(workers) as client:
        yield client


@contextmanager
def _of_threads(count: int) -> Iterator[Client]:
    with (
        _cluster(processes=False, n_workers=1, threads_per_worker=count) as cluster,
        Client(cluster) as client,
    ):
        yield client


@contextmanager
def _of_processes(count: int) -> Iterator[Client]:
    network: dict[str, Any] = {"host": _LOOPBACK, "security": Security.temporary()}
    with (
        forked_workers(count, dashboard_address=_ANY_PORT, memory_limit=0, **network) as workers,
        _cluster(n_workers=0, **network) as cluster,
        Client(cluster) as client,
    ):

        def close_after_workers() -> None:
            """With no worker left, Dask would wait for ever."""
            workers.have_ended(within=None)
            client.close()

        workers.connect(cluster.scheduler_address)
        while len(cluster.scheduler.workers) < count:  # or the first to arrive would be given every shard
            if workers.have_ended(within=0.005):
                raise RuntimeError("Dask's workers could not start")
        watcher = Thread(target=close_after_workers, daemon=True)
        watcher.start()
        try:
            yield client
        finally:
            workers.end()
            watcher.join()


def _cluster(**layout: Any) -> LocalCluster:
    return LocalCluster(
        dashboard_address=None,
        worker_dashboard_address=_ANY_PORT,
        scheduler_kwargs={"dashboard": False, "dashboard_address": _ANY_PORT},
        memory_limit=0,
        silence_logs=logging.ERROR,
        **layout,
    )
