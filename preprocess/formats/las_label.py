"""Where the labels go in a LAS point, and what that changes among the descriptors of extra bytes."""

import struct
from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Array, UInt8
from preprocess.formats.las_dimensions import DESCRIPTOR_SIZE, Dimension, Dimensions
from preprocess.formats.las_layout import EXTRA_BYTES, Layout, Record
from preprocess.formats.point_file import LABEL
from preprocess.formats.records import holds, spliced

_WIDE, _WIDE_CODE = np.dtype("<u2"), 3
# Places in a descriptor, and bits of its options
_TYPE, _OPTIONS, _MIN, _MAX = 2, 3, 64, 88
_HAS_NO_DATA, _HAS_MIN, _HAS_MAX = 1, 2, 4
_NEW_DESCRIPTOR = struct.pack("<2xBx32s", _WIDE_CODE, LABEL.encode()).ljust(DESCRIPTOR_SIZE, b"\0")


@dataclass(frozen=True)
class LabelPlace:
    start: int  # the bytes of a point that make way
    stop: int
    dtype: np.dtype
    mask: int = 0  # the low bits that hold the label, where flags share its byte
    descriptors: bytes | None = None  # the new payload of `record`
    record: Record | None = None  # None where the file had no descriptors

    @property
    def growth(self) -> int:
        return self.dtype.itemsize - (self.stop - self.start)

    def labelled(self, records: UInt8, labels: Array) -> UInt8:
        values = labels.astype(self.dtype)
        if self.mask:
            values |= records[:, self.start] & (0xFF ^ self.mask)
        if self.growth:
            return spliced(records, self.start, self.stop, values)
        records[:, self.start : self.stop].view(self.dtype)[:, 0] = values
        return records


def label_place(layout: Layout, dimensions: Dimensions, former: Dimension, labels: Array) -> LabelPlace:
    largest = labels.max()
    fits = largest <= former.mask if former.mask else holds(former.dtype, largest) and not former.is_scaled
    if former.descriptor:
        record, place = former.descriptor
        payload = bytearray(record.payload)
        descriptor = memoryview(payload)[place:]
        if not fits:
            descriptor[_TYPE], descriptor[_OPTIONS] = _WIDE_CODE, 0
        elif former.no_data is not None and (labels == former.no_data).any():
            descriptor[_OPTIONS] &= ~_HAS_NO_DATA
        for bit, at, value in ((_HAS_MIN, _MIN, labels.min()), (_HAS_MAX, _MAX, largest)):
            if descriptor[_OPTIONS] & bit:
                struct.pack_into("<d" if former.dtype.kind == "f" else "<q", descriptor, at, value)
        return LabelPlace(
            former.start, former.stop, former.dtype if fits else _WIDE, 0, bytes(payload), record
        )
    if fits:
        return LabelPlace(former.start, former.stop, former.dtype, former.mask)
    first = next(iter(layout.of_kind(EXTRA_BYTES)), None)
    earlier = first.payload[: dimensions.next_descriptor] if first else b""
    return LabelPlace(
        dimensions.next_start, dimensions.next_start, _WIDE, 0, earlier + _NEW_DESCRIPTOR, first
    )
