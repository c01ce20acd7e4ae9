"""Distilling image features into a point network, and fine-tuning it."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import feast
from feast.cli.init import init_folder
from feast.config.presets import merged, part_values
from feast.data.dataset import FrameDataset
from preprocess.errors import InputError
from tests.camera.encoders import save_encoder
from tests.datasets.writers.folder import write_calibration, write_cloud, write_image, yard
from tests.tiny import build, new_model, plan_of, sequence_folder, street, write_frame
from tests.workflow.commands import configure, jobs, snakemake


def pretraining(written):
    return merged(written, part_values("pretrain"))


def write_unlabelled_yards(root, count):
    """As a writer leaves them that must give every point a label."""
    for number in range(count):
        write_cloud(root / f"new{number}.ply", yard(number) * [1, 1, 1, 1, 0] + [0, 0, 0, 0, 255])
        write_image(root / f"new{number}.png")
    write_calibration(root / "calibration.yaml")


def test_a_folder_without_labels_pretrains_and_the_run_from_it_needs_no_camera(tmp_path):
    write_unlabelled_yards(tmp_path / "clouds", 2)
    write_cloud(tmp_path / "clouds/blind.ply", yard(5) * [1, 1, 1, 1, 0])
    save_encoder(tmp_path / "encoder")
    written = {
        "preset": "folder-feast-points",
        "dataset": {"root": str(tmp_path / "clouds")},
        "cache": {"root": str(tmp_path / "cache")},
        "results": {"root": str(tmp_path / "results")},
        "image_features": {"encoder": str(tmp_path / "encoder")},
        "model": {"size": "small", "orders": ["z"]},
        "train": {"epochs": 1},
    }
    init_folder(tmp_path)
    configure(tmp_path, written)
    # The work is done in this process, which spares each job its start.
    plan = build(pretraining(written))
    due = snakemake(tmp_path, "--dry-run", "pretrain")
    assert jobs(due) == {"train"} and f"{plan.run_folder}/training.json" in due
    feast.train(plan, plan.run_folder, threads=1)
    plan.point_links()
    pretrained = tmp_path / "results/pretrained"
    assert json.loads((pretrained / "training.json").read_text())["frames"] == 2
    assert not (tmp_path / "results/latest").exists()
    with pytest.raises(InputError, match=r"learnt no classes.*train\.init_from"):
        feast.Labeller(pretrained, threads=1).label(yard(9)[:, :4])

    for gone in ("clouds", "encoder", "cache"):
        shutil.rmtree(tmp_path / gone)
    for number in range(2):
        write_cloud(tmp_path / f"clouds/yard{number}.ply", yard(number))
    del written["image_features"]
    plan = build(merged(written, {"train": {"init_from": str(pretrained)}}))
    before, start = load_file(pretrained / "model.safetensors"), new_model(plan).state_dict()
    fresh = {name for name in start if not torch.equal(start[name], before[name])}
    assert fresh == {"classify.weight", "classify.bias"}
    feast.train(plan, tmp_path / "tuned", threads=1)
    assert set(feast.Labeller(tmp_path / "tuned", threads=1).label(yard(9)[:, :4])) <= {0, 7, 42}


def test_unlabelled_clouds_join_the_training_split_and_held_out_ones_do_not(tmp_path):
    write_unlabelled_yards(tmp_path, 2)
    for number in range(3):
        write_cloud(tmp_path / f"yard{number}.ply", yard(10 + number))
    dataset = {"root": str(tmp_path), "classes": {0: "ground", 7: "car", 42: "tree"}}
    written = {"preset": "folder-spunet", "dataset": dataset, "cache": {"root": str(tmp_path / "cache")}}
    splits = plan_of(pretraining(written)).splits
    assert splits == {"train": ["new0", "new1", *plan_of(written).splits["train"]], "val": []}
    with pytest.raises(InputError, match="only suits `snakemake pretrain`"):
        plan_of(merged(written, {"dataset": {"needs_labels": False}}))


def test_points_learn_what_the_images_show_of_them(folder, written):
    """Bright scans have green images, and dark scans red ones. No scan has labels."""
    for number, frame_id in enumerate(("00/000000", "00/000001")):
        (points, ids), image = street(0), np.zeros((40, 96, 3), np.uint8)
        points[:, 3], image[..., number] = number, 255
        write_frame(folder / "raw", frame_id, points, ids, image)
    shutil.rmtree(sequence_folder(folder / "raw", "00") / "labels")
    overrides = {
        "dataset": {"splits": {"train": ["00/000000", "00/000001"]}},
        "model": {"relative_intensity": False},
        "augment": {"enabled": False},
        "train": {"epochs": 20, "batch_size": 2, "lr": 0.03},
    }
    plan = build(pretraining(written(**overrides)))
    feast.train(plan, plan.run_folder, threads=1)
    network, frames = feast.load_model(plan.run_folder / "model.safetensors"), FrameDataset(plan)
    # With the batch's statistics, since the norms' running ones lag in so short a run.
    outputs = network.train()(feast.collate([frames[0], frames[1]])).detach()
    dark, bright = (half.mean(dim=0) for half in outputs.chunk(2))
    red, green = (plan[one]["image_features"] for one in plan.splits["train"])
    assert len(frames[0].xyz) == len(red) < len(points) / 2
    # A random projection keeps distances, as root mean squares over the channels.
    wanted = np.sqrt(np.mean((red.mean(axis=0) - green.mean(axis=0)) ** 2))
    assert (dark - bright).square().mean().sqrt() == pytest.approx(wanted, rel=0.3)
