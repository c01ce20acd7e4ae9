"""The operators as `torch.ops.feast.*`, and the step from an operator to a back end's code.

`on_numba` and `on_triton` have these functions for an operator. The tensors that they get are contiguous.
- `name(*arguments)` returns the output, and then a tensor of states if the operator keeps any;
- `name_states(sizes)` counts those states from the axes' sizes alone, or a traced graph would break there;
- `name_backward(d_output, [states,] *arguments)` returns the gradients of the arguments that are no indices.
  In place of a gradient it may return a function, which is called only if that gradient is needed.
The reference and the extensions are made of other operators, and bring their own gradients.
"""

from collections.abc import Callable
from itertools import compress
from typing import Any, Literal

import torch
from torch import Tensor

from feast.ops import reference
from feast.ops.checks import check_shapes, check_values

Backend = Literal["reference", "numba", "triton", "extensions"]

_INDICES = ("sequence", "offsets", "table", "groups")
_BACKWARD_SCHEMA = "(Tensor[] saved, Tensor[] tensors, bool[] needed, str backend) -> Tensor[]"


class Operator:
    """Registers `feast::name` and `feast::name_backward`. The output has the first argument's type."""

    def __init__(
        self, name: str, axes: dict[str, str], output: str, *, states: bool = False, triton: bool = True
    ) -> None:
        """`axes` are the arguments' and `output` the output's, in the notation of `check_shapes`."""
        self.name, self.axes, self.output = name, axes, output
        self.keeps_states, self.has_triton = states, triton
        arguments = ", ".join([*(f"Tensor {argument}" for argument in axes), "str backend"])
        schema = f"({arguments}) -> {'(Tensor, Tensor)' if states else 'Tensor'}"
        self.forward = _registered(name, schema, self._forward, self._fake_forward)
        self.backward = _registered(f"{name}_backward", _BACKWARD_SCHEMA, self._backward, self._fake_backward)
        torch.library.register_autograd(self.forward, self._differentiate, setup_context=self._save)
        torch.library.register_autograd(self.backward, _no_second_derivative)

    def __call__(self, *tensors: Tensor, backend: Backend) -> Tensor:
        if backend != "numba" and not all(tensor.numel() for tensor in tensors):
            backend = "reference"  # a GPU launches no kernel on nothing
        if backend == "numba" or (backend == "triton" and self.has_triton):
            result = self.forward(*tensors, backend)
            return result[0] if self.keeps_states else result
        self._check(tensors, values=not torch.compiler.is_compiling())
        return _composite(self.name, backend)(*tensors)

    def _check(self, tensors: Any, *, values: bool) -> dict[str, int]:
        arguments = dict(zip(self.axes, tensors, strict=True))
        sizes = check_shapes(arguments, self.axes)
        if values:
            check_values(arguments, sizes)
        return sizes

    def _kernels(self, backend: str) -> Any:
        if backend == "numba":
            from feast.ops import on_numba as kernels
        elif backend == "triton" and self.has_triton:
            from feast.ops import on_triton as kernels  # type: ignore[no-redef]
        else:
            raise ValueError(f"back end {backend!r} has no kernel for torch.ops.feast.{self.name}")
        return kernels

    def _run(self, function: str, backend: str, before: list[Tensor], tensors: Any) -> Any:
        kernel = getattr(self._kernels(backend), function)
        if backend == "numba":
            before = [tensor.float() for tensor in before]
            tensors = [
                t if name in _INDICES else t.float() for name, t in zip(self.axes, tensors, strict=True)
            ]
        with torch.autocast(tensors[0].device.type, enabled=False):
            return kernel(*(tensor.contiguous() for tensor in (*before, *tensors)))

    def _forward(self, *arguments: Any) -> Tensor | tuple[Tensor, Tensor]:
        *tensors, backend = arguments
        self._check(tensors, values=True)
        result = self._run(self.name, backend, [], tensors)
        if self.keeps_states:
            return _like(result[0], tensors[0]), result[1].flatten()
        return _like(result, tensors[0])

    def _fake_forward(self, *arguments: Any) -> Tensor | tuple[Tensor, Tensor]:
        sizes = self._check(arguments[:-1], values=False)
        out = arguments[0].new_empty([sizes[axis] for axis in self.output.split()])
        if self.keeps_states:
            count = getattr(self._kernels(arguments[-1]), f"{self.name}_states")(sizes)
            return out, out.new_empty(count, dtype=torch.float32)
        return out

    def _backward(
        self, saved: list[Tensor], tensors: list[Tensor], needed: list[bool], backend: str
    ) -> list[Tensor]:
        """The needed gradients. `saved` is the output's gradient, and any states."""
        places = [place for place, name in enumerate(self.axes) if name not in _INDICES]
        gradients = self._run(f"{self.name}_backward", backend, saved, tensors)
        return [
            _like(gradient() if callable(gradient) else gradient, tensors[place])
            for place, gradient in zip(places, gradients, strict=True)
            if needed[place]
        ]

    def _fake_backward(
        self, saved: Any, tensors: list[Tensor], needed: list[bool], backend: str
    ) -> list[Tensor]:
        return [tensor.new_empty(tensor.shape) for tensor in compress(tensors, needed)]

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        *tensors, ctx.backend = inputs
        states = output[1:] if self.keeps_states else ()
        ctx.mark_non_differentiable(*states)
        ctx.set_materialize_grads(False)  # or the states would get a gradient of zeros
        ctx.save_for_backward(*tensors, *states)

    def _differentiate(self, ctx: Any, d_output: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        if d_output is None:
            return (None,) * (len(self.axes) + 1)
        saved, count = list(ctx.saved_tensors), len(self.axes)
        needed = list(ctx.needs_input_grad[:count])
        gradients = iter(self.backward([d_output, *saved[count:]], saved[:count], needed, ctx.backend))
        return *(next(gradients) if is_needed else None for is_needed in needed), None


def _registered(name: str, schema: str, compute: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Not by `custom_op`, whose first call loads PyTorch's compiler and so delays the first label."""
    torch.library.define(f"feast::{name}", schema, tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"feast::{name}", "default", compute)
    torch.library.register_fake(f"feast::{name}", fake)
    return getattr(torch.ops.feast, name).default


def _no_second_derivative(*_: Any) -> None:
    raise RuntimeError("the kernels have no second derivatives. Choose the back end 'reference'.")


def _like(result: Tensor, argument: Tensor) -> Tensor:
    return result.to(argument.dtype).contiguous()


def _composite(name: str, backend: Backend) -> Any:
    """The extensions' function if they are chosen and have one, or else the reference's."""
    if (backend, name) == ("extensions", "bidirectional_scan"):
        from feast.ops import on_mamba_ssm

        return on_mamba_ssm.bidirectional_scan
    if (backend, name) == ("extensions", "submanifold_conv"):
        from feast.ops import on_spconv

        return on_spconv.submanifold_conv
    return getattr(reference, name)


_SCAN = {"u": "L E", "delta": "L E", "A": "E S", "B": "L S", "C": "L S", "D": "E", "delta_bias": "E"}
_WEIGHT_AXES = "2 E 4", "2 E", "2 R+2S E", "2 E R", "2 E", "2 E S", "2 E"  # two directions of ScanWeights
_DIRECTIONS = dict(zip(reference.ScanWeights._fields, _WEIGHT_AXES, strict=True))
_GROUPS = {"rows": "N C", "groups": "n k"}

selective_scan = Operator("selective_scan", _SCAN | {"offsets": "bounds"}, "L E", states=True)
bidirectional_scan = Operator(
    "bidirectional_scan", {"x": "N E", "sequence": "L", "offsets": "bounds"} | _DIRECTIONS, "N E", states=True
)
submanifold_conv = Operator(
    "submanifold_conv", {"features": "N Cin", "weight": "27 Cin Cout", "table": "N 27"}, "N Cout"
)
group_spread = Operator("group_spread", _GROUPS | {"centres": "n C"}, "n C")
group_max = Operator("group_max", _GROUPS, "n C", states=True, triton=False)
