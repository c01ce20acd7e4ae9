"""The last step: what a cloud needs to be like the training data, and the cloud with that done."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from preprocess.arrays import Array, Float32, Float64, Int32
from preprocess.capture import IGNORED, NORMAL, Capture, Kind, Photo
from preprocess.errors import InputError
from preprocess.formats.point_file import blocks
from preprocess.geometry.normals import estimate_normals
from preprocess.intake.cloud import MetricCloud
from preprocess.intake.comparison import check_geometry
from preprocess.intake.features import Scale, feature_scales
from preprocess.intake.fingerprint import Fingerprint, Profile
from preprocess.intake.options import Options
from preprocess.intake.sample import draw_sample
from preprocess.intake.sensor import Point, place_sensor, sensor_in_middle


class Conversion(BaseModel):
    """It holds only what changes the cloud, since it is part of a shard's key."""

    kind: Kind
    sensor: Point = (0.0, 0.0, 0.0)  # of a scan, in metres with z up
    estimated: bool = False  # the sensor's place comes from the points
    scales: dict[str, Scale]  # of the features that the cloud has
    absent: dict[str, float]  # and the values that stand in for the others


def conversion_for(profile: Profile, trained: Fingerprint, options: Options, source: object) -> Conversion:
    """Refuses a cloud that no conversion is certain to suit."""
    check_geometry(profile, trained, options, source)
    scales = feature_scales(profile.values, trained.features, options, source)
    absent = {name: feature.mean for name, feature in trained.features.items() if name not in scales}
    conversion = Conversion(kind=trained.kind, scales=scales, absent=absent)
    if profile.given_sensor:
        conversion.sensor = profile.given_sensor
    elif viewpoint := profile.viewpoint:
        if not (sensor := place_sensor(viewpoint, trained.geometry, force=options.force)):
            remedy = "Move its origin there" if options.in_config else "Give its place with `--sensor X Y Z`"
            raise InputError(
                f"{source}: its sensor is not at its origin, and too little ground surrounds it to find it. "
                f"{remedy}, or go on from the cloud's middle with {options.named('force')}."
            )
        conversion.sensor = sensor
        conversion.estimated = not (viewpoint.claim and viewpoint.claim.place == sensor)
    return conversion


def with_own_sensor(
    conversion: Conversion, cloud: MetricCloud, rows: Int32, trained: Fingerprint
) -> Conversion:
    """For a piece of a map, or stray points, which no one sensor saw."""
    if not (sample := draw_sample(cloud.xyz, rows)):
        return conversion.model_copy(update={"kind": "room", "estimated": False})  # ingest centres a room
    return conversion.model_copy(
        update={"sensor": sensor_in_middle(sample, trained.geometry), "estimated": False}
    )


def to_capture(
    cloud: MetricCloud,
    rows: Int32,
    conversion: Conversion,
    names: Sequence[str],
    photos: Sequence[Photo] = (),
) -> Capture:
    """Of these rows, moved to the sensor or near to the origin, so that float32 keeps their detail."""
    if photos and cloud.projected:
        raise InputError(f"{cloud.path} is not on a flat grid, so no calibration fits it. Project it first.")
    offset = (
        np.array(conversion.sensor) if conversion.kind == "scan" else _middle(cloud, rows, conversion.kind)
    )
    points = np.empty((len(rows), 3 + len(names)), np.float32)
    with np.errstate(over="ignore"):
        for block in blocks(len(rows)):
            xyz = cloud.xyz.take(rows[block], axis=0)
            if offset.any():
                # A missed return lies at zero wherever the sensor is, and so it must stay.
                xyz = xyz - (offset * xyz.any(axis=1, keepdims=True) if conversion.kind == "scan" else offset)
            points[block, :3] = xyz
    for column, name in enumerate(names, 3):
        values = cloud.field(name) if name in conversion.scales else None
        points[:, column] = (
            conversion.absent[name] if values is None else _scaled(values[rows], conversion.scales[name])
        )
    if set(NORMAL) <= set(conversion.absent):
        points[:, [3 + names.index(name) for name in NORMAL]] = estimate_normals(points[:, :3])
    moved = tuple(_turned(photo, cloud.turn, offset) for photo in photos)
    classes = np.full(len(rows), IGNORED, np.int16)
    return Capture(points, classes, moved, cloud.path, conversion.kind, tuple(offset.tolist()))


def _middle(cloud: MetricCloud, rows: Int32, kind: Kind) -> Float64:
    """The median; for a room in whole metres, so that subtracting it rounds nothing."""
    middle = np.array([np.quantile(values.take(rows), 0.5, method="higher") for values in cloud.xyz.T])
    return (middle.round() if kind == "room" else middle).astype(np.float64)


def _scaled(values: Array, scale: Scale) -> Float32:
    scaled = values * np.float64(scale.factor) + scale.offset
    if scale.fill is not None:
        scaled[~np.isfinite(scaled)] = scale.fill
    return (scaled.clip(*scale.bounds) if scale.bounds else scaled).astype(np.float32)


def _turned(photo: Photo, turn: Float64, offset: Float64) -> Photo:
    pose = photo.camera.cloud_to_camera
    camera = replace(photo.camera, cloud_to_camera=np.column_stack([pose[:, :3] @ turn, pose[:, 3]]))
    return replace(photo, camera=camera.for_origin(offset))
