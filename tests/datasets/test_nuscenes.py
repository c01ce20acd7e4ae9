import json
import shutil
from zipfile import ZipFile

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from preprocess.datasets.base import DatasetSettings
from preprocess.datasets.nuscenes import index as nuscenes_index
from preprocess.datasets.nuscenes.dataset import NuScenes
from preprocess.datasets.nuscenes.scenes import MINI, OFFICIAL, SPLIT_OF
from preprocess.datasets.nuscenes.tables import CAMERAS
from preprocess.errors import InputError
from preprocess.geometry.projection import project
from tests.datasets.writers.nuscenes import token, write_nuscenes

SAMPLE = token("scene-0001", 1)
SCAN = "samples/LIDAR_TOP/scene-0001__LIDAR_TOP__1.pcd.bin"
IMAGE = "samples/CAM_BACK/scene-0001__CAM_BACK__1.jpg"
LABELS = f"lidarseg/v1.0-trainval/{token(SAMPLE, 'LIDAR_TOP', True)}_lidarseg.bin"
REAL_SAMPLE = "ca9a282c9e77460f8360f564131a8af5"


@pytest.fixture
def root(tmp_path):
    write_nuscenes(tmp_path / "raw")
    return tmp_path / "raw"


def opened(root, cache=None, **settings):
    settings = DatasetSettings(**{"name": "nuscenes", "root": root, "partial": True} | settings)
    return NuScenes(settings, cache or root.parent / "cache")


def surveyed(root, wanted=("train", "val"), **settings):
    return opened(root, **settings).survey(wanted, needs_images=True)


def frame_of(dataset, sample=SAMPLE, split="train"):
    frames = dataset.survey([split], needs_images=True).splits[split]
    return next(frame for frame in frames if frame.id.endswith(sample))


def edit(path, change):
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()


def assert_projects_as_the_tables_say(capture, tables, sample):
    """Carries the points to each image step by step: LiDAR, car, world, car a moment later, camera."""
    mounts, poses, records = (
        {row["token"]: row for row in json.loads((tables / f"{name}.json").read_text())}
        for name in ("calibrated_sensor", "ego_pose", "sample_data")
    )
    rows = [row for row in records.values() if row["sample_token"] == sample and row["is_key_frame"]]
    by_channel = {row["filename"].split("/")[1]: row for row in rows}

    def steps(row):
        pair = mounts[row["calibrated_sensor_token"]], poses[row["ego_pose_token"]]
        return [(Rotation.from_quat(np.roll(step["rotation"], -1)), step["translation"]) for step in pair]

    world = capture.points[:, :3].astype(np.float64)
    for rotation, translation in steps(by_channel["LIDAR_TOP"]):
        world = rotation.apply(world) + translation
    for channel, photo in zip(CAMERAS, capture.photos, strict=True):
        row, xyz = by_channel[channel], world
        for rotation, translation in steps(row)[::-1]:
            xyz = rotation.inv().apply(xyz - translation)
        intrinsics = np.array(mounts[row["calibrated_sensor_token"]]["camera_intrinsic"])
        pixels = (xyz @ intrinsics.T)[:, :2] / xyz[:, 2:]
        inside = (xyz[:, 2] > 0) & ((pixels >= 0) & (pixels < (row["width"], row["height"]))).all(axis=1)
        projection = project(capture.points[:, :3], photo.camera)
        assert inside.sum() > 50
        np.testing.assert_array_equal(projection.points, np.flatnonzero(inside))
        np.testing.assert_allclose(projection.pixels, pixels[inside], atol=1e-3, rtol=0)
        assert photo.encoded == (tables.parent / row["filename"]).read_bytes()


def test_the_official_splits():
    assert [len(scenes) for scenes in OFFICIAL.values()] == [700, 150, 150] and len(SPLIT_OF) == 1000
    assert [len(scenes) for scenes in MINI.values()] == [8, 2, 150]


def test_a_frame_is_read_with_ego_motion(root):
    dataset = opened(root)
    capture = dataset.read(frame_of(dataset))
    raw, ids = np.fromfile(root / SCAN, "<f4").reshape(-1, 5), np.fromfile(root / LABELS, np.uint8)
    np.testing.assert_allclose(capture.points, raw[:, :4] / (1, 1, 1, 255), rtol=1e-6)
    np.testing.assert_array_equal(capture.classes, np.select([ids == 24, ids == 28], [10, 14], -1))
    assert_projects_as_the_tables_say(capture, root / "v1.0-trainval", SAMPLE)


def test_the_real_key_frame_is_a_test_frame_until_it_has_labels(shared_data, tmp_path):
    real, root = shared_data / "nuscenes", tmp_path / "raw"
    root.mkdir()
    for name in ("samples", "v1.0-mini"):
        (root / name).symlink_to(real / name)
    dataset = opened(root, partial=False, splits={"train": "scene-0061", "test": 61})
    capture = dataset.read(frame_of(dataset, REAL_SAMPLE, "test"))
    assert capture.points.shape == (34688, 4) and capture.points[:, 3].max() == 1
    assert (capture.classes == -1).all()
    assert_projects_as_the_tables_say(capture, root / "v1.0-mini", REAL_SAMPLE)
    with pytest.raises(InputError, match=r"_lidarseg\.bin is missing.*nuScenes-lidarseg"):
        frame_of(dataset, REAL_SAMPLE)
    labels = root / "lidarseg/v1.0-mini/9d9bf11fb0e144c8b446d54a8a00184f_lidarseg.bin"
    labels.parent.mkdir(parents=True)
    labels.write_bytes(bytes([17]) * 34688)
    assert (dataset.read(frame_of(dataset, REAL_SAMPLE)).classes == 3).all()


