"""Point Transformer V3. Start at settings.py and network.py."""

from feast.models.ptv3.settings import Ptv3Settings

MODEL = Ptv3Settings
