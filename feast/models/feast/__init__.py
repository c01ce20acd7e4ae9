"""FEAST-Mamba. Start at settings.py and network.py."""

from feast.models.feast.settings import Backbone, FeastSettings

MODEL = FeastSettings
__all__ = ["MODEL", "Backbone", "FeastSettings"]
