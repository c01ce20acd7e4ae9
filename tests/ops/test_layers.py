"""The CPU kernels of the dense layers, against plain PyTorch."""

from copy import deepcopy

import pytest
import torch
from torch.nn import functional

from feast.nn import dense, gather_rows, max_rows, mean_rows, recomputable, swap_layers
from feast.nn.recomputation import checkpoint_activations
from feast.nn.swapping import rectified
from feast.ops.layers import gated, linear, row_by_row
from feast.ops.layers.lovasz import lovasz_slopes
from tests.ops.comparison import assert_agree, assert_ignores_thread_count

SHAPES = [(1, 16), (7, 3), (101, 24), (9000, 48)]


def check(operator, oracle, inputs):
    assert_agree(operator, oracle, inputs)
    if inputs[-1].shape[-1] % 16 == 0:  # other widths may go to PyTorch, which promises less
        assert_ignores_thread_count(operator, inputs)


@pytest.mark.parametrize("outputs", [19, 48])
@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_linear_agrees_with_pytorch(count, width, outputs):
    for bias in [], [torch.randn(outputs)], [torch.randn(count, outputs)]:
        check(linear, functional.linear, [torch.randn(count, width), torch.randn(outputs, width), *bias])


@pytest.mark.parametrize(("count", "width"), [*SHAPES, (1, 640), (77, 640)])
def test_the_layers_for_labelling_agree_with_pytorch(count, width):
    plain = torch.nn.Sequential(
        torch.nn.Linear(width, width), torch.nn.BatchNorm1d(width), torch.nn.RMSNorm(width, 1e-5)
    )
    for tensor in (*plain[1:].parameters(), plain[1].running_mean, plain[1].running_var):
        torch.nn.init.uniform_(tensor, 0.5, 2)
    rows, gate = torch.randn(2, count, width)
    with torch.no_grad():
        torch.testing.assert_close(swap_layers(deepcopy(plain.eval()))(rows), plain(rows))
        torch.testing.assert_close(gated(rows, gate), rows * functional.silu(gate))


def test_linear_follows_autocast():
    with torch.autocast("cpu", torch.bfloat16):
        assert linear(torch.ones(4, 16), torch.ones(16, 16)).dtype == torch.bfloat16


@pytest.mark.parametrize("count", [1, 5, 3000])
def test_lovasz_slopes_agree_with_pytorch_even_on_ties(count):
    errors = torch.rand(4, count).round(decimals=2)
    truth = torch.rand(4, count) < torch.tensor([[0], [0.002], [0.5], [1]])
    assert torch.equal(lovasz_slopes(errors, truth), lovasz_slopes(errors.double(), truth).float())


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
    yield mean_rows(rows, torch.arange(len(rows)) % 2, 2)
    yield max_rows(rows.abs(), torch.arange(len(rows)) % 2, 2)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_kernels_take_transposed_rows_and_pass_on_what_is_not_a_number(count):
    rows = torch.randn(16, count).T
    rows[:1, 3] = torch.nan
    for ours, theirs in zip(each_kernel(rows), each_kernel(rows.double()), strict=True):
        torch.testing.assert_close(ours, theirs.float(), equal_nan=True, atol=1e-4, rtol=1e-4)


def test_recomputing_a_layer_changes_neither_gradients_nor_statistics():
    plain, rows = recomputable(swap_layers(dense(24, 48))), torch.randn(50, 24)
    recomputed, results = deepcopy(plain), []
    checkpoint_activations(recomputed)
    for layer in plain, recomputed:
        layer(rows).square().sum().backward()
        results.append([*layer.buffers(), *(parameter.grad for parameter in layer.parameters())])
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_swapped_layers_keep_their_names_hooks_results_and_copies():
    plain, rows, seen = dense(24, 48), torch.randn(50, 24), []
    swapped = deepcopy(plain)
    swapped[0].register_forward_hook(lambda layer, inputs, output: seen.append(output))
    swapped = deepcopy(swap_layers(swapped))
    torch.testing.assert_close(swapped(rows), plain(rows))
    torch.testing.assert_close(swapped.state_dict(), plain.state_dict())
    torch.testing.assert_close(seen, [plain[0](rows)])
    assert seen[0].grad_fn.name() == "LinearBackward"  # the kernel's


def test_a_users_subclass_of_a_layer_is_not_swapped():
    class Own(torch.nn.Linear):
        pass

    assert type(swap_layers(Own(2, 2))) is Own


def test_a_lone_row_is_normalised_by_the_running_statistics_and_leaves_them():
    plain, row = torch.nn.BatchNorm1d(24), torch.randn(1, 24)
    plain(torch.randn(9, 24))
    swapped = swap_layers(deepcopy(plain))
    torch.testing.assert_close(swapped(row), plain.eval()(row))
    torch.testing.assert_close(swapped.state_dict(), plain.state_dict())


def test_many_rows_in_labelling_give_what_they_give_all_at_once():
    torch.manual_seed(0)
    rows, others, weight = torch.randn(70_001, 5), torch.randn(70_001, 3), torch.randn(3, 5)
    with torch.no_grad():
        found = row_by_row(lambda left, right: linear(left, weight, right).relu_(), rows, others)
    torch.testing.assert_close(found, (rows @ weight.T + others).relu())


@pytest.mark.parametrize("with_residual", [False, True])
@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_norm_residual_and_relu_in_one_pass_round_as_they_do_apart(count, width, with_residual):
    norm = torch.nn.BatchNorm1d(width).eval()
    for tensor in norm.weight, norm.bias, norm.running_mean, norm.running_var:
        tensor.data.uniform_(0.1, 2)
    rows, residual = torch.randn(count, width), torch.randn(count, width) * with_residual
    rows[0, 0] = torch.nan
    with torch.no_grad():
        plain, apart = ((one(rows) + residual).relu() for one in (deepcopy(norm), swap_layers(norm)))
        found = rectified(norm, rows, residual if with_residual else None)
    torch.testing.assert_close(found, apart, rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(found, plain, equal_nan=True)
