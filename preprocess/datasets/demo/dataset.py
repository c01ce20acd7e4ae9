"""Simulated streets, ray-cast on first use and read back by the SemanticKITTI reader."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from preprocess.cache.code import code_digest
from preprocess.capture import Capture
from preprocess.datasets.base import ClassMap, Dataset, RawFrame, Survey
from preprocess.datasets.semantickitti.dataset import CLASS_MAP, tidy_member
from preprocess.datasets.semantickitti.sequence import read_frame
from preprocess.errors import InputError
from preprocess.files import whole_folder

FRAMES_PER_STREET = 4
STREETS = {"train": [f"{seed:02}" for seed in range(16)], "val": [f"{seed:02}" for seed in range(90, 94)]}
_CLASSES = ("car", "person", "road", "parking", "building", "fence", "vegetation", "trunk", "terrain", "pole")


class DemoStreets(Dataset):
    """A street's number is its seed, so any number names a street."""

    class_map = ClassMap({name: CLASS_MAP.ids[name] for name in _CLASSES}, CLASS_MAP.ignored_ids)
    features = ("intensity",)
    simulated = True

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        if self.settings.root is not None:
            raise InputError(
                "dataset.root is set, but the demo makes its own streets. "
                "Choose your dataset's preset, such as semantickitti-feast, or remove dataset.root."
            )
        frames = {
            split: self._frames(getattr(self.settings.splits, split) or STREETS[split]) for split in splits
        }
        return Survey(frames, official=False, missing=[])

    def read(self, frame: RawFrame) -> Capture:
        street, stem = frame.id.split("/")
        folder = self.cache_root / "demo" / self._generator / "dataset" / "sequences" / street
        if not folder.exists():
            try:
                from preprocess.datasets.demo.write import write_street  # Open3D is slow to load
            except ImportError as error:
                raise InputError(
                    f"the demo needs Open3D, which does not load ({error}). "
                    "On Debian or Ubuntu, run: sudo apt-get install libusb-1.0-0 libegl1 libgl1"
                ) from None
            with whole_folder(folder, replace=False) as draft:
                write_street(draft, int(street), FRAMES_PER_STREET)
        return read_frame(folder, stem, dict.fromkeys(frame.digests), self.class_map)

    @cached_property
    def _generator(self) -> str:
        """Stands in for the digests of files that do not exist when the keys are made."""
        return code_digest({file.stem: file for file in Path(__file__).parent.glob("*.py")})

    def _frames(self, members: Sequence[str]) -> list[RawFrame]:
        roles = ("scan", "labels", "image", "calibration") if self.settings.images else ("scan", "labels")
        frames: set[tuple[str, int]] = set()
        for member in members:
            street, stem = tidy_member(member).partition("/")[::2]
            if not street.isdecimal() or int(stem or 0) >= FRAMES_PER_STREET:
                raise InputError(
                    f"dataset.splits: the demo has no {member}. Streets are numbered, "
                    f"and each has frames 0 to {FRAMES_PER_STREET - 1}."
                )
            frames.update((street, number) for number in ([int(stem)] if stem else range(FRAMES_PER_STREET)))
        return [
            RawFrame(f"{street}/{number:06}", street, number, dict.fromkeys(roles, self._generator))
            for street, number in sorted(frames)
        ]
