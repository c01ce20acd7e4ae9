"""What earlier releases stored still opens. The samples are of the tests' own simulated frame 08/000000."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from feast.predict.labeller import Labeller
from feast.report.page import render_report
from preprocess.cache.reader import ShardReader
from preprocess.stages.ingest import Cloud
from tests.tiny import street

STORED = Path(__file__).parent
POINTS, _ = street(800)


@pytest.mark.parametrize("version", [1, 2])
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
