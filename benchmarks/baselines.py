"""Our baselines against the released Point Transformer V3, whose checkout the variable PTV3 names.

Each side goes from a scan in memory to every point's logits, and so builds all its indices.
"""

import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.held_out import THINNING, copy_scans, plan_in, scan_files, sequences
from benchmarks.table import Table

_VOXEL_SIZE, _REPEATS = 0.05, 3
_PATCH = 128  # as benchmarks/ptv3.py sets the release's
_RELEASED, _OURS = "PTv3, released", "PTv3, ours"
_MODELS = {_OURS: {"name": "ptv3", "patch": _PATCH}, "SpUNet, ours": {"name": "spunet"}}

Labelling = Callable[[], object]


def _ours(folder: Path, model: dict[str, object]) -> Labelling:
    """Labels the first validation scan."""
    from feast.training.trainer import new_network
    from preprocess.stages.memory import computed_frame

    plan = plan_in(folder, preset=f"semantickitti-{model['name']}", model=model)
    raw = next(raw for shard in plan.shards for raw in shard.frames if raw.id in plan.splits["val"])
    capture, sampler = plan.dataset.read(raw), plan.config.model.sampler(plan.config)
    network = new_network(plan.config)[1].eval()
    return lambda: network(sampler.tile(computed_frame(raw.id, capture, plan.config.all_stages), 0).batch)


def _median_cpu_seconds(works: dict[str, Labelling]) -> dict[str, float]:
    """In turns, so that a busy machine slows all alike. The first round only warms up."""
    import torch

    seconds: dict[str, list[float]] = {name: [] for name in works}
    with torch.no_grad():
        for _ in range(1 + _REPEATS):
            for name, work in works.items():
                start = time.process_time()
                work()
                seconds[name].append(time.process_time() - start)
    return {name: statistics.median(rounds[1:]) for name, rounds in seconds.items()}


def _title(checkout: str | None) -> str:
    title = f"Forward pass of the baselines' `base` at 5 cm, patches of {_PATCH}, index building included"
    if not checkout:
        return f"{title} (no released PTv3: the variable PTV3 is unset)"
    if not find_spec("torch_scatter"):
        return f"{title} (the release pools with torch.segment_reduce, for want of torch_scatter)"
    return title


def measure(root: Path) -> list[Table]:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as our jobs do; the peer gets it too
    from benchmarks.ptv3 import load_ptv3

    checkout = os.environ.get("PTV3")
    if checkout and not Path(checkout, "model.py").is_file():
        raise SystemExit(f"error: PTV3 is {checkout}, which holds no model.py.")
    title, rows = _title(checkout), []
    released = load_ptv3(Path(checkout), _VOXEL_SIZE)[1] if checkout else None
    for thinning in 1, THINNING:
        with TemporaryDirectory() as name:
            copy_scans(root, folder := Path(name), thinning)
            points = np.fromfile(scan_files(sequences(folder / "raw")[-1])[0], np.float32).reshape(-1, 4)
            works: dict[str, Labelling] = {_RELEASED: partial(released, points)} if released else {}
            seconds = _median_cpu_seconds(works | {key: _ours(folder, one) for key, one in _MODELS.items()})
        for model, own in seconds.items():
            gain = f"{seconds[_RELEASED] / own:.1f}x" if released and model == _OURS else ""
            rows.append([f"{len(points):,}", model, f"{own:.2f}", gain])
    return [Table(title, ["points", "model", "CPU s", "gain"], rows)]
