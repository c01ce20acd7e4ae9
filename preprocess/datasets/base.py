"""What a source of labelled clouds provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from preprocess.arrays import Array, Float32
from preprocess.errors import InputError
from preprocess.geometry.projection import Camera
from preprocess.settings import Folder, Settings

IGNORED = -1

Members = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str | int) else value),
]


class Splits(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    train: Members | None = None
    """Sequences (`"00"`) or frames (`00/000123`) to train on. Unset: the official split."""
    val: Members | None = None
    """Sequences or frames to validate and evaluate on. Unset: the official split."""


class DatasetSettings(Settings):
    name: str
    """The reader. The preset sets it."""
    root: Folder | None = None
    """The folder that holds the download."""
    splits: Splits = Splits()
    partial: bool = False
    """Run on what is there when part of a split is missing. The report says so."""
    images: bool = True
    """Cache the camera images, where there are any."""
    rescan: bool = True
    """Look for changed raw files at each start. Turn off where listing them is slow."""


@dataclass(frozen=True)
class ClassMap:
    """Classes count from 0 in this order. The first of a class's ids is the one that predictions use."""

    ids: Mapping[str, tuple[int, ...]]
    ignored_ids: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return list(self.ids)

    def to_classes(self, raw_ids: Array, path: Path) -> Array:
        """int16 classes of the uint16 ids read from `path`."""
        unknown = IGNORED - 1
        table = np.full(2**16, unknown, np.int16)
        table[list(self.ignored_ids)] = IGNORED
        for number, ids in enumerate(self.ids.values()):
            table[list(ids)] = number
        classes = table[raw_ids]
        if (classes == unknown).any():
            strays = np.unique(raw_ids[classes == unknown])[:5].tolist()
            raise InputError(
                f"{path} holds ids that are no class of this dataset, such as {strays}. Replace it."
            )
        return classes

    def to_ids(self, classes: Array) -> Array:
        return np.array([*(ids[0] for ids in self.ids.values()), self.ignored_ids[0]], np.uint16)[classes]


class RawFrame(NamedTuple):
    id: str
    group: str  # a shard holds frames of one group whose numbers are close
    number: int
    digests: dict[str, str]  # of each file to read, by its role


@dataclass(frozen=True)
class Survey:
    splits: dict[str, list[RawFrame]]
    official: bool  # whether these are the whole official splits
    missing: list[str]  # what `dataset.partial` went without


@dataclass(frozen=True)
class Photo:
    camera: Camera
    encoded: bytes  # the image file as it came


@dataclass(frozen=True)
class Capture:
    """One frame, in the file's point order."""

    points: Float32  # [N, 3 + F] x, y, z in metres with z up, then the features
    classes: Array  # [N] int16; IGNORED where unlabelled
    photos: tuple[Photo, ...]
    source: Path  # for messages


class Dataset(ABC):
    class_map: ClassVar[ClassMap]
    features: ClassVar[tuple[str, ...]]
    simulated: ClassVar[bool] = False

    def __init__(self, settings: DatasetSettings, cache_root: Path) -> None:
        self.settings = settings
        self.cache_root = cache_root

    @abstractmethod
    def survey(self, *, needs_images: bool) -> Survey:
        """List the configured frames, and refuse every fault that shows without decoding them."""

    @abstractmethod
    def read(self, frame: RawFrame) -> Capture: ...
