"""`feast-mamba predict` on a large cloud: copies of one real scan, side by side, in map coordinates."""

import math
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import yaml

from benchmarks.table import Table
from benchmarks.timing import run_command
from feast.cli.init import init_folder

SPACING, ORIGIN = 100.0, (500_000.0, 5_400_000.0, 300.0)


def write_cloud(path: Path, scan: Path, count: int) -> None:
    points = np.fromfile(scan, np.float32).reshape(-1, 4)
    across = math.isqrt(count // len(points)) + 1
    # Streamed, since a child's peak memory starts at its parent's.
    with path.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (count, 4)}
        np.lib.format.write_array_header_1_0(file, header)
        for copy, start in enumerate(range(0, count, len(points))):
            shift = np.array([*ORIGIN, 0]) + SPACING * np.array([*divmod(copy, across), 0, 0])
            (points + shift)[: count - start].tofile(file)


def train_one_step(folder: Path, root: Path, scan: Path) -> Path:
    """The time that labelling takes does not depend on what the weights have learnt."""
    frame = f"{scan.parents[1].name}/{scan.stem}"
    written = {
        "preset": "semantickitti-feast-points",
        "dataset": {"root": str(root), "splits": {"train": frame, "val": frame}, "images": False},
        "voxelize": {"size": 0.2, "levels": 4},
        "model": {"size": "small"},
        "augment": {"enabled": False},
        "train": {"epochs": 1},
        "ops": {"device": "cpu"},
    }
    with redirect_stdout(None):  # its advice is for users
        init_folder(folder)
    (folder / "config.yaml").write_text(yaml.safe_dump(written))
    run_command(folder, "snakemake", "--cores", "1", "train")
    return (folder / "results/latest").resolve()


def measure(root: Path, millions: int = 5) -> list[Table]:
    scan = min(root.glob("dataset/sequences/*/velodyne/*.bin"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = train_one_step(folder, root.absolute(), scan)
        write_cloud(folder / "cloud.npy", scan, millions * 10**6)
        seconds, peak = run_command(folder, "feast-mamba", "predict", str(run), "cloud.npy", "--out", "out")
    return [
        Table(
            "`feast-mamba predict`: points only, `small`, 20 cm voxels",
            ["points", "time", "peak memory"],
            [[f"{millions} million", f"{seconds:.0f} s", f"{peak:.1f} GB"]],
        )
    ]
