"""Where the image encoder's weights come from."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from feast.config.schema import Config
from preprocess.cache.inventory import read_raw
from preprocess.cache.keys import content_digest, key_of
from preprocess.errors import InputError
from preprocess.files import whole_file

_WEIGHTS = "model.safetensors"
_REMEDY = (
    f"Set model.image_encoder to a timm name, or to a folder with a timm model's config.json and {_WEIGHTS}."
)


@dataclass(frozen=True)
class EncoderSource:
    architecture: str
    weights: Path | None  # None: random
    key: str  # stands for the weights, wherever they lie
    fetched: bool


def locate_encoder(config: Config) -> EncoderSource | None:
    if not (name := config.inputs.image_encoder):
        return None
    folder = Path(name).expanduser()
    if folder.is_dir() or "/" in name.removeprefix("timm/"):
        try:
            described = json.loads((folder / "config.json").read_bytes())
            architecture = described["architecture"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder / 'config.json'} is missing or names no architecture. {_REMEDY}"
            ) from None
        if not (folder / _WEIGHTS).is_file():
            raise InputError(f"{folder / _WEIGHTS} is missing. {_REMEDY}")
        # The tag selects the colour statistics that the weights were trained with.
        if tag := described.get("pretrained_cfg", {}).get("tag"):
            architecture += f".{tag}"
        if config.inputs.pretrained:
            key = key_of(architecture, content_digest(read_raw(folder / _WEIGHTS)))
            return EncoderSource(architecture, folder / _WEIGHTS, key, fetched=False)
    else:
        architecture = name.removeprefix("timm/")
    key = key_of(architecture)
    weights = config.cache.root / "encoders" / f"{key}.safetensors" if config.inputs.pretrained else None
    return EncoderSource(architecture, weights, key, fetched=weights is not None)


def fetch_encoder(architecture: str, destination: Path) -> None:
    import timm
    from huggingface_hub import hf_hub_download

    try:
        published = timm.get_pretrained_cfg(architecture)
    except RuntimeError:  # an unknown tag
        published = None
    if published is None or not published.hf_hub_id:
        raise InputError(f"model.image_encoder: timm publishes no weights named {architecture!r}. {_REMEDY}")
    try:
        downloaded = hf_hub_download(published.hf_hub_id, _WEIGHTS)
    except Exception as error:  # the hub client lets its HTTP library's errors through
        raise InputError(
            f"the image encoder {architecture} could not be downloaded: {error}\n"
            f"Where there is a network, run `hf download {published.hf_hub_id} --local-dir FOLDER`, "
            "then set model.image_encoder to that folder."
        ) from None
    with whole_file(destination) as draft:
        shutil.copyfile(downloaded, draft)
