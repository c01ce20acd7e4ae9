import json
import shutil

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from preprocess.datasets.base import DatasetSettings
from preprocess.datasets.objects import h5 as object_h5
from preprocess.datasets.objects.modelnet40 import ModelNet40
from preprocess.datasets.objects.scanobjectnn import ScanObjectNN
from preprocess.datasets.objects.shapenetpart import ShapeNetPart
from preprocess.errors import InputError
from tests.datasets.writers.objects import (
    ellipsoid,
    write_modelnet_h5,
    write_modelnet_text,
    write_scanobjectnn,
    write_shapenetpart,
)

DOWNLOADS = {
    "h5": (ModelNet40, write_modelnet_h5),
    "text": (ModelNet40, write_modelnet_text),
    "scans": (ScanObjectNN, write_scanobjectnn),
    "parts": (ShapeNetPart, write_shapenetpart),
}
SCANS = "test_objectdataset_augmentedrot_scale75.h5"
TEST_LIST = "train_test_split/shuffled_test_file_list.json"
turned = Rotation.from_euler("x", 90, degrees=True).apply


def opened(reader, root, tmp_path, **settings):
    settings = DatasetSettings(**{"name": reader.__name__, "root": root, "partial": True} | settings)
    return reader(settings, tmp_path / "cache")


def written(download, tmp_path, **settings):
    reader, write = DOWNLOADS[download]
    return opened(reader, tmp_path / "raw", tmp_path, **settings), write(tmp_path / "raw")


def surveyed(dataset):
    return dataset.survey(("train", "val"), needs_images=False)


def captures(dataset):
    return {frame.id: dataset.read(frame) for frames in surveyed(dataset).splits.values() for frame in frames}


@pytest.mark.parametrize("download", ["h5", "text"])
def test_modelnet_keeps_the_leading_rows_upright(download, tmp_path):
    read = captures(written(download, tmp_path)[0])
    assert len(read) == 9
    for frame_id, label, rows in [("train/flower_pot/0002", 15, 2048), ("test/airplane/0627", 0, 1024)]:
        capture, shape = read[frame_id], ellipsoid(label, int(frame_id[-4:]), rows)
        np.testing.assert_allclose(capture.points, turned(shape[:, :3]), atol=1e-6)
        assert capture.points.dtype == np.float32 and capture.kind == "object"
        assert capture.classes.tolist() == [label] * rows


def test_modelnet_goes_by_place_without_its_mesh_names(tmp_path):
    dataset, folder = written("h5", tmp_path)
    (folder / "ply_data_test_0_id2file.json").unlink()
    assert (captures(dataset)["test/bench/0-0001"].classes == 3).all()


def test_scanobjectnn_keeps_every_row(tmp_path):
    dataset, folder = written("scans", tmp_path)
    capture = captures(dataset)["test/chair/00001"]
    with h5py.File(folder / SCANS) as file:
        np.testing.assert_allclose(capture.points, turned(file["data"][1]), atol=1e-6)
    assert (capture.classes == 4).all()


def test_shapenetpart_trains_on_train_and_val_and_turns_its_normals(tmp_path):
    dataset, folder = written("parts", tmp_path)
    splits = surveyed(dataset).splits
    assert {frame.id.split("/")[0] for frame in splits["train"]} == {"train", "val"}
    assert [frame.id for frame in splits["val"]] == ["test/airplane/4d", "test/table/4d"]
    capture, table = dataset.read(splits["val"][1]), np.loadtxt(folder / "04379243/4d.txt")
    np.testing.assert_allclose(
        capture.points, np.hstack([turned(table[:, :3]), turned(table[:, 3:6])]), atol=1e-6
    )
    np.testing.assert_array_equal(capture.classes, table[:, 6])
    assert list(dataset.categories)[capture.category] == "table"
    assert [part for parts in dataset.categories.values() for part in parts] == list(range(50))
    assert dataset.class_map.names[47:] == ["table_0", "table_1", "table_2"]


@pytest.mark.parametrize(
    ("download", "lack"),
    [("h5", 9840 - 6), ("text", 9843 - 6), ("scans", 11416 - 6), ("parts", 12137 - 4)],
)
def test_a_partial_download_needs_consent(download, lack, tmp_path):
    with pytest.raises(InputError, match=rf"lacks {lack} frames of train.*dataset\.partial"):
        surveyed(written(download, tmp_path, partial=False)[0])


def test_a_whole_download_is_official(tmp_path):
    dataset, folder = written("scans", tmp_path, partial=False)
    for path in folder.iterdir():
        count = 2882 if path.name == SCANS else 11416
        with h5py.File(path, "w") as file:
            file["data"], file["label"] = np.ones((count, 1, 3)), np.arange(count) % 15
    assert surveyed(dataset).official


@pytest.mark.parametrize("download", DOWNLOADS)
def test_a_survey_is_the_same_from_the_inner_folder_and_unmounted(download, tmp_path):
    dataset, folder = written(download, tmp_path)
    first = surveyed(dataset)
    assert surveyed(opened(type(dataset), folder, tmp_path)) == first
    shutil.rmtree(tmp_path / "raw")
    assert surveyed(dataset) == first
    with pytest.raises(InputError, match=r"dataset\.root: .*nowhere does not exist"):
        surveyed(opened(type(dataset), tmp_path / "nowhere", tmp_path))


