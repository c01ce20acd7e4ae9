"""Stages on worker processes, and on a scheduler that the user names."""

import socket

import dask
import psutil
import pytest
from distributed import LocalCluster

from preprocess.errors import InputError
from preprocess.stages.build import build_stage
from preprocess.stages.cluster import local_cluster
from tests.cluster.caches import shard_bytes
from tests.cluster.own_stage import STAGES, write_stage
from tests.tiny import plan_of, settings
from tests.workflow.commands import configure, run, snakemake

# On a busy machine, the timer of Dask's BatchedSend can fire just as its event loop stops.
LATE_TIMER = """Future exception was never retrieved
future: <Future finished exception=TimeoutError('Timeout')>
TimeoutError: Timeout
"""
SCRIPT = """
import os, feast
from preprocess.stages import build

print("the script ran")
before = dict(os.environ)
feast.build_cache(stages=[])
build._FRAMES_WORTH_PROCESSES = 0
cache = feast.build_cache(workers=2)
assert dict(os.environ) == before and "heights" in cache.built_stages("08/000000")
"""


def test_a_script_without_a_main_guard_builds_its_own_stage_on_processes(folder):
    write_stage(folder)
    configure(folder, settings(folder, stages=STAGES))
    (folder / "script.py").write_text(SCRIPT)
    done = run(folder, "python", "script.py")
    assert done.stdout.count("the script ran") == 1 and not done.stderr.replace(LATE_TIMER, "")


def test_worker_processes_listen_on_loopback_ask_for_keys_and_end_with_the_stage():
    with local_cluster(2, processes=True) as client:
        started = [psutil.Process(nanny.pid) for nanny in client.cluster.workers.values()]
        sockets = [socket for one in (psutil.Process(), *started) for socket in one.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        assert all(address.startswith("tls://") for address in (client.scheduler.address, *client.nthreads()))
    assert len(started) == 2 and not any(one.is_running() for one in started)


def test_worker_threads_listen_on_loopback_at_most():
    with local_cluster(2, processes=False) as client:
        listening = {one.laddr.ip for one in psutil.Process().net_connections() if one.status == "LISTEN"}
        assert listening <= {"127.0.0.1"} and client.scheduler.address.startswith("inproc://")


def test_a_named_scheduler_elsewhere_builds_the_same_shards_with_the_users_current_code(folder):
    run(folder, "feast-mamba", "init", ".")
    write_stage(folder)
    written = settings(folder, stages=STAGES, dataset={"root": "raw"}, cache={"root": "local"})
    written["dataset"]["splits"]["train"] = ["00"]
    configure(folder, written)
    snakemake(folder, "heights")
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **private) as cluster:
        configure(folder, written | {"cache": {"scheduler": cluster.scheduler_address}})
        snakemake(folder, "heights")
        assert shard_bytes(folder / "cache") == shard_bytes(folder / "local")
        assert cluster.scheduler.n_tasks == 4

        write_stage(folder, 'print("a stage may print")', 'raise KeyError("my mistake")')
        assert "KeyError: 'my mistake'" in snakemake(folder, "heights", succeeds=False)


def test_a_scheduler_that_does_not_answer_is_named(folder):
    tasks = plan_of(settings(folder)).tasks("ingest")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cache.scheduler: {address} cannot be used"):
            build_stage(tasks, workers=1, force=False, scheduler=address)
    assert not list((folder / "cache/ingest").iterdir())
    with pytest.raises(InputError, match=r"cache\.scheduler"):
        plan_of(settings(folder, cache={"scheduler": "a host"}))
