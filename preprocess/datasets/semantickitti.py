"""SemanticKITTI (Behley et al., ICCV 2019) with KITTI's left colour camera."""

from pathlib import Path

from preprocess.cache.inventory import Inventory
from preprocess.datasets.base import Capture, ClassMap, Dataset, RawFrame, Survey
from preprocess.datasets.kitti_sequence import SequenceListing, read_frame
from preprocess.errors import InputError

CLASS_MAP = ClassMap(
    ids={
        "car": (10, 252),
        "bicycle": (11,),
        "motorcycle": (15,),
        "truck": (18, 258),
        "other-vehicle": (20, 13, 16, 256, 257, 259),
        "person": (30, 254),
        "bicyclist": (31, 253),
        "motorcyclist": (32, 255),
        "road": (40, 60),
        "parking": (44,),
        "sidewalk": (48,),
        "other-ground": (49,),
        "building": (50,),
        "fence": (51,),
        "vegetation": (70,),
        "trunk": (71,),
        "terrain": (72,),
        "pole": (80,),
        "traffic-sign": (81,),
    },
    ignored_ids=(0, 1, 52, 99),
)

# Scans in each sequence of the official splits
OFFICIAL = {
    "train": {
        **{"00": 4541, "01": 1101, "02": 4661, "03": 801, "04": 271},
        **{"05": 2761, "06": 1101, "07": 1101, "09": 1591, "10": 1201},
    },
    "val": {"08": 4071},
}


def parse_member(member: str) -> tuple[str, str | None]:
    """(sequence, frame stem or None). YAML reads an unquoted 01 as the number 1."""
    sequence, _, stem = member.strip().partition("/")
    if not sequence.replace("_", "").replace("-", "").isalnum() or (stem and not stem.isdecimal()):
        raise InputError(f'dataset.splits: {member!r} is neither a sequence ("00") nor a frame (00/000123).')
    return sequence.zfill(2), stem.zfill(6) if stem else None


class SemanticKitti(Dataset):
    class_map = CLASS_MAP
    features = ("remission",)

    def survey(self, *, needs_images: bool) -> Survey:
        inventory = Inventory(self._root(), self.cache_root, rescan=self.settings.rescan)
        chosen, listings, missing = self._choose_frames(inventory)
        wanted = {frame for frames in chosen.values() for frame in frames}
        files = {
            (sequence, stem): listings[sequence].files(
                stem, wants_images=self.settings.images, needs_images=needs_images
            )
            for sequence, stem in sorted(wanted)
        }
        digests = inventory.digests(file for roles in files.values() for file in roles.values())
        frames = {
            (sequence, stem): RawFrame(
                f"{sequence}/{stem}",
                sequence,
                int(stem),
                {role: digests[file] for role, file in roles.items()},
            )
            for (sequence, stem), roles in files.items()
        }
        splits = {split: [frames[frame] for frame in members] for split, members in chosen.items()}
        official = all(
            members == [(name, f"{n:06}") for name, count in OFFICIAL[split].items() for n in range(count)]
            for split, members in chosen.items()
        )
        return Survey(splits, official, missing)

    def read(self, frame: RawFrame) -> Capture:
        sequence, stem = frame.id.split("/")
        return read_frame(self._root() / self._sequences() / sequence, stem, frame.digests, self.class_map)

    def _root(self) -> Path:
        if self.settings.root is None:
            raise InputError("dataset.root is not set. Set it to the folder that holds dataset/sequences.")
        return self.settings.root

    def _sequences(self) -> str:
        """The root may be the unpacked archives' folder, or either of the two folders inside it."""
        for folder in ("dataset/sequences", "sequences"):
            if (self._root() / folder).is_dir():
                return folder
        return "."

    def _choose_frames(
        self, inventory: Inventory
    ) -> tuple[dict[str, list[tuple[str, str]]], dict[str, SequenceListing], list[str]]:
        folder = inventory.remembered("sequences", self._sequences)
        listings: dict[str, SequenceListing] = {}
        chosen, missing = {}, []
        for split, official in OFFICIAL.items():
            named = getattr(self.settings.splits, split)
            frames: set[tuple[str, str]] = set()
            for sequence, stem in map(parse_member, named or official):
                if sequence not in listings:
                    listings[sequence] = SequenceListing(inventory, f"{folder}/{sequence}")
                stems = [found for found in listings[sequence].stems if stem in (None, found)]
                frames.update((sequence, found) for found in stems)
                if not stems:
                    missing.append(f"frame {sequence}/{stem}" if stem else f"sequence {sequence}")
                elif not named and len(stems) < official[sequence]:
                    missing.append(f"{official[sequence] - len(stems)} scans of sequence {sequence}")
            chosen[split] = sorted(frames)
        self._check_coverage(chosen, listings, missing)
        return chosen, listings, missing

    def _check_coverage(
        self,
        chosen: dict[str, list[tuple[str, str]]],
        listings: dict[str, SequenceListing],
        missing: list[str],
    ) -> None:
        root = self._root()
        if not any(listing.stems for listing in listings.values()):
            fault = (
                f"holds no scans of sequences {', '.join(listings)}" if root.exists() else "does not exist"
            )
            raise InputError(
                f"dataset.root: {root} {fault}. "
                "Set it to the folder that holds dataset/sequences/NN/velodyne/*.bin."
            )
        if missing and not self.settings.partial:
            raise InputError(
                f"{root} lacks {', '.join(missing)}. Download the rest, name what is there in "
                "dataset.splits, or set dataset.partial: true."
            )
        for split, frames in chosen.items():
            if not frames:
                raise InputError(f"{root} holds no frame of the {split} split. Set dataset.splits.{split}.")
