"""The size of a cache and the time to build it, from really building a few frames."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feast.pipeline.plan import Plan
from preprocess.cache.writer import write_shard
from preprocess.files import bytes_in
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST


def estimate_cache(plan: Plan, frames: Sequence[Frame], read_seconds: float) -> dict[str, Any]:
    """Seconds are on one core. `read_seconds` is what one raw frame takes to read."""
    stages = {}
    for name in plan.config.needed_stages:
        configured = plan.config.all_stages[name]
        stage = configured.stage
        for frame in frames:
            frame.load(stage)  # so that neither its sources nor Numba's compilation are timed
        with TemporaryDirectory() as folder:
            path, started = Path(folder) / "sample.zarr", time.perf_counter()
            write_shard(path, stage.arrays, ((one.id, configured.compute(one)) for one in frames), {})
            seconds = (time.perf_counter() - started) / len(frames) + (stage is INGEST) * read_seconds
            metadata = sum(map(bytes_in, path.rglob("zarr.json")))  # it comes once a shard
            size = (bytes_in(path) - metadata) / len(frames)
        entries = sum(len(shard.frames) * len(shard.views_of(name)) for shard in plan.shards)
        stages[name] = {
            "bytes": round(size * entries + metadata * len(plan.stage_paths(name))),
            "seconds": seconds * entries,
        }
    totals = {field: sum(stage[field] for stage in stages.values()) for field in ("bytes", "seconds")}
    return totals | {"frames_built": len(frames), "stages": stages}
