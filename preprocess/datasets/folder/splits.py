"""Which of a folder's clouds are trained on, and which are held out."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path

from preprocess.cache.keys import key_of
from preprocess.datasets.base import DatasetSettings
from preprocess.datasets.folder.files import FolderFiles
from preprocess.datasets.splits import under
from preprocess.errors import InputError
from preprocess.files import read_kept, write_text
from preprocess.formats.layout import cloud_stem, is_cloud, split_of

_SPLITS = ("train", "val", "test")
_HELD_OUT_SHARE, _MOST_HELD_OUT = 1 / 5, 1 / 3
_KITTI_VAL = "08"


class FolderSplits:
    """What the user names wins over the folders' names, and those over our own choice."""

    def __init__(self, files: FolderFiles, settings: DatasetSettings) -> None:
        self._files, self._ids = files, sorted(files.clouds)
        self.missing: list[str] = []
        named = {split: self._named(getattr(settings.splits, split) or ()) for split in _SPLITS}
        if self.missing and not settings.partial:
            raise InputError(
                f"{files.root} lacks {', '.join(self.missing[:12])}, which dataset.splits names. "
                f"Its clouds are {', '.join(self._ids[:6])}{', ...' * (len(self._ids) > 6)}."
            )
        # A model's own labels are no truth, unless the user files them in a split's folder.
        usable = {one for one in self._ids if _folder_split(one) or not files.is_predicted(one)}
        free = usable.difference(*named.values())
        filed = {split: {one for one in free if _split_of(one) == split} for split in _SPLITS}
        self._given = {split: named[split] or filed[split] for split in _SPLITS}
        rest = set(filed["train"])
        if not any(_folder_split(one) == "train" for one in self._ids):
            rest |= {one for one in free if not _split_of(one)}
        if not settings.splits.train:
            self._given["train"] = rest
        elif not self._given["val"]:
            self._given["val"] = rest

    @property
    def candidates(self) -> list[str]:
        return sorted(set().union(*self._given.values()))

    def among(self, labelled: Collection[str], cache_root: Path) -> dict[str, list[str]]:
        """The splits of these frames. `test` is left out if it is empty, and `val` if there is one cloud."""
        ids = {split: [one for one in sorted(self._given[split]) if one in labelled] for split in _SPLITS}
        if not self._given["val"] and len(ids["train"]) > 1:
            ids["val"] = self._held_out(ids["train"], cache_root)
            ids["train"] = sorted(set(ids["train"]) - set(ids["val"]))
        for split in ("train", "val") if self._given["val"] else ("train",):
            if not ids[split]:
                raise InputError(
                    f"{self._files.root} holds no labelled cloud for the {split} split. A cloud needs "
                    "a field `label` or a file NAME.labels beside it; dataset.splits can name the clouds."
                )
        return {split: members for split, members in ids.items() if members}

    def with_unlabelled(
        self, clouds: Collection[str], labelled: Collection[str], cache_root: Path
    ) -> dict[str, list[str]]:
        """Only a training split: all of its clouds, less those that `among` holds out."""
        ids = [one for one in sorted(self._given["train"]) if one in clouds]
        if not self._given["val"] and len(scored := [one for one in ids if one in labelled]) > 1:
            ids = sorted(set(ids) - set(self._held_out(scored, cache_root)))
        if not ids:
            raise InputError(
                f"{self._files.root} holds no cloud for the train split. dataset.splits can name the clouds."
            )
        return {"train": ids}

    def _named(self, members: Sequence[str]) -> set[str]:
        found = set()
        for member in members:
            if not (ids := self._frames_of(member.strip())):
                self.missing.append(member)
            found |= set(ids)
        return found

    def _frames_of(self, member: str) -> list[str]:
        """A member is an ID, its leading folders or its last part, and may be written as the file's name."""
        path = Path(member)
        if member not in self._files.clouds and is_cloud(path.name):
            path = path.with_name(cloud_stem(path.name))
        if (member := path.as_posix()) in self._files.clouds:
            return [member]
        # YAML reads an unquoted 01 as the number 1.
        if ids := under(member, self._ids) or (member.isdecimal() and under(member.zfill(2), self._ids)):
            return ids
        ids = [one for one in self._ids if f"/{member}/" in f"/{one}/"]
        if len({f"/{one}/".partition(f"/{member}/")[0] for one in ids}) > 1:
            raise InputError(f"dataset.splits: {member} may be {ids[0]} or {ids[-1]}. Name its folder too.")
        return ids

    def _held_out(self, ids: Sequence[str], cache_root: Path) -> list[str]:
        """By a hash of the name, so that no other file decides. Each choice is remembered, and stands."""
        places = {one: self._place(one) for one in ids}
        if len(set(places.values())) < 2:
            places = {one: one for one in ids}
        root, ranked = str(self._files.root.absolute()), sorted(set(places.values()), key=key_of)
        record = cache_root / "inventory" / f"{key_of(root)}-held-out.json"
        kept = read_kept(record)
        before = kept or _format_1_choice(ids, record.with_name(f"{key_of(root, 1)}-contents.json"))
        drawn = [one for one in ranked if int(key_of(one), 16) < _HELD_OUT_SHARE * 2**64]
        chosen = [one for one in ranked if before.get(one)]
        chosen += [one for one in ([_KITTI_VAL] if _KITTI_VAL in ranked else drawn) if one not in before]
        most = max(int(_MOST_HELD_OUT * len(ranked)), sum(map(bool, map(before.get, ranked))), 1)
        held = set(chosen[: min(most, len(ranked) - 1)] or ranked[:1])
        if (choices := before | {one: one in held for one in ranked}) != kept:
            write_text(record, json.dumps(choices))
        return [one for one in ids if places[one] in held]

    def _place(self, frame_id: str) -> str:
        """The scans of a KITTI sequence look alike, so they are held out together."""
        in_sequence = self._files.clouds[frame_id].parent.name == "velodyne"
        return frame_id.rpartition("/")[0] if in_sequence else frame_id


def _format_1_choice(ids: Sequence[str], trace: Path) -> dict[str, bool]:
    """The runs that were made from a cache with this file held out every fifth cloud."""
    held = set(ids[4::5] or ids[-1:])
    return {one: one in held for one in ids} if trace.exists() else {}


def _folder_split(frame_id: str) -> str | None:
    return _split_of(frame_id.rpartition("/")[0])


def _split_of(frame_id: str) -> str | None:
    """By the name of a folder, or else of the file."""
    return next(filter(None, map(split_of, frame_id.split("/"))), None)
