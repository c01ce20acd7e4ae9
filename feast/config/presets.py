"""Presets: ours, those in a model's folder, and the user's own in presets/."""

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from importlib.resources import files
from pathlib import Path
from typing import Any

from feast.config.model import MODELS, model_named
from feast.config.validation import did_you_mean, read_yaml
from preprocess.errors import InputError
from preprocess.extensions import name_in

WORKFLOW = Path(str(files("feast_workflow")))
_OWN = Path("presets")


def built_in_presets() -> dict[str, Path]:
    """By name. Those named parts/... are only for others to extend."""
    folders = [WORKFLOW / "presets", *MODELS.glob("*/presets")]
    return dict(sorted(found for folder in folders for found in _presets_in(folder).items()))


def preset_names() -> list[str]:
    return [name for name in _all_presets() if "/" not in name]


def preset_values(name: str) -> dict[str, Any]:
    if name not in (names := preset_names()):
        hint = did_you_mean(name, names)
        raise InputError(f"preset: there is no {name!r}.{hint} Choose from {', '.join(names)}.")
    return _with_parents(name, _all_presets())


def part_values(name: str) -> dict[str, Any]:
    return _with_parents(f"parts/{name}", built_in_presets())


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Keys become text, as the command line gives them, so that its "40" replaces a file's 40."""
    result: dict[str, Any] = {}
    for key, value in (*base.items(), *overrides.items()):
        if isinstance(value, Mapping):
            earlier = result.get(str(key))
            value = merged(earlier if isinstance(earlier, Mapping) else {}, value)
        result[str(key)] = value
    return result


def overridden(preset: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merged, except that the settings of the preset's model do not pass to another kind of model."""
    if isinstance(model := overrides.get("model"), str):
        overrides = {**overrides, "model": {"name": model}}
    with suppress(ValueError):  # no name; or a wrong one, which validation explains
        if not issubclass(model_named(name_in(model)), model_named(name_in(preset.get("model")))):
            preset = {key: value for key, value in preset.items() if key != "model"}
    return merged(preset, overrides)


def value_at(values: Any, key: str) -> Any:
    """By its dotted key. None if it is not set."""
    for name in key.split("."):
        values = values.get(name) if isinstance(values, Mapping) else None
    return None if values == "null" else values


def nested(key: str, value: Any) -> dict[str, Any]:
    """The sections that set one dotted key."""
    return reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _presets_in(folder: Path) -> dict[str, Path]:
    paths = sorted(folder.rglob("*.yaml"))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def _all_presets() -> dict[str, Path]:
    ours, own = built_in_presets(), _presets_in(_OWN)
    for name in own.keys() & ours.keys():
        raise InputError(
            f"{own[name]} has a built-in preset's name. Rename it, and write `extends: [{name}]`."
        )
    return own | ours


def _with_parents(name: str, unused: Mapping[str, Path]) -> dict[str, Any]:
    values, inherited = read_yaml(unused[name]), dict[str, Any]()
    parents, others = values.pop("extends", []), {key: unused[key] for key in unused if key != name}
    for parent in map(str, as_list(parents)):
        if parent not in others:
            fault = f"is no preset, or extends {name} in turn.{did_you_mean(parent, others)}"
            raise InputError(f"{unused[name]} extends {parent}, which {fault}")
        inherited = overridden(inherited, _with_parents(parent, others))
    return overridden(inherited, values)
