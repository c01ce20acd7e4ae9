"""The values that the rules choose. What the user wrote wins, and later rules build on that."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from feast.config.model import model_named
from feast.config.presets import merged, nested, overridden, part_values, value_at

_TRAINING_SHARE = 0.85  # of `auto.minutes`; the rest is for the cache, the scores and the report
_EPOCHS = 10
_LADDER = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)


class Choices:
    def __init__(self, preset: Mapping[str, Any], written: Mapping[str, Any], minutes: float) -> None:
        self.values, self.minutes = dict(preset), minutes
        self._written = overridden(preset, written)
        self._reasons: dict[str, str] = {}

    def start_from(self, part: str, reason: str) -> None:
        """The recipe in presets/parts, for what does not depend on the data."""
        self.values = overridden(part_values(part), self.values)
        name = self.choose("model.name", self.values["model"]["name"], reason)
        # Or else what the rules choose for the user's model would count as another model's, and be dropped.
        self.values = overridden(self.values, {"model": {"name": name}})

    def choose[Value](self, key: str, value: Value, reason: str) -> Value:
        """Returns the value that will hold. A key that the model in use lacks is passed over."""
        section, _, name = key.partition(".")
        if section == "model" and name != "name" and not self._model_has(name):
            return value
        if (own := value_at(self._written, key)) is None:
            self.values, self._reasons[key] = merged(self.values, nested(key, value)), reason
            return value
        self._reasons[key] = "It is set in your config."
        with suppress(ValueError):  # validation explains a bad value
            typed = TypeAdapter(type(value)).validate_python(own)
            return typed if not isinstance(typed, int | float) or 0 < typed < math.inf else value
        return value

    def schedule(self, step_seconds: float, samples: int | None = None, reading: float = 0.0) -> int:
        """As many steps as fit the time. `samples` are an epoch's steps, unless the caller sets those.

        `reading` is the seconds that the files take besides. Returns an epoch's steps.
        """
        seconds = max(60 * self.minutes - reading, 30 * self.minutes)
        steps = max(round(seconds * _TRAINING_SHARE / step_seconds), 1)
        reason = (
            f"A step of the plan's own model takes about {step_seconds:.2g} s on one core, "
            f"and auto.minutes is {self.minutes:g}."
        )
        per_epoch = samples or math.ceil(steps / _EPOCHS)
        epochs = self.choose("train.epochs", math.ceil(steps / per_epoch), reason)
        if self._reasons["train.epochs"] == reason:
            steps = self.choose("train.max_steps", steps, reason)
        else:
            steps = epochs * per_epoch
        self.choose("train.validate_every", epochs, "The time goes to training, so only the end is scored.")
        estimate = (steps * step_seconds / _TRAINING_SHARE + reading) / 60
        self.values = merged(self.values, {"auto": {"estimate": estimate}})
        return per_epoch

    def with_reasons(self) -> dict[str, Any]:
        return merged(self.values, {"auto": {"reasons": self._reasons}})

    def _model_has(self, name: str) -> bool:
        own = self._written.get("model")
        model = value_at(own, "name") or value_at(self.values, "model.name")
        with suppress(ValueError):  # validation explains a bad name
            return name in model_named(str(model)).model_fields
        return False


def rounded(length: float) -> float:
    """To one of a few plain values, so that one more cloud seldom changes the plan."""
    decade = 10.0 ** math.floor(math.log10(length))
    return float(f"{decade * min(_LADDER, key=lambda step: abs(math.log(step * decade / length))):.3g}")
