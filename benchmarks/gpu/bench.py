"""What every section has: the device, its stopwatches and the results file."""

import json
import os
import statistics
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.timing import median_seconds
from feast.ops.backend import Backend, choose_backend
from preprocess.errors import InputError

Work = Callable[[], object]
DTYPES = {"bfloat16": torch.bfloat16, "float32": torch.float32}
_MOST_CORES = 8


@dataclass
class Bench:
    section: str
    device: torch.device
    root: Path
    out: Path
    work: Path
    failed: bool = False

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def threads(self) -> int:
        """One in a rehearsal, since spconv's CPU convolution is wrong on more."""
        return min(_MOST_CORES, len(os.sched_getaffinity(0))) if self.on_gpu else 1

    @property
    def ours(self) -> Backend:
        return "triton" if self.on_gpu else "numba"

    def peer(self) -> Backend:
        try:
            return choose_backend("extensions", self.device) if self.on_gpu else "reference"
        except InputError as error:
            raise ImportError(error) from None

    def record(self, name: str, **values: Any) -> None:
        line = json.dumps({"name": name} | {key: _rounded(value) for key, value in values.items()})
        with (self.out / f"{self.section}.jsonl").open("a") as results:
            print(line, file=results)

    @contextmanager
    def row(self, name: str) -> Iterator[dict[str, Any]]:
        """Records what is put in the dictionary, even after a fault. A missing peer is not a failure."""
        values: dict[str, Any] = {}
        try:
            yield values
        except ImportError as error:
            values["skipped"] = str(error)[:200]
        except Exception as error:
            traceback.print_exc()
            values["failed"], self.failed = f"{type(error).__name__}: {error}"[:200], True
        self.record(name, **values)

    def milliseconds(self, work: Work, repeats: int = 20) -> float:
        """The median from an idle device to an idle device, so the host's share counts."""
        if not self.on_gpu:
            return 1e3 * median_seconds(work, 1)
        times = []
        for _ in range(2 + repeats):  # two for compiling and tuning
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            self.wait()
            start.record()
            work()
            stop.record()
            self.wait()
            times.append(start.elapsed_time(stop))
        return statistics.median(times[2:])

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def profile(self, work: Work) -> Any:
        """The profiler's averages over one call."""
        self.wait()
        with torch.profiler.profile() as profiler:
            work()
            self.wait()
        return profiler.key_averages()

    def save_profile(self, name: str, work: Work) -> None:
        averages = self.profile(work)
        tables = (
            averages.table(sort_by=f"self_{side}_time_total", row_limit=50, max_name_column_width=70)
            for side in ("device", "cpu")
        )
        (self.out / f"profile-{name}.txt").write_text("\n".join(tables))

    @contextmanager
    def peak_memory(self, values: dict[str, Any], key: str = "peak_gb") -> Iterator[None]:
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats()
        yield
        values[key] = torch.cuda.max_memory_allocated() / 1e9 if self.on_gpu else None


def both_passes(operator: Callable[..., Tensor], inputs: Sequence[Tensor], dtype: torch.dtype) -> Work:
    """Forward, under autocast unless `dtype` is float32, and then backward to every input."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def forward() -> Tensor:
        with torch.autocast(leaves[0].device.type, dtype, enabled=dtype != torch.float32):
            return operator(*leaves)

    d_output = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, d_output)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    return float(f"{value:.5g}") if isinstance(value, float) else value
