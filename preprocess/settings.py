from pathlib import Path
from typing import Annotated, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator

Folder = Annotated[Path, AfterValidator(Path.expanduser)]


class Settings(BaseModel):
    """A section of the config. The string under a field is its line on the reference page."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: object, info: ValidationInfo) -> object:
        """`snakemake --config` hands nested values over as text, and pydantic would read true as 1."""
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("true or false does not belong here")
        if isinstance(value, str):
            choices = {str(choice): choice for choice in get_args(annotation) if isinstance(choice, int)}
            return None if value == "null" else choices.get(value, value)
        return value
