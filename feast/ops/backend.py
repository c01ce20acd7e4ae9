"""Which implementation runs the operators, and on how many threads."""

from typing import Literal, get_args

import torch

from preprocess.errors import InputError

Backend = Literal["reference", "numba"]


def choose_backend(requested: Literal["auto"] | Backend, device: torch.device) -> Backend:
    """The back end asked for, or for "auto" the fastest that runs on the device."""
    on_cpu = device.type == "cpu"
    if requested == "auto":
        return "numba" if on_cpu else "reference"
    if requested not in get_args(Backend):
        raise InputError(f"ops.backend is {requested!r}. Choose auto, {' or '.join(get_args(Backend))}.")
    if requested == "numba" and not on_cpu:
        raise InputError(f"ops.backend 'numba' runs only on the CPU, not on {device}. Choose auto.")
    return requested


def set_threads(count: int) -> None:
    """Set the thread counts of PyTorch and Numba together."""
    import numba

    pool_size: int = vars(numba.config)["NUMBA_NUM_THREADS"]
    # Numba first: starting its OpenMP pool resets PyTorch's count.
    numba.set_num_threads(min(count, pool_size))
    torch.set_num_threads(count)
