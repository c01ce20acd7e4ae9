import csv

import numpy as np
import pytest

from preprocess.errors import InputError
from preprocess.formats import text_rows
from preprocess.formats.point_file import Stated
from preprocess.formats.points import read_points
from tests.formats.checks import listed, saved, written

XYZ = [[0.5, 2, 3], [4, 5, 6.25]]
# What labelling adds is in braces; {a>b} is a replacement.
TABLES = [
    "x y z intensity{ label}\n0.5 2 3 10{ 7}\n4 5 6.25 20{ 300}",
    "\ufeffX,Y,Z,Intensity{,label}\r\n0.5,2,3,10{,7}\r\n\r\n4,5,6.25,20{,300}\r\n,,,\r\n\x1a",
    "My first survey\n\n//X\tY\tZ\tscalar_Intensity{\tlabel}\n0.5\t2\t3\t10{\t7}\n4\t5\t6.25\t20{\t300}\n",
    "2024 site survey\nScan 1 of 3 2024\nx y z i{ label}\n-----\n.5 2 3 10{ 7}\n4 5 6.25 20{ 300}\n",
    "x y z of the yard\nx y z i{ label}\n  .5   2 3 1e1{ 7} \n  4   5 6.25 20{ 300} \n",
    '"i";"x";"y";"z"{;"label"}\r"10";"0.5";"2";"3"{;7}\r"20";"4";"5";"6.25"{;300}\r',
    "x;y;z;remission{;label};\n0,5;2;3;10{;7};\n4;5;6,25;20{;300};\n",
    "x y z strength{ label}\n0,5 2 3 10{ 7}\n4 5 6,25 20{ 300}\n",
    'Easting,Northing,Elevation,I{,label}\n"0,500",2,3,10{,7}\n4,5,"6,250",20{,300}\n',
    "x, y, z, i{, label}\n0.5, 2, 3, 10{, 7}\n4, 5, 6.25, 20{, 300}\n",
    "x|y|z|i{|label}\n0.5|2|3|10{|7}\n4|5|6.25|20{|300}\n",
    "# columns: x y z i{ label}\n# by me\n0.5,2,3,10{,7}\n# 9,9,9,9\n4,5,6.25,20{,300}\n// end\n",
    "x,y,z,i{,label}\n0.5,2,3,10{,7}\n\ufeffx,y,z,i{,label}\n4,5,6.25,20{,300}\n",
    'id,x,y,z,note,i{,label}\nP1,0.5,2,3,"a, ""b""",10{,7}\n#P9,9,9,9,c,9\n2,4,5,6.25,12" pipe,20{,300}\n',
    'x,y,z,note,i{,label}\r\n0.5,2,3,"two\r\n9,9,9,lines",10{,7}\r\n4,5,6.25,"",20{,300}\r\n',
    ",x,y,z,site,i,label\n0,0.5,2,3,north side,10,{-1>7}\n1,4,5,6.25,Süd,20,{>300}\n",
    'x;y;z;Class;i\n0.5;2;3; "{2.0>7}" ;10\n4;5;6.25;"{>300}";20\n',
    "x,y,z,i,class{,label}\n0.5,2,3,10,tree{,7}\n4,5,6.25,20,{,300}\n",
    "x\ty\tz\tlabel\ti\n0.5\t2\t3\t{big tree>7}\t10\n4\t5\t6.25\t{road>300}\t20\n",
]


def sides(table):
    """The text before and after labelling."""
    before, after = "", ""
    for number, part in enumerate(table.replace("}", "{").split("{")):
        former, _, now = part.rpartition(">") if number % 2 else (part, "", part)
        before, after = before + former, after + now
    return before, after


@pytest.mark.parametrize("at_once", [1, 2**18])
@pytest.mark.parametrize("table", TABLES)
def test_tables_as_users_save_them(table, at_once, tmp_path, monkeypatch):
    monkeypatch.setattr(text_rows, "_AT_ONCE", at_once)
    before, after = sides(table)
    cloud = read_points(path := saved(tmp_path / "a.txt", before))
    assert cloud.xyz.tolist() == XYZ and listed(cloud)["intensity"] == [10, 20] and not cloud.guessed_names
    again = read_points(written(path, [7, 300], tmp_path))
    assert again.path.read_bytes().decode() == after and listed(again)["label"] == [7, 300]


