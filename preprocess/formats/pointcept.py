"""A room as Pointcept prepares it: a folder with an array for each kind of value."""

from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.formats.columns import INTENSITY
from preprocess.formats.npy import open_array
from preprocess.formats.point_file import LABEL, Added, PointFile, check_count
from preprocess.formats.records import holds

COORDINATES, COLOURS, LABELS = "coord.npy", "color.npy", ("segment.npy", "segment20.npy")
_FIELDS = {
    COLOURS: COLOUR,
    "normal.npy": NORMAL,
    "strength.npy": (INTENSITY,),
    **dict.fromkeys(LABELS, (LABEL,)),
}
COMPANIONS = tuple(_FIELDS)


def read_pointcept(path: Path) -> PointFile:
    xyz = _table(path, 3)
    check_count(len(xyz), path)
    fields: dict[str, Array] = {}
    for name, names in _FIELDS.items():
        if names[0] not in fields and (companion := path.with_name(name)).exists():
            table = _table(companion, len(names))
            if len(table) != len(xyz):
                raise InputError(
                    f"{path} has {len(xyz)} points, but {companion} has {len(table)}. Prepare the room again."
                )
            fields |= zip(names, table.T, strict=True)

    def save(labels: Array, _: Added, draft: Path) -> None:
        dtype = fields[LABEL].dtype if LABEL in fields else np.dtype(np.int16)
        with draft.open("wb") as file:
            np.save(file, labels.astype(dtype if holds(dtype, labels.max(initial=0)) else np.int32))

    return PointFile(path, xyz.astype(np.result_type(np.float32, xyz), copy=False), fields, LABELS[0], save)


def _table(path: Path, width: int) -> Array:
    array = open_array(path)
    table = array[:, None] if array.ndim == 1 else array
    if table.shape[1:] != (width,) or table.dtype.kind not in "iuf":
        raise InputError(
            f"{path} holds {array.dtype} {array.shape}, where Pointcept has {width} numbers for each point. "
            "Prepare the room again, or rename the file."
        )
    return table
