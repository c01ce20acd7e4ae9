"""Checks of the operators' arguments. The CPU kernels check nothing, so these guard memory."""

import torch
from torch import Tensor

from feast.ops.backend import Backend, Requested, choose_backend, requested_backend


def backend_for(requested: Requested | None, rows: Tensor) -> Backend:
    """Every operator starts with this: it would take any name that it does not know for the reference."""
    return choose_backend(requested or requested_backend(), rows.device)


def check_shapes(backend: Backend, **arguments: tuple[Tensor, str]) -> dict[str, int]:
    """Match each tensor with its axes, such as "L E" or "E 4", and return the size of each named axis."""
    sizes: dict[str, int] = {}
    for name, (tensor, pattern) in arguments.items():
        choose_backend(backend, tensor.device)
        axes = pattern.split()
        for axis, size in zip(axes, tensor.shape, strict=False):
            sizes.setdefault(axis, int(axis) if axis.isdigit() else size)
        expected = [sizes.get(axis, axis) for axis in axes]
        if list(tensor.shape) != expected:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, not [{', '.join(axes)}] = {expected}")
    return sizes


def check_offsets(offsets: Tensor, length: int) -> None:
    if offsets.dtype != torch.int64 or offsets.device.type != "cpu" or offsets.ndim != 1 or not len(offsets):
        raise ValueError("offsets must be an int64 CPU tensor of shape [clouds + 1]")
    if offsets[0] != 0 or offsets[-1] != length or (offsets.diff() < 0).any():
        raise ValueError(f"offsets must rise from 0 to the packed length, {length}, but are {offsets}")


def check_indices(name: str, indices: Tensor, dtype: torch.dtype, allowed: range) -> None:
    """Values are read only on the CPU: on a GPU that would make the host wait."""
    if indices.dtype != dtype:
        raise ValueError(f"{name} must be {dtype}, not {indices.dtype}")
    if indices.device.type == "cpu" and indices.numel():
        lowest, highest = map(int, torch.aminmax(indices))
        if lowest not in allowed or highest not in allowed:
            raise ValueError(f"{name} holds {lowest} to {highest}, outside {allowed}")
