"""The CPU kernels of the dense layers, against plain PyTorch."""

from copy import deepcopy

import pytest
import torch
from torch.func import functional_call
from torch.nn import functional

from feast.nn.layers import Execution, RowNorm, dense
from feast.ops.layers.gate import gated
from feast.ops.layers.linear import linear
from feast.ops.layers.lovasz import lovasz_slopes
from feast.ops.layers.rms_norm import rms_norm
from feast.ops.layers.rows import gather_rows, max_rows, mean_rows
from tests.ops.comparison import assert_agree, assert_ignores_thread_count

SHAPES = [(1, 16), (7, 3), (101, 24), (9000, 48)]


def check(operator, oracle, inputs):
    assert_agree(operator, oracle, inputs)
    if inputs[-1].shape[-1] % 16 == 0:  # other widths may go to PyTorch, which promises less
        assert_ignores_thread_count(operator, inputs)


@pytest.mark.parametrize("outputs", [19, 48])
@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_linear_agrees_with_pytorch(count, width, outputs):
    for added in [], [torch.randn(outputs)], [torch.randn(count, outputs)]:
        check(linear, functional.linear, [torch.randn(count, width), torch.randn(outputs, width), *added])


def test_linear_follows_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert linear(torch.ones(4, 16), torch.ones(16, 16)).dtype == torch.bfloat16


@pytest.mark.parametrize("shape", SHAPES)
def test_rms_norm_agrees_with_pytorch(shape):
    check(
        lambda rows, weight: rms_norm(rows, weight, 0.1),
        lambda rows, weight: functional.rms_norm(rows, shape[1:], weight, 0.1),
        [torch.randn(shape), torch.randn(shape[1])],
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_the_gate_agrees_with_pytorch(shape):
    check(
        gated, lambda rows, gate: rows * functional.silu(gate), [torch.randn(shape), 30 * torch.randn(shape)]
    )


@pytest.mark.parametrize("count", [1, 5, 3000])
def test_lovasz_slopes_agree_with_pytorch_even_on_ties(count):
    errors = torch.rand(4, count).round(decimals=2)
    truth = torch.rand(4, count) < torch.tensor([[0], [0.002], [0.5], [1]])
    assert torch.equal(lovasz_slopes(errors, truth), lovasz_slopes(errors.double(), truth).float())


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("relu", "residuals"), [(False, 0), (True, 0), (True, 1), (False, 1)])
@pytest.mark.parametrize("shape", SHAPES)
def test_batch_norm_agrees_with_pytorch(shape, relu, residuals, training):
    def normalise(weight, bias, *rows):  # in float64 it is PyTorch's
        norm = RowNorm(shape[1], relu=relu).to(weight.dtype).train(training)
        norm.running_mean += 0.5
        return functional_call(norm, {"weight": weight, "bias": bias}, rows)

    torch.manual_seed(0)
    rows = [2 * torch.randn(shape) + 1 for _ in range(1 + residuals)]
    check(normalise, normalise, [*torch.randn(2, shape[1]), *rows])


@pytest.mark.parametrize("momentum", [0.1, None])
def test_running_statistics_agree_with_pytorch_far_from_zero(momentum):
    ours, theirs = RowNorm(24), torch.nn.BatchNorm1d(24).double()
    ours.momentum = theirs.momentum = momentum
    for count in 2, 50, 9000:
        rows = torch.randn(count, 24) + 1000
        ours(rows), theirs(rows.double())
    torch.testing.assert_close(ours.state_dict(), theirs.float().state_dict(), rtol=1e-4, atol=0)


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_moving_rows_agrees_with_pytorch(count, width):
    index, groups = torch.randint(-1, count, (40, 3)), torch.randint(30, (count,))
    for move in (lambda rows: gather_rows(rows, index)), (lambda rows: mean_rows(rows, groups, 30)):
        check(move, move, [torch.randn(count, width)])  # in float64 it is PyTorch's


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_the_greatest_rows_agree_with_pytorch_also_where_they_tie(count, width):
    groups = torch.randint(30, (count,))

    def greatest(rows):
        return max_rows(rows, groups, 30)

    check(greatest, greatest, [torch.randint(5, (count, width)).float()])


def test_rows_that_do_not_exist_are_refused():
    with pytest.raises(ValueError, match="index"):
        gather_rows(torch.ones(2, 16), torch.tensor([2]))
    with pytest.raises(ValueError, match="groups"):
        mean_rows(torch.ones(1, 16), torch.tensor([2]), 2)


def each_kernel(rows):
    weight = torch.linspace(-1, 1, 16 * 16, dtype=rows.dtype).view(16, 16)
    yield linear(rows, weight)
    yield rms_norm(rows, weight[0], 0.1)
    yield gated(rows, torch.ones_like(rows))
    yield gated(torch.ones_like(rows), rows)
    yield RowNorm(16, relu=True).to(rows.dtype)(rows)
    yield mean_rows(rows, torch.arange(len(rows)) % 2, 2)
    yield max_rows(rows.abs(), torch.arange(len(rows)) % 2, 2)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_kernels_take_transposed_rows_and_pass_on_what_is_not_a_number(count):
    rows = torch.randn(16, count).T
    rows[:1, 3] = torch.nan
    for ours, theirs in zip(each_kernel(rows), each_kernel(rows.double()), strict=True):
        torch.testing.assert_close(ours, theirs.float(), equal_nan=True, atol=1e-4, rtol=1e-4)


def test_recomputing_a_layer_changes_neither_gradients_nor_statistics():
    plain, rows = dense(24, 48), torch.randn(50, 24)
    results = []
    for checkpointed, layer in enumerate([plain, deepcopy(plain)]):
        Execution("numba", bool(checkpointed)).run(layer, rows).square().sum().backward()
        results.append([*layer.buffers(), *(parameter.grad for parameter in layer.parameters())])
    torch.testing.assert_close(*results, rtol=0, atol=0)
