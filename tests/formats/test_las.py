import io
import struct

import laspy
import lazrs
import numpy as np
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList
from pyproj import CRS

from preprocess.errors import InputError
from preprocess.formats import las, las_layout, las_writer
from preprocess.formats.point_file import Stated
from preprocess.formats.points import read_points
from tests.formats.checks import listed, relabelled, saved, with_fields, written

US_FOOT = 1200 / 3937
LABELS = np.arange(120) % 7


def noise(form=6, version="1.4", extras=(), count=120):
    """Every byte of every point is random."""
    header = laspy.LasHeader(point_format=form, version=version)
    header.add_extra_dims(list(extras))
    header.scales, header.offsets = [0.01, 0.001, 0.1], [1e5, -20, 3]
    content = np.random.default_rng(form).bytes(count * header.point_format.size)
    points = laspy.PackedPointRecord.from_buffer(bytearray(content), header.point_format)
    if form >= 9:
        points["scanner_channel"] = np.ones(count, int)
    return laspy.LasData(header, points)


def on_disk(cloud, path):
    cloud.write(path)
    return path


def assert_same_points(before, after, but):
    for name in set(before.point_format.dimension_names) - {but}:
        assert np.array(after[name]).tobytes() == np.array(before[name]).tobytes(), name


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("form", range(11))
def test_every_point_format(form, suffix, tmp_path):
    before = noise(form)
    cloud = read_points(path := on_disk(before, tmp_path / f"a{suffix}"))
    np.testing.assert_array_equal(cloud.xyz, before.xyz)
    np.testing.assert_array_equal(cloud.withheld, np.array(before.withheld) == 1)
    np.testing.assert_array_equal(cloud.asprs_classes, before.classification)
    for name in list(before.point_format.dimension_names)[3:]:
        np.testing.assert_array_equal(cloud.fields[name.replace("classification", "label")], before[name])
    for labels, field in ((LABELS, "classification"), (LABELS * 100, "label")):
        after = laspy.read(written(path, labels, tmp_path))
        np.testing.assert_array_equal(after[field], labels)
        assert_same_points(before, after, but=field)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
def test_only_the_labels_change(suffix, tmp_path):
    """So the file's own labels give the file back, and no byte of it is ours."""
    extra = laspy.ExtraBytesParams("tree", "i4", no_data=[-1])
    cloud = noise(extras=[extra])
    cloud.header.extra_header_bytes, cloud.header.extra_vlr_bytes = b"more", b"\xdd\xcc"
    cloud.vlrs.append(laspy.VLR("mine", 1, "notes", b"abc"))
    cloud.evlrs = VLRList([laspy.VLR("mine", 2, "later", b"def")])
    content = bytearray(on_disk(cloud, tmp_path / f"a{suffix}").read_bytes() + b"trailer")
    content[26:94] = bytes(range(68))  # names with bytes after their end, and an impossible date
    path = saved(tmp_path / f"a{suffix}", content)
    other = written(path, LABELS, tmp_path)
    assert laspy.read(other).evlrs[0].record_data == b"def"
    assert written(other, cloud.classification, tmp_path / "back").read_bytes() == content


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("largest", [7, 1000])
def test_waveforms_stay_where_the_header_points(largest, suffix, tmp_path):
    content = bytearray(on_disk(noise(4, "1.3"), tmp_path / f"a{suffix}").read_bytes())
    waveforms = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 100, b"") + bytes(range(100))
    struct.pack_into("<Q", content, 227, len(content))
    after = relabelled(
        saved(tmp_path / f"a{suffix}", content + waveforms), tmp_path, largest
    ).path.read_bytes()
    assert after[struct.unpack_from("<Q", after, 227)[0] :] == waveforms


def test_waveforms_of_several_channels_are_kept_or_refused(tmp_path):
    cloud = noise(9)
    cloud.scanner_channel = np.arange(120) // 3 % 3
    relabelled(on_disk(cloud, tmp_path / "a.las"), tmp_path, 7)
    try:
        relabelled(on_disk(cloud, tmp_path / "a.laz"), tmp_path, 7)
    except InputError as error:
        assert "several scanner channels" in str(error) and not (tmp_path / "out/a.laz").exists()


