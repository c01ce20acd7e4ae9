from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A section of the config. The string under a field is its line on the reference page."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )
