"""Boxes along the axes, each [2, 3]: the lowest and the highest coordinates."""

import numpy as np

from preprocess.arrays import Array, Bool, Float64


def box_of(xyz: Array) -> Float64:
    return np.array([[values.min(), values.max()] for values in xyz.T], np.float64).T


def gaps(boxes: Float64, box: Float64) -> Float64:
    """[..., 3] along each axis, from `boxes` [..., 2, 3] to one box. An overlap is negative."""
    return np.maximum(boxes[..., 0, :], box[0]) - np.minimum(boxes[..., 1, :], box[1])


def within(points: Array, box: Float64, reach: float) -> Bool:
    """Of points [N, 3], or [N, 2] as seen from above."""
    inside = np.ones(len(points), bool)
    for values, low, high in zip(points.T, box[0] - reach, box[1] + reach, strict=False):
        inside &= (low <= values) & (values <= high)
    return inside
