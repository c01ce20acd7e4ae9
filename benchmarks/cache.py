"""Each stage's time a scan, with reading and writing, and its size against the raw files."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.held_out import copy_scans, plan_in
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from feast.pipeline.plan import Plan
from preprocess.files import bytes_in


def build(plan: Plan, stage: str) -> None:
    for task in plan.tasks(stage):
        task.run(replace=True)


def measure(root: Path) -> list[Table]:
    with TemporaryDirectory() as name:
        copy_scans(root, folder := Path(name))
        plan = plan_in(folder, augment={"views": 1}, serialize={"starts": 1})
        seconds, sizes = {}, {}
        for stage in plan.config.needed_stages:
            seconds[stage] = median_seconds(partial(build, plan, stage), repeats=3)
            sizes[stage] = sum(map(bytes_in, plan.stage_paths(stage)))
        raw = bytes_in(folder / "raw")
    scans = sum(len(shard.frames) for shard in plan.shards)

    def row(name: str, spent: float, size: int) -> list[str]:
        return [name, f"{1e3 * spent / scans:.0f}", f"{size / scans / 1e6:.2f}", f"{size / raw:.2f}x"]

    rows = [row(f"`{stage}`", seconds[stage], sizes[stage]) for stage in seconds]
    rows.append(row("all", sum(seconds.values()), sum(sizes.values())))
    columns = ["stage", "ms a scan", "MB a scan", "against the raw files"]
    return [Table("The cache, with one view and one start", columns, rows)]
