"""Point Cloud Mamba. Start at settings.py and network.py."""

from feast.models.pcm.settings import PcmSettings

MODEL = PcmSettings
