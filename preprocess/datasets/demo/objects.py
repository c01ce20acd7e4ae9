"""The things in a street, each of a random size and standing on the origin."""

import numpy as np

from preprocess.datasets.demo.materials import Label
from preprocess.datasets.demo.shapes import Mesh, box, cylinder, ellipsoid

Parts = list[tuple[Label, Mesh]]


def car(rng: np.random.Generator) -> Parts:
    length, width, body_height = rng.uniform((3.8, 1.65, 0.6), (4.7, 1.9, 0.8))
    clearance = 0.25
    body = box((length, width, body_height), taper=0.96).placed(0, 0, clearance)
    cabin = box((0.6 * length, 0.94 * width, rng.uniform(0.45, 0.65)), taper=0.75)
    wheel = box((0.55, 0.22, clearance))
    wheels = [wheel.placed(x * length, y * width, 0) for x in (-0.3, 0.3) for y in (-0.42, 0.42)]
    meshes = [body, cabin.placed(-0.08 * length, 0, clearance + body_height), *wheels]
    return [(Label.CAR, mesh) for mesh in meshes]


def person(rng: np.random.Generator) -> Parts:
    height, stride = rng.uniform((1.6, 0), (1.95, 0.15))
    legs = [cylinder(0.11, 0.47 * height).placed(side * stride, side * 0.13, 0) for side in (-1, 1)]
    torso = box((0.36, 0.6, 0.39 * height), taper=0.9).placed(0, 0, 0.47 * height)
    head = ellipsoid((0.12, 0.12, 0.075 * height), 0, rng).placed(0, 0, 0.93 * height)
    heading = rng.uniform(0, np.pi)
    return [(Label.PERSON, mesh.placed(0, 0, 0, heading)) for mesh in (*legs, torso, head)]


def tree(rng: np.random.Generator) -> Parts:
    radius, height, crown_radius, crown_half_height = rng.uniform(
        (0.22, 2.2, 1.3, 1.0), (0.38, 3.0, 2.1, 1.8)
    )
    crown = ellipsoid((crown_radius, crown_radius, crown_half_height), 0.18, rng)
    return [
        (Label.TRUNK, cylinder(radius, height + crown_half_height / 2)),
        (Label.VEGETATION, crown.placed(0, 0, height + 0.8 * crown_half_height)),
    ]


def bush(rng: np.random.Generator) -> Parts:
    x, y, z = rng.uniform((0.8, 0.6, 0.6), (1.5, 1.0, 1.0))
    return [(Label.VEGETATION, ellipsoid((x, y, z), 0.2, rng).placed(0, 0, 0.6 * z))]


def pole(rng: np.random.Generator) -> Parts:
    return [(Label.POLE, cylinder(rng.uniform(0.1, 0.16), rng.uniform(4, 7)))]


def fence(length: float, rng: np.random.Generator) -> Parts:
    return [(Label.FENCE, box((length, 0.08, rng.uniform(1.0, 1.7))))]
