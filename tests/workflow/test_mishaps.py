"""A working folder as users really keep it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.datasets.writers.folder import write_folder
from tests.workflow.commands import configure, run, snakemake

CONFIG = {
    "preset": "folder-feast-points",
    "dataset": {"root": "raw", "classes": {0: "ground", 7: "car", 42: "tree"}},
    "results": {"root": "runs {x}"},
    "voxelize": {"size": 0.3, "levels": 2},
    "model": {"size": "small"},
    "train": {"epochs": 1},
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mishaps")
    run(folder, "feast-mamba", "init", ".")
    write_folder(folder / "raw", 400)
    for name in ("preprocess.py", "feast.py"):
        (folder / name).write_text("raise SystemExit('my own script ran')")
    configure(folder, CONFIG)
    return folder


def test_own_scripts_braces_in_the_results_root_and_a_class_renamed_on_the_command_line(work):
    snakemake(work, "--config", "dataset={classes: {42: oak}}")
    metrics = json.loads((work / "runs {x}/latest/metrics.json").read_text())
    assert list(metrics["per_class"]) == ["ground", "car", "oak"]
    assert "Nothing to be done" in snakemake(work, "--config", "dataset={classes: {42: oak}}")


def test_a_script_beside_the_users_own_preprocess_py_can_import_the_package(tmp_path):
    (tmp_path / "preprocess.py").write_text("raise SystemExit('my own script ran')")
    (tmp_path / "mine.py").write_text("import feast.config.load")
    assert run(tmp_path, "python", "mine.py").stderr == ""


def test_a_repeated_key_is_refused_with_its_line(work):
    (work / "twice.yaml").write_text("train: {epochs: 2}\nmodel: {size: small}\ntrain: {lr: 0.001}\n")
    output = snakemake(work, "--configfile", "twice.yaml", succeeds=False)
    assert "`train` is given twice" in output and "line 3" in output


def test_ctrl_c_saves_a_checkpoint_and_prints_no_traceback(work):
    command = [Path(sys.executable).with_name("snakemake"), "--cores", "1", "train", "--config"]
    command += ["train={epochs: 100000, validate_every: 100000}", "results={root: stopped}"]
    with (work / "output").open("w") as output:
        process = subprocess.Popen(command, cwd=work, stdout=output, stderr=output, start_new_session=True)
    try:
        while process.poll() is None and "epoch 2:" not in (work / "output").read_text():
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(120) != 0
    finally:
        process.kill()
    text = (work / "output").read_text()
    assert "is saved" in text and "Traceback" not in text
    assert (work / "stopped/latest/checkpoints/last.safetensors").exists()
