"""A benchmark's rooms as Pointcept prepares them. Their labels are classes from 0, in our order."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from preprocess.cache.inventory import Inventory, check_unchanged, file_digest
from preprocess.capture import COLOUR, NORMAL, Capture
from preprocess.datasets.base import ClassMap
from preprocess.datasets.folder.labels import read_ids
from preprocess.datasets.room_views import WITHOUT_CAMERA
from preprocess.errors import InputError
from preprocess.formats.pointcept import COLOURS, COMPANIONS, COORDINATES, LABELS, read_pointcept
from preprocess.geometry.normals import estimate_normals


def prepared_files(
    inventory: Inventory, folder: str, *, labelled: bool, needs_images: bool
) -> dict[str, tuple[str, str]]:
    """(folder, name) by name; nothing if this is no such room."""
    names, path = inventory.sizes(folder), inventory.root / folder
    if COORDINATES not in names:
        return {}
    if needs_images:
        raise InputError(
            f"{path} is as Pointcept prepares it, without images. Use the download, or {WITHOUT_CAMERA}."
        )
    for choices in ([COLOURS], LABELS) if labelled else ([COLOURS],):
        if names.keys().isdisjoint(choices):
            raise InputError(f"{path} lacks {' or '.join(choices)}. Prepare the room again.")
    return {name: (folder, name) for name in (COORDINATES, *COMPANIONS) if name in names}


def read_prepared(folder: Path, digests: Mapping[str, str], class_map: ClassMap) -> Capture:
    for name, digest in digests.items():
        check_unchanged(folder / name, file_digest(folder / name), digest)
    room = read_pointcept(folder / COORDINATES)
    xyz, numbered = room.xyz.astype(np.float32), {name: (n,) for n, name in enumerate(class_map.names)}
    normals = [room.fields[name] for name in NORMAL] if NORMAL[0] in room.fields else estimate_normals(xyz).T
    points = np.column_stack([xyz, *(room.fields[name] / 255 for name in COLOUR), *normals])
    classes = ClassMap(numbered, ()).to_classes(read_ids(room, None), folder)
    return Capture(points.astype(np.float32), classes, (), folder, "room")
