from pathlib import Path
from typing import Annotated, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class Settings(BaseModel):
    """A section of the config. The string under a field is its line on the reference page."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: object) -> object:
        if not isinstance(values, dict):
            return values
        known = cls.model_fields
        return {
            key: _typed(key, value, known[key].annotation) if key in known else value
            for key, value in values.items()
        }


def _typed(key: str, value: object, annotation: object) -> object:
    """`snakemake --config` hands nested values over as text, and pydantic would read true as 1."""
    if isinstance(value, bool) and annotation is not bool:
        raise ValueError(f"{key} is {value}, but it is not a switch")
    if isinstance(value, str):
        choices = {str(choice): choice for choice in get_args(annotation) if isinstance(choice, int)}
        return None if value == "null" else choices.get(value, value)
    return value
