"""What one stage holds for one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from preprocess.arrays import Array

Codec = Literal["lz4", "zstd"]


@dataclass(frozen=True)
class ArraySpec:
    dimensions: tuple[str, ...]  # frames are concatenated along the first
    description: str
    codec: Codec = "lz4"  # zstd is smaller, and two to four times slower to read


class Entry(Protocol):
    @property
    def facts(self) -> Mapping[str, Any]:
        """The frame's few JSON values."""

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        """Rows of one of the frame's arrays."""


@dataclass(frozen=True)
class NewEntry:
    """An entry in memory."""

    arrays: Mapping[str, Array]
    facts: Mapping[str, Any] = field(default_factory=dict)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Array:
        return self.arrays[name][start:stop]
