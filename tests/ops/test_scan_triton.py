from functools import partial
from unittest import mock

import pytest
import torch

from feast.ops.cases import scan_case
from feast.ops.scan import selective_scan
from tests.ops.comparison import assert_agree, output_and_gradients, saved_bytes
from tests.ops.mambapy_oracle import offsets_of, scan_inputs
from tests.ops.scan_cases import CPU, DTYPES, check_after_filler, check_clouds, check_inside_a_checkpoint


def short_chunks():
    """So that a few tokens span several chunks, and several batches of them."""
    return mock.patch.multiple("feast.ops.on_triton.scan", CHUNK_RANGE=(3, 3), CARRY_BATCH=2)


@pytest.mark.triton
@pytest.mark.parametrize("length", [1, 255, 257])
def test_one_cloud(length):
    check_clouds("triton", CPU, torch.float32, [length], width=8)


@pytest.mark.triton
@pytest.mark.parametrize(
    ("dtype", "width", "states"), [(torch.float32, 66, 5), (torch.bfloat16, 24, 16)], ids=str
)
def test_packed_clouds(dtype, width, states):
    with short_chunks():
        check_clouds("triton", CPU, dtype, [0, 10, 1, 0, 3], width, states)


@pytest.mark.triton
def test_a_cloud_ignores_the_one_before():
    check_after_filler("triton", CPU, torch.float32, filler=5, length=6, width=8)


@pytest.mark.triton
def test_inside_a_checkpoint():
    check_inside_a_checkpoint("triton", CPU, torch.bfloat16)


@pytest.mark.triton
def test_backward_keeps_less_than_one_gathered_copy():
    scan, inputs = scan_case([32], 256, 1, 1, CPU)
    kept = saved_bytes(lambda *inputs: scan("triton", inputs), inputs)
    padded_weights = 2 * 2 * 16 * 256 * 4
    assert kept - padded_weights < 32 * 256 * 4


@pytest.mark.triton
@pytest.mark.parametrize(
    ("reverse", "delta_scale", "rate_scale"), [(True, 1, 1), (False, 30, 1), (False, 1, 1e3), (False, 1, 0)]
)
def test_plain_scan(reverse, delta_scale, rate_scale):
    u, delta, A, *rest = scan_inputs(14, 5, 3)
    scan = partial(selective_scan, offsets=offsets_of([10, 4]), reverse=reverse)
    inputs = [u, delta * delta_scale, A * rate_scale, *rest]
    with short_chunks():
        assert_agree(partial(scan, backend="triton"), partial(scan, backend="reference"), inputs)


@pytest.mark.triton(interpret=False)
@pytest.mark.parametrize(("dtype", "states"), list(zip(DTYPES, [8, 16], strict=True)), ids=str)
def test_each_kernel_compiles_once_for_all_lengths(compiled, dtype, states):
    for lengths in [1], [512], [257, 40]:
        scan, (x, *weights) = scan_case(lengths, 64, states, 4, CPU)
        output_and_gradients(lambda *inputs, scan=scan: scan("triton", inputs), [x.to(dtype), *weights])
    assert len({kernel.hash for kernel in compiled}) == len({kernel.name for kernel in compiled}) == 8
    assert all(kernel.asm["cubin"] for kernel in compiled)
