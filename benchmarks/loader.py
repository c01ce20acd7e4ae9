"""Augmented training samples, packed into batches: from the cache, and built from raw files."""

from collections import deque
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import zarr

from benchmarks.cache import build
from benchmarks.held_out import THINNING, copy_scans, plan_in
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from feast.data.cache import Cache
from feast.data.dataset import FrameDataset
from feast.data.loader import BatchRequest, TrainingBatches
from feast.pipeline.plan import Plan
from feast.runtime.memory import keep_freed_memory
from preprocess.arrays import Array
from preprocess.cache.reader import ShardReader
from preprocess.stages.base import Frame
from preprocess.stages.memory import computed_frame
from preprocess.stages.store import FrameStore

PRESETS = ("semantickitti-feast", "semantickitti-feast-points", "semantickitti-feast-quick")
_SAMPLES = 24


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


def sample_seconds(cache: Cache, store: FrameStore) -> float:
    """The mean over batches of the recipe's size, since a mixed sample costs more than another."""
    dataset, size = FrameDataset(cache), cache.config.train.batch_size
    dataset.store = store
    make, items = TrainingBatches(dataset), cycle(dataset.items)
    requests = [BatchRequest(list(islice(items, size)), epoch) for epoch in range(-(-_SAMPLES // size))]
    keep_freed_memory()  # as a loader process does
    return median_seconds(lambda: deque(map(make, requests), maxlen=0), repeats=1) / (size * len(requests))


def measure(root: Path) -> list[Table]:
    rows = []
    for size, thinning in {"whole": 1, f"1/{THINNING}": THINNING}.items():
        with TemporaryDirectory() as name:
            copy_scans(root, folder := Path(name), thinning)
            for preset in PRESETS:
                plan = plan_in(folder, preset=preset)
                stores = built_store(plan), zarr_store(plan), RawStore(plan)
                cached, *others = (sample_seconds(plan, store) for store in stores)
                cells = [cell for one in others for cell in (f"{1 / one:.1f}", f"{one / cached:.1f}x")]
                rows.append([f"`{preset}`", size, f"{1 / cached:.0f}", *cells])
    columns = ["preset", "scan", "cache", "cache through zarr", "gain", "raw files", "gain"]
    return [Table("The loader, in samples a second", columns, rows)]
