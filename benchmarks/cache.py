"""Each stage's time and size a frame on one core, and the cache's size against the raw files."""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import median_seconds
from feast.cli.inspect import cache_summary
from feast.config.load import resolve_configs
from feast.data.sample import load_sample
from feast.ops.backend import set_threads
from feast.pipeline.plan import make_plan
from preprocess.stages.build import build_shard
from preprocess.stages.catalogue import STAGES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="SemanticKITTI, whole or in part")
    parser.add_argument("--starts", type=int, default=1)
    arguments = parser.parse_args()
    set_threads(1)
    cv2.setNumThreads(0)
    with tempfile.TemporaryDirectory() as cache:
        written = {
            "preset": "semantickitti-feast",
            "dataset": {"root": arguments.root, "partial": True},
            "cache": {"root": cache},
            "serialize": {"starts": arguments.starts},
        }
        plan = make_plan(resolve_configs(written)[0])
        frames, settings = sum(len(shard.frames) for shard in plan.shards), plan.config.stage_settings
        seconds = {}
        for stage in STAGES:
            build_shard(stage, plan.shards[0], plan.dataset, settings)  # compiles
            start = time.perf_counter()
            for shard in plan.shards:
                build_shard(stage, shard, plan.dataset, settings, force=True)
            seconds[stage] = time.perf_counter() - start
        summary = cache_summary(plan)
        for stage, stored in summary["stages"].items():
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
        store, random = plan.store(), np.random.default_rng(0)
        ids = plan.splits["val"][:10]
        load = median_seconds(lambda: [load_sample(store.frame(one), plan.config, random) for one in ids])
        print(f"a training sample loads in {1e3 * load / len(ids):.0f} ms")


if __name__ == "__main__":
    main()
