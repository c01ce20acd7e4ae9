"""From frames to what each model reads: a random sample for training, or passes that label a whole frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feast.config.model import FeastSettings
from feast.config.pcm import HEIGHT, PcmSettings
from feast.config.schema import Config
from feast.data.augment_points import crop, distort, disturb_features, draw_transform, thin
from feast.data.batch import Batch, Pinnable, pack
from feast.data.kerbs import draw_kerb
from feast.data.memory import LABELLING_SHARE, points_within
from feast.data.mixing import mix
from feast.data.pasting import Bank, paste_objects
from feast.data.point_batch import PointBatch, pack_points, point_sample
from feast.data.scene import Scene
from feast.data.tiles import cut_tile, tile_count
from feast.data.voxel_crops import crop_voxels, thin_voxels
from feast.data.voxel_sample import voxel_sample
from preprocess.arrays import Array
from preprocess.geometry.correspondences import first_occurrences
from preprocess.geometry.farthest import farthest_points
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
        if self.config.augment.enabled:
            scene, matrix = self._augmented(frame, partner, random, objects)
            scene = disturb_features(scene, self.config.augment, random)
        else:
            scene, matrix = self._placed(self._training_scene(frame, random)), _IDENTITY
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

    def whole(self, frame: Frame) -> Scene:
        return Scene.of(frame, self.config.source.features, self.config.relative_intensity)

    def _augmented(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank
    ) -> tuple[Scene, Array]:
        """The sample's points, and the matrix that moved them."""
        settings = self.config.augment

        def prepared(frame: Frame) -> Scene:
            return draw_kerb(self._training_scene(frame, random), settings, random)

        scene = mix(prepared(frame), lambda: prepared(partner()), settings, random)
        scene = paste_objects(scene, objects, self.config, random)
        scene = crop(scene, self._most_points(scene), random)
        matrix = draw_transform(settings, random)
        return distort(self._placed(scene.transformed(matrix)), settings, random), matrix

    def _most_points(self, scene: Scene) -> int:
        return self.config.train.max_points

    def _placed(self, scene: Scene) -> Scene:
        """What follows any turn and scaling, in training and evaluation alike."""
        return scene

    def _evaluation_batch(self, scene: Scene, matrix: Array | None) -> AnyBatch:
        if matrix is not None:  # rebuilt, so that voxel grids and convolution taps see the turn too
            scene = replace(scene.transformed(matrix), intact=False)
        return self._batch(self._placed(scene), _IDENTITY, None)


class VoxelSampler(Sampler):
    pack = staticmethod(pack)

    def __init__(self, config: Config, model: FeastSettings) -> None:
        super().__init__(config)
        self.model = model
        self._fitting: dict[tuple[str, int, float], int] = {}  # a large frame is asked for again and again

    def pass_count(self, frame: Frame) -> int:
        return tile_count(frame.load(INGEST).usable, self._tile_points(frame))

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        scene = self.whole(frame)
        rows, labelled = cut_tile(scene.xyz, self._tile_points(frame), number, filled=False)
        return Pass(self._evaluation_batch(scene.take(rows), matrix), labelled, rows[labelled])

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene, settings = self.whole(frame), self.config.augment
        share = settings.crop_share if settings.enabled else 1
        return crop(scene, min(int(np.ceil(share * len(scene))), self._most_points(scene)), random)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Batch:
        return voxel_sample(scene, moved_by, self.config, self.model, random)

    def _most_points(self, scene: Scene) -> int:
        return min(self._within_memory(frame, self.config.train.max_points, 1) for frame in scene.frames)

    def _tile_points(self, frame: Frame) -> int:
        return self._within_memory(frame, self.config.evaluate.max_points, LABELLING_SHARE)

    def _within_memory(self, frame: Frame, points: int, cost_share: float) -> int:
        if (gigabytes := self.config.train.max_gigabytes) is None:
            return points
        if (asked := (frame.id, frame.view, cost_share)) not in self._fitting:
            self._fitting[asked] = points_within(gigabytes / cost_share, frame.load(VOXELIZE), self.model)
        return min(points, self._fitting[asked])


class VoxelCropSampler(VoxelSampler):
    """Pointcept's order. Jitter and turns change the number of voxels, so they come before the crop."""

    def __init__(self, config: Config, model: FeastSettings, most_voxels: int) -> None:
        super().__init__(config, model)
        self.most_voxels, self.edge = most_voxels, config.voxelize.size

    def _augmented(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank
    ) -> tuple[Scene, Array]:
        settings = self.config.augment

        def prepared(frame: Frame) -> Scene:
            scene = draw_kerb(self.whole(frame), settings, random)
            scene = distort(scene.transformed(draw_transform(settings, random)), settings, random)
            return crop_voxels(scene, self.edge, settings.crop_share, self.most_voxels, random)

        scene = mix(prepared(frame), lambda: prepared(partner()), settings, random, turned=True)
        scene = replace(paste_objects(scene, objects, self.config, random), intact=False)
        return thin_voxels(scene, self.edge, self._most_points(scene), random), _IDENTITY

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene = crop_voxels(self.whole(frame), self.edge, 1, self.most_voxels, random)
        return thin_voxels(scene, self.edge, self._most_points(scene), random)


class _PointSampler(Sampler):
    pack = staticmethod(pack_points)

    def __init__(self, config: Config, model: PcmSettings) -> None:
        super().__init__(config)
        self.model, self.task = model, config.source.task
        self.inputs = model.inputs(config.source.features)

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


class ScenePointSampler(_PointSampler):
    """One point stands for each voxel."""

    def pass_count(self, frame: Frame) -> int:
        return tile_count(frame.facts(VOXELIZE)["voxels"][0], self.model.points)

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        point_to_voxel = frame.load(VOXELIZE).point_to_voxel
        scene = self.whole(frame).take(first_occurrences(point_to_voxel))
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

    def pass_count(self, frame: Frame) -> int:
        return 1

    def make_pass(self, frame: Frame, number: int, matrix: Array | None = None) -> Pass:
        sampled = frame.load(SAMPLING)
        batch = self._evaluation_batch(replace(self.whole(frame).take(sampled.rows), intact=True), matrix)
        outputs = np.zeros(1, np.int64) if self.task == "classification" else sampled.point_to_sample
        return Pass(batch, outputs, np.arange(len(outputs)))

    def whole(self, frame: Frame) -> Scene:
        return _fitted(super().whole(frame))

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene, settings = self.whole(frame), self.config.augment
        if settings.enabled and settings.farthest:
            count = min(max(settings.farthest, self.model.points), len(scene))
            scene = scene.take(np.sort(farthest_points(scene.xyz, count, int(random.integers(len(scene))))))
        return thin(scene, self.model.points, random)

    def _placed(self, scene: Scene) -> Scene:
        _, radius = _bounding_ball(scene.frames[0].load(INGEST).xyz)
        scene = _with_heights(scene, (scene.xyz[:, 2] - scene.xyz[:, 2].min()) * radius)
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


def _bounding_ball(xyz: Array) -> tuple[Array, np.float32]:
    centre = xyz.mean(axis=0)
    return centre, np.linalg.norm(xyz - centre, axis=1).max() or np.float32(1)


def make_sampler(config: Config) -> Sampler:
    if isinstance(config.model, FeastSettings):
        if most_voxels := config.train.max_voxels:
            return VoxelCropSampler(config, config.model, most_voxels)
        return VoxelSampler(config, config.model)
    return (ScenePointSampler if config.source.task == "scenes" else ObjectSampler)(config, config.model)
