from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from feast.ops.sparse_conv import NeighbourTable, submanifold_conv
from tests.ops.comparison import BACKENDS, assert_agree, assert_ignores_thread_count, output_and_gradients
from tests.ops.dense_oracle import dense_convolution, neighbour_table


def random_cells(count, side):
    return torch.stack(torch.unravel_index(torch.randperm(side**3)[:count], (side,) * 3), dim=1)


def convolution(cells, backend="numba"):
    return partial(submanifold_conv, neighbours=NeighbourTable(neighbour_table(cells)), backend=backend)


def conv_inputs(count, inputs, outputs):
    return [torch.randn(count, inputs), torch.randn(27, inputs, outputs)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("count", "side", "inputs", "outputs"),
    [(1, 3, 1, 1), (513, 12, 5, 8), (216, 6, 48, 33), (1500, 20, 130, 96), (9000, 35, 32, 16)],
)
def test_matches_a_dense_convolution(backend, count, side, inputs, outputs):
    cells = random_cells(count, side)
    oracle = partial(dense_convolution, cells)
    assert_agree(convolution(cells, backend), oracle, conv_inputs(count, inputs, outputs), torch.float32)


@given(st.integers(1, 1100), st.integers(1, 50), st.integers(1, 50))
def test_any_shape_matches_the_reference(count, inputs, outputs):
    torch.manual_seed(0)
    cells = random_cells(count, 12)
    assert_agree(convolution(cells), convolution(cells, "reference"), conv_inputs(count, inputs, outputs))


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_rows(backend):
    neighbours = NeighbourTable(torch.empty(0, 27, dtype=torch.int32))
    operator = partial(submanifold_conv, neighbours=neighbours, backend=backend)
    out, _, d_weight = output_and_gradients(operator, conv_inputs(0, 3, 5))
    assert out.shape == (0, 5)
    assert not d_weight.any()


def test_output_can_be_changed_in_place():
    features, weight = conv_inputs(20, 3, 5)
    convolution(random_cells(20, 4))(features, weight.requires_grad_()).relu_().sum().backward()
    assert weight.grad.any()


def test_thread_count_changes_no_bit():
    assert_ignores_thread_count(convolution(random_cells(9000, 35)), conv_inputs(9000, 32, 48))


@pytest.mark.parametrize(
    "table",
    [
        torch.full((2, 27), 2).int(),
        torch.full((2, 27), -2).int(),
        torch.zeros(2, 26).int(),
        torch.zeros(2, 27).long(),
    ],
)
def test_rejects_a_bad_table(table):
    with pytest.raises(ValueError, match="table"):
        NeighbourTable(table)


@pytest.mark.parametrize(
    ("features", "weight"), [((9, 3), (27, 3, 5)), ((10, 4), (27, 3, 5)), ((10, 3), (9, 3, 5))]
)
def test_rejects_a_wrong_shape(features, weight):
    with pytest.raises(ValueError, match="has shape"):
        convolution(random_cells(10, 4))(torch.zeros(features), torch.zeros(weight))
