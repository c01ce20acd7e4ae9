import pytest

from tests.intake.clouds import tile, write_las
from tests.predict.runs import trained


@pytest.fixture(scope="session")
def tile_run(tmp_path_factory):
    """Its files are on different scales, and the test tile has water."""
    folder = tmp_path_factory.mktemp("tiles")
    for seed, split in enumerate(["train"] * 4 + ["val", "test"]):
        table = tile(seed) * [1, 1, 1, [1, 0.1, 30][seed % 3], 1]
        table[: 50 * (split == "test"), 4] = 9
        write_las(folder / f"raw/{split}/{seed}.laz", table)
    return trained(folder, ignore=[1, 9])
