"""The GPU back ends of the convolution: on a GPU, and as far as they can be checked without one."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from feast.ops.backend import choose_backend
from feast.ops.self_check import compare
from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from preprocess.errors import InputError
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import voxelize
from tests.ops.comparison import output_and_gradients

TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 1e-2}

interprets_loops = pytest.mark.skipif(
    pytest.importorskip("triton").__version__.startswith("3.6.")
    and np.lib.NumpyVersion(np.__version__) >= "2.4.0",
    reason="with NumPy 2.4, Triton 3.6 cannot interpret a `for` whose bound is known only at run time",
)


def sheet_table(count):
    """A third of the cells of a thin sheet, so that rows differ in their taps."""
    side = int(count**0.5) + 1
    places = torch.randperm(side * side * 3)[:count]
    cells = torch.stack(torch.unravel_index(places, (side, side, 3)), dim=1)
    table = adjacency_tables(voxelize((cells + 0.5).numpy(), 1.0, 1))[0]
    assert len(table) == count
    return torch.from_numpy(table)


def check(backend, device, count, inputs, outputs, dtype=torch.float32, padding=0):
    """The back end finds the cloud behind `padding` rows that have no taps; the reference has it alone."""
    table = sheet_table(count).to(device)
    padded = functional.pad(torch.where(table < 0, -1, table + padding), (0, 0, padding, 0), value=-1)

    def convolve(chosen, tensors):
        features, weight = tensors
        if chosen == "reference":
            return submanifold_conv(features, weight, NeighbourTable(table), backend=chosen)
        features = functional.pad(features, (0, 0, padding, 0))
        out = submanifold_conv(features, weight, NeighbourTable(padded), backend=chosen)
        assert not out[:padding].any()
        return out[padding:].clone()

    tensors = [torch.randn(count, inputs, device=device), torch.randn(27, inputs, outputs, device=device)]
    compare("submanifold_conv", (convolve, tensors), backend, dtype, TOLERANCES[dtype])


def check_checkpointed_autocast(backend, device, dtype, guard):
    neighbours = NeighbourTable(sheet_table(40).to(device))
    tensors = [torch.randn(16, 40, device=device).T, torch.randn(27, 16, 16, device=device)]

    def twice(features, weight, chosen):
        hidden = submanifold_conv(features, weight, neighbours, backend=chosen).mul_(0.5)
        return submanifold_conv(hidden, weight, neighbours, backend=chosen)

    leaves = [tensor.clone().requires_grad_() for tensor in tensors]
    with guard():
        with torch.autocast(device, dtype):
            out = checkpoint(twice, *leaves, backend, use_reentrant=False, preserve_rng_state=False)
        gradients = torch.autograd.grad(out.sum(), leaves)
    assert out.dtype == (dtype if backend == "triton" else torch.float32)
    expected = twice(*leaves, "reference")
    for got, wanted in zip(
        (out, *gradients), (expected, *torch.autograd.grad(expected.sum(), leaves)), strict=True
    ):
        assert (got - wanted).norm() < 2e-2 * wanted.norm()


@contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.triton
@interprets_loops
@pytest.mark.parametrize(
    ("count", "inputs", "outputs", "padding"),
    [(1, 1, 1, 0), (255, 16, 16, 0), (257, 5, 19, 300), (30, 80, 72, 0), (600, 3, 2, 0)],
)
def test_interpreted(count, inputs, outputs, padding):
    check("triton", "cpu", count, inputs, outputs, padding=padding)


@pytest.mark.triton
@interprets_loops
def test_interpreted_in_half_precision_and_checkpointed():
    """float16 stands in for bfloat16, whose products the interpreter gets wrong."""
    check_checkpointed_autocast("triton", "cpu", torch.float16, nullcontext)


@pytest.mark.triton
def test_no_rows():
    features, weight = torch.ones(0, 3), torch.ones(27, 3, 5)
    neighbours = NeighbourTable(torch.empty(0, 27, dtype=torch.int32))
    assert submanifold_conv(features, weight, neighbours, backend="triton").shape == (0, 5)


@pytest.mark.triton(interpret=False)
@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 16), (torch.bfloat16, 128)], ids=str)
def test_compiles_once_for_any_number_of_rows(compiled, dtype, width):
    for count in 1, 64, 601:
        neighbours = NeighbourTable(sheet_table(count))
        output_and_gradients(
            lambda *tensors, table=neighbours: submanifold_conv(*tensors, table, backend="triton"),
            [torch.ones(count, width, dtype=dtype), torch.ones(27, width, width)],
        )
    assert len({kernel.hash for kernel in compiled}) == 6
    assert max(kernel.metadata.shared for kernel in compiled) <= 99 * 1024  # the least since Ampere
    assert not any("tf32" in kernel.asm["ptx"] for kernel in compiled)


@pytest.fixture
def spconv_on_cpu(monkeypatch):
    """spconv's implicit product needs CUDA: check its arguments, and give them to spconv's CPU algorithm."""
    pytest.importorskip("spconv")
    from spconv.core import ConvAlgo
    from spconv.pytorch import functional as spconv
    from spconv.pytorch import ops

    def implicit_gemm(features, filters, sources, targets, masks, _, rows, __, size, *switches):
        (masks,), (rows,) = masks, rows
        assert {tensor.dtype for tensor in (sources, targets, masks, rows)} == {torch.int32}
        assert sources.stride() == targets.stride() == (size, 1)
        assert sorted(rows.tolist()) == list(range(size))
        pairs, counts = torch.full((2, 27, size), -1).int(), (sources >= 0).sum(1).int()
        for tap, column in enumerate(sources):
            (found,) = (column >= 0).nonzero(as_tuple=True)
            assert torch.equal(targets[tap, column[found]], found.int())
            assert torch.equal(masks[:, 0] >> tap & 1, (column[rows] >= 0).int())
            pairs[:, tap, : len(found)] = torch.stack([column[found], found])
        return spconv.indice_subm_conv(features, filters, pairs, counts, size, ConvAlgo.Native)

    monkeypatch.setattr(spconv, "implicit_gemm", implicit_gemm)
    monkeypatch.setattr(ops, "get_current_stream", lambda: 0)
    monkeypatch.setattr("feast.ops.backend.choose_backend", lambda backend, device: backend)


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("count", [1, 255, 257])
def test_what_spconv_is_given(spconv_on_cpu, count, dtype):
    check("extensions", "cpu", count, 16, 48, dtype)


def test_spconv_checkpointed(spconv_on_cpu):
    check_checkpointed_autocast("extensions", "cpu", torch.bfloat16, nullcontext)


def test_spconv_is_spared_what_it_refuses(spconv_on_cpu):
    from feast.ops.on_spconv import can_convolve

    weight = torch.empty(27, 16, 256)
    assert [can_convolve(size, weight) for size in (0, 1, 2**21 - 1, 2**21)] == [False, True, True, False]


@pytest.fixture(params=["triton", "extensions"])
def backend(request):
    try:
        return choose_backend(request.param, torch.device("cuda"))
    except InputError as error:
        if "does not import" in str(error):
            pytest.skip(str(error))
        raise


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(
    ("count", "inputs", "outputs"),
    [(1, 32, 32), (255, 32, 32), (257, 32, 32), (300_000, 32, 32), (257, 16, 48), (9000, 192, 384)],
)
def test_on_a_gpu(backend, count, inputs, outputs, dtype):
    check(backend, "cuda", count, inputs, outputs, dtype)


@pytest.mark.gpu
def test_past_2_to_the_31_elements(backend):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of free GPU memory")
    check(backend, "cuda", 257, 256, 256, torch.bfloat16, padding=2**31 // 256)


@pytest.mark.gpu
def test_checkpointed_autocast_on_a_gpu(backend):
    guard = never_waiting if backend == "triton" else nullcontext
    check_checkpointed_autocast(backend, "cuda", torch.bfloat16, guard)
