"""A finished run as one file, to share or to deploy."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch

from feast.config.exported import KEPT, ExportedRun
from feast.config.fingerprint import FORMAT_VERSION, read_fingerprint
from feast.config.runs import code_of, finished_weights, kept_encoder, read_run_config, sources_of
from feast.config.schema import Config
from feast.models.base import Blueprint
from feast.models.weights import read_weights, write_weights
from preprocess.errors import InputError

# They name the folders, files and servers of whoever trained the run, and labelling reads none of them.
_PRIVATE: dict[str, Any] = dict.fromkeys(("name", "cache", "results", "tracking", "ops"), True) | {
    "dataset": {"root", "splits"},
    "image_features": {"encoder"},
    "train": {"init_from", "resume_from"},
}


def export(run: str | os.PathLike[str], out: str | os.PathLike[str], *, trust_code: bool = False) -> None:
    """The suffix of `out` chooses the format: .safetensors or .onnx."""
    run, out = Path(run), Path(out)
    if (suffix := out.suffix.lower()) not in (".safetensors", ".onnx"):
        raise InputError(f"{out} has no known format. End its name in .safetensors or .onnx.")
    weights = finished_weights(run)
    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another name.")
    if suffix == ".onnx":
        _export_onnx(run, out, trust_code)
        return
    config = read_run_config(run, trust_code)
    with code_of(run, trust_code).in_force():
        file = read_weights(weights, trust_code)
        fingerprint = read_fingerprint(run, config).model_dump(mode="json")
        exported = ExportedRun(
            config=_shared_values(config, file.blueprint),
            training={"format_version": FORMAT_VERSION, "fingerprint": fingerprint},
            code=sources_of(run) if config.own_code else {},
        )
        kept = kept_encoder(run).iterdir() if config.image_features.role == "input" else ()
        encoder = {KEPT + path.name: torch.from_numpy(np.fromfile(path, np.uint8)) for path in kept}
        write_weights(out, file.blueprint, file.weights | encoder, run=exported.model_dump())


def _shared_values(config: Config, blueprint: Blueprint) -> dict[str, Any]:
    values = config.model_dump(mode="json", exclude=_PRIVATE)
    if values["model"].get("image_encoder"):  # it may be a folder
        values["model"]["image_encoder"] = blueprint.image_architecture
    return values


def _export_onnx(run: Path, out: Path, trust_code: bool) -> None:
    try:
        from feast.predict.onnx_graph import write_onnx
    except ModuleNotFoundError as error:
        raise InputError(f"ONNX needs {error.name}. Run: pip install onnxscript onnxruntime") from None
    write_onnx(run, out, trust_code)
