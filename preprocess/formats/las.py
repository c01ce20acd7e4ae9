"""LAS and LAZ, read and rewritten block by block."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from preprocess.arrays import Array
from preprocess.datasets.base import COLOUR
from preprocess.formats.columns import INTENSITY, canonical_fields, label_column
from preprocess.formats.point_file import BLOCK, LABEL, PointFile, blocks, check_count, damaged

if TYPE_CHECKING:
    from laspy import LasHeader, LasReader

_log = logging.getLogger(__name__)
_CLASSIFICATION = "classification"
_FIELDS = (INTENSITY, *COLOUR, "return_number", "number_of_returns", _CLASSIFICATION)
_HORIZONTAL_KEY, _VERTICAL_KEY = 3076, 4099  # GeoTIFF's keys for units
_METRES_IN = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}  # the metre, the foot and the US survey foot


def read_las(path: Path) -> PointFile:
    with _opened(path) as reader:
        header, count = reader.header, reader.header.point_count
        check_count(count, path)
        form = header.point_format
        if not header.are_points_compressed and (
            path.stat().st_size < header.offset_to_point_data + count * form.size
        ):
            raise damaged(path, "LAS")
        names = [name for name in _FIELDS if name in form.dimension_names]
        names += [extra.name for extra in form.extra_dimensions if extra.num_elements == 1]
        xyz, columns = np.empty((count, 3)), {}
        for rows, points in zip(blocks(count), reader.chunk_iterator(BLOCK), strict=True):
            xyz[rows] = np.column_stack([points.x, points.y, points.z])
            for name in names:
                values = np.asarray(points[name])
                if name not in columns:
                    columns[name] = np.empty(count, values.dtype)
                columns[name][rows] = values
    if (units := _metres_per_unit(header)) != [1, 1, 1]:
        _log.warning("%s is not in metres: it is converted on reading, and outputs keep its units.", path)
        xyz *= units
    column = label_column(names, path)
    assert column is not None
    return PointFile(
        path, xyz, canonical_fields(columns, path), path.name, partial(_save, path, names[column])
    )


def _save(path: Path, field: str, labels: Array, draft: Path) -> None:
    import laspy

    with _opened(path) as reader:
        header = deepcopy(reader.header)
        if header.point_count != len(labels):
            raise damaged(path, "LAS")
        if labels.max() > header.point_format.dimension_by_name(field).max:
            if field != _CLASSIFICATION:
                header.remove_extra_dims([field])
            field = LABEL
            header.add_extra_dims([laspy.ExtraBytesParams(LABEL, "u2")])
        # A cloud-optimised file's index would no longer fit its points.
        header.vlrs = [record for record in header.vlrs if record.user_id != "copc"]
        later = [record for record in header.evlrs or () if record.user_id != "copc"]
        with laspy.open(draft, "w", header=header, do_compress=header.are_points_compressed) as writer:
            for rows, points in zip(blocks(len(labels)), reader.chunk_iterator(BLOCK), strict=True):
                labelled = laspy.ScaleAwarePointRecord.zeros(len(points), header=header)
                for name in set(labelled.array.dtype.names) & set(points.array.dtype.names):
                    labelled.array[name] = points.array[name]
                labelled[field] = labels[rows]
                writer.write_points(labelled)
            if later:
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(later))


@contextmanager
def _opened(path: Path) -> Iterator["LasReader"]:
    import laspy
    from lazrs import LazrsError

    try:
        with laspy.open(path) as reader:
            yield reader
    except (laspy.LaspyException, LazrsError, ValueError):
        raise damaged(path, "LAS") from None


def _metres_per_unit(header: "LasHeader") -> list[float]:
    """For x, y and z. Heights without a unit of their own have that of x and y."""
    units: dict[int, float] = {}
    for record in [*header.vlrs, *(header.evlrs or ())]:
        for key in getattr(record, "geo_keys", ()):
            if key.value_offset in _METRES_IN:
                units.setdefault(key.id, _METRES_IN[key.value_offset])
        parts = re.split(r"VERT_?CR?S\[", str(getattr(record, "string", "")), maxsplit=1)
        for key_id, part in zip((_HORIZONTAL_KEY, _VERTICAL_KEY), parts, strict=False):
            if found := re.findall(r'UNIT\["[^"]*(?:f[eo]{2}t|met)[^"]*",\s*([\d.]+)', part, re.IGNORECASE):
                units[key_id] = float(found[-1])
    horizontal = units.get(_HORIZONTAL_KEY, 1.0)
    return [horizontal, horizontal, units.get(_VERTICAL_KEY, horizontal)]
