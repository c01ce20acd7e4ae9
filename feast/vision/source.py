"""Where an image encoder's weights come from."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from preprocess.cache.inventory import read_raw
from preprocess.cache.keys import content_digest, key_of
from preprocess.errors import InputError
from preprocess.files import whole_file, write_text

_WEIGHTS, _DESCRIPTION = "model.safetensors", "config.json"


@dataclass(frozen=True)
class EncoderSource:
    setting: str  # the config's key, for messages
    architecture: str
    weights: Path | None  # None: random
    fetched: bool  # into the cache; otherwise any weights are the user's

    @property
    def key(self) -> str:
        """Stands for the weights, wherever they lie."""
        own = [content_digest(read_raw(self.weights))] if self.weights and not self.fetched else []
        return key_of(self.architecture, *own)

    def present_weights(self) -> Path | None:
        if self.fetched and self.weights and not self.weights.exists():
            self.fetch()
        return self.weights

    def fetch(self) -> None:
        import timm
        from huggingface_hub import hf_hub_download

        assert self.weights
        try:
            published = timm.get_pretrained_cfg(self.architecture)
        except RuntimeError:  # an unknown tag
            published = None
        if published is None or not published.hf_hub_id:
            raise InputError(
                f"{self.setting}: timm publishes no weights named {self.architecture!r}. "
                + _remedy(self.setting)
            )
        try:
            downloaded = hf_hub_download(published.hf_hub_id, _WEIGHTS)
        except Exception as error:  # the hub client lets its HTTP library's errors through
            raise InputError(
                f"the image encoder {self.architecture} could not be downloaded: {error}\n"
                f"Where there is a network, run `hf download {published.hf_hub_id} --local-dir FOLDER`, "
                f"then set {self.setting} to that folder."
            ) from None
        with whole_file(self.weights) as draft:
            shutil.copyfile(downloaded, draft)

    def copy_to(self, folder: Path) -> None:
        """As a folder that `locate_encoder` takes."""
        weights = self.present_weights()
        assert weights
        write_text(folder / _DESCRIPTION, json.dumps({"architecture": self.architecture}))
        with whole_file(folder / _WEIGHTS) as draft:
            shutil.copyfile(weights, draft)


def locate_encoder(setting: str, name: str, cache_root: Path, *, pretrained: bool = True) -> EncoderSource:
    """`name` is the value of `setting`: a timm model's name or folder."""
    folder = Path(name).expanduser()
    if folder.is_dir() or "/" in name.removeprefix("timm/"):
        architecture = _architecture_in(folder, setting)
        return EncoderSource(setting, architecture, folder / _WEIGHTS if pretrained else None, fetched=False)
    architecture = name.removeprefix("timm/")
    weights = cache_root / "encoders" / f"{key_of(architecture)}.safetensors" if pretrained else None
    return EncoderSource(setting, architecture, weights, fetched=pretrained)


def _architecture_in(folder: Path, setting: str) -> str:
    try:
        described = json.loads((folder / _DESCRIPTION).read_bytes())
        architecture = described["architecture"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder / _DESCRIPTION} is missing or names no architecture. {_remedy(setting)}"
        ) from None
    if not (folder / _WEIGHTS).is_file():
        raise InputError(f"{folder / _WEIGHTS} is missing. {_remedy(setting)}")
    # The tag selects the colour statistics that the weights were trained with.
    tag = described.get("pretrained_cfg", {}).get("tag")
    return f"{architecture}.{tag}" if tag else architecture


def _remedy(setting: str) -> str:
    return f"Set {setting} to a timm name, or to a folder with a timm model's {_DESCRIPTION} and {_WEIGHTS}."
