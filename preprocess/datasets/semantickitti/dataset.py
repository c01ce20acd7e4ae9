"""SemanticKITTI (Behley et al., ICCV 2019) with KITTI's left colour camera."""

from collections.abc import Iterable, Sequence
from functools import cache
from zipfile import ZipFile

from preprocess.arrays import Array
from preprocess.cache.inventory import Inventory
from preprocess.capture import Capture
from preprocess.datasets.base import ClassMap, Dataset, PublishedScore, RawFrame, Survey
from preprocess.datasets.semantickitti.sequence import SequenceListing, read_frame
from preprocess.datasets.splits import select_frames, under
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
    "test": {
        **{"11": 921, "12": 1061, "13": 3281, "14": 631, "15": 1901, "16": 1731},
        **{"17": 491, "18": 1801, "19": 4981, "20": 831, "21": 2721},
    },
}


def tidy_member(member: str) -> str:
    """Restore leading zeros: YAML reads an unquoted 01 as the number 1."""
    sequence, _, stem = member.strip().partition("/")
    if not sequence.replace("_", "").replace("-", "").isalnum() or (stem and not stem.isdecimal()):
        raise InputError(f'dataset.splits: {member!r} is neither a sequence ("00") nor a frame (00/000123).')
    return sequence.zfill(2) + (f"/{stem.zfill(6)}" if stem else "")


class SemanticKitti(Dataset):
    class_map = CLASS_MAP
    features = ("intensity",)
    has_submission = True

    @property
    def published(self) -> Sequence[PublishedScore]:
        return [
            PublishedScore("FEAST-Mamba", "FEAST-Mamba paper, Table 3", {"miou": 0.732}),
            PublishedScore("FEAST-Mamba, points only", "FEAST-Mamba paper, Table 4", {"miou": 0.720}),
            PublishedScore("PTv3 + PPT", "FEAST-Mamba paper, Table 3", {"miou": 0.723}),
        ]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        inventory = Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
        folder = inventory.remembered("sequences", self._sequences)
        listing = cache(lambda sequence: SequenceListing(inventory, f"{folder}/{sequence}"))

        def frames_of(member: str) -> list[str]:
            sequence = member.partition("/")[0]
            return under(member, [f"{sequence}/{stem}" for stem in listing(sequence).stems])

        official = {split: OFFICIAL[split] for split in splits}
        chosen = select_frames(self, official, frames_of, "dataset/sequences/NN/velodyne/*.bin", tidy_member)
        labelled = {frame_id for split, ids in chosen.ids.items() if split != "test" for frame_id in ids}
        files = {}
        for frame_id in chosen.all_ids:
            sequence, stem = frame_id.split("/")
            files[frame_id] = listing(sequence).files(
                stem,
                labelled=frame_id in labelled
                and (self.settings.needs_labels or listing(sequence).has_labels(stem)),
                wants_images=self.settings.images,
                needs_images=needs_images,
            )
        digests = inventory.digests(file for roles in files.values() for file in roles.values())
        frames = {}
        for frame_id, roles in files.items():
            sequence, stem = frame_id.split("/")
            frames[frame_id] = RawFrame(
                frame_id, sequence, int(stem), {role: digests[file] for role, file in roles.items()}
            )
        return chosen.survey(frames)

    def read(self, frame: RawFrame) -> Capture:
        sequence, stem = frame.id.split("/")
        return read_frame(self.root / self._sequences() / sequence, stem, frame.digests, self.class_map)

    def write_submission(
        self, archive: ZipFile, labels: Iterable[tuple[str, Array]], *, uses_camera: bool
    ) -> None:
        # The official validator looks for an entry for each folder.
        archive.mkdir("sequences")
        begun = set()
        for frame_id, ids in labels:
            sequence, stem = frame_id.split("/")
            if sequence not in begun:
                begun.add(sequence)
                archive.mkdir(f"sequences/{sequence}")
                archive.mkdir(f"sequences/{sequence}/predictions")
            archive.writestr(f"sequences/{sequence}/predictions/{stem}.label", ids.astype("<u4").tobytes())

    def _sequences(self) -> str:
        """The root may be the unpacked archives' folder, or either of the two folders inside it."""
        for folder in ("dataset/sequences", "sequences"):
            if (self.root / folder).is_dir():
                return folder
        return "."
