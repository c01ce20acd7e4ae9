"""Added fields in odd files, byte for byte. tests/predict/test_confidence.py has the usual ones."""

import struct

import numpy as np
import pytest

from preprocess.formats.confidence import free_names, probability_names
from preprocess.formats.points import read_points
from tests.formats.checks import saved, with_fields

ONE = {"confidence": np.array([0.25, 1], "f4")}
MANY = {name: np.array([0.5, 0.125], "f4") for name in ("confidence", "probability_a", "probability_b")}
PLY = "ply\nformat {} 1.0\n{}element vertex 2\n{}element face 1\nproperty list uchar int v\nend_header\n"
XYZ = "".join(f"property float {axis}\n" for axis in "xyz")
LISTED, NOTE = "property list uchar uchar l\n" + XYZ, "comment feast-mamba wrote confidence\n"
NEW = "property uint label\nproperty float confidence\n"
PCD = "FIELDS x y z n{}\nSIZE 4 4 4 1{}\nTYPE F F F U{}\nCOUNT 1 1 1 2{}\nPOINTS 2\n{}DATA ascii\n"


def big_endian(properties, note, form, *rows):
    packed = b"".join(struct.pack(form, *row) for row in rows)
    return PLY.format("binary_big_endian", note, properties).encode() + packed + bytes(1)


CASES = {
    "comma.csv": (
        "X;Y;Z;Class;note;\r\n1,5;2;3;0;a b;\r\nX;Y;Z;Class;note;\r\n4;5;6,5;0;c;\r\n",
        "X;Y;Z;Class;note;confidence;\r\n1,5;2;3;7;a b;0,25000;\r\n"
        "X;Y;Z;Class;note;confidence;\r\n4;5;6,5;9;c;1,00000;\r\n",
    ),
    "quoted.csv": (
        '"x","y","z"\n"1,5","2,5",3\n4,5,6',
        '"x","y","z","label","confidence"\n"1,5","2,5",3,7,"0,25000"\n4,5,6,9,"1,00000"',
    ),
    "spaced.csv": (
        "x, y, z\n1, 2, 3\n4, 5, 6\n",
        "x, y, z, label, confidence\n1, 2, 3, 7, 0.25000\n4, 5, 6, 9, 1.00000\n",
    ),
    "wide.txt": (
        "//X Y Z\n1\t2\t3\n# note\n4\t5\t6\n".encode("utf-16"),
        "//X Y Z label confidence\n1\t2\t3\t7\t0.25000\n# note\n4\t5\t6\t9\t1.00000\n".encode("utf-16"),
    ),
    "text.ply": (
        PLY.format("ascii", "", LISTED) + "2 8 8 1 2 3\n0 4 5 6\n1 0\n",
        PLY.format("ascii", NOTE, LISTED + NEW) + "2 8 8 1 2 3 7 0.25000\n0 4 5 6 9 1.00000\n1 0\n",
    ),
    "big.ply": (
        big_endian(XYZ, "", ">3f", (1, 2, 3), (4, 5, 6)),
        big_endian(XYZ + NEW, NOTE, ">3fIf", (1, 2, 3, 7, 0.25), (4, 5, 6, 9, 1)),
    ),
    "lists.ply": (
        big_endian(LISTED, "", ">2B3f", (1, 8, 1, 2, 3), (1, 8, 4, 5, 6)),
        big_endian(LISTED + NEW, NOTE, ">2B3fIf", (1, 8, 1, 2, 3, 7, 0.25), (1, 8, 4, 5, 6, 9, 1)),
    ),
    "text.pcd": (
        PCD.format(*[""] * 5) + "1 2 3 8 8\n4 5 6 8 8\n",
        PCD.format(" label confidence", " 4 4", " U F", " 1 1", "# feast-mamba wrote confidence\n")
        + "1 2 3 8 8 7 0.25000\n4 5 6 8 8 9 1.00000\n",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_fields_are_added_and_replaced_and_no_other_byte_changes(name, tmp_path):
    path, expected = saved(tmp_path / name, CASES[name][0]), saved(tmp_path / "expected", CASES[name][1])
    for source in (path, with_fields(path, [1, 1], MANY, tmp_path / "earlier")):
        output = with_fields(source, [7, 9], ONE, tmp_path / "out")
        assert output.read_bytes() == expected.read_bytes()
    assert read_points(output).fields["confidence"].tolist() == [0.25, 1]


def test_a_column_that_the_user_put_after_ours_stays(tmp_path):
    path = saved(
        tmp_path / "a.txt", "x y z label confidence own\n1 2 3 0 0.50000 0.50000\n4 5 6 0 0.50000 8\n"
    )
    assert with_fields(path, [7, 9], ONE, tmp_path / "out").read_text() == (
        "x y z label own confidence\n1 2 3 7 0.50000 0.25000\n4 5 6 9 8 1.00000\n"
    )


@pytest.mark.parametrize(
    ("classes", "endings"),
    [
        (["Végétation haute", 'a,"b"\nend_header'], ["vegetation_haute", "a_b_end_header"]),
        (["a" * 40, "b"], ["a" * 19, "b"]),
        (["建物", "tree"], ["2", "6"]),
        (["Tree", "tree!"], ["2", "6"]),
    ],
)
def test_any_class_names_give_plain_and_distinct_fields(classes, endings):
    names = probability_names(dict(zip((2, 6), classes, strict=True)))
    assert names == [f"probability_{ending}" for ending in endings]
    others = free_names(names, [f"Scalar_{name}" for name in names])
    assert len({*names, *others}) == 4 and max(map(len, others)) < 32
