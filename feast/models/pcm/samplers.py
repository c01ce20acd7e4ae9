"""From frames to Point Cloud Mamba's batches."""

from dataclasses import replace

import numpy as np

from feast.config.schema import Config
from feast.data.batch import Clouds
from feast.data.samplers import Sampler, Tile
from feast.data.scene import Scene
from feast.data.tiles import cut_tile, tile_count
from feast.data.transforms import crop, thin
from feast.models.pcm.batch import PointBatch, point_sample
from feast.models.pcm.settings import HEIGHT, PcmSettings
from preprocess.arrays import Array
from preprocess.geometry.correspondences import first_occurrences
from preprocess.geometry.farthest import farthest_points
from preprocess.geometry.pyramid import Pyramid, build_pyramid
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.voxelize import VOXELIZE

_KEPT_POINTS = 2**24  # in each loading process: about 250 MB, and more with features or cached indices


class _PointSampler(Sampler):
    def __init__(self, config: Config, model: PcmSettings) -> None:
        super().__init__(config)
        self.model, self.task = model, config.source.task
        self.inputs = model.point_features(config.features)

    def _point_batch(self, scene: Scene, pyramid: Pyramid | None) -> PointBatch:
        frame, columns = scene.frames[0], scene.columns(self.inputs)
        return point_sample(
            frame.id,
            scene.xyz,
            np.column_stack([scene.xyz, scene.features[:, columns]]).astype(np.float32),
            scene.classes[:1] if self.task == "classification" else scene.classes,
            frame.load(INGEST).category,
            pyramid or build_pyramid(scene.xyz, self.model.pyramid_shape(self.task)),
            self.model,
            self.task,
        )


class SceneSampler(_PointSampler):
    """One point stands for each voxel."""

    def tile_count(self, frame: Frame) -> int:
        return tile_count(frame.entry(VOXELIZE).facts["voxels"][0], self.model.points)

    def tile(self, frame: Frame, number: int, matrix: Array | None = None) -> Tile:
        point_to_voxel = frame.load(VOXELIZE).point_to_voxel
        scene = self.whole(frame).take(first_occurrences(point_to_voxel))
        rows, labelled = cut_tile(scene.xyz, self.model.points, number)
        output_of_voxel = np.full(len(scene), -1)
        output_of_voxel[point_to_voxel[scene.rows[rows[labelled]]]] = labelled
        points = np.flatnonzero(output_of_voxel[point_to_voxel] >= 0)
        return Tile(
            self._evaluation_batch(scene.take(rows), matrix), output_of_voxel[point_to_voxel[points]], points
        )

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        point_to_voxel = frame.load(VOXELIZE).point_to_voxel
        shuffled = random.permutation(len(point_to_voxel))
        scene = self.whole(frame).take(np.sort(shuffled[first_occurrences(point_to_voxel[shuffled])]))
        return replace(crop(scene, self.model.points, random), intact=False)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> PointBatch:
        if scene.frames[0].load(INGEST).kind == "room":
            centre = (scene.xyz.min(axis=0) + scene.xyz.max(axis=0)) / 2 * np.array([1, 1, 0], np.float32)
            scene = replace(scene, xyz=scene.xyz - centre)
        # Height above the sensor, real or virtual: a crop's lowest point may be a stray return.
        return self._point_batch(_with_heights(scene, scene.xyz[:, 2]), None)


class ObjectSampler(_PointSampler):
    """Objects are fitted to the unit ball. Only the height feature keeps their size."""

    def __init__(self, config: Config, model: PcmSettings) -> None:
        super().__init__(config, model)
        self._kept: dict[tuple[str, int], Frame] = {}
        self._room = _KEPT_POINTS

    def __getstate__(self) -> dict[str, object]:
        """Frames cannot be pickled, so a loader's process starts without any."""
        return vars(self) | {"_kept": {}, "_room": _KEPT_POINTS}

    def tile_count(self, frame: Frame) -> int:
        return 1

    def tile(self, frame: Frame, number: int, matrix: Array | None = None) -> Tile:
        sampled = frame.load(SAMPLING)
        batch = self._evaluation_batch(replace(self.whole(frame).take(sampled.rows), intact=True), matrix)
        outputs = np.zeros(1, np.int64) if self.task == "classification" else sampled.point_to_sample
        return Tile(batch, outputs, np.arange(len(outputs)), sampled.rows)

    def whole_batch(self, frame: Frame) -> Clouds:
        return self.tile(frame, 0).batch

    def whole(self, frame: Frame) -> Scene:
        scene = _fitted(super().whole(frame))
        if not self.model.principal_axes:
            return scene
        # Of evenly spread points, so that neither a file's density nor its thinning for the cache matters.
        return scene.transformed(_principal_axes(scene.xyz[frame.load(SAMPLING).rows]))

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene, settings = self.whole(self._remembered(frame)), self.config.augment
        if settings.enabled and settings.farthest:
            count = min(max(settings.farthest, self.model.points), len(scene))
            scene = scene.take(np.sort(farthest_points(scene.xyz, count, int(random.integers(len(scene))))))
        return thin(scene, self.model.points, random)

    def _remembered(self, frame: Frame) -> Frame:
        """A frame keeps what it has decoded, and to read one object is to decompress dozens."""
        if (key := (frame.id, frame.view)) not in self._kept and self._room > 0:
            self._kept[key] = frame
            self._room -= frame.load(INGEST).usable
        return self._kept.get(key, frame)

    def _placed(self, scene: Scene) -> Scene:
        if self.model.height:
            _, radius = _bounding_ball(scene.frames[0].load(INGEST).xyz)
            heights = (scene.xyz[:, 2] - scene.xyz[:, 2].min()) * radius / self.model.height_unit
            scene = _with_heights(scene, heights)
        return _fitted(scene) if self.model.refit else scene

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> PointBatch:
        return self._point_batch(scene, scene.frames[0].load(SAMPLING).pyramid if scene.intact else None)


def _with_heights(scene: Scene, heights: Array) -> Scene:
    return replace(
        scene,
        feature_names=(*scene.feature_names, HEIGHT),
        features=np.column_stack([scene.features, heights]),
    )


def _fitted(scene: Scene) -> Scene:
    centre, radius = _bounding_ball(scene.xyz)
    return replace(scene, xyz=(scene.xyz - centre) / radius)


def _principal_axes(xyz: Array) -> Array:
    """[3, 3] to multiply row vectors by. Each axis points to the side on which the points reach farther."""
    centred = xyz - xyz.mean(axis=0, dtype=np.float64)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return axes * np.where(((centred @ axes) ** 3).sum(axis=0) < 0, -1, 1)


def _bounding_ball(xyz: Array) -> tuple[Array, np.floating]:
    centre = xyz.mean(axis=0)
    return centre, np.linalg.norm(xyz - centre, axis=1).max() or np.float32(1)
