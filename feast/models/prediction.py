from dataclasses import dataclass

from torch import Tensor

from feast.models.fusion import Cosines


@dataclass(frozen=True)
class Prediction:
    logits: Tensor  # [N, classes]; in classification [clouds, classes]
    cosines: Cosines | None = None  # FEAST-Mamba in training
    auxiliary: Tensor | None = None  # DeLA's regression loss, in training