@pytest.mark.parametrize(
    ("encoding", "mark"), [("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("latin-1", "")]
)
def test_encodings_are_kept(encoding, mark, tmp_path):
    before, after = sides(mark + "Büro Süd\r\nx\ty\tz\tOrt{\tlabel}\r\n0.5\t2\t3\tMühle{\t7}\r\n")
    path = saved(tmp_path / "a.txt", before.encode(encoding))
    assert read_points(path).xyz.tolist() == XYZ[:1]
    assert written(path, [7], tmp_path).read_bytes() == after.encode(encoding)


def test_missing_values_and_clashing_names(tmp_path):
    text = "x,y,z,Near Infrared,Planarity (0.5),Planarity (1),Gain (dB),gain,label\n"
    cloud = read_points(saved(tmp_path / "a.csv", text + "1,2,3,,4,NA,5,6,-1\n#VALUE!,2,3,7,8,9,5,6,#N/A\n"))
    assert np.isnan(cloud.xyz).tolist() == [[False] * 3, [True, False, False]]
    assert listed(cloud) == {
        "nir": [None, 7],
        "planarity_(0.5)": [4, 8],
        "planarity_(1)": [None, 9],
        "gain": [5, 5],
        "gain_2": [6, 6],
        "label": [-1, None],
    }


@pytest.mark.parametrize(
    ("header", "horizontal", "vertical"),
    [
        ("x y z", None, None),
        ("X (mm) Y (mm) Z (mm)", 0.001, 0.001),
        ("x[ft],y[ft],z[m]", 0.3048, 1),
        ("x_cm y_cm z_cm", 0.01, 0.01),
        ("X in metres;Y in metres;Height/km", 1, 1000),
        ("Easting (US ft),Northing (US ft),Elevation", 1200 / 3937, None),
    ],
)
def test_units_in_names(header, horizontal, vertical, tmp_path):
    cloud = read_points(saved(tmp_path / "a.txt", f"{header}\n1 2 3\n"))
    assert cloud.stated == Stated(None, horizontal, vertical) and cloud.xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("header", ["lat,lon,height", "Latitude,Longitude,Altitude", "Y (deg),X (°),Z"])
def test_degrees_have_longitude_first(header, tmp_path):
    cloud = read_points(saved(tmp_path / "a.csv", f"{header}\n48,2,30\n"))
    assert cloud.stated.crs.to_epsg() == 4326 and cloud.xyz.tolist() == [[2, 48, 30]]


def test_x_y_z_win_over_other_coordinates(tmp_path):
    cloud = read_points(saved(tmp_path / "a.csv", "lon,lat,height,x,y,z\n1,2,3,4,5,6\n"))
    assert cloud.stated == Stated() and listed(cloud) == {"lon": [1], "lat": [2], "height": [3]}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1 2 3\n4 5\n", "line 2: '4 5' does not have 3 columns"),
        ("a.txt", "1 2 oops\n4 5 6\n", "line 1: .* 'oops' in column 3"),
        ("a.txt", "1 2 3\n4 5 6 7\n", "line 2"),
        ("a.txt", "1 2 3\n4 5 1_0\n", "line 2"),
        ("a.txt", "x y z i\r1 2 3 4\r1 2 3 4x\r", "line 3"),
        ("a.txt", "x y z\nmm mm mm\n1 2 3\n", "line 2"),
        ("a.txt", "x y z\n1 2 3 4\n", "line 1 has 3 names for 4 columns.*--columns"),
        ("a.txt", "one two three\n1 2 3\n", "line 1: .* does not name the coordinates.*dataset.columns"),
        ("a.csv", "0,1,2\n1.5,2,3\n", "line 1: .* does not name the coordinates"),
        ("a.csv", "x,y,z,x\n1,2,3,4\n", "once each"),
        ("a.csv", "x,y,z,label,label\n1,2,3,4,5\n", "two fields named label"),
        ("a.csv", "x (furlong),y,z\n1,2,3\n", r"unit of `x \(furlong\)` is unknown"),
        ("a.csv", "x (m),y (ft),z\n1,2,3\n", "different units"),
        ("a.csv", 'x,y,z\n"1,234","5,678",12\n', "line 2: .* may part thousands"),
        ("a.csv", 'x,y,z\n"1,234.5",2.5,3\n', "line 2: .* thousands separator"),
        ("a.csv", "x;y;z\n1,5;2,5;3\n1.234;2;3\n", "line 3: .* decimal comma"),
        ("a.csv", "0,500,49,460,21,010\n", "line 1: commas seem to part both"),
        ("a.csv", 'x,y,z,note\n1,2,3,"open\n4,5,6,shut"\n7,8\n', "line 4"),
        ("a.csv", "P1,1,2,3\nP2,4,5,6\n", "unclear.*--columns"),
        ("a.txt", "1 2 3 4\n", "unclear.*--columns"),
        ("a.txt", "".join(f"{number} 0.5 2 3.5\n" for number in range(20)), "unclear"),
        ("a.txt", "Notes on the survey\n", "no rows"),
        ("a.txt", " \n", "no rows"),
        ("a.pts", "2\n1 2 3\n", "declares 2 points and holds 1"),
        ("a.pts", "1\n1 2 3\n2\n1 2 3\n", "declares 3 points and holds 2"),
        ("a.pts", "2\n", "no rows"),
    ],
)
def test_bad_tables(name, text, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_points(saved(tmp_path / name, text))


@pytest.mark.parametrize(
    ("name", "table", "fields"),
    [
        ("a.pts", "1\n0.5 2 3 -9{ 7}\n1\n4 5 6.25 9{ 300}\n", ["intensity"]),
        ("a.xyzrgb", "0.5 2 3 1 0 0{ 7}\n4 5 6.25 0 1 0{ 300}\n", ["red", "green", "blue"]),
        ("a.xyzn", "0.5 2 3 0 0 2{ 7}\n4 5 6.25 0 0 2{ 300}\n", ["normal_x", "normal_y", "normal_z"]),
        ("a.xyzi", "0.5 2 3 1{ 7}\n4 5 6.25 1{ 300}\n", ["intensity"]),
        ("a.asc", "# my first scan\n0.5 2 3 .1{ 7}\n4 5 6.25 .2{ 300}\n", ["intensity"]),
    ],
)
def test_tables_without_a_header(name, table, fields, tmp_path):
    before, after = sides(table)
    cloud = read_points(path := saved(tmp_path / name, before))
    assert cloud.xyz.tolist() == XYZ and list(cloud.fields) == fields and cloud.guessed_names
    again = read_points(written(path, [7, 300], tmp_path))
    assert again.path.read_text() == after and list(again.fields) == [*fields, "label"]


def test_columns_name_only_what_has_no_names(tmp_path):
    columns = ["_", "y_mm", "x_mm", "z_mm", "class"]
    for top in ("", "a,b,c,d,e\n"):
        cloud = read_points(path := saved(tmp_path / "a.csv", top + "P1,2,1,3,5\n"), columns)
        assert cloud.xyz.tolist() == [[1, 2, 3]] and listed(cloud) == {"label": [5]}
        assert cloud.stated == Stated(None, 0.001, 0.001) and not cloud.guessed_names
        assert written(path, [7], tmp_path, columns).read_text() == top + "P1,2,1,3,7\n"
    assert read_points(saved(path, "z,y,x\n1,2,3\n"), columns).xyz.tolist() == [[3, 2, 1]]
    with pytest.raises(InputError, match=r"3 columns.*--columns"):
        read_points(saved(path, "1,2,3\n"), columns)


def test_odd_tables(shared_data, tmp_path):
    folder = shared_data / "odd_files/text"
    with (folder / "quoted_decimal_commas.csv").open() as file:
        xyz = np.array(
            [[float(cell.replace(",", ".")) for cell in row] for row in list(csv.reader(file))[1:]]
        )
    for name, fields in {
        "quoted_decimal_commas.csv": [],
        "cloudcompare.asc": ["label", "planarity_(0.5)", "planarity_(1)"],
        "two_scans.pts": ["intensity"],
        "index_and_text_columns.csv": ["label"],
        "label_minus_one.txt": ["label"],
    }.items():
        cloud = read_points(folder / name)
        np.testing.assert_allclose(cloud.xyz, xyz)
        assert list(cloud.fields) == fields
    before = np.loadtxt(path := folder / "intensity_and_ring.txt")
    labels = np.arange(len(before)) % 3
    again = read_points(written(path, labels, tmp_path))
    np.testing.assert_array_equal(np.loadtxt(again.path), np.c_[before, labels])
    assert list(again.fields) == ["intensity", "column_5", "label"]
