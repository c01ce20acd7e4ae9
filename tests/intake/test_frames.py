"""Units, coordinate systems, the up axis and the sensor."""

from dataclasses import replace

import numpy as np
import pytest
from pyproj import CRS, Geod, Transformer

from preprocess.errors import InputError
from preprocess.formats.photos import make_photo
from preprocess.formats.point_file import Stated
from preprocess.formats.points import read_points
from preprocess.geometry.projection import project
from preprocess.intake.cloud import SetAside, metric_cloud
from preprocess.intake.conversion import Conversion, to_capture
from preprocess.intake.options import Options
from tests.intake.clouds import HEIGHT, UTM, as_file, converted, fingerprint, sweep, tile, write_las

SWEEP, TILE, FOOT = sweep(9), tile(9), 1200 / 3937


@pytest.fixture(scope="module")
def scans():
    return fingerprint([as_file(sweep(seed)) for seed in range(4)], "scan")


@pytest.fixture(scope="module")
def tiles():
    return fingerprint([as_file(tile(seed)) for seed in range(4)], "room")


def changed(table, xyz):
    return as_file(np.column_stack([xyz, table[:, 3:]]))


def distances(xyz):
    return np.linalg.norm(xyz[1:] - xyz[0], axis=1)


@pytest.mark.parametrize("crs", [4326, 4979, 4978, 3857, 4807, 27572])
def test_any_crs_gives_the_distances_on_the_ground(crs, tiles, tmp_path):
    xyz = np.column_stack(Transformer.from_crs(32631, crs, always_xy=True).transform(*TILE[:, :3].T))
    scale = [1e-9, 1e-9, 0.001] if abs(xyz[0, 0]) < 360 else 0.001
    path = write_las(tmp_path / "a.laz", np.column_stack([xyz, TILE[:, 3:]]), crs, scale)
    points = converted(read_points(path), tiles).points
    lon, lat = Transformer.from_crs(32631, 4326, always_xy=True).transform(*TILE[:, :2].T)
    geodesics = Geod(ellps="WGS84").inv(
        lon[:1].repeat(len(lon) - 1), lat[:1].repeat(len(lon) - 1), lon[1:], lat[1:]
    )
    np.testing.assert_allclose(distances(points[:, :2]), geodesics[2], atol=0.03)
    np.testing.assert_allclose(points[:, 2] - points[0, 2], TILE[:, 2] - TILE[0, 2], atol=0.01)


@pytest.mark.parametrize(
    ("crs", "units"),
    [(2263, [FOOT] * 3), ("EPSG:2263+5703", [FOOT, FOOT, 1]), ("EPSG:32631+6360", [1, 1, FOOT])],
)
def test_heights_have_the_unit_of_the_vertical_crs(crs, units, tiles, tmp_path):
    metres = TILE[:, :3] - ([0, 0, 0] if units[0] == 1 else UTM - [300_000, 60_000, 0])
    path = write_las(tmp_path / "a.las", np.column_stack([metres / units, TILE[:, 3:]]), crs)
    capture = converted(read_points(path), tiles, unit="mm")  # what the file states wins
    np.testing.assert_allclose(capture.points[:, :3] + np.array(capture.offset), metres, atol=0.002, rtol=0)


@pytest.mark.parametrize(
    ("unit", "metres"), [("mm", 1e-3), ("cm", 0.01), ("in", 0.0254), ("ft", 0.3048), ("km", 1e3)]
)
def test_an_unstated_unit_is_refused_until_it_is_given(unit, metres, scans, tiles):
    for table, trained in ((SWEEP, scans), (TILE, tiles)):
        file = changed(table, table[:, :3] / metres)
        with pytest.raises(
            InputError, match=r"cloud: it states no unit, .*the run expects.*--unit UNIT.*--force"
        ):
            converted(file, trained)
        clean = converted(as_file(table), trained).points
        np.testing.assert_allclose(converted(file, trained, unit=unit).points, clean, atol=1e-4)
        assert len(converted(file, trained, force=True).points) == len(table)


