import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats.points import read_points
from tests.datasets.writers.folder import yard
from tests.formats.checks import listed, written
from tests.tiny import street


@pytest.mark.parametrize(
    "names",
    [
        *("", "intensity", "label", "unlabelled", "intensity label", "intensity unlabelled"),
        *("rgb", "rgb label", "intensity rgb", "intensity rgb label", "rgb normals", "normals rgb label"),
    ],
)
def test_unnamed_columns_are_guessed_and_never_replaced(names, tmp_path):
    random, table = np.random.default_rng(0), yard(0, 400)
    normals = random.normal(size=(400, 3))
    parts = {
        "intensity": (table[:, 3], ["intensity"]),
        "label": (table[:, 4], ["label"]),
        "unlabelled": (np.r_[-1, np.nan, table[2:, 4]], ["label"]),
        "rgb": (random.integers(0, 256, (400, 3)), ["red", "green", "blue"]),
        "normals": (normals / np.linalg.norm(normals, axis=1)[:, None], ["normal_x", "normal_y", "normal_z"]),
    }
    before = np.column_stack([table[:, :3], *(parts[one][0] for one in names.split())])
    np.save(path := tmp_path / "a.npy", before)
    cloud, labels = read_points(path), np.arange(400) % 3
    assert cloud.guessed_names and list(cloud.fields) == [f for one in names.split() for f in parts[one][1]]
    again = read_points(written(path, labels, tmp_path))
    np.testing.assert_array_equal(np.load(again.path), np.c_[before, labels])
    np.testing.assert_array_equal(again.fields["label"], labels)
    for name in set(cloud.fields) - {"label"}:
        np.testing.assert_array_equal(again.fields[name], cloud.fields[name])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("before", "largest", "after"),
    [("f2", 2048, "f2"), ("f2", 2049, "f4"), (">i2", 300, ">i2"), ("i1", 300, "i4")],
)
def test_a_table_keeps_its_type_where_the_ids_fit(before, largest, after, order, tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([[9, 1, 2, 3], [9, 4, 5, 6]], before, order=order))
    table = np.load(written(path, [0, largest], tmp_path, ["label", "x", "y", "z"]))
    assert table.tolist() == [[0, 1, 2, 3], [largest, 4, 5, 6]]
    assert table.dtype == after and np.isfortran(table) == (order == "F")


@pytest.mark.parametrize(("largest", "after"), [(7, "i1"), (300, "u4")])
def test_records_keep_their_other_fields(largest, after, tmp_path):
    def records(label, value):
        fields = [("X", ">f8"), ("Y", "f4"), ("Z", "f4"), ("Class", label), ("位置", "U2"), ("pair", "u1", 2)]
        return np.array([(1, 2, 3, value, "ab", (4, 5))], fields)

    with pytest.warns(UserWarning, match="format 3.0"):
        np.save(path := tmp_path / "a.npy", records("i1", -1))
        labelled = np.load(written(path, [largest], tmp_path))
    assert listed(read_points(path)) == {"label": [-1], "pair_0": [4], "pair_1": [5]}
    assert labelled.dtype == records(after, largest).dtype and labelled == records(after, largest)


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="pickled"):
        read_points(tmp_path / "a.npy")


def test_a_room_of_pointcept(tmp_path):
    arrays = {
        "coord": np.float32([[1, 2, 3], [4, 5, 6]]),
        "color": np.uint8([[10, 20, 30], [40, 50, 60]]),
        "normal": np.float32([[0, 0, 1], [1, 0, 0]]),
        "strength": np.float32([[0.5], [0.25]]),
        "segment20": np.int16([-1, 19]),
    }
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    cloud = read_points(path := tmp_path / "coord.npy")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and not cloud.guessed_names
    assert listed(cloud) == {
        **{"red": [10, 40], "green": [20, 50], "blue": [30, 60]},
        **{"normal_x": [0, 1], "normal_y": [0, 0], "normal_z": [1, 0]},
        **{"intensity": [0.5, 0.25], "label": [-1, 19]},
    }
    np.save(tmp_path / "segment", np.int16([[3], [4]]))
    assert listed(read_points(path))["label"] == [3, 4]
    labels = written(path, [7, 60000], tmp_path)
    assert labels.name == "segment.npy" and np.load(labels).tolist() == [7, 60000]
    np.save(tmp_path / "color", np.zeros((3, 3)))
    with pytest.raises(InputError, match=r"2 points, but .*color\.npy has 3"):
        read_points(path)


def test_columns_name_a_bin(tmp_path):
    points, path = street(0)[0][:1200], tmp_path / "a.bin"
    np.column_stack([points, np.full((1200, 2), 200, np.float32)]).tofile(path)
    cloud = read_points(path, ["x", "y", "z", "reflectance", "_", "time"])
    np.testing.assert_array_equal(cloud.xyz, points[:, :3])
    assert list(cloud.fields) == ["intensity", "time"] and cloud.labelled_name == "a.label"
    with pytest.raises(InputError, match="not 4 float32 columns"):
        read_points(path, ["x", "y", "z", "intensity"])


def test_a_bins_width_comes_from_its_content(tmp_path):
    points, path = street(0)[0][:1200], tmp_path / "a.bin"
    with_ring = np.column_stack([points, np.arange(1200, dtype=np.float32) % 32])
    for table, name, stored in ((points, "a.label", "<u4"), (with_ring, "a_lidarseg.bin", "u1")):
        table.tofile(path)
        cloud = read_points(path)
        np.testing.assert_array_equal(cloud.xyz, points[:, :3])
        cloud.write(np.full(1200, 42), tmp_path / cloud.labelled_name)
        assert np.fromfile(tmp_path / name, stored).tolist() == [42] * 1200
    others = [points[:, :3], np.tile(points, 2)[:, :6], np.tile(points, 2)[:, :5], with_ring.ravel()[:-4]]
    for table in (*others, points.ravel()[:-5]):
        for values in (table, np.abs(table)):
            values.tofile(path)
            with pytest.raises(InputError, match="neither"):
                read_points(path)


def test_real_scans_under_any_name(shared_data, tmp_path):
    for number, scan in enumerate(sorted(shared_data.rglob("*.bin"))):
        (link := tmp_path / f"{number}.bin").symlink_to(scan)
        assert ("ring" in read_points(link).fields) == ("nuscenes" in scan.parts)
