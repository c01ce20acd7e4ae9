"""A random forest, the usual way to label one's own clouds, scored beside a run on that run's own splits.

python -m benchmarks.forest RUN
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier

from benchmarks.table import Table
from feast.config.runs import read_run_config
from feast.evaluation.confusion import Confusion
from preprocess.arrays import Array, Float32
from preprocess.capture import Capture
from preprocess.formats.columns import RETURNS
from preprocess.geometry.voxels import voxelize

_TREES, _NEIGHBOURS, _POINTS_A_CLASS = 60, 16, 30_000
_SCALES, _WINDOWS = (1, 3, 9), (1, 3, 7, 15, 41)  # in the run's voxels, and in cells of two of them


def _shapes(xyz: Float32, edge: float) -> Iterator[Array]:
    """Of the covariance of each voxel's neighbours."""
    for scale in _SCALES:
        (voxels,) = voxelize(xyz, scale * edge / 2, 1).levels
        centroids = voxels.centroids
        around = centroids[KDTree(centroids).query(centroids, min(_NEIGHBOURS, len(centroids)))[1]]
        around -= around.mean(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(around.transpose(0, 2, 1) @ around)
        least, middle, most = values.T.clip(1e-9)
        ratios = [(most - middle) / most, (middle - least) / most, least / most]
        for shape in (*ratios, most, *np.abs(vectors[:, 2, ::2]).T, np.ptp(around[..., 2], axis=1)):
            yield shape[voxels.from_finer]


def _heights(xyz: Float32, edge: float) -> Iterator[Array]:
    """Above the grid of lowest points, eroded and opened."""
    cells = tuple(((xyz[:, :2] - xyz[:, :2].min(axis=0)) / (2 * edge)).astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], xyz[:, 2].max())
    np.minimum.at(lowest, cells, xyz[:, 2])
    for window in _WINDOWS:
        for grid in (ndimage.grey_erosion(lowest, window), ndimage.grey_opening(lowest, window)):
            yield xyz[:, 2] - grid[cells]


def _described(capture: Capture, returns: list[int], edge: float) -> tuple[Float32, Array]:
    """The features and classes of the labelled points."""
    usable = np.isfinite(capture.points).all(axis=1)
    points, classes = capture.points[usable], capture.classes[usable]
    columns = [*_shapes(points[:, :3], edge), *_heights(points[:, :3], edge), *points[:, returns].T]
    return np.column_stack(columns).astype(np.float32)[classes >= 0], classes[classes >= 0]


def measure(run: Path) -> Table:
    config, started = read_run_config(run), time.process_time()
    dataset, edge = config.source, config.voxelize.size
    splits = dataset.survey(["train", "val"], needs_images=False).splits
    returns = [3 + place for place, name in enumerate(dataset.features) if name in RETURNS]
    training = (_described(dataset.read(frame), returns, edge) for frame in splits.pop("train"))
    features, classes = map(np.concatenate, zip(*training, strict=True))
    chances = _POINTS_A_CLASS / np.bincount(classes)[classes]
    drawn = np.random.default_rng(0).random(len(classes)) < chances
    forest = RandomForestClassifier(_TREES, min_samples_leaf=2, random_state=0)
    forest.fit(features[drawn], classes[drawn])
    seconds = {"forest": time.process_time() - started}
    seconds["run"] = json.loads((run / "training.json").read_bytes())["seconds"]
    metrics, rows = json.loads((run / "metrics.json").read_bytes()), []
    for split, frames in splits.items():
        confusion = Confusion(dataset.class_map.names, scores_empty_classes=False)
        for frame in frames:
            features, classes = _described(dataset.read(frame), returns, edge)
            confusion.add(classes, forest.predict(features))
        for name, scores in (("forest", confusion.summary()), ("run", metrics.get(split, metrics))):
            figures = (f"{100 * scores[score]:.1f}" for score in ("miou_present", "oa"))
            rows.append([split, name, *figures, f"{seconds[name]:.0f}"])
    return Table(f"A random forest beside {run}", ["split", "model", "mIoU", "OA", "training, s"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.forest", description=__doc__)
    parser.add_argument("run", type=Path, metavar="RUN", help="a finished run of a folder preset")
    print(measure(parser.parse_args().run))
