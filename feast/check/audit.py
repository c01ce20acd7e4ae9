"""What a sample of the raw frames says about a dataset, and what in it looks wrong."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feast.pipeline.plan import Plan
from preprocess.arrays import Array
from preprocess.capture import COLOUR, Kind
from preprocess.datasets.base import RawFrame
from preprocess.geometry.projection import project
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST, Cloud
from preprocess.stages.memory import computed_frame
from preprocess.stages.range_images import RANGE_IMAGES

_ALMOST_NONE = 0.01  # of a frame's points; a car's camera sees a tenth or more
_CLAMPED = 0.1  # of a scan's points, beyond the range image's edges
_TOO_FAR = 1000.0  # metres, for most of a scan's points


@dataclass(frozen=True)
class FrameAudit:
    id: str
    kind: Kind
    points: int
    masked: int
    classes: Array  # points, or objects, of each class; then the unlabelled ones
    ranges: Array  # [3 + F, 3] least, mean and greatest of x, y, z and the features
    coverage: list[float]  # share of the points in each camera's image
    covered: float  # and in any
    reach: float  # median distance from the origin
    clamped: float  # share of the points above or below the range image
    read_seconds: float

    @property
    def blind(self) -> bool:
        """One photograph of a room may well hold few of its points, so rooms are judged by all together."""
        shares = self.coverage if self.kind == "scan" else [self.covered]
        return bool(self.coverage) and min(shares) < _ALMOST_NONE


def evenly_spaced[Item](items: Sequence[Item], count: int) -> list[Item]:
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(count, len(items)))]


def read_frame(plan: Plan, raw: RawFrame) -> Frame:
    return computed_frame(raw.id, plan.dataset.read(raw), plan.config.all_stages)


def audit_frame(plan: Plan, raw: RawFrame) -> FrameAudit:
    started = time.perf_counter()
    frame = read_frame(plan, raw)
    seconds = time.perf_counter() - started
    cloud, columns = frame.load(INGEST), len(plan.dataset.class_map.ids) + 1
    classes = cloud.classes[:1] if plan.dataset.task == "classification" else cloud.classes
    values = np.hstack([cloud.xyz + cloud.origin, cloud.features])
    in_image = np.zeros((len(cloud.cameras), cloud.usable), bool)
    for row, camera in zip(in_image, cloud.cameras, strict=True):
        row[project(cloud.xyz, camera).points] = True
    return FrameAudit(
        id=raw.id,
        kind=cloud.kind,
        points=cloud.usable + cloud.masked,
        masked=cloud.masked,
        classes=np.bincount(classes % columns, minlength=columns),
        ranges=np.stack([values.min(axis=0), values.mean(axis=0), values.max(axis=0)], axis=1),
        coverage=in_image.mean(axis=1).tolist(),
        covered=float(in_image.any(axis=0).mean()),
        reach=float(np.median(np.linalg.norm(cloud.xyz, axis=1))),
        clamped=_clamped_share(plan, cloud),
        read_seconds=seconds,
    )


def summarise_split(plan: Plan, split: str, audits: Sequence[FrameAudit]) -> dict[str, Any]:
    *counts, unlabelled = np.sum([audit.classes for audit in audits], axis=0).tolist()
    classes = dict(zip(plan.dataset.class_map.names, counts, strict=True))
    points = [audit.points for audit in audits]
    return {
        "frames": len(plan.splits[split]),
        "frames_read": [audit.id for audit in audits],
        "points": sum(points),
        "points_per_frame": {"min": min(points), "mean": float(np.mean(points)), "max": max(points)},
        "points_masked": sum(audit.masked for audit in audits),
        "classes": classes,
        "unlabelled": unlabelled,
        "classes_missing": [name for name, count in classes.items() if not count],
    }


def value_ranges(plan: Plan, audits: Sequence[FrameAudit]) -> dict[str, dict[str, float]]:
    low, mean, high = np.stack([audit.ranges for audit in audits]).T
    means = np.average(mean, axis=1, weights=[audit.points - audit.masked for audit in audits])
    return {
        name: {"min": float(low[row].min()), "mean": float(means[row]), "max": float(high[row].max())}
        for row, name in enumerate([*"xyz", *plan.dataset.features])
    }


def camera_coverage(audits: Sequence[FrameAudit]) -> dict[str, Any]:
    """Mean shares of the points that lie in an image, hidden or not."""
    pictured = [audit for audit in audits if audit.coverage]
    cameras = range(max((len(audit.coverage) for audit in pictured), default=0))
    return {
        "frames_with_images": len(pictured),
        "in_any_image": float(np.mean([audit.covered for audit in pictured] or 0)),
        "in_each_image": [
            float(np.mean([audit.coverage[camera] for audit in pictured if audit.coverage[camera:]]))
            for camera in cameras
        ],
    }


def data_warnings(plan: Plan, audits: Sequence[FrameAudit], summary: dict[str, Any]) -> Iterator[str]:
    if plan.missing:
        yield f"the data lacks {', '.join(plan.missing)}."
    yield from plan.warnings
    for name, split in summary["splits"].items():
        where = name if len(split["frames_read"]) == split["frames"] else f"the sample of {name}"
        if split["classes_missing"]:
            yield f"{where} has no {', '.join(split['classes_missing'])}."
    for name, values in summary["ranges"].items():
        if values["min"] == values["max"]:
            yield f"{name} is {values['min']:g} at every point read."
        elif name in COLOUR and not 0 <= values["min"] <= values["max"] <= 1:
            yield f"{name} reaches from {values['min']:g} to {values['max']:g}; colours should lie in [0, 1]."
    scans = [audit for audit in audits if audit.kind == "scan"]
    faults = {
        "a camera has under 1% of the points in view. Check the calibration's direction and units": [
            audit for audit in audits if audit.blind
        ],
        "there is no image": [audit for audit in audits if plan.config.inputs.camera and not audit.coverage],
        "most points are masked, being NaN, infinite, zero or set aside": [
            audit for audit in audits if 2 * audit.masked > audit.points
        ],
        "most points lie over 1 km from the sensor. Coordinates should be in metres from it": [
            audit for audit in scans if audit.reach > _TOO_FAR
        ],
        "over 10% of the points lie above or below the range image. Widen range_images.up and down": [
            audit for audit in scans if audit.clamped > _CLAMPED
        ],
    }
    for fault, frames in faults.items():
        if frames:
            yield f"in {len(frames)} of the {len(audits)} frames read, such as {frames[0].id}, {fault}."


def _clamped_share(plan: Plan, cloud: Cloud) -> float:
    if RANGE_IMAGES.name not in plan.config.needed_stages:
        return 0.0
    x, y, z = cloud.xyz.T
    elevation, image = np.degrees(np.arctan2(z, np.hypot(x, y))), plan.config.range_images
    return float(np.mean((elevation > image.up) | (elevation < image.down)))
