"""A Mamba U-Net that spends little on each point. `folder-auto` and the quick preset train it."""

from feast.models.lean.settings import LeanSettings

MODEL = LeanSettings
