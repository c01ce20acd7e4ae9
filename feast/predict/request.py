"""What a user asks for, whether of the command or of the workflow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from preprocess.datasets.base import DatasetSettings
from preprocess.intake.options import Options


@dataclass(frozen=True)
class Request:
    """All that decides an output, besides its input and the run."""

    options: Options
    as_npy: bool
    cameras: Sequence[Sequence[Path]] | None  # images and calibrations; None: look for each cloud's own
    category: str | None
    confidence: bool
    probabilities: bool


def read_as_in_training(options: Options, own: DatasetSettings) -> Options:
    """The unit, up axis and columns of the run's own clouds, unless the user says otherwise."""
    return replace(
        options, usual_unit=own.unit, up=options.up or own.up, columns=options.columns or own.columns
    )
