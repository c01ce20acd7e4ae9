"""Each stage's time and size a frame on one core, and the cache's size against the raw files."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2

from benchmarks.timing import median_seconds
from feast.cli.inspect import cache_summary
from feast.config.load import resolve_configs
from feast.data.loader import Request, TrainingBatches
from feast.ops.backend import set_threads
from feast.pipeline.plan import make_plan, needed_stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="SemanticKITTI, whole or in part")
    parser.add_argument("--starts", type=int, default=1)
    parser.add_argument("--views", type=int, default=1)
    arguments = parser.parse_args()
    set_threads(1)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as cache:
        written = {
            "preset": "semantickitti-feast",
            "dataset": {"root": arguments.root, "partial": True},
            "cache": {"root": cache},
            "augment": {"views": arguments.views},
            "serialize": {"starts": arguments.starts},
        }
        plan = make_plan(resolve_configs(written)[0])
        frames, seconds = sum(len(shard.frames) for shard in plan.shards), {}
        for stage in needed_stages(plan.config):
            plan.tasks(stage)[0].run()  # compiles
            start = time.perf_counter()
            for task in plan.tasks(stage):
                task.run(replace=True)
            seconds[stage] = time.perf_counter() - start
        summary = cache_summary(plan)
        for stage in seconds:
            stored = summary["stages"][stage]
            print(
                f"{stage:<16}{1e3 * seconds[stage] / frames:7.1f} ms{stored['bytes'] / frames / 1e6:7.2f} MB"
            )
        raw = sum(
            path.stat().st_size
            for shard in plan.shards
            for frame in shard.frames
            for path in arguments.root.glob(f"**/{frame.group}/*/{frame.number:06}.*")
        )
        print(f"{frames} frames: the cache is {summary['bytes'] / raw:.2f}x the scans, labels and images")
        ids = plan.splits["train"][:20]
        for name, mixing in (("cached indices", 0.0), ("PolarMix, indices rebuilt", 1.0)):
            augment = plan.config.augment.model_copy(update={"lasermix": 0.0, "polarmix": mixing})
            make = TrainingBatches(plan.store(), plan.config.model_copy(update={"augment": augment}), ids)
            load = median_seconds(partial(make, Request(ids, 0)), repeats=3)
            print(f"a training sample, {name}: {1e3 * load / len(ids):.0f} ms")


if __name__ == "__main__":
    main()
