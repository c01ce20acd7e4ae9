"""What a user can say about clouds that do not say it themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Unit = Literal["m", "cm", "mm", "km", "ft", "us-ft", "in", "degrees"]
Up = Literal["z", "y", "x", "-z", "-y", "-x"]


@dataclass(frozen=True)
class Options:
    unit: Unit | None = None  # of clouds that state none
    up: Up | None = None
    sensor: tuple[float, float, float] | None = None  # in the cloud's own coordinates
    scales: Mapping[str, float] = field(default_factory=dict)  # factors for features, by name
    columns: tuple[str, ...] | None = None  # of files that name none
    force: bool = False
    usual_unit: Unit | None = None  # of the run's own clouds: assumed like metres, and doubted like them
    levels: Mapping[str, float] = field(default_factory=dict)  # the means to give training clouds
    in_config: bool = False  # whether they are set under `dataset`, and not on the command line

    def named(self, option: str, value: str = "") -> str:
        """An option as the user would write it, for messages."""
        if self.in_config:
            return f"`dataset.{option}: {value or 'true'}`"
        return f"`--{option}{'=' if value.startswith('-') else ' '}{value}".strip() + "`"

    def named_scale(self, feature: str) -> str:
        if self.in_config:
            return self.named("scales", f"{{{feature}: FACTOR}}")
        return self.named("scale", f"{feature}=FACTOR")
