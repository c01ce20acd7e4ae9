"""Confidence and probabilities, as other programs read them from the command's outputs."""

import gc
import weakref

import laspy
import numpy as np
import open3d as o3d
import pytest
import zarr
from numpy.lib.recfunctions import unstructured_to_structured

from feast.evaluation import blocks
from feast.predict.labeller import Labeller
from preprocess.formats.points import read_points
from tests.intake.clouds import tile, write_las
from tests.predict.runs import predict

TILE = (tile(9)[:, :4] - [*tile(9)[0, :3], 0]).round(2)  # near zero, for float32
FIELDS = ["confidence", "probability_2", "probability_5", "probability_6"]
FILES = ["a.laz", "a.csv", "a.npy", "a.ply", "text.ply", "a.pcd", "text.pcd", "packed.pcd"]


@pytest.fixture(scope="module")
def labeller(tile_run):
    return Labeller(tile_run, threads=1)


def write(path, **more):
    path.parent.mkdir(exist_ok=True)
    names, table = ["x", "y", "z", "intensity", *more], np.column_stack([TILE, *more.values()])
    if path.suffix == ".laz":
        cloud = laspy.read(write_las(path, np.column_stack([TILE, np.zeros(len(TILE))])))
        for name, values in more.items():
            cloud.add_extra_dim(laspy.ExtraBytesParams(name, "f4"))
            cloud[name] = values
        cloud.write(path)
    elif path.suffix == ".csv":
        np.savetxt(path, table, "%.4f", ",", header=",".join(names), comments="")
    elif path.suffix == ".npy":
        np.save(path, unstructured_to_structured(table.astype("f4"), names=names))
    else:
        cloud = o3d.t.geometry.PointCloud(table[:, :3].astype("f4"))
        for name, values in zip(names[3:], table.T[3:], strict=True):
            cloud.point[name] = values.astype("f4")[:, None]
        if path.suffix == ".ply":  # Open3D does not read the unsigned labels that a PLY file otherwise gets
            cloud.point["label"] = np.zeros((len(table), 1), "i4")
        o3d.t.io.write_point_cloud(str(path), cloud, path.stem == "text", path.stem == "packed")


def read(path):
    """Fields by name, without our readers."""
    if path.suffix == ".laz":
        cloud = laspy.read(path)
        extra = {name: cloud[name] for name in cloud.point_format.extra_dimension_names}
        return {"label": cloud.classification, "intensity": cloud.intensity, **extra}
    if path.suffix in (".csv", ".npy"):
        table = np.load(path) if path.suffix == ".npy" else np.genfromtxt(path, delimiter=",", names=True)
        return {name: table[name] for name in table.dtype.names[3:]}
    fields = dict(o3d.t.io.read_point_cloud(str(path)).point.items())
    return {name: values.numpy().ravel() for name, values in fields.items() if name != "positions"}


