"""Headerless float32 scans: KITTI's x y z intensity, and nuScenes' x y z intensity ring."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import INTENSITY, NAME_THEM, XYZ
from preprocess.formats.coordinates import split_table
from preprocess.formats.layout import KITTI_LABELS, NUSCENES_LABELS, cloud_stem
from preprocess.formats.point_file import Added, PointFile, are_ids, check_count, damaged
from preprocess.formats.unnamed import given_names

_KITTI, _NUSCENES = 4, 5
_NAMES = (*XYZ, INTENSITY, "ring")
_SAMPLE, _LEAST_SAMPLE = 2**18, 200  # values
_CLEARLY = 0.8


def read_bin(path: Path, columns: Sequence[str] | None) -> PointFile:
    if path.stat().st_size % 4:
        raise damaged(path, "KITTI or nuScenes .bin")
    values = np.asarray(np.memmap(path, "<f4", "r"))
    names = _checked(columns, values, path) if columns else _NAMES[: _width(values, path)]
    table = values.reshape(-1, len(names))
    check_count(len(table), path)
    xyz, fields, stated = split_table(table, names, path)
    ending, stored = (NUSCENES_LABELS, "u1") if tuple(fields) == _NAMES[3:] else (KITTI_LABELS, "<u4")

    def save(labels: Array, _: Added, draft: Path) -> None:
        if labels.max() > np.iinfo(stored).max:
            raise InputError(f"nuScenes label files hold ids up to 255. Convert {path} to another format.")
        labels.astype(stored).tofile(draft)

    return PointFile(path, xyz, fields, cloud_stem(path.name) + ending, save, stated)


def _checked(columns: Sequence[str], values: Array, path: Path) -> Sequence[str]:
    if len(values) % len(columns) or not _repeats_every(len(columns), values[:_SAMPLE]):
        raise InputError(
            f"{path} is truncated, or is not {len(columns)} float32 columns, `{' '.join(columns)}`. "
            + NAME_THEM
        )
    return given_names(columns, len(columns), path)


def _width(values: Array, path: Path) -> int:
    """The size alone cannot tell: one nuScenes file in four is also a whole number of KITTI's points."""
    sample = values[:_SAMPLE]
    widths = [
        width
        for width in (_KITTI, _NUSCENES)
        if len(values) % width == 0
        and not (sample[3::width] < 0).any()
        and (width == _KITTI or are_ids(sample[4::width]))
        and _repeats_every(width, sample)
    ]
    if path.name.lower().endswith(".pcd.bin") and _NUSCENES in widths:
        return _NUSCENES
    if len(widths) == 1:
        return widths[0]
    fault = "could be either" if widths else "is truncated, or is neither"
    raise InputError(
        f"{path} {fault} of KITTI's 4 float32 columns (x y z intensity) and nuScenes' 5 (with a ring "
        "number). Copy it again, or name its columns with --columns (predict) or dataset.columns (config)."
    )


def _repeats_every(width: int, sample: Array) -> bool:
    """A value is most like the one in the same column of the next row. Too few values show nothing."""
    if len(sample) < max(_LEAST_SAMPLE, 2 * width):
        return True
    sizes = np.log1p(np.abs(np.nan_to_num(sample, posinf=0, neginf=0)))
    change = {step: np.abs(sizes[step:] - sizes[:-step]).mean() for step in {*range(3, 8), width}}
    return bool(_CLEARLY * change[width] <= min(change.values()))
