"""A profile sums up one cloud, and a fingerprint the clouds that a run was trained on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low

from pydantic import BaseModel, Field

from preprocess.capture import Kind
from preprocess.intake.cloud import MetricCloud, Rounding
from preprocess.intake.features import Feature, trained_features
from preprocess.intake.geometry import Axis, Sizes, measure_geometry
from preprocess.intake.options import Options
from preprocess.intake.sample import draw_sample, sample_rows
from preprocess.intake.sensor import Point, Viewpoint, find_viewpoint, sensor_spans
from preprocess.intake.span import Span
from preprocess.intake.up_axis import other_axis
from preprocess.intake.values import Values, groups_of, is_blank, measure_values

_VALUES_SAMPLED = 2**18
_SWEEP_WIDTH, _SWEEP_POINTS = 20.0, 400_000
_OTHER_UNIT = 30  # times the usual spacing


class Profile(BaseModel):
    points: int
    unit_known: bool
    rounding: Rounding
    guessed_names: bool
    values: dict[str, Values]  # of the fields that are there and are not blank
    given_sensor: Point | None
    # A cloud of very few points has none of the rest.
    middle: Point | None = None
    sizes: Sizes | None = None
    axes: dict[str, Axis] = {}
    viewpoint: Viewpoint | None = None  # of a scan

    @property
    def is_a_sweep(self) -> bool:
        """Of a moving LiDAR, outdoors. A scanner on a tripod takes many more points."""
        seen = self.viewpoint and self.viewpoint.sweep and self.viewpoint.claim
        return bool(seen and self.sizes and self.sizes.width > _SWEEP_WIDTH and self.points <= _SWEEP_POINTS)

    def is_wider_than_a_sweep(self, width: float) -> bool:
        if self.given_sensor or not (self.viewpoint and self.sizes):
            return False
        return not self.viewpoint.sweep and self.sizes.width > 1.5 * width


class Fingerprint(BaseModel):
    kind: Kind
    clouds: int = 0  # that were measured
    unit_known: bool = False  # for most of them
    geometry: dict[str, Span] = {}  # in metres, or as shares of the points: see Sizes, Axis and sensor_spans
    features: dict[str, Feature]
    classes: dict[str, float] = {}  # shares of the labelled points
    points: int = 0  # of the median cloud
    fields: list[str] = []  # that at least half of the clouds have, whether or not they are features
    grounded: dict[str, float] = {}  # in a folder of scans: the share of each class that lies on the ground
    # Likewise, for the plan alone: for two classes, the columns that hold both, and those with a kerb
    borders: dict[str, dict[str, tuple[int, int]]] = Field(default={}, exclude=True)


def profile_of(cloud: MetricCloud, names: Iterable[str], kind: Kind) -> Profile:
    profile = Profile(
        points=len(cloud.rows),
        unit_known=cloud.unit_known,
        rounding=cloud.rounding,
        guessed_names=cloud.file.guessed_names and bool(cloud.file.fields),
        values=_field_values(cloud, names),
        given_sensor=None if cloud.given_sensor is None else tuple(cloud.given_sensor.tolist()),
    )
    if not (sample := draw_sample(cloud.xyz, cloud.rows)):
        return profile
    profile.middle = tuple(sample.middle.tolist())
    profile.sizes, profile.axes = measure_geometry(sample)
    if kind == "scan":
        profile.viewpoint = find_viewpoint(sample, cloud.stated_sensor)
    return profile


def fingerprint_of(
    profiles: Sequence[Profile], kind: Kind, names: Sequence[str], counts: Mapping[str, int], options: Options
) -> Fingerprint:
    """`counts` are the points of each class."""
    usual, having = _usual(profiles, kind), Counter(name for one in profiles for name in one.values)
    rows = [one.sizes._asdict() | one.axes["z"]._asdict() for one in usual if one.sizes]
    geometry = {name: Span.of(row[name] for row in rows) for name in rows[0]} if rows else {}
    return Fingerprint(
        kind=kind,
        clouds=len(profiles),
        unit_known=2 * sum(one.unit_known for one in profiles) > len(profiles),
        geometry=geometry | sensor_spans([one.viewpoint for one in usual if one.viewpoint]),
        features=trained_features([one.values for one in profiles], names, options),
        points=median_low(one.points for one in profiles),
        fields=[name for name, count in having.items() if 2 * count >= len(profiles)],
        classes={name: count / max(sum(counts.values()), 1) for name, count in counts.items()},
    )


def _usual(profiles: Sequence[Profile], kind: Kind) -> list[Profile]:
    """A few clouds in another unit or on their side must not make their like seem normal."""
    spacings = [(one, one.sizes.spacing) for one in profiles if one.sizes]
    if not spacings or kind == "object":
        return list(profiles)
    middle = median_low(spacing for _, spacing in spacings)
    usual = [one for one, spacing in spacings if middle / _OTHER_UNIT <= spacing <= middle * _OTHER_UNIT]
    upright = [one for one in usual if not other_axis(one.axes, {})]
    return upright if 2 * len(upright) > len(usual) else usual


def _field_values(cloud: MetricCloud, names: Iterable[str]) -> dict[str, Values]:
    sampled, found = sample_rows(cloud.xyz, cloud.rows, _VALUES_SAMPLED), dict[str, Values]()
    for group in groups_of(names):
        channels = []
        for name in group:
            if (values := cloud.field(name)) is not None:
                channels.append(measure_values(values[cloud.rows], values[sampled]))
        measured = [one for one in channels if one]
        if len(measured) == len(group) and not is_blank(group, measured, len(cloud.rows)):
            found |= zip(group, measured, strict=True)
    return found
