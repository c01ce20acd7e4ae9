"""The rules for objects, with a label for each cloud. Times are those of docs/own-objects.md's core."""

import math
from pathlib import Path

from feast.config.auto.choices import Choices, rounded
from feast.config.presets import merged
from preprocess.datasets.base import OBJECT_FOLDER, DatasetSettings
from preprocess.datasets.folder.contents import USUAL_FEATURES
from preprocess.datasets.objects.folder import KEPT_POINTS, ObjectFolder
from preprocess.datasets.objects.traits import Traits

_POINTS = (128, 256, 512, 1024)
_PASSES, _STEPS = 20, 1000  # until a run has both, more steps teach it more than more points or width
# Seconds of a training step: for the step itself, for each object, and for each of its points
_STEP_COSTS = {"small": (0.07, 4.5e-3, 3.3e-5), "base": (0.42, 4.5e-3, 6e-4)}
_FILE_COSTS = (0.03, 2e-6)  # seconds to look into, cache and score a file, and for each of its points
_BATCHES = range(32, 23, -1)
_FIXED, _SIZE_TELLS = 0.1, 0.3  # shares: see Traits
_UNEVEN = 2  # the largest class over the smallest


def plan_objects(choices: Choices, dataset: DatasetSettings, cache: Path) -> None:
    choices.values = merged(choices.values, {"dataset": {"name": OBJECT_FOLDER}})
    choices.choose("dataset.kind", "object", "The clouds lie in a folder for each class, without labels.")
    choices.start_from("auto-objects", "Each cloud is one object, with one label.")
    settings = ObjectFolder.completed(dataset, cache).model_copy(update={"features": ()})
    data = ObjectFolder(settings, cache).traits()
    _pose(choices, data, is_up_known=bool(dataset.up))
    _size_as_input(choices, data)
    features = [name for name in USUAL_FEATURES if name in data.fields]
    choices.choose("dataset.features", features, "At least half of the objects have these.")
    _balance(choices, data)
    _effort(choices, data)


def _pose(choices: Choices, data: Traits, *, is_up_known: bool) -> None:
    """A turn that the objects never take would cost a short run much of its accuracy."""
    free = [axis for axis, share in data.fixed_about.items() if share < _FIXED]
    if data.surveyed or (free and is_up_known) or len(free) == 1:
        if not (data.surveyed or is_up_known):
            choices.choose("dataset.up", free[0], "The objects of a class differ by turns about this axis.")
        rotate, reason = 1.0, "The objects stand upright, and may face any way."
    elif free:
        reason = "The objects of a class share no pose, so each is turned to its own longest axis."
        choices.choose("model.principal_axes", True, reason)
        rotate, reason = 0.0, "Objects that lie along their own axes need no turns, only mirror images."
    else:
        rotate, reason = 0.0, "The objects of a class share one pose, which new ones must have too."
    choices.choose("augment.rotate", rotate, reason)
    choices.choose("augment.mirror", 0.5 if free or rotate else 0.0, reason)


def _size_as_input(choices: Choices, data: Traits) -> None:
    if not data.one_unit:
        choices.choose("model.height", False, "Sizes differ so much within a class that units may be mixed.")
        return
    reason = f"The class explains {data.size_tells:.0%} of how the objects' sizes vary."
    if choices.choose("model.height", data.size_tells >= _SIZE_TELLS, reason):
        choices.choose("model.height_unit", rounded(data.radius), "It is the usual object's radius.")


def _balance(choices: Choices, data: Traits) -> None:
    counts = [max(count, 1) for count in data.counts.values()]
    if max(counts) > _UNEVEN * min(counts):
        weights = [round((sum(counts) / len(counts) / count) ** 0.5, 2) for count in counts]
        choices.choose("loss.class_weights", weights, "Each is the square root of how rare its class is.")


def _effort(choices: Choices, data: Traits) -> None:
    objects = sum(data.counts.values())
    # An epoch's last batch is a step like any other, so it should be as full.
    fullest = min(_BATCHES, key=lambda size: -objects % size) if objects > _BATCHES[0] else objects
    batch = choices.choose("train.batch_size", fullest, f"It divides the {objects:,} objects most evenly.")
    steps, reading = (
        math.ceil(objects / batch),
        _FILE_COSTS[0] * data.files + _FILE_COSTS[1] * data.all_points,
    )

    needed = max(_PASSES * steps, _STEPS)

    def step_seconds(size: str, points: int) -> float:
        fixed, each, per_point = _STEP_COSTS.get(size, _STEP_COSTS["base"])
        return fixed + min(batch, objects) * (each + per_point * min(points, data.points))

    def fits(size: str, points: int) -> bool:
        return needed * step_seconds(size, points) <= 60 * choices.minutes - reading

    reason = f"The wide network needs time for {needed:,} steps at {_POINTS[-1]:,} points."
    size = choices.choose("model.size", "base" if fits("base", _POINTS[-1]) else "small", reason)
    most = max((points for points in _POINTS if fits(size, points)), default=_POINTS[0])
    reason = f"More points would leave time for fewer than {needed:,} steps."
    points = choices.choose("model.points", most, reason if most < _POINTS[-1] else "The time allows them.")
    reason = (
        "Training draws from evenly spread points, as labelling reads them, however dense the file's are."
    )
    choices.choose("augment.farthest", min(round(1.25 * points), KEPT_POINTS), reason)
    choices.schedule(step_seconds(size, points), steps, reading)
