"""An airborne survey with a roof that is wider than a network's view, and `folder-auto` on it."""

import numpy as np

from feast.config.presets import merged
from tests.intake.clouds import BUILDING, GROUND, UTM, VEGETATION, write_las

SIDE, ROOF_HEIGHT = 120, 7
CLASSES = {GROUND: "ground", VEGETATION: "vegetation", BUILDING: "building"}
_TURN = np.array([[0.995, -0.1], [0.1, 0.995]])  # so that the walls meet the grid at every phase


def town(seed, count=40_000):
    """x, y, z, intensity and label. The ground is level, and the roof of 70 m lies around (55, 55)."""
    random = np.random.default_rng(seed)
    xy, labels = random.uniform(0, SIDE, (count, 2)), np.full(count, GROUND)
    labels[(np.sin(xy / 3).prod(axis=1) > 0.6) & (random.random(count) < 0.7)] = VEGETATION
    labels[np.abs((xy - 55) @ _TURN).max(axis=1) < 35] = BUILDING
    z = np.select([labels == BUILDING, labels == VEGETATION], [ROOF_HEIGHT, random.uniform(2, 12, count)], 0)
    xyz = np.column_stack([xy, z + random.normal(0, 0.02, count)]).round(2) + UTM
    return np.column_stack([xyz, random.integers(100, 2000, count), labels])


def write_tile(path, table, **dimensions):
    returns = np.where(table[:, 4] == VEGETATION, 2, 1).astype("u1")
    return write_las(
        path, table, return_number=np.ones_like(returns), number_of_returns=returns, **dimensions
    )


def auto_settings(folder, **overrides):
    """For data in folder/raw."""
    base = {
        "preset": "folder-auto",
        "dataset": {"root": str(folder / "raw"), "classes": CLASSES},
        "cache": {"root": str(folder / "cache")},
        "results": {"root": str(folder / "results")},
        "ops": {"device": "cpu"},
    }
    return merged(base, overrides)
