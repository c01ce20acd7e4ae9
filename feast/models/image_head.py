"""A second opinion on the points that a camera sees, for any network on voxels.

The head and the network learn apart. Trained together, the head would learn to trust a network that knows
its training scans by heart, and the network to need the images.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from feast.data.batch import Batch
from feast.models.base import IMAGE_HEAD, Blueprint, Prediction

_HIDDEN = 64
_PLACE = 2  # height, and distance from the vertical axis


class ImageHead(nn.Module):
    def __init__(self, image_width: int, point_width: int, classes: int) -> None:
        super().__init__()
        self.from_cells = nn.Linear(image_width, _HIDDEN, bias=False)
        self.from_points = nn.Sequential(
            nn.BatchNorm1d(_PLACE + point_width, affine=False), nn.Linear(_PLACE + point_width, _HIDDEN)
        )
        self.classify = nn.Linear(_HIDDEN, classes)

    def forward(self, batch: Batch) -> Tensor:
        """Logits of the seen points. A point's own height and features sharpen the grid's coarse edges."""
        seen = batch.image_features
        assert seen
        cells = self.from_cells(functional.layer_norm(seen.cells, seen.cells.shape[1:]))
        xyz = batch.xyz[seen.points]
        own = torch.cat(
            [xyz[:, 2:], xyz[:, :2].norm(dim=1, keepdim=True), batch.features[seen.points]], dim=1
        )
        return self.classify((seen.interpolated(cells) + self.from_points(own)).relu_())


def add_image_head(network: nn.Module, blueprint: Blueprint) -> None:
    """As a child and a hook, so that the network's own tensors keep their names."""
    point_width = len(blueprint.features) + blueprint.model.inputs().added_features
    network.add_module(IMAGE_HEAD, ImageHead(blueprint.image_width, point_width, len(blueprint.classes)))
    network.register_forward_hook(_with_images)


def _with_images(network: nn.Module, inputs: tuple[Batch], output: Tensor | Prediction) -> Prediction:
    (batch,), prediction = inputs, Prediction.of(output)
    if not batch.image_features:
        return prediction
    opinion, points = network.get_submodule(IMAGE_HEAD)(batch), batch.image_features.points
    if network.training:
        return replace(prediction, image_logits=opinion)
    logits = prediction.logits.float()
    return replace(prediction, logits=logits.index_copy(0, points, (logits[points] + opinion) / 2))
