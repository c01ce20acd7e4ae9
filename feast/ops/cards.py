"""Whether this process holds a GPU. PyTorch cannot say: it counts a card that it cannot use as none."""

import os
import re
import subprocess
from pathlib import Path

ASKED = "FEAST_MAMBA_GPU_ASKED"  # 1 in a job whose rule asked for a GPU
_FROM_SLURM = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")  # the cards' numbers, so "0" is a card
_DEVICE_FILES, _PCI_DEVICES = Path("/dev"), Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
_DRIVER_NOT_LOADED = 9  # an exit status of nvidia-smi
_PATIENCE = 20  # seconds; nvidia-smi can hang on a broken card


def held_gpu() -> str | None:
    """What shows that there is a GPU to use."""
    if any(map(os.environ.get, _FROM_SLURM)):
        return "Slurm gave this job a GPU"
    if os.environ.get(ASKED) == "1":
        return "this job asked for a GPU"
    return "this machine has an NVIDIA GPU" if not cards_hidden() and _has_card() else None


def cards_hidden() -> bool:
    """CUDA reads the variable up to its first entry that names no card, such as -1."""
    return not re.match(r"\s*(\d|GPU-|MIG-)", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))


def driver_version() -> str | None:
    status, answer = _ask_driver()
    found = re.search(r"\d{3,}(\.\d+)+", answer)
    return found[0] if found and status == 0 else None


def _has_card() -> bool:
    # A container or a Slurm job is denied the files of cards that are not its own.
    if any(os.access(file, os.R_OK | os.W_OK) for file in _DEVICE_FILES.glob("nvidia[0-9]*")):
        return True
    status, answer = _ask_driver()
    if status == _DRIVER_NOT_LOADED:  # as after a kernel update, but also on a login node that has no card
        return any(map(_is_card, _PCI_DEVICES.glob("*")))
    return status == 0 and bool(answer.strip())


def _is_card(device: Path) -> bool:
    vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
    return vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CLASS)


def _ask_driver() -> tuple[int | None, str]:
    """nvidia-smi's exit status, and its line for each card."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return None, ""
    return done.returncode, done.stdout
