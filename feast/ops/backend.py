"""Which implementation runs the operators, and on how many threads."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, get_args

import torch

from feast.ops import self_check, timing
from feast.ops.device import ON_THE_CPU
from feast.ops.device import set_threads as set_threads
from feast.ops.library import Backend
from feast.ops.toolchain import toolchain_fault
from preprocess.errors import InputError

Requested = Literal["auto"] | Backend

_log = logging.getLogger(__name__)
_EXTENSIONS = ("mamba_ssm.ops.selective_scan_interface", "spconv.pytorch")
_ON_A_GPU: tuple[Backend, ...] = ("triton", "extensions")
_times: dict[tuple[Backend, torch.device], float] = {}
_faults: dict[tuple[Backend, torch.device], str | None] = {}
_requested: Requested = "auto"


def set_backend(requested: Requested) -> None:
    """For every operator call in this process that names no back end."""
    global _requested
    _requested = requested


def requested_backend() -> Requested:
    return _requested


def backend_for(requested: Requested | None, rows: torch.Tensor) -> Backend:
    """Every operator starts with this: it would take any name that it does not know for the reference."""
    if torch.compiler.is_compiling():
        from feast.ops.tracing import once_a_trace

        return once_a_trace(choose_backend, requested or _requested, rows.device)
    return choose_backend(requested or _requested, rows.device)


def choose_backend(requested: Requested, device: torch.device) -> Backend:
    """The back end asked for, or for "auto" a fast one that works on the device: never the reference."""
    if requested == "auto":
        return _automatic(device)
    if requested not in get_args(Backend):
        raise InputError(f"ops.backend is {requested!r}. Choose auto, {' or '.join(get_args(Backend))}.")
    if requested == "numba" and device.type != "cpu":
        raise InputError(f"ops.backend 'numba' runs only on the CPU, not on {device}. Choose auto.")
    interpreted = requested == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if requested in ("triton", "extensions") and not interpreted:
        if device.type != "cuda":
            raise InputError(f"ops.backend {requested!r} needs a CUDA device, not {device}. Choose auto.")
        if fault := _fault(requested, device):
            raise InputError(f"ops.backend {requested!r} cannot run on this GPU. {fault}")
    return requested


def installation_fault(backend: Backend) -> str | None:
    """What a GPU back end lacks, with the remedy. Finding that out takes no GPU."""
    if backend == "extensions":
        return _import_fault(
            _EXTENSIONS, "Install mamba-ssm and spconv as docs/gpu.md says, or set ops.backend: auto."
        )
    if backend == "triton":
        # With a warm cache the self-check needs no compiler, but a later kernel may.
        remedy = "Install PyTorch with pip, which brings the Triton that fits it."
        return _import_fault(("triton",), remedy) or toolchain_fault()
    return None


def _import_fault(modules: tuple[str, ...], remedy: str) -> str | None:
    for module in modules:
        try:
            import_module(module)
        except Exception as error:  # a broken extension can raise anything
            return f"{module} does not import ({type(error).__name__}: {error}). {remedy}"
    return None


def _automatic(device: torch.device) -> Backend:
    if device.type == "cpu":
        return "numba"
    if device.type != "cuda":
        raise InputError(f"ops.backend 'auto' has no kernels for {device}. Choose reference, which is slow.")
    working = [backend for backend in _ON_A_GPU if not _fault(backend, device)]
    if not working:
        raise InputError(f"the GPU's kernels cannot run. {_fault('triton', device)} {ON_THE_CPU}")
    return min(working, key=lambda backend: _time(backend, device)) if working[1:] else working[0]


def _time(backend: Backend, device: torch.device) -> float:
    """Measured once for each device."""
    if (key := (backend, _numbered(device))) not in _times:
        _times[key] = _apart(timing.level_milliseconds, *key).result()
        _log.info("back end %s takes %.1f ms for a scan and a convolution", backend, _times[key])
    return _times[key]


def _numbered(device: torch.device) -> torch.device:
    unnumbered = device.index is None and torch.cuda.is_available()
    return torch.device("cuda", torch.cuda.current_device()) if unnumbered else device


def _apart[Result](
    work: Callable[[Backend, torch.device], Result], backend: Backend, device: torch.device
) -> Future[Result]:
    """On a new thread, which is outside the caller's autocast, inference mode and activation checkpoint."""

    def on_the_device() -> Result:
        with torch.cuda.device(device):  # a new thread starts on device 0
            return work(backend, device)

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(on_the_device)


def _fault(backend: Backend, device: torch.device) -> str | None:
    """Why a GPU back end cannot be used, found out once for each device."""
    if (key := (backend, _numbered(device))) not in _faults:
        _faults[key] = _find_fault(*key)
        if _faults[key] and backend == "extensions" and find_spec("mamba_ssm"):
            _log.warning("mamba-ssm is installed, but is not used. %s", _faults[key])
    return _faults[key]


def _find_fault(backend: Backend, device: torch.device) -> str | None:
    if fault := installation_fault(backend):
        return fault
    if not (failure := _apart(self_check.check_backend, backend, device).exception()):
        return None
    return (
        f"Back end {backend!r} failed its self-check ({type(failure).__name__}: {failure}). "
        "Mend that, or set ops.backend: reference, which is plain PyTorch and many times slower."
    )
