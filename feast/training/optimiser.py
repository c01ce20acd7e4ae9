"""The optimiser, and its rate: a linear warm-up and a decay, as a function of the step alone."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from feast.config.training import TrainSettings
from feast.models.base import ParameterGroup
from feast.training.muon import Muon

_NARROWEST_HIDDEN = 16


def make_optimiser(
    network: nn.Module, group_of: Callable[[str], ParameterGroup], settings: TrainSettings
) -> torch.optim.Optimizer:
    scales = {"image_encoder": settings.image_lr_scale, "blocks": settings.block_lr_scale}
    groups: dict[tuple[float, float, bool], list[tuple[str, nn.Parameter]]] = {}
    for name, parameter in network.named_parameters():
        decays = parameter.ndim > 1 and not name.endswith("A_log")
        kind = (
            scales.get(group_of(name), 1.0),
            settings.weight_decay if decays else 0.0,
            settings.optimiser == "muon" and decays and _is_hidden_matrix(group_of(name), parameter),
        )
        groups.setdefault(kind, []).append((name, parameter))
    makers: dict[str, Callable[..., torch.optim.Optimizer]] = {"muon": Muon, "sgd": _nesterov}
    return makers.get(settings.optimiser, torch.optim.AdamW)(
        [
            {"params": members, "lr_scale": scale, "weight_decay": decay, "orthogonal": orthogonal}
            for (scale, decay, orthogonal), members in groups.items()
        ],
        fused=True,
    )


def _nesterov(groups: list[dict[str, Any]], fused: bool) -> torch.optim.SGD:
    optimiser = torch.optim.SGD(groups, momentum=0.9, nesterov=True, fused=fused)
    # The fused step makes these only in its first call, and then fails on a layer whose gradient comes later.
    for group in optimiser.param_groups:
        for parameter in group["params"]:
            optimiser.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimiser


def _is_hidden_matrix(group: ParameterGroup, parameter: nn.Parameter) -> bool:
    """Not the head, the image encoder, a 2D convolution, or a layer that reads only a few raw numbers."""
    is_wide = parameter.ndim < 4 and min(parameter.shape[-2:]) >= _NARROWEST_HIDDEN
    return is_wide and group in ("body", "blocks")


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """For the step that follows `step` finished ones."""
    warmup, first, final = settings.warmup * steps, settings.first_lr_share, settings.final_lr_share
    if step < warmup:
        return settings.lr * (first + (1 - first) * step / warmup)
    if drops := settings.lr_drops:
        return settings.lr * final ** (sum(step / steps >= drop for drop in drops) / len(drops))
    end = settings.cosine_until * steps
    cosine = (1 + math.cos(math.pi * (step - warmup) / (end - warmup))) / 2 if step < end else 0
    return settings.lr * (final + (1 - final) * cosine)
