"""A folder for each class: how to tell that layout, and how to split it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from preprocess.cache.inventory import Inventory
from preprocess.datasets.base import DatasetSettings
from preprocess.datasets.folder.contents import contents_of
from preprocess.datasets.folder.files import FolderFiles, paths_of
from preprocess.datasets.folder.findings import is_labelled
from preprocess.datasets.folder.splits import FolderSplits
from preprocess.errors import InputError
from preprocess.formats.layout import split_of

_PROBED = 8
_EITHER = (
    "Set `dataset.kind: object` if each file is one object of its folder's class. If the clouds are scenes, "
    "label their points and set `dataset.kind: room`."
)


def class_folder(frame_id: str) -> str | None:
    """The first folder that is not the split's, which may lie above or below it."""
    folders = frame_id.split("/")[:-1]
    return next(iter(folders[1:] if folders and split_of(folders[0]) else folders), None)


def class_id(folder: str, classes: Mapping[int, str]) -> int | None:
    """A folder has its class's name, or else its id."""
    numbered = int(folder) if folder.isdecimal() and int(folder) in classes else None
    return min((raw_id for raw_id, name in classes.items() if name == folder), default=numbered)


def by_class(ids: Iterable[str]) -> dict[str | None, list[str]]:
    members: dict[str | None, list[str]] = {}
    for frame_id in ids:
        members.setdefault(class_folder(frame_id), []).append(frame_id)
    return members


def holds_objects(settings: DatasetSettings, cache_root: Path) -> bool:
    """Whether the clouds lie in several folders and lack point labels, by each folder's smallest."""
    if not settings.root:
        return False
    files = FolderFiles(Inventory(settings.root, cache_root, rescan=settings.rescan), cache_root)
    members = by_class(one for one in sorted(files.clouds) if not files.is_predicted(one))
    if len(members.keys() - {None}) < 2:
        return False
    smallest = [min(members[name], key=files.size) for name in sorted(members, key=bool)[:_PROBED]]
    frames = files.frames(smallest, images=False)
    if any("labels" in paths_of(frame, files.root) for frame in frames.values()):
        return False
    probed = contents_of(frames, settings, cache_root)
    if any(len(cloud.ids) > 1 and not cloud.profile.guessed_names for cloud in probed.values()):
        return False
    for frame_id, cloud in probed.items():
        if is_labelled(cloud, settings):
            fault = "a column that may hold labels" if len(cloud.ids) > 1 else "one label for all its points"
            raise InputError(
                f"{files.root} may hold objects or scenes: its clouds lie in several folders, and "
                f"{files.clouds[frame_id]} has {fault}. {_EITHER}"
            )
    if all(len(ids) == 1 for name, ids in members.items() if name):
        raise InputError(
            f"{files.root} has no point labels, and only one cloud in each folder. Label the points, or, if "
            "the folders are classes of objects, put at least two objects in each."
        )
    return True


class ClassSplits(FolderSplits):
    """Each class gives up its own share, so that none is missing from training or from the scores."""

    def _held_out(self, ids: Sequence[str], cache_root: Path) -> list[str]:
        held_out = super()._held_out
        classes = [members for members in by_class(ids).values() if len(members) > 1]
        return sorted(one for members in classes for one in held_out(members, cache_root))
