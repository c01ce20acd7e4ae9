"""The form of workflow/ablations/*.yaml: a paper's tables, as changes to a config."""

from typing import Any

from pydantic import Field

from feast.config.load import WORKFLOW, read_yaml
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
    models: tuple[str, ...]
    paper: str
    published_on: str
    published_note: str
    full: dict[str, Any]
    """What makes a config the paper's full model, whatever its size, inputs and recipe."""
    tables: tuple[Table, ...]


def ablations_of(model: str) -> Ablations:
    papers = (Ablations.model_validate(read_yaml(path)) for path in (WORKFLOW / "ablations").glob("*.yaml"))
    return next(paper for paper in papers if model in paper.models)
