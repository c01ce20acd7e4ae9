"""SpUNet, a sparse-convolution U-Net in the style of MinkUNet-34. Start at settings.py and network.py."""

from feast.models.spunet.settings import SpunetSettings

MODEL = SpunetSettings