@pytest.fixture(scope="module")
def labelled(tile_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("confidence")
    for name in FILES:
        write(folder / "in" / name)
    predict(tile_run, folder / "in", "--out", folder / "all", "--probabilities")
    predict(tile_run, folder / "in", "--out", folder / "plain")
    predict(tile_run, folder / "all", "--out", folder / "again")
    return folder


@pytest.mark.parametrize("name", FILES)
def test_every_format_with_fields_holds_them_and_gets_them_replaced(name, labelled, labeller):
    before, after = read(labelled / "in" / name), read(labelled / "all" / name)
    assert set(after) == {"intensity", "label", *FIELDS}
    np.testing.assert_array_equal(after["intensity"], before["intensity"])
    cloud = read_points(labelled / "in" / name)
    found = labeller.predict(cloud.xyz, cloud.fields, probabilities=True)
    np.testing.assert_array_equal(after["label"], found.labels)
    expected = [found.confidence, *found.probabilities.T]
    np.testing.assert_allclose([after[field] for field in FIELDS], expected, atol=1e-4)
    assert set(read(labelled / "plain" / name)) == {"intensity", "label", "confidence"}
    assert (labelled / "again" / name).read_bytes() == (labelled / "plain" / name).read_bytes()
    assert not list(labelled.glob("*/*.npz"))


@pytest.mark.parametrize("name", ["a.laz", "a.csv", "a.npy", "a.ply", "a.pcd"])
def test_a_users_own_confidence_is_kept(name, tile_run, tmp_path, caplog):
    own = np.linspace(0, 1, len(TILE))
    write(tmp_path / name, **{} if name == "a.laz" else {"label": 0 * own}, confidence=own)
    predict(tile_run, tmp_path / name, "--out", tmp_path / "once")
    assert "confidence of its own. That is kept, and ours is confidence_2" in caplog.text
    predict(tile_run, tmp_path / "once" / name, "--out", tmp_path / "twice")
    after = read(tmp_path / "twice" / name)
    assert set(after) == {"intensity", "label", "confidence", "confidence_2"}
    np.testing.assert_array_equal(after["confidence"], read(tmp_path / name)["confidence"])


def test_files_without_room_get_a_sidecar_which_never_outlives_its_labels(tile_run, labeller, tmp_path):
    np.save(tmp_path / "a.npy", TILE)
    np.savetxt(tmp_path / "a.txt", TILE)
    found, out = labeller.predict(TILE, probabilities=True), tmp_path / "out"
    predict(tile_run, tmp_path, "--out", out, "--probabilities")
    for name, table in (("a.npy", np.load(out / "a.npy")), ("a.txt", np.loadtxt(out / "a.txt"))):
        np.testing.assert_array_equal(table, np.column_stack([TILE, found.labels]))
        beside = np.load(out / f"{name}.confidence.npz")
        np.testing.assert_allclose(beside["probabilities"], found.probabilities, atol=1e-4)
        np.testing.assert_array_equal(beside["class_ids"][beside["probabilities"].argmax(1)], found.labels)
    predict(tile_run, tmp_path, "--out", out, "--no-confidence")
    assert sorted(path.name for path in out.glob("[!.]*")) == ["a.npy", "a.txt"]


def test_labels_as_an_array_have_the_confidence_of_evaluation(tile_run, tmp_path):
    source = tile_run.parents[1] / "raw/val/4.laz"
    predict(tile_run, source, "--out", tmp_path, "--format", "npy")
    beside, stored = (
        np.load(tmp_path / "4.npy.confidence.npz"),
        zarr.open_group(tile_run / "predictions.zarr"),
    )
    assert list(beside) == ["confidence"] and np.load(tmp_path / "4.npy").shape == (4000,)
    np.testing.assert_allclose(beside["confidence"], stored["confidence"][:], atol=2e-3)
    predict(tile_run, source, "--out", tmp_path, "--no-confidence")
    assert not list(laspy.read(tmp_path / "4.laz").point_format.extra_dimensions)


def test_probabilities_follow_their_points_through_blocks_and_unread_points_have_none(labeller, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 2500)
    found = labeller.predict(np.vstack([[np.nan] * 4, TILE]), probabilities=True)
    assert found.confidence[0] == 0 and not found.probabilities[0].any()
    np.testing.assert_array_equal(found.probabilities.max(axis=1), found.confidence)
    np.testing.assert_allclose(found.probabilities[1:].sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(np.array([2, 5, 6])[found.probabilities[1:].argmax(1)], found.labels[1:])
    assert (found.labels[1:] == tile(9)[:, 4]).mean() > 0.85 and labeller.predict(TILE).probabilities is None


def test_a_tile_is_freed_without_a_search_for_garbage(labeller, monkeypatch):
    frames, label_frame = [], labeller.label_frame

    def watched(frame, *others, **options):
        frames.append(weakref.ref(frame))
        return label_frame(frame, *others, **options)

    monkeypatch.setattr(labeller, "label_frame", watched)
    gc.disable()
    try:
        labeller.label(TILE)
        assert frames and not any(frame() for frame in frames)
    finally:
        gc.enable()