def test_unstated_degrees_are_named(tiles):
    file = changed(
        TILE, np.column_stack(Transformer.from_crs(32631, 4326, always_xy=True).transform(*TILE[:, :3].T))
    )
    with pytest.raises(InputError, match="--unit degrees"):
        converted(file, tiles)
    points = converted(file, tiles, unit="degrees").points
    np.testing.assert_allclose(distances(points[:, :3]), distances(TILE[:, :3]), atol=0.05)


def test_earth_centred_numbers_and_a_prj_file_show_the_frame(tiles, tmp_path):
    centred = changed(TILE, np.column_stack(Transformer.from_crs(32631, 4978).transform(*TILE[:, :3].T)))
    path = write_las(tmp_path / "a.las", TILE / [FOOT, FOOT, FOOT, 1, 1])
    path.with_suffix(".prj").write_text(CRS(2263).to_wkt("WKT1_ESRI"))
    for file in (centred, read_points(path)):
        np.testing.assert_allclose(
            np.ptp(converted(file, tiles).points[:, :3], axis=0), np.ptp(TILE[:, :3], axis=0), rtol=0.01
        )


@pytest.mark.parametrize("wkt", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
def test_only_a_grid_that_is_used_where_it_belongs_is_corrected(wkt, tiles):
    mercator = np.column_stack(Transformer.from_crs(32631, 3857).transform(*TILE[:, :3].T))
    for code, xyz in ((3857, mercator), (32631, TILE[:, :3] + [3e6, 0, 0])):
        file = replace(changed(TILE, xyz), stated=Stated(CRS(CRS(code).to_wkt(wkt))))
        np.testing.assert_allclose(
            distances(converted(file, tiles).points[:, :3]), distances(TILE[:, :3]), atol=0.05
        )


def test_a_unit_for_z_alone_says_nothing_of_x_and_y(tiles):
    file = replace(changed(TILE, TILE[:, :3] / [1, 1, FOOT]), stated=Stated(vertical_unit=FOOT))
    with pytest.raises(InputError, match=r"unit of z alone.*--unit"):
        converted(file, tiles)
    np.testing.assert_allclose(
        converted(file, tiles, unit="m").points, converted(as_file(TILE), tiles).points, atol=1e-4
    )


def test_a_tilted_scan_and_misread_numbers_are_refused(scans):
    cos, sin = np.cos(np.radians(10)), np.sin(np.radians(10))
    with pytest.raises(InputError, match="tilted by 10 degrees"):
        converted(changed(SWEEP, SWEEP[:, :3] @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]), scans)
    with pytest.raises(InputError, match="Check which columns"):
        converted(as_file(SWEEP[:, :4].copy().view(np.float32).reshape(-1, 4)), scans)


def test_a_sparser_or_a_wider_survey_is_not_refused(tiles, scans):
    wide = np.vstack([tile(seed) + np.array([40 * seed, 0, 0, 0, 0]) for seed in range(20)])
    for table, trained in (
        (TILE[::16], tiles),
        (tile(1, 200_000), tiles),
        (wide, tiles),
        (SWEEP[::7], scans),
    ):
        assert len(converted(as_file(table), trained).points) == len(table)


