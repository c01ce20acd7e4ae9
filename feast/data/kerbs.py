"""A made-up kerb. Without it, a network that has seen few streets takes any wide, smooth ground for road."""

from dataclasses import replace

import numpy as np

from feast.config.training import AugmentSettings
from feast.data.scene import NO_FRAME, Scene
from preprocess.formats.columns import INTENSITY

_DISTANCES, _HEIGHTS = (1.2, 6.0), (0.06, 0.16)  # metres
_BRIGHTER = 0.3  # at most; paving returns more light than asphalt
_HEADING_SPREAD = 0.1  # radians


def random_kerb(scene: Scene, settings: AugmentSettings, random: np.random.Generator) -> Scene:
    """Half of the kerbs run along x, as a road does under a car; the others run anywhere."""
    if not settings.kerb or random.random() >= settings.kerb:
        return scene
    sideways = random.choice([-1, 1]) * np.pi / 2 + random.normal(0, _HEADING_SPREAD)
    heading = sideways if random.random() < 0.5 else random.uniform(-np.pi, np.pi)
    distance, height = random.uniform(*_DISTANCES), random.uniform(*_HEIGHTS)
    return raise_kerb(scene, settings, heading, distance, height, gain=1 + random.uniform(0, _BRIGHTER))


def raise_kerb(
    scene: Scene, settings: AugmentSettings, heading: float, distance: float, height: float, gain: float
) -> Scene:
    """Raise all that lies more than `distance` towards `heading`, as the sensor would then see it."""
    along = scene.xyz[:, :2] @ np.array([np.cos(heading), np.sin(heading)], np.float32)
    beyond, xyz = along > distance, scene.xyz.copy()
    ground = np.flatnonzero(beyond & scene.is_of(settings.ground_classes) & (xyz[:, 2] < -2 * height))
    # A ray to the ground now ends early: on the raised surface, or on the kerb's face if it meets that.
    reach = np.maximum(1 + height / xyz[ground, 2], distance / along[ground])
    xyz[:, 2] += np.float32(height) * beyond
    xyz[ground] = scene.xyz[ground] * reach[:, None]
    classes, features, source = scene.classes.copy(), scene.features.copy(), scene.source.copy()
    sights = scene.sights
    for before, after in settings.kerb_classes:
        paved = np.flatnonzero(beyond & (scene.classes == before))
        classes[paved], source[paved] = after, NO_FRAME  # its pixels still show the old class
        sights = sights and sights.without(paved)
        features[paved[:, None], scene.columns([INTENSITY])] *= gain
    return replace(
        scene, xyz=xyz, classes=classes, features=features, source=source, sights=sights, intact=False
    )
