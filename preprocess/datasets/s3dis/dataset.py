"""S3DIS (Armeni et al., CVPR 2016), aligned or not, with the images of 2D-3D-S where they are present."""

import logging
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from preprocess.cache.inventory import Inventory, names_in, read_raw
from preprocess.cache.keys import key_of
from preprocess.capture import COLOUR, NORMAL, Capture
from preprocess.datasets.base import ClassMap, Dataset, PublishedScore, RawFrame, Survey
from preprocess.datasets.prepared_rooms import prepared_files, read_prepared
from preprocess.datasets.room_views import (
    WITHOUT_CAMERA,
    check_joint_digest,
    choose_photos,
    joint_digest,
    photo_count,
)
from preprocess.datasets.s3dis.images import AreaImages, cloud_to_building, read_views
from preprocess.datasets.s3dis.room import CLASSES, alignment_angle, class_of, read_objects, turn_about_middle
from preprocess.datasets.splits import select_frames, under
from preprocess.errors import InputError
from preprocess.formats.pointcept import COORDINATES
from preprocess.geometry.normals import estimate_normals

_log = logging.getLogger(__name__)

ROOMS = {"Area_1": 44, "Area_2": 40, "Area_3": 23, "Area_4": 49, "Area_5": 68, "Area_6": 48}
# The versions hold the same files under the same names, so only the folder's name tells them apart.
UNALIGNED, ALIGNED = "Stanford3dDataset_v1.2", "Stanford3dDataset_v1.2_Aligned_Version"
_USUAL_FOLD = 5
_NUMBERS = 1024  # an area's rooms spread over two shards of 512

Files = dict[str, tuple[str, str]]  # (folder, name) by role


def tidy_member(member: str) -> str:
    """An area may be given by its number alone."""
    area, slash, room = member.strip().strip("/").partition("/")
    area = f"Area_{area}" if area.isdecimal() else area.capitalize()
    if area not in ROOMS:
        raise InputError(
            f"dataset.splits: {member!r} is neither an area (Area_5) nor a room (Area_5/office_1)."
        )
    return area + slash + room


