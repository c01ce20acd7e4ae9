"""AdamW with a linear warm-up and a cosine decay. The rate is a function of the step, so it has no state."""

import math

import torch
from torch import nn

from feast.config.training import TrainSettings

_FIRST_SHARE = 0.1


def make_optimiser(model: nn.Module, settings: TrainSettings) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[tuple[str, nn.Parameter]]] = {}
    for name, parameter in model.named_parameters():
        scale = settings.image_lr_scale if name.startswith("camera_encoder.backbone.") else 1.0
        decays = parameter.ndim > 1 and not name.endswith("A_log")
        groups.setdefault((scale, settings.weight_decay if decays else 0.0), []).append((name, parameter))
    return torch.optim.AdamW(
        [
            {"params": members, "lr_scale": scale, "weight_decay": decay}
            for (scale, decay), members in groups.items()
        ],
        fused=True,
    )


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """For the step that follows `step` finished ones."""
    warmup = settings.warmup * steps
    if step < warmup:
        return settings.lr * (_FIRST_SHARE + (1 - _FIRST_SHARE) * step / warmup)
    cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return settings.lr * (settings.final_lr_share + (1 - settings.final_lr_share) * cosine)
