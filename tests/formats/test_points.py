import subprocess
import sys
from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh

from preprocess.errors import InputError
from preprocess.formats import las_layout, point_file
from preprocess.formats.points import read_points
from tests.datasets.writers.folder import write_cloud, yard
from tests.formats.checks import relabelled, saved, written

SUFFIXES = [".ply", ".pcd", ".las", ".LAZ", ".npy", ".CSV"]
SAMPLES = """ascii.pcd binary.pcd binary_compressed.pcd lamppost.pcd min_cut_segmentation_tutorial.pcd
room_scan1.pcd flower_pot.ply s3dis_conference_room.ply simple.las simple.laz autzen_trim.laz
file_with_both_wkt_and_geotiff_vlrs.las"""


@pytest.mark.parametrize("largest", [7, 42, 1000])
@pytest.mark.parametrize("name", SAMPLES.split())
def test_real_files_agree_with_another_reader(name, largest, shared_data, tmp_path):
    source = shared_data / "other_formats" / name
    ours = relabelled(source, tmp_path, largest)
    if ".la" in name:
        before, after = laspy.read(source), laspy.read(ours.path)
        fits = largest <= before.point_format.dimension_by_name("classification").max
        np.testing.assert_array_equal(after["classification" if fits else "label"], ours.fields["label"])
        np.testing.assert_array_equal(before.xyz, ours.xyz)
        for field in set(before.point_format.dimension_names) - {"classification" if fits else ""}:
            np.testing.assert_array_equal(after[field], before[field])
        kept = {record.record_data_bytes() for record in after.vlrs}
        assert kept >= {record.record_data_bytes() for record in before.vlrs}
        return
    import open3d

    before, after = (open3d.t.io.read_point_cloud(str(path)).point for path in (source, ours.path))
    np.testing.assert_array_equal(before.positions.numpy(), ours.xyz)
    np.testing.assert_array_equal(after.positions.numpy(), ours.xyz)
    if name.endswith(".pcd"):
        labels = after.label.numpy()
    else:
        labels = trimesh.load(ours.path, process=False).metadata["_ply_raw"]["vertex"]["data"]["label"]
    np.testing.assert_array_equal(labels.ravel(), ours.fields["label"])
    if "colors" in before:
        colours = np.column_stack([ours.fields[one] for one in ("red", "green", "blue")])
        np.testing.assert_array_equal(before.colors.numpy(), colours)


@pytest.mark.parametrize("largest", [42, 1000])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_map_coordinates_and_fields_survive_in_blocks(suffix, largest, tmp_path, monkeypatch):
    for module in (point_file, las_layout):
        monkeypatch.setattr(module, "BLOCK", 64)
    table = yard(0, 200)
    cloud = relabelled(write_cloud(tmp_path / f"a{suffix}", table), tmp_path, largest)
    np.testing.assert_allclose(cloud.xyz, table[:, :3], rtol=0, atol=1e-6)
    relabelled(cloud.path, tmp_path / "twice", 3)


@pytest.mark.parametrize("share", [0, 0.02, 0.6])
@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_truncated_files(suffix, share, tmp_path):
    path = write_cloud(tmp_path / f"a{suffix}", yard(0, 100))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=path.name):
        read_points(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_without_points_is_copied(suffix, tmp_path):
    path = tmp_path / f"a{suffix}"
    if suffix in (".las", ".LAZ"):
        laspy.create(point_format=6).write(path)
    else:
        write_cloud(path, np.empty((0, 5)))
    cloud = read_points(path)
    assert cloud.xyz.shape == (0, 3) and cloud.fields["intensity"].shape == (0,)
    assert written(path, [], tmp_path).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("shape", [(0,), (0, 3), (0, 7)])
def test_an_empty_array(shape, tmp_path):
    np.save(tmp_path / "a.npy", np.empty(shape))
    assert np.load(written(tmp_path / "a.npy", [], tmp_path)).shape == shape


def test_an_unknown_suffix(tmp_path):
    with pytest.raises(InputError, match="not a known kind"):
        read_points(saved(tmp_path / "a.obj", "v 1 2 3\n"))


def test_libraries_are_loaded_only_for_their_files(tmp_path):
    paths = [str(write_cloud(tmp_path / f"a{suffix}", yard(0, 8))) for suffix in (".ply", ".pcd", ".csv")]
    code = (
        "import sys, pathlib; from preprocess.formats.points import read_points\n"
        "for path in sys.argv[1:]: read_points(pathlib.Path(path))\n"
        "assert not {'pyproj', 'laspy', 'pye57', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *paths], check=True, cwd=Path(__file__).parents[2])


def test_bad_writes_leave_everything_alone(tmp_path):
    cloud = read_points(write_cloud(tmp_path / "a.npy", yard(0, 8)))
    for labels, name in ((np.zeros(8), "a.npy"), (np.zeros(7), "b.npy"), (np.full(8, -1), "b.npy")):
        with pytest.raises(InputError):
            cloud.write(labels, tmp_path / name)
    assert list(tmp_path.iterdir()) == [cloud.path]
