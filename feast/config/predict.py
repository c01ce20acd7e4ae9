"""The settings of `snakemake predict`, which are the options of the command."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, PositiveInt, model_validator

from preprocess.intake.options import Options, Unit, Up
from preprocess.settings import Folder, Settings


def _as_text(value: Any) -> Any:
    """YAML reads a folder named 2024 as a number."""
    return str(value) if type(value) is int else value


_Path = Annotated[Folder, BeforeValidator(_as_text)]
_ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
_WORDS = BeforeValidator(lambda value: value.replace(",", " ").split() if isinstance(value, str) else value)


class PredictSettings(Settings):
    inputs: Annotated[tuple[_Path, ...], _ONE_OR_MANY] = ()
    """The folders or files that `snakemake predict` labels: see [Predicting](predict.md#a-whole-survey)."""
    out: _Path | None = None
    """The folder for the labelled files."""
    run: _Path | None = None
    """A finished run, or its exported file. Unset: the configured run, trained first if need be."""
    jobs: PositiveInt | None = None
    """The most jobs that share the files. Unset: one locally; on a cluster one for each 100 MB, up to 32."""
    format: Literal["input", "npy"] = "input"
    """`npy` writes the labels as an array, and not into a copy of the input."""
    confidence: bool = True
    """Write the probability of each point's label."""
    probabilities: bool = False
    """Write the probability of every class too."""
    camera: bool = True
    """Use the images that lie beside each cloud, if the run has a camera."""
    category: str | None = None
    """The kind of object, for part segmentation."""
    unit: Unit | None = None
    """The unit of the files that state none."""
    up: Up | None = None
    """The axis that points up."""
    sensor: tuple[float, float, float] | None = None
    """The sensor's position, in the files' coordinates. Unset: found from the points."""
    scales: Mapping[str, PositiveFloat] = {}
    """Factors for fields, as `{intensity: 0.01}`. Unset: those that match the training data."""
    columns: Annotated[tuple[str, ...], _WORDS] | None = None
    """The columns of files that name none, as `x y z intensity`."""
    force: bool = False
    """Label clouds that look unlike the training data too."""
    trust_code: bool = False
    """Import the model or dataset of its own that `predict.run` names."""

    @property
    def options(self) -> Options:
        return Options(self.unit, self.up, self.sensor, self.scales, self.columns, self.force)

    @property
    def trusts_run(self) -> bool:
        """The configured run is the user's own."""
        return self.trust_code or not self.run

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.probabilities and not self.confidence:
            raise ValueError("probabilities come with the confidence; turn confidence on, or them off")
        return self
