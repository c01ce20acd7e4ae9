"""Every preset, from raw files to a report: on files written to each format, and on the real samples."""

import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import zarr

from feast.config.presets import merged, preset_names, preset_values
from feast.config.runs import checkpoint_path
from feast.evaluation.evaluate import evaluate
from feast.report.page import render_report
from feast.training.trainer import train
from preprocess.stages.ingest import INGEST
from tests.camera.encoders import save_encoder
from tests.datasets.writers.folder import write_folder
from tests.datasets.writers.nuscenes import write_nuscenes
from tests.datasets.writers.objects import write_modelnet_h5, write_scanobjectnn, write_shapenetpart
from tests.datasets.writers.rooms import write_s3dis, write_scannet
from tests.tiny import build, write_dataset
from tests.workflow.commands import configure, jobs, run, snakemake

WRITERS = {
    "folder": write_folder,
    "semantickitti": write_dataset,
    "nuscenes": write_nuscenes,
    "s3dis": lambda root: write_s3dis(root, images=True),
    "scannet": lambda root: write_scannet(root, frames="sens"),
    "modelnet40": write_modelnet_h5,
    "scanobjectnn": write_scanobjectnn,
    "shapenetpart": write_shapenetpart,
}
SCAN = {"train": ["00/000000"], "val": ["08/000000"]}
ROOM = {"train": ["scene0000_00"], "val": ["scene0000_00"]}
REAL = {
    "semantickitti": {"splits": SCAN},
    "s3dis": {},
    "scannet": {"splits": ROOM},
    "modelnet40": {},
    "shapenetpart": {},
}


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("presets")


def quick(preset, folder, root, **overrides):
    is_feast = preset_values(preset).get("model", {}).get("name") != "lean" and "feast" in preset
    narrow = {"image_encoder": "test_resnet", "pretrained": False} if is_feast else {}
    written = {
        "preset": preset,
        "dataset": {"root": root and str(root), "partial": True},
        "cache": {"root": str(folder / "cache")},
        "results": {"root": str(folder / "results")},
        "model": {"size": "small", **narrow},
        "train": {"epochs": 1},
        "auto": {"minutes": 0.1},
        "ops": {"device": "cpu"},
    }
    if "camera" in preset:
        written["image_features"] = {"encoder": str(folder / "encoder")}
        save_encoder(folder / "encoder")
    return merged(written, overrides)


def check_run(written):
    plan = build(written)
    training, metrics = train(plan, plan.run_folder, threads=1), evaluate(plan, plan.run_folder, threads=1)
    clouds = [plan.store.frame(frame_id).load(INGEST) for frame_id in plan.splits["val"]]
    labelled = sum(np.count_nonzero(cloud.classes >= 0) for cloud in clouds)
    assert (
        metrics["points_scored"] == (len(clouds) if plan.dataset.task == "classification" else labelled) > 0
    )
    assert sum(row[-1] for row in metrics["confusion"]) <= metrics["points_masked"]
    assert np.isfinite(training["epochs"][0]["loss"]) and not metrics["published"]
    assert checkpoint_path(plan.run_folder, "best").exists() == (
        plan.dataset.has_validation and plan.config.train.keep == "best"
    )
    for name, values in (("training", training), ("metrics", metrics)):
        (plan.run_folder / f"{name}.json").write_text(json.dumps(values))
    assert f"{100 * metrics['oa']:.1f}" in render_report(plan.run_folder)
    return plan


@pytest.mark.parametrize("preset", [name for name in preset_names() if not name.startswith("demo")])
def test_on_written_files(preset, shared_folder):
    dataset = preset.partition("-")[0]
    if not (root := shared_folder / dataset).exists():
        root.mkdir()
        WRITERS[dataset](root)
    check_run(quick(preset, shared_folder, root, range_images={"height": 16, "width": 64}))


@pytest.mark.parametrize("preset", [name for name in preset_names() if name.startswith("demo")])
def test_the_demo(preset, tmp_path):
    check_run(quick(preset, tmp_path, None, dataset={"splits": {"train": ["00"], "val": ["90/000000"]}}))


