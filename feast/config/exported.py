"""What a file from `feast-mamba export` holds of its run, besides the weights. Nothing here loads torch."""

import json
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator
from safetensors import SafetensorError, safe_open

from preprocess.errors import InputError
from preprocess.files import write_files

NOTES = "feast_mamba"  # the one metadata key of a weights file
KEPT = "kept/"  # tensors of bytes with this prefix are the files of a run's image encoder


class ExportedRun(BaseModel):
    format_version: Literal[1] = 1
    config: dict[str, Any]
    training: dict[str, Any]  # the part of training.json that holds the fingerprint
    code: dict[str, str]  # the user's modules, by relative path

    @field_validator("code")
    @classmethod
    def _stays_in_its_folder(cls, code: dict[str, str]) -> dict[str, str]:
        for path in map(PurePosixPath, code):
            if path.is_absolute() or ".." in path.parts or path.suffix != ".py":
                raise ValueError(f"{path} is no module's path")
        return code


def read_exported(path: Path) -> ExportedRun:
    if path.suffix.lower() == ".onnx":
        raise InputError(f"{path} is for onnxruntime. Name its run, or export that as .safetensors.")
    try:
        with safe_open(path, "numpy") as file:
            run = json.loads(file.metadata()[NOTES]).get("run")
    except (OSError, SafetensorError, AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not a run, or is damaged. Name a folder such as results/latest, "
            "or a .safetensors file from `feast-mamba export`."
        ) from None
    if run is None:
        raise InputError(
            f"{path} holds weights alone. Name its run's folder, or a file from `feast-mamba export`."
        )
    try:
        return ExportedRun.model_validate(run)
    except ValidationError as error:
        raise InputError(
            f"{path} is from a later release, or was edited ({error.errors()[0]['msg']}). "
            "Upgrade feast-mamba, or export the run again."
        ) from None


def encoder_folder(path: Path) -> Path:
    """The file's image encoder, as a folder that lasts as long as the process."""
    return Path(_unpacked(path.resolve(), path.stat().st_mtime_ns).name)


@cache
def _unpacked(path: Path, _version: int) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix="feast-mamba-encoder-")
    with safe_open(path, "numpy") as file:
        names = [name for name in file.keys() if name.startswith(KEPT)]  # noqa: SIM118
        write_files(Path(folder.name), {Path(name).name: file.get_tensor(name).tobytes() for name in names})
    return folder