def write_copc(path, cloud):
    """A root of 50 points, with children of 30 and 40; the last is on a page of its own."""
    counts, keys = (50, 30, 40), ((0, 0, 0, 0), (1, 0, 0, 0), (1, 1, 0, 0))
    cloud.header.scales, cloud.header.offsets = np.ones(3), np.zeros(3)
    cloud.X = np.r_[np.arange(50) - 25, -1 - np.arange(30), 1 + np.arange(40)]
    cloud.Y = cloud.Z = np.full(120, -1)
    settings = lazrs.LazVlr.new_for_compression(6, 0, True)
    cloud.vlrs.append(laspy.VLR("xxxx", 1, "", struct.pack("<5d120x", 0, 0, 0, 64, 1)))
    cloud.vlrs.append(laspy.VLR("laszip encoded", 22204, "", settings.record_data()))
    cloud.update_header()
    cloud.header.are_points_compressed = True
    cloud.header.write_to(file := io.BytesIO())
    start = file.tell()
    compressor = lazrs.ParLasZipCompressor(file, settings)
    compressor.compress_chunks([one.tobytes() for one in np.split(cloud.points.array, [50, 80])])
    compressor.done()
    file.seek(start)
    sizes = [size for _, size in lazrs.read_chunk_table(file, settings)]
    content, places = bytearray(file.getvalue().replace(b"xxxx", b"copc", 1)), np.cumsum([start + 8, *sizes])
    entries = [(*key, *rest) for key, *rest in zip(keys, places, sizes, counts, strict=False)]
    root = len(content) + 60
    entries.insert(2, (*keys[2], root + 96, 32, -1))
    struct.pack_into("<QI", content, 235, len(content), 1)
    struct.pack_into("<QQ", content, 375 + 54 + 40, root, 96)
    content += struct.pack("<H16sHQ32s", 0, b"copc", 1000, 128, b"")
    return saved(path, content + b"".join(struct.pack("<4iQii", *entry) for entry in entries))


@pytest.mark.parametrize(("factor", "field"), [(1, "classification"), (100, "label")])
def test_copc_stays_copc(factor, field, tmp_path, monkeypatch):
    monkeypatch.setattr(las_writer, "BLOCK", 100)
    path, labels = write_copc(tmp_path / "a.copc.laz", noise()), LABELS * factor
    east = laspy.Bounds(np.array([0.5, -64]), np.array([64, 64]))
    with (
        laspy.CopcReader.open(path) as before,
        laspy.CopcReader.open(written(path, labels, tmp_path)) as after,
    ):
        for query, rows in (
            ({}, np.s_[:]),
            ({"level": 0}, np.s_[:50]),
            ({"bounds": east, "level": 1}, np.s_[80:]),
        ):
            np.testing.assert_array_equal(after.query(**query)[field], labels[rows])
            assert_same_points(before.query(**query), after.query(**query), but=field)


def test_copc_takes_added_fields(tmp_path):
    path, shares = write_copc(tmp_path / "a.copc.laz", noise()), np.linspace(0, 1, 120, dtype="f4")
    with laspy.CopcReader.open(with_fields(path, LABELS, {"confidence": shares}, tmp_path / "out")) as after:
        np.testing.assert_array_equal(after.query(level=1)["confidence"], shares[50:])
        assert_same_points(laspy.read(path), after.query(), but="classification")


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("form", [0, 4, 8, 10])
def test_added_fields_replace_those_added_before(form, suffix, tmp_path):
    before, shares = (
        noise(form, extras=[laspy.ExtraBytesParams("own", "u2")]),
        np.linspace(0, 1, 120, dtype="f4"),
    )
    first = with_fields(
        on_disk(before, tmp_path / f"a{suffix}"), LABELS, {"p": shares, "q": shares}, tmp_path / "1"
    )
    after = laspy.read(with_fields(first, LABELS * 100, {"p": 1 - shares}, tmp_path / "2"))
    assert list(after.point_format.extra_dimension_names) == ["own", "label", "p"]
    np.testing.assert_array_equal([after["label"], after["p"]], [LABELS * 100, 1 - shares])
    assert_same_points(before, after, but="classification")


