"""NumPy arrays: [N, C], or [N] with named fields."""

from pathlib import Path

import numpy as np

from preprocess.arrays import Array
from preprocess.errors import InputError
from preprocess.formats.columns import (
    XYZ,
    canonical_fields,
    columns_of,
    guess_names,
    with_labels,
    xyz_and_fields,
)
from preprocess.formats.point_file import LABEL, PointFile, blocks, check_count, damaged


def open_array(path: Path) -> Array:
    """Mapped and read-only. Pickled objects are refused."""
    try:
        return np.asarray(np.lib.format.open_memmap(path, "r"))
    except (ValueError, EOFError):
        raise damaged(path, "plain .npy (numbers, without pickled objects)") from None


def read_npy(path: Path) -> PointFile:
    array = open_array(path)
    named = array.dtype.names is not None
    if array.ndim != (1 if named else 2) or array.dtype.kind not in "iufV":
        raise InputError(
            f"{path} holds {array.dtype} {array.shape}. Save numbers, with a row for each point."
        )
    check_count(len(array), path)
    if named:
        xyz, fields = xyz_and_fields(columns_of(array), path)
    else:
        xyz = array[:, :3].astype(np.result_type(np.float32, array), copy=False)
        names = guess_names(array, path)[len(XYZ) :]
        fields = canonical_fields(dict(zip(names, array.T[len(XYZ) :], strict=True)), path)

    def save(labels: Array, draft: Path) -> None:
        largest = labels.max()
        with draft.open("wb") as file:
            for rows in blocks(len(array)):
                if named:
                    block = with_labels(array[rows], labels[rows], largest, path)
                else:
                    block = np.column_stack([array[rows, : array.shape[1] - (LABEL in fields)], labels[rows]])
                if not rows.start:
                    descr, shape = np.lib.format.dtype_to_descr(block.dtype), (len(array), *block.shape[1:])
                    header = {"descr": descr, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(block.tobytes())

    return PointFile(path, xyz, fields, path.name, save)
