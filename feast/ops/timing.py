"""How long a back end takes for the operators of a training step."""

import statistics
import time
from collections.abc import Iterator

import torch

from feast.ops.cases import Case, conv_case, output_and_gradients, scan_case, surface_voxels
from feast.ops.library import Backend
from feast.ops.self_check import dtypes_of

# Voxels and width of the levels of FEAST-Mamba's `base`, for one KITTI scan at 5 cm
LEVELS = ((90_000, 32), (60_000, 64), (30_000, 128), (13_000, 192), (5_000, 256))
_ORDERS, _STATES, _REPEATS = 3, 16, 5


def level_cases(voxels: int, width: int, device: torch.device) -> Iterator[tuple[str, Case]]:
    yield "scan", scan_case([_ORDERS * voxels], 2 * width, _STATES, width // 16, device)
    yield "convolution", conv_case(surface_voxels(voxels), width, width, device)


def training_dtype(device: torch.device) -> torch.dtype:
    return dtypes_of(device)[-1] if device.type == "cuda" else torch.float32


def milliseconds(case: Case, backend: Backend) -> float:
    """Forward and backward, from an idle device to an idle device: the median, after a call that compiles."""
    operator, (rows, *parameters) = case
    inputs, times = [rows.to(training_dtype(rows.device)), *parameters], []
    for _ in range(1 + _REPEATS):
        start = time.perf_counter()
        output_and_gradients(operator, backend, inputs)
        if rows.is_cuda:
            torch.cuda.synchronize(rows.device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def level_milliseconds(backend: Backend, device: torch.device) -> float:
    """Of one scan and one convolution at a middle level, which is enough to rank the back ends."""
    return sum(milliseconds(case, backend) for _, case in level_cases(*LEVELS[2], device))
