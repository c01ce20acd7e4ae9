"""The blocks and passes in which a run reads a cloud."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from feast.config.training import AugmentSettings
from feast.evaluation.blocks import blocks, widest_block
from feast.evaluation.predictor import AS_IT_IS, Matrices
from preprocess.arrays import Array, Bool, Int32
from preprocess.capture import Capture
from preprocess.intake.cloud import MetricCloud
from preprocess.intake.conversion import Conversion, with_own_sensor
from preprocess.intake.fingerprint import Fingerprint, Profile

_SENSOR_REACH = 200  # metres; a block that lies farther from the sensor was not scanned from there
_SWEEP_WIDTH = 70.0  # metres, at the least
_ALONE = 1000  # voxels between points, which is beyond any convolution's reach
_SCALES = (0.97, 1.03)


class Block(NamedTuple):
    rows: Int32  # in the file, of each of the capture's points
    own: Bool  # the points that it labels; the others' rows mean nothing
    capture: Capture
    matrices: Matrices = AS_IT_IS


def drawn_together(cloud: MetricCloud, profile: Profile, voxel: float) -> MetricCloud:
    """Forced through, points kilometres apart would take a pass each. Nearer, they are as alone."""
    if not profile.sizes or profile.sizes.spacing <= _ALONE * voxel:
        return cloud
    return replace(cloud, xyz=(cloud.xyz - profile.middle) * (_ALONE * voxel / profile.sizes.spacing))


def placed_blocks(
    cloud: MetricCloud, profile: Profile, conversion: Conversion, trained: Fingerprint, voxel: float
) -> Iterator[tuple[Int32, Bool, Conversion]]:
    """A model of single scans reads a wider map piece by piece, each from a sensor of its own."""
    if conversion.kind == "object":
        yield cloud.rows, np.ones(len(cloud.rows), bool), conversion
        return
    widths = trained.geometry.get("width")
    width = max(widths.high if widths else 0, _SWEEP_WIDTH)
    is_map = bool(widths or conversion.estimated) and profile.is_wider_than_a_sweep(width)
    for rows, own in blocks(cloud.xyz, cloud.rows, widest_block(voxel), width if is_map else np.inf):
        if conversion.kind == "scan" and (is_map or _is_apart(cloud.xyz[rows], conversion)):
            yield rows, own, with_own_sensor(conversion, cloud, rows, trained)
        else:
            yield rows, own, conversion


def passes(conversion: Conversion, trained: Fingerprint, augment: AugmentSettings) -> Matrices:
    """An estimated sensor shifts the voxel grid, which costs or gains a point or two of accuracy.

    Three slightly different scales even that out. A run whose own scans were all shifted was evaluated
    without them, and labels alike.
    """
    shifted = conversion.estimated and any(conversion.sensor[:2])
    learnt = augment.enabled and augment.scale[0] <= min(_SCALES) and max(_SCALES) <= augment.scale[1]
    if shifted and learnt and "sensor_height" in trained.geometry:
        return [None, *(scale * np.eye(3) for scale in _SCALES)]
    return AS_IT_IS


def _is_apart(xyz: Array, conversion: Conversion) -> bool:
    gaps = (np.abs(values - at).min() for values, at in zip(xyz.T, conversion.sensor, strict=True))
    return not xyz.any() or max(gaps) > _SENSOR_REACH
