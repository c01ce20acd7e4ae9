"""`snakemake predict`, and the loop that its jobs run."""

import os
import shutil

import laspy
import numpy as np
import pytest

from feast.cli.init import init_folder
from feast.config.predict import PredictSettings
from feast.pipeline.prediction import plan_prediction, request_of
from feast.predict import files
from feast.predict.labeller import Labeller
from tests.intake.clouds import tile, write_las
from tests.tiny import plan_of, settings
from tests.workflow.commands import configure, jobs, snakemake

NAMES = ["a/1.laz", "a/2.laz", "b/{1} $(x).laz", "b/2.laz"]


def write_tiles(folder):
    for seed, name in enumerate(NAMES):
        write_las(folder / name, tile(seed) * [1, 1, 1, 1, 0])


def times(out):
    return {str(path.relative_to(out)): path.stat().st_mtime_ns for path in out.glob("*/*.laz")}


def test_a_tree_is_labelled_and_only_what_is_missing_or_changed_is_done_again(tile_run, tmp_path):
    tiles, out = tmp_path / "it's {new}", tmp_path / "$HOME {out}"
    init_folder(tmp_path)
    write_tiles(tiles)
    (tiles / "a/0.laz").write_text("damaged")
    (tiles / "a/index.csv").write_text("tile,date\n")
    section = {"run": str(tile_run), "inputs": tiles.name, "out": out.name, "jobs": 2}
    configure(tmp_path, {"predict": section, "ops": {"device": "cpu"}})
    output = snakemake(tmp_path, "predict", succeeds=False)
    assert "1 of 6 files were not labelled.\nit's {new}/a/0.laz is truncated" in output
    assert output.count("rule predict_job:") == 2 and set(first := times(out)) == set(NAMES)
    for seed, name in enumerate(NAMES):
        cloud = laspy.read(out / name)
        assert (cloud.classification == tile(seed)[:, 4]).mean() > 0.9 and cloud.confidence.min() >= 1 / 3

    write_las(tiles / "a/0.laz", tile(7))
    write_las(tiles / "a/1.laz", tile(8))
    (out / "b/2.laz").unlink()
    configure(tmp_path, {"predict": section | {"jobs": 1}, "ops": {"device": "cpu"}})
    assert "3 of 6 files were due" in snakemake(tmp_path, "predict")
    assert {name for name, _ in times(out).items() - first.items()} == {"a/0.laz", "a/1.laz", "b/2.laz"}
    assert "Nothing to be done" in snakemake(tmp_path, "predict")


def test_the_configured_run_is_trained_first_and_keeps_its_key(folder):
    written = settings(folder, predict={"inputs": "raw", "out": "labelled", "probabilities": True})
    assert plan_of(written).to_json() == plan_of(settings(folder)).to_json()
    init_folder(folder)
    configure(folder, written)
    due = jobs(snakemake(folder, "predict", "--dry-run"))
    assert {"ingest", "train", "predict"} <= due and "evaluate" not in due
    assert not (folder / "labelled").exists()


def planned(run, folder, **section):
    asked = PredictSettings(inputs=folder / "in", out=folder / "out", **section)
    return plan_prediction(asked, run, "cpu", all_due=False, on_cluster=False)


def label(plan):
    labeller = Labeller(plan.run, threads=1)
    loop = files.FileLabeller(labeller, plan.inputs, plan.out, request_of(plan.settings), job=1)
    return loop.label(plan.shares[0], resume=True)


def test_a_file_that_kills_its_job_goes_last_and_another_run_or_option_redoes_all(
    tile_run, tmp_path, monkeypatch
):
    write_tiles(tmp_path / "in")
    plan, save, out = planned(tile_run, tmp_path), files.save, tmp_path / "out"

    def deadly(file, *others):
        if file.path.match("a/2.laz"):
            (out / "a/.2.laz.0123.partial").touch()
            raise SystemExit
        save(file, *others)

    with monkeypatch.context() as patch:
        patch.setattr(files, "save", deadly)
        for finished in (1, 3):
            with pytest.raises(SystemExit):
                label(plan)
            assert len(times(out)) == finished
    before = times(out)
    assert not label(plan) and times(out).items() > before.items() and not list(out.glob("*/.*.partial"))

    moved = shutil.copytree(tile_run, tmp_path / "moved")
    assert not planned(moved, tmp_path).shares
    assert [len(share) for share in planned(moved, tmp_path, probabilities=True, jobs=2).shares] == [2, 2]
    with (moved / "model.safetensors").open("ab") as weights:
        weights.write(b"other")
    assert len(planned(moved, tmp_path).shares[0]) == 4


def test_a_later_call_takes_no_other_inputs_output_nor_one_that_the_user_edited(tile_run, tmp_path):
    for name in ("a.las", "a.laz", "b.laz"):
        write_las(tmp_path / "in" / name, tile(0))
    assert len(label(planned(tile_run, tmp_path, format="npy"))) == 1
    np.save(tmp_path / "out/b.npy", [1])
    os.utime(tmp_path / "out/b.npy", (0, 0))
    edited, namesake = sorted(label(planned(tile_run, tmp_path, format="npy")), key=lambda one: "both" in one)
    assert "would both be written" in namesake and "not as predict left it" in edited
