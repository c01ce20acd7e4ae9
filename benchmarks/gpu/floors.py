"""How far kernels are from what the device's bandwidth or arithmetic allows."""

from collections import Counter
from functools import partial
from typing import Any

import torch
from torch.autograd import DeviceType

from benchmarks.gpu.bench import DTYPES, Bench, Work


class Floors:
    """The peaks are measured, on a large copy and a large matrix product."""

    def __init__(self, bench: Bench) -> None:
        self._bench, side = bench, 8192 if bench.on_gpu else 64
        source, target = torch.zeros(2, 4 * side, side, device=bench.device)
        self._bytes_per_ms = 2 * source.nbytes / bench.milliseconds(partial(target.copy_, source))
        self._flops_per_ms = {}
        for dtype in DTYPES.values():
            matrix = torch.randn(side, side, device=bench.device, dtype=dtype)
            self._flops_per_ms[dtype] = 2 * side**3 / bench.milliseconds(partial(torch.mm, matrix, matrix), 5)
        teraflops = {name: self._flops_per_ms[dtype] / 1e9 for name, dtype in DTYPES.items()}
        bench.record("peaks", gb_per_s=self._bytes_per_ms / 1e6, teraflops=teraflops)

    def distance(self, work: Work, traffic: int, flops: int, dtype: torch.dtype) -> dict[str, Any]:
        """The device's busy time, in all and in its longest kernels, against the higher of the two floors."""
        floors = {"bandwidth": traffic / self._bytes_per_ms, "arithmetic": flops / self._flops_per_ms[dtype]}
        bound, floor = max(floors.items(), key=lambda item: item[1])
        kernels: dict[str, float] = {}
        for event in self._bench.profile(work):
            if event.device_type == (DeviceType.CUDA if self._bench.on_gpu else DeviceType.CPU):
                spent = event.self_device_time_total if self._bench.on_gpu else event.self_cpu_time_total
                kernels[event.key[:40]] = kernels.get(event.key[:40], 0) + spent / 1e3
        return {
            "bound": bound,
            "floor_ms": floor,
            "busy_ms": sum(kernels.values()),
            "times_floor": sum(kernels.values()) / floor,
            "kernel_ms": dict(Counter(kernels).most_common(5)),
        }
