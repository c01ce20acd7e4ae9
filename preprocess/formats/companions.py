"""Which files are clouds, and which labels, images and calibrations go with each."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path, PurePath

from preprocess.cache.inventory import names_in
from preprocess.errors import InputError
from preprocess.formats.layout import (
    CONFIDENCE_ENDING,
    LABEL_ENDINGS,
    PROJECTION,
    cloud_stem,
    is_cloud,
    split_of,
)
from preprocess.formats.pointcept import COMPANIONS, COORDINATES

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
CALIBRATION_SUFFIXES = (".yaml", ".yml", ".json")
_LABEL_FOLDER = "labels"
_PROSE = (".txt", ".md", ".html", ".pdf", ".py", ".log", ".log.all")
_NO_DATA = (*IMAGE_SUFFIXES, *CALIBRATION_SUFFIXES, *_PROSE, ".lax", PROJECTION, CONFIDENCE_ENDING)
_RAW_CALIBRATION = ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt")


def calibration_files(path: Path) -> list[Path]:
    """KITTI's raw recordings have theirs in two."""
    return [path.with_name(name) for name in _RAW_CALIBRATION] if path.name in _RAW_CALIBRATION else [path]


class _Listing:
    def __init__(self, folder: Path, names: Collection[str]) -> None:
        self._folder, self._names = folder, {name.lower(): name for name in sorted(names)}
        clouds = [name for name in sorted(names) if is_cloud(name)]
        if COORDINATES in names:  # the other arrays are that room's
            clouds = [name for name in clouds if name == COORDINATES or not name.endswith(".npy")]
        if folder.name == _LABEL_FOLDER:
            clouds = [name for name in clouds if not name.lower().endswith((".txt", ".npy"))]
        self.clouds = [folder / name for name in clouds]
        stems = {cloud_stem(name).lower() for name in clouds}
        self.images: dict[str, list[Path]] = defaultdict(list)  # STEM.png, or STEM.CAMERA.png for each camera
        for lower, name in self._names.items():
            if lower.endswith(IMAGE_SUFFIXES):
                stem = PurePath(lower).stem
                self.images[stem if stem in stems else stem.rpartition(".")[0]].append(folder / name)

    def files(self) -> Iterator[tuple[str, Path]]:
        """With their names in lower case."""
        return ((lower, self._folder / name) for lower, name in self._names.items())

    def first(self, *names: str) -> Path | None:
        found = next(filter(None, map(self._names.get, map(str.lower, names))), None)
        return self._folder / found if found else None


class Tree:
    """Folders, each listed once. Companions are found in any letter case."""

    def __init__(self, root: Path | None = None, names: Callable[[Path], Collection[str]] = names_in) -> None:
        """A calibration is looked for from its image's folder up to the root."""
        self.root = root
        self._in = cache(lambda folder: _Listing(folder, names(folder)))
        self._label_places = cache(
            lambda folder: [
                self._in(one) for one in (folder, folder / _LABEL_FOLDER, folder.parent / _LABEL_FOLDER)
            ]
        )

    def clouds(self, folder: Path) -> list[Path]:
        return self._in(folder).clouds

    def file(self, folder: Path, name: str) -> Path | None:
        return self._in(folder).first(name)

    def parts(self, cloud: Path) -> list[Path]:
        """The other files that reading a cloud reads."""
        names = COMPANIONS if cloud.name == COORDINATES else (cloud.stem + PROJECTION,)
        return [path for name in names if (path := self.file(cloud.parent, name))]

    def strays(self, folders: Iterable[Path]) -> list[Path]:
        """Files that may hold points or labels, and belong to no cloud that we can read."""
        listings = [self._in(folder) for folder in folders]
        known = {path for one in listings for cloud in one.clouds for path in (cloud, self.labels(cloud))}
        return [
            path
            for listing in listings
            if not listing.first(COORDINATES, "model.safetensors")
            for name, path in listing.files()
            if path not in known
            and "." in name
            and (name.endswith(LABEL_ENDINGS) or not name.endswith(_NO_DATA))
        ]

    def labels(self, cloud: Path) -> Path | None:
        """Beside the cloud, or in a folder `labels` beside the cloud's."""
        stem = cloud_stem(cloud.name)
        names = [start + ending for start in (stem, cloud.name) for ending in LABEL_ENDINGS]
        beside, *apart = self._label_places(cloud.parent)
        found = (listing.first(*names, f"{stem}.txt", f"{stem}.npy") for listing in apart)
        return beside.first(*names) or next(filter(None, found), None)

    def cameras(self, cloud: Path) -> list[tuple[Path, Path]]:
        """Each image and its calibration."""
        stem, folder = cloud_stem(cloud.name), cloud.parent
        if beside := self._in(folder).images.get(stem.lower()):
            return [(image, self._calibration(image, stem)) for image in beside]
        for images, calibrations in _kitti_places(folder, stem):
            if image := self._in(images).first(*(stem + suffix for suffix in IMAGE_SUFFIXES)):
                found = (self.file(path.parent, path.name) for path in calibrations)
                if calibration := next(filter(None, found), None):
                    return [(image, calibration)]
                raise InputError(
                    f"{image} has no calibration. Put it at {calibrations[0]}, or use no camera."
                )
        return []

    def _calibration(self, image: Path, stem: str) -> Path:
        """The image's own, its camera's, or the folder's, which cannot describe several named cameras."""
        camera = image.stem[len(stem) :]
        names = [
            one + suffix for one in (image.stem, f"calibration{camera}") for suffix in CALIBRATION_SUFFIXES
        ]
        names += [] if camera else ["calib.txt", _RAW_CALIBRATION[0]]
        root = self.root or next(
            (one.parent for one in image.parents[:3] if split_of(one.name)), image.parent
        )
        for folder in image.parents:
            if folder.is_relative_to(root) and (found := self._in(folder).first(*names)):
                return found
        raise InputError(f"{image} has no calibration. Write {image.stem}.yaml beside it, or use no camera.")


def _kitti_places(folder: Path, stem: str) -> Iterator[tuple[Path, list[Path]]]:
    """The left colour camera's folder and where its calibration may be."""
    above, two_above = folder.parent, folder.parent.parent
    if folder.name.startswith("velodyne"):  # odometry and object
        yield above / "image_2", [above / "calib.txt", above / "calib" / f"{stem}.txt"]
    elif above.name == "velodyne":  # tracking
        yield two_above / "image_02" / folder.name, [two_above / "calib" / f"{folder.name}.txt"]
    elif above.name == "velodyne_points":  # raw
        yield (
            two_above / "image_02/data",
            [day / _RAW_CALIBRATION[0] for day in (two_above.parent, two_above)],
        )
