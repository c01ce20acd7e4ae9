"""Checks of the operators' arguments. The CPU kernels check nothing, so these guard memory."""

import torch
from torch import Tensor


def check_shapes(arguments: dict[str, Tensor], axes: dict[str, str]) -> dict[str, int]:
    """Match each tensor with its axes, such as "L E" or "E 4", and return the size of each named axis."""
    sizes: dict[str, int] = {}
    device = next(iter(arguments.values())).device
    for name, tensor in arguments.items():
        if name == "offsets":  # they stay on the CPU, for planning
            if tensor.dtype != torch.int64 or not tensor.is_cpu or tensor.ndim != 1 or not len(tensor):
                raise ValueError("offsets must be an int64 CPU tensor of shape [clouds + 1]")
            sizes["clouds"] = tensor.shape[0] - 1
            continue
        if tensor.device != device:
            raise ValueError(f"{name} is on {tensor.device}, and the first argument on {device}")
        names = axes[name].split()
        for axis, size in zip(names, tensor.shape, strict=False):
            sizes.setdefault(axis, int(axis) if axis.isdigit() else size)
        expected = [sizes.get(axis, axis) for axis in names]
        if list(tensor.shape) != expected:
            raise ValueError(f"{name} has shape {list(tensor.shape)}, not [{', '.join(names)}] = {expected}")
    if "R+2S" in sizes and sizes["R+2S"] != sizes["R"] + 2 * sizes["S"]:
        raise ValueError(f"x_proj has {sizes['R+2S']} rows, not R + 2S = {sizes['R'] + 2 * sizes['S']}")
    if sizes.get("k") == 0:
        raise ValueError("groups must have at least one column")
    return sizes


def check_values(arguments: dict[str, Tensor], sizes: dict[str, int]) -> None:
    """Of the arguments that are indices. A table of neighbours is checked once, by `NeighbourTable`."""
    for name in arguments.keys() & {"sequence", "groups"}:
        check_indices(name, arguments[name], torch.int64, range(sizes["N"]))
    offsets = arguments.get("offsets")
    if offsets is not None and (offsets[0] != 0 or offsets[-1] != sizes["L"] or (offsets.diff() < 0).any()):
        raise ValueError(f"offsets must rise from 0 to the packed length, {sizes['L']}, but are {offsets}")


def check_indices(name: str, indices: Tensor, dtype: torch.dtype, allowed: range) -> None:
    """Values are read only on the CPU: on a GPU that would make the host wait."""
    if indices.dtype != dtype:
        raise ValueError(f"{name} must be {dtype}, not {indices.dtype}")
    if indices.device.type == "cpu" and indices.numel():
        lowest, highest = map(int, torch.aminmax(indices))
        if lowest not in allowed or highest not in allowed:
            raise ValueError(f"{name} holds {lowest} to {highest}, outside {allowed}")
