"""Mamba networks on point clouds. The names below are the Python interface; each loads on first use."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

# Python and Snakemake put a script's folder first on the import path, and many users keep a preprocess.py
# there. Ours is therefore taken from beside this package, so that theirs never runs in its place.
if "preprocess" not in sys.modules:
    _spec = PathFinder.find_spec("preprocess", [str(Path(__file__).parents[1])])
    assert _spec and _spec.loader
    sys.modules["preprocess"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["preprocess"])

# On a busy machine, a thread that spins for a partner without a core makes a step many times slower.
# OpenMP reads this when PyTorch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

_EXPORTS = {
    "feast.api": "open_cache build_cache train",
    "feast.config.model": "Inputs",
    "feast.data.batch": "Batch Level",
    "feast.data.dataset": "FrameDataset collate",
    "feast.data.scene": "Scene",
    "feast.data.transforms": "Transform",
    "feast.models.base": "Model Blueprint Prediction",
    "feast.models.weights": "load_model",
    "feast.predict.export": "export",
    "feast.predict.labeller": "Labeller Labelling",
    "feast.predict.scoring": "evaluate",
    "feast.training.losses": "Loss ScoredPoints",
    "preprocess.cache.entry": "ArraySpec NewEntry",
    "preprocess.capture": "Capture",
    "preprocess.datasets.base": "ClassMap Dataset DatasetSettings",
    "preprocess.datasets.files": "FileDataset",
    "preprocess.errors": "InputError",
    "preprocess.extensions": "Component",
    "preprocess.geometry.nearest": "nearest_in",
    "preprocess.stages.base": "Frame Stage",
    "preprocess.stages.ingest": "INGEST",
    "preprocess.stages.voxelize": "VOXELIZE",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name in ("nn", "ops"):
        return import_module(f"feast.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'feast' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
