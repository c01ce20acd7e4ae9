"""Made-up inputs for each operator, to check and to time the back ends on. They draw no global randomness."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from feast.ops import library
from feast.ops.library import Backend
from feast.ops.neighbours import NeighbourTable
from preprocess.arrays import Array
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.voxels import voxelize

Operator = Callable[[Backend, list[Tensor]], Tensor]
Case = tuple[Operator, list[Tensor]]  # activations first, then parameters


def output_and_gradients(operator: Operator, backend: Backend, inputs: list[Tensor]) -> list[Tensor]:
    """Under autocast if the activations are bfloat16."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    with torch.autocast(inputs[0].device.type, torch.bfloat16, enabled=inputs[0].dtype == torch.bfloat16):
        output = operator(backend, inputs)
    d_output = torch.arange(output.numel(), device=output.device).view_as(output).sin().to(output.dtype)
    return [output.detach(), *torch.autograd.grad(output, inputs, d_output)]


def scan_case(lengths: list[int], width: int, states: int, rank: int, device: torch.device) -> Case:
    """Clouds that visit a row about three times, with decays slow enough to carry state across chunks."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    rows = sum(lengths) // 3 + 2
    sequence = torch.randint(rows, (sum(lengths),), generator=generator).to(device)
    offsets = torch.tensor([0, *accumulate(lengths)])
    inputs = [normal(rows, width)]
    for _ in range(2):
        inputs += [normal(width, 4) / 2, normal(width), normal(rank + 2 * states, width) / width**0.5]
        inputs += [normal(width, rank) / rank**0.5, normal(width) - 3]
        inputs += [-(2 * normal(width, states) - 1).exp(), normal(width)]

    def scan(backend: Backend, inputs: list[Tensor]) -> Tensor:
        both = map(torch.stack, zip(inputs[1:8], inputs[8:], strict=True))
        return library.bidirectional_scan(inputs[0], sequence, offsets, *both, backend=backend)

    return scan, [tensor.to(device) for tensor in inputs]


def bare_scan_case(lengths: list[int], width: int, states: int, device: torch.device) -> Case:
    rows, offsets = sum(lengths), torch.tensor([0, *accumulate(lengths)])
    shapes = (rows, width), (rows, width), (width, states), (rows, states), (rows, states), (width,), (width,)
    inputs = _normal(shapes, device)
    inputs[2] = -inputs[2].exp()

    def scan(backend: Backend, inputs: list[Tensor]) -> Tensor:
        rows = [one.to(inputs[0].dtype) if place in (1, 3, 4) else one for place, one in enumerate(inputs)]
        return library.selective_scan(*rows, offsets, backend=backend)

    return scan, inputs


def scattered_voxels() -> Array:
    """A third of a small cube, so that each of the 27 taps is both present and absent."""
    return np.argwhere(np.random.default_rng(0).random((11, 11, 11)) < 0.3)


def surface_voxels(count: int) -> Array:
    """About so many, on rolling ground. Like a scan's, they have about a third of their neighbours."""
    x, y = np.indices([round(count**0.5)] * 2).reshape(2, -1)
    return np.column_stack([x, y, np.round(4 * np.sin(x / 5) * np.cos(y / 7))])


def conv_case(cells: Array, in_width: int, out_width: int, device: torch.device) -> Case:
    (table,) = adjacency_tables(voxelize(cells.astype(np.float32), 1, 1))
    neighbours = NeighbourTable(torch.from_numpy(table).to(device))

    def convolve(backend: Backend, inputs: list[Tensor]) -> Tensor:
        return library.submanifold_conv(*inputs, neighbours.table, backend=backend)

    return convolve, _normal([(len(table), in_width), (27, in_width, out_width)], device)


def spread_case(device: torch.device) -> Case:
    groups = _groups(device)

    def spread(backend: Backend, inputs: list[Tensor]) -> Tensor:
        return library.group_spread(inputs[0], groups, inputs[1], backend=backend)

    return spread, _normal([(301, 35), (131, 35)], device)


def max_case(device: torch.device) -> Case:
    groups = _groups(device)

    def greatest(backend: Backend, inputs: list[Tensor]) -> Tensor:
        return library.group_max(inputs[0], groups, backend=backend)

    return greatest, _normal([(301, 35)], device)


def _groups(device: torch.device) -> Tensor:
    return torch.randint(301, (131, 12), generator=torch.Generator().manual_seed(0)).to(device)


def _normal(shapes: Sequence[tuple[int, ...]], device: torch.device) -> list[Tensor]:
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device) for shape in shapes]
