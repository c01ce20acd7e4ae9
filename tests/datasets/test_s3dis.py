import shutil
from collections import Counter

import numpy as np
import pytest

from preprocess.datasets.s3dis.dataset import ROOMS, S3dis
from preprocess.errors import InputError
from tests.datasets.room_checks import assert_photos_fit, first_capture, opened
from tests.datasets.writers import rooms

OFFICE = f"raw/{rooms.S3DIS_UNALIGNED}/Area_5/office_1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("s3dis")
    rooms.write_s3dis(root, images=True)
    return root


@pytest.fixture
def folder(tmp_path, original):
    shutil.copytree(original, tmp_path / "raw")
    return tmp_path


def test_real_rooms(tmp_path, shared_data):
    root = shared_data / "s3dis"
    capture = first_capture(opened(S3dis, tmp_path, root=root))
    for path in (root / rooms.S3DIS_ALIGNED / "Area_5/conferenceRoom_1/Annotations").iterdir():
        points = capture.points[capture.classes == S3dis.class_map.names.index(path.stem[:-2])]
        np.testing.assert_allclose(points[:, :6], np.loadtxt(path) / [1, 1, 1, 255, 255, 255], atol=1e-5)
    up = capture.points[:, 8]
    assert np.median(up[capture.classes == 1]) > 0.99 and np.median(up[capture.classes == 0]) < -0.99
    listed = (root / "meta/anno_paths.txt").read_text().split()
    assert Counter(line.split("/")[0] for line in listed) == ROOMS
    assert (root / "meta/class_names.txt").read_text().split() == S3dis.class_map.names


def test_the_fold_is_held_out(folder):
    dataset = opened(S3dis, folder, fold=2)
    survey = dataset.survey(["train", "val"], needs_images=False)
    assert [frame.id for frame in survey.splits["val"]] == ["Area_2/office_1"]
    assert [frame.group for frame in survey.splits["train"]] == [f"Area_{n}" for n in (1, 3, 4, 5, 6)]
    assert not survey.official and not dataset.published and opened(S3dis, folder).published
    with pytest.raises(InputError, match="no area 7"):
        first_capture(opened(S3dis, folder, fold=7))
    with pytest.raises(InputError, match=r"67 frames of Area_5.*dataset\.partial"):
        first_capture(opened(S3dis, folder, partial=False))


def test_only_the_unaligned_version_is_turned(folder):
    turned = first_capture(opened(S3dis, folder, root=folder / "raw" / rooms.S3DIS_UNALIGNED))
    (folder / "raw" / rooms.S3DIS_UNALIGNED).rename(folder / "raw" / rooms.S3DIS_ALIGNED)
    stored = first_capture(opened(S3dis, folder))
    x, y, z = (stored.points[:, :3] - rooms.ROOM.mean(axis=0)).T
    np.testing.assert_allclose(turned.points[:, :3] - rooms.ROOM.mean(axis=0), np.c_[y, -x, z], atol=1e-5)
    assert stored.photos == () and stored.kind == "room"
    with pytest.raises(InputError, match=r"fit only that, the unaligned.*model\.camera: false"):
        first_capture(opened(S3dis, folder), needs_images=True)


@pytest.mark.parametrize("room", ["Area_1/office_1", "Area_5/office_1", "Area_5/hallway_6"])
def test_photos_fit_aligned_rooms_in_every_frame(folder, room):
    area = (folder / OFFICE).parent
    rooms.write_s3dis_room(area / "hallway_6", turned=True)
    rooms.write_angles(area, {"office_1": 90, "hallway_6": 30})
    rooms.write_2d3ds(folder / "raw/area_5b", "hallway_6", rooms.POSES)
    capture = first_capture(opened(S3dis, folder, splits={"val": room}), needs_images=True)
    assert len(capture.photos) == 4
    assert_photos_fit(capture)


