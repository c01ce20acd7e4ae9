"""Weights as safetensors files that describe themselves. Nothing here is a pickle."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from feast.config.exported import KEPT, NOTES
from feast.config.runs import Trust, code_of, trusting
from feast.models.base import Blueprint
from preprocess.errors import InputError
from preprocess.files import whole_file

FORMAT_VERSION = 2
OPTIMISER = "optimiser/"  # a checkpoint names the optimiser's state optimiser/<parameter>/<kind>


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    blueprint: Blueprint
    tensors: dict[str, Tensor]
    notes: dict[str, Any]

    @property
    def run(self) -> Path:
        return _run_of(self.path, self.notes)

    @property
    def weights(self) -> dict[str, Tensor]:
        others = OPTIMISER, KEPT
        return {name: value for name, value in self.tensors.items() if not name.startswith(others)}

    def load_into(self, network: nn.Module) -> None:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError as error:
            raise InputError(
                f"{self.path} was saved by another network. Restore that one's settings and code. {error}"
            ) from None


def load_model(path: str | os.PathLike[str], *, trust_code: Trust = False) -> nn.Module:
    """The network in a model.safetensors, a checkpoint or an exported run, on the CPU, ready to evaluate."""
    file = read_weights(Path(path), trust_code)
    with code_of(file.run, trust_code).in_force():
        network = file.blueprint.network()
        file.load_into(network)
        return network.eval()


def write_weights(path: Path, blueprint: Blueprint, tensors: dict[str, Tensor], **notes: Any) -> None:
    notes = {"format_version": FORMAT_VERSION, "blueprint": blueprint.model_dump(mode="json"), **notes}
    # Cloned, since safetensors refuses tensors that share memory, as tied weights do.
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    with whole_file(path) as draft:
        # One metadata key, since safetensors writes several in an order that varies.
        draft.write_bytes(save(tensors, {NOTES: json.dumps(notes)}))


def read_weights(path: Path, trust_code: Trust) -> WeightsFile:
    try:
        with safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()[NOTES])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is missing, damaged or not from feast-mamba ({error}). "
            "Restore it, or train afresh with `snakemake --forcerun train`."
        ) from None
    if (version := notes["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, from a later release. Upgrade feast-mamba.")
    with trusting(_run_of(path, notes), trust_code):
        blueprint = Blueprint.model_validate(notes["blueprint"] | {"image_weights": None})

    def migrated(name: str) -> str:
        if not name.startswith(OPTIMISER):
            return blueprint.model.migrated_name(name, version)
        _, parameter, kind = name.split("/")
        return f"{OPTIMISER}{migrated(parameter)}/{kind}"

    return WeightsFile(path, blueprint, {migrated(name): value for name, value in tensors.items()}, notes)


def _run_of(weights: Path, notes: dict[str, Any]) -> Path:
    if "run" in notes:
        return weights
    return weights.parent.parent if weights.parent.name == "checkpoints" else weights.parent
