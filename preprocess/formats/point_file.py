"""What every format is read into."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from preprocess.arrays import Array, Bool, Float32
from preprocess.capture import LARGEST_ID
from preprocess.errors import InputError
from preprocess.files import whole_file

if TYPE_CHECKING:
    from pyproj import CRS

LABEL = "label"
POINT_LIMIT = 500_000_000
BLOCK = 2**20  # points handled at once, so that no temporary grows with the cloud
Added = Mapping[str, Float32]  # new fields by name, each [N] from 0 to 1
Save = Callable[[Array, Added, Path], None]  # takes checked uint16 labels, and fields if the file has room


@dataclass(frozen=True)
class Stated:
    """What a file says about its coordinates. None is where it says nothing."""

    crs: "CRS | None" = None  # x is the easting or longitude, whatever the order of its axes
    # Metres in a unit of x and y, and of z, where they are stated apart from `crs`. They win over its own.
    horizontal_unit: float | None = None
    vertical_unit: float | None = None
    sensor: tuple[float, float, float] | None = None  # in the file's coordinates


@dataclass(frozen=True)
class Room:
    """A file that names its fields can take more. Any that are added replace all that were added before."""

    theirs: Sequence[str]
    ours: Sequence[str]
    is_certain: bool = True  # False where ours are known only by their look

    @classmethod
    def among(cls, names: Sequence[str], ours: Collection[int], *, is_certain: bool = True) -> "Room":
        theirs = [name for column, name in enumerate(names) if column not in ours]
        return cls(theirs, [names[column] for column in ours], is_certain)


@dataclass(frozen=True)
class PointFile:
    """Values are as stored, in the file's point order, and may be read-only views. No-data is NaN."""

    path: Path
    xyz: Array  # [N, 3] float32 or float64; N may be 0
    fields: Mapping[str, Array]  # each [N]; looking up a rarely used one may read the file again
    labelled_name: str  # for the file that `write` makes
    save: Save = field(repr=False)
    stated: Stated = Stated()
    withheld: Bool | None = None  # [N] points that the format counts as deleted
    asprs_classes: Array | None = None  # [N] LAS's own classification, whichever field holds the labels
    guessed_names: bool = False  # the file names no column, so a `label` among the fields may be none
    room: Room | None = None  # None where a wider file would be misread, or only labels are written

    def write(self, labels: Array, destination: Path) -> None:
        """A copy of the file with these ids [N] as its labels; or, for some formats, a label file."""
        if labels.shape != (len(self.xyz),):
            raise InputError(f"{self.path} has {len(self.xyz)} points. Give one label for each.")
        if destination.exists() and destination.samefile(self.path):
            raise InputError(f"{destination} is the input. Write the labels to another file.")
        ids = as_ids(labels, f"The labelling of {self.path}")
        try:
            with whole_file(destination) as draft:
                self.save(ids, {}, draft)
        except OSError as error:
            raise InputError(
                f"{destination} cannot be written ({error.strerror}). Choose another place."
            ) from None


def are_ids(values: Array) -> bool:
    if not values.size:
        return True
    if values.dtype.kind not in "biuf" or not 0 <= values.min() <= values.max() <= LARGEST_ID:
        return False
    return values.dtype.kind != "f" or all((values[rows] % 1 == 0).all() for rows in blocks(len(values)))


def as_ids(values: Array, source: object) -> Array:
    """uint16"""
    if not are_ids(values):
        raise InputError(
            f"{source} has ids that are not whole numbers from 0 to {LARGEST_ID}. Renumber them."
        )
    return values.astype(np.uint16, copy=False)


def copy_of(path: Path) -> Save:
    """The `save` of a file without points."""

    def save(_labels: Array, _added: Added, draft: Path) -> None:
        shutil.copyfile(path, draft)

    return save


def check_count(points: int, path: Path) -> None:
    if points > POINT_LIMIT:
        raise InputError(f"{path} holds {points:,} points, and the limit is {POINT_LIMIT:,}. Split it.")


def damaged(path: Path, kind: str) -> InputError:
    return InputError(f"{path} is truncated, or is not a {kind} file. Copy or export it again.")


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))
