"""nuScenes-lidarseg (Caesar et al., CVPR 2020; Fong et al., RA-L 2022) with its six cameras."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from zipfile import ZipFile

import numpy as np

from preprocess.arrays import Array
from preprocess.cache.inventory import Inventory
from preprocess.capture import IGNORED, Capture
from preprocess.datasets.base import ClassMap, Dataset, PublishedScore, RawFrame, Survey
from preprocess.datasets.nuscenes.files import Listing, read_frame
from preprocess.datasets.nuscenes.index import load_key_frame
from preprocess.datasets.nuscenes.scenes import MINI, OFFICIAL, SPLIT_OF
from preprocess.datasets.nuscenes.tables import LABELS
from preprocess.datasets.splits import select_frames, under
from preprocess.errors import InputError

CLASS_MAP = ClassMap(
    ids={
        "barrier": (9,),
        "bicycle": (14,),
        "bus": (16, 15),
        "car": (17,),
        "construction_vehicle": (18,),
        "motorcycle": (21,),
        "pedestrian": (2, 3, 4, 6),
        "traffic_cone": (12,),
        "trailer": (22,),
        "truck": (23,),
        "driveable_surface": (24,),
        "other_flat": (25,),
        "sidewalk": (26,),
        "terrain": (27,),
        "manmade": (28,),
        "vegetation": (30,),
    },
    ignored_ids=(0, 1, 5, 7, 8, 10, 11, 13, 19, 20, 29, 31),
)

_LAYOUT = "samples/LIDAR_TOP and the tables in v1.0-trainval or v1.0-mini (v1.0-test for a submission)"
_NUMBERS_PER_SCENE = 64  # a scene has about 40 key frames, so a shard of 512 holds up to 8 whole scenes


def tidy_member(member: str) -> str:
    match = re.fullmatch(r"(?:scene-)?(\d+)(/\w+)?", member.strip())
    if not match:
        raise InputError(
            f"dataset.splits: {member!r} is neither a scene (scene-0061) nor a frame (scene-0061/<token>)."
        )
    return f"scene-{match[1].zfill(4)}{match[2] or ''}"


class NuScenes(Dataset):
    class_map = CLASS_MAP
    features = ("intensity",)
    has_submission = True
    scores_empty_classes = False
    allows_no_label = False

    @property
    def published(self) -> Sequence[PublishedScore]:
        return [
            PublishedScore("FEAST-Mamba", "FEAST-Mamba paper, Table 3", {"miou": 0.808}),
            PublishedScore("PTv3 + PPT", "FEAST-Mamba paper, Table 3", {"miou": 0.804}),
        ]

    def survey(self, splits: Sequence[str], *, needs_images: bool) -> Survey:
        inventory = self._inventory()
        listing = Listing(inventory, self.cache_root)

        def frames_of(member: str) -> list[str]:
            return under(member, listing.frame_ids(member.partition("/")[0]))

        def samples(name: str) -> int:
            scene = listing.scene(name)
            return scene.samples if scene else 1

        scenes = MINI if listing.is_mini else OFFICIAL
        official = {split: {name: samples(name) for name in scenes[split]} for split in splits}
        chosen = select_frames(self, official, frames_of, _LAYOUT, tidy_member)
        if any(scenes[split] != OFFICIAL[split] for split in splits):
            chosen = replace(chosen, official=False)  # published scores do not apply to v1.0-mini
        labelled = {frame_id for split, ids in chosen.ids.items() if split != "test" for frame_id in ids}
        frames, files = {}, {}
        for frame_id in chosen.all_ids:
            name, token = frame_id.split("/")
            scene = listing.scene(name)
            assert scene is not None
            number = int(name.removeprefix("scene-")) * _NUMBERS_PER_SCENE + scene.places[token]
            group = SPLIT_OF.get(name, "other")
            frames[frame_id] = RawFrame(frame_id, group, number, {"calibration": scene.digest})
            files[frame_id] = listing.files(
                scene,
                token,
                labelled=frame_id in labelled,
                wants_images=self.settings.images,
                needs_images=needs_images,
            )
        digests = inventory.digests(file for roles in files.values() for file in roles.values())
        for frame_id, roles in files.items():
            frames[frame_id].digests.update({role: digests[file] for role, file in roles.items()})
        return chosen.survey(frames)

    def read(self, frame: RawFrame) -> Capture:
        key_frame = load_key_frame(self.cache_root, frame.digests["calibration"], frame.id.split("/")[1])
        return read_frame(self.root, key_frame, frame.digests, self.class_map)

    def write_submission(
        self, archive: ZipFile, labels: Iterable[tuple[str, Array]], *, uses_camera: bool
    ) -> None:
        listing = Listing(self._inventory(), self.cache_root)
        used = {"camera": uses_camera, "lidar": True, "radar": False, "map": False, "external": False}
        meta = {f"use_{source}": value for source, value in used.items()}
        archive.writestr("test/submission.json", json.dumps({"meta": meta}))
        for frame_id, ids in labels:
            name, token = frame_id.split("/")
            scene = listing.scene(name)
            if scene is None or token not in scene.files:
                raise InputError(f"The tables in {self.root} have no frame {frame_id}. Restore them.")
            file = PurePosixPath(scene.files[token][LABELS]).name
            # The benchmark takes its 16 classes counted from 1, not the 32 ids of the label files.
            classes = self.class_map.to_classes(ids, self.root / file)
            if (classes == IGNORED).any():
                raise ValueError(f"frame {frame_id} has points without a class, which nuScenes refuses")
            archive.writestr(f"lidarseg/test/{file}", (classes + 1).astype(np.uint8).tobytes())

    def _inventory(self) -> Inventory:
        return Inventory(self.root, self.cache_root, rescan=self.settings.rescan)
