"""The Dask cluster that a stage starts for itself."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dask import config
from distributed import Client, LocalCluster

_LOOPBACK = "127.0.0.1"
_CONFIG = {
    # By default Dask's workers hand each freed array back to the system, and must fault the next one in.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 29,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def local_cluster(workers: int, *, processes: bool) -> Iterator[Client]:
    """A scheduler runs whatever it is sent, and nodes are shared: so loopback only, and one-off TLS keys."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    layout = (
        {"n_workers": workers, "threads_per_worker": 1, "host": _LOOPBACK, "security": True}
        if processes
        else {"n_workers": 1, "threads_per_worker": workers}
    )
    with (
        config.set(_CONFIG),
        LocalCluster(
            processes=processes,
            dashboard_address=None,
            worker_dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            memory_limit=0,
            silence_logs=logging.ERROR,
            **layout,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
