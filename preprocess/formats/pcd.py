"""The Point Cloud Library's PCD."""

import io
import re
import struct
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from preprocess.arrays import Array
from preprocess.datasets.base import COLOUR
from preprocess.formats.columns import columns_of, label_column, with_labels, xyz_and_fields
from preprocess.formats.point_file import LABEL, PointFile, check_count, damaged
from preprocess.formats.text_rows import labelled_lines, read_records

if TYPE_CHECKING:
    from pypcd4 import MetaData

_PADDING = "#"  # pypcd4 gives the fields called `_` random names that start so


def read_pcd(path: Path) -> PointFile:
    from pypcd4 import Encoding, MetaData, PointCloud

    content = path.read_bytes()
    if not (data_line := re.search(rb"(?m)^DATA[ \t]+\w+[ \t]*\r?\n", content)):
        raise damaged(path, "PCD")
    start = data_line.end()
    try:
        header = MetaData.parse_header(content[:start].decode("utf-8-sig").splitlines())
        check_count(header.points, path)
        is_text = header.data == Encoding.ASCII
        # pypcd4 reads text only with single spaces, and its rounding wipes out packed colours.
        if is_text:
            records = read_records(content, start, header.build_dtype(), path)
        else:
            cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(content)))
            header, records = cloud.metadata, cloud.pc_data
    except (ValueError, KeyError, IndexError, TypeError, RuntimeError, struct.error):
        raise damaged(path, "PCD") from None
    if len(records) != header.points:
        raise damaged(path, "PCD")
    column = label_column(records.dtype.names or (), path)

    def save(labels: Array, draft: Path) -> None:
        labelled = with_labels(records, labels, labels.max(), path)
        new_header = _labelled_header(header, labelled.dtype, column)
        with draft.open("wb") as file:
            file.writelines(re.findall(rb"(?m)^#.*\n", content[:start]))
            if is_text:
                file.write(new_header.compose_header().encode())
                file.writelines(labelled_lines(content, start, labels, column))
            else:
                # Data that will not compress makes pypcd4 start again at byte 0.
                body = io.BytesIO()
                PointCloud(new_header, labelled).save(body, header.data)
                file.write(body.getbuffer())

    return PointFile(path, *xyz_and_fields(_unpacked(records), path), path.name, save)


def _unpacked(records: Array) -> dict[str, Array]:
    columns = {name: one for name, one in columns_of(records).items() if not name.startswith(_PADDING)}
    for name in ("rgb", "rgba"):
        if name in columns and columns[name].itemsize == 4:
            packed = columns.pop(name).view(np.uint32)
            columns |= {one: (packed >> 16 - 8 * n).astype(np.uint8) for n, one in enumerate(COLOUR)}
    return columns


def _labelled_header(header: "MetaData", dtype: np.dtype, column: int | None) -> "MetaData":
    fields = list(zip(header.fields, header.size, header.type, header.count, strict=True))
    if column is None:
        fields.append((LABEL, 4, "U", 1))
    elif dtype[column] == np.uint32:
        name = (dtype.names or ())[column]
        fields[header.fields.index(name)] = (name, 4, "U", 1)
    return header.derive(
        **dict(zip(("fields", "size", "type", "count"), zip(*fields, strict=True), strict=True))
    )
