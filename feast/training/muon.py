"""Muon (Jordan et al., 2024): a hidden matrix moves along its momentum, orthogonalised."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_ITERATIONS = 5
_QUINTIC = (3.4445, -4.775, 2.0315)  # takes each singular value to about 1, and the small ones quickly
_UPDATE_RMS = 0.3  # times the learning rate; about AdamW's, so that one rate serves both


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon's step, and the others AdamW's."""

    found_inf: Tensor

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if group["orthogonal"] and parameter.grad is not None:
                    alike[parameter.shape].append(parameter)
            for parameters in alike.values():
                self._move(parameters, group["lr"], group["weight_decay"])
        super().step()

    def _move(self, parameters: list[Tensor], rate: float, decay: float) -> None:
        """A step that is not finite changes nothing, and the device is not asked whether it is."""
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        momenta, sound = [self.state[one]["momentum"] for one in parameters], 1 - self.found_inf
        gradients = torch.stack([one.grad for one in parameters if one.grad is not None]).nan_to_num_()
        moved = torch.stack(momenta).lerp_(gradients, sound * (1 - _MOMENTUM))
        torch._foreach_copy_(momenta, moved.unbind())
        ahead = (gradients * sound).lerp_(moved, _MOMENTUM).flatten(1, -2)  # a convolution's taps are rows
        direction = orthogonalised(ahead).reshape(moved.shape) * (_UPDATE_RMS * max(ahead.shape[1:]) ** 0.5)
        change = direction.add_(torch.stack(parameters), alpha=decay) * (rate * sound)
        torch._foreach_sub_(parameters, change.unbind())
        for parameter in parameters:
            parameter.grad = None  # so AdamW passes over it


def orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz on [count, rows, columns]. The iterations work on the small Gram matrices alone."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-12)
    gram, identity = matrices @ matrices.mT, torch.eye(matrices.shape[1], device=matrices.device)
    (first, third, fifth), product = _QUINTIC, identity
    for _ in range(_ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth).add_(identity, alpha=first)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrices
