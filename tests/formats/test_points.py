from pathlib import Path

import laspy
import numpy as np
import pytest
import trimesh

from preprocess.errors import InputError
from preprocess.formats import las, point_file
from preprocess.formats.points import read_points, to_capture
from tests.datasets.writers.folder import FAR, write_cloud, yard
from tests.tiny import street

SUFFIXES = [".ply", ".pcd", ".las", ".LAZ", ".npy", ".CSV"]
SAMPLES = """ascii.pcd binary.pcd binary_compressed.pcd lamppost.pcd min_cut_segmentation_tutorial.pcd
room_scan1.pcd flower_pot.ply s3dis_conference_room.ply simple.las simple.laz autzen_trim.laz
file_with_both_wkt_and_geotiff_vlrs.las"""


def relabelled(path, folder, largest):
    """Writes labels, checks them and every other field, and returns the new file."""
    cloud = read_points(path)
    labels, destination = np.arange(len(cloud.xyz)) % 2 * largest, folder / "out" / cloud.labelled_name
    cloud.write(labels, destination)
    again = read_points(destination)
    np.testing.assert_array_equal(again.xyz, cloud.xyz)
    for name, values in (cloud.fields | {"label": labels}).items():
        np.testing.assert_array_equal(again.fields[name], values)
    return again


@pytest.mark.parametrize("largest", [7, 42, 1000])
@pytest.mark.parametrize("name", SAMPLES.split())
def test_real_files_agree_with_another_reader(name, largest, shared_data, tmp_path):
    source = shared_data / "other_formats" / name
    ours = relabelled(source, tmp_path, largest)
    if ".la" in name:
        before, after = laspy.read(source), laspy.read(ours.path)
        fits = largest <= before.point_format.dimension_by_name("classification").max
        np.testing.assert_array_equal(after["classification" if fits else "label"], ours.fields["label"])
        metres = {"autzen_trim.laz": 0.3048, "file_with_both_wkt_and_geotiff_vlrs.las": 1200 / 3937}
        np.testing.assert_allclose(np.array(before.xyz) * metres.get(name, 1), ours.xyz, rtol=1e-14)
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
        np.testing.assert_allclose(before.colors.numpy() / 255, colours, atol=1e-6)


@pytest.mark.parametrize("largest", [42, 1000])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_map_coordinates_and_fields_survive_in_blocks(suffix, largest, tmp_path, monkeypatch):
    for module in (point_file, las):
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


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_mesh_keeps_its_faces(encoding, tmp_path):
    mesh = trimesh.creation.icosphere(1)
    mesh.export(tmp_path / "a.ply", encoding=encoding)
    written = relabelled(tmp_path / "a.ply", tmp_path, 7).path
    np.testing.assert_array_equal(trimesh.load(written, process=False).faces, mesh.faces)


def test_big_endian_ply(tmp_path):
    header = "ply\nformat binary_big_endian 1.0\ncomment mine\nelement vertex 2\n"
    header += "".join(f"property float32 {axis}\n" for axis in "xyz") + "end_header\n"
    (tmp_path / "a.ply").write_bytes(header.encode() + np.arange(6, dtype=">f4").tobytes())
    cloud = relabelled(tmp_path / "a.ply", tmp_path, 7)
    assert cloud.xyz.tolist() == [[0, 1, 2], [3, 4, 5]] and b"comment mine" in cloud.path.read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        "x y z intensity\n1 2 3 0.5\n4 5 6 0.25",
        "\ufeffX,Y,Z,Intensity\r\n1,2,3,0.5\r\n\r\n4,5,6,0.25\r\n,,,\r\n",
        "My survey\n\n//X\tY\tZ\tscalar_Intensity\n1\t2\t3\t0.5\n4\t5\t6\t0.25\n",
        '"i";"x (m)";"y (m)";"z (m)"\r"0.5";"1";"2";"3"\r"0.25";"4";"5";"6"\r',
        "  1   2 3 .5 \n  4   5 6 2.5e-1 \n",
    ],
)
def test_untidy_tables(text, tmp_path):
    (tmp_path / "a.txt").write_bytes(text.encode())
    cloud = relabelled(tmp_path / "a.txt", tmp_path, 7) if text[1] != " " else read_points(tmp_path / "a.txt")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.fields["intensity"].tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1,5;2,5;3,5\n", "decimal commas"),
        ("a.txt", "1 2 3\n4 5\n", "line 2"),
        ("a.txt", "1 2 oops\n4 5 6\n", "line 1"),
        ("a.txt", "x y z\n", "no rows"),
        ("a.txt", "x y z\n1 2 3 4\n", "3 names for 4 columns"),
        ("a.txt", "lat lon height\n1 2 3\n", "Name its coordinates"),
        ("a.txt", "1 2 3 4\n", "unclear"),
        ("a.pts", "2\n1 2 3\n", "truncated"),
        ("a.obj", "v 1 2 3\n", "not a known kind"),
    ],
)
def test_bad_tables(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_points(tmp_path / name)


@pytest.mark.parametrize(
    "names", ["", "intensity", "label", "intensity label", "rgb", "rgb label", "intensity rgb", "rgb normals"]
)
def test_unnamed_columns(names, tmp_path):
    random, table = np.random.default_rng(0), yard(0, 400)
    normals = random.normal(size=(400, 3))
    parts = {
        "intensity": (table[:, 3], ["intensity"]),
        "label": (table[:, 4], ["label"]),
        "rgb": (random.integers(0, 256, (400, 3)), ["red", "green", "blue"]),
        "normals": (normals / np.linalg.norm(normals, axis=1)[:, None], ["normal_x", "normal_y", "normal_z"]),
    }
    np.save(tmp_path / "a.npy", np.column_stack([table[:, :3], *(parts[one][0] for one in names.split())]))
    assert list(read_points(tmp_path / "a.npy").fields) == [f for one in names.split() for f in parts[one][1]]
    relabelled(tmp_path / "a.npy", tmp_path, 7)


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match="pickled"):
        read_points(tmp_path / "a.npy")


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


def test_bad_writes_leave_everything_alone(tmp_path):
    cloud = read_points(write_cloud(tmp_path / "a.npy", yard(0, 8)))
    for labels, name in ((np.zeros(8), "a.npy"), (np.zeros(7), "b.npy"), (np.full(8, -1), "b.npy")):
        with pytest.raises(InputError):
            cloud.write(labels, tmp_path / name)
    assert list(tmp_path.iterdir()) == [cloud.path]


def test_a_rooms_offset_ignores_order_and_strays():
    def capture(xyz, kind="room"):
        return to_capture(xyz, np.zeros((len(xyz), 0), np.float32), kind=kind, source=Path("a"))

    xyz = yard(0)[:, :3]
    plain = capture(xyz)
    assert capture(np.vstack([xyz[::-1], [np.nan] * 3, FAR + 9000, [0, 0, 0]])).offset == plain.offset
    np.testing.assert_allclose(plain.points + np.array(plain.offset), xyz, rtol=0, atol=1e-6)
    assert capture(xyz, "scan").offset == (0, 0, 0)