def test_a_partial_download_needs_consent(root):
    (root / SCAN).unlink()
    with pytest.raises(InputError, match=r"lacks 1 frames of scene-0001, scene-0004.*dataset\.partial"):
        surveyed(root, partial=False)
    survey = surveyed(root, ("train", "val", "test"))
    assert [len(frames) for frames in survey.splits.values()] == [4, 2, 2] and not survey.official


def test_the_mini_version_is_whole_but_not_the_benchmark(tmp_path):
    write_nuscenes(tmp_path / "raw", {"v1.0-mini": dict.fromkeys(MINI["train"] + MINI["val"], 1)})
    survey = surveyed(tmp_path / "raw", partial=False)
    assert [len(frames) for frames in survey.splits.values()] == [8, 2]
    assert not survey.missing and not survey.official


def test_shards_span_scenes_whatever_else_is_chosen(root):
    frames = surveyed(root).splits["train"]
    assert len(frames) == 5 and {(frame.group, frame.number // 512) for frame in frames} == {("train", 0)}
    (alone,) = surveyed(root, ["train"], splits={"train": f"scene-0001/{SAMPLE}"}).splits["train"]
    assert alone in frames and alone.number == 65


def test_the_tables_are_parsed_once_and_outlast_the_mount(root, monkeypatch):
    first = surveyed(root)
    monkeypatch.setattr(nuscenes_index, "join_tables", None)
    assert surveyed(root) == first
    shutil.rmtree(root / "v1.0-trainval")
    assert len(opened(root).read(first.splits["val"][0]).photos) == 6
    shutil.rmtree(root)
    assert surveyed(root) == first


def test_a_thinned_index_is_made_again(root):
    dataset = opened(root)
    frame = frame_of(dataset)
    next(dataset.cache_root.rglob(f"{frame.digests['calibration']}.json")).unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        dataset.read(frame)
    assert dataset.read(frame_of(dataset)).photos


@pytest.mark.parametrize("table", ["ego_pose", "calibrated_sensor"])
def test_digests_cover_the_calibration(root, table):
    before, path = frame_of(opened(root)), root / f"v1.0-trainval/{table}.json"
    rows = json.loads(path.read_text())
    for number, row in enumerate(rows):
        row["translation"][0] += 0.01 * number
    path.write_text(json.dumps(rows))
    assert frame_of(opened(root)).digests != before.digests


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (SCAN, lambda _: b"", r"1\.pcd\.bin is truncated.*Download"),
        (SCAN, lambda old: old[:-4], r"1\.pcd\.bin is truncated.*Download"),
        (LABELS, lambda old: old[:-1], r"1\.pcd\.bin has \d+ points.*_lidarseg\.bin has \d+ labels"),
        (IMAGE, None, r"CAM_BACK__1\.jpg is missing.*camera blobs"),
        ("v1.0-trainval/ego_pose.json", None, r"ego_pose\.json is missing.*metadata"),
        ("v1.0-trainval/ego_pose.json", lambda _: b"[]", r"v1\.0-trainval do not fit together.*metadata"),
        ("v1.0-trainval/sample_data.json", lambda old: old[:-99], r"sample_data\.json is not a whole"),
        ("v1.0-trainval/sensor.json", lambda old: old.replace(b'BACK"', b'X"'), r"has no CAM_BACK for"),
    ],
)
def test_bad_input_is_named_by_the_survey(root, file, change, message):
    edit(root / file, change)
    with pytest.raises(InputError, match=message):
        surveyed(root)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (IMAGE, lambda old: old[: len(old) // 2], r"1\.jpg is not a whole image"),
        (IMAGE, lambda _: cv2.imencode(".jpg", np.zeros((8, 9), np.uint8))[1], r"1\.jpg is 9 x 8, but"),
        (LABELS, lambda old: b"\x20" * len(old), r"_lidarseg\.bin holds ids that are no class"),
    ],
)
def test_bad_content_is_named_by_reading(root, file, change, message):
    edit(root / file, change)
    with pytest.raises(InputError, match=message):
        opened(root).read(frame_of(opened(root)))


def test_a_wrong_root_or_member_is_named(root):
    with pytest.raises(InputError, match=r"dataset\.root: .* holds no frames.*v1\.0-trainval"):
        surveyed(root / "samples")
    with pytest.raises(InputError, match="'boston' is neither a scene"):
        surveyed(root, splits={"val": "boston"})


def test_points_alone_need_no_images(root):
    for channel in CAMERAS:
        shutil.rmtree(root / "samples" / channel)
    dataset = opened(root)
    assert dataset.read(dataset.survey(["val"], needs_images=False).splits["val"][0]).photos == ()


def test_a_submission_counts_classes_from_one(root):
    dataset, sample = opened(root), token("scene-0077", 0)
    frame_id, to_ids = frame_of(dataset, sample, "test").id, dataset.class_map.to_ids
    with ZipFile(root / "submission.zip", "w") as archive:
        dataset.write_submission(archive, [(frame_id, to_ids(np.arange(16)))], uses_camera=True)
        assert archive.read(f"lidarseg/test/{token(sample, 'LIDAR_TOP', True)}_lidarseg.bin") == bytes(
            range(1, 17)
        )
        meta = json.loads(archive.read("test/submission.json"))["meta"]
    assert len(meta) == 5 and {name for name in meta if meta[name]} == {"use_camera", "use_lidar"}
    with ZipFile(root / "refused.zip", "w") as archive, pytest.raises(ValueError, match="without a class"):
        dataset.write_submission(archive, [(frame_id, to_ids(np.array([3, -1])))], uses_camera=False)
