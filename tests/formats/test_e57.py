import numpy as np
import pytest
from pye57 import E57, libe57

from preprocess.errors import InputError
from preprocess.formats import e57
from preprocess.formats.point_file import Stated
from preprocess.formats.points import read_points
from tests.formats.checks import listed, saved, written

QUARTER_TURN = {"z": 0.5**0.5, "y": 0, "x": 0, "w": 0.5**0.5}  # about z
SHIFT = {"x": 500_000.125, "y": 20, "z": 30}
CARTESIAN = {"cartesianX": [1.0, 4, 7], "cartesianY": [2.0, 5, 8], "cartesianZ": [3.0, 6, 9]}


def write_e57(path, *scans):
    """Each scan is its columns and its pose. pye57's writer knows too few fields."""
    with E57(str(path), "w") as file:
        image = file.image_file
        image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        for columns, pose in scans:
            scan, prototype, place = (libe57.StructureNode(image) for _ in range(3))
            for part, values in pose.items():
                place.set(part, node := libe57.StructureNode(image))
                for name, value in values.items():
                    node.set(name, libe57.FloatNode(image, float(value)))
            if pose:
                scan.set("pose", place)
            arrays, buffers = np.array(list(columns.values()), float), libe57.VectorSourceDestBuffer()
            for (name, values), array in zip(columns.items(), arrays, strict=True):
                is_whole = isinstance(values[0], int)
                prototype.set(
                    name,
                    libe57.IntegerNode(image, 0, 0, max(values)) if is_whole else libe57.FloatNode(image),
                )
                buffers.append(libe57.SourceDestBuffer(image, name, array, len(array), True, True))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            scan.set("points", points)
            file.data3d.append(scan)
            writer = points.writer(buffers)
            writer.write(arrays.shape[1])
            writer.close()
    return path


def test_scans_are_joined_by_their_poses(tmp_path, monkeypatch):
    monkeypatch.setattr(e57, "BLOCK", 2)
    first = CARTESIAN | {"cartesianInvalidState": [0, 2, 0], "colorRed": [1, 2, 60000]}
    first |= {"intensity": [0.5, 0.25, 9], "isIntensityInvalid": [0, 0, 1]}
    second = {"sphericalRange": [2.0], "sphericalAzimuth": [np.pi / 2], "sphericalElevation": [np.pi / 6]}
    pose = {"rotation": QUARTER_TURN, "translation": SHIFT}
    path = write_e57(tmp_path / "a.e57", (first, pose), (second | {"intensity": [7.0]}, {}))
    cloud = read_points(path)
    expected = [[499_998.125, 21, 33], [np.nan] * 3, [499_992.125, 27, 39], [0, 3**0.5, 1]]
    np.testing.assert_allclose(cloud.xyz, expected, rtol=0, atol=1e-9)
    assert listed(cloud) == {"red": [1, 2, 60000, None], "intensity": [0.5, 0.25, None, 7]}
    assert cloud.stated == Stated(None, 1, 1)
    labels = written(path, [1, 0, 300, 4], tmp_path)
    assert labels.name == "a.labels" and labels.read_text() == "1\n0\n300\n4\n"


def test_one_scan_states_its_sensor_and_turns_its_normals(tmp_path):
    normals = {"nor:normalX": [1.0] * 3, "nor:normalY": [0.0] * 3, "nor:normalZ": [0.0] * 3}
    scan = CARTESIAN | normals | {"colorRed": [1, 2, 255]}, {"rotation": QUARTER_TURN, "translation": SHIFT}
    cloud = read_points(write_e57(tmp_path / "a.e57", scan))
    assert cloud.stated.sensor == (500_000.125, 20, 30) and cloud.fields["red"].dtype == np.uint8
    np.testing.assert_allclose([cloud.fields[f"normal_{axis}"][0] for axis in "xyz"], [0, 1, 0], atol=1e-9)
    assert read_points(write_e57(tmp_path / "b.e57", (CARTESIAN, {}))).stated.sensor is None


def test_no_scans_are_no_points(tmp_path):
    assert written(write_e57(tmp_path / "a.e57"), [], tmp_path).read_text() == ""


def test_a_truncated_file_is_refused_and_left(tmp_path):
    path = write_e57(tmp_path / "a.e57", (CARTESIAN, {}))
    with pytest.raises(InputError, match="truncated"):
        read_points(saved(path, path.read_bytes()[:1500]))
    assert path.exists()
