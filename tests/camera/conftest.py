import pytest

from feast.config.presets import merged
from tests.camera.encoders import save_encoder
from tests.tiny import settings


@pytest.fixture
def written(folder):
    """Makes the config of the quick camera preset on the tiny dataset, with a tiny transformer."""
    save_encoder(folder / "encoder", "test_vit")
    base = settings(
        folder,
        preset="semantickitti-feast-quick-camera",
        image_features={"encoder": str(folder / "encoder")},
        range_images={"height": 64, "width": 2048},
    )
    return lambda **overrides: merged(base | {"model": {}}, overrides)
