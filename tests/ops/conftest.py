import pytest
import torch

from tests.ops.comparison import threads


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    """spconv's CPU convolution is wrong on more than one thread."""
    torch.manual_seed(0)
    with threads(1):
        yield
