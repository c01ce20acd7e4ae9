"""The scan's sweeps in an H100's machine code. It needs no card."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from benchmarks.table import Table
from feast.ops.cases import scan_case
from feast.ops.on_triton import scan

_SWEEPS = ("summarise", "emit", "backward_along", "backward_against")


@contextmanager
def compiling_for(capability: int) -> Iterator[list[Any]]:
    """A list of compiled kernels: each launch on CPU tensors adds its own, specialised as on a GPU, unrun."""
    stand_in = SimpleNamespace(
        get_current_device=lambda: f"sm_{capability}",  # the key of Triton's cache in memory
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    kernels, run = [], JITFunction.run

    def compile_only(kernel: Any, *arguments: Any, warmup: bool, **options: Any) -> None:
        kernels.append(run(kernel, *arguments, warmup=True, **options))

    with (
        patch.object(driver, "_active", stand_in),
        patch.object(JITFunction, "run", compile_only),
        patch("feast.ops.backend.choose_backend", lambda backend, device: backend),
    ):
        yield kernels


def _loop_and_spills(kernel: Any) -> tuple[int, int]:
    """Instructions in the longest loop, and those anywhere that touch local memory."""
    with NamedTemporaryFile() as file:
        Path(file.name).write_bytes(kernel.asm["cubin"])
        code = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-sass", file.name], text=True)
    jumps = re.findall(r"/\*([0-9a-f]{4})\*/[^;]*\bBRA\b[^;]*0x([0-9a-f]+)", code)
    longest = max(int(origin, 16) - int(target, 16) for origin, target in jumps)
    return longest // 16 + 1, len(re.findall(r"\b(STL|LDL)\b", code))  # an instruction has 16 bytes


def measure(root: Path) -> list[Table]:
    rows, (run, (x, *weights)) = [], scan_case([64], 64, 16, 4, torch.device("cpu"))
    for tile in scan.TILES:
        scan.sweep_tuning.cache_clear()
        with compiling_for(90) as kernels, patch.object(scan, "TILES", (tile,)):
            run("triton", [x.bfloat16().requires_grad_(), *weights]).sum().backward()
        loops, spills = zip(*(_loop_and_spills(one) for one in kernels if one.name in _SWEEPS), strict=True)
        rows.append([str(figure) for figure in (tile, *loops, sum(spills))])
    columns = ["states a warp", *(f"`{name}`" for name in _SWEEPS), "spills"]
    return [Table("The scan's sweeps on sm_90, in instructions a token and warp", columns, rows)]