def test_extra_dimensions(tmp_path):
    extras = [
        laspy.ExtraBytesParams("treeID", "i4", no_data=[-1]),
        laspy.ExtraBytesParams("Height", "u2", scales=[0.5], offsets=[10], no_data=[9]),
        laspy.ExtraBytesParams("pair", "2u1"),
    ]
    cloud = noise(extras=extras, count=2)
    raw = cloud.points.array
    raw["treeID"], raw["Height"], raw["pair"] = [2**30 + 1, -1], [9, 3], [[1, 2], [3, 4]]
    path = on_disk(cloud, tmp_path / "a.laz")
    expected = {"treeid": [2**30 + 1, None], "height": [None, 11.5], "pair_0": [1, 3], "pair_1": [2, 4]}
    assert listed(relabelled(path, tmp_path, 1000)).items() >= expected.items()
    before, after = (laspy.read(one).vlrs[0].record_data_bytes() for one in (path, tmp_path / "out/a.laz"))
    assert after[:-192] == before


def test_descriptors_in_several_records_and_undescribed_bytes(tmp_path):
    cloud = noise(extras=[laspy.ExtraBytesParams(name, "u2") for name in "pqr"])
    descriptors = cloud.vlrs.pop().record_data_bytes()
    cloud.vlrs.extend(laspy.VLR("LASF_Spex", 4, "", descriptors[at : at + 192]) for at in (0, 192))
    content = on_disk(cloud, tmp_path / "a.las").read_bytes().replace(b"LASF_Spex", b"LASF_Spec")
    again = relabelled(path := saved(tmp_path / "a.las", content), tmp_path, 1000)
    np.testing.assert_array_equal(again.fields["q"], cloud["q"])
    assert_same_points(laspy.read(path), laspy.read(again.path), but="label")
    wider = with_fields(path, LABELS, {"confidence": np.ones(120, "f4")}, tmp_path / "wider")
    np.testing.assert_array_equal(read_points(wider).fields["q"], cloud["q"])
    assert (laspy.read(wider)["confidence"] == 1).all()


@pytest.mark.parametrize(("largest", "dtype"), [(9, "u1"), (1000, "u2")])
def test_an_extra_label_is_reused(largest, dtype, tmp_path):
    extras = [laspy.ExtraBytesParams("Label", "u1", no_data=[9]), laspy.ExtraBytesParams("later", "f8")]
    before = noise(extras=extras)
    again = relabelled(on_disk(before, tmp_path / "a.laz"), tmp_path, largest)
    after = laspy.read(again.path)
    assert after["Label"].dtype == dtype and after["Label"].max() == largest
    assert_same_points(before, after, but="Label")
    np.testing.assert_array_equal(again.asprs_classes, before.classification)


@pytest.mark.parametrize("name", ["Intensity", "intensity", "Reflectance"])
@pytest.mark.parametrize("is_blank", [False, True])
def test_a_blank_standard_dimension_gives_way(name, is_blank, tmp_path):
    cloud = noise(extras=[laspy.ExtraBytesParams("x" * len(name), "u4")])
    cloud.intensity *= not is_blank
    content = on_disk(cloud, tmp_path / "a.laz").read_bytes().replace(b"x" * len(name), name.encode())
    fields = read_points(saved(tmp_path / "a.laz", content)).fields
    np.testing.assert_array_equal(fields["intensity"], cloud["x" * len(name) if is_blank else "intensity"])
    assert ("intensity_2" in fields or "reflectance" in fields) != is_blank


def test_rare_dimensions_are_read_once_and_only_when_asked_for(tmp_path, monkeypatch):
    fields, passes = read_points(on_disk(noise(8), tmp_path / "a.laz")).fields, []
    monkeypatch.setattr(
        las, "point_blocks", lambda layout: passes.append(1) or las_layout.point_blocks(layout)
    )
    assert "gps_time" in fields and len(fields["nir"]) == 120 and not passes
    assert fields["gps_time"] is fields["gps_time"] and len(passes) == 1


def keys(**values):
    entries = [(int(key[1:]), 0, 1, value) for key, value in values.items()]
    return laspy.VLR(
        "LASF_Projection", 34735, "", np.array([(1, 1, 0, len(entries)), *entries], "<u2").tobytes()
    )


def wkt(code, version="WKT1_GDAL"):
    return WktCoordinateSystemVlr(CRS(code).to_wkt(version))


