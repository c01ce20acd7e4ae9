"""The training curves and their axes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_HELD_OUT = {
    "scenes": {"miou_present": "Held-out mIoU, classes present", "oa": "Held-out overall accuracy"},
    "classification": {"oa": "Held-out overall accuracy", "macc": "Held-out mean accuracy"},
    "parts": {"instance_miou": "Held-out instance mIoU", "class_miou": "Held-out class mIoU"},
}
_MOST_STEPS = 5  # between an axis's ticks

Epochs = list[dict[str, Any]]


@dataclass(frozen=True)
class Curve:
    title: str
    points: list[tuple[int, float]]  # epoch, value
    ticks: list[float]  # ascending; the first and last are the axis's ends
    unit: str = ""


def training_curves(epochs: Epochs, task: str, own_titles: Mapping[str, str]) -> list[Curve]:
    """The loss, the held-out scores, and the terms that the model logs."""
    curves = []
    for name, title in {"loss": "Training loss", **_HELD_OUT[task], **own_titles}.items():
        factor, unit = (100, "%") if name in _HELD_OUT[task] else (1, "")
        points = [(record["epoch"], factor * record[name]) for record in epochs if name in record]
        if values := [value for _, value in points]:
            # From zero, a score's last few points of progress would be a flat line.
            low = max(min(*values, max(values) - 1), 0) if unit else min(*values, 0)
            curves.append(Curve(title, points, _ticks(low, max(values)), unit))
    return curves


def class_curves(epochs: Epochs, class_points: Mapping[str, int]) -> list[Curve]:
    """Of the classes that have held-out points, all on one axis."""
    records = [record for record in epochs if "per_class" in record]
    return [
        Curve(name, [(one["epoch"], 100 * one["per_class"][name]) for one in records], _ticks(0, 100), "%")
        for name, points in class_points.items()
        if points and len(records) > 1
    ]


def epoch_ticks(count: int) -> range:
    return range(0, count + 1, max(round(_step(count)), 1))


def _ticks(low: float, high: float) -> list[float]:
    step = _step(high - low or 1)
    first = math.floor(low / step)
    return [step * number for number in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _step(span: float) -> float:
    decade = 10.0 ** math.floor(math.log10(span / _MOST_STEPS))
    return next(factor * decade for factor in (1, 2, 5, 10) if _MOST_STEPS * factor * decade >= span)