def test_a_room_may_lack_images_but_an_area_may_not(folder):
    rooms.write_s3dis_room((folder / OFFICE).parent / "WC_1")
    rooms.write_angles((folder / OFFICE).parent, {"office_1": 0, "WC_1": 0})
    assert first_capture(opened(S3dis, folder), needs_images=True).photos == ()
    shutil.rmtree(folder / "raw/area_5b")
    with pytest.raises(InputError, match=r"area_5b/data.*model\.camera: false"):
        first_capture(opened(S3dis, folder), needs_images=True)


def test_image_settings(folder):
    two, none = opened(S3dis, folder, images_per_room=2), opened(S3dis, folder, images=False)
    assert len(first_capture(two).photos) == 2 and first_capture(none).photos == ()
    assert two.identity != none.identity


def test_known_stray_bytes_and_odd_names(folder, caplog):
    objects = folder / OFFICE / "Annotations"
    (objects / "stairs_1.txt").write_bytes(b"2 3 1 185\x10187 182\r\n2 3 1 103.0\x100000 4.0 5.0\r\n")
    (objects / "Icon").touch()
    capture = first_capture(opened(S3dis, folder))
    np.testing.assert_allclose(
        capture.points[capture.classes == 12, 3:6] * 255, [[185, 187, 182], [103, 4, 5]]
    )
    path = objects / "stairs_1.txt"
    assert f"{path}, line 1: '2 3 1 185\\x10187 182' is read as '2 3 1 185 187 182'." in caplog.messages
    assert f"{path}, line 2: " in caplog.text


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("Annotations/wall_1.txt", b"", r"wall_1\.txt is empty"),
        ("Annotations/lamp_1.txt", b"1 1 1 1 1 1", r"lamp_1\.txt is not named after a class"),
        ("Annotations/wall_1.txt", b"1 1 1 1 1 1\n1 1 1 1\x105 1 1", r"wall_1\.txt, line 2"),
        ("Annotations/wall_1.txt", b"1 1 1 1 1 1\n1 1 1 18\x10 1 1", r"wall_1\.txt, line 2"),
        ("Annotations/wall_1.txt", b"1 1 1 300 1 1", r"wall_1\.txt is not x y z"),
        ("../Area_5_alignmentAngle.txt", b"office_10 90", r"Angle\.txt gives no angle for office_1"),
    ],
)
def test_bad_files_are_named(folder, file, content, message):
    (folder / OFFICE / file).write_bytes(content)
    with pytest.raises(InputError, match=message):
        first_capture(opened(S3dis, folder))


@pytest.mark.parametrize("kind", ["rgb", "pose", "depth"])
def test_changed_and_damaged_frames_are_refused(folder, kind):
    dataset, path = opened(S3dis, folder), max((folder / "raw/area_5b/data" / kind).iterdir())
    frame = dataset.survey(["val"], needs_images=True).splits["val"][0]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="changed after it was listed"):
        dataset.read(frame)
    with pytest.raises(InputError, match=rf"{path.name}.*Download it again"):
        first_capture(dataset)


def test_neither_order_nor_objects_show_in_features_or_photos(folder):
    dataset, objects = opened(S3dis, folder, images_per_room=2), folder / OFFICE / "Annotations"
    before = first_capture(dataset)
    lines = [line for path in sorted(objects.iterdir()) for line in path.read_text().splitlines()]
    order = np.random.RandomState(0).permutation(len(lines))
    shutil.rmtree(objects)
    rooms.write(objects / "clutter_1.txt", "\n".join(lines[row] for row in order))
    after = first_capture(dataset)
    np.testing.assert_array_equal(after.points, before.points[order])
    assert [photo.encoded for photo in after.photos] == [photo.encoded for photo in before.photos]


def test_survey_outlasts_the_mount(folder):
    before = opened(S3dis, folder).survey(["train", "val"], needs_images=True)
    shutil.rmtree(folder / "raw")
    assert opened(S3dis, folder).survey(["train", "val"], needs_images=True) == before
