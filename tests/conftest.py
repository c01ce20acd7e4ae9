from pathlib import Path

import pytest
from hypothesis import settings

from tests.tiny import write_dataset

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real samples in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def kitti_root(shared_data):
    return shared_data / "semantickitti"


@pytest.fixture
def folder(tmp_path):
    """A working folder with the tiny dataset in raw/."""
    write_dataset(tmp_path / "raw")
    return tmp_path
