"""The clean cloud's labels, or a refusal; and one mishap costs one file."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock

import laspy
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from feast.predict.labeller import Labeller
from feast.report.page import render_report
from feast.training.trainer import train
from preprocess.errors import InputError
from preprocess.formats.points import read_points
from preprocess.intake.options import Options
from tests.datasets.writers.folder import NAMES, write_cloud
from tests.intake.clouds import sweep, tile, write_las
from tests.predict.runs import predict, trained
from tests.tiny import built

SWEEP, TILE = sweep(9), tile(9)
UNITS = {"m": (1, 32631), "ft": (0.3048, 2222), "us-ft": (1200 / 3937, 2263), "mm": (0.001, None)}


@pytest.fixture(scope="module")
def scan_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for seed in range(5):
        write_cloud(folder / f"raw/{'train' if seed else 'val'}/{seed}.npy", sweep(seed))
    return trained(folder, kind="scan")


@pytest.fixture(scope="module")
def labellers(scan_run, tile_run):
    return {"scan": (Labeller(scan_run, threads=1), SWEEP), "tile": (Labeller(tile_run, threads=1), TILE)}


def saved(folder, table, suffix, unit, stated):
    """As a user's program would save it, in this unit."""
    table = np.column_stack([table[:, :3] / UNITS[unit][0], table[:, 3:]])
    if suffix == ".laz":
        return write_las(folder / "a.laz", table, UNITS[unit][1] if stated else None, 0.001 / UNITS[unit][0])
    if suffix == ".csv":
        names = [f"{name} ({unit.replace('-', ' ')})" if stated else name for name in "xyz"] + [*NAMES[3:]]
        np.savetxt(folder / "a.csv", table, "%.4f", ",", header=",".join(names), comments="")
        return folder / "a.csv"
    if suffix == "float32":
        np.save(folder / "a.npy", table.astype(np.float32))
        return folder / "a.npy"
    return write_cloud(folder / f"a{suffix}", table)


@given(
    kind=st.sampled_from(["scan", "tile"]),
    direction=st.tuples(*[st.floats(-1, 1)] * 3),
    distance=st.sampled_from([0, 2, 30, 1000, 5e6]),
    unit=st.sampled_from(list(UNITS)),
    stated=st.booleans(),
    full=st.sampled_from([255, 1023, 4095, 65535]),
    suffix=st.sampled_from([".laz", ".csv", ".ply", ".pcd", "float32"]),
)
def test_as_good_as_the_clean_cloud_or_refused(
    labellers, tmp_path_factory, kind, direction, distance, unit, stated, full, suffix
):
    labeller, clean = labellers[kind]
    table = clean + np.array([*direction, 0, 0]) * distance
    table[:, 3] = (table[:, 3] / table[:, 3].max() * 0.95 * full).round()
    path = saved(tmp_path_factory.mktemp("odd"), table, suffix, unit, stated)
    accuracy = (labeller.label(clean[:, :4]) == clean[:, 4]).mean()
    says_unit = unit == "m" or (stated and (suffix == ".csv" or (suffix == ".laz" and unit != "mm")))
    try:
        labels = labeller.label_file(read_points(path), Options())
    except InputError as error:
        assert "--unit" in str(error) if suffix != "float32" else "--force" in str(error)
        assert not says_unit or suffix == "float32"
    else:
        assert (labels == clean[:, 4]).mean() >= accuracy - 0.02 > 0.85


def test_a_run_keeps_a_fingerprint(scan_run):
    fingerprint = json.loads((scan_run / "training.json").read_text())["fingerprint"]
    table = np.vstack([sweep(seed) for seed in range(1, 5)])
    assert fingerprint["geometry"]["sensor_height"] == pytest.approx([1.7] * 3, abs=0.01)
    assert fingerprint["classes"]["6"] == pytest.approx((table[:, 4] == 6).mean())
    assert fingerprint["features"]["intensity"]["quantiles"][3] == pytest.approx(
        np.median(table[:, 3]), abs=0.03
    )


def test_evaluation_and_predict_read_a_file_alike_and_the_test_split_is_scored(tile_run, tmp_path):
    raw, metrics = tile_run.parents[1] / "raw", json.loads((tile_run / "metrics.json").read_text())
    predict(tile_run, raw / "val", raw / "test", "--out", tmp_path)
    evaluated = zarr.open_group(tile_run / "predictions.zarr", mode="r")["labels"][:4000]
    np.testing.assert_array_equal(laspy.read(tmp_path / "val/4.laz").classification, evaluated)
    labels = np.array(laspy.read(tmp_path / "test/5.laz").classification)
    assert (
        metrics["test"]["oa"] == pytest.approx((labels == tile(5)[:, 4])[50:].mean()) and metrics["oa"] > 0.9
    )
    assert "On the test split" in render_report(tile_run)


def test_withheld_points_noise_and_water_keep_their_class_and_change_no_other(tile_run, tmp_path):
    unclassified = np.column_stack([TILE[:, :4], np.arange(len(TILE)) % 2])
    others = TILE[:400] - [0, 0, 15, 0, 0]
    others[:, 4] = np.repeat([6, 7, 18, 9], 100)
    write_las(tmp_path / "in/clean.laz", unclassified)
    write_las(tmp_path / "in/noisy.laz", np.vstack([others, unclassified]), withheld=np.arange(4400) < 100)
    predict(tile_run, tmp_path / "in", "--out", tmp_path / "out")
    clean, noisy = (laspy.read(tmp_path / f"out/{name}.laz").classification for name in ("clean", "noisy"))
    np.testing.assert_array_equal(noisy, np.concatenate([others[:, 4], clean]))
    assert set(clean) == {2, 5, 6}


