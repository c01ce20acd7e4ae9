"""Headerless float32 scans: KITTI's x y z intensity, and nuScenes' x y z intensity ring."""

from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import INTENSITY
from preprocess.formats.layout import KITTI_LABELS, NUSCENES_LABELS, cloud_stem
from preprocess.formats.point_file import PointFile, are_ids, check_count, damaged

_KITTI, _NUSCENES = 4, 5
_SAMPLE, _LEAST_SAMPLE = 2**18, 200  # values
_CLEARLY = 0.8


def read_bin(path: Path) -> PointFile:
    if path.stat().st_size % 4:
        raise damaged(path, "KITTI or nuScenes .bin")
    values = np.asarray(np.memmap(path, "<f4", "r"))
    table = values.reshape(-1, _width(values, path))
    check_count(len(table), path)
    fields = dict(zip((INTENSITY, "ring"), table.T[3:], strict=False))
    ending, stored = (KITTI_LABELS, "<u4") if table.shape[1] == _KITTI else (NUSCENES_LABELS, "u1")

    def save(labels: Array, draft: Path) -> None:
        if labels.max() > np.iinfo(stored).max:
            raise InputError(f"nuScenes label files hold ids up to 255. Convert {path} to another format.")
        labels.astype(stored).tofile(draft)

    return PointFile(path, table[:, :3], fields, cloud_stem(path.name) + ending, save)


def _width(values: Array, path: Path) -> int:
    """The size alone cannot tell: one nuScenes file in four is also a whole number of KITTI's points."""
    sample = values[:_SAMPLE]
    widths = [
        width
        for width in (_KITTI, _NUSCENES)
        if len(values) % width == 0
        and not (sample[3::width] < 0).any()
        and (width == _KITTI or are_ids(sample[4::width]))
    ]
    if len(sample) >= _LEAST_SAMPLE:
        # A value is most like the one in the same column of the next row.
        sizes = np.log1p(np.abs(np.nan_to_num(sample, posinf=0, neginf=0)))
        change = {width: np.abs(sizes[width:] - sizes[:-width]).mean() for width in range(3, 8)}
        widths = [width for width in widths if _CLEARLY * change[width] <= min(change.values())]
    if path.name.lower().endswith(".pcd.bin") and _NUSCENES in widths:
        return _NUSCENES
    if len(widths) == 1:
        return widths[0]
    fault = "could be either" if widths else "is truncated, or is neither"
    raise InputError(
        f"{path} {fault} of KITTI's 4 float32 columns (x y z intensity) and nuScenes' 5 (with a ring "
        "number). Copy it again, or save it as .npy."
    )
