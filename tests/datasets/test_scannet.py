import shutil
from zipfile import ZipFile

import numpy as np
import pytest

from preprocess.datasets.scannet.dataset import ScanNet
from preprocess.datasets.scannet.splits import official_scenes
from preprocess.errors import InputError
from preprocess.geometry.projection import project
from preprocess.geometry.room_visibility import visible_in_room
from preprocess.images import decode_image
from tests.datasets.room_checks import assert_photos_fit, first_capture, opened
from tests.datasets.writers import rooms

SCENE = "raw/scans/scene0011_00"
both_layouts = pytest.mark.parametrize("frames", ["sens", "folders"])


def written(folder, frames="sens", **settings):
    rooms.write_scannet(folder / "raw", frames=frames)
    return opened(ScanNet, folder, **settings)


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_the_recorded_splits_are_the_official_lists(shared_data, split):
    assert official_scenes(split) == sorted(
        (shared_data / f"scannet/scannetv2_{split}.txt").read_text().split()
    )


def test_the_real_scene(tmp_path, shared_data):
    capture = first_capture(
        opened(ScanNet, tmp_path, root=shared_data / "scannet"), "train", needs_images=True
    )
    content = (shared_data / "scannet/scans/scene0000_00/scene0000_00_vh_clean_2.labels.ply").read_bytes()
    vertices = np.frombuffer(content.partition(b"end_header\n")[2], "(3,)<f4,(4,)u1,<u2", 81369)
    np.testing.assert_array_equal(capture.points[:, :3], vertices["f0"])
    scored = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 14, 16, 24, 28, 33, 34, 36, 39]
    assert capture.classes.tolist() == [scored.index(raw) if raw in scored else -1 for raw in vertices["f2"]]
    assert np.median(capture.points[capture.classes == 1, 8]) > 0.99 and len(capture.photos) == 3
    for photo in capture.photos:
        projection = project(capture.points[:, :3], photo.camera)
        visible = visible_in_room(projection, photo.camera)
        column, row = projection.pixels[visible].astype(int).T
        seen, own = decode_image(photo.encoded)[row, column], capture.points[projection.points[visible], 3:6]
        assert np.corrcoef(seen.mean(axis=1), own.mean(axis=1))[0, 1] > 0.7


@both_layouts
def test_points_and_photos(tmp_path, frames):
    capture = first_capture(written(tmp_path, frames), needs_images=True)
    xyz, normals = rooms.cloud(seed=11)
    np.testing.assert_allclose(capture.points, np.c_[xyz, rooms.colour_at(xyz) / 255, normals], atol=0.005)
    assert set(capture.classes) == {-1, 0, 1, 6} and len(capture.photos) == 4
    np.testing.assert_allclose(capture.photos[0].camera.intrinsics, rooms.intrinsics(rooms.SIZE), rtol=1e-6)
    assert_photos_fit(capture)


def test_coverage_beats_repetition_among_thousands_of_frames(tmp_path):
    dataset = written(tmp_path, images_per_room=3)
    rooms.write_sens(
        tmp_path / SCENE, [rooms.POSES[0]] * 2000 + [rooms.POSES[1]] * 50 + [rooms.POSES[2]] * 50
    )
    assert len({photo.encoded for photo in first_capture(dataset).photos}) == 3


def test_a_scene_may_lack_valid_poses_but_not_its_frames(tmp_path):
    dataset = written(tmp_path)
    assert first_capture(opened(ScanNet, tmp_path, images=False)).photos == ()
    rooms.write_sens(tmp_path / SCENE, [np.full((4, 4), -np.inf), np.full((4, 4), np.nan)])
    assert first_capture(dataset, needs_images=True).photos == ()
    (tmp_path / SCENE / "scene0011_00.sens").unlink()
    assert first_capture(dataset).photos == ()
    with pytest.raises(InputError, match=r"neither scene0011_00\.sens.*model\.camera: false"):
        dataset.survey(["val"], needs_images=True)


def test_ids_out_of_range_are_ignored(tmp_path):
    dataset = written(tmp_path)
    rooms.write_meshes(tmp_path / SCENE, nyu40=rooms.NYU40 | {"wall": 149, "table": 50})
    assert set(first_capture(dataset).classes) == {-1, 1}


def test_test_scans_and_their_submission(tmp_path):
    dataset = written(tmp_path)
    assert set(first_capture(dataset, "test").classes) == {-1}
    with ZipFile(tmp_path / "submission.zip", "w") as archive:
        ids = dataset.class_map.to_ids(np.array([0, 19, 12]))
        dataset.write_submission(archive, [("scene0707_00", ids)], uses_camera=False)
        assert (
            archive.namelist() == ["scene0707_00.txt"] and archive.read("scene0707_00.txt") == b"1\n39\n14\n"
        )


def test_a_list_at_the_root_is_followed_but_not_called_official(tmp_path):
    dataset = written(tmp_path, partial=False)
    with pytest.raises(InputError, match=r"lacks scene0011_01.*dataset\.partial"):
        dataset.survey(["val"], needs_images=False)
    (tmp_path / "raw/scannetv2_val.txt").write_text("scene0001_00\n")
    survey = dataset.survey(["val"], needs_images=False)
    assert [frame.id for frame in survey.splits["val"]] == ["scene0001_00"] and not survey.official


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("scene0011_00.sens", lambda old: old[:200], "is truncated"),
        ("scene0011_00.sens", lambda old: old[:-100], "is truncated"),
        ("scene0011_00.sens", lambda old: b"<html>" + old, r"is not a \.sens file"),
        ("scene0011_00.sens", lambda old: old[:-40] + bytes(40), "damaged depth"),
        ("scene0011_00_vh_clean_2.ply", lambda old: old[:-100], "is not a"),
        ("scene0011_00_vh_clean_2.ply", lambda old: old[:100], "is not a"),
        ("scene0011_00_vh_clean_2.ply", lambda _: b"<html>", "is not a"),
        ("scene0011_00_vh_clean_2.labels.ply", None, "is missing"),
        ("scene0011_00_vh_clean_2.labels.ply", lambda old: old.replace(b"t label", b"t other"), "no `label`"),
        ("intrinsic/intrinsic_depth.txt", None, "is missing"),
        ("pose/2.txt", lambda old: old[:20], "is not a 4 x 4"),
        ("depth/2.png", lambda old: old[:99], "is not a whole"),
        (
            "color/0.jpg",
            lambda _: rooms.encoded(".jpg", np.zeros((24, 32, 3), np.uint8)),
            "not fit its intrinsics",
        ),
    ],
)
def test_bad_files_are_named(tmp_path, file, change, message):
    dataset, path = written(tmp_path, "folders" if "/" in file else "sens"), tmp_path / SCENE / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=f"{file}.*{message}"):
        first_capture(dataset)


@both_layouts
def test_survey_notices_new_frames_and_outlasts_the_mount(tmp_path, frames):
    dataset = written(tmp_path, frames)
    stale = dataset.survey(["val"], needs_images=True).splits["val"][0]
    (rooms.write_sens if frames == "sens" else rooms.write_exported)(tmp_path / SCENE, rooms.POSES)
    with pytest.raises(InputError, match="changed after it was listed"):
        dataset.read(stale)
    before = dataset.survey(["train", "val", "test"], needs_images=True)
    shutil.rmtree(tmp_path / "raw")
    assert dataset.survey(["train", "val", "test"], needs_images=True) == before