@pytest.mark.parametrize("preset", [name for name in preset_names() if name.partition("-")[0] in REAL])
def test_on_real_samples(preset, shared_data, shared_folder):
    dataset = preset.partition("-")[0]
    written = quick(preset, shared_folder / "real", shared_data / dataset, dataset=REAL[dataset])
    check_run(merged(written, {"train": {"max_points": 25_000}}))


@pytest.mark.parametrize("preset", ["s3dis-feast", "s3dis-pcm-tiny"])
def test_a_rooms_point_order_leaks_nothing(preset, tmp_path):
    """The room's rows are dealt into the files anew, so both their order and their labels change."""
    write_s3dis(tmp_path, images=False)
    files = sorted(next(tmp_path.rglob("Area_5")).glob("*/Annotations/*.txt"))
    written = quick(
        preset,
        tmp_path,
        tmp_path,
        train={"epochs": 15, "lr": 0.003, "batch_size": 1, "accumulate": 1, "validate_every": 15},
        evaluate={"max_points": 1000},
        range_images={"height": 16, "width": 64},
    )
    plan = check_run(
        merged(written, {"model": {"points": 1000} if "pcm" in preset else {"scanned_levels": 2}})
    )

    def by_place(run_plan):
        evaluate(run_plan, run_plan.run_folder, threads=1)
        cloud = run_plan.store.frame(run_plan.splits["val"][0]).load(INGEST)
        labels = zarr.open_group(plan.run_folder / "predictions.zarr", mode="r")["labels"][:]
        return cloud.xyz, labels[cloud.file_rows], cloud.file_rows

    before = by_place(plan)
    rows = np.random.default_rng(0).permutation(
        [row for file in files for row in file.read_text().splitlines()]
    )
    for file, dealt in zip(files, np.array_split(rows, len(files)), strict=True):
        file.write_text("\n".join(dealt))
    shuffled = build(plan.config.model_dump(mode="json"))
    after = by_place(replace(shuffled, run_key=plan.run_key))
    np.testing.assert_array_equal(after[0], before[0])
    np.testing.assert_array_equal(after[1], before[1])
    assert len(set(before[1])) > 1 and (after[2] != before[2]).mean() > 0.9


def test_snakemake_plans_six_folds_and_their_pool(tmp_path):
    run(tmp_path, "feast-mamba", "init", ".")
    write_s3dis(tmp_path / "raw", images=False)
    configure(tmp_path, quick("s3dis-pcm-tiny", tmp_path, "raw", dataset={"fold": [1, 2, 3, 4, 5, 6]}))
    output = snakemake(tmp_path, "--dry-run")
    assert (
        output.count("rule train_job:"),
        output.count("rule ingest_job:"),
        output.count("rule pool_folds:"),
    ) == (6, 1, 1)
    assert "has no test server" in snakemake(tmp_path, "submission", succeeds=False)


def test_snakemake_makes_a_submission_and_augmented_scores(tmp_path):
    run(tmp_path, "feast-mamba", "init", ".")
    write_scannet(tmp_path / "raw", frames="folders")
    configure(tmp_path, quick("scannet-pcm-tiny", tmp_path, "raw"))
    assert "every scan of the official test split" in snakemake(tmp_path, "submission", succeeds=False)
    mesh = next(tmp_path.glob("raw/scans_test/*/*_vh_clean_2.ply"))
    for scene in (f"scene{number:04}_00" for number in range(708, 807)):
        (mesh.parents[1] / scene).mkdir()
        (mesh.parents[1] / scene / f"{scene}_vh_clean_2.ply").symlink_to(mesh)
    assert "submission" in jobs(snakemake(tmp_path, "all", "submission"))
    with zipfile.ZipFile(tmp_path / "results/latest/submission.zip") as archive:
        assert sorted(archive.namelist()) == [f"scene{number:04}_00.txt" for number in range(707, 807)]
    assert jobs(snakemake(tmp_path, "--config", "evaluate={tta: true}")) == {"evaluate_tta", "report"}
    assert "test-time augmentation, " in (tmp_path / "results/latest/report.html").read_text()
