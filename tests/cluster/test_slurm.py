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
import torch
import yaml

from tests.cluster.namespaces import namespaces
from tests.cluster.own_stage import STAGES, write_stage
from tests.tiny import build, settings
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


def prepare(folder, edit=lambda text: text):
    run(folder, "feast-mamba", "init", ".")
    path = folder / "profiles/slurm/config.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(edit(path.read_text())) | TEST_CLUSTER))


def train(folder, inside, written):
    """Returns how snakemake ended, and what Slurm says of each job that it submitted."""
    build(written)
    configure(folder, written)
    command = [*inside, "env", "GLOO_SOCKET_IFNAME=lo", *SNAKEMAKE[:-1], "train"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    jobs = re.findall(r"submitted with SLURM jobid (\d+)", done.stderr)
    return done, [
        subprocess.check_output([*inside, "scontrol", "show", "job", job], text=True) for job in jobs
    ]


def wait_for(found, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def test_cancelled_training_is_retried_with_more_memory_and_the_same_command_finishes_it(folder, inside):
    prepare(folder, lambda text: re.sub(r"(&[cg]pu_threads) \d+", r"\1 1", text))
    written = settings(folder, train={"epochs": 12, "validate_every": 12})
    build(written)
    shutil.rmtree(folder / "cache/serialize")  # one stage is enough: each job takes seconds to start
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
        return int(re.search(r"MinMemoryCPU=(\d+)M", shown)[1])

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


def test_the_example_for_several_nodes_asks_for_gpus_a_node_and_trains_as_one(folder, inside):
    def as_the_comment_says(text):
        text = re.sub(r"(?m)^    (gpu|nodes): 1.*\n", "", text)
        text = re.sub(r"# (gres|nodes|tasks_per_node|mpi):", r"\1:", text)
        return text.replace("nodes: 2", "nodes: 1").replace("gpu:4", "gpu:2").replace("node: 4", "node: 2")

    prepare(folder, as_the_comment_says)
    done, jobs = train(folder, inside, settings(folder, train={"batch_size": 2}))
    assert done.returncode == 0, done.stderr
    assert re.search(r"TresPerNode=gres.gpu:2", jobs[0]) and "NumCPUs=16 " in jobs[0]
    assert "2 ranks, each with 8 threads" in (folder / "results/latest/logs/train.log").read_text()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs GPUs that do not work")
def test_four_gpus_bring_their_cpus_and_a_job_that_cannot_use_them_is_not_retried(folder, inside):
    prepare(folder, lambda text: text.replace("gpu: 1", "gpu: 4"))
    done, jobs = train(folder, inside, settings(folder, ops={"device": "auto"}))
    assert done.returncode != 0 and len(jobs) == 1, done.stderr
    assert "NumCPUs=32 " in jobs[0] and "mem=187.50G" in jobs[0]
    assert re.search("Slurm gave this job a GPU, but it cannot be used.*ops.device: cpu", done.stderr)
    assert not (folder / "results/latest/tensorboard").exists()


def test_a_users_stage_runs_with_the_code_and_config_of_its_submission(folder, inside):
    prepare(folder)
    build(settings(folder))
    write_stage(folder)
    configure(folder, settings(folder, stages=STAGES))
    command = [*inside, *SNAKEMAKE[:-1], "preprocess", "--forcerun", "heights"]
    with (folder / "output").open("w") as output:
        flow = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
    wait_for(lambda: "has been submitted" in (folder / "output").read_text() or flow.poll())
    (folder / "config.yaml").write_text("preset: [this is being edited")
    (folder / "my_stage.py").write_text("so is (this")
    assert flow.wait(120) == 0, (folder / "output").read_text()
    assert len(list(folder.glob("cache/heights/*.zarr"))) == 3
