"""What earlier releases stored still opens. The samples are of the tests' own simulated frame 08/000000."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from feast.models.weights import read_weights
from feast.predict.labeller import Labeller
from feast.report.page import render_report
from preprocess.cache.reader import ShardReader
from preprocess.stages.ingest import Cloud
from tests.tiny import street

STORED = Path(__file__).parent
POINTS, _ = street(800)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_shard_and_run_open(version, tmp_path):
    """A later version's folder holds only the files whose format changed."""
    sample = tmp_path
    for earlier in range(1, version + 1):
        shutil.copytree(STORED / f"format-{earlier}", sample, dirs_exist_ok=True)
    cloud = Cloud(ShardReader(sample / "ingest.zarr").entry("08/000000"))
    np.testing.assert_array_equal(cloud.in_file_order(cloud.xyz, np.nan), POINTS[:, :3])
    stored = ShardReader(sample / "run/predictions.zarr").entry("08/000000").read("labels")
    assert (Labeller(sample / "run", device="cpu", threads=1).label(POINTS) == stored).mean() >= 0.999
    assert len(set(stored)) > 1 and "road" in render_report(sample / "run")


@pytest.mark.parametrize("line", range(3), ids=["classification", "scenes with dela", "parts"])
def test_a_pcm_checkpoint_of_format_1_gets_todays_names(line, tmp_path):
    """The sample lists the tensors of runs in that format. Here each holds its own number."""
    stored = json.loads((STORED / "format-1/pcm-tensors.jsonl").read_text().splitlines()[line])
    tensors = {
        name: torch.full(shape, number) for number, (name, shape) in enumerate(stored["shapes"].items())
    }
    old, new = "encoder.stages.0.pool.activate.0.weight", "encoder.stages.0.pool.norm.weight"
    path, moment = tmp_path / "last.safetensors", {f"optimiser/{old}/exp_avg": torch.zeros(1)}
    save_file(tensors | moment, path, {"feast_mamba": json.dumps(stored["notes"])})
    file = read_weights(path, trust_code=False)
    file.load_into(network := file.blueprint.network())
    assert torch.equal(network.get_parameter(new), tensors[old].float())
    assert set(file.tensors) - set(network.state_dict()) == {f"optimiser/{new}/exp_avg"}
