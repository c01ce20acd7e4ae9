"""timm's networks, built from a file of weights, and any of them as a function from an image to a grid."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import torch
from safetensors import SafetensorError

from feast.vision.source import EncoderSource
from preprocess.arrays import Float32, UInt8
from preprocess.errors import InputError

_USUAL_STRIDE = 32


def timm_model(setting: str, architecture: str, weights: Path | None, **options: Any) -> Any:
    import timm  # it takes a second, which a model without a camera is spared

    source = {"file": str(weights), "url": "", "hf_hub_id": "", "custom_load": False} if weights else {}
    try:
        return timm.create_model(
            architecture, pretrained=bool(weights), pretrained_cfg_overlay=source, **options
        )
    except (RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{setting}: {architecture} cannot be built from {weights or 'its name'}: {error}"
        ) from None


def feature_width(source: EncoderSource) -> int:
    return timm_model(source.setting, source.architecture, None).num_features


class FrozenEncoder:
    def __init__(self, source: EncoderSource) -> None:
        described = source.setting, source.architecture, source.present_weights()
        try:
            model = timm_model(*described, dynamic_img_size=True)
        except TypeError:  # only some transformers have that option
            model = timm_model(*described)
        self._model, trained = model.eval(), model.pretrained_cfg
        self._mean, self._std = (255 * torch.tensor(trained[name]) for name in ("mean", "std"))
        maps = getattr(model, "feature_info", None)
        self._stride = maps[-1]["reduction"] if maps else _USUAL_STRIDE
        is_fixed = trained.get("fixed_input_size") and not getattr(model, "dynamic_img_size", False)
        self._only_size = trained["input_size"][:0:-1] if is_fixed else None

    @torch.no_grad()
    def __call__(self, image: UInt8) -> Float32:
        """[rows, columns, channels] of the last layer. The cells divide the whole image evenly."""
        whole_cells = [max(round(side / self._stride), 1) * self._stride for side in image.shape[1::-1]]
        width, height = self._only_size or whole_cells
        pixels = (torch.from_numpy(cv2.resize(image, (width, height))) - self._mean) / self._std
        (features,) = self._model.forward_features(pixels.permute(2, 0, 1)[None])
        if features.ndim == 2:
            tokens = features[getattr(self._model, "num_prefix_tokens", 0) :]
            features = tokens.unflatten(0, (round(math.sqrt(len(tokens) * height / width)), -1))
        elif getattr(self._model, "output_fmt", None) != "NHWC":
            features = features.permute(1, 2, 0)
        return features.numpy()


def frozen_encoder(source: EncoderSource) -> FrozenEncoder:
    """Built once for a process's frames, unless the file of weights is replaced."""
    weights = source.present_weights()
    return _built(source, weights and (weights.resolve(), weights.stat().st_mtime_ns))


@lru_cache(maxsize=1)
def _built(source: EncoderSource, _version: object) -> FrozenEncoder:
    return FrozenEncoder(source)
