"""A user's own objects, with a folder for each class. docs/own-objects.md gives the layout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Int32
from preprocess.capture import Capture
from preprocess.datasets.base import DatasetSettings, RawFrame, Survey
from preprocess.datasets.folder import findings
from preprocess.datasets.folder.contents import Contents, contents_of, read_cloud
from preprocess.datasets.folder.dataset import CONVERSION, OwnFolder, conversion_of, listed_classes
from preprocess.datasets.folder.files import FolderFiles
from preprocess.datasets.objects.class_folders import ClassSplits, by_class, class_id
from preprocess.datasets.objects.traits import Traits, traits_of
from preprocess.errors import InputError, each_or_faults
from preprocess.formats.columns import plain_name
from preprocess.formats.layout import CLASS_LIST
from preprocess.geometry.farthest import farthest_points
from preprocess.intake.cloud import MetricCloud
from preprocess.intake.conversion import conversion_for, to_capture
from preprocess.intake.features import by_feature
from preprocess.intake.fingerprint import Fingerprint, fingerprint_of

KEPT_POINTS = 4096  # the farthest of an object; a model's own farthest points are the first of these
_CLASS = "class"  # among a frame's digests


@dataclass(frozen=True)
class _Objects:
    files: FolderFiles
    splits: dict[str, list[str]]
    missing: list[str]
    contents: dict[str, Contents]  # of the objects in those splits
    classes: dict[int, str]
    names: dict[str, str]  # of each object's class

    @classmethod
    def found(cls, files: FolderFiles, settings: DatasetSettings, cache_root: Path) -> "_Objects":
        splits = ClassSplits(files, settings)
        contents = contents_of(files.frames(splits.candidates, images=False), settings, cache_root)
        contents = {one: cloud for one, cloud in contents.items() if cloud.profile.points}
        members = by_class(contents)
        if loose := members.get(None):
            raise InputError(
                f"{findings.some([files.clouds[one] for one in loose])} must lie in a class's folder, as in "
                "chair/a.ply or train/chair/a.ply. A class cannot have a split's name, such as `train`."
            )
        folders = sorted(filter(None, members))
        classes = settings.classes or listed_classes(files).names or dict(enumerate(folders))
        ids = {folder: _listed_id(folder, classes, files.clouds[members[folder][0]]) for folder in folders}
        wanted = [folder for folder in folders if ids[folder] not in settings.ignore]
        if len({classes[ids[folder]] for folder in wanted}) < 2:
            raise InputError(
                f"{files.root} has fewer than two classes of objects: {', '.join(wanted) or 'none'}. "
                "Set dataset.root to the folder that holds a folder for each class."
            )
        names = {one: classes[ids[folder]] for folder in wanted for one in members[folder]}
        chosen = splits.among(names, cache_root)
        if "val" not in chosen:
            raise InputError(f"{files.root} has no object to hold out. Give a class at least two objects.")
        return cls(files, chosen, splits.missing, {one: contents[one] for one in names}, classes, names)

    def clouds(self, split: str | None = None) -> dict[Path, Contents]:
        ids = self.splits[split] if split else self.contents
        return {self.files.clouds[one]: self.contents[one] for one in ids}

    def training(self, names: Sequence[str]) -> dict[str, list[Contents]]:
        members: dict[str, list[Contents]] = {name: [] for name in names}
        for one in self.splits["train"]:
            members[self.names[one]].append(self.contents[one])
        return members


class ObjectFolder(OwnFolder):
    task = "classification"

    @classmethod
    def completed(cls, settings: DatasetSettings, cache_root: Path) -> DatasetSettings:
        asked = settings.features and tuple(map(plain_name, settings.features))
        given = {"kind": "object", "up": settings.up or "z", "features": asked}
        settings = settings.model_copy(update=given)
        objects = cls(settings, cache_root)._objects()
        features = findings.found_features(objects.clouds("train").values(), asked)
        scales = by_feature(settings.scales, features)
        return settings.model_copy(
            update={"classes": objects.classes, "features": features, "scales": scales}
        )

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        """The test split comes with the others, if there is one."""
        objects = self._objects()
        findings.check_features(objects.clouds("train"), self.features)
        fingerprint, frames = self._summed_up(objects), objects.files.frames(objects.contents, images=False)
        notes = list(self._remarks(objects, frames, fingerprint))
        # Objects differ in size and brightness by nature, which is no reason to refuse one.
        options = replace(self.settings.options, force=True)

        def convert(one: str) -> None:
            path = objects.files.clouds[one]
            conversion = conversion_for(objects.contents[one].profile, fingerprint, options, path)
            frames[one].digests.update({CONVERSION: conversion.model_dump_json(), _CLASS: objects.names[one]})

        each_or_faults(convert, frames)
        members = {split: [frames[one] for one in ids] for split, ids in objects.splits.items()}
        return Survey(members, False, objects.missing, notes, fingerprint)

    def read(self, frame: RawFrame) -> Capture:
        cloud, _ = read_cloud(self._unchanged_paths(frame), self.settings)
        capture = to_capture(cloud, cloud.rows, conversion_of(frame), self.features)
        points = capture.points[_kept(capture)]
        number = self.class_map.names.index(frame.digests[_CLASS])
        return replace(capture, points=points, classes=np.full(len(points), number, np.int16))

    def traits(self) -> Traits:
        objects = self._objects()
        summary, training = self._summed_up(objects), objects.training(self.class_map.names)
        return traits_of(training, list(objects.contents.values()), summary.fields, summary.unit_known)

    def training_fingerprint(self) -> Fingerprint:
        return self._summed_up(self._objects())

    def _rows_read(self, frame: RawFrame, cloud: MetricCloud) -> Int32:
        return cloud.rows[_kept(to_capture(cloud, cloud.rows, conversion_of(frame), self.features))]

    def _objects(self) -> _Objects:
        return _Objects.found(self._files(), self.settings, self.cache_root)

    def _summed_up(self, objects: _Objects) -> Fingerprint:
        counts = {name: len(members) for name, members in objects.training(self.class_map.names).items()}
        profiles = [cloud.profile for cloud in objects.clouds("train").values()]
        return fingerprint_of(profiles, "object", self.features, counts, self.settings.options)

    def _remarks(self, objects: _Objects, frames: dict[str, RawFrame], summary: Fingerprint) -> Iterator[str]:
        files = objects.files
        unread = {
            "of an unknown kind": files.tree.strays(files.folders),
            "without points, in no split or ignored": [
                path for one, path in files.clouds.items() if one not in frames
            ],
        }
        for reason, paths in unread.items():
            if paths:
                yield f"not used ({reason}): {findings.some(paths)}."
        if untrained := [name for name, share in summary.classes.items() if not share]:
            yield f"there is no object of {', '.join(untrained)} to train on. Check the folders' names."
        digests = {one: tuple(frame.digests.values()) for one, frame in frames.items()}
        trained = {digests[one] for one in objects.splits["train"]}
        held_out = sorted(frames.keys() - set(objects.splits["train"]))
        if copies := [files.clouds[one] for one in held_out if digests[one] in trained]:
            yield f"{findings.some(copies)}: held out, but also trained on, which flatters the scores."
        yield from findings.feature_notes(objects.clouds(), objects.clouds("train"), self.features)


def _kept(capture: Capture) -> Array | slice:
    if len(capture.points) <= KEPT_POINTS:
        return slice(None)
    return np.sort(farthest_points(np.ascontiguousarray(capture.points[:, :3]), KEPT_POINTS))


def _listed_id(folder: str, classes: dict[int, str], member: Path) -> int:
    if (raw_id := class_id(folder, classes)) is None:
        raise InputError(
            f"{member} lies in the folder {folder}, which the class list lacks. "
            f"Add it to dataset.classes (or {CLASS_LIST}), or remove that list."
        )
    return raw_id
