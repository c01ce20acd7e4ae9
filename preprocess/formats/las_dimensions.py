"""What the bytes of a LAS point mean: its format's dimensions, and the extra ones that the file describes."""

from dataclasses import dataclass

import numpy as np

from preprocess.arrays import Array, UInt8
from preprocess.formats.las_layout import EXTRA_BYTES, Layout, Record
from preprocess.formats.point_file import damaged

DESCRIPTOR_SIZE, _DESCRIPTION = 192, 160
_UNDOCUMENTED, _LAST_TYPE = 0, 30  # data types of extra bytes


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    start: int  # in a point's record
    dtype: np.dtype
    mask: int = 0  # its bits, where it shares a byte
    scale: float = 1.0
    offset: float = 0.0
    no_data: float | None = None
    descriptor: tuple[Record, int] | None = None  # an extra dimension's, and where it starts in the payload

    @property
    def stop(self) -> int:
        return self.start + self.dtype.itemsize

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def description(self) -> bytes:
        if not self.descriptor:
            return b""
        record, place = self.descriptor
        return record.payload[place + _DESCRIPTION : place + DESCRIPTOR_SIZE].partition(b"\0")[0]

    def stored(self, records: UInt8) -> Array:
        values = records[:, self.start : self.stop].view(self.dtype)[:, 0]
        return (values & self.mask) // (self.mask & -self.mask) if self.mask else values

    def meant(self, stored: Array) -> Array:
        values = stored * np.float64(self.scale) + self.offset if self.is_scaled else stored
        if self.no_data is not None and (absent := stored == self.no_data).any():
            return np.where(absent, np.float32(np.nan), values)
        return values


@dataclass(frozen=True)
class Dimensions:
    standard: dict[str, Dimension]
    extra: list[Dimension]
    # Where one more would go: in a point, and in the first record of descriptors, which alone laspy reads
    next_start: int
    next_descriptor: int


def read_dimensions(layout: Layout) -> Dimensions:
    from laspy.point import dims

    if layout.point_format not in dims.supported_point_formats():
        raise damaged(layout.path, "LAS")
    dtype, shared = (
        dims.ALL_POINT_FORMATS_DTYPE[layout.point_format],
        dims.COMPOSED_FIELDS[layout.point_format],
    )
    if layout.point_size < dtype.itemsize:
        raise damaged(layout.path, "LAS")
    standard = {}
    for field, (kind, start) in dtype.fields.items():
        for name, mask in shared.get(field, [(field, 0)]):
            standard[name] = Dimension(name, start, kind, mask)
    # The specification has one record of descriptors, but IGN's tiles have several.
    extra, start, ends = [], dtype.itemsize, []
    for record in layout.of_kind(EXTRA_BYTES):
        found, start, place = _described(record, start, layout.point_size)
        extra += found
        ends.append((start, place))
    return Dimensions(standard, extra, *(ends[0] if ends else (start, 0)))


def _described(record: Record, start: int, point_size: int) -> tuple[list[Dimension], int, int]:
    """Dimensions from byte `start` of a point on, and where those that fit end: there, and in the record."""
    from laspy.vlrs.known import ExtraBytesStruct

    dimensions, place = [], 0
    while place + DESCRIPTOR_SIZE <= len(record.payload):
        one = ExtraBytesStruct.from_buffer_copy(record.payload, place)
        if one.data_type > _LAST_TYPE or start + one.dtype().itemsize > point_size:
            break
        name, dtype, count = one.name.decode(errors="replace"), one.dtype().base, one.num_elements()
        for number in range(count if one.data_type != _UNDOCUMENTED else 0):
            with np.errstate(over="ignore"):
                no_data = one.no_data
            dimensions.append(
                Dimension(
                    name if count == 1 else f"{name}_{number}",
                    start + number * dtype.itemsize,
                    dtype,
                    scale=one.scale[number] if one.scale else 1.0,
                    offset=one.offset[number] if one.offset else 0.0,
                    no_data=None if no_data is None else no_data[number],
                    descriptor=(record, place),
                )
            )
        start, place = start + one.dtype().itemsize, place + DESCRIPTOR_SIZE
    return dimensions, start, place
