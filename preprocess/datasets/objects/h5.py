"""HDF5 files of many shapes: `data` [shapes, points, 3] and `label` [shapes] or [shapes, 1]."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from preprocess.arrays import Float32
from preprocess.cache.inventory import Inventory, read_raw
from preprocess.datasets.objects.base import remembered
from preprocess.errors import InputError


def list_labels(inventory: Inventory, file: str, classes: int) -> list[int]:
    """Each shape's class, found without reading the points."""
    return remembered(inventory, file, lambda path: _labels(path, classes))


@lru_cache(maxsize=8)  # a whole download, about 350 MB, so that threads do not evict one another's files
def read_points(path: Path, digest: str) -> Float32:
    """[shapes, points, 3], shared between callers."""
    with _opened(io.BytesIO(read_raw(path, digest)), path) as file:
        return np.asarray(file["data"], np.float32)


def _labels(path: Path, classes: int) -> list[int]:
    with _opened(path, path) as file:
        shape, labels = file["data"].shape, np.ravel(file["label"])
    if len(shape) != 3 or not shape[1] or shape[2] != 3 or len(labels) != shape[0]:
        fault = f"data of shape {shape} and {len(labels)} labels, not [shapes, points, 3] and one label each"
    elif not np.isin(labels, range(classes)).all():
        fault = f"labels outside 0 to {classes - 1}"
    else:
        return labels.astype(int).tolist()
    raise InputError(f"{path} holds {fault}. Replace it with the official file.")


@contextmanager
def _opened(source: Path | io.BytesIO, path: Path) -> Iterator[Any]:
    import h5py

    try:
        # Network file systems often refuse HDF5's locks.
        with h5py.File(source, "r", locking=False) as file:
            yield file
    except (OSError, KeyError):
        raise InputError(
            f"{path} is not a whole HDF5 file of `data` and `label`. Download it again."
        ) from None
