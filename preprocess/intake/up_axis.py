"""Which way up a cloud is: its ground is a level surface with things on it and nothing below."""

from collections.abc import Mapping

import numpy as np

from preprocess.intake.coordinates import turn_up
from preprocess.intake.geometry import Axis
from preprocess.intake.options import Up
from preprocess.intake.span import Span

_SOME_GROUND = 0.2  # of the points, where no training data says how many
_SOME_HANGING = 0.04


def other_axis(axes: Mapping[str, Axis], geometry: Mapping[str, Span]) -> str | None:
    """The direction in which the cloud has the ground of the training data, if z is not that."""
    z, name = axes["z"], max(axes, key=lambda name: axes[name].footing + axes[name].hanging)
    best = axes[name]
    ground = max(best.footing, best.footing - best.standing + best.hanging)
    if "footing" in geometry:
        usual, height = geometry["footing"].median, geometry["length"].high
        lacks_ground = 2 * z.footing < min(ground, geometry["footing"].low + usual / 5)
        too_tall = best.length <= 1.3 * height and z.length > 1.5 * height
        unlike = ground > (geometry["footing"].low + usual) / 5 and (lacks_ground or too_tall)
    else:
        unlike = ground > max(_SOME_GROUND, 3 * z.footing) and best.length < z.length
    if name != "z" and unlike:
        return name if best.standing >= best.hanging else f"-{name}"
    rests_below = "standing" in geometry and geometry["standing"].median > 2 * geometry["hanging"].median
    hangs = (
        rests_below
        and z.hanging > max(3 * z.standing, _SOME_HANGING)
        and z.standing < geometry["standing"].median / 2
    )
    return "-z" if hangs else None


def in_file(direction: str, up: Up) -> str:
    """A direction of the cloud that was turned by `up`, as the file's own axis."""
    vector = turn_up(up)[:, "xyz".index(direction[-1])] * (-1 if direction[0] == "-" else 1)
    return "-" * bool(vector.sum() < 0) + "xyz"[int(np.abs(vector).argmax())]
