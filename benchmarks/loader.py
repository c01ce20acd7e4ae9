"""Augmented training samples, packed into batches: from the cache, and built from raw files."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zarr

from benchmarks.cache import build
from benchmarks.held_out import THINNING, copy_scans, plan_in
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from feast.data.dataset import FrameDataset
from feast.data.loader import BatchRequest, TrainingBatches
from feast.pipeline.plan import Plan
from preprocess.arrays import Array
from preprocess.cache.reader import ShardReader
from preprocess.stages.base import Frame
from preprocess.stages.memory import computed_frame
from preprocess.stages.store import FrameStore

_UNMIXED = {"augment": {"lasermix": 0, "polarmix": 0}}
_MIXED = {"augment": {"lasermix": 0.5, "polarmix": 0.5}}
RECIPES: dict[str, dict[str, Any]] = {
    "all inputs": _UNMIXED,
    "all inputs, always mixed": _MIXED,
    "points, 10 cm, Z-order, always mixed": _MIXED
    | {"preset": "semantickitti-feast-points", "voxelize": {"size": 0.1}, "model": {"orders": ["z"]}},
}


class RawStore(FrameStore):
    """Reads a frame's files, and computes just the stages that the sample asks for."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.raws = plan, {raw.id: raw for shard in plan.shards for raw in shard.frames}

    def frame(self, frame_id: str, capture: object = None, view: int = 0) -> Frame:
        return computed_frame(
            frame_id, self.plan.dataset.read(self.raws[frame_id]), self.plan.config.all_stages
        )


class ZarrReader(ShardReader):
    """The same rows through zarr."""

    def read(self, name: str, place: int, start: int, stop: int | None) -> Array:
        if name not in self._arrays:
            self._arrays[name] = zarr.open_array(self.path / name, mode="r")
        offsets = self._arrays[name].attrs["offsets"]
        rows = range(offsets[place], offsets[place + 1])[start:stop]
        return self._arrays[name][rows.start : rows.stop]


def zarr_store(plan: Plan) -> FrameStore:
    store = FrameStore(plan.config.cache.root, plan.shards)
    paths = (path for stage in plan.config.needed_stages for path in plan.stage_paths(stage))
    store._readers = {path: ZarrReader(path) for path in paths}
    return store


def built_store(plan: Plan) -> FrameStore:
    for stage in plan.config.needed_stages:
        build(plan, stage)
    return plan.store


def sample_seconds(plan: Plan, store: Callable[[Plan], FrameStore]) -> float:
    dataset = FrameDataset(plan)
    dataset.store = store(plan)
    make, ids = TrainingBatches(dataset), dataset.frame_ids
    return median_seconds(lambda: make(BatchRequest(ids, 0)), repeats=3) / len(ids)


def measure(root: Path) -> list[Table]:
    rows = []
    for size, thinning in {"whole": 1, f"1/{THINNING}": THINNING}.items():
        with TemporaryDirectory() as name:
            copy_scans(root, folder := Path(name), thinning)
            for recipe, settings in RECIPES.items():
                cached = sample_seconds(plan_in(folder, **settings), built_store)
                # A sample uses one start, so the raw side is spared the others.
                raw = sample_seconds(plan_in(folder, **settings, serialize={"starts": 1}), RawStore)
                through_zarr = sample_seconds(plan_in(folder, **settings), zarr_store)
                others = [(f"{1 / one:.1f}", f"{one / cached:.1f}x") for one in (through_zarr, raw)]
                rows.append([recipe, size, f"{1 / cached:.0f}", *others[0], *others[1]])
    columns = ["sample", "scan", "cache", "cache through zarr", "gain", "raw files", "gain"]
    return [Table("The loader, in samples a second", columns, rows)]
