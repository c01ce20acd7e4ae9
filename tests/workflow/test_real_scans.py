"""The small model on a real SemanticKITTI scan."""

import numpy as np

from feast.evaluation.evaluate import evaluate
from feast.training.trainer import train
from tests.tiny import build


def test_a_real_scan_can_be_fitted(kitti_root, tmp_path):
    frames = ["08/000000"]
    plan = build(
        {
            "preset": "semantickitti-feast",
            "dataset": {"root": str(kitti_root), "splits": {"train": frames, "val": frames}},
            "cache": {"root": str(tmp_path / "cache")},
            "results": {"root": str(tmp_path / "results")},
            "model": {
                "size": "small",
                "image_encoder": "test_resnet",
                "pretrained": False,
                "scanned_levels": 1,
                "image_resize": 0.5,
            },
            "voxelize": {"size": 0.2},
            "range_images": {"width": 512},
            "augment": {"enabled": False},
            "train": {"epochs": 70, "lr": 0.02, "batch_size": 1, "accumulate": 1, "validate_every": 70},
        }
    )
    train(plan, plan.run_folder, threads=1)
    metrics = evaluate(plan, plan.run_folder, threads=1)
    ids = np.fromfile(kitti_root / "dataset/sequences/08/labels/000000.label", np.uint32) & 0xFFFF
    assert metrics["points_scored"] == np.count_nonzero(~np.isin(ids, [0, 1, 52, 99]))
    assert metrics["oa"] >= 0.95
