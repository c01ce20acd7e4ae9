"""The small model on real SemanticKITTI scans."""

import numpy as np

from feast.evaluation.evaluate import evaluate
from feast.training.trainer import train
from tests.tiny import build


def test_two_real_scans_can_be_fitted(kitti_root, tmp_path):
    frames = ["00/000000", "08/000000"]
    plan = build(
        {
            "preset": "semantickitti-feast",
            "dataset": {"root": str(kitti_root), "splits": {"train": frames, "val": frames}},
            "cache": {"root": str(tmp_path / "cache")},
            "results": {"root": str(tmp_path / "results")},
            "model": {"size": "small", "image_encoder": "test_resnet", "pretrained": False},
            "voxelize": {"size": 0.2},
            "range_images": {"width": 512},
            "augment": {"enabled": False},
            "train": {"epochs": 70, "lr": 0.02, "batch_size": 2, "accumulate": 1, "validate_every": 70},
        }
    )
    train(plan, plan.run_folder, threads=2)
    metrics = evaluate(plan, plan.run_folder, threads=2)
    files = [kitti_root / f"dataset/sequences/{name}/labels/000000.label" for name in ("00", "08")]
    ids = np.concatenate([np.fromfile(file, np.uint32) & 0xFFFF for file in files])
    assert metrics["points_scored"] == np.count_nonzero(~np.isin(ids, [0, 1, 52, 99]))
    assert metrics["oa"] >= 0.95
