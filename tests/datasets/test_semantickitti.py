import os
import shutil

import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats.kitti_calibration import parse_camera
from preprocess.stages.ingest import INGEST
from tests.tiny import (
    P2,
    TR,
    built,
    calibration_text,
    plan_of,
    sequence_folder,
    settings,
    street,
    write_frame,
)

CLEAN = calibration_text(P0=P2, P2=P2, Tr=TR)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("velodyne/000001.bin", lambda _: b"", r"000001\.bin is empty\. Download"),
        ("velodyne/000001.bin", lambda old: old[:-6], r"000001\.bin is truncated.*Download"),
        (
            "velodyne/000001.bin",
            lambda old: old[:-16],
            r"000001\.bin has \d+ points.*000001\.label has \d+ labels",
        ),
        ("labels/000001.label", lambda old: old + old, r"000001\.label has \d+ labels"),
        ("labels/000001.label", None, r"000001\.label is missing.*data_odometry_labels"),
        ("image_2/000001.png", None, r"000001\.png is missing.*data_odometry_color"),
        ("calib.txt", None, r"calib\.txt is missing.*data_odometry_calib"),
        ("calib.txt", lambda old: old.split(b"Tr")[0], r"calib\.txt has no line for Tr.*data_odometry_calib"),
    ],
)
def test_bad_input_is_named_before_any_stage(folder, file, change, message):
    path = sequence_folder(folder / "raw", "01") / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        plan_of(settings(folder))


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("image_2/000001.png", lambda old: old[: len(old) // 2], r"000001\.png is not a whole image"),
        ("velodyne/000001.bin", lambda old: bytes(len(old)), r"000001\.bin holds only NaN, infinite or zero"),
        ("labels/000001.label", lambda old: b"\x05" * len(old), r"000001\.label holds ids that are no class"),
    ],
)
def test_bad_content_is_named_by_ingest(folder, file, change, message):
    path = sequence_folder(folder / "raw", "01") / file
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        built(folder)


def test_the_real_calibration_without_tr_is_refused(folder, shared_data):
    source = shared_data / "other_formats/kitti_calib_without_Tr.txt"
    shutil.copyfile(source, sequence_folder(folder / "raw", "00") / "calib.txt")
    with pytest.raises(InputError, match="no line for Tr"):
        plan_of(settings(folder))


@pytest.mark.parametrize(("root", "fault"), [("nowhere", "does not exist"), (".", "holds no frames")])
def test_a_wrong_root_is_named(folder, root, fault):
    with pytest.raises(InputError, match=rf"dataset\.root: .* {fault}.*dataset/sequences"):
        plan_of(settings(folder, dataset={"root": str(folder / root)}))


@pytest.mark.parametrize("inner", ["dataset", "dataset/sequences"])
def test_the_root_may_be_an_inner_folder(folder, inner):
    assert (
        built(folder, dataset={"root": str(folder / "raw" / inner)}).run_key
        == plan_of(settings(folder)).run_key
    )


def test_a_partial_download_needs_consent(folder):
    with pytest.raises(InputError, match=r"4538 frames of 00.*, 02.*dataset\.partial"):
        plan_of(settings(folder, dataset={"splits": {"train": None}}))
    plan = plan_of(settings(folder, dataset={"splits": {"train": None}, "partial": True}))
    assert len(plan.splits["train"]) == 5 and "02" in plan.missing and not plan.official


def test_held_out_frames_leave_the_default_training_split(folder):
    plan = plan_of(settings(folder, dataset={"splits": {"train": None, "val": ["01"]}, "partial": True}))
    assert plan.splits["train"] == ["00/000000", "00/000001", "00/000002"]


def test_splits_take_numbers_and_single_frames(folder):
    plan = plan_of(settings(folder, dataset={"splits": {"train": [1, "00/2"], "val": 8}}))
    assert plan.splits == {
        "train": ["00/000002", "01/000000", "01/000001"],
        "val": ["08/000000", "08/000001"],
    }


def test_points_alone_need_neither_images_nor_calibration(folder):
    shutil.rmtree(sequence_folder(folder / "raw", "00") / "image_2")
    (sequence_folder(folder / "raw", "00") / "calib.txt").unlink()
    plan = built(folder, preset="semantickitti-feast-points")
    assert plan.store.frame("00/000000").load(INGEST).cameras == []


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + calibration_text(P2=P2, Tr=TR),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", ", "),
        "calibration of 2011-10-03\n\n" + CLEAN.upper() + "\n\n",
    ],
)
def test_calibration_as_users_save_it(saved):
    camera, clean = (parse_camera(text.encode(), "calib.txt", (9, 9)) for text in (saved, CLEAN))
    np.testing.assert_array_equal(camera.cloud_to_camera, clean.cloud_to_camera)
    np.testing.assert_array_equal(camera.intrinsics, P2[:, :3])


def test_a_swap_that_keeps_size_and_time_is_noticed_and_a_touch_is_not(folder):
    before, path = plan_of(settings(folder)), sequence_folder(folder / "raw", "00") / "velodyne/000000.bin"
    path.touch()
    assert plan_of(settings(folder)).run_key == before.run_key
    stat, (points, ids) = path.stat(), street(0)
    write_frame(folder / "raw", "00/000000", points * np.float32(1.1), ids)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert plan_of(settings(folder)).run_key != before.run_key
    with pytest.raises(InputError, match="changed after it was listed"):
        before.dataset.read(before.shards[0].frames[0])
