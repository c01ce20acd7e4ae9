"""Start a job's processes, one for each GPU, on this node or on all of its Slurm allocation."""

import os
import signal
import subprocess
import sys
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

from feast.config.training import OpsSettings
from feast.runtime.environment import RENDEZVOUS
from feast.runtime.signals import STOP_SIGNALS


def local_processes(settings: OpsSettings) -> int:
    if settings.processes or settings.device == "cpu":
        return settings.processes or 1
    import torch

    return max(torch.cuda.device_count(), 1)


def launch(
    arguments: Sequence[str], processes: int, threads: int, state: Path, *, on_every_node: bool
) -> int:
    """Run `python ARGUMENTS` as so many processes a node. Returns the first failure's status, or 0."""
    meeting = (state / f"rendezvous-{uuid.uuid4().hex}").absolute()
    command, environment = [sys.executable, "-P", *arguments], os.environ | {RENDEZVOUS: str(meeting)}
    if on_every_node:
        layout = [f"--ntasks-per-node={processes}", f"--cpus-per-task={threads}"]
        ranks = [subprocess.Popen(["srun", "--kill-on-bad-exit", *layout, *command], env=environment)]
    else:
        environment = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} | environment
        environment["WORLD_SIZE"] = str(processes)
        ranks = [
            subprocess.Popen(command, env=environment | {"RANK": str(own), "LOCAL_RANK": str(own)})
            for own in range(processes)
        ]
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: ranks[0].terminate())
    try:
        while True:
            statuses = [rank.poll() for rank in ranks]
            if any(statuses) or None not in statuses:
                return next((status for status in statuses if status), 0)
            time.sleep(0.1)
    finally:
        for rank in ranks:
            rank.kill()
        meeting.unlink(missing_ok=True)