class S3dis(Dataset):
    class_map = ClassMap({name: (number,) for number, name in enumerate(CLASSES)}, ignored_ids=(255,))
    features = COLOUR + NORMAL
    has_validation = False
    folds = len(ROOMS)

    @property
    def identity(self) -> object:
        return [super().identity, photo_count(self.settings)]

    @property
    def published(self) -> Sequence[PublishedScore]:
        if self._fold != _USUAL_FOLD:
            return ()
        table = "FEAST-Mamba paper, Table 1"
        return [
            PublishedScore("FEAST-Mamba", table, {"miou": 0.747, "macc": 0.821, "oa": 0.925}),
            PublishedScore("PTv3", table, {"miou": 0.734}),
            PublishedScore("PTv3 + PPT", table, {"miou": 0.747, "macc": 0.801, "oa": 0.920}),
            PublishedScore("PCM", "its released weights", {"miou": 0.628, "oa": 0.887}),
        ]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        inventory = Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
        folder = inventory.remembered("areas", self._areas)
        version = inventory.remembered("version", self._version)

        def rooms_of(member: str) -> list[str]:
            area = member.partition("/")[0]
            rooms = inventory.remembered(area, lambda: "\n".join(_rooms_in(self.root / folder / area)))
            return under(member, [f"{area}/{room}" for room in rooms.splitlines()])

        held_out = f"Area_{self._fold}"
        official = {
            split: {area: rooms for area, rooms in ROOMS.items() if (area == held_out) != (split == "train")}
            for split in splits
        }
        chosen = select_frames(self, official, rooms_of, "Area_N/<room>/Annotations/*.txt", tidy_member)
        files = {
            room: prepared_files(inventory, f"{folder}/{room}", labelled=True, needs_images=needs_images)
            or _room_files(inventory, folder, room, version)
            for room in chosen.all_ids
        }
        images = self._image_files(inventory, chosen.all_ids, version, needs_images)
        if not version and any(_angle_file(area) in inventory.sizes(f"{folder}/{area}") for area in ROOMS):
            _log.warning("%s is not named %s, so its alignment angles are not applied.", self.root, UNALIGNED)
        listed = [file for room in files for file in (*files[room].values(), *images.get(room, ()))]
        digests = inventory.digests(listed)
        frames = {}
        for room_id, roles in files.items():
            area, room = room_id.split("/")
            frame = RawFrame(room_id, area, int(key_of(room), 16) % _NUMBERS, {})
            frame.digests.update({role: digests[file] for role, file in roles.items()})
            if images.get(room_id):
                frame.digests["images"] = joint_digest(images[room_id], digests)
            frames[room_id] = frame
        return chosen.survey(frames)

    def read(self, frame: RawFrame) -> Capture:
        area, room = frame.id.split("/")
        folder = self.root / self._areas() / area / room
        if COORDINATES in frame.digests:
            return read_prepared(folder, frame.digests, self.class_map)
        objects = {role: digest for role, digest in frame.digests.items() if role.endswith(".txt")}
        table, classes = read_objects({folder / "Annotations" / name: objects[name] for name in objects})
        stored = xyz = table[:, :3]
        alignment = np.eye(4)
        if "angles" in frame.digests:
            path = folder.parent / _angle_file(area)
            angle = alignment_angle(read_raw(path, frame.digests["angles"]), path, room)
            alignment = turn_about_middle(stored, -angle)
            xyz = (np.einsum("ij,nj->ni", alignment[:3, :3], stored) + alignment[:3, 3]).astype(np.float32)
        views, count = [], photo_count(self.settings)
        if "images" in frame.digests:
            files = AreaImages(self.root, area).files(room, count)
            check_joint_digest(self.root, files, frame.digests["images"])
            views = read_views(
                self.root, files, cloud_to_building(frame.id, stored) @ np.linalg.inv(alignment)
            )
        points = np.hstack([xyz, table[:, 3:], estimate_normals(xyz)])
        return Capture(points, classes, choose_photos(xyz, views, count), folder, "room")

    @property
    def _fold(self) -> int:
        fold = self.settings.fold or _USUAL_FOLD
        if fold > self.folds:
            raise InputError(f"dataset.fold: S3DIS has no area {fold}. Choose from 1 to {self.folds}.")
        return fold

    def _areas(self) -> str:
        """The root may be a version's folder or its parent. Only the unaligned version can take images."""
        return next((name for name in (UNALIGNED, ALIGNED) if (self.root / name).is_dir()), ".")

    def _version(self) -> str:
        """Empty where the folder was renamed."""
        folder = self.root / self._areas()
        return next(
            (name for name in (folder.name, folder.resolve().name) if name in (ALIGNED, UNALIGNED)), ""
        )

    def _image_files(
        self, inventory: Inventory, room_ids: Sequence[str], version: str, needs_images: bool
    ) -> dict[str, list[tuple[str, str]]]:
        count = photo_count(self.settings, needs_images=needs_images)
        if needs_images and version != UNALIGNED:
            raise InputError(
                f"{self.root} holds no folder named {UNALIGNED}, and the poses of 2D-3D-S's images fit "
                f"only that, the unaligned version. Put it and 2D-3D-S's area_N folders there, "
                f"or {WITHOUT_CAMERA}."
            )
        if not count or version != UNALIGNED:
            return {}
        listing = cache(partial(AreaImages, self.root))

        def files_of(room_id: str) -> list[tuple[str, str]]:
            area, room = room_id.split("/")
            lacking = inventory.remembered(f"{area} lacks", lambda: " and ".join(listing(area).lacking))
            if needs_images and lacking:
                raise InputError(
                    f"{self.root} lacks the rgb and pose files of {lacking}. Unpack that area of 2D-3D-S "
                    f"there, or {WITHOUT_CAMERA}."
                )
            return inventory.choice(".", f"{count} of {room_id}", lambda: listing(area).files(room, count))

        return {room_id: files_of(room_id) for room_id in room_ids}


def _rooms_in(area: Path) -> list[str]:
    """On a disk that ignores case, 2D-3D-S's folders land among the rooms; theirs have no number."""
    return [name for name in names_in(area) if "_" in name and (area / name).is_dir()]


def _angle_file(area: str) -> str:
    return f"{area}_alignmentAngle.txt"


def _room_files(inventory: Inventory, areas: str, room_id: str, version: str) -> Files:
    folder, files = f"{areas}/{room_id}/Annotations", {}
    for name, size in sorted(inventory.sizes(folder).items()):
        if name.endswith(".txt"):
            class_of(inventory.root / folder / name)
            if not size:
                raise InputError(
                    f"{inventory.root / folder / name} is empty. Download it again, or remove it."
                )
            files[name] = (folder, name)
    if not files:
        raise InputError(f"{inventory.root / folder} holds no objects. Unpack the room again, or remove it.")
    area, room = room_id.split("/")
    if version == UNALIGNED and _angle_file(area) in inventory.sizes(f"{areas}/{area}"):
        files["angles"] = (f"{areas}/{area}", _angle_file(area))
        if inventory.live:
            path = inventory.root.joinpath(*files["angles"])
            alignment_angle(read_raw(path), path, room)
    return files
