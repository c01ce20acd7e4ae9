"""What a job would compute on here, and what a GPU job would need of this installation elsewhere."""

from collections.abc import Iterator
from typing import Any

from feast.config.training import OpsSettings
from feast.ops.cards import driver_version, held_gpu
from feast.ops.toolchain import c_compiler, toolchain_fault
from preprocess.errors import InputError


def device_summary(ops: OpsSettings) -> dict[str, Any]:
    """`errors` would stop a job here. `gpu_obstacles` would stop one that gets a GPU, and are no error."""
    import torch

    from feast.ops.backend import choose_backend, installation_fault
    from feast.ops.device import build_fault, choose_device, oldest_driver

    device, backend, errors = None, None, []
    try:
        # On a login node, the settings for a GPU are meant for another machine.
        device = choose_device("cpu" if ops.device == "cpu" else "auto")
        for_gpu = ops.device != "cpu" and ops.backend in ("triton", "extensions")
        backend = choose_backend("auto" if for_gpu and device.type == "cpu" else ops.backend, device)
    except InputError as error:
        errors.append(str(error))
    on_gpu = backend if device and device.type == "cuda" else None
    lacking = installation_fault(on_gpu or ("triton" if ops.backend == "auto" else ops.backend))
    return {
        "device": device and str(device),
        "backend": backend,
        "gpu_held": bool(on_gpu or held_gpu()),
        "torch": str(torch.__version__),
        "cuda": torch.version.cuda,
        "driver": driver_version(),
        "driver_needed": oldest_driver(),
        "compiler": None if toolchain_fault() else c_compiler(),
        "gpu_obstacles": [fault for fault in (build_fault(), lacking) if fault],
        "errors": errors,
    }


def device_lines(summary: dict[str, Any]) -> Iterator[str]:
    if summary["errors"]:
        yield "device: a job would stop here, with the error below"
    else:
        no_gpu = "" if summary["gpu_held"] else "; no GPU is visible here"
        yield f"device: {summary['device']}, back end {summary['backend']}{no_gpu}"
    if summary["cuda"]:
        needed = summary["driver_needed"]
        driver = f"NVIDIA driver {needed} or later" if needed else f"a driver for CUDA {summary['cuda']}"
        yield f"for a GPU: PyTorch {summary['torch']} needs {driver} (here: {summary['driver'] or 'none'})"
    if summary["compiler"]:
        yield f"for a GPU: the C compiler ({summary['compiler']}) and Python's headers work"
    yield from (f"for a GPU: {obstacle}" for obstacle in summary["gpu_obstacles"])
