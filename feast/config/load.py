"""From what a user wrote to one validated config a run."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from feast.config.fingerprint import read_fingerprint
from feast.config.schema import Config
from preprocess.errors import InputError
from preprocess.settings import Settings
from preprocess.yaml_text import parse_yaml

WORKFLOW = Path(str(files("feast_workflow")))
# Scans with ids of their own are read as a folder, without the settings that count SemanticKITTI's classes.
_OWN_SCANS = {
    "dataset": {"name": "folder", "kind": "scan"},
    "loss": {"class_weights": None},
    "augment": {"kerb": 0, "paste": 0}
    | dict.fromkeys(("polarmix_classes", "ground_classes", "kerb_classes", "paste_kinds"), ()),
}
_SHAPE_FOR_ANY_TASK = {"name", "size", "height", "prompts", "coordinate_embedding", "serialization"}
_NOT_INHERITED = {"camera", "image_resize", "drop_path"}  # these suit the data, not the weights


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = parse_yaml(path.read_bytes())
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. `feast-mamba init DIR` makes a working folder."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold keys and values, such as `preset: demo`.")
    return values


def resolve_configs(written: Mapping[str, Any], *, seeds: int = 1) -> list[Config]:
    """A config for each preset, seed and fold. Each starts afresh from its own preset.

    A `train.seed` that is not a list is the first of so many `seeds`.
    """
    if "preset" not in written:
        stray = get_close_matches("preset", map(str, written), n=1)
        hint = f" (is {stray[0]} meant to be?)" if stray else ""
        raise InputError(f"the config has no preset{hint}. Choose from {', '.join(preset_names())}.")
    # YAML reads a heading whose lines are all commented out as null.
    written = {key: value for key, value in written.items() if value is not None or key == "preset"}
    configs: list[Config] = []
    for preset in _one_or_many("preset", written["preset"]):
        values = merged(_defaults(str(preset), written), {**written, "preset": preset})
        variants = [values]
        for section, key in (("train", "seed"), ("dataset", "fold")):
            if isinstance(values.get(section), Mapping) and key in values[section]:
                choices = _one_or_many(f"{section}.{key}", values[section][key])
                variants = [merged(variant, {section: {key: one}}) for variant in variants for one in choices]
        for config in map(validate, variants):
            listed = isinstance(values.get("train", {}).get("seed"), list)
            later = range(config.train.seed + 1, config.train.seed + (1 if listed else seeds))
            configs += [config, *(varied(config, {"train": {"seed": seed}}) for seed in later)]
    return configs


def varied(config: Config, overrides: Mapping[str, Any]) -> Config:
    return validate(merged(config.model_dump(mode="json"), overrides))


def read_run_config(run: Path) -> Config:
    for name in ("config.yaml", "training.json", "model.safetensors"):
        if not (run / name).is_file():
            raise InputError(
                f"{run} is not a finished run: it has no {name}. Name a folder such as results/latest."
            )
    return validate(read_yaml(run / "config.yaml"))


def preset_names() -> list[str]:
    return sorted(path.stem for path in (WORKFLOW / "presets").glob("*.yaml"))


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Keys become text, as the command line gives them, so that its "40" replaces a file's 40."""
    result: dict[str, Any] = {}
    for key, value in (*base.items(), *overrides.items()):
        if isinstance(value, Mapping):
            earlier = result.get(str(key))
            value = merged(earlier if isinstance(earlier, Mapping) else {}, value)
        result[str(key)] = value
    return result


def sections_of(field: FieldInfo) -> list[type[Settings]]:
    """The forms that a section can take; nothing for a plain setting."""
    forms = get_args(field.annotation) if field.discriminator else [field.annotation]
    return [form for form in forms if isinstance(form, type) and issubclass(form, Settings)]


def setting_fields(
    section: type[Settings] = Config, prefix: str = ""
) -> Iterator[tuple[str, FieldInfo, type[Settings]]]:
    """(dotted key, field, the section that holds it) of every section and setting."""
    for name, field in section.model_fields.items():
        yield prefix + name, field, section
        for inner in sections_of(field):
            yield from setting_fields(inner, f"{prefix}{name}.")


def _one_or_many(key: str, value: Any) -> list[Any]:
    if value == []:
        raise InputError(f"{key} is an empty list. Give it at least one value.")
    return value if isinstance(value, list) else [value]


