"""The rules for clouds with a label at each point. Times are those of a 2.6 GHz Xeon's core."""

import math
from typing import NamedTuple

from feast.config.auto.choices import Choices, rounded
from feast.config.auto.streets import plan_made_up
from preprocess.capture import COLOUR, NORMAL
from preprocess.formats.columns import INTENSITY, RETURNS
from preprocess.intake.fingerprint import Fingerprint

_SPACINGS_A_VOXEL = {"room": 2.0, "scan": 1.5}
_VOXELS_HIGH = (4, 64)  # the taller things, at least and at most
_RELIEF = (0.05, 150.0)  # metres; anything else is in another unit
_INDOOR_RELIEF, _INDOOR_EXTENT, _AIRBORNE_SPACING = 4.0, 30.0, 0.1  # metres
_MANY_CLOUDS = 20
_WIDE_MINUTES = 120
_PATCH_VOXELS, _PATCHES_A_STEP = 3000, 3
# Seconds of a training step: for the step itself, and for each voxel of a patch or point of a scan
_PATCH_COSTS = {"small": (0.06, 1.6e-5), "base": (0.12, 3.6e-5)}
_SCAN_COSTS = {"small": (0.08, 5e-6), "base": (0.2, 1.6e-5)}


class _Scene(NamedTuple):
    spacing: float
    relief: float
    extent: float

    @classmethod
    def of(cls, data: Fingerprint) -> "_Scene | None":
        """None if the clouds are too small to measure, or seem not to be in metres."""
        if "spacing" not in data.geometry:
            return None
        scene = cls(*(data.geometry[name].median for name in cls._fields))
        in_metres = data.unit_known or (scene.relief < _RELIEF[1] and scene.extent > _RELIEF[0])
        return scene if in_metres and scene.spacing > 0 else None

    @property
    def indoors(self) -> bool:
        return self.relief < _INDOOR_RELIEF and self.extent < _INDOOR_EXTENT


def plan_voxels(choices: Choices, data: Fingerprint) -> None:
    _voxel_size(choices, data)
    if data.kind == "room":
        scene, reason = _Scene.of(data), "A cloud's middle depends on how it was cut."
        if scene and scene.indoors:
            choices.choose(
                "model.position", ["z"], "In a room, only the height above the floor has a meaning."
            )
        else:
            choices.choose("model.position", [], reason)
        choices.choose("model.distance", False, reason)


def plan_patches(choices: Choices, data: Fingerprint) -> None:
    choices.start_from("auto-patches", "The clouds are not single scans. It convolves patches, with no scan.")
    _points_only(choices)
    scene, edge = _Scene.of(data), _voxel_size(choices, data)
    choices.choose("model.position", [], "A patch's place means nothing.")
    choices.choose("model.distance", False, "A patch's place means nothing.")
    choices.choose("model.columns", edge, "The narrowest columns are one voxel wide.")
    choices.choose("augment.jitter", round(edge / 25, 5), "It is a 25th of a voxel.")
    high = (scene.relief if scene else edge) / edge
    levels = min(max(round(math.log2(max(high, 1))), 4), 6)
    choices.choose("voxelize.levels", levels, f"The taller things stand {high:.0f} voxels high.")
    if scene and scene.indoors:
        choices.choose("patches.widest_object", 8.0, "The clouds are rooms, whose furniture is no wider.")
        choices.choose("augment.slope", 0.0, "Floors are level.")
    else:
        choices.choose("patches.widest_object", 128.0, "Outdoors, a flat roof may be so wide.")
    _features(choices, data, scene)
    size = _size(choices)
    # The patches grow more slowly than the time, so that more time also buys more steps.
    grown = round(_PATCH_VOXELS * max(choices.minutes / 10, 1) ** 0.5)
    voxels = choices.choose(
        "patches.voxels", min(grown, 50_000), "Small patches give many steps in the time."
    )
    batch = choices.choose("train.batch_size", _PATCHES_A_STEP, "Each step should see several places.")
    rarest = min(filter(None, data.classes.values()), default=1)
    balance = 0.75 if rarest < 0.01 else 0.5
    choices.choose("patches.balance", balance, f"The rarest class has {rarest:.1%} of the labels.")
    fixed, each = _PATCH_COSTS.get(size, _PATCH_COSTS["base"])
    steps = choices.schedule(fixed + each * voxels * batch)
    choices.choose("patches.per_epoch", steps * batch, "An epoch is a tenth of the steps that fit the time.")


def plan_scans(choices: Choices, data: Fingerprint) -> None:
    choices.start_from("auto-scans", "The clouds are single scans, which it reads whole.")
    _points_only(choices)
    edge = _voxel_size(choices, data)
    choices.choose("model.columns", rounded(1.7 * edge), "The narrowest columns are about two voxels wide.")
    choices.choose("model.position", ["z"], "With x and y, a few scans would be learnt by heart.")
    choices.choose("model.distance", True, "Points lie farther apart with the distance.")
    choices.choose("model.relative_intensity", True, "Sensors differ in their gain.")
    _features(choices, data, None)
    weights = [round(max(share, 1e-4) ** -0.25, 2) for share in data.classes.values()]
    choices.choose("loss.class_weights", weights, "Each is the fourth root of how rare its class is.")
    plan_made_up(choices, data)
    fixed, each = _SCAN_COSTS.get(_size(choices), _SCAN_COSTS["base"])
    batch = choices.choose("train.batch_size", 1, "Each step already mixes sectors of four scans.")
    choices.schedule(fixed + each * data.points * batch, math.ceil(data.clouds / batch))


def _points_only(choices: Choices) -> None:
    for key in ("model.camera", "model.range_image"):
        choices.choose(key, False, "The plan is for points alone.")


def _voxel_size(choices: Choices, data: Fingerprint) -> float:
    if not (scene := _Scene.of(data)):
        return choices.choose("voxelize.size", 0.05, "The clouds do not show their scale in metres.")
    wanted, finest = _SPACINGS_A_VOXEL[data.kind] * scene.spacing, scene.relief / _VOXELS_HIGH[1]
    coarsest = max(scene.relief / _VOXELS_HIGH[0], scene.spacing)
    reason = (
        f"The points lie {scene.spacing:.2g} m apart, and the taller things are {scene.relief:.2g} m high."
    )
    return choices.choose("voxelize.size", rounded(min(max(wanted, finest), coarsest)), reason)


def _features(choices: Choices, data: Fingerprint, scene: _Scene | None) -> None:
    names, reason = [INTENSITY, *COLOUR, *NORMAL, *RETURNS], "At least half of the clouds have these."
    if scene and scene.spacing > _AIRBORNE_SPACING and data.clouds < _MANY_CLOUDS:
        names = [*NORMAL, *RETURNS]
        reason += " From afar, intensity and colour differ too much between surveys to learn from so few."
    choices.choose("dataset.features", [name for name in names if name in data.fields], reason)


def _size(choices: Choices) -> str:
    size = "base" if choices.minutes >= _WIDE_MINUTES else "small"
    reason = f"From {_WIDE_MINUTES} minutes on, the network is twice as wide."
    return choices.choose("model.size", size, reason)
