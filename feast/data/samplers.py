"""From frames to what each model reads: a random sample for training, or passes that label a whole frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feast.config.model import FeastSettings
from feast.config.pcm import PcmSettings
from feast.config.schema import Config
from feast.data.augment_points import crop, distort, disturb_features, draw_transform, thin
from feast.data.batch import Batch, Pinnable, pack
from feast.data.kerbs import draw_kerb
from feast.data.mixing import mix
from feast.data.pasting import Bank, paste_objects
from feast.data.point_batch import PointBatch, pack_points, point_sample
from feast.data.scene import Scene
from feast.data.tiles import cut_tile, tile_count
from feast.data.voxel_sample import voxel_sample
from preprocess.arrays import Array
from preprocess.geometry.correspondences import first_occurrences
from preprocess.geometry.pyramid import Pyramid, build_pyramid
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.sampling import SAMPLING
from preprocess.stages.voxelize import VOXELIZE

AnyBatch = Batch | PointBatch
_IDENTITY = np.eye(3)


@dataclass(frozen=True)
class Pass(Pinnable):
    """Rows `outputs` of the batch's logits label the frame's `points`. In classification, both are [0]."""

    batch: AnyBatch
    outputs: Array
    points: Array


class Sampler(ABC):
    pack: Callable[[Sequence[Any]], AnyBatch]

    def __init__(self, config: Config) -> None:
        self.config = config

    def draw(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank = ()
    ) -> tuple[AnyBatch, bool]:
        """A training sample, and whether its indices had to be rebuilt."""
        settings, scene, matrix = self.config.augment, self._training_scene(frame, random), _IDENTITY
        if settings.enabled:
            scene = mix(
                draw_kerb(scene, settings, random),
                lambda: draw_kerb(self._training_scene(partner(), random), settings, random),
                settings,
                random,
            )
            scene = crop(
                paste_objects(scene, objects, self.config, random), self.config.train.max_points, random
            )
            matrix = draw_transform(settings, random)
            scene = disturb_features(distort(scene.transformed(matrix), settings, random), settings, random)
        return self._batch(scene, matrix, random), not scene.intact

    @abstractmethod
    def pass_count(self, frame: Frame) -> int: ...

    @abstractmethod
    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        """It depends on the frame's content alone. `matrix` is for test-time augmentation."""

    @abstractmethod
    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene: ...

    @abstractmethod
    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> AnyBatch: ...

    def _whole(self, frame: Frame) -> Scene:
        return Scene.of(frame, self.config.source.features)

    def _evaluation_batch(self, scene: Scene, matrix: Array | None) -> AnyBatch:
        # Rebuilt, so that voxel grids and convolution taps see the turn too.
        return self._batch(
            scene if matrix is None else replace(scene.transformed(matrix), intact=False), _IDENTITY, None
        )


class VoxelSampler(Sampler):
    pack = staticmethod(pack)

    def __init__(self, config: Config, model: FeastSettings) -> None:
        super().__init__(config)
        self.model = model

    def pass_count(self, frame: Frame) -> int:
        return tile_count(frame.load(INGEST).usable, self.config.evaluate.max_points)

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        scene = self._whole(frame)
        rows, labelled = cut_tile(scene.xyz, self.config.evaluate.max_points, number, filled=False)
        return Pass(self._evaluation_batch(scene.take(rows), matrix), labelled, rows[labelled])

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene, settings = self._whole(frame), self.config.augment
        share = settings.crop_share if settings.enabled else 1
        return crop(scene, min(int(np.ceil(share * len(scene))), self.config.train.max_points), random)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Batch:
        return voxel_sample(scene, moved_by, self.config, self.model, random)


class _PointSampler(Sampler):
    pack = staticmethod(pack_points)

    def __init__(self, config: Config, model: PcmSettings) -> None:
        super().__init__(config)
        self.model, self.task = model, config.source.task

    def _point_batch(self, scene: Scene, heights: Array, pyramid: Pyramid | None) -> PointBatch:
        frame = scene.frames[0]
        return point_sample(
            frame.id,
            scene.xyz,
            np.column_stack([scene.xyz, heights, scene.features]).astype(np.float32),
            scene.classes[:1] if self.task == "classification" else scene.classes,
            frame.load(INGEST).category,
            pyramid or build_pyramid(scene.xyz, self.model.pyramid_shape(self.task)),
            self.model,
            self.task,
        )


class ScenePointSampler(_PointSampler):
    """One point stands for each voxel."""

    def pass_count(self, frame: Frame) -> int:
        return tile_count(frame.facts(VOXELIZE)["voxels"][0], self.model.points)

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        point_to_voxel = frame.load(VOXELIZE).point_to_voxel
        scene = self._whole(frame).take(first_occurrences(point_to_voxel))
        rows, labelled = cut_tile(scene.xyz, self.model.points, number)
        output_of_voxel = np.full(len(scene), -1)
        output_of_voxel[point_to_voxel[scene.rows[rows[labelled]]]] = labelled
        points = np.flatnonzero(output_of_voxel[point_to_voxel] >= 0)
        return Pass(
            self._evaluation_batch(scene.take(rows), matrix), output_of_voxel[point_to_voxel[points]], points
        )

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        point_to_voxel = frame.load(VOXELIZE).point_to_voxel
        shuffled = random.permutation(len(point_to_voxel))
        scene = self._whole(frame).take(np.sort(shuffled[first_occurrences(point_to_voxel[shuffled])]))
        return replace(crop(scene, self.model.points, random), intact=False)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> PointBatch:
        if scene.frames[0].load(INGEST).kind == "room":
            centre = (scene.xyz.min(axis=0) + scene.xyz.max(axis=0)) / 2 * np.array([1, 1, 0], np.float32)
            scene = replace(scene, xyz=scene.xyz - centre)
        # Height above the sensor, real or virtual: a crop's lowest point may be a stray return.
        return self._point_batch(scene, scene.xyz[:, 2], None)


class ObjectSampler(_PointSampler):
    """Objects are fitted to the unit ball. Only the height feature keeps their size."""

    def pass_count(self, frame: Frame) -> int:
        return 1

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        sampled = frame.load(SAMPLING)
        batch = self._evaluation_batch(replace(self._whole(frame).take(sampled.rows), intact=True), matrix)
        outputs = np.zeros(1, np.int64) if self.task == "classification" else sampled.point_to_sample
        return Pass(batch, outputs, np.arange(len(outputs)))

    def _whole(self, frame: Frame) -> Scene:
        scene = super()._whole(frame)
        centre, radius = _bounding_ball(frame)
        return replace(scene, xyz=(scene.xyz - centre) / radius)

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        return thin(self._whole(frame), self.model.points, random)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> PointBatch:
        frame = scene.frames[0]
        heights = (scene.xyz[:, 2] - scene.xyz[:, 2].min()) * _bounding_ball(frame)[1]
        return self._point_batch(scene, heights, frame.load(SAMPLING).pyramid if scene.intact else None)


def _bounding_ball(frame: Frame) -> tuple[Array, np.float32]:
    xyz = frame.load(INGEST).xyz
    centre = xyz.mean(axis=0)
    return centre, np.linalg.norm(xyz - centre, axis=1).max() or np.float32(1)


def make_sampler(config: Config) -> Sampler:
    if isinstance(config.model, FeastSettings):
        return VoxelSampler(config, config.model)
    return (ScenePointSampler if config.source.task == "scenes" else ObjectSampler)(config, config.model)
