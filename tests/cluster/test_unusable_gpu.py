"""Machines whose GPU does not work, made of a false nvidia-smi and environment variables."""

import json
import os
from types import SimpleNamespace

import pytest
import torch

from feast.cli.main import main
from feast.ops import cards
from feast.ops.device import choose_device
from feast.pipeline.allocation import (
    GPU_FAULT,
    GPU_WORKED,
    job_variables,
    refuse_futile_retry,
    threads_of_rank,
)
from feast.pipeline.steps import LAST_CONFIG
from preprocess.errors import InputError
from preprocess.files import write_text
from tests.tiny import build, settings
from tests.workflow.commands import configure, run, snakemake

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no working GPU")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """No card, and PyTorch for CUDA 13, until the test says otherwise."""
    root = tmp_path / "machine"
    root.mkdir()

    def nvidia_smi(answer, status=0):
        (root / "nvidia-smi").write_text(f"#!/bin/sh\necho '{answer}'\nexit {status}\n")
        (root / "nvidia-smi").chmod(0o755)

    def cuda_fails(message):
        def init():
            raise RuntimeError(message)

        monkeypatch.setattr(torch.cuda, "init", init)

    for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{root}:{os.environ['PATH']}")
    monkeypatch.setattr(cards, "_DEVICE_FILES", root)
    monkeypatch.setattr(cards, "_PCI_DEVICES", root / "pci")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    nvidia_smi("No devices were found", 6)
    return SimpleNamespace(root=root, nvidia_smi=nvidia_smi, cuda_fails=cuda_fails)


def refused(cause):
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(InputError, match=rf"{cause}.*ops\.device: cpu.*--device cpu"):
        choose_device("auto")


def test_without_a_card_auto_is_the_cpu_and_cuda_is_refused(machine):
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="no GPU is visible"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("driver", "error", "cause"),
    [
        ("535.104.05", "too old", r"driver 580 or later, and this is 535\.104\.05.*torch==2\.10\.0"),
        ("580.65.06", "CUDA error: no kernel image is available", "no code for this card"),
        ("580.65.06", "CUDA error: device busy\nmore", r"says: CUDA error: device busy\. See in nvidia-smi"),
    ],
)
def test_a_card_that_fails_is_explained(machine, driver, error, cause):
    machine.nvidia_smi(driver)
    machine.cuda_fails(error)
    refused(f"this machine has an NVIDIA GPU.*{cause}")


def test_a_build_for_the_cpu_is_named(machine, monkeypatch):
    machine.nvidia_smi("580.65.06")
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    refused("built for the CPU only.*pip uninstall")


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles"])
def test_a_hidden_card_is_held_only_if_slurm_gave_it(machine, monkeypatch, visible):
    machine.nvidia_smi("535.104.05")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert choose_device("auto").type == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    refused("Slurm gave this job a GPU.*CUDA_VISIBLE_DEVICES")


def test_a_card_counts_though_nvidia_smi_fails(machine):
    machine.nvidia_smi("Failed to initialize NVML: Driver/library version mismatch", 18)
    (machine.root / "nvidia0").touch()
    refused("no working driver")


def test_a_driver_that_is_not_loaded_matters_only_beside_a_card(machine):
    machine.nvidia_smi("NVIDIA-SMI has failed", 9)
    write_text(machine.root / "pci/0/class", "0x030200\n")
    write_text(machine.root / "pci/0/vendor", "0x1a03\n")
    assert choose_device("auto").type == "cpu"
    write_text(machine.root / "pci/0/vendor", "0x10de\n")
    refused("no working driver")


def test_a_rank_takes_its_own_card(machine, monkeypatch):
    taken, tried = [0], []
    stand_in = {"is_available": lambda: True, "init": lambda: None, "device_count": lambda: 4}
    for name, value in (stand_in | {"set_device": taken.append, "current_device": lambda: taken[-1]}).items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "ones", lambda size, device: tried.append(device) or torch.zeros(size))
    assert [choose_device("auto", local_rank=3)] == tried == [torch.device("cuda", 3)]


def test_check_informs_a_login_node_and_fails_beside_an_unusable_card(folder, machine, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CC", "no-such-cc")
    configure(folder, settings(folder, ops={"device": "cuda", "backend": "triton"}))
    main(["check"])
    text = capsys.readouterr().out
    assert "device: cpu, back end numba; no GPU" in text and "driver 580 or later (here: none)" in text
    assert "for a GPU: Triton needs a C compiler" in text

    monkeypatch.delenv("CC")
    machine.nvidia_smi("535.104.05")
    with pytest.raises(SystemExit, match=r"this is 535\.104\.05"):
        main(["check", "--json"])
    device = json.loads(capsys.readouterr().out)["device"]
    assert (device["device"], device["driver"], device["driver_needed"]) == (None, "535.104.05", 580)
    assert device["gpu_held"] and device["compiler"] and not device["gpu_obstacles"]


def test_a_rule_that_asks_for_a_gpu_stops_without_one(folder):
    run(folder, "feast-mamba", "init", ".")
    written = settings(folder, ops={"device": "auto"})
    build(written)
    configure(folder, written)
    output = snakemake(
        folder, "train", "--retries", "2", "--set-resources", "train_job:gpu=1", succeeds=False
    )
    assert output.count("error: this job asked for a GPU, but it cannot be used") == 1
    assert "not tried again" in output and not (folder / "results/latest/tensorboard").exists()


def test_a_retry_goes_ahead_if_the_fault_is_old_or_another_gpu_worked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for note in (LAST_CONFIG, GPU_FAULT, GPU_WORKED):
        write_text(note, "the driver is old")
    refuse_futile_retry(None, attempt=2)
    os.utime(GPU_WORKED, (0, 0))
    with pytest.raises(InputError, match="the driver is old"):
        refuse_futile_retry(None, attempt=2)
    os.utime(GPU_FAULT, (0, 0))
    refuse_futile_retry(None, attempt=2)


@pytest.mark.parametrize(
    ("resources", "granted", "each"),
    [
        ({"gpu": 4, "cpus_per_gpu": 8}, 32, 8),
        ({"gpu": 4, "cpus_per_gpu": 8}, 16, 4),
        ({"gpu": 4}, 32, 2),
        ({"gpu": 0, "cpus_per_gpu": 8}, 32, 2),
    ],
)
def test_each_of_four_ranks_gets_the_cpus_of_its_gpu(monkeypatch, resources, granted, each):
    for assignment in job_variables(None, resources).split():
        monkeypatch.setenv(*assignment.split("="))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(granted))
    assert threads_of_rank(8, 4, by_srun=False) == each