def test_a_bad_file_costs_only_itself_and_the_tree_is_mirrored(tile_run, tmp_path):
    folder = tmp_path / "in"
    for name in ("a/1.laz", "z/1.laz"):
        write_las(folder / name, TILE)
    (folder / "a/2.laz").write_bytes((folder / "a/1.laz").read_bytes()[:3000])
    laspy.LasData(laspy.LasHeader(point_format=6, version="1.4")).write(folder / "a/empty.laz")
    write_cloud(folder / "m/mm.ply", TILE * [1e3, 1e3, 1e3, 1, 1])
    (folder / "a/index.csv").write_text("tile,date\n")
    for _ in range(2):  # the second time, its own outputs lie in the folder
        with pytest.raises(
            SystemExit, match=r"2 of 6 files were not labelled\.\n.*2\.laz.*\n.*mm\.ply.*--unit"
        ):
            predict(tile_run, folder, "--out", folder / "out")
    written = sorted(str(path.relative_to(folder / "out")) for path in folder.glob("out/[!.]*/*"))
    assert written == ["a/1.laz", "a/empty.laz", "z/1.laz"]
    predict(tile_run, folder / "a/1.laz", folder / "z/1.laz", "--out", tmp_path / "two")
    assert (tmp_path / "two/a/1.laz").read_bytes() == (tmp_path / "two/z/1.laz").read_bytes()
    predict(tile_run, folder / "m/mm.ply", "--out", tmp_path / "two", "--unit", "mm")
    assert (read_points(tmp_path / "two/mm.ply").fields["label"] == TILE[:, 4]).mean() > 0.9


@pytest.mark.parametrize("renamed", [False, True])
def test_ctrl_c_as_an_output_appears_does_not_block_the_rerun(tile_run, tmp_path, monkeypatch, renamed):
    arguments = tile_run, write_las(tmp_path / "a.laz", TILE), "--out", tmp_path / "out"

    def interrupted(draft, target):
        if renamed or Path(target).name != "a.laz":
            os.rename(draft, target)  # noqa: PTH104
        if Path(target).name == "a.laz":
            raise KeyboardInterrupt

    for _ in range(2):  # with and without an earlier output
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
            patch.setattr(Path, "replace", interrupted)
            predict(*arguments)
        predict(*arguments)
    assert len(laspy.read(tmp_path / "out/a.laz")) == len(TILE)


def test_a_wide_cloud_goes_in_pieces_in_evaluation_as_in_predict(tile_run, labellers, tmp_path):
    wide = np.vstack([tile(seed) + np.array([40 * seed, 0, 2 * seed, 0, 0]) for seed in range(6, 18)])
    labels = labellers["tile"][0].label(wide[:, :4])
    assert (labels == wide[:, 4]).mean() > 0.9
    shutil.copytree(tile_run.parents[1] / "raw/train", tmp_path / "raw/train")
    write_cloud(tmp_path / "raw/val/wide.npy", wide)
    run = trained(tmp_path, steps=4)
    evaluated = zarr.open_group(run / "predictions.zarr", mode="r")["labels"][: len(wide)]
    assert (Labeller(run, threads=1).label(wide[:, :4]) == evaluated).mean() > 0.995


@pytest.mark.parametrize("depth", [90, 9999])
def test_points_far_below_the_ground_change_few_other_labels(labellers, depth):
    labeller, _ = labellers["tile"]
    noisy = labeller.label(np.vstack([TILE, TILE[:80] - [0, 0, depth, 0, 0]])[:, :4])
    assert (noisy[: len(TILE)] == labeller.label(TILE[:, :4])).mean() > 0.97


def test_points_kilometres_apart_are_refused_or_forced_in_a_few_passes(labellers):
    labeller, far = labellers["tile"][0], TILE[:1000, :4] * [1e5, 1e5, 1e5, 1]
    with pytest.raises(InputError, match="--force"):
        labeller.label(far)
    with mock.patch.object(labeller, "_label_block", wraps=labeller._label_block) as passes:
        assert set(labeller.label(far, force=True)) <= {2, 5, 6} and passes.call_count < 10


def test_a_map_of_many_sweeps_is_labelled_piece_by_piece(labellers):
    labeller, _ = labellers["scan"]
    table = np.vstack(
        [SWEEP + np.array([130 * x + 1000, 130 * y, 5 * x, 0, 0]) for x in range(4) for y in range(4)]
    )
    assert (labeller.label(table[:, :4]) == table[:, 4]).mean() > 0.85


def test_kittis_object_frames_find_their_camera_and_can_do_without(shared_data, tmp_path, folder, caplog):
    plan = built(folder)
    train(plan, plan.run_folder, threads=1)
    shutil.copytree(shared_data / "kitti_object", tmp_path / "in", copy_function=shutil.copyfile)
    predict(plan.run_folder, tmp_path / "in", "--out", tmp_path / "out")
    assert "no camera image" not in caplog.text
    (tmp_path / "in/training/calib/000031.txt").write_text("damaged")
    predict(plan.run_folder, tmp_path / "in", "--out", tmp_path / "out", "--no-camera")
    assert (tmp_path / "out/training/velodyne/000031.label").stat().st_size == 4 * 121_291
