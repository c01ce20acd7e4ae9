"""The form of a model's ablations.yaml: a paper's tables, as changes to a config."""

from typing import Any

from pydantic import Field

from feast.config.model import MODELS
from feast.config.validation import read_yaml
from preprocess.errors import InputError
from preprocess.settings import Settings


class Row(Settings):
    name: str
    set: dict[str, Any] = Field(default_factory=dict)
    """Overrides of the full model's settings."""
    needs: dict[str, Any] = Field(default_factory=dict)
    """Values, by dotted key, that the config must have for the row to apply."""
    part: str = ""
    """Where in metrics.json the scores are, as a dotted key. Unset: at the top."""
    against: str | None = None
    """The row that the difference is from. Unset: the full model."""
    published: dict[str, float] = Field(default_factory=dict)
    """In percent, by the paper's name for the score."""


class Table(Settings):
    title: str
    note: str = ""
    needs: dict[str, Any] = Field(default_factory=dict)
    scores: tuple[str, ...] = ()
    """Unset: the task's."""
    rows: tuple[Row, ...]


class Ablations(Settings):
    paper: str
    published_on: str
    published_note: str
    full: dict[str, Any]
    """What makes a config the paper's full model, whatever its size, inputs and recipe."""
    tables: tuple[Table, ...]


def ablations_of(model: str) -> Ablations:
    if not (path := MODELS / model.partition("-")[0] / "ablations.yaml").exists():
        raise InputError(f"ablate repeats a paper's tables, and {model} has none. Use `sweep` in the config.")
    return Ablations.model_validate(read_yaml(path))
