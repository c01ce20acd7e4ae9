"""The first step: a point file in metres with z up, and which of its points count."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array, Bool, Float64, Int32
from preprocess.capture import NORMAL
from preprocess.formats.columns import canonical_names
from preprocess.formats.point_file import LABEL, Added, PointFile
from preprocess.intake.coordinates import in_metres, turn_up
from preprocess.intake.options import Options

ASPRS_NOISE = (7, 18)  # low and high
_ROUNDING_SAMPLE, _FAR_FROM_ZERO, _METRES_IN_A_DEGREE = 4096, 10_000, 111_000.0


class SetAside(NamedTuple):
    """Withheld points, noise and ignored classes keep their label in the file, and no network sees them."""

    not_noise: tuple[int, ...] = ()  # those of LAS's ids for noise that the user has given to a class
    ignored: tuple[int, ...] = ()


class Rounding(NamedTuple):
    """Metres between neighbouring values of x or y."""

    by_type: float  # that their type can hold
    seen: float  # that occur, far from zero, where a writer may have run out of digits


@dataclass(frozen=True)
class MetricCloud:
    """Arrays are in the file's point order."""

    file: PointFile
    xyz: Array  # [N, 3] float32 or float64
    turn: Float64  # [3, 3] from the file's axes to these, for row vectors
    aside: Bool  # [N] withheld, noise or of an ignored class
    rows: Int32  # of the others, where they are finite
    unit_known: bool
    projected: bool  # from another CRS, so that no calibration fits it
    rounding: Rounding
    stated_sensor: Float64 | None  # where the file says that it is
    given_sensor: Float64 | None  # and where the user does

    @property
    def path(self) -> Path:
        return self.file.path

    def field(self, name: str) -> Array | None:
        """Normals turn with the cloud. `reflectance` is the intensity, unless a file has both."""
        fields = self.file.fields
        if name in NORMAL and all(one in fields for one in NORMAL):
            column = self.turn[:, NORMAL.index(name)]
            axis = int(np.abs(column).argmax())
            return fields[NORMAL[axis]] if column[axis] > 0 else -fields[NORMAL[axis]]
        if name not in fields:
            (name,) = canonical_names([name], self.path)
        return fields[name] if name in fields and name != LABEL else None


def metric_cloud(file: PointFile, options: Options, set_aside: SetAside) -> MetricCloud:
    xyz, unit_known, scale = in_metres(file.xyz, file.stated, options, file.path)
    # In a CRS of the Earth, up is known.
    turn = turn_up(options.up if options.up and scale is not None else "z")
    if not np.array_equal(turn, np.eye(3)):
        xyz = xyz[:, np.abs(turn).argmax(axis=0)] * turn.sum(axis=0).astype(xyz.dtype)
    aside = _set_aside(file, set_aside)
    rows = np.flatnonzero(np.isfinite(xyz[:, 0] + xyz[:, 1] + xyz[:, 2]) & ~aside).astype(np.int32)

    def converted(point: tuple[float, float, float] | None) -> Float64 | None:
        return None if point is None or scale is None else (point * scale) @ turn

    return MetricCloud(
        file,
        xyz,
        turn,
        aside,
        rows,
        unit_known,
        projected=scale is None,
        rounding=_rounding(file.xyz, rows, scale),
        stated_sensor=converted(file.stated.sensor),
        given_sensor=converted(options.sensor),
    )


def array_file(xyz: Array, fields: Mapping[str, Array], name: str) -> PointFile:
    """Arrays in memory, as a file that states nothing and cannot be written."""
    return PointFile(
        Path(name), xyz.astype(np.result_type(xyz, np.float32), copy=False), fields, name, _unsaved
    )


def _unsaved(labels: Array, added: Added, draft: Path) -> None:
    raise TypeError("arrays have no file to write labels into")


def kept_ids(file: PointFile, aside: Bool) -> Array:
    """Of the points that are set aside."""
    ids = file.fields[LABEL][aside]
    return ids if file.asprs_classes is None else np.where(ids >= 0, ids, file.asprs_classes[aside])


def own_ids(file: PointFile) -> Array | None:
    """The labels that a file certainly holds."""
    return None if file.guessed_names else file.fields.get(LABEL)


def withheld(file: PointFile) -> Bool:
    return np.zeros(len(file.xyz), bool) if file.withheld is None else file.withheld


def noise(file: PointFile, ids: SetAside) -> Bool:
    if file.asprs_classes is None:
        return np.zeros(len(file.xyz), bool)
    return np.isin(file.asprs_classes, ASPRS_NOISE) & ~np.isin(file.fields[LABEL], ids.not_noise)


def _set_aside(file: PointFile, ids: SetAside) -> Bool:
    aside = withheld(file) | noise(file, ids)
    if not ids.ignored or (labels := own_ids(file)) is None:
        return aside
    ignored = np.isin(labels, ids.ignored)
    # Outside LAS, where an id has no fixed meaning, one that is everywhere only holds the label's place.
    return aside if ignored.all() and file.asprs_classes is None else aside | ignored


def _rounding(stored: Array, rows: Int32, scale: Float64 | None) -> Rounding:
    if not len(rows):
        return Rounding(0.0, 0.0)
    xy = stored[np.random.default_rng(0).choice(rows, _ROUNDING_SAMPLE), :2]
    size = np.median(np.abs(xy), axis=0).max()
    metres = float(scale[0]) if scale is not None else _METRES_IN_A_DEGREE if size <= 360 else 1.0
    steps = [float(np.diff(values).min()) for values in map(np.unique, xy.T) if len(values) > 4]
    seen = max((step for step in steps if step * _FAR_FROM_ZERO < size), default=0.0)
    return Rounding(float(np.spacing(size)) * metres, seen * metres)
