"""A network from its description."""

from pathlib import Path

from feast.config.model import FeastSettings
from feast.models.blueprint import Blueprint
from feast.models.feast_mamba import FeastMamba
from feast.models.pcm.network import PointCloudMamba

Network = FeastMamba | PointCloudMamba


def build_network(blueprint: Blueprint, image_weights: Path | None = None) -> Network:
    if isinstance(blueprint.model, FeastSettings):
        return FeastMamba(blueprint, blueprint.model, image_weights)
    return PointCloudMamba(
        blueprint.model,
        task=blueprint.task,
        in_features=3 + len(blueprint.model.inputs(blueprint.features)),
        classes=len(blueprint.classes),
        categories=blueprint.categories,
    )
