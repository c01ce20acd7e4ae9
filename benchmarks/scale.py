"""The workflow at full size, on a tree of links to a few real scans."""

import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

import yaml
import zarr

from benchmarks.table import Table
from benchmarks.timing import median_seconds, run_command
from feast.cli.init import init_folder
from feast.config.load import resolve_configs
from feast.pipeline.plan import Plan, make_plan
from feast.pipeline.steps import needed, plan_steps
from preprocess.datasets.semantickitti.dataset import OFFICIAL

PARTS = {"velodyne": ".bin", "labels": ".label", "image_2": ".png"}
ONE_VIEW = ("--config", "augment={views: 1}", "serialize={starts: 1}")
MODELS = ("feast", "feast-points", "pcm")
FEW, MANY = 58, 580
ROUNDS = 3


def linked_project(source: Path, folder: Path, counts: dict[str, int]) -> dict[str, Any]:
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
    with redirect_stdout(None):
        init_folder(folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(written))
    return written


@contextmanager
def project(source: Path, frames: int, cores: int) -> Iterator[Path]:
    """A working folder with two sequences. Meanwhile this process and its children keep to `cores`."""
    allowed = os.sched_getaffinity(0)
    with tempfile.TemporaryDirectory() as folder:
        linked_project(source, Path(folder), {"00": frames // 2, "01": frames // 2})
        os.sched_setaffinity(0, sorted(allowed)[:cores])
        try:
            yield Path(folder)
        finally:
            os.sched_setaffinity(0, allowed)


def building(source: Path, frames: int, cores: int, *options: str) -> tuple[float, float]:
    with project(source, frames, cores) as folder:
        return run_command(folder, "snakemake", "preprocess", "--cores", str(cores), *options)


def preprocessing(source: Path) -> Table:
    def row(
        label: str, frames: int, cores: int, runs: Sequence[tuple[float, float]], target: str = ""
    ) -> None:
        seconds, peak = median(seconds for seconds, _ in runs), max(peak for _, peak in runs)
        figures = [f"{seconds:.1f}", f"{frames / seconds / cores:.1f}", f"{peak:.2f}"]
        rows.append([label, str(frames), str(cores), *figures, target])

    rows: list[list[str]] = []
    presets = [f"semantickitti-{model}" for model in MODELS]
    building(source, 2, 1, "--config", f"preset=[{', '.join(presets)}]")  # compiles the kernels
    for preset in presets:
        row(preset, FEW, 1, [building(source, FEW, 1, "--config", f"preset={preset}")])
    label = f"{presets[0]}, one view and one start"
    layouts = [(FEW, 1), (MANY, 1), (MANY, 2)][: 3 if len(os.sched_getaffinity(0)) > 1 else 2]
    # In turns, since a shared machine's speed drifts by more than the gap to the targets.
    rounds = [[building(source, *layout, *ONE_VIEW) for layout in layouts] for _ in range(ROUNDS)]
    for (frames, cores), runs in zip(layouts, zip(*rounds, strict=True), strict=True):
        target = "3 scans/s a core"
        if cores > 1:
            gains = ", ".join(f"{alone[0] / shared[0]:.2f}x" for _, alone, shared in rounds)
            target = f"against one core, by round: {gains}"
        row(label, frames, cores, runs, target)
    columns = ["settings", "scans", "cores", "seconds", "scans/s a core", "largest process, GB", "target"]
    return Table("`snakemake preprocess`, start-up included", columns, rows)


def cache_files(source: Path, plan: Plan) -> int:
    """An array's files follow from its rows, which a small cache gives for each frame."""
    files = 0
    with tempfile.TemporaryDirectory() as folder:
        small = make_plan(resolve_configs(linked_project(source, Path(folder), {"00": 4, "01": 1}))[0])
        for stage in plan.config.needed_stages:
            (sample := small.tasks(stage)[0]).run()
            arrays = zarr.open_group(sample.path, mode="r").array_values()
            per_frame = [array.shape[0] / array.shards[0] / len(sample.shard.frames) for array in arrays]
            for task in plan.tasks(stage):
                files += 1 + sum(1 + math.ceil(share * len(task.shard.frames)) for share in per_frame)
    return files


def planning(source: Path) -> Table:
    counts = {name: count for split in OFFICIAL.values() for name, count in split.items()}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        plan = make_plan(resolve_configs(linked_project(source, folder, counts))[0])
        steps = needed(plan_steps(plan))
        dry_run, _ = run_command(folder, "snakemake", "--dry-run")
        for step in steps:
            for path in step.stands_for:
                path.mkdir(parents=True)  # planning looks no further than a shard's folder
        run_command(folder, "snakemake", "--cores", "1", "preprocess")
        rerun, _ = run_command(folder, "snakemake", "--cores", "1", "preprocess")
    rows = [
        ["dry run", f"{dry_run:.1f} s", "within 5 s"],
        ["rerun with nothing to do", f"{rerun:.1f} s", "within 5 s"],
        ["cluster jobs", str(len(steps) + 2), "a few hundred at most"],
        ["cache files, estimated from a few scans", f"{cache_files(source, plan):,}", "under 20,000"],
    ]
    return Table(f"A tree of {sum(counts.values()):,} linked frames", ["what", "measured", "target"], rows)


def commands(source: Path) -> Table:
    with project(source, FEW, 1) as folder:
        run_command(folder, "snakemake", "preprocess", "--cores", "1", *ONE_VIEW)
        seconds = {
            word: median_seconds(partial(run_command, folder, "feast-mamba", word))
            for word in ("--help", "inspect")
        }
    rows = [[f"`feast-mamba {word}`", f"{taken:.2f}", "under 1 s"] for word, taken in seconds.items()]
    return Table(f"Commands, on a built cache of {FEW} scans", ["command", "seconds", "target"], rows)


def measure(root: Path) -> list[Table]:
    # Planning comes last: it grows this process, and a child's peak memory starts at its parent's.
    return [preprocessing(root), commands(root), planning(root)]