def test_map_coordinates_in_32_bits_or_with_few_digits_are_refused_and_a_raster_is_not(tiles):
    with pytest.raises(InputError, match="rounded to 4 m"):
        converted(changed(TILE, TILE[:, :3] // [0.01, 4, 0.01] * [0.01, 4, 0.01]), tiles)
    raster = TILE[np.unique(TILE[:, :2].round(), axis=0, return_index=True)[1]]
    converted(changed(raster, np.column_stack([raster[:, :2].round(), raster[:, 2]])), tiles)
    with pytest.raises(InputError, match=r"rounded to 0\.5 m"):
        converted(as_file(TILE.astype(np.float32)), tiles)


@pytest.mark.parametrize(
    ("up", "axes"), [("y", "x z -y"), ("-y", "x -z y"), ("x", "z y -x"), ("-z", "x -y -z")]
)
def test_another_up_axis_is_refused_until_it_is_given(up, axes, scans):
    columns = dict(zip("xyz", SWEEP.T, strict=False))
    file = changed(
        SWEEP, np.column_stack([columns[one[-1]] * (-1) ** (len(one) - 1) for one in axes.split()])
    )
    with pytest.raises(InputError, match=f"--up.{up}`"):
        converted(file, scans)
    np.testing.assert_array_equal(
        converted(file, scans, up=up).points, converted(as_file(SWEEP), scans).points
    )
    with pytest.raises(InputError, match="--up z`"):
        converted(as_file(SWEEP), scans, up=up)


def test_normals_and_cameras_turn_with_the_cloud():
    file = as_file(
        np.array([[1.0, 2, 9, 0]]), normal_x=np.zeros(1), normal_y=np.ones(1), normal_z=np.zeros(1)
    )
    cloud = metric_cloud(file, Options(up="y"), SetAside())
    assert [cloud.field(f"normal_{axis}")[0] for axis in "xyz"] == [0, 0, 1]
    photo = make_photo(np.zeros((20, 20, 3), np.uint8), [[9, 0, 10], [0, 9, 10], [0, 0, 1]], np.eye(4))
    capture = to_capture(cloud, cloud.rows, Conversion(kind="room", scales={}, absent={}), [], [photo])
    np.testing.assert_allclose(
        project(capture.points, capture.photos[0].camera).pixels, [[11, 12]], atol=1e-5
    )


@pytest.mark.parametrize("shift", [[0, 0, HEIGHT], [5, 0, 0], [100, -100, 10], UTM, [0, 0, -0.3]])
def test_the_sensor_is_found_at_any_offset(shift, scans):
    error = converted(changed(SWEEP, SWEEP[:, :3] + shift), scans).offset - np.array(shift)
    assert np.hypot(*error[:2]) < 0.5 and abs(error[2]) < 0.03


def test_a_stated_sensor_is_taken_if_the_cloud_bears_it_out(scans):
    moved, stated = changed(SWEEP, SWEEP[:, :3] + [50, 0, 3]), Stated(sensor=(50, 0, 3))
    assert converted(replace(moved, stated=stated), scans).offset == (50, 0, 3)
    assert converted(replace(as_file(SWEEP), stated=stated), scans).offset == (0, 0, 0)


def test_a_scan_to_one_side_keeps_its_origin_and_is_refused_without_it(scans):
    ahead = SWEEP[SWEEP[:, 0] > np.abs(SWEEP[:, 1])]
    assert converted(as_file(ahead), scans).offset == (0, 0, 0)
    moved = changed(ahead, ahead[:, :3] + [100, 0, 0])
    with pytest.raises(InputError, match="--sensor X Y Z"):
        converted(moved, scans)
    assert converted(moved, scans, sensor=(100, 0, 0)).offset == (100, 0, 0)


def test_nothing_depends_on_the_order_of_the_points_or_on_strays(scans, tiles):
    for table, trained in ((SWEEP + np.array([70, 0, 0, 0, 0]), scans), (tile(9, 9000), tiles)):
        plain = converted(as_file(table), trained)
        assert converted(as_file(table[::-1]), trained).offset == plain.offset
        strays = np.vstack([table, [np.nan] * 5, table[0] + 9000])
        np.testing.assert_allclose(converted(as_file(strays), trained).offset, plain.offset, atol=0.1, rtol=0)


def test_no_real_scan_or_tile_of_another_place_is_refused_or_moved(shared_data):
    files = {path: read_points(path) for path in sorted(shared_data.glob("semantickitti*/**/*.bin"))}
    trained = fingerprint([file for path, file in files.items() if path.match("0[0-7]/*/000000.bin")], "scan")
    others = [*shared_data.glob("kitti_object/**/*.bin"), *shared_data.glob("nuscenes/**/*.bin")]
    for file in [*files.values(), *map(read_points, others)]:
        assert converted(file, trained).offset == (0, 0, 0), file.path
    for file in list(files.values())[::5]:
        error = converted(replace(file, xyz=file.xyz + UTM), trained).offset - UTM
        assert np.hypot(*error[:2]) < 1.5 and abs(error[2]) < 0.12, file.path
    surveys = {path: read_points(path) for path in shared_data.glob("airborne/**/*.laz")}
    trained = fingerprint([file for path, file in surveys.items() if "train" in path.parts], "room")
    for file in surveys.values():
        assert len(converted(replace(file, stated=Stated()), trained).points) > 0.99 * len(file.xyz)
