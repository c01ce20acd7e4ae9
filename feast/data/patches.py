"""Training on patches, and labelling in overlapping windows. Nothing depends on a cloud's extent."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from feast.config.schema import Config
from feast.data.batch import Batch
from feast.data.roofs import with_wide_roof
from feast.data.samplers import Sampler, Tile
from feast.data.scene import Scene, made_scene
from feast.data.voxel_sample import voxel_sample
from preprocess.arrays import Array, Float64, Int64
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.patches import HEIGHTS, MARGIN_CELLS, PATCHES, Cells, class_areas, height_inputs

_POINTS_PER_VOXEL = 4  # a denser patch is thinned
_FEW_LABELS = 0.2  # of a patch's points; so few are spared by that thinning
_SHIFT = 128  # voxels; the coarsest grid repeats after so many


def draw_weights(areas: Array, balance: float) -> Float64:
    """The chance of each row of `areas` [places, classes]. With a balance of 1, all classes come as often."""
    weights = areas @ np.maximum(areas.sum(axis=0), 1) ** -balance
    return weights / weights.sum() if weights.any() else np.full(len(areas), 1 / len(areas))


def frame_weights(frames: Sequence[Frame], balance: float) -> Float64:
    """The root lets a small cloud, which is another place, count for more than its area."""
    areas = np.array([frame.entry(PATCHES).facts["class_areas"] for frame in frames])
    weights = np.sqrt(draw_weights(areas, balance))
    return weights / weights.sum()


def cells_to_label(frame: Frame) -> Int64:
    """Those that hold more than borrowed points."""
    cells = frame.load(PATCHES)
    if not frame.borrowed:
        return np.arange(len(cells.places))
    file_rows = frame.load(INGEST).file_rows
    is_own = file_rows.take(cells.entry.read("rows")) < len(file_rows) - frame.borrowed
    return np.flatnonzero(np.logical_or.reduceat(is_own, cells.points.cumsum() - cells.points))


def windows(cells: Cells, wanted: Int64, most: int) -> list[Int64]:
    """The `wanted` cells, as windows that each label at `most` so many points, or else one cell."""
    found, pending = [], [wanted]
    while pending:
        rows = pending.pop()
        if (parts := min(-(-int(cells.points[rows].sum()) // most), len(rows))) == 1:
            found.append(rows)
            continue
        along = cells.places[rows, np.ptp(cells.places[rows], axis=0).argmax()]
        cut = np.quantile(along, parts // 2 / parts, weights=cells.points[rows], method="inverted_cdf")
        below = along <= min(cut, along.max() - 1)
        pending += [rows[~below], rows[below]]
    return found


class PatchSampler(Sampler):
    def __init__(self, config: Config, voxels: int) -> None:
        super().__init__(config)
        self._voxels, self._edge = voxels, config.voxelize.size
        self._windows: tuple[Frame, list[Int64]] | None = None  # a frame's tiles come one after another

    def tile_count(self, frame: Frame) -> int:
        return len(self._windows_of(frame))

    def tile(self, frame: Frame, number: int, matrix: Array | None = None) -> Tile:
        cells, own = frame.load(PATCHES), self._windows_of(frame)[number]
        low, high = cells.places[own].min(axis=0), cells.places[own].max(axis=0)
        read = np.flatnonzero(np.abs(cells.places - cells.places.clip(low, high)).max(axis=1) <= MARGIN_CELLS)
        scene, labelled = (
            self._scene(frame, read),
            np.flatnonzero(np.isin(read, own).repeat(cells.points[read])),
        )
        return Tile(self._evaluation_batch(scene, matrix), labelled, scene.rows[labelled])

    def whole(self, frame: Frame) -> Scene:
        return self._scene(frame, np.arange(len(frame.load(PATCHES).places)))

    def _windows_of(self, frame: Frame) -> list[Int64]:
        if not self._windows or self._windows[0] is not frame:
            most = self.config.evaluate.max_points
            self._windows = frame, windows(frame.load(PATCHES), cells_to_label(frame), most)
        return self._windows[1]

    def _scene(self, frame: Frame, cells: Array) -> Scene:
        patch = frame.load(PATCHES).read(cells)
        return made_scene(frame, self.config, patch.rows, patch.xyz, patch.features, patch.classes)

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        """The cells around a labelled one, moved so that the terrain there lies near the origin."""
        cells = frame.load(PATCHES)
        weights = draw_weights(class_areas(cells.class_counts), self.config.patches.balance)
        centre = cells.places[random.choice(len(weights), p=weights)] + random.uniform(-0.5, 0.5, 2)
        distances = np.square(cells.places - centre).sum(axis=1)
        nearest = np.argpartition(distances, min(self._voxels, len(distances) - 1))[: self._voxels]
        nearest = nearest[np.argsort(distances[nearest])]
        count = np.searchsorted(np.cumsum(cells.voxels[nearest]), self._voxels) + 1
        scene = self._thinned(self._scene(frame, np.sort(nearest[:count])), random)
        terrain = scene.xyz[:, 2] - scene.features[:, scene.columns(HEIGHTS)[-1]]
        middle = [*(centre + 0.5) * self.config.cells.cell_edge, np.median(terrain[::16])]
        scene, augment = replace(scene, xyz=scene.xyz - np.array(middle, np.float32)), self.config.augment
        widens = augment.enabled and random.random() < augment.wide_roofs
        return with_wide_roof(scene, self._edge, random) if widens else scene

    def _thinned(self, scene: Scene, random: np.random.Generator) -> Scene:
        kept = random.random(len(scene), np.float32) * len(scene) < _POINTS_PER_VOXEL * self._voxels
        labelled = scene.classes >= 0
        return scene.take(kept | labelled if labelled.mean() < _FEW_LABELS else kept)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Batch:
        """In training, a shift keeps the grid from telling where the terrain or a patch's middle is."""
        shift = random.uniform(0, _SHIFT * self._edge, 3).astype(np.float32) if random else 0
        features, heights = scene.features.copy(), scene.columns(HEIGHTS)
        features[:, heights] = height_inputs(features[:, heights], self._edge)
        return voxel_sample(
            replace(scene, xyz=scene.xyz + shift, features=features), moved_by, self.config, random
        )
