"""Labels of real clouds as strangers save them, against those of the clean cloud.

python -m benchmarks.strangers RUN CLOUD... moves each labelled cloud, and changes its unit, its bit depth
and its format.
"""

import argparse
import logging
import tempfile
from collections import Counter
from pathlib import Path

import laspy
import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from pyproj import CRS

from feast.predict.labeller import Labeller
from preprocess.datasets.folder.labels import read_ids
from preprocess.errors import InputError
from preprocess.formats.companions import Tree
from preprocess.formats.points import read_points
from preprocess.intake.cloud import metric_cloud
from preprocess.intake.options import Options

UNITS = {"m": (1, 32631), "ft": (0.3048, 2222), "US ft": (1200 / 3937, 2263), "mm": (0.001, None)}
DEPTHS, DISTANCES = (255, 1023, 4095, 65535), (0, 3, 100, 10_000, 3_000_000)


def save(path: Path, xyz: np.ndarray, intensity: np.ndarray, unit: str) -> None:
    """LAZ states the unit by its CRS and text in its header. An array states none."""
    metres, crs = UNITS[unit]
    table = np.column_stack([xyz / metres, intensity])
    if path.suffix == ".laz":
        header = laspy.LasHeader(point_format=6, version="1.4")
        header.offsets, header.scales = table[0, :3].round(), np.full(3, 0.001 / metres)
        if crs:
            header.add_crs(CRS(crs))
        cloud = laspy.LasData(header)
        cloud.xyz, cloud.intensity = table[:, :3], intensity
        cloud.write(path)
    elif path.suffix == ".csv":
        names = ",".join([*(f"{axis} ({unit})" for axis in "xyz"), "intensity"])
        np.savetxt(path, table, "%.4f", ",", header=names, comments="")
    else:
        kind = path.stem
        np.save(
            path, unstructured_to_structured(table, np.dtype([(one, kind) for one in (*"xyz", "intensity")]))
        )


def trials(labeller: Labeller, path: Path, count: int, random: np.random.Generator) -> list[float | None]:
    """Each trial's change of accuracy, in points; None if it was refused."""
    file, classes = read_points(path), labeller.dataset.class_map
    rows = metric_cloud(file, Options(), labeller.config.dataset.set_aside).rows
    xyz, intensity = file.xyz[rows].astype(np.float64), file.fields["intensity"][rows].astype(np.float64)
    ids = read_ids(file, Tree().labels(path))[rows]
    scored = np.isin(ids, sum(classes.ids.values(), ()))
    truth = classes.to_ids(classes.to_classes(ids[scored], path))
    clean = (labeller.label(xyz, {"intensity": intensity})[scored] == truth).mean()
    full = 1 if intensity.max() <= 1 else np.quantile(intensity, 0.999)
    changes: list[float | None] = []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as folder:
            odd = Path(folder, random.choice(["a.laz", "a.csv", "float32.npy", "float64.npy"]))
            shift = random.uniform(-1, 1, 3) * random.choice(DISTANCES) * [1, 1, 0.001] + [
                0,
                0,
                random.uniform(-2, 2),
            ]
            levels = (np.minimum(intensity / full, 1) * random.choice(DEPTHS)).round()
            save(odd, xyz + shift, levels, random.choice(list(UNITS)))
            try:
                labels = labeller.label_file(read_points(odd), Options())
                changes.append(100 * ((labels[scored] == truth).mean() - clean))
            except InputError:
                changes.append(None)
    return changes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("clouds", type=Path, nargs="+")
    parser.add_argument("--trials", type=int, default=10, help="for each cloud")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    labeller, random, totals = Labeller(arguments.run, threads=1), np.random.default_rng(0), Counter[str]()
    print("| cloud | labelled | refused | change of accuracy: least | mean |\n|---|---|---|---|---|")
    for path in arguments.clouds:
        changes = [one for one in trials(labeller, path, arguments.trials, random) if one is not None]
        totals.update(labelled=len(changes), refused=arguments.trials - len(changes))
        totals.update(worse=sum(change < -2 for change in changes))
        figures = f"{min(changes):+.1f} | {np.mean(changes):+.1f}" if changes else " | "
        print(f"| {path} | {len(changes)} | {arguments.trials - len(changes)} | {figures} |", flush=True)
    print("{labelled} labelled, {worse} of them over 2 points worse; {refused} refused".format_map(totals))


if __name__ == "__main__":
    main()
