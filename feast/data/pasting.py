"""Objects cut from the training scans, and stood on another scan's ground at another distance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from feast.config.schema import Config
from feast.config.training import AugmentSettings
from feast.data.scene import NO_FRAME, Scene, joined
from preprocess.arrays import Float32
from preprocess.formats.columns import INTENSITY
from preprocess.geometry.views import turn_about_z
from preprocess.stages.range_images import RangeImageSettings

_MOST_SCANS = 128  # so that neither time nor memory grows with the dataset
_CUTS_PER_SCAN, _FEWEST_POINTS = 4, 15
_RADIUS, _GROUND_WITHIN, _FAR = 4.0, 3.0, 35.0  # metres
_NEAREST_SHARE = 0.8  # of its own distance; any nearer, an object would lack points
_GROUND_STEP, _CANDIDATES = 7, 64
_VARIATION = (0.85, 1.15)  # of each axis and of the intensity
_TURN_SPREAD = 0.3  # radians; the scanned side must keep facing the sensor


@dataclass(frozen=True)
class Cutout:
    points: Scene
    foot: Float32  # [3] on the ground below it


Bank = Sequence[Sequence[Cutout]]  # by kind; no kind is empty


def scans_to_cut(frame_ids: Sequence[str]) -> Sequence[str]:
    return frame_ids[:: -(-len(frame_ids) // _MOST_SCANS)]


def cut_objects(scenes: Iterable[Scene], settings: AugmentSettings) -> Bank:
    """A cutout is the points of one kind around a random one of them, so it may be part of an object."""
    bank: list[list[Cutout]] = [[] for _ in settings.paste_kinds]
    random = np.random.default_rng(0)
    for scene in scenes:
        ground = _ground(scene, settings)
        for cutouts, kind in zip(bank, settings.paste_kinds, strict=True):
            members = scene.take(scene.is_of(kind))
            if not (len(members) and len(ground)):
                continue
            for centre in random.choice(members.xyz, _CUTS_PER_SCAN):
                points = members.take(_ranges(members.xyz - centre) < _RADIUS)
                below = ground[_ranges(ground - centre).argmin()]
                if len(points) >= _FEWEST_POINTS and _ranges(below - centre) < _GROUND_WITHIN:
                    loose = replace(points, frames=(), source=np.full(len(points), NO_FRAME))
                    cutouts.append(Cutout(loose, np.append(centre[:2], below[2])))
    return [cutouts for cutouts in bank if cutouts]


def paste_objects(scene: Scene, bank: Bank, config: Config, random: np.random.Generator) -> Scene:
    """Each kind is as likely as the next, however rare it is in the scans."""
    if not (bank and len(ground := _ground(scene, config.augment))):
        return scene
    parts = [scene]
    for kind in random.integers(len(bank), size=config.augment.paste).tolist():
        cutout = bank[kind][int(random.integers(len(bank[kind])))]
        own = float(_ranges(cutout.foot))
        # Most ground points are near the sensor, so the distance is drawn first.
        wanted = random.uniform(_NEAREST_SHARE * own, max(_FAR, own))
        places = random.choice(ground, _CANDIDATES)
        place = places[np.abs(_ranges(places) - wanted).argmin()]
        parts.append(_thinned(_moved(cutout, place, random), own, _ranges(place), config.range_images))
    return joined(parts)


def _moved(cutout: Cutout, place: Float32, random: np.random.Generator) -> Scene:
    before, after = (np.arctan2(y, x) for x, y, _ in (cutout.foot, place))
    stretch = np.diag(random.uniform(*_VARIATION, 3) * [1, random.choice([-1, 1]), 1])
    matrix = turn_about_z(-before) @ stretch @ turn_about_z(after + random.normal(0, _TURN_SPREAD))
    points = replace(cutout.points, xyz=cutout.points.xyz - cutout.foot).transformed(matrix)
    features = points.features.copy()
    features[:, points.columns([INTENSITY])] *= random.uniform(*_VARIATION)
    return replace(points, xyz=points.xyz + place, features=features)


def _thinned(points: Scene, scanned_at: float, placed_at: Float32, sensor: RangeImageSettings) -> Scene:
    """About as many beams and columns as would hit it there: a band of each range cell keeps its points."""
    x, y, z = points.xyz.T
    rows = np.degrees(np.arctan2(z, np.hypot(x, y))) * sensor.height / (sensor.up - sensor.down)
    columns = np.degrees(np.arctan2(y, x)) * sensor.width / 360
    return points.take(np.maximum(rows % 1, columns % 1) * placed_at <= scanned_at)


def _ground(scene: Scene, settings: AugmentSettings) -> Float32:
    return scene.xyz[np.flatnonzero(scene.is_of(settings.ground_classes))[::_GROUND_STEP]]


def _ranges(xyz: Float32) -> Float32:
    return np.hypot(xyz[..., 0], xyz[..., 1])
