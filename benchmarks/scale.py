"""The workflow at full size, on a tree of links to a few real scans."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import yaml

from feast.cli.init import init_folder
from feast.config.load import resolve_configs
from feast.pipeline.plan import make_plan
from feast.pipeline.steps import needed, plan_steps
from preprocess.datasets.semantickitti import OFFICIAL
from preprocess.stages.catalogue import STAGES

PARTS = {"velodyne": ".bin", "labels": ".label", "image_2": ".png"}


def linked_project(source: Path, folder: Path, counts: dict[str, int]) -> dict:
    scans = cycle(sorted(source.absolute().glob("dataset/sequences/*/velodyne/*.bin")))
    for name, count in counts.items():
        sequence = folder / "raw/dataset/sequences" / name
        for part in PARTS:
            (sequence / part).mkdir(parents=True)
        for number, scan in zip(range(count), scans, strict=False):
            for part, suffix in PARTS.items():
                (sequence / part / f"{number:06}{suffix}").symlink_to(
                    scan.parents[1] / part / (scan.stem + suffix)
                )
        (sequence / "calib.txt").symlink_to(scan.parents[1] / "calib.txt")
    *train, val = counts
    written = {
        "preset": "semantickitti-feast",
        "dataset": {"root": str(folder / "raw"), "splits": {"train": train, "val": [val]}},
        "cache": {"root": str(folder / "cache")},
    }
    init_folder(folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(written))
    return written


def snakemake(folder: Path, *arguments: str) -> tuple[float, float]:
    """Seconds, and the peak memory of the largest process in GB."""
    command, start = [Path(sys.executable).with_name("snakemake"), *arguments], time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"snakemake {' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def planning(source: Path, folder: Path) -> None:
    counts = {name: count for split in OFFICIAL.values() for name, count in split.items()}
    plan = make_plan(resolve_configs(linked_project(source, folder, counts))[0])
    steps = plan_steps(plan)
    shards = Counter(step.name for step in needed(steps) for _ in step.stands_for)
    files = sum(count * (1 + 2 * len(STAGES[name].arrays)) for name, count in shards.items())
    print(f"{sum(counts.values()):,} frames: {len(needed(steps)) + 2} cluster jobs, {files:,} cache files")
    print(f"dry run: {snakemake(folder, '--dry-run')[0]:.1f} s")
    for step in needed(steps):
        for path in step.stands_for:
            path.mkdir(parents=True)  # planning looks no further than a shard's folder
    snakemake(folder, "--cores", "1", "preprocess")
    print(f"rerun with nothing to do: {snakemake(folder, '--cores', '1', 'preprocess')[0]:.1f} s")


def building(source: Path, folder: Path, frames: int, cores: int) -> None:
    linked_project(source, folder, {"00": frames // 2, "01": frames // 2})
    one_view = ["--config", "augment={views: 1}", "serialize={starts: 1}"]
    seconds, peak = snakemake(folder, "preprocess", "--cores", str(cores), *one_view)
    print(f"{frames} frames on {cores} cores: {1e3 * seconds / frames:.0f} ms a frame, {peak:.2f} GB")
    shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="SemanticKITTI, whole or in part")
    parser.add_argument("--only", choices=("planning", "building"))
    root, only = vars(parser.parse_args()).values()
    with tempfile.TemporaryDirectory() as folder:
        if only != "building":
            planning(root, Path(folder) / "full")
        for frames, cores in ((58, 1), (580, 1), (580, 2)) if only != "planning" else ():
            building(root, Path(folder) / "part", frames, cores)


if __name__ == "__main__":
    main()
