"""The objective of `pretrain`: a point predicts the image features at its pixel. No label is read."""

from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from feast.data.batch import ImageFeatures, to_device


def distillation(outputs: Tensor, seen: ImageFeatures | None) -> dict[str, Tensor]:
    """`outputs` [N, channels] stand where a network's logits would."""
    if not seen:  # a crop can miss the cameras' view
        return {"loss": 0 * outputs.sum()}
    seen = to_device(seen, outputs.device)
    projection = to_device(_projection(seen.cells.shape[1], outputs.shape[1]), outputs.device)
    targets = seen.interpolated(functional.layer_norm(seen.cells, seen.cells.shape[1:]) @ projection)
    return {"loss": functional.mse_loss(outputs[seen.points].float(), targets)}


@cache
def _projection(wide: int, narrow: int) -> Tensor:
    """Random directions keep the features' distances and unit variance, in far fewer outputs a point."""
    return torch.from_numpy(np.random.RandomState(0).normal(0, wide**-0.5, (wide, narrow))).float()
