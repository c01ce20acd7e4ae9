import pytest

import feast
from tests.auto.towns import auto_settings, town, write_tile
from tests.tiny import build


@pytest.fixture(scope="session")
def town_plan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("town")
    write_tile(folder / "raw/train/a.las", town(0))
    write_tile(folder / "raw/val/b.las", town(1))
    short = {"train": {"max_steps": 100, "batch_size": 2}, "patches": {"voxels": 1000}}
    return build(auto_settings(folder, voxelize={"size": 0.5}, **short))


@pytest.fixture(scope="session")
def town_run(town_plan):
    feast.train(town_plan, town_plan.run_folder, threads=1)
    return town_plan.run_folder
