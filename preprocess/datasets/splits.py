"""Which frames the configured splits hold, and what a partial download lacks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from preprocess.datasets.base import Dataset, RawFrame, Survey
from preprocess.errors import InputError

_MOST_NAMED = 12


class NoFramesError(InputError):
    """The folder holds none of the wanted frames, and may be in another layout."""


@dataclass(frozen=True)
class Selection:
    ids: dict[str, list[str]]  # by split, sorted
    official: bool
    missing: list[str]

    @property
    def all_ids(self) -> list[str]:
        return sorted({frame_id for ids in self.ids.values() for frame_id in ids})

    def survey(self, frames: Mapping[str, RawFrame]) -> Survey:
        splits = {split: [frames[frame_id] for frame_id in ids] for split, ids in self.ids.items()}
        return Survey(splits, self.official, self.missing)


def select_frames(
    dataset: Dataset,
    official: Mapping[str, Mapping[str, int]],
    frames_of: Callable[[str], Sequence[str]],
    layout: str,
    tidy: Callable[[str], str] = str.strip,
) -> Selection:
    """`official` gives each wanted split's members and their frame counts.

    A member is a frame's ID or a leading part of one, and `frames_of` lists its frames that are there.
    `layout` says what the root should hold, and `tidy` turns what a user wrote into a member.
    """
    ids, missing, complete = {}, [], True
    for split, expected in official.items():
        named = _named_members(dataset, split)
        found = {member: frames_of(member) for member in (map(tidy, named) if named else expected)}
        for member, frames in found.items():
            if not frames:
                missing.append(member)
            elif not named and len(frames) < expected[member]:
                missing.append(f"{expected[member] - len(frames)} frames of {member}")
        ids[split] = sorted({frame_id for frames in found.values() for frame_id in frames})
        complete &= {member: len(frames) for member, frames in found.items()} == dict(expected)
    if {"train", "val"} <= set(ids) and not dataset.settings.splits.train:
        # Frames of the official training split that the user holds out must not be trained on.
        ids["train"] = sorted(set(ids["train"]) - set(ids["val"]))
    root = dataset.root
    if len(missing) > _MOST_NAMED:
        missing[_MOST_NAMED:] = [f"and {len(missing) - _MOST_NAMED} more"]
    if not any(ids.values()):
        fault = f"holds no frames of {', '.join(missing)}" if root.exists() else "does not exist"
        raise NoFramesError(f"dataset.root: {root} {fault}. Set it to the folder that holds {layout}.")
    if missing and not dataset.settings.partial:
        raise InputError(
            f"{root} lacks {', '.join(missing)}. Download the rest, name what is there in "
            "dataset.splits, or set dataset.partial: true."
        )
    for split, frames in ids.items():
        if not frames:
            raise InputError(f"{root} holds no frame of the {split} split. Set dataset.splits.{split}.")
    return Selection(ids, complete, missing)


def under(member: str, frame_ids: Sequence[str]) -> list[str]:
    """The IDs that a member names."""
    return [frame_id for frame_id in frame_ids if frame_id == member or frame_id.startswith(member + "/")]


def _named_members(dataset: Dataset, split: str) -> Sequence[str] | None:
    splits = dataset.settings.splits
    if split == "val" and not dataset.has_validation:
        if splits.val and splits.test:
            raise InputError(
                f"{dataset.settings.name} has one held-out split: set dataset.splits.val or .test."
            )
        return splits.val or splits.test
    return getattr(splits, split)
