"""Voxel levels. Only the finest is stored; the others follow from it faster than they could be read."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from preprocess.arrays import Float32
from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.geometry.views import transformed, view_matrix
from preprocess.geometry.voxels import Voxels, build_levels, voxelize
from preprocess.settings import Settings
from preprocess.stages.base import Frame, Stage
from preprocess.stages.ingest import INGEST


class VoxelizeSettings(Settings):
    size: PositiveFloat = 0.05
    """Edge of the finest voxels, in metres."""
    levels: Annotated[int, Field(ge=1, le=8)] = 5
    """Levels of the U-Net. The edge doubles with each."""


def viewed_xyz(frame: Frame) -> Float32:
    xyz = frame.load(INGEST).xyz
    return transformed(xyz, view_matrix(frame.view)) if frame.view else xyz


def _compute(frame: Frame, settings: VoxelizeSettings) -> NewEntry:
    voxels = voxelize(viewed_xyz(frame), settings.size, settings.levels)
    arrays = {"point_to_voxel": voxels.point_to_voxel, "cells": voxels.levels[0].cells}
    return NewEntry(arrays, {"voxels": voxels.sizes.tolist()})


def _decode(entry: Entry, frame: Frame) -> Voxels:
    levels = len(entry.facts["voxels"])
    return build_levels(viewed_xyz(frame), entry.read("point_to_voxel"), entry.read("cells"), levels)


VOXELIZE = Stage(
    name="voxelize",
    version=1,
    reads=(INGEST,),
    arrays={
        "point_to_voxel": ArraySpec(("point",), "each point's row among its frame's cells"),
        "cells": ArraySpec(("voxel", "axis"), "floor(xyz / size) in Z-order; level n is unique(cells >> n)"),
    },
    settings=VoxelizeSettings,
    compute=_compute,
    decode=_decode,
    per_view=True,
)
