"""The grouping operators on the GPU back ends."""

import pytest
import torch

from feast.ops.groups import group_max, group_rows, group_spread, run_max
from feast.ops.self_check import TOLERANCES, compare
from tests.ops.comparison import output_and_gradients


def check(backend, device, count, k, width, dtype, padding=0):
    """The back end finds the rows behind `padding` others."""
    groups = torch.randint(count + 3, (count, k), device=device)

    def pool(chosen, tensors):
        rows, centres = tensors
        skipped = 0 if chosen == "reference" else padding
        padded = torch.nn.functional.pad(rows, (0, 0, skipped, 0))
        spread = group_spread(padded, groups + skipped, centres, backend=chosen)
        # Offsets would make near-equal maxima, which rounding could swap.
        pairs = group_rows(rows, groups, torch.zeros_like(centres))
        return spread + run_max(pairs, k, backend=chosen) + group_max(rows, groups, backend=chosen)

    tensors = [torch.randn(width, size, device=device).T for size in (count + 3, count)]
    compare("grouping", (pool, tensors), backend, dtype, TOLERANCES[dtype])


@pytest.mark.triton
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(("count", "k", "width", "padding"), [(1, 1, 1, 0), (17, 5, 67, 9)])
def test_interpreted(count, k, width, padding, dtype):
    check("triton", "cpu", count, k, width, dtype, padding)


@pytest.mark.triton(interpret=False)
def test_compiles_once_for_any_number_of_rows(compiled):
    for count, dtype in (1, torch.float32), (32, torch.bfloat16):
        groups = torch.zeros(count, 12, dtype=torch.int64)
        output_and_gradients(
            lambda rows, groups=groups: group_spread(rows, groups, rows, backend="triton"),
            [torch.ones(count, 195, dtype=dtype)],
        )
    assert len({kernel.hash for kernel in compiled}) == 2


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_the_extensions_need_only_pytorch(monkeypatch, dtype):
    monkeypatch.setattr("feast.ops.backend.choose_backend", lambda backend, device: backend)
    check("extensions", "cpu", 17, 5, 19, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("count", [1, 255, 257, 300_000])
def test_on_a_gpu(count, dtype):
    check("triton", "cuda", count, 12, 67, dtype)


@pytest.mark.gpu
def test_past_2_to_the_31_elements():
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 30 * 2**30:
        pytest.skip("needs 30 GiB of free GPU memory")
    check("triton", "cuda", 257, 12, 67, torch.float32, padding=2**31 // 67 + 1)
