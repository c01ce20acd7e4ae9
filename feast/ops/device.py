"""Which device computes. A GPU that is held and does not work is an error, never a reason to take the CPU."""

import os
import warnings
from typing import Literal

import torch

from feast.ops.cards import cards_hidden, driver_version, held_gpu
from preprocess.errors import InputError

ON_THE_CPU = "To use the CPU, set ops.device: cpu (for `feast-mamba predict`, --device cpu)."
_OLDEST_DRIVERS = {"11": 450, "12": 525, "13": 580}  # by CUDA's major version
_CUDA_12_BUILD = "`pip install torch==2.10.0 torchvision==0.25.0`"  # PyPI's last


def choose_device(requested: Literal["auto", "cpu", "cuda"], local_rank: int | None = None) -> torch.device:
    """A GPU has computed something by the time it is returned. Given a rank, it is that rank's own."""
    if requested == "cpu":
        return torch.device("cpu")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CUDA initialization")  # the error below says it, if it matters
        available = torch.cuda.is_available()
    held = "PyTorch finds a GPU" if available else held_gpu()
    if not held and requested == "auto":
        return torch.device("cpu")
    try:
        return _take_gpu(local_rank)
    except Exception as error:  # its type depends on the build and on the fault
        if not held:
            raise InputError(f"the device is set to cuda, but no GPU is visible here. {ON_THE_CPU}") from None
        raise InputError(f"{held}, but it cannot be used. {_diagnosis(error)} {ON_THE_CPU}") from None


def oldest_driver() -> int | None:
    """The NVIDIA driver that this PyTorch needs."""
    return _OLDEST_DRIVERS.get((torch.version.cuda or "").partition(".")[0])


def build_fault() -> str | None:
    """Why this PyTorch can use no GPU anywhere, with the remedy."""
    if torch.backends.cuda.is_built():
        return None
    return (
        f"PyTorch {torch.__version__} is built for the CPU only. Run `pip uninstall torch torchvision`, then "
        f"`pip install torch torchvision`, or for a driver before {_OLDEST_DRIVERS['13']} {_CUDA_12_BUILD}."
    )


def _take_gpu(local_rank: int | None) -> torch.device:
    torch.cuda.init()  # raises the reason that is_available only warns of
    if local_rank is not None:
        torch.cuda.set_device(local_rank % torch.cuda.device_count())
    device = torch.device("cuda", torch.cuda.current_device())
    torch.ones(1, device=device).item()  # a card that is taken, or unknown to this build, fails only here
    return device


def _diagnosis(error: Exception) -> str:
    if fault := build_fault():
        return fault
    if cards_hidden():
        return f"CUDA_VISIBLE_DEVICES={os.environ['CUDA_VISIBLE_DEVICES']!r} hides it. Do not set that."
    pytorch, said = f"PyTorch {torch.__version__}", str(error).strip().partition("\n")[0].rstrip(".")
    driver, needed = driver_version(), oldest_driver()
    release = int(driver.partition(".")[0]) if driver else None
    if needed and (release < needed if release else "too old" in said):
        remedy = "Update the driver"
        if needed > _OLDEST_DRIVERS["12"]:
            remedy += f", or run {_CUDA_12_BUILD}, which needs {_OLDEST_DRIVERS['12']}"
        return f"{pytorch} needs NVIDIA driver {needed} or later, and this is {driver or 'older'}. {remedy}."
    if "no kernel image" in said:
        return (
            f"{pytorch} has no code for this card, only for {', '.join(torch.cuda.get_arch_list())}. "
            f"Install a build that has: the newest for a new card, or {_CUDA_12_BUILD} for a V100."
        )
    if not driver:
        return (
            f"{pytorch} says: {said}. nvidia-smi finds no working driver either. Install or reload NVIDIA's "
            "driver; start a container with it (`docker run --gpus all`, `apptainer exec --nv`)."
        )
    return f"{pytorch} says: {said}. See in nvidia-smi whether the card is sound and free, or take another."


def set_threads(count: int) -> None:
    """Set the thread counts of PyTorch and Numba together."""
    import numba

    pool_size: int = vars(numba.config)["NUMBA_NUM_THREADS"]
    # Numba first: starting its OpenMP pool resets PyTorch's count.
    numba.set_num_threads(min(count, pool_size))
    torch.set_num_threads(count)
