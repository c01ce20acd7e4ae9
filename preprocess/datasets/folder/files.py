"""The clouds of a user's folder, the files that go with each, and their split."""

import logging
from collections.abc import Sequence
from pathlib import Path

from preprocess.cache.inventory import Inventory
from preprocess.datasets.base import Dataset, RawFrame
from preprocess.datasets.splits import Selection, select_frames, under
from preprocess.errors import InputError
from preprocess.formats.layout import CLOUD_SUFFIXES, SPLIT_FOLDERS, Listing, cloud_stem, is_cloud
from preprocess.formats.photos import find_calibration

_log = logging.getLogger(__name__)
_TOP = "."
_VAL_EVERY = 5
_LAYOUT = f"labelled clouds ({', '.join(CLOUD_SUFFIXES)}), loose or in train/ and val/"


class FolderFiles:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self._listings = {folder: Listing(inventory.sizes(folder)) for folder in (*SPLIT_FOLDERS, _TOP)}
        self._folders = [folder for folder in SPLIT_FOLDERS if self._listings[folder].clouds] or [_TOP]
        self._clouds: dict[str, tuple[str, str]] = {}  # folder and name, by frame ID
        for folder in self._folders:
            for name in self._listings[folder].clouds:
                frame_id = Path(folder, cloud_stem(name)).as_posix()
                if frame_id in self._clouds:
                    raise InputError(
                        f"{inventory.root / folder} has both {self._clouds[frame_id][1]} and {name}. "
                        "Rename or remove one."
                    )
                self._clouds[frame_id] = (folder, name)
        if not self._clouds:
            fault = "holds no clouds" if inventory.root.exists() else "does not exist"
            raise InputError(f"dataset.root: {inventory.root} {fault}. Set it to a folder of {_LAYOUT}.")

    def top_file(self, name: str) -> Path | None:
        found = self._listings[_TOP].first(name)
        return self.inventory.root / found if found else None

    def select(self, dataset: Dataset, splits: Sequence[str]) -> Selection:
        ids = sorted(self._clouds)

        def frames_of(member: str) -> list[str]:
            return [member] if member in self._clouds else under(member, ids)

        def tidy(member: str) -> str:
            path = Path(member.strip())
            is_file_name = member not in self._clouds and is_cloud(path.name)
            return (path.with_name(cloud_stem(path.name)) if is_file_name else path).as_posix()

        named = dataset.settings.splits
        taken = {one for member in named.train or () for one in frames_of(tidy(member))}
        if "val" in self._folders:
            val = under("val", ids)
        else:
            val = ids if taken else ids[_VAL_EVERY - 1 :: _VAL_EVERY] or ids[-1:]
        usual = {
            "train": [one for one in ids if not one.startswith("val/")],
            "val": [one for one in val if one not in taken],
        }
        members = {split: dict.fromkeys(usual.get(split, ()), 1) for split in splits}
        chosen = select_frames(dataset, members, frames_of, _LAYOUT, tidy)
        return Selection(chosen.ids, False, chosen.missing)

    def warn_of_unused(self) -> None:
        if _TOP not in self._folders and (loose := self._listings[_TOP].clouds):
            _log.warning("%s is outside train/ and val/, and is not used.", self.inventory.root / loose[0])

    def frames(self, ids: Sequence[str], *, images: bool) -> dict[str, RawFrame]:
        """A digest's key is `role:path`, since the names do not follow from the ID."""
        files = {frame_id: self._files(*self._clouds[frame_id], images) for frame_id in ids}
        digests = self.inventory.digests(file for roles in files.values() for file in roles.values())
        numbers = {name: n for folder in self._folders for n, name in enumerate(self._named_in(folder))}
        return {
            frame_id: RawFrame(
                frame_id,
                frame_id.rpartition("/")[0] or "clouds",
                numbers[frame_id],
                {f"{role}:{Path(*file).as_posix()}": digests[file] for role, file in roles.items()},
            )
            for frame_id, roles in files.items()
        }

    def _named_in(self, folder: str) -> list[str]:
        return [frame_id for frame_id, (holder, _) in self._clouds.items() if holder == folder]

    def _files(self, folder: str, cloud: str, images: bool) -> dict[str, tuple[str, str]]:
        listing, root = self._listings[folder], self.inventory.root
        files = {"cloud": (folder, cloud)}
        if labels := listing.labels(cloud):
            files["labels"] = (folder, labels)
        places = {root / place: self._listings[place] for place in (folder, _TOP)}
        for number, image in enumerate(listing.images(cloud) if images else ()):
            place, calibration = find_calibration(places, cloud, image)
            files[f"image{number}"] = (folder, image)
            files[f"calibration{number}"] = (str(place.relative_to(root)), calibration)
        return files


def paths_of(frame: RawFrame, root: Path) -> dict[str, Path]:
    """By role."""
    return {role: root / path for role, _, path in (key.partition(":") for key in frame.digests)}
