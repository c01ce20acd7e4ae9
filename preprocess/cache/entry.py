"""What one stage holds for one frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from preprocess.arrays import Array


@dataclass(frozen=True)
class ArraySpec:
    dimensions: tuple[str, ...]  # frames are concatenated along the first
    description: str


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
