"""A small dataset in SemanticKITTI's layout, and the pipeline on it without Snakemake."""

from functools import cache

import cv2
import numpy as np

from feast.config.load import resolve_configs
from feast.config.presets import merged
from feast.pipeline.plan import make_plan
from feast.training.trainer import Trainer, new_network

IMAGE_SIZE = (96, 40)
P2 = np.array([[50.0, 0, 48, 3], [0, 50, 20, 0.1], [0, 0, 1, 0.003]])
TR = np.array([[0.0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]])
SEQUENCES = {"00": 3, "01": 2, "08": 2}


def calibration_text(**matrices):
    return "".join(
        f"{key}: {' '.join(map(repr, value.ravel().tolist()))}\n" for key, value in matrices.items()
    )


def street(seed, count=1500):
    """Points [N, 4] on a road and a wall around it, and their raw ids."""
    random = np.random.RandomState(seed)
    count += random.randint(100)
    xy = random.uniform(-10, 10, (count, 2))
    wall = random.rand(count) < 0.4
    xy[wall] *= 10 / np.abs(xy[wall]).max(axis=1, keepdims=True)
    z = np.where(wall, random.uniform(-1.7, 0.5, count), -1.7)
    ids = np.where(random.rand(count) < 0.05, 0, np.where(wall, 50, 40))
    return np.column_stack([xy, z, random.rand(count)]).astype(np.float32), ids.astype(np.uint32)


def sequence_folder(root, sequence):
    return root / "dataset" / "sequences" / sequence


def write_frame(root, frame_id, points, ids, image=None):
    sequence, stem = frame_id.split("/")
    folder = sequence_folder(root, sequence)
    for part in ("velodyne", "labels", "image_2"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    if image is None:
        image = np.random.RandomState(0).randint(0, 256, (*IMAGE_SIZE[::-1], 3), np.uint8)
    points.tofile(folder / "velodyne" / f"{stem}.bin")
    (ids | 7 << 16).tofile(folder / "labels" / f"{stem}.label")
    cv2.imwrite(str(folder / "image_2" / f"{stem}.png"), image[..., ::-1])
    (folder / "calib.txt").write_text(calibration_text(P0=P2, P2=P2, Tr=TR))


def write_dataset(root):
    for sequence, frames in SEQUENCES.items():
        for number in range(frames):
            write_frame(root, f"{sequence}/{number:06}", *street(100 * int(sequence) + number))


def settings(folder, **overrides):
    """What a user would write in config.yaml, for data in folder/raw."""
    base = {
        "preset": "semantickitti-feast",
        "dataset": {"root": str(folder / "raw"), "splits": {"train": ["00", "01"], "val": ["08"]}},
        "cache": {"root": str(folder / "cache")},
        "results": {"root": str(folder / "results")},
        "voxelize": {"size": 0.5, "levels": 3},
        "range_images": {"height": 16, "width": 64},
        "neighbors": {"k": 4},
        "augment": {"views": 1},
        "model": {"size": "small", "image_encoder": "test_resnet", "pretrained": False},
        "train": {"epochs": 1, "batch_size": 1},
        "ops": {"device": "cpu"},
    }
    return merged(base, overrides)


def plan_of(written):
    return make_plan(resolve_configs(written)[0])


def build(written):
    return build_stages(plan_of(written))


def build_stages(plan):
    for stage in plan.config.needed_stages:
        for task in plan.tasks(stage):
            if not task.path.exists():
                task.run()
    return plan


def built(folder, **overrides):
    return build(settings(folder, **overrides))


def sample(plan, frame_id, random=None, view=0):
    """A frame's batch for training, given `random`; otherwise its first pass for evaluation."""
    sampler, store = plan.config.model.sampler(plan.config), plan.store
    if random is None:
        return sampler.tile(store.frame(frame_id), 0).batch
    partner = cache(lambda: store.frame("01/000000"))
    return sampler.sample(store.frame(frame_id, view=view), partner, random)[0].to("cpu")


def new_model(plan):
    return new_network(plan.config)[1]


def trainer_of(plan, threads=1):
    return Trainer(plan, plan.run_folder, threads)
