"""The operators as PyTorch's tools see them."""

import io
from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from feast.data.batch import Level
from feast.nn import MambaBlock, SparseConv, swap_layers
from feast.ops import NeighbourTable, submanifold_conv
from tests.ops.comparison import BACKENDS, output_and_gradients, using
from tests.ops.mambapy_oracle import direction_weights, offsets_of, scan_inputs
from tests.ops.test_sparse_conv_gpu import interprets_loops


def row_table(count):
    """Voxels in a line along z."""
    table = torch.full((count, 27), -1, dtype=torch.int32)
    table[1:, 12], table[:, 13], table[:-1, 14] = (
        torch.arange(count - 1),
        torch.arange(count),
        torch.arange(1, count),
    )
    return table


def arguments_of(name, width):
    rows, groups = torch.randn(9, width), torch.randint(9, (5, 3))
    both = map(torch.stack, zip(*(direction_weights(width, 3, 2) for _ in range(2)), strict=True))
    arguments = {
        "selective_scan": [*scan_inputs(9, width, 3), offsets_of([7, 2])],
        "bidirectional_scan": [rows, torch.randint(9, (12,)), offsets_of([8, 4]), *both],
        "submanifold_conv": [rows, torch.randn(27, width, width), row_table(9)],
        "group_spread": [rows, groups, torch.randn(5, width)],
        "group_max": [rows, groups],
    }[name]
    return [tensor.requires_grad_(tensor.is_floating_point()) for tensor in arguments]


ON_BOTH = ["selective_scan", "bidirectional_scan", "submanifold_conv", "group_spread"]


@pytest.mark.parametrize("width", [5, 16])
@pytest.mark.parametrize("name", [*ON_BOTH, "group_max"])
def test_opcheck(name, width):
    torch.library.opcheck(getattr(torch.ops.feast, name), (*arguments_of(name, width), "numba"))


@pytest.mark.triton
@interprets_loops
@pytest.mark.parametrize("name", ON_BOTH)
def test_opcheck_on_triton(name):
    torch.library.opcheck(getattr(torch.ops.feast, name), (*arguments_of(name, 5), "triton"))


@pytest.mark.parametrize(
    ("name", "place", "fault"),
    [
        ("bidirectional_scan", 1, "sequence"),
        ("selective_scan", 7, "offsets"),
        ("submanifold_conv", 2, "table"),
    ],
)
def test_a_registered_operator_checks_its_own_indices(name, place, fault):
    arguments = arguments_of(name, 5)
    arguments[place] = arguments[place] + 100
    with pytest.raises(ValueError, match=fault):
        getattr(torch.ops.feast, name)(*arguments, "numba")


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.block = SparseConv(3, 16), MambaBlock(16, ("z", "feature"), state=4)
        self.head = nn.Linear(16, 2)

    def forward(self, rows, level):
        return self.head(self.block(self.conv(rows, level), level))


def cloud(count):
    order = torch.cat([torch.randperm(10), 10 + torch.randperm(count - 10)])
    level = Level(
        (10, count - 10),
        torch.arange(count),
        torch.zeros(count, 3),
        torch.zeros(count, 3, dtype=torch.int32),
        row_table(count),
        {"z": order},
    )
    return torch.randn(count, 3), level


def logits_and_gradients(network, rows, level):
    logits = network(rows, replace(level))
    return logits, torch.autograd.grad(logits.square().sum(), list(network.parameters()))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_network_compiles_as_one_graph(backend):
    torch.compiler.reset()
    plain = Small()
    compiled = torch.compile(swap_layers(deepcopy(plain)), fullgraph=True, backend="aot_eager")
    for count in (30, 41, 57) if backend == "numba" else (30,):
        inputs = cloud(count)
        with using("reference"):
            expected = logits_and_gradients(plain, *inputs)
        with using(backend):
            torch.testing.assert_close(
                logits_and_gradients(compiled, *inputs), expected, atol=1e-3, rtol=1e-3
            )


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_network_is_saved_and_takes_another_cloud(strict):
    network, file = swap_layers(Small()).eval(), io.BytesIO()
    program = torch.export.export(network, cloud(30), strict=strict)
    called = {node.target for node in program.graph.nodes}
    assert called > {torch.ops.feast.submanifold_conv.default, torch.ops.feast.bidirectional_scan.default}
    torch.export.save(program, file)
    other = cloud(30)
    with using("reference"):
        expected = network(*other)
    torch.testing.assert_close(torch.export.load(file).module()(*other), expected, atol=1e-4, rtol=1e-4)


def test_a_plain_table_may_change_between_calls():
    table, rows, weight = row_table(6), torch.randn(6, 3), torch.randn(27, 3, 4, requires_grad=True)
    earlier = submanifold_conv(rows, weight, table)
    table.numpy()[:, [12, 14]] = -1
    torch.testing.assert_close(submanifold_conv(rows, weight, table), rows @ weight[13])
    assert not torch.allclose(earlier, rows @ weight[13])


@pytest.mark.parametrize("checkpointed", [False, True])
def test_the_convolutions_of_a_level_list_its_pairs_once(monkeypatch, checkpointed):
    from feast.ops.on_numba.sparse_conv import list_pairs

    calls = []
    monkeypatch.setattr(
        "feast.ops.on_numba.sparse_conv.list_pairs", lambda table: calls.append(1) or list_pairs(table)
    )

    def twice(rows, weight, neighbours):
        return submanifold_conv(submanifold_conv(rows, weight, neighbours), weight, neighbours)

    def network(*inputs):
        inputs = *inputs, NeighbourTable(row_table(6))  # which goes out of scope before backward
        return checkpoint(twice, *inputs, use_reentrant=False) if checkpointed else twice(*inputs)

    output_and_gradients(network, [torch.randn(6, 3), torch.randn(27, 3, 3)])
    assert len(calls) == 1
