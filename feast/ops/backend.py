"""Which implementation runs the operators, and on how many threads."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Literal, get_args

import torch

from preprocess.errors import InputError

Backend = Literal["reference", "numba", "triton", "extensions"]

_log = logging.getLogger(__name__)
# The GPU back ends in the order that "auto" tries them, each with what it imports and how to get that.
_GPU_BACKENDS: dict[Backend, tuple[tuple[str, ...], str]] = {
    "extensions": (
        ("mamba_ssm.ops.selective_scan_interface", "spconv.pytorch"),
        "Run `pip install 'feast-mamba[cuda]'`",
    ),
    "triton": (("triton",), "Install the Triton that your PyTorch asks for, and a C compiler"),
}
_faults: dict[tuple[Backend, torch.device], str | None] = {}


def choose_backend(requested: Literal["auto"] | Backend, device: torch.device) -> Backend:
    """The back end asked for, or for "auto" the first that works on the device."""
    if requested == "auto":
        return _automatic(device)
    if requested not in get_args(Backend):
        raise InputError(f"ops.backend is {requested!r}. Choose auto, {' or '.join(get_args(Backend))}.")
    if requested == "numba" and device.type != "cpu":
        raise InputError(f"ops.backend 'numba' runs only on the CPU, not on {device}. Choose auto.")
    interpreted = requested == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if requested in _GPU_BACKENDS and not interpreted:
        if device.type != "cuda":
            raise InputError(f"ops.backend {requested!r} needs a CUDA device, not {device}. Choose auto.")
        if fault := _fault(requested, device):
            remedy = _GPU_BACKENDS[requested][1]
            raise InputError(f"ops.backend {requested!r} {fault}. {remedy}, or choose auto.")
    return requested


def _automatic(device: torch.device) -> Backend:
    if device.type != "cuda":
        return "numba" if device.type == "cpu" else "reference"
    reasons = []
    for backend in _GPU_BACKENDS:
        if not (fault := _fault(backend, device)):
            return backend
        reasons.append(f"{backend!r} {fault}")
        _log.info("back end %s", reasons[-1])
    _log.warning("Using the slow reference back end: %s.", "; ".join(reasons))
    return "reference"


def _fault(backend: Backend, device: torch.device) -> str | None:
    """Why a GPU back end cannot be used, found out once for each device."""
    if device.index is None and torch.cuda.is_available():
        device = torch.device("cuda", torch.cuda.current_device())
    key = backend, device
    if key not in _faults:
        _faults[key] = None  # the check's own operators come through here
        try:
            _faults[key] = _find_fault(backend, device)
        except BaseException:
            del _faults[key]
            raise
    return _faults[key]


def _find_fault(backend: Backend, device: torch.device) -> str | None:
    from feast.ops.self_check import check_backend

    # A broken extension can raise anything.
    for module in _GPU_BACKENDS[backend][0]:
        try:
            import_module(module)
        except Exception as error:
            return f"cannot import {module} ({type(error).__name__}: {error})"
    # A new thread is outside the caller's autocast, inference mode and activation checkpoint.
    with ThreadPoolExecutor(1) as pool:
        failure = pool.submit(check_backend, backend, device).exception()
    return f"failed its self-check ({type(failure).__name__}: {failure})" if failure else None


def set_threads(count: int) -> None:
    """Set the thread counts of PyTorch and Numba together."""
    import numba

    pool_size: int = vars(numba.config)["NUMBA_NUM_THREADS"]
    # Numba first: starting its OpenMP pool resets PyTorch's count.
    numba.set_num_threads(min(count, pool_size))
    torch.set_num_threads(count)
