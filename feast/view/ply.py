"""A frame as binary PLY: the usable points in the raw file's order, with a field for each colouring."""

from pathlib import Path

import numpy as np

from feast.view.subject import Subject
from preprocess.arrays import Array
from preprocess.files import whole_file

_TYPES = {"<f8": "double", "<f4": "float", "<i4": "int", "u1": "uchar"}


def write_ply(path: Path, subject: Subject) -> None:
    cloud, labels = subject.cloud, subject.labels
    rgb = labels.get("prediction", labels["truth"]).rgb
    xyz, file_rows = cloud.xyz + cloud.origin, cloud.file_rows[: cloud.usable]
    fields: list[tuple[str, str, Array]] = [(name, "<f8", xyz[:, axis]) for axis, name in enumerate("xyz")]
    fields += [(name, "u1", rgb[:, channel]) for channel, name in enumerate(("red", "green", "blue"))]
    fields.append(("file_row", "<i4", file_rows))
    for name, colouring in subject.colourings.items():
        values = colouring.values
        if name in ("truth", "prediction"):
            values = subject.dataset.class_map.to_ids(values)
        if name not in ("height", "colour"):
            fields.append((name, "<f4" if values.dtype.kind == "f" else "<i4", values))

    table, order = np.empty(cloud.usable, [field[:2] for field in fields]), np.argsort(file_rows)
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {cloud.usable}"]
    for name, kind, values in fields:
        table[name] = values[order]
        header.append(f"property {_TYPES[kind]} {name}")
    with whole_file(path) as draft, draft.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        table.tofile(file)