def _defaults(preset: str, written: Mapping[str, Any]) -> dict[str, Any]:
    """The preset's values, as far as they suit the user's own classes and the run to fine-tune."""
    values = _preset_values(preset)
    if values["dataset"]["name"] == "semantickitti" and _written(written, "dataset", "classes"):
        values = merged(values, _OWN_SCANS)
    if start := _written(written, "train", "init_from"):
        values = merged(
            values, _shape_of(Path(str(start)).expanduser(), validate({**values, "preset": preset}))
        )
    return values


def _written(written: Mapping[str, Any], section: str, key: str) -> Any:
    value = written[section].get(key) if isinstance(written.get(section), Mapping) else None
    return None if value == "null" else value


def _shape_of(run: Path, preset: Config) -> dict[str, Any]:
    """The settings that a run's weights were made for."""
    start = read_run_config(run)
    if type(start.model) is not type(preset.model):
        raise InputError(
            f"train.init_from: {run} is a {start.model.name} model, and {preset.preset} trains "
            f"{preset.model.name}. Choose a preset of the same model."
        )
    if start.source.task != preset.source.task:
        return {"model": start.model.model_dump(mode="json", include=_SHAPE_FOR_ANY_TASK)}
    sections = start.model_dump(mode="json", include={"voxelize", "neighbors"})
    if preset.dataset.name == "folder":
        features = read_fingerprint(run, start).features
        means = {name: features[name].mean for name in ("intensity", "nir") if name in features}
        sections["dataset"] = {"levels": {name: mean for name, mean in means.items() if mean > 0}}
    return sections | {"model": start.model.model_dump(mode="json", exclude=_NOT_INHERITED)}


def _preset_values(name: str) -> dict[str, Any]:
    if name not in (names := preset_names()):
        raise InputError(f"preset: there is no {name!r}.{_near(name, names)} Choose from {', '.join(names)}.")
    return _preset_file(name)


def _preset_file(name: str) -> dict[str, Any]:
    values = read_yaml(WORKFLOW / "presets" / f"{name}.yaml")
    inherited: dict[str, Any] = {}
    for parent in values.pop("extends", []):
        inherited = merged(inherited, _preset_file(parent))
    return merged(inherited, values)


def validate(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def _explain(error: ErrorDetails) -> str:
    parts = [part for part in error["loc"] if isinstance(part, str)]
    model = parts.pop(1) if parts[:1] == ["model"] and len(parts) > 1 else None  # pydantic's tag for the form
    key = ".".join(parts)
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        return _explain_unknown(key, model)
    if error["type"] == "literal_error":
        choices = [choice.strip("'") for choice in error["ctx"]["expected"].replace(" or ", ", ").split(", ")]
        return f"{key} is {error['input']!r}. {message}.{_near(str(error['input']), choices)}"
    if error["type"] in ("model_type", "model_attributes_type"):
        return f"{key} is {error['input']!r}. It is a section: give it keys and values."
    if isinstance(error["input"], Mapping):
        return f"{key}: {message}." if key else f"{message}."
    return f"{key} is {error['input']!r}: {message}."


def _explain_unknown(key: str, model: str | None) -> str:
    known = [
        dotted
        for dotted, _, holder in setting_fields()
        if not (model and dotted.startswith("model."))
        or model in get_args(holder.model_fields["name"].annotation)
    ]
    if model and key in (dotted for dotted, _, _ in setting_fields()):
        return f"{key} is not a setting of the model {model}."
    if key in known:
        section, _, name = key.rpartition(".")
        return f"{key} must be nested: `{section}: {{{name}: ...}}`."
    section, _, name = key.rpartition(".")
    siblings = {dotted.rpartition(".")[2]: dotted for dotted in known if dotted.rpartition(".")[0] == section}
    near = [siblings[match] for match in get_close_matches(name.lower(), siblings, n=1)]
    near += [dotted for dotted in known if dotted.endswith(f".{name}")]
    # An initialism: learning_rate for lr
    near += [
        dotted for short, dotted in siblings.items() if short == "".join(word[:1] for word in name.split("_"))
    ]
    hint = f"Did you mean {near[0]}?" if near else f"The keys here are {', '.join(siblings)}."
    return f"{key} is not a setting. {hint}"


def _near(word: str, choices: Iterable[str]) -> str:
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
