"""The short way to a dataset of your own: say which files make a frame, and how to read them."""

import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from preprocess.cache.inventory import Inventory, check_unchanged, file_digest
from preprocess.capture import Capture
from preprocess.datasets.base import Dataset, RawFrame, Survey
from preprocess.datasets.splits import select_frames, under
from preprocess.errors import InputError


class FileDataset(Dataset):
    splits: Mapping[str, Sequence[str]]  # frame IDs, or their leading parts, unless dataset.splits is set

    @abstractmethod
    def files(self) -> Mapping[str, Path | Sequence[Path]]:
        """Each frame's files under `self.root`, by its ID. A change to any of them rebuilds the frame."""

    @abstractmethod
    def load(self, *files: Path) -> Capture: ...

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        inventory = Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
        files = json.loads(inventory.remembered(f"frames of {self.settings.name}", self._listing))
        ids = sorted(files)
        official = {
            split: {member: len(under(member, ids)) for member in self.splits.get(split, ())}
            for split in splits
        }
        selection = select_frames(self, official, lambda member: under(member, ids), "this dataset's files")
        listed = inventory.choice(
            "", self.settings.name, lambda: {name for one in ids for name in files[one]}
        )
        digests = {name: digest for (_, name), digest in inventory.digests(listed).items()}
        return selection.survey(
            {
                one: RawFrame(one, "frames", number, {name: digests[name] for name in files[one]})
                for number, one in enumerate(ids)
            }
        )

    def read(self, frame: RawFrame) -> Capture:
        for name, digest in frame.digests.items():
            check_unchanged(self.root / name, file_digest(self.root / name), digest)
        capture = self.load(*(self.root / name for name in frame.digests))
        points, classes, count = capture.points, capture.classes, len(self.class_map.ids)
        if points.shape != (len(classes), 3 + len(self.features)):
            raise InputError(
                f"{self.settings.name} must give points of shape [N, {3 + len(self.features)}] and N "
                f"classes. For {capture.source} it gave {points.shape} and {classes.shape}."
            )
        if classes.max(initial=0) >= count:
            raise InputError(
                f"{self.settings.name} gave the class {classes.max()} for {capture.source}, but classes "
                f"count from 0 to {count - 1}. `self.class_map.to_classes` turns a file's ids into those."
            )
        return capture.in_stored_types()

    def _listing(self) -> str:
        found = ((one, [paths] if isinstance(paths, Path) else paths) for one, paths in self.files().items())
        return json.dumps({one: [str(path.relative_to(self.root)) for path in paths] for one, paths in found})
