"""Where the labels and added fields go in a LAS point, and what that changes among the descriptors."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Array, UInt8
from preprocess.errors import InputError
from preprocess.formats.confidence import note_on
from preprocess.formats.las_dimensions import DESCRIPTOR_SIZE, Dimension, Dimensions
from preprocess.formats.las_layout import EXTRA_BYTES, Layout, Record
from preprocess.formats.point_file import LABEL, Added, Room
from preprocess.formats.records import Splice, holds, spliced

_WIDE, _WIDE_CODE, _FLOAT_CODE = np.dtype("<u2"), 3, 9
# Places in a descriptor, and bits of its options
_TYPE, _OPTIONS, _MIN, _MAX = 2, 3, 64, 88
_HAS_NO_DATA, _HAS_MIN, _HAS_MAX = 1, 2, 4
_DESCRIPTOR = struct.Struct("<2xBx32s124x32s")  # its type, name and description
_MOST_DESCRIPTORS = 0xFFFF // DESCRIPTOR_SIZE  # in a VLR
_NOTE = note_on("this").encode()


@dataclass(frozen=True)
class PointChange:
    labels: Array
    field: Dimension | None  # where the labels fit as it is; otherwise they are among the splices
    splices: Sequence[Splice]
    descriptors: Mapping[Record | None, bytes]  # new payloads; under None, of a record that the file lacks

    @property
    def growth(self) -> int:
        return sum((0 if new is None else new.itemsize) - (stop - start) for start, stop, new in self.splices)

    def applied(self, records: UInt8, rows: slice) -> UInt8:
        if field := self.field:
            values = self.labels[rows].astype(field.dtype)
            if field.mask:  # flags share the byte
                values |= records[:, field.start] & (0xFF ^ field.mask)
            records[:, field.start : field.stop].view(field.dtype)[:, 0] = values
        return spliced(records, self.splices, rows) if self.splices else records


def las_room(layout: Layout, dimensions: Dimensions) -> Room:
    """By the descriptors' names, since one of several values, or of no type, is no dimension of its name."""
    ours = [one.name for one in _added_before(dimensions)]
    names = [
        _DESCRIPTOR.unpack_from(record.payload, place)[1].partition(b"\0")[0].decode(errors="replace")
        for record in layout.of_kind(EXTRA_BYTES)
        for place in range(0, len(record.payload) - DESCRIPTOR_SIZE + 1, DESCRIPTOR_SIZE)
    ]
    return Room([name for name in names if name not in ours], ours)


def point_change(
    layout: Layout, dimensions: Dimensions, former: Dimension, labels: Array, added: Added
) -> PointChange:
    largest, end = labels.max(), dimensions.next_start
    fits = largest <= former.mask if former.mask else holds(former.dtype, largest) and not former.is_scaled
    payloads: dict[Record | None, bytearray] = {
        record: bytearray(record.payload) for record in layout.of_kind(EXTRA_BYTES)
    }
    splices, new = [], b""
    if former.descriptor:
        record, place = former.descriptor
        _describe_labels(memoryview(payloads[record])[place:], former, labels, fits)
    if not fits and former.descriptor:
        splices.append(Splice(former.start, former.stop, labels.astype(_WIDE)))
    elif not fits:
        splices.append(Splice(end, end, labels.astype(_WIDE)))
        new += _DESCRIPTOR.pack(_WIDE_CODE, LABEL.encode(), b"")
    splices += [Splice(end, end, values) for values in added.values()]
    new += b"".join(_DESCRIPTOR.pack(_FLOAT_CODE, name.encode(), _NOTE) for name in added)
    first = next(iter(payloads), None)
    if new:
        payloads.setdefault(first, bytearray())[dimensions.next_descriptor :] = new
    for one in reversed(_added_before(dimensions) if added else []):
        assert one.descriptor
        record, place = one.descriptor
        del payloads[record][place : place + DESCRIPTOR_SIZE]
        splices.append(Splice(one.start, one.stop))
    if new and len(payloads[first]) > _MOST_DESCRIPTORS * DESCRIPTOR_SIZE:
        raise InputError(
            f"{layout.path} cannot hold over {_MOST_DESCRIPTORS} extra dimensions. Use --format npy."
        )
    descriptors = {record: bytes(payload) for record, payload in payloads.items()}
    return PointChange(labels, former if fits else None, splices, descriptors)


def _added_before(dimensions: Dimensions) -> list[Dimension]:
    return [one for one in dimensions.extra if one.description == _NOTE]


def _describe_labels(descriptor: memoryview, former: Dimension, labels: Array, fits: bool) -> None:
    if not fits:
        descriptor[_TYPE], descriptor[_OPTIONS] = _WIDE_CODE, 0
    elif former.no_data is not None and (labels == former.no_data).any():
        descriptor[_OPTIONS] &= ~_HAS_NO_DATA
    for bit, at, value in ((_HAS_MIN, _MIN, labels.min()), (_HAS_MAX, _MAX, labels.max())):
        if descriptor[_OPTIONS] & bit:
            struct.pack_into("<d" if former.dtype.kind == "f" else "<q", descriptor, at, value)
