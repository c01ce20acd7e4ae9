"""The shipped profile on a real Slurm."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml

from tests.cluster.namespaces import namespaces
from tests.tiny import settings
from tests.workflow.commands import configure, run

pytestmark = pytest.mark.slurm
SNAKEMAKE = [str(Path(sys.executable).with_name("snakemake")), "--profile", "slurm", "all"]
# The test cluster has no accounting, and its jobs take seconds.
TEST_CLUSTER = {
    "slurm-status-command": "squeue",
    "slurm-init-seconds-before-status-checks": 1,
    "seconds-between-status-checks": 1,
    "slurm-no-account": True,
    "retries": 1,
    "latency-wait": 2,
}


@pytest.fixture(scope="module")
def inside():
    """The prefix that runs a command on the cluster's node."""
    if not shutil.which("slurmctld"):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
    with tempfile.TemporaryDirectory() as state:
        Path(state).chmod(0o755)
        script = Path(__file__).with_name("with_slurm.sh")
        with namespaces(["--net", "--mount"], "bash", script, state) as (prefix, _):
            yield prefix


def prepare(folder, **gpu_resources):
    run(folder, "feast-mamba", "init", ".")
    path = folder / "profiles/slurm/config.yaml"
    profile = yaml.safe_load(path.read_text()) | TEST_CLUSTER
    profile["set-resources"]["train_job"].update(gpu_resources)
    path.write_text(yaml.safe_dump(profile))


def wait_for(found, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def test_cancelled_training_is_retried_with_more_memory_and_the_same_command_finishes_it(folder, inside):
    prepare(folder)
    written = settings(folder, train={"epochs": 12, "validate_every": 12})
    configure(folder, written)
    log = folder / "results/latest/logs/train.log"
    with (folder / "first.log").open("w") as output:
        first = subprocess.Popen([*inside, *SNAKEMAKE], cwd=folder, stdout=output, stderr=output)
    wait_for(lambda: "has been submitted" in (folder / "first.log").read_text() or first.poll())
    (folder / "config.yaml").write_text("preset: [this is being edited")

    def cancel_after(sign):
        """Returns the job's memory in MB."""
        wait_for(lambda: (log.exists() and re.search(sign, log.read_text())) or first.poll())
        assert first.poll() is None, (folder / "first.log").read_text()
        listing = [*inside, "squeue", "--noheader", "--states=RUNNING", "--format=%i"]
        job = subprocess.check_output(listing, text=True).strip()
        shown = subprocess.check_output([*inside, "scontrol", "show", "job", job], text=True)
        subprocess.run([*inside, "scancel", job], check=True)
        assert "gpu:1" in shown
        return int(re.search(r"MinMemoryNode=(\d+)M", shown)[1])

    def resumed_step():
        return int(re.findall(r"resuming after step (\d+) of 60", log.read_text())[-1])

    memory = cancel_after("epoch 1:")
    assert cancel_after(r"(?s)resuming after.*epoch \d+:") == 2 * memory
    retried_from = resumed_step()
    assert first.wait(120) != 0

    configure(folder, written)
    second = subprocess.run([*inside, *SNAKEMAKE], cwd=folder, capture_output=True, text=True)
    assert second.returncode == 0, second.stderr
    assert 5 <= retried_from < resumed_step() < 60
    assert json.loads((folder / "results/latest/training.json").read_text())["steps"] == 60
    assert (folder / "results/latest/report.html").exists()


def test_a_job_of_several_tasks_trains_as_one(folder, inside):
    prepare(folder, gpu=0, tasks_per_node=2, mpi="srun")
    configure(folder, settings(folder, train={"batch_size": 2}))
    run(folder, "snakemake", "--cores", "all", "preprocess")
    done = subprocess.run(
        [*inside, "env", "GLOO_SOCKET_IFNAME=lo", *SNAKEMAKE[:-1], "train"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "2 ranks" in (folder / "results/latest/logs/train.log").read_text()
