import pytest
import torch

from feast.ops.backend import choose_backend
from feast.ops.cases import scan_case
from tests.ops.scan_cases import DTYPES, check_after_filler, check_clouds, check_inside_a_checkpoint

pytestmark = pytest.mark.gpu
GPU = torch.device("cuda")


@pytest.fixture(params=["triton", "extensions"])
def backend(request):
    for module in ["mamba_ssm", "spconv"] if request.param == "extensions" else []:
        pytest.importorskip(module)
    return choose_backend(request.param, GPU)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("width", "states"), [(64, 8), (136, 16)])
@pytest.mark.parametrize("lengths", [[1] * 16, [255], [257], [300_000], [1000] * 32, [5000, 0, 3, 4000]])
def test_matches_the_reference(backend, dtype, lengths, width, states):
    """On one token alone, bfloat16 puts even the reference's gradients off by more than the tolerance."""
    check_clouds(backend, GPU, dtype, lengths, width, states)


def test_past_two_to_the_31_elements(backend):
    """The two directions share their arrays, so the second's last cloud starts past 2^31."""
    if torch.cuda.get_device_properties(GPU).total_memory < 70 * 2**30:
        pytest.skip("needs a GPU of 80 GB")
    check_after_filler(backend, GPU, torch.bfloat16, filler=2**20, length=257, width=1024)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_inside_a_checkpoint(backend, dtype):
    check_inside_a_checkpoint(backend, GPU, dtype)


def test_the_host_never_waits(backend):
    scan, inputs = scan_case([700, 301], 64, 16, 2, GPU)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for name in backend, "reference":
            scan(name, [tensor.requires_grad_() for tensor in inputs]).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
