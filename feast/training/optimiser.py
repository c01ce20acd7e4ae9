"""The optimiser, and its rate: a linear warm-up and a cosine decay, as a function of the step alone."""

import math

import torch
from torch import nn

from feast.config.training import TrainSettings
from feast.training.muon import Muon

IMAGE_BACKBONE = "camera_encoder.backbone"
_FIRST_SHARE = 0.1
_NARROWEST_HIDDEN = 16


def make_optimiser(model: nn.Module, settings: TrainSettings) -> torch.optim.AdamW:
    groups: dict[tuple[float, float, bool], list[tuple[str, nn.Parameter]]] = {}
    for name, parameter in model.named_parameters():
        pretrained = name.startswith(IMAGE_BACKBONE)
        decays = parameter.ndim > 1 and not name.endswith("A_log")
        kind = (
            settings.image_lr_scale if pretrained else 1.0,
            settings.weight_decay if decays else 0.0,
            settings.optimiser == "muon" and decays and _is_hidden_matrix(name, parameter),
        )
        groups.setdefault(kind, []).append((name, parameter))
    return (Muon if settings.optimiser == "muon" else torch.optim.AdamW)(
        [
            {"params": members, "lr_scale": scale, "weight_decay": decay, "orthogonal": orthogonal}
            for (scale, decay, orthogonal), members in groups.items()
        ],
        fused=True,
    )


def _is_hidden_matrix(name: str, parameter: nn.Parameter) -> bool:
    """Not the head, the image encoder, a 2D convolution, or a layer that reads only a few raw numbers."""
    outer = name.startswith(("classify.", "head.", IMAGE_BACKBONE))
    return not outer and parameter.ndim < 4 and min(parameter.shape[-2:]) >= _NARROWEST_HIDDEN


def learning_rate(settings: TrainSettings, step: int, steps: int) -> float:
    """For the step that follows `step` finished ones."""
    warmup = settings.warmup * steps
    if step < warmup:
        return settings.lr * (_FIRST_SHARE + (1 - _FIRST_SHARE) * step / warmup)
    cosine = (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    return settings.lr * (settings.final_lr_share + (1 - settings.final_lr_share) * cosine)
