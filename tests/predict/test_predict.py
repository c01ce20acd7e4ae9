import shutil

import numpy as np
import pytest
import zarr

from feast.cli.main import main
from feast.evaluation import blocks
from feast.evaluation.evaluate import evaluate
from feast.predict.labeller import Labeller
from feast.training.trainer import train
from preprocess.errors import InputError
from preprocess.formats.points import read_points
from tests.tiny import built, sequence_folder, street, write_dataset

POINTS, IDS = street(800)  # frame 08/000000


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run moved away from its cache, which is gone; and the raw scan that it was evaluated on."""
    folder = tmp_path_factory.mktemp("predict")
    write_dataset(folder / "raw")
    plan = built(folder, train={"epochs": 6, "lr": 0.01}, augment={"lasermix": 0, "polarmix": 0})
    train(plan, plan.run_folder, threads=1)
    evaluate(plan, plan.run_folder, threads=1)
    shutil.rmtree(folder / "cache")
    return plan.run_folder.rename(folder / "run"), sequence_folder(
        folder / "raw", "08"
    ) / "velodyne/000000.bin"


@pytest.fixture(scope="module")
def labeller(trained):
    return Labeller(trained[0], threads=1)


def predict(*arguments):
    main(["predict", *map(str, arguments)])


def test_predicting_a_file_gives_the_labels_of_evaluation_every_time(trained, tmp_path):
    run, scan = trained
    evaluated = zarr.open_group(run / "predictions.zarr", mode="r")["labels"][: len(POINTS)]
    for _ in range(2):
        predict(run, scan, "--out", tmp_path)
        np.testing.assert_array_equal(np.fromfile(tmp_path / "000000.label", "<u4"), evaluated)
    predict(run, scan, "--out", tmp_path, "--format", "npy")
    np.testing.assert_array_equal(np.load(tmp_path / "000000.npy"), evaluated)


def test_inputs_and_true_labels_are_never_overwritten(trained, tmp_path):
    run, scan = trained
    np.save(tmp_path / "cloud.npy", POINTS)
    with pytest.raises(SystemExit, match="is an input"):
        predict(run, tmp_path / "cloud.npy", "--out", tmp_path)
    with pytest.raises(SystemExit, match="not as predict left it"):
        predict(run, scan, "--out", scan.parents[1] / "labels")
    np.savetxt(tmp_path / "cloud.txt", POINTS)
    with pytest.raises(SystemExit, match="would both be written"):
        predict(
            run, tmp_path / "cloud.npy", tmp_path / "cloud.txt", "--out", tmp_path / "out", "--format=npy"
        )
    np.testing.assert_array_equal(np.load(tmp_path / "cloud.npy"), POINTS)


def test_a_missing_camera_is_reported_and_every_point_gets_a_label(labeller, caplog):
    labels = labeller.label(POINTS)
    assert "no camera image" in caplog.text and labels.all() and (labels == IDS)[IDS > 0].mean() > 0.9


def test_a_stray_point_a_nan_and_another_intensity_scale_change_no_other_label(labeller):
    odd = np.vstack([POINTS, [[0, 0, -5000, 0.5], [np.nan, 0, 0, 0]]]) * [1, 1, 1, 255]
    labels = labeller.label(odd)
    np.testing.assert_array_equal(labels[:-2], labeller.label(POINTS))
    assert labels[-2] != 0 and labels[-1] == 0


@pytest.mark.parametrize("points", [[[0, 0, 0]], [[1, 2, 3]] * 100, [[4e6, 5e5, 10], [0, 0, 1]]])
def test_degenerate_clouds_get_labels(labeller, points):
    assert np.count_nonzero(labeller.label(np.array(points))) == len(points)


def test_map_coordinates_give_the_same_labels_anywhere(labeller):
    here, there = (labeller.label(POINTS.astype(np.float64) + np.array([x, 3 * x, 0, 0])) for x in (1e3, 2e6))
    assert (here == there).mean() >= 0.999 and len(set(here)) > 1


def test_blocks_cover_a_large_cloud(labeller, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 900)
    labels = labeller.label(POINTS)
    assert labels.all() and (labels == IDS)[IDS > 0].mean() > 0.85


def test_mistakes_are_named(labeller, tmp_path):
    with pytest.raises(InputError, match=r"Give \[N, 3\], or \[N, 4\] for x, y, z, intensity"):
        labeller.label(np.zeros((9, 5)))
    with pytest.raises(InputError, match=r"is not a run: it has no config\.yaml"):
        Labeller(tmp_path)


def test_every_real_sample_file_predicts(trained, shared_data, tmp_path):
    files = [path for path in (shared_data / "other_formats").iterdir() if "calib" not in path.name]
    predict(trained[0], *files, "--out", tmp_path, "--force")
    assert len(files) == 12
    for path in files:
        before, after = read_points(path), read_points(tmp_path / path.name)
        np.testing.assert_allclose(after.xyz, before.xyz, atol=1e-3, rtol=0)
        assert np.count_nonzero(after.fields["label"]) >= 0.99 * len(before.xyz)
