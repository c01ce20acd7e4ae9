import struct

import lzf
import numpy as np
import pytest
import trimesh

from preprocess.errors import InputError
from preprocess.formats.points import read_points
from tests.formats.checks import listed, relabelled, saved, written

PLY_TYPES = {"B": "uchar", "I": "uint"}


def ply(encoding, label, labels, *, lists, newline="\n"):
    """Faces, two vertices and an edge. `label` is struct's code for the labels' type; None for no labels."""
    named = [f"property {PLY_TYPES[label]} label"] if label else []
    lines = [
        *("ply", f"format {encoding} 1.0", "comment mine", "obj_info Büro"),
        *(
            "element face 2",
            "property list uchar int vertex_indices",
            "element vertex 2",
            "property float32 x",
        ),
        *(["property list ushort short views"] if lists else []),
        *("property double y", "property int16 z", *named, "element edge 1", "property int a", "end_header"),
    ]
    rows = [("B3i", 3, 0, 1, 0), ("Bi", 1, 1)]
    for number, views in enumerate([(8, 9), ()]):
        form, cells = (f"H{len(views)}h", (len(views), *views)) if lists else ("", ())
        rows.append((f"f{form}dh{label or ''}", number + 0.5, *cells, 2.25, -3, *labels[number : number + 1]))
    rows.append(("i", 10))
    if encoding == "ascii":
        body = "".join(" ".join(map(str, row[1:])) + newline for row in rows).encode()
    else:
        body = b"".join(struct.pack("<>"["big" in encoding] + row[0], *row[1:]) for row in rows)
    return (newline.join(lines) + newline).encode() + body


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("lists", [False, True])
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_ply_changes_only_in_its_labels(encoding, lists, newline, tmp_path):
    def content(label, labels):
        return ply(encoding, label, labels, lists=lists, newline=newline)

    for before, labels, after in (
        ((None, []), [7, 8], "I"),
        (("B", [1, 2]), [7, 8], "B"),
        (("B", [1, 2]), [7, 300], "I"),
    ):
        cloud = read_points(path := saved(tmp_path / "a.ply", content(*before)))
        assert cloud.xyz.tolist() == [[0.5, 2.25, -3], [1.5, 2.25, -3]]
        assert listed(cloud).get("label", []) == before[1]
        assert written(path, labels, tmp_path).read_bytes() == content(after, labels)
    with pytest.raises(InputError, match="truncated"):
        read_points(saved(path, content(None, [])[:-7]))


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_mesh_keeps_its_faces(encoding, tmp_path):
    mesh = trimesh.creation.icosphere(1)
    mesh.export(tmp_path / "a.ply", encoding=encoding)
    path = relabelled(tmp_path / "a.ply", tmp_path, 7).path
    np.testing.assert_array_equal(trimesh.load(path, process=False).faces, mesh.faces)


def pcd(encoding, label=None, labels=()):
    """An organised cloud with a missed return, in PCL's layouts."""
    fields = [
        ("x", np.float32([1, np.nan])),
        ("y", np.float32([2, np.nan])),
        ("z", np.float32([3, np.nan])),
        ("_", np.uint8([[1, 2, 3], [4, 5, 6]])),
        ("rgb", np.uint32([0xFF102030, 0x405060])),
        ("shape", np.float32([[0.5, 1.5], [2.5, 3.5]])),
        ("_", np.uint8([7, 8])),
        *([("label", np.array(labels, label))] if label else []),
    ]
    names, columns = zip(*fields, strict=True)
    header = (
        f"# mine\r\nVERSION .7\r\nFIELDS {' '.join(names)}\r\n"
        f"SIZE {' '.join(str(one.itemsize) for one in columns)}\r\n"
        f"TYPE {' '.join('F' if name == 'rgb' else one.dtype.kind.upper() for name, one in fields)}\r\n"
        f"COUNT {' '.join(str(one.size // 2) for one in columns)}\r\n"
        f"WIDTH 1\r\nHEIGHT 2\r\nVIEWPOINT 10 0 1.750 1 0 0 0\r\nPOINTS 2\r\nDATA {encoding}\r\n"
    ).encode()
    if encoding == "ascii":
        rows = (" ".join(str(value) for one in columns for value in one[row].flat) for row in range(2))
        return header + "\r\n".join(rows).encode()
    if encoding == "binary":
        return header + b"".join(one[row].tobytes() for row in range(2) for one in columns) + bytes(9)
    data = b"".join(one.tobytes() for one in columns)
    packed = lzf.compress(data, 1000)
    return header + struct.pack("<II", len(packed), len(data)) + packed + bytes(9)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    ("before", "largest", "after"), [(None, 8, "u4"), ("i1", 8, "i1"), ("i1", 300, "u4")]
)
def test_pcd_changes_only_in_its_labels(encoding, before, largest, after, tmp_path):
    cloud = read_points(path := saved(tmp_path / "a.pcd", pcd(encoding, before, [-1, 2])))
    np.testing.assert_array_equal(cloud.xyz, [[1, 2, 3], [np.nan] * 3])
    assert cloud.stated.sensor == (10, 0, 1.75) and cloud.fields["red"].dtype == np.uint8
    assert listed(cloud) == {
        **{"red": [0x10, 0x40], "green": [0x20, 0x50], "blue": [0x30, 0x60]},
        **{"shape_0": [0.5, 2.5], "shape_1": [1.5, 3.5]},
        **({"label": [-1, 2]} if before else {}),
    }
    assert written(path, [7, largest], tmp_path).read_bytes() == pcd(encoding, after, [7, largest])


def test_an_old_pcd_needs_few_entries(tmp_path):
    text = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 2\nHEIGHT 1\nDATA ascii\n1 2 3\n4\t5  6\n"
    cloud = relabelled(saved(tmp_path / "a.pcd", text), tmp_path, 7)
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and cloud.stated.sensor is None
