"""Make calls on Dask: on a cluster that starts for the purpose, or on a scheduler that the user names."""

import logging
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from dask import config
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.scheduler import NoWorkerError

from preprocess.errors import InputError
from preprocess.imports import WORKER_ENVIRONMENT

Calls = Sequence[Callable[[], Any]]

_ANY_PORT = "127.0.0.1:0"
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.nanny.pre-spawn-environ": WORKER_ENVIRONMENT,
    # A replacement may be slow to import from a network file system. If none comes, Dask would wait for ever.
    "distributed.deploy.lost-worker-timeout": "5 minutes",
    "distributed.scheduler.no-workers-timeout": "5 minutes",
}


def run_locally(calls: Calls, workers: int, *, processes: bool) -> Generator[Any]:
    """The results, as they come."""
    with local_cluster(workers, processes=processes) as client:
        yield from _results(client, calls, retries=0)


def run_on_scheduler(calls: Calls, address: str) -> Generator[Any]:
    """Each call gets a process of its own, since workers that outlive a job have other folders and code."""
    command = ["env", *(f"{name}={value}" for name, value in WORKER_ENVIRONMENT.items())]
    command += [sys.executable, "-P", "-m", __name__, *sys.path]
    run = partial(subprocess.run, command, cwd=Path.cwd(), capture_output=True, check=True)
    try:
        with Client(address, set_as_default=False) as client:
            remote = [partial(run, input=cloudpickle.dumps(call)) for call in calls]
            yield from (pickle.loads(done.stdout) for done in _results(client, remote, retries=2))
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace")
        raise InputError(f"a task on {address} ended with status {error.returncode}.\n{said}") from None
    except (OSError, RuntimeError, TypeError) as error:  # the last is Dask's for a lack of TLS keys
        raise InputError(
            f"cache.scheduler: {address} cannot be used ({error}). It must be running, and its workers "
            f"must see {Path.cwd()} and {sys.executable}."
        ) from None


@contextmanager
def local_cluster(workers: int, *, processes: bool) -> Iterator[Client]:
    """A scheduler runs whatever it is sent, and nodes are shared: so loopback only, and one-off TLS keys."""
    logging.getLogger("distributed").setLevel(logging.ERROR)
    with (
        config.set(_CONFIG),
        _apart_from_the_script() if processes else nullcontext(),
        LocalCluster(
            processes=processes,
            n_workers=workers if processes else 1,
            threads_per_worker=1 if processes else workers,
            host="127.0.0.1" if processes else None,  # threads need no socket
            security=processes or None,
            dashboard_address=None,
            worker_dashboard_address=_ANY_PORT,
            scheduler_kwargs={"dashboard": False, "dashboard_address": _ANY_PORT},
            memory_limit=0,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _apart_from_the_script() -> Iterator[None]:
    """A new worker would run the caller's script again, and Dask leaves the workers' variables set."""
    script, environment = sys.modules["__main__"], dict(os.environ)
    sys.modules["__main__"] = ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script
        os.environ.clear()
        os.environ.update(environment)


def _results(client: Client, calls: Calls, retries: int) -> Iterator[Any]:
    submit = partial(client.submit, pure=False, retries=retries)
    futures = [submit(call, priority=-place) for place, call in enumerate(calls)]
    try:
        for future in as_completed(futures, loop=client.loop):
            result = future.result()
            future.release()  # or Dask would run it again if its worker died later
            yield result
    except (KilledWorker, NoWorkerError, CancelledError) as error:
        raise InputError(
            f"Dask lost its workers ({type(error).__name__}), most likely for lack of memory. "
            "The finished shards are kept. Give the job more memory or fewer cores, and run it again."
        ) from None


if __name__ == "__main__":  # one call of `run_on_scheduler`
    sys.path[:] = sys.argv[1:]
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # a stage may print
        pickle.dump(pickle.load(sys.stdin.buffer)(), answer)
