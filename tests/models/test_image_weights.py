import huggingface_hub
import pytest
import torch

from feast.vision.source import locate_encoder
from preprocess.errors import InputError
from tests.camera.encoders import save_encoder
from tests.tiny import new_model, plan_of, settings


def from_folder(folder):
    return plan_of(settings(folder, model={"image_encoder": str(folder / "encoder"), "pretrained": True}))


def test_weights_come_from_a_folder_and_their_content_keys_the_run(folder):
    weights, plan = save_encoder(folder / "encoder"), from_folder(folder)
    assert torch.equal(new_model(plan).camera_encoder.backbone.conv1[0].weight, weights["conv1.0.weight"])
    save_encoder(folder / "encoder")
    assert from_folder(folder).run_key != plan.run_key


def test_a_mistyped_folder_or_foreign_weights_are_an_error(folder):
    with pytest.raises(InputError, match=r"config\.json is missing"):
        from_folder(folder)
    save_encoder(folder / "encoder", architecture="resnet18")
    with pytest.raises(InputError, match="cannot be built"):
        new_model(from_folder(folder))


def test_a_failed_download_is_an_error(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"(?s)could not be downloaded: no route.*model\.image_encoder"):
        locate_encoder("model.image_encoder", "resnet18.a1_in1k", tmp_path).fetch()
    with pytest.raises(InputError, match="no weights named 'resnet17'"):
        locate_encoder("model.image_encoder", "resnet17", tmp_path).fetch()
    assert not list(tmp_path.iterdir())
