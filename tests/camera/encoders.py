"""Tiny timm models with random weights, saved as `hf download` would leave them."""

import json

import timm
from safetensors.torch import save_file


def save_encoder(path, model="test_resnet", architecture=None):
    """`architecture` is what the folder claims to hold."""
    path.mkdir(parents=True, exist_ok=True)
    weights = timm.create_model(model).state_dict()
    save_file(weights, path / "model.safetensors")
    (path / "config.json").write_text(json.dumps({"architecture": architecture or model}))
    return weights
