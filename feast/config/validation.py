"""From a file to values, and from values to a config, with errors that name the key and the remedy."""

import json
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from feast.config.schema import Config
from preprocess.errors import InputError
from preprocess.settings import Settings
from preprocess.yaml_text import parse_yaml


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


def flattened(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting as text, by its dotted key."""
    for name, value in section.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield (
                f"{prefix}{name}",
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
            )


def section_of(field: FieldInfo) -> type[Settings] | None:
    kind = field.annotation
    return kind if isinstance(kind, type) and issubclass(kind, Settings) else None


def setting_fields(section: type[Settings] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """The dotted key and the field of every section and setting."""
    for name, field in section.model_fields.items():
        yield prefix + name, field
        if inner := section_of(field):
            yield from setting_fields(inner, f"{prefix}{name}.")


def validate(values: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def _explain(error: ErrorDetails) -> str:
    key = ".".join(part for part in error["loc"] if isinstance(part, str))
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        return _explain_unknown(key)
    if error["type"] == "literal_error":
        choices = [choice.strip("'") for choice in error["ctx"]["expected"].replace(" or ", ", ").split(", ")]
        return f"{key} is {error['input']!r}. {message}.{did_you_mean(str(error['input']), choices)}"
    if error["type"] in ("model_type", "model_attributes_type"):
        return f"{key} is {error['input']!r}. It is a section: give it keys and values."
    message += "" if message.endswith("?") else "."
    if isinstance(error["input"], Mapping):
        return f"{key}: {message}" if key else message
    return f"{key} is {error['input']!r}: {message}"


def _explain_unknown(key: str) -> str:
    known = [dotted for dotted, _ in setting_fields()]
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


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""
