"""A stage turns a frame's earlier entries into a new one, and decodes its entries into typed records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from preprocess.cache.entry import ArraySpec, Entry, NewEntry
from preprocess.capture import Capture
from preprocess.errors import InputError
from preprocess.extensions import Component
from preprocess.settings import Settings


def _as_stored(entry: Entry, _: "Frame") -> Any:
    return entry


@dataclass(frozen=True, eq=False, kw_only=True)
class Stage[Record]:
    name: str  # also its section of the config, if it has settings
    version: int = 1  # raise it when a built-in stage's output changes; a user's code is in its key
    reads: tuple["Stage[Any]", ...]  # every stage that `compute` or `decode` loads
    arrays: Mapping[str, ArraySpec]
    compute: Callable[["Frame", Any], NewEntry]
    decode: Callable[[Entry, "Frame"], Record] = _as_stored
    settings: type[Settings] = Component  # what `compute` is given
    features: tuple[str, ...] = ()  # arrays with a value for each point, which the model reads
    per_view: bool = False  # whether each of a frame's views has an entry of its own

    def __post_init__(self) -> None:
        """Decoding a stage loads those that it reads."""
        sources = [stage for source in self.reads for stage in (*source.reads, source)]
        object.__setattr__(self, "reads", tuple(dict.fromkeys(sources)))


class Frame:
    """One frame, decoded stage by stage on demand."""

    def __init__(
        self, frame_id: str, entry_of: Callable[[str], Entry], capture: Capture | None = None, view: int = 0
    ) -> None:
        self.id = frame_id
        self.view = view
        self._entry_of = entry_of
        self._capture = capture
        self._records: dict[str, Any] = {}

    def load[Record](self, stage: Stage[Record]) -> Record:
        if stage.name not in self._records:
            self._records[stage.name] = stage.decode(self._entry_of(stage.name), self)
        return self._records[stage.name]

    def entry(self, stage: Stage[Any]) -> Entry:
        """As stored."""
        return self._entry_of(stage.name)

    @property
    def is_cached(self) -> bool:
        """Or else it has its raw data, and computes each stage that is loaded."""
        return self._capture is None

    @property
    def borrowed(self) -> int:
        """See `Capture.borrowed`. A cached frame has none."""
        return self._capture.borrowed if self._capture else 0

    @property
    def capture(self) -> Capture:
        if self._capture is None:
            raise InputError(f"frame {self.id} comes from the cache and has no raw data")
        return self._capture
