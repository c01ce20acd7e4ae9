"""What each of a folder's clouds holds, remembered by digest so that it is decoded once."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from preprocess.arrays import Array
from preprocess.cache.keys import key_of
from preprocess.capture import COLOUR, IGNORED, NORMAL
from preprocess.datasets.base import DatasetSettings, RawFrame
from preprocess.datasets.folder.files import paths_of
from preprocess.datasets.folder.labels import read_ids
from preprocess.datasets.folder.strip import Strip, strip_to_hold_out
from preprocess.errors import NotACloudError, each_or_faults
from preprocess.files import read_kept, write_text
from preprocess.formats.columns import INTENSITY, RETURNS
from preprocess.formats.point_file import LABEL
from preprocess.formats.points import read_points
from preprocess.geometry.borders import Border, borders
from preprocess.geometry.columns import on_the_ground
from preprocess.intake.cloud import MetricCloud, metric_cloud, noise, withheld
from preprocess.intake.fingerprint import Profile, profile_of
from preprocess.intake.sample import sample_rows
from preprocess.progress import progress

READER_VERSION = 2  # raise it when the same files would be read differently
# Other fields, such as time or instance, are used only when asked for: they could give labels away.
USUAL_FEATURES = (INTENSITY, *COLOUR, *NORMAL)
_GROUND_SAMPLE = 2**18


class Contents(BaseModel):
    profile: Profile
    fields: list[str]
    is_las: bool
    ids: dict[int, int]  # points by label, without withheld points and noise
    noise: dict[int, int]
    moments: list[float]  # of the coordinates, to tell a copy in another format
    grounded: dict[int, int]  # of a scan: points on the ground, by label
    borders: list[Border]  # of a scan
    strip: Strip | None  # to hold out, if there is no other cloud
    radius: float = 0.0  # of an object, around its mean


def read_cloud(paths: Mapping[str, Path], settings: DatasetSettings) -> tuple[MetricCloud, Array]:
    """And its ids."""
    file = read_points(paths["cloud"], settings.columns)
    return metric_cloud(file, settings.options, settings.set_aside), read_ids(file, paths.get("labels"))


def contents_of(
    frames: Mapping[str, RawFrame], settings: DatasetSettings, cache_root: Path
) -> dict[str, Contents]:
    """By frame ID, without the files that turn out to be no clouds."""
    root = settings.root
    assert root
    record = cache_root / "inventory" / f"{key_of(str(root.absolute()), READER_VERSION)}-contents.json"
    kept = read_kept(record)
    names = list(dict.fromkeys([*USUAL_FEATURES, *RETURNS, *sorted(settings.features or ())]))
    reading = [settings.unit, settings.up, settings.columns, settings.force, settings.kind, names]
    reading_key = key_of(reading, settings.set_aside, list(Contents.model_fields))
    keys = {frame_id: key_of(_cloud_digests(frame), reading_key) for frame_id, frame in frames.items()}
    if unread := [frame_id for frame_id, key in keys.items() if key not in kept]:
        with progress("looking into new clouds", len(unread), "clouds") as bar:

            def look_into(frame_id: str) -> None:
                bar.update()
                try:
                    cloud, ids = read_cloud(paths_of(frames[frame_id], root), settings)
                    kept[keys[frame_id]] = _contents(cloud, ids, names, settings).model_dump()
                except NotACloudError:
                    kept[keys[frame_id]] = None

            try:
                each_or_faults(look_into, unread)
            finally:
                write_text(record, json.dumps(kept))
    return {frame_id: Contents.model_validate(kept[key]) for frame_id, key in keys.items() if kept[key]}


def _cloud_digests(frame: RawFrame) -> dict[str, str]:
    return {key: one for key, one in frame.digests.items() if key.startswith(("cloud:", "part", "labels:"))}


def _contents(cloud: MetricCloud, ids: Array, names: list[str], settings: DatasetSettings) -> Contents:
    counted, is_noise = ~withheld(cloud.file) & (ids != IGNORED), noise(cloud.file, settings.set_aside)
    axes = [values.take(cloud.rows) for values in cloud.xyz.T] if len(cloud.rows) else []
    profile = profile_of(cloud, names, "scan" if settings.kind == "scan" else "room")
    grounded, meeting = ids[:0], []
    if settings.kind == "scan" and profile.middle:
        rows = sample_rows(cloud.xyz, cloud.rows, _GROUND_SAMPLE)
        xyz, labels = (cloud.xyz[rows] - profile.middle).clip(-1e5, 1e5), ids[rows]
        grounded, meeting = labels[on_the_ground(xyz)], borders(xyz[labels >= 0], labels[labels >= 0])
    share = min(_GROUND_SAMPLE / max(len(cloud.rows), 1), 1)
    scored = cloud.rows[(counted & ~np.isin(ids, settings.ignore))[cloud.rows]]
    return Contents(
        profile=profile,
        grounded={raw_id: round(count / share) for raw_id, count in _counts(grounded[grounded >= 0]).items()},
        borders=meeting,
        strip=strip_to_hold_out(cloud.xyz, scored, ids, profile.sizes.spacing) if profile.sizes else None,
        fields=[name for name in cloud.file.fields if name != LABEL],
        is_las=cloud.file.asprs_classes is not None,
        ids=_counts(ids[counted & ~is_noise]),
        noise=_counts(ids[counted & is_noise]),
        moments=[float(moment(values, dtype=np.float64)) for moment in (np.mean, np.std) for values in axes],
        radius=_radius(axes) if axes and settings.kind == "object" else 0.0,
    )


def _radius(axes: list[Array]) -> float:
    return float(np.max(sum((values - values.mean(dtype=np.float64)) ** 2 for values in axes)) ** 0.5)


def _counts(ids: Array) -> dict[int, int]:
    return {raw_id: count for raw_id, count in enumerate(np.bincount(ids).tolist()) if count}
