"""From frames to batches: a random sample for training, or tiles that label a whole frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from feast.config.schema import Config
from feast.data.batch import Batch, Clouds, Pinnable
from feast.data.kerbs import random_kerb
from feast.data.mixing import mix
from feast.data.pasting import Bank, paste_objects
from feast.data.scene import Scene
from feast.data.tiles import cut_tile, points_within, tile_count
from feast.data.transforms import apply_transforms, crop, disturb_features, random_matrix, transforms_of
from feast.data.voxel_crops import crop_voxels, thin_voxels
from feast.data.voxel_sample import voxel_sample
from preprocess.arrays import Array
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.voxelize import VOXELIZE

_LABELLING_SHARE = 0.25  # of training's memory, without gradients
_IDENTITY = np.eye(3)


@dataclass(frozen=True)
class Tile(Pinnable):
    """Rows `outputs` of the batch's logits label the frame's `points`. In classification, both are [0]."""

    batch: Clouds
    outputs: Array
    points: Array
    rows: Array | None = None  # in part segmentation, the frame's point behind each row of the logits


class Sampler(ABC):
    """A subclass says which of a frame's points a model reads, and in what form."""

    def __init__(self, config: Config) -> None:
        self.config, self._transforms = config, transforms_of(config.augment)

    def sample(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank = ()
    ) -> tuple[Clouds, bool]:
        """A training sample, and whether its indices had to be rebuilt."""
        if self.config.augment.enabled:
            scene, matrix = self._augmented(frame, partner, random, objects)
            scene = disturb_features(scene, self.config.augment, random)
        else:
            scene, matrix = self._placed(self._training_scene(frame, random)), _IDENTITY
        return self._batch(scene, matrix, random), not scene.intact

    @abstractmethod
    def tile_count(self, frame: Frame) -> int: ...

    @abstractmethod
    def tile(self, frame: Frame, number: int, matrix: Array | None = None) -> Tile:
        """It depends on the frame's content alone. `matrix` is for test-time augmentation."""

    @abstractmethod
    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene: ...

    @abstractmethod
    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Clouds: ...

    def whole(self, frame: Frame) -> Scene:
        """In pretraining, only what the cameras see: the rest would cost time and teach nothing."""
        scene = Scene.of(frame, self.config)
        if self.config.pretrains and scene.sights and scene.sights.seen.any():
            return scene.take(scene.sights.seen)
        return scene

    def whole_batch(self, frame: Frame) -> Clouds:
        return self._evaluation_batch(self.whole(frame), None)

    def _augmented(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank
    ) -> tuple[Scene, Array]:
        """The sample's points, and the matrix that moved them."""
        settings = self.config.augment

        def prepared(frame: Frame) -> Scene:
            return random_kerb(self._training_scene(frame, random), settings, random)

        scene = mix(prepared(frame), lambda: prepared(partner()), settings, random)
        scene = paste_objects(scene, objects, self.config, random)
        scene = crop(scene, self._most_points(scene), random)
        matrix = random_matrix(settings, random)
        return apply_transforms(self._placed(scene.transformed(matrix)), self._transforms, random), matrix

    def _most_points(self, scene: Scene) -> int:
        return self.config.train.max_points

    def _placed(self, scene: Scene) -> Scene:
        """What follows any turn and scaling, in training and evaluation alike."""
        return scene

    def _evaluation_batch(self, scene: Scene, matrix: Array | None) -> Clouds:
        if matrix is not None:  # rebuilt, so that voxel grids and convolution taps see the turn too
            scene = replace(scene.transformed(matrix), intact=False)
        return self._batch(self._placed(scene), _IDENTITY, None)


class VoxelSampler(Sampler):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._fitting: dict[tuple[str, int, float], int] = {}  # a large frame is asked for again and again

    def tile_count(self, frame: Frame) -> int:
        return tile_count(frame.load(INGEST).usable, self._tile_points(frame))

    def tile(self, frame: Frame, number: int, matrix: Array | None = None) -> Tile:
        scene = self.whole(frame)
        rows, labelled = cut_tile(scene.xyz, self._tile_points(frame), number, filled=False)
        return Tile(self._evaluation_batch(scene.take(rows), matrix), labelled, rows[labelled])

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene, settings = self.whole(frame), self.config.augment
        share = settings.crop_share if settings.enabled else 1
        return crop(scene, min(int(np.ceil(share * len(scene))), self._most_points(scene)), random)

    def _batch(self, scene: Scene, moved_by: Array, random: np.random.Generator | None) -> Batch:
        return voxel_sample(scene, moved_by, self.config, random)

    def _most_points(self, scene: Scene) -> int:
        return min(self._within_memory(frame, self.config.train.max_points, 1) for frame in scene.frames)

    def _tile_points(self, frame: Frame) -> int:
        return self._within_memory(frame, self.config.evaluate.max_points, _LABELLING_SHARE)

    def _within_memory(self, frame: Frame, points: int, cost_share: float) -> int:
        if (gigabytes := self.config.train.max_gigabytes) is None:
            return points
        if (asked := (frame.id, frame.view, cost_share)) not in self._fitting:
            costs = self.config.model.activation_bytes(self.config.voxelize.levels)
            self._fitting[asked] = points_within(gigabytes / cost_share, frame.load(VOXELIZE), *costs)
        return min(points, self._fitting[asked])


class VoxelCropSampler(VoxelSampler):
    """Pointcept's order. Jitter and turns change the number of voxels, so they come before the crop."""

    def __init__(self, config: Config, most_voxels: int) -> None:
        super().__init__(config)
        self.most_voxels, self.edge = most_voxels, config.voxelize.size

    def _augmented(
        self, frame: Frame, partner: Callable[[], Frame], random: np.random.Generator, objects: Bank
    ) -> tuple[Scene, Array]:
        settings = self.config.augment

        def prepared(frame: Frame) -> Scene:
            scene = random_kerb(self.whole(frame), settings, random)
            scene = apply_transforms(
                scene.transformed(random_matrix(settings, random)), self._transforms, random
            )
            return crop_voxels(scene, self.edge, settings.crop_share, self.most_voxels, random)

        scene = mix(prepared(frame), lambda: prepared(partner()), settings, random, turned=True)
        scene = replace(paste_objects(scene, objects, self.config, random), intact=False)
        return thin_voxels(scene, self.edge, self._most_points(scene), random), _IDENTITY

    def _training_scene(self, frame: Frame, random: np.random.Generator) -> Scene:
        scene = crop_voxels(self.whole(frame), self.edge, 1, self.most_voxels, random)
        return thin_voxels(scene, self.edge, self._most_points(scene), random)


def voxel_sampler(config: Config) -> Sampler:
    most_voxels = config.train.max_voxels
    return VoxelCropSampler(config, most_voxels) if most_voxels else VoxelSampler(config)