def test_an_h5_file_is_read_once_and_only_as_it_was_listed(tmp_path, monkeypatch):
    dataset, folder = written("h5", tmp_path)
    splits, paths, read_raw = surveyed(dataset).splits, [], object_h5.read_raw
    monkeypatch.setattr(
        object_h5, "read_raw", lambda path, digest: paths.append(path) or read_raw(path, digest)
    )
    for frame in splits["train"]:
        dataset.read(frame)
    assert len(paths) == 2
    shutil.copyfile(folder / "ply_data_train0.h5", folder / "ply_data_test0.h5")
    with pytest.raises(InputError, match="changed after it was listed"):
        dataset.read(splits["val"][0])


@pytest.mark.parametrize(
    ("download", "file", "change", "message"),
    [
        ("h5", "ply_data_train1.h5", lambda old: old[:-999], r"train1\.h5 is not a whole HDF5.*Download"),
        ("h5", "shape_names.txt", lambda old: old[9:], r"shape_names\.txt does not list"),
        ("text", "bench/bench_0001.txt", lambda _: b"", r"bench_0001\.txt is empty"),
        ("text", "modelnet40_test.txt", lambda old: old + b"ship_0001", r"test\.txt lists 'ship_0001'"),
        ("parts", TEST_LIST, lambda old: old[:-3], r"list\.json is not a JSON list"),
        ("parts", TEST_LIST, lambda _: b'["4d"]', r"list\.json lists '4d'"),
    ],
)
def test_bad_input_is_named_by_the_survey(download, file, change, message, tmp_path):
    dataset, folder = written(download, tmp_path)
    (folder / file).write_bytes(change((folder / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        surveyed(dataset)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": np.ones((2, 9, 3))}, "is not a whole HDF5"),
        ({"data": np.ones((2, 3, 9)), "label": [0, 1]}, "holds data of shape"),
        ({"data": np.ones((2, 9, 3)), "label": [0, 15]}, "holds labels outside 0 to 14"),
    ],
)
def test_another_kind_of_h5_file_is_refused(arrays, message, tmp_path):
    dataset, folder = written("scans", tmp_path)
    with h5py.File(folder / SCANS, "w") as file:
        file.update(arrays)
    with pytest.raises(InputError, match=rf"scale75\.h5 {message}"):
        surveyed(dataset)


def test_scanobjectnn_without_background_is_refused(tmp_path):
    folder = write_scanobjectnn(tmp_path).rename(tmp_path / "main_split_nobg")
    with pytest.raises(InputError, match="another variant"):
        surveyed(opened(ScanObjectNN, folder, tmp_path))


def test_a_shape_in_two_lists_is_only_tested_on(tmp_path):
    dataset, folder = written("parts", tmp_path)
    (folder / TEST_LIST).write_text('["shape_data/04379243/3c"]')
    assert [frame_id for frame_id in captures(dataset) if frame_id.endswith("table/3c")] == ["test/table/3c"]
    assert "1868 frames of val" in surveyed(dataset).missing


def test_a_part_of_another_category_is_refused(tmp_path):
    dataset, folder = written("parts", tmp_path)
    shutil.copyfile(folder / "04379243/1a.txt", folder / "02691156/1a.txt")
    with pytest.raises(InputError, match=r"1a\.txt holds part 4\d, but the parts of airplane are 0 to 3"):
        captures(dataset)


def test_real_modelnet_shapes(shared_data, tmp_path):
    root = shared_data / "modelnet40"
    splits = {"train": ["train/airplane", "train/bench"], "val": ["test/bench"]}
    read = captures(opened(ModelNet40, root, tmp_path, partial=False, splits=splits))
    assert {frame_id: len(capture.points) for frame_id, capture in read.items()} == {
        "train/airplane/0001": 2048,
        "train/bench/0001": 2048,
        "test/bench/0174": 1024,
    }
    heights = read["test/bench/0174"].points[:, 2]
    assert np.median(heights) > (heights.min() + heights.max()) / 2  # the seat is above the legs
    names = (root / "modelnet40_normal_resampled/modelnet40_shape_names.txt").read_text().split()
    assert ModelNet40.class_map.names == names


def test_real_scanobjectnn_names(shared_data):
    assert (
        ScanObjectNN.class_map.names == (shared_data / "scanobjectnn/shape_names_ext.txt").read_text().split()
    )


def test_real_shapenetpart_shapes(shared_data, tmp_path):
    read = captures(opened(ShapeNetPart, shared_data / "shapenetpart", tmp_path))
    table = read["train/table/1a2abbc9712e2fffc3bd24f986301745"]
    top, legs = table.points[table.classes == 47], table.points[table.classes == 48]
    assert len(read) == 3 and top[:, 2].mean() > legs[:, 2].mean() + 0.1
    assert np.median(np.abs(top[:, 5])) > 0.99


def test_the_real_test_list_is_the_official_split(shared_data, tmp_path):
    real = shared_data / "shapenetpart"
    dataset, folder = written("parts", tmp_path, partial=False)
    shutil.copyfile(real / "official_lists/shuffled_test_file_list.json", folder / TEST_LIST)
    for entry in set(json.loads((folder / TEST_LIST).read_text())):
        path = folder / f"{entry.removeprefix('shape_data/')}.txt"
        path.parent.mkdir(exist_ok=True)
        path.hardlink_to(folder / "04379243/1a.txt")
    survey = dataset.survey(["val"], needs_images=False)
    words = next(real.glob("*/synsetoffset2category.txt")).read_text().lower().split()
    assert survey.official and list(dataset.categories) == words[::2]
    for frame in survey.splits["val"]:
        _, name, stem = frame.id.split("/")
        assert (folder / words[words.index(name) + 1] / f"{stem}.txt").exists()
