"""Weights and checkpoints, as safetensors files that describe themselves. Nothing here is a pickle."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from feast.models.blueprint import Blueprint
from feast.models.catalogue import Network, build_network
from preprocess.errors import InputError
from preprocess.files import whole_file

FORMAT_VERSION = 1
_OPTIMISER = "optimiser/"


@dataclass
class Progress:
    step: int = 0  # finished optimiser steps
    seconds: float = 0.0
    epoch_sums: dict[str, float] = field(default_factory=dict)  # of each loss term, over the current epoch
    epochs: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int | None = None
    drawn: int = 0  # samples that the leading rank took
    rebuilt: int = 0  # those of them that could not use cached indices


def checkpoint_path(run_folder: Path, which: str) -> Path:
    return run_folder / "checkpoints" / f"{which}.safetensors"


def discard_checkpoints(run_folder: Path) -> None:
    for name in ("checkpoints", "tensorboard"):
        if (run_folder / name).exists():
            shutil.rmtree(run_folder / name)
    # What was made from the old weights only on request, and so would not be made again
    for path in (run_folder / "metrics-tta.json", *run_folder.glob("submission-*.zip")):
        path.unlink(missing_ok=True)


def export_weights(checkpoint: Path, path: Path) -> None:
    tensors, notes = _read(checkpoint)
    _write(path, _weights(tensors), {"blueprint": notes["blueprint"]})


def save_checkpoint(
    path: Path, blueprint: Blueprint, model: Network, optimiser: torch.optim.Optimizer, progress: Progress
) -> None:
    moments = {
        f"{_OPTIMISER}{name}/{kind}": value
        for name, parameter in model.named_parameters()
        for kind, value in optimiser.state.get(parameter, {}).items()
    }
    notes = {"blueprint": blueprint.model_dump(mode="json"), "progress": asdict(progress)}
    _write(path, model.state_dict() | moments, notes)


def load_model(path: Path) -> Network:
    """The network in a run's model.safetensors or in a checkpoint, on the CPU, ready to evaluate."""
    blueprint, weights = read_weights(path)
    model = build_network(blueprint)
    model.load_state_dict(weights)
    return model.eval()


def read_weights(path: Path) -> tuple[Blueprint, dict[str, Tensor]]:
    tensors, notes = _read(path)
    return Blueprint.model_validate(notes["blueprint"]), _weights(tensors)


def restore_checkpoint(path: Path, model: Network, optimiser: torch.optim.Optimizer) -> Progress:
    tensors, notes = _read(path)
    model.load_state_dict(_weights(tensors))
    parameters = dict(model.named_parameters())
    for key, value in tensors.items():
        if key.startswith(_OPTIMISER):
            _, name, kind = key.split("/")
            optimiser.state[parameters[name]][kind] = value.to(parameters[name].device, copy=True)
    return Progress(**notes["progress"])


def _weights(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: value for name, value in tensors.items() if not name.startswith(_OPTIMISER)}


def _write(path: Path, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
    # One metadata key, since safetensors writes several in an order that varies.
    metadata = {"feast_mamba": json.dumps({"format_version": FORMAT_VERSION, **notes})}
    with whole_file(path) as draft:
        draft.write_bytes(
            save({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, metadata)
        )


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()["feast_mamba"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing, damaged or not from feast-mamba ({error}). "
            "Restore it, or train afresh with `snakemake --forcerun train`."
        ) from None
    if notes["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {notes['format_version']}, from a later release. Upgrade feast-mamba."
        )
    return tensors, notes
