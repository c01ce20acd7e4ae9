"""A user's own folder of labelled clouds. docs/own-data.md gives the layout."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from preprocess.cache.inventory import Inventory, check_unchanged, file_digest
from preprocess.datasets.base import (
    COLOUR,
    NORMAL,
    Capture,
    ClassMap,
    Dataset,
    DatasetSettings,
    RawFrame,
    Survey,
)
from preprocess.datasets.folder.contents import READER_VERSION, Contents, contents_of
from preprocess.datasets.folder.files import FolderFiles, paths_of
from preprocess.datasets.folder.labels import read_class_list, read_ids
from preprocess.errors import InputError
from preprocess.formats.columns import INTENSITY, canonical_names
from preprocess.formats.layout import CLASS_LIST, SPLIT_FOLDERS
from preprocess.formats.photos import read_calibration, read_photo
from preprocess.formats.points import read_points, to_capture

_log = logging.getLogger(__name__)
_MOST_FOUND_IDS = 256
_CLEARLY_ABOVE_ONE = 30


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
        dataset = cls(settings, cache_root)
        files = dataset._files()
        classes = settings.classes or _listed_classes(files)
        frames = files.frames(files.select(dataset, SPLIT_FOLDERS).all_ids, images=False)
        contents = contents_of(frames.values(), dataset.root, cache_root)
        found = {
            "classes": classes or dataset._found_classes(contents),
            "features": _common_features(contents)
            if settings.features is None
            else tuple(canonical_names(settings.features, Path("dataset.features"))),
            "kind": settings.kind or "room",
        }
        return settings.model_copy(update=found)

    @property
    def identity(self) -> object:
        return [super().identity, self.features, self.settings.kind, READER_VERSION]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        files = self._files()
        files.warn_of_unused()
        chosen = files.select(self, splits)
        frames = files.frames(chosen.all_ids, images=self.settings.images)
        self._check_contents(contents_of(frames.values(), self.root, self.cache_root))
        paths = [paths_of(frame, self.root) for frame in frames.values()]
        if files.inventory.live:
            for path in {one for roles in paths for role, one in roles.items() if "calibration" in role}:
                read_calibration(path)
        if needs_images:
            self._check_images(paths)
        return chosen.survey(frames)

    def read(self, frame: RawFrame) -> Capture:
        paths = paths_of(frame, self.root)
        for path, digest in zip(paths.values(), frame.digests.values(), strict=True):
            check_unchanged(path, file_digest(path), digest)
        cloud = read_points(paths["cloud"])
        features = np.empty((len(cloud.xyz), len(self.features)), np.float32)
        for column, name in enumerate(self.features):
            features[:, column] = cloud.fields[name]
        classes = self.class_map.to_classes(read_ids(cloud, paths.get("labels")), cloud.path)
        photos = [
            read_photo(path, paths[role.replace("image", "calibration")])
            for role, path in paths.items()
            if role.startswith("image")
        ]
        kind = self.settings.kind or "room"
        return to_capture(cloud.xyz, features, kind=kind, photos=photos, classes=classes, source=cloud.path)

    def _files(self) -> FolderFiles:
        return FolderFiles(Inventory(self.root, self.cache_root, rescan=self.settings.rescan))

    def _found_classes(self, contents: Mapping[Path, Contents]) -> dict[int, str] | None:
        ids = sorted({one for cloud in contents.values() for one in cloud.ids} - set(self.settings.ignore))
        if len(ids) > _MOST_FOUND_IDS:
            raise InputError(
                f"{self.root} has {len(ids)} different labels, which look like instances or measurements. "
                "If they are classes, list them in dataset.classes."
            )
        return {raw_id: str(raw_id) for raw_id in ids} or None

    def _check_contents(self, contents: Mapping[Path, Contents]) -> None:
        known = {*(self.settings.classes or ()), *self.settings.ignore}
        for path, cloud in contents.items():
            if strays := sorted(set(cloud.ids) - known):
                raise InputError(
                    f"{path} has ids that the class list lacks: {strays[:10]}. "
                    f"Add them to dataset.classes (or {CLASS_LIST}), or to dataset.ignore."
                )
            if lacking := [name for name in self.features if name not in cloud.fields]:
                raise InputError(
                    f"{path} has no feature {', '.join(lacking)}. "
                    f"Choose dataset.features from: {', '.join(cloud.fields) or 'nothing, so set it to []'}."
                )
        if len(self.class_map.ids) < 2:
            raise InputError(
                f"{self.root} has fewer than two classes. Check its labels, "
                "dataset.classes and dataset.ignore."
            )
        tops = sorted((cloud.top_intensity, path) for path, cloud in contents.items() if cloud.top_intensity)
        if INTENSITY in self.features and tops and tops[0][0] <= 1 and tops[-1][0] > _CLEARLY_ABOVE_ONE:
            raise InputError(
                f"intensity reaches {tops[0][0]:g} in {tops[0][1]}, and {tops[-1][0]:g} in {tops[-1][1]}. "
                "Bring the clouds to one scale, or leave intensity out of dataset.features."
            )

    def _check_images(self, paths: Sequence[Mapping[str, Path]]) -> None:
        blind = [roles["cloud"] for roles in paths if "image0" not in roles]
        if len(blind) == len(paths):
            raise InputError(
                f"{self.root} has no images. Put NAME.png and its calibration beside each cloud, "
                "or set model.camera: false."
            )
        if blind:
            _log.warning("%d of %d clouds have no image, such as %s.", len(blind), len(paths), blind[0])


def _listed_classes(files: FolderFiles) -> dict[int, str]:
    path = files.top_file(CLASS_LIST)
    listed = files.inventory.remembered(CLASS_LIST, lambda: json.dumps(read_class_list(path) if path else {}))
    return {int(raw_id): name for raw_id, name in json.loads(listed).items()}


def _common_features(contents: Mapping[Path, Contents]) -> tuple[str, ...]:
    """Other fields, such as time or instance, are used only when asked for: they could give labels away."""
    groups = [(INTENSITY,), COLOUR, NORMAL]
    common = [group for group in groups if all(set(group) <= set(one.fields) for one in contents.values())]
    return tuple(name for group in common for name in group)
