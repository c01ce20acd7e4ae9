"""A random straight street along x: road, verges of parking and terrain, then fences and buildings."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np

from preprocess.datasets.demo import objects
from preprocess.datasets.demo.materials import MATERIALS, Label, Material
from preprocess.datasets.demo.shapes import Mesh, box

HALF_LENGTH = 75.0
_KERB_HEIGHT = 0.12
_PATCH_DEPTH = 50.0
_COUNTED = (Label.CAR, Label.PERSON)  # SemanticKITTI numbers only the things that can move


@dataclass(frozen=True)
class Solid:
    mesh: Mesh
    label: Label
    instance: int
    material: Material


def build_street(rng: np.random.Generator) -> list[Solid]:
    """Leaves the middle of the road, |y| < 1.3 m, free to drive on."""
    kerb = rng.uniform(3.4, 4.2)
    road = box((2 * HALF_LENGTH, 2 * kerb, 1)).placed(0, 0, -1)
    things: list[objects.Parts] = [[(Label.ROAD, road)]]
    for heading in (0, np.pi):
        things += [_placed(parts, 0, 0, 0, heading) for parts in _left_side(kerb, rng)]
    solids = []
    for number, parts in enumerate(things):
        materials = {label: MATERIALS[label].varied(rng) for label in sorted({label for label, _ in parts})}
        solids += [
            Solid(mesh, label, number if label in _COUNTED else 0, materials[label]) for label, mesh in parts
        ]
    return solids


def _left_side(kerb: float, rng: np.random.Generator) -> Iterator[objects.Parts]:
    fence_line = kerb + rng.uniform(6, 9)
    yield from _patches(kerb, rng)
    for x, _ in _stretches(10, rng.uniform(22, 34), rng):
        yield _placed(objects.car(rng), x, kerb - 1, 0, rng.normal(0, 0.04) + np.pi * rng.integers(2))
    # Taking turns keeps every kind near every viewpoint; nothing here looks at the patch below it.
    kinds = [objects.person, objects.tree, objects.pole, objects.person, objects.tree, objects.pole]
    turns = cycle([kinds[index] for index in rng.permutation(len(kinds))])
    for x, _ in _stretches(2, 4.5, rng):
        yield _placed(next(turns)(rng), x, kerb + rng.uniform(0.5, 3.5), _KERB_HEIGHT)
    for x, length in _stretches(5, 10, rng):
        if rng.random() < 0.55:
            yield _placed(objects.fence(length - 1, rng), x, fence_line, _KERB_HEIGHT)
        elif rng.random() < 0.8:
            yield _placed(objects.bush(rng), x, fence_line - rng.uniform(0, 1), _KERB_HEIGHT)
    for x, length in _stretches(9, 20, rng):
        gap, setback, depth, height = rng.uniform((0, 1.5, 7, 4), (4, 5, 12, 12))
        house = box((length - gap, depth, height)).placed(x, fence_line + setback + depth / 2, 0)
        yield [(Label.BUILDING, house)]


def _patches(kerb: float, rng: np.random.Generator) -> Iterator[objects.Parts]:
    """Each two in a row are one parking and one terrain, in random order, so that both are always near."""
    pair: list[int] = []
    for x, length in _stretches(4, 9, rng):
        pair = pair or list(rng.permutation([Label.PARKING, Label.TERRAIN]))
        slab = box((length, _PATCH_DEPTH, _KERB_HEIGHT)).placed(x, kerb + _PATCH_DEPTH / 2, 0)
        yield [(Label(pair.pop()), slab)]


def _stretches(shortest: float, longest: float, rng: np.random.Generator) -> list[tuple[float, float]]:
    """Cuts the street into pieces of random length: (centre, length) of each."""
    cuts = [-HALF_LENGTH]
    while cuts[-1] < HALF_LENGTH:
        cuts.append(cuts[-1] + rng.uniform(shortest, longest))
    return [((start + end) / 2, end - start) for start, end in pairwise(cuts)]


def _placed(parts: objects.Parts, x: float, y: float, z: float, heading: float = 0.0) -> objects.Parts:
    return [(label, mesh.placed(x, y, z, heading)) for label, mesh in parts]
