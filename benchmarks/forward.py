"""The shipped `base` against Point Transformer V3, whose checkout the environment variable PTV3 names.

Each side goes from a scan in memory to every point's logits, and so builds all its indices.
"""

import os
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from benchmarks.held_out import THINNING, copy_scans, plan_in, scan_files, sequences
from benchmarks.table import Table
from benchmarks.timing import median_seconds, peak_gigabytes

if TYPE_CHECKING:
    from collections.abc import Callable

    from torch import nn

PRESETS = {"points only": "semantickitti-feast-points", "all inputs": "semantickitti-feast"}
_VOXEL_SIZE, _REPEATS = 0.05, 2


class Cost(NamedTuple):
    parameters: int
    seconds: float
    gigabytes: float  # the whole process's peak
    network_seconds: float | None = None  # with the indices ready, as from the cache


def _cost(model: "nn.Module", *works: "Callable[[], object]") -> Cost:
    import torch

    with torch.no_grad():
        whole, *network = (median_seconds(work, _REPEATS) for work in works)
    peak = peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    return Cost(sum(parameter.numel() for parameter in model.parameters()), whole, peak, *network)


def _prepared(folder: Path, preset: str) -> tuple[Any, "Callable[[], Any]"]:
    """The model, and what makes its batch from the first validation scan."""
    from feast.training.trainer import new_network
    from preprocess.stages.memory import computed_frame

    # Further starts serve only training.
    plan = plan_in(folder, preset=preset, model={"pretrained": False}, serialize={"starts": 1})
    raw = next(raw for shard in plan.shards for raw in shard.frames if raw.id in plan.splits["val"])
    capture, sampler = plan.dataset.read(raw), plan.config.model.sampler(plan.config)

    def batch() -> Any:
        return sampler.tile(computed_frame(raw.id, capture, plan.config.all_stages), 0).batch

    return new_network(plan.config)[1].eval(), batch


def _ours(folder: Path, preset: str) -> Cost:
    model, batch = _prepared(folder, preset)
    return _cost(model, lambda: model(batch()), partial(model, batch()))


def _our_flops(folder: Path, preset: str) -> int:
    from benchmarks.flops import count_flops

    model, batch = _prepared(folder, preset)
    model.requires_grad_(False)(batch())  # compiles here, outside the measured memory
    return count_flops(model, batch())


def _peer(scan: Path, checkout: Path) -> Cost:
    from benchmarks.ptv3 import load_ptv3

    model, logits = load_ptv3(checkout, _VOXEL_SIZE)
    return _cost(model, partial(logits, np.fromfile(scan, np.float32).reshape(-1, 4)))


def _in_fresh_process(work: "Callable[..., Any]", *arguments: object) -> Any:
    """Only there is PyTorch imported, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _cells(cost: Cost, peer: Cost | None) -> list[str]:
    network = f"{cost.network_seconds:.2f}" if cost.network_seconds else ""
    gain = f"{peer.seconds / cost.seconds:.1f}x" if peer else ""
    return [f"{cost.parameters / 1e6:.1f} M", f"{cost.seconds:.2f}", gain, network, f"{cost.gigabytes:.2f}"]


def measure(root: Path) -> list[Table]:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as our jobs do; the peer gets it too
    checkout, rows = os.environ.get("PTV3"), []
    if checkout and not Path(checkout, "model.py").is_file():
        raise SystemExit(f"error: PTV3 is {checkout}, which holds no model.py.")
    for thinning in 1, THINNING:
        with TemporaryDirectory() as name:
            copy_scans(root, folder := Path(name), thinning)
            scan = scan_files(sequences(folder / "raw")[-1])[0]
            points = f"{scan.stat().st_size // 16:,}"
            peer = _in_fresh_process(_peer, scan, Path(checkout)) if checkout else None
            for model, preset in PRESETS.items():
                flops, cost = (_in_fresh_process(work, folder, preset) for work in (_our_flops, _ours))
                rows.append([points, model, *_cells(cost, peer), f"{flops / 1e9:.1f}"])
            if peer:
                rows.append([points, "PTv3", *_cells(peer, None), ""])
    title = "Forward pass of `base` at 5 cm, index building included"
    if not checkout:
        title += " (no PTv3: the variable PTV3 is unset)"
    elif not find_spec("torch_scatter"):
        title += " (PTv3 pools with torch.segment_reduce, for want of torch_scatter)"
    columns = ["points", "model", "parameters", "s", "gain", "s, indices ready", "peak GB", "GFLOPs"]
    return [Table(title, columns, rows)]
