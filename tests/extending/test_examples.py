"""Each file of examples/, with the config in its docstring, from an installed wheel outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import numpy as np
import pytest
import yaml

from feast.config.presets import merged
from tests.tiny import street

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = CHECKOUT / "examples"
FEW_STREETS = {"dataset": {"splits": {"train": ["00"], "val": ["90/000000"]}}}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a module in an environment that has our wheel, and borrows only the libraries."""
    home = tmp_path_factory.mktemp("installed")
    for name in ("feast", "preprocess", "workflow"):
        shutil.copytree(CHECKOUT / name, home / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, home / "source")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "./source"], cwd=home, check=True)
    shutil.rmtree(home / "source")
    venv.create(home / "venv")
    python, (packages,) = home / "venv/bin/python", home.glob("venv/lib/*/site-packages")
    subprocess.run([*pip, "--python", python, "install", *offline, *home.glob("*.whl")], check=True)
    for kernel in (path for name in ("feast", "preprocess") for path in (CHECKOUT / name).rglob("*.nb[ic]")):
        shutil.copy(kernel, packages / kernel.relative_to(CHECKOUT))  # compiling them again takes minutes
    libraries = {sysconfig.get_path("purelib"), str(Path(np.__file__).parents[1])}
    (packages / "libraries.pth").write_text("\n".join(libraries))

    def run(*arguments, succeeds=True):
        program = (
            [python.with_name("feast-mamba")] if arguments[0] == "feast-mamba" else [python, arguments[0]]
        )
        environment = os.environ | {"PYTHONPATH": ""}
        done = subprocess.run(
            [*program, *arguments[1:]], cwd=run.folder, env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    run.folder = home
    run("feast-mamba", "init", "work")
    run.folder = home / "work"
    shutil.copytree(EXAMPLES, run.folder, dirs_exist_ok=True)
    assert run("-c", "import feast; print(feast.__file__)").startswith(str(packages))
    return run


def config_of(example):
    docstring = ast.get_docstring(ast.parse((EXAMPLES / example).read_text()))
    return yaml.safe_load(textwrap.dedent(docstring.partition("\n\n")[2]))


def trained(installed, written, target="train"):
    quick = {"train": {"epochs": 2}, "ops": {"device": "cpu"}}
    (installed.folder / "config.yaml").write_text(yaml.safe_dump(merged(written, quick)))
    installed("-m", "snakemake", "--cores", "1", target)
    run = installed.folder / "results/latest"
    first, last = json.loads((run / "training.json").read_text())["epochs"]
    assert last["loss"] < first["loss"] and (run / "report.html").exists() == (target == "all")
    return run, last


def test_each_is_short():
    assert all(len(path.read_text().splitlines()) < 80 for path in EXAMPLES.glob("*.py"))


def test_a_model_trains_and_predicts_once_it_is_trusted(installed):
    run, _ = trained(installed, config_of("my_model.py") | FEW_STREETS, "all")
    np.save(installed.folder / "scan.npy", street(0)[0])
    predict = ("feast-mamba", "predict", run, "scan.npy", "--out", "out", "--force", "--format", "npy")
    assert "my_model:TinyUNet" in installed(*predict, succeeds=False)
    installed(*predict, "--trust-code")
    assert len(np.load(installed.folder / "out/scan.npy")) == len(street(0)[0])
    scores = installed("feast-mamba", "evaluate", run, "--trust-code", "--json")
    assert (
        json.JSONDecoder().raw_decode(scores)[0]["oa"] == json.loads((run / "metrics.json").read_text())["oa"]
    )


def test_a_backbone(installed):
    run, _ = trained(installed, config_of("my_backbone.py") | FEW_STREETS)
    assert b"unet.blocks.3.mixer" in (run / "model.safetensors").read_bytes()


def test_a_transform(installed):
    run, _ = trained(installed, config_of("my_transform.py") | FEW_STREETS)
    assert 0 < json.loads((run / "training.json").read_text())["rebuilt_share"] < 1


def test_a_loss(installed):
    _, epoch = trained(installed, config_of("my_loss.py") | FEW_STREETS)
    assert 0 < epoch["Dice"] < 1 and "lovasz" not in epoch


def test_a_stage(installed):
    run, _ = trained(installed, config_of("my_stage.py") | FEW_STREETS)
    assert b"planarity" in (run / "model.safetensors").read_bytes()
    installed("feast-mamba", "inspect", "--frame", "90/000000", "--export", "frame.npz")
    frame = np.load(installed.folder / "frame.npz")
    assert frame["planarity"].shape == frame["classes"].shape


def test_a_preset(installed):
    run, epoch = trained(installed, {"preset": "my-recipe"} | FEW_STREETS)
    assert run.resolve().name.startswith("my-recipe-") and "Dice" in epoch


def test_a_dataset(installed):
    for seed, name in enumerate(["north/a", "north/b", "east/a", "south/a"]):
        (points, ids), path = street(seed), installed.folder / "quarry" / f"{name}.npz"
        path.parent.mkdir(parents=True, exist_ok=True)
        label = np.select([ids == 40, ids == 50], [1, 3])
        np.savez(path, xyz=points[:, :3].astype(float), reflectivity=255 * points[:, 3], label=label)
    written = merged(config_of("my_dataset.py"), {"dataset": {"root": "quarry"}, "voxelize": {"size": 0.5}})
    run, _ = trained(installed, written, "all")
    expected = {"floor": np.count_nonzero(ids == 40), "wall": np.count_nonzero(ids == 50)}
    assert json.loads((run / "metrics.json").read_text())["class_points"] == expected


def test_the_plain_loop(installed):
    (installed.folder / "config.yaml").write_text(yaml.safe_dump({"preset": "demo"} | FEW_STREETS))
    accuracy = installed("plain_loop.py").partition("held-out accuracy: ")[2].split()[0]
    assert float(accuracy) > 0.5


def test_the_page_on_python(installed):
    (installed.folder / "config.yaml").write_text(yaml.safe_dump({"preset": "demo"} | FEW_STREETS))
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(), re.DOTALL)
    (installed.folder / "page.py").write_text(
        "\n".join([*blocks, "print(len(labels), *points.shape, *y.shape)"])
    )
    *_, width, length, channels = re.search(
        r"^(\d+) (\d+) (\d+) (\d+) (\d+)$", installed("page.py"), re.M
    ).groups()
    assert (width, length, channels) == ("32", "100", "8")
