"""A network from its description."""

from pathlib import Path

from feast.config.model import FeastSettings
from feast.models.blueprint import Blueprint
from feast.models.feast_mamba import FeastMamba
from feast.models.pcm.network import PointCloudMamba

Network = FeastMamba | PointCloudMamba
_PCM_GEOMETRY_INPUTS = 4  # x, y, z and height


def build_network(blueprint: Blueprint, image_weights: Path | None = None) -> Network:
    if isinstance(blueprint.model, FeastSettings):
        return FeastMamba(blueprint, blueprint.model, image_weights)
    return PointCloudMamba(
        blueprint.model,
        task=blueprint.task,
        in_features=_PCM_GEOMETRY_INPUTS + len(blueprint.features),
        classes=len(blueprint.classes),
        categories=blueprint.categories,
    )
