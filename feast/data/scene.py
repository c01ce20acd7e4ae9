"""Points taken from one or more frames. Each remembers its own frame and row, and so its own pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from feast.config.schema import Config
from feast.vision.sights import Sights, joined_sights
from feast.vision.stage import IMAGE_FEATURES
from preprocess.arrays import Array, Bool, Float32, Int64
from preprocess.capture import NORMAL
from preprocess.formats.columns import INTENSITY
from preprocess.geometry.views import transformed
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.patches import HEIGHTS

NO_FRAME = -1  # the source of a made-up point, which has no pixel and no range cell
PER_POINT = ("source", "rows", "xyz", "features", "classes")


@dataclass(frozen=True)
class Scene:
    frames: tuple[Frame, ...]
    feature_names: tuple[str, ...]
    source: Int64  # [N] place in `frames`, or NO_FRAME
    rows: Int64  # [N] row in that frame's cloud
    xyz: Float32  # [N, 3]
    features: Float32  # [N, F]
    classes: Array  # [N]
    intact: bool  # one whole frame, at most turned, mirrored and evenly scaled: its cached indices hold
    sights: Sights | None = None  # they stay with a point even where it leaves its frame

    @classmethod
    def of(cls, frame: Frame, config: Config) -> "Scene":
        cloud = frame.load(INGEST)
        rows = np.arange(len(cloud.xyz))
        scene = made_scene(frame, config, rows, cloud.xyz, cloud.features, cloud.classes[: len(rows)])
        return replace(
            scene, intact=True, sights=frame.load(IMAGE_FEATURES) if config.image_features.role else None
        )

    def __len__(self) -> int:
        return len(self.xyz)

    def take(self, points: Array) -> "Scene":
        """`points` are ascending rows, or a mask."""
        points = np.flatnonzero(points) if points.dtype == bool else points
        if len(points) == len(self):
            return self
        arrays = {name: getattr(self, name).take(points, axis=0) for name in PER_POINT}
        return replace(self, intact=False, sights=self.sights and self.sights.take(points), **arrays)

    def is_of(self, classes: Sequence[int]) -> Bool:
        found = np.zeros(len(self), bool)
        for one in classes:  # for so few, faster than np.isin
            found |= self.classes == one
        return found

    def columns(self, names: Sequence[str]) -> list[int]:
        """Where these features are; nothing if the dataset lacks them."""
        return [self.feature_names.index(name) for name in names if name in self.feature_names]

    def transformed(self, matrix: Array) -> "Scene":
        """Multiply the points by a matrix, and keep their normals and heights true."""
        features = self.features
        if normal := self.columns(NORMAL):
            normals = transformed(features[:, normal], np.linalg.inv(matrix).T)
            features = features.copy()
            features[:, normal] = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
        if heights := self.columns(HEIGHTS):
            features = features.copy()
            features[:, heights] *= matrix[2, 2]
        gram = matrix @ matrix.T
        similar = np.allclose(gram, gram[0, 0] * np.eye(3), atol=1e-6 * gram[0, 0])
        return replace(
            self, xyz=transformed(self.xyz, matrix), features=features, intact=self.intact and similar
        )


def made_scene(
    frame: Frame, config: Config, rows: Array, xyz: Float32, features: Float32, classes: Array
) -> Scene:
    """Of some of a frame's points. The features of the user's stages are added."""
    names, rows = config.features, rows.astype(np.int64, copy=False)
    own = [
        frame.entry(one.stage).read(name)[rows] for one in config.own_stages for name in one.stage.features
    ]
    features = np.column_stack([features, *own]).astype(np.float32) if own else features
    if config.inputs.relative_intensity and INTENSITY in names:
        column, features = names.index(INTENSITY), features.copy()
        features[:, column] /= np.abs(features[:, column]).mean() or 1
    return Scene((frame,), names, np.zeros_like(rows), rows, xyz, features, classes, intact=False)


def joined(scenes: Sequence[Scene]) -> Scene:
    scenes = [scene for scene in scenes if len(scene)]
    frames = tuple(dict.fromkeys(frame for scene in scenes for frame in scene.frames))
    scenes = [
        replace(scene, source=np.array([*map(frames.index, scene.frames), NO_FRAME])[scene.source])
        for scene in scenes
    ]
    arrays = {name: np.concatenate([getattr(scene, name) for scene in scenes]) for name in PER_POINT}
    sights = None
    if any(scene.sights for scene in scenes):
        sights = joined_sights([scene.sights or Sights.none(len(scene)) for scene in scenes])
    return Scene(frames, scenes[0].feature_names, intact=False, sights=sights, **arrays)
