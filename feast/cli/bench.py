"""Check each kernel against the reference, and time the two that cost most beside their peers."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any, Literal

import torch

from feast.cli.table import table
from feast.ops import timing
from feast.ops.backend import installation_fault, set_threads
from feast.ops.cases import Case, bare_scan_case, max_case
from feast.ops.device import ON_THE_CPU, choose_device
from feast.ops.library import Backend
from feast.ops.self_check import TOLERANCES, compare, dtypes_of, model_cases
from feast.runtime.environment import cores_of_rank
from preprocess.errors import InputError

_PEERS = {"scan": "mamba-ssm", "convolution": "spconv"}
_CPU_SHARE = 10  # a CPU gets this many times fewer voxels, so that it ends in seconds


def bench(requested: Literal["auto", "cpu", "cuda"], *, as_json: bool) -> None:
    device = choose_device(requested)
    ours: Backend = "triton" if device.type == "cuda" else "numba"
    if fault := installation_fault(ours):
        raise InputError(f"the GPU's kernels cannot run. {fault} {ON_THE_CPU}")
    set_threads(threads := cores_of_rank())
    title = torch.cuda.get_device_name(device) if device.type == "cuda" else f"CPU, threads: {threads}"
    checks = list(_checks(ours, device))
    faults = [one["fault"] for one in checks if one["fault"]]
    times = [] if faults else list(_times(ours, device))
    found = {"device": title, "backend": ours, "torch": torch.__version__, "checks": checks, "times": times}
    print(json.dumps(found, indent=1) if as_json else "\n".join(_text(found)))
    if faults:
        raise InputError(
            f"{len(faults)} of the checks failed. Until that is mended, set ops.backend: reference."
        )


def _checks(backend: Backend, device: torch.device) -> Iterator[dict[str, Any]]:
    others = {"selective_scan": bare_scan_case([1, 0, 700], 80, 16, device), "group_max": max_case(device)}
    dtypes = dtypes_of(device) if device.type == "cuda" else [torch.float32]
    for (name, case), dtype in product((model_cases(device) | others).items(), dtypes):
        fault = None
        try:
            compare(name, case, backend, dtype, TOLERANCES[dtype])
        except Exception as error:  # a compiler or a driver can raise anything
            fault = f"{type(error).__name__}: {error}"
        yield {"kernel": name, "type": str(dtype).removeprefix("torch."), "fault": fault}


def _times(ours: Backend, device: torch.device) -> Iterator[dict[str, Any]]:
    for voxels, width in timing.LEVELS:
        voxels //= 1 if device.type == "cuda" else _CPU_SHARE
        for name, case in timing.level_cases(voxels, width, device):
            row = {"operator": name, "voxels": voxels, "width": width, "ms": timing.milliseconds(case, ours)}
            yield row | _peer(name, case, device)


def _peer(operator: str, case: Case, device: torch.device) -> dict[str, Any]:
    if device.type != "cuda":
        return {"peer": "none on a CPU", "peer_ms": None}
    peer = _PEERS[operator]
    try:
        return {"peer": peer, "peer_ms": timing.milliseconds(case, "extensions")}
    except Exception as error:  # a broken extension can raise anything
        fault = "is not installed" if isinstance(error, ModuleNotFoundError) else f"failed: {error}"
        return {"peer": f"{peer} {fault}", "peer_ms": None}


def _text(found: dict[str, Any]) -> Iterator[str]:
    yield f"{found['device']}; back end {found['backend']}; PyTorch {found['torch']}"
    checks = [[one["kernel"], one["type"], one["fault"] or "agrees"] for one in found["checks"]]
    yield from table([["outputs and gradients", "type", "with the reference"], *checks])
    rows = [["forward and backward", "voxels", "width", "ms", "peer", "its ms", "gain"]]
    for one in found["times"]:
        ours, theirs = one["ms"], one["peer_ms"]
        compared = [f"{theirs:.1f}", f"{theirs / ours:.1f}x"] if theirs else ["", ""]
        sizes = [f"{one['voxels']:,}", str(one["width"])]
        rows.append([one["operator"], *sizes, f"{ours:.1f}", one["peer"], *compared])
    yield from table(rows) if rows[1:] else ()
