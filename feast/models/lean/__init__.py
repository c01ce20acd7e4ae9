"""A Mamba U-Net that reads no position and spends little on each point. `folder-auto` trains it."""

from feast.models.lean.settings import LeanSettings

MODEL = LeanSettings