@pytest.mark.parametrize(
    ("records", "wkt_bit", "crs", "units"),
    [
        ([], False, None, (None, None)),
        ([wkt("EPSG:2263+6360")], True, "EPSG:2263+6360", (None, None)),
        ([wkt("EPSG:26918+6360", "WKT2_2019")], False, "EPSG:26918+6360", (None, None)),
        ([keys(k1024=1, k3072=2263)], False, "EPSG:2263", (None, None)),
        ([keys(k3072=26918, k4096=6360)], False, "EPSG:26918+6360", (None, None)),
        ([keys(k3072=32104, k3076=9003, k4099=9002)], False, "EPSG:32104", (US_FOOT, 0.3048)),
        ([keys(k1024=1, k2048=4269, k3072=32767, k3076=9002, k4096=6360)], False, None, (0.3048, US_FOOT)),
        ([keys(k1024=2, k2048=4269, k3076=9001, k4096=5030)], False, "EPSG:4269", (None, None)),
        ([keys(k1024=2, k2048=32767, k2054=9102)], False, "EPSG:4326", (None, None)),
        ([keys(k3072=1234, k3076=32632)], False, None, (None, None)),
        ([WktCoordinateSystemVlr("PROJCS[oops")], True, None, (None, None)),
        ([WktCoordinateSystemVlr(""), keys(k3072=2263)], True, "EPSG:2263", (None, None)),
        ([wkt(2154), keys(k3072=2263, k3076=9003)], True, "EPSG:2154", (None, None)),
        ([wkt(2154), keys(k3072=2263)], False, "EPSG:2263", (None, None)),
    ],
)
def test_what_a_file_states(records, wkt_bit, crs, units, tmp_path):
    cloud = noise(1)
    cloud.vlrs.extend(records)
    cloud.header.global_encoding.wkt = wkt_bit
    ours = read_points(on_disk(cloud, tmp_path / "a.las"))
    assert ours.stated.crs == (crs and CRS(crs))
    assert (ours.stated.horizontal_unit, ours.stated.vertical_unit) == pytest.approx(units)
    np.testing.assert_array_equal(ours.xyz, cloud.xyz)


def test_wkt_in_an_evlr(tmp_path):
    cloud = noise()
    cloud.evlrs = VLRList([wkt(2154)])
    assert relabelled(on_disk(cloud, tmp_path / "a.laz"), tmp_path, 1000).stated == Stated(CRS(2154))


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("count", [0, 10**6])
def test_a_wrong_count_is_refused(count, suffix, tmp_path):
    content = bytearray(on_disk(noise(1, "1.2"), tmp_path / f"a{suffix}").read_bytes())
    struct.pack_into("<I", content, 107, count)
    with pytest.raises(InputError, match="truncated"):
        read_points(saved(tmp_path / f"a{suffix}", content))


def test_chunks_and_their_table(tmp_path):
    cloud = noise(0, "1.2", count=50_001)
    content = bytearray(relabelled(on_disk(cloud, tmp_path / "a.laz"), tmp_path, 7).path.read_bytes())
    (start,) = struct.unpack_from("<I", content, 96)
    streamed = content[:start] + b"\xff" * 8 + content[start + 8 :] + content[start : start + 8]
    np.testing.assert_array_equal(relabelled(saved(tmp_path / "b.laz", streamed), tmp_path, 9).xyz, cloud.xyz)
    struct.pack_into("<I", content, struct.unpack_from("<Q", content, start)[0] + 4, 2**32 - 1)
    with pytest.raises(InputError, match="truncated"):
        read_points(saved(tmp_path / "c.laz", content))


def test_odd_tiles(shared_data, tmp_path):
    folder = shared_data / "odd_files/tile"
    for path in folder.iterdir():
        relabelled(path, tmp_path, 1000)
    for name, field in (("near_infrared", "nir"), ("extra_named_intensity", "intensity")):
        path = folder / f"{name}.laz"
        np.testing.assert_array_equal(read_points(path).fields[field], laspy.read(path)[field])
    assert read_points(folder / "degrees.laz").stated.crs.is_geographic
    assert read_points(folder / "feet_by_epsg_code.laz").stated.crs.to_epsg() == 2263
    assert read_points(folder / "withheld_noise.laz").withheld.any()
