"""A GPU back end's comparison with the reference, on cases small enough to run before its first use."""

from collections.abc import Callable
from itertools import accumulate, product

import torch
from torch import Tensor
from torch.nn import functional

from feast.ops import library
from feast.ops.library import Backend

Operator = Callable[[Backend, list[Tensor]], Tensor]
Case = tuple[Operator, list[Tensor]]  # activations first, then parameters

# Of each tensor's norm. The first leaves room for TF32 products.
TOLERANCES = {torch.float32: 5e-3, torch.bfloat16: 5e-2}


def check_backend(backend: Backend, device: torch.device) -> None:
    """Raise unless the back end's outputs and gradients are the reference's."""
    cases = {
        # A width that 16 divides, as the models' are, so that the very kernels they use are checked.
        "bidirectional_scan with 16 states": scan_case([1, 0, 2101, 67, 67], 80, 16, 3, device),
        "bidirectional_scan with 8 states": scan_case([257, 3], 80, 8, 5, device),
        "submanifold_conv": _conv_case(device),
        "group_spread": _spread_case(device),
    }
    # A card before Ampere computes in float32, and must not be refused for kernels that it never runs.
    lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    for (name, case), dtype in product(cases.items(), [torch.float32] if lacks_bfloat16 else TOLERANCES):
        compare(name, case, backend, dtype, TOLERANCES[dtype])


def compare(name: str, case: Case, backend: Backend, dtype: torch.dtype, tolerance: float) -> None:
    """Compare the back end, under autocast unless `dtype` is float32, with the float32 reference."""
    operator, (rows, *parameters) = case
    rows = rows.to(dtype)
    actual = _output_and_gradients(operator, backend, [rows, *parameters])
    expected = _output_and_gradients(operator, "reference", [rows.float(), *parameters])
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        error, norm = float((got - wanted).norm()), float(wanted.norm())
        if not error <= tolerance * norm + 1e-6:
            what = f"gradient {index}" if index else "the output"
            raise ArithmeticError(f"{what} of {name} in {dtype} is off by {error:.2g} in {norm:.2g}")


def _output_and_gradients(operator: Operator, backend: Backend, inputs: list[Tensor]) -> list[Tensor]:
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    with torch.autocast(inputs[0].device.type, torch.bfloat16, enabled=inputs[0].dtype == torch.bfloat16):
        output = operator(backend, inputs)
    d_output = torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(output)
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


def _conv_case(device: torch.device) -> Case:
    generator = torch.Generator().manual_seed(0)
    occupied = torch.rand(11, 11, 11, generator=generator) < 0.3
    rows = torch.where(occupied, occupied.flatten().cumsum(0).view_as(occupied) - 1, -1)
    around = functional.pad(rows, (1,) * 6, value=-1).unfold(0, 3, 1).unfold(1, 3, 1).unfold(2, 3, 1)
    table = around[occupied].flatten(1).to(device, torch.int32)
    shapes = (len(table), 32), (27, 32, 48)

    def convolve(backend: Backend, inputs: list[Tensor]) -> Tensor:
        return library.submanifold_conv(*inputs, table, backend=backend)

    return convolve, [torch.randn(shape, generator=generator).to(device) for shape in shapes]


def _spread_case(device: torch.device) -> Case:
    generator = torch.Generator().manual_seed(0)
    groups = torch.randint(301, (131, 12), generator=generator).to(device)

    def spread(backend: Backend, inputs: list[Tensor]) -> Tensor:
        return library.group_spread(inputs[0], groups, inputs[1], backend=backend)

    return spread, [torch.randn(rows, 35, generator=generator).to(device) for rows in (301, 131)]
