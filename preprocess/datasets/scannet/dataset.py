"""ScanNet v2 (Dai et al., CVPR 2017): the vertices of each scene's mesh, and its posed frames."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np

from preprocess.arrays import Array
from preprocess.cache.inventory import Inventory, check_unchanged, read_raw, sampled_digest
from preprocess.capture import COLOUR, IGNORED, NORMAL, Capture
from preprocess.datasets.base import ClassMap, Dataset, PublishedScore, RawFrame, Survey
from preprocess.datasets.prepared_rooms import prepared_files, read_prepared
from preprocess.datasets.room_views import (
    WITHOUT_CAMERA,
    View,
    check_joint_digest,
    choose_photos,
    joint_digest,
    photo_count,
)
from preprocess.datasets.scannet.frames import exported_files, exported_views
from preprocess.datasets.scannet.mesh import read_labels, read_vertices
from preprocess.datasets.scannet.sens import check_sens, sens_views
from preprocess.datasets.scannet.splits import official_scenes
from preprocess.datasets.splits import select_frames
from preprocess.errors import InputError
from preprocess.formats.pointcept import COORDINATES

NYU40_IDS = {
    **{"wall": 1, "floor": 2, "cabinet": 3, "bed": 4, "chair": 5, "sofa": 6, "table": 7, "door": 8},
    **{"window": 9, "bookshelf": 10, "picture": 11, "counter": 12, "desk": 14, "curtain": 16},
    **{"refrigerator": 24, "shower curtain": 28, "toilet": 33, "sink": 34, "bathtub": 36},
    "otherfurniture": 39,
}
_SCENE = re.compile(r"scene(\d{4})_(\d{2})")
_SUFFIXES = {"mesh": "_vh_clean_2.ply", "labels": "_vh_clean_2.labels.ply", "sens": ".sens"}
# The download's; the root, which may itself be a folder of scenes; and Pointcept's
_FOLDERS = ("scans", "scans_test", ".", "train", "val", "test")
_NUMBERS_PER_SPACE = 32  # a shard of 512 holds 16 spaces, of about two scans each


class _SceneFiles(NamedTuple):
    """As (folder, name) pairs."""

    meshes: dict[str, tuple[str, str]]  # by role
    sens: tuple[str, str] | None
    exported: list[tuple[str, str]]


def tidy_member(member: str) -> str:
    if not _SCENE.fullmatch(member.strip()):
        raise InputError(f"dataset.splits: {member!r} is not a scene, such as scene0000_00.")
    return member.strip()


class ScanNet(Dataset):
    class_map = ClassMap({name: (nyu40,) for name, nyu40 in NYU40_IDS.items()}, ignored_ids=(0,))
    features = COLOUR + NORMAL
    has_submission = True
    scores_empty_classes = False

    @property
    def identity(self) -> object:
        return [super().identity, photo_count(self.settings)]

    @property
    def published(self) -> Sequence[PublishedScore]:
        table = "FEAST-Mamba paper, Table 2"
        return [
            PublishedScore("FEAST-Mamba", table, {"miou": 0.778}),
            PublishedScore("ODIN", table, {"miou": 0.778}),
            PublishedScore("Swin3D-L", table, {"miou": 0.775}),
        ]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        inventory = Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
        folders = {}

        def frames_of(scene: str) -> list[str]:
            folders[scene] = inventory.remembered(scene, lambda: self._folder(scene))
            return [] if inventory.sizes(folders[scene]).keys().isdisjoint(_clouds(scene)) else [scene]

        lists = {split: self._listed(inventory, split) for split in splits}
        official = {split: dict.fromkeys(scenes, 1) for split, scenes in lists.items()}
        chosen = select_frames(self, official, frames_of, "scans/sceneNNNN_MM/*_vh_clean_2.ply", tidy_member)
        if any(scenes != official_scenes(split) for split, scenes in lists.items()):
            chosen = replace(chosen, official=False)
        labelled = {scene for split, scenes in chosen.ids.items() if split != "test" for scene in scenes}
        files = {
            scene: self._files(inventory, folders[scene], scene, scene in labelled, needs_images)
            for scene in chosen.all_ids
        }
        digests = inventory.digests(
            file for found in files.values() for file in (*found.meshes.values(), *found.exported)
        )
        digests |= inventory.digests((found.sens for found in files.values() if found.sens), sampled_digest)
        frames = {}
        for scene, found in files.items():
            roles = {role: digests[file] for role, file in found.meshes.items()}
            if found.sens:
                roles["sens"] = digests[found.sens]
            if found.exported:
                roles["exported"] = joint_digest(found.exported, digests)
            space, scan = map(int, scene.removeprefix("scene").split("_"))
            frames[scene] = RawFrame(scene, "scenes", space * _NUMBERS_PER_SPACE + scan, roles)
        return chosen.survey(frames)

    def read(self, frame: RawFrame) -> Capture:
        folder = self.root / self._folder(frame.id)
        if COORDINATES in frame.digests:
            return read_prepared(folder, frame.digests, self.class_map)
        mesh, labels = (folder / (frame.id + _SUFFIXES[role]) for role in ("mesh", "labels"))
        points = read_vertices(read_raw(mesh, frame.digests["mesh"]), mesh)
        classes = np.full(len(points), IGNORED, np.int16)
        if "labels" in frame.digests:
            ids = read_labels(read_raw(labels, frame.digests["labels"]), labels)
            if len(ids) != len(points):
                raise InputError(
                    f"{mesh} has {len(points)} vertices, but {labels} has {len(ids)}. Download both again."
                )
            # The benchmark scores 20 of NYU's 40 classes, and a few scenes hold ids beyond 40.
            scored = np.where(np.isin(ids, list(NYU40_IDS.values())), ids, 0).astype(np.uint16)
            classes = self.class_map.to_classes(scored, labels)
        count = photo_count(self.settings)
        photos = choose_photos(points[:, :3], _views(folder, frame, count), count)
        return Capture(points, classes, photos, mesh, "room")

    def write_submission(
        self, archive: ZipFile, labels: Iterable[tuple[str, Array]], *, uses_camera: bool
    ) -> None:
        for scene, ids in labels:
            archive.writestr(f"{scene}.txt", "".join(f"{nyu40}\n" for nyu40 in ids.tolist()))

    def _folder(self, scene: str) -> str:
        folders = [f"{folder}/{scene}" for folder in _FOLDERS]
        found = (one for one in folders for name in _clouds(scene) if (self.root / one / name).exists())
        return next(found, folders[0])

    def _listed(self, inventory: Inventory, split: str) -> list[str]:
        path = self.root / f"scannetv2_{split}.txt"

        def read() -> str:
            if not path.exists():
                return ""
            scenes = read_raw(path).decode("utf-8-sig", "replace").split()
            if not scenes or not all(map(_SCENE.fullmatch, scenes)):
                raise InputError(f"{path} is not a list of scenes. Remove it, and the official list is used.")
            return " ".join(scenes)

        return sorted(set(inventory.remembered(path.name, read).split())) or official_scenes(split)

    def _files(
        self, inventory: Inventory, folder: str, scene: str, labelled: bool, needs_images: bool
    ) -> _SceneFiles:
        if prepared := prepared_files(inventory, folder, labelled=labelled, needs_images=needs_images):
            return _SceneFiles(prepared, None, [])
        sizes, path = inventory.sizes(folder), self.root / folder
        names = {role: scene + _SUFFIXES[role] for role in (("mesh", "labels") if labelled else ("mesh",))}
        for name in names.values():
            if not sizes.get(name):
                raise InputError(
                    f"{path / name} is {'empty' if name in sizes else 'missing'}. Download it with "
                    f"ScanNet's script and --type {name.removeprefix(scene)}."
                )
        meshes = {role: (folder, name) for role, name in names.items()}
        count, sens = photo_count(self.settings, needs_images=needs_images), scene + _SUFFIXES["sens"]
        if not count:
            return _SceneFiles(meshes, None, [])
        if sens in sizes:
            if inventory.live:
                check_sens(path / sens)
            return _SceneFiles(meshes, (folder, sens), [])
        exported = inventory.choice(folder, f"{count} frames", lambda: exported_files(path, count))
        if needs_images and not exported:
            raise InputError(
                f"{path} holds neither {sens} nor frames exported to color/, pose/ and intrinsic/. "
                f"Download it with ScanNet's script and --type .sens, or {WITHOUT_CAMERA}."
            )
        return _SceneFiles(meshes, None, exported)


def _clouds(scene: str) -> tuple[str, str]:
    return scene + _SUFFIXES["mesh"], COORDINATES


def _views(folder: Path, frame: RawFrame, count: int) -> list[View]:
    if "sens" in frame.digests:
        path = folder / (frame.id + _SUFFIXES["sens"])
        check_unchanged(path, sampled_digest(path), frame.digests["sens"])
        return sens_views(path, count)
    if "exported" in frame.digests:
        files = exported_files(folder, count)
        check_joint_digest(folder, files, frame.digests["exported"])
        return exported_views(folder, files)
    return []
