"""A checkpoint: the weights, the optimiser's state and the position in training."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from feast.models.base import Blueprint
from feast.models.weights import OPTIMISER, WeightsFile, load_model, write_weights

__all__ = ["Progress", "discard_checkpoints", "load_model", "restore_checkpoint", "save_checkpoint"]


@dataclass
class Progress:
    step: int = 0  # finished optimiser steps
    seconds: float = 0.0
    epoch_sums: dict[str, float] = field(default_factory=dict)  # of each loss term, over the current epoch
    epochs: list[dict[str, Any]] = field(default_factory=list)
    best_epoch: int | None = None
    drawn: int = 0  # samples that the leading rank took
    rebuilt: int = 0  # those of them that could not use cached indices


def discard_checkpoints(run_folder: Path) -> None:
    for name in ("checkpoints", "tensorboard"):
        if (run_folder / name).exists():
            shutil.rmtree(run_folder / name)
    # What was made from the old weights only on request, and so would not be made again
    for path in (run_folder / "metrics-tta.json", *run_folder.glob("submission-*.zip")):
        path.unlink(missing_ok=True)


def save_checkpoint(
    path: Path,
    blueprint: Blueprint,
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    progress: Progress,
    recipe: str,
) -> None:
    moments = {
        f"{OPTIMISER}{name}/{kind}": value
        for name, parameter in model.named_parameters()
        for kind, value in optimiser.state.get(parameter, {}).items()
    }
    write_weights(path, blueprint, model.state_dict() | moments, progress=asdict(progress), recipe=recipe)


def restore_checkpoint(file: WeightsFile, model: nn.Module, optimiser: torch.optim.Optimizer) -> Progress:
    file.load_into(model)
    parameters = dict(model.named_parameters())
    for key, value in file.tensors.items():
        if key.startswith(OPTIMISER):
            _, name, kind = key.split("/")
            optimiser.state[parameters[name]][kind] = value.to(parameters[name].device, copy=True)
    return Progress(**file.notes["progress"])
