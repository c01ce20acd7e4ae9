"""A user's own folder of labelled clouds. docs/own-data.md gives the layout."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from preprocess.arrays import Array, Bool, Int32
from preprocess.cache.inventory import Inventory, check_unchanged, file_digest
from preprocess.capture import IGNORED, Capture, Kind
from preprocess.datasets.base import ClassMap, Dataset, DatasetSettings, RawFrame, Survey
from preprocess.datasets.folder import findings
from preprocess.datasets.folder.contents import READER_VERSION, Contents, contents_of, read_cloud
from preprocess.datasets.folder.files import FolderFiles, paths_of
from preprocess.datasets.folder.labels import ClassList, read_class_list
from preprocess.datasets.folder.splits import FolderSplits
from preprocess.datasets.folder.strip import Strip
from preprocess.errors import InputError, each_or_faults
from preprocess.formats.columns import plain_name
from preprocess.formats.layout import CLASS_LIST
from preprocess.formats.photos import read_calibration, read_photo
from preprocess.intake.cloud import MetricCloud
from preprocess.intake.comparison import check_up
from preprocess.intake.conversion import Conversion, conversion_for, to_capture
from preprocess.intake.features import by_feature
from preprocess.intake.fingerprint import Fingerprint, fingerprint_of

CONVERSION = "conversion"  # a frame's own, among its digests: it is in the key, and the fingerprint is not
_PROBED, _SWEEP_BYTES = 3, 40 * 10**6
_STRIP, _SIDE = "strip", "side"  # likewise, of the two frames that a single cloud is split into


@dataclass(frozen=True)
class _Look:
    files: FolderFiles
    splits: dict[str, list[str]]
    missing: list[str]
    contents: dict[str, Contents]  # of the unlabelled clouds too
    not_clouds: list[str]

    @classmethod
    def into(cls, files: FolderFiles, settings: DatasetSettings, cache_root: Path) -> "_Look":
        splits = FolderSplits(files, settings)
        contents = contents_of(files.frames(splits.candidates, images=False), settings, cache_root)
        labelled = {one for one, cloud in contents.items() if findings.is_labelled(cloud, settings)}
        filled = {one for one, cloud in contents.items() if cloud.profile.points}
        return cls(
            files,
            splits.among(labelled, cache_root)
            if settings.needs_labels
            else splits.with_unlabelled(filled, labelled, cache_root),
            splits.missing,
            contents,
            sorted(set(splits.candidates) - set(contents)),
        )

    def ids(self, *splits: str) -> list[str]:
        """Of all splits, if none is named."""
        return sorted({one for split in splits or self.splits for one in self.splits.get(split, ())})

    def clouds(self, *splits: str) -> dict[Path, Contents]:
        return {self.files.clouds[one]: self.contents[one] for one in self.ids(*splits)}


class OwnFolder(Dataset):
    """Classes and features come from the settings alone, and are empty until those are completed."""

    scores_empty_classes = False

    def __init__(self, settings: DatasetSettings, cache_root: Path) -> None:
        super().__init__(settings, cache_root)
        ids: dict[str, tuple[int, ...]] = {}
        for raw_id, name in sorted((settings.classes or {}).items()):
            if raw_id not in settings.ignore:
                ids[name] = (*ids.get(name, ()), raw_id)
        self.class_map = ClassMap(ids, settings.ignore)
        self.features = settings.features or ()
        self.allows_no_label = bool(settings.ignore)

    @classmethod
    def completed(cls, settings: DatasetSettings, cache_root: Path) -> DatasetSettings:
        files = cls(settings, cache_root)._files()
        listed = ClassList(settings.classes, False) if settings.classes else listed_classes(files)
        unlabelled = settings.unlabelled
        given = {
            "classes": listed.names or None,
            "ignore": tuple(dict.fromkeys([*settings.ignore, *(unlabelled or ())])),
            "unlabelled": findings.usually_unlabelled(settings) if unlabelled is None else unlabelled,
            "features": settings.features and tuple(map(plain_name, settings.features)),
            "kind": settings.kind or "room",
        }
        settings = settings.model_copy(update=given)
        look = _Look.into(files, settings, cache_root)
        training = look.clouds("train").values()
        clouds = [cloud for cloud in look.clouds().values() if findings.is_labelled(cloud, settings)]
        if clouds and listed.counted and (last := max(listed.names)) not in findings.id_counts(clouds):
            raise InputError(
                f"{files.root / CLASS_LIST} names the ids 0 to {last}, but no point has {last}. If its first "
                f"line, `{listed.names[0]}`, is a title, remove it. If not, write each line as `7 car`."
            )
        features = findings.found_features(training, settings.features)
        found = {
            "classes": settings.classes or findings.found_classes(clouds, settings) or None,
            "unlabelled": findings.found_unlabelled(training, settings) if unlabelled is None else unlabelled,
            "features": features,
            "scales": by_feature(settings.scales, features),
        }
        return settings.model_copy(update=found)

    @classmethod
    def holds_sweeps(cls, settings: DatasetSettings, cache_root: Path) -> bool:
        """Whether the first clouds are each one turn of a LiDAR at their origin."""
        files = cls(settings, cache_root)._files()
        frames = files.frames(FolderSplits(files, settings).candidates[:_PROBED], images=False)
        frames = {one: frame for one, frame in frames.items() if files.size(one) <= _SWEEP_BYTES}
        probed = contents_of(frames, settings.model_copy(update={"kind": "scan"}), cache_root).values()
        return bool(probed) and all(cloud.profile.is_a_sweep for cloud in probed)

    @property
    def identity(self) -> object:
        reading = self.settings.model_dump(mode="json", include={"kind", "unit", "up", "columns", "force"})
        classes = super().identity if self.settings.needs_labels else None
        return [classes, self.features, reading, self.settings.set_aside, READER_VERSION]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        """The test split comes with the others, if there is one."""
        look = _Look.into(self._files(), self.settings, self.cache_root)
        training = look.clouds("train")
        if self.settings.needs_labels:
            self._check_classes(look)
        findings.check_features(training, self.features)
        findings.check_copies(training, look.clouds("val", "test"))
        fingerprint = self._fingerprint(training)
        frames = look.files.frames(look.ids(), images=self.settings.images)

        def convert(frame_id: str) -> None:
            profile, path = look.contents[frame_id].profile, look.files.clouds[frame_id]
            conversion = conversion_for(profile, fingerprint, self.settings.options, path)
            frames[frame_id].digests[CONVERSION] = conversion.model_dump_json()

        each_or_faults(convert, frames)
        paths = [paths_of(frame, self.root) for frame in frames.values()]
        if look.files.inventory.live:
            for path in {one for roles in paths for role, one in roles.items() if "calibration" in role}:
                read_calibration(path)
        notes = [*self._notes(look, fingerprint), *(self._image_notes(paths) if needs_images else ())]
        members = {split: [frames[one] for one in ids] for split, ids in look.splits.items()}
        if "val" not in members and self.settings.needs_labels:
            ((path, cloud),) = training.items()
            members = _split_by_area(members.pop("train")[0], path, cloud.strip) | members
            notes.append(f"{path} is the only cloud to train on, so {cloud.strip} is held out.")
        return Survey(members, False, look.missing, notes, fingerprint)

    def read(self, frame: RawFrame) -> Capture:
        paths = self._unchanged_paths(frame)
        cloud, ids = read_cloud(paths, self.settings)
        photos = [
            read_photo(path, paths[role.replace("image", "calibration")])
            for role, path in paths.items()
            if role.startswith("image")
        ]
        rows, ids[cloud.aside] = cloud.rows, IGNORED
        if not self.settings.needs_labels:  # a cloud without labels may hold any placeholder
            ids[:] = IGNORED
        if _STRIP in frame.digests:
            rows, is_scored = _side(frame, cloud)
            ids = np.where(is_scored, ids[rows], IGNORED)
        capture = to_capture(cloud, rows, conversion_of(frame), self.features, photos)
        if len(points := capture.points) < len(ids):
            points = np.full((len(ids), capture.points.shape[1]), np.nan, np.float32)
            points[rows] = capture.points
        return replace(capture, points=points, classes=self.class_map.to_classes(ids, cloud.path))

    def training_fingerprint(self) -> Fingerprint:
        return self._fingerprint(_Look.into(self._files(), self.settings, self.cache_root).clouds("train"))

    def stored_xyz(self, frame: RawFrame) -> Array:
        """The file's own coordinates of the points that `read` gives."""
        cloud, _ = read_cloud(self._unchanged_paths(frame), self.settings)
        return cloud.file.xyz[self._rows_read(frame, cloud)]

    def _check_classes(self, look: _Look) -> None:
        findings.check_ids(look.clouds(), self.settings)
        if len(self.class_map.ids) < 2:
            raise InputError(
                f"{self.root} has fewer than two classes. Check its labels, "
                "dataset.classes and dataset.ignore."
            )

    def _rows_read(self, frame: RawFrame, cloud: MetricCloud) -> Int32 | slice:
        return _side(frame, cloud)[0] if _STRIP in frame.digests else slice(None)

    def _unchanged_paths(self, frame: RawFrame) -> dict[str, Path]:
        paths = paths_of(frame, self.root)
        for path, digest in zip(paths.values(), frame.digests.values(), strict=False):
            check_unchanged(path, file_digest(path), digest)
        return paths

    def _files(self) -> FolderFiles:
        return FolderFiles(
            Inventory(self.root, self.cache_root, rescan=self.settings.rescan), self.cache_root
        )

    def _fingerprint(self, training: Mapping[Path, Contents]) -> Fingerprint:
        options, by_id = self.settings.options, findings.id_counts(training.values())
        counts = {name: sum(by_id[raw_id] for raw_id in ids) for name, ids in self.class_map.ids.items()}
        profiles = {path: cloud.profile for path, cloud in training.items()}
        check_up(profiles, options)
        kind: Kind = "scan" if self.settings.kind == "scan" else "room"
        fingerprint = fingerprint_of(list(profiles.values()), kind, self.features, counts, options)
        for name, ids in self.class_map.ids.items() if kind == "scan" else ():
            grounded = sum(cloud.grounded.get(raw_id, 0) for cloud in training.values() for raw_id in ids)
            fingerprint.grounded[name] = grounded / max(counts[name], 1)
        fingerprint.borders = findings.class_borders(training.values(), self.class_map)
        return fingerprint

    def _notes(self, look: _Look, fingerprint: Fingerprint) -> Iterator[str]:
        clouds, used = look.files.clouds, set(look.ids())
        looked_into = {*look.contents, *look.not_clouds}
        unread = {
            "of an unknown kind, or labels without a cloud": look.files.tree.strays(look.files.folders),
            "in no split": [path for one, path in clouds.items() if one not in looked_into],
            "text without rows of points": [clouds[one] for one in look.not_clouds],
            "no labels in a field `label` or a file NAME.labels": [
                clouds[one] for one in look.contents if one not in used and self.settings.needs_labels
            ],
        }
        for reason, paths in unread.items():
            if paths:
                yield f"not used ({reason}): {findings.some(paths)}."
        yield from findings.noise_notes(look.clouds().values())
        yield from findings.feature_notes(look.clouds(), look.clouds("train"), self.features)
        for name, feature in fingerprint.features.items():
            if feature.relative:
                yield f"each cloud's {name} is brought to one scale, with a mean of {feature.mean:.3g}."

    def _image_notes(self, paths: Sequence[Mapping[str, Path]]) -> Iterator[str]:
        blind = [roles["cloud"] for roles in paths if "image0" not in roles]
        if len(blind) == len(paths):
            raise InputError(
                f"{self.root} has no images. Put NAME.png and its calibration beside each cloud, "
                "or do without them: set model.camera: false, and leave image_features.role unset."
            )
        if blind:
            yield f"{len(blind)} of {len(paths)} clouds have no image: {findings.some(blind)}."


def conversion_of(frame: RawFrame) -> Conversion:
    return Conversion.model_validate_json(frame.digests[CONVERSION])


def _side(frame: RawFrame, cloud: MetricCloud) -> tuple[Int32, Bool]:
    strip = Strip.model_validate_json(frame.digests[_STRIP])
    return strip.side(cloud.xyz, cloud.rows, held_out=frame.digests[_SIDE] == "val")


def _split_by_area(frame: RawFrame, path: Path, strip: Strip | None) -> dict[str, list[RawFrame]]:
    if not strip:
        raise InputError(f"{path} has too few labelled points to hold out a part of it. Add a second cloud.")
    digests = frame.digests | {_STRIP: strip.model_dump_json()}
    return {
        split: [frame._replace(id=f"{frame.id}/{split}", digests=digests | {_SIDE: split})]
        for split in ("train", "val")
    }


def listed_classes(files: FolderFiles) -> ClassList:
    path = files.tree.file(files.root, CLASS_LIST)
    listed = files.inventory.remembered(
        "class list", lambda: json.dumps(read_class_list(path) if path else ClassList({}, False))
    )
    names, counted = json.loads(listed)
    return ClassList({int(raw_id): name for raw_id, name in names.items()}, counted)
