"""What a user asks for, whether of the command or of the workflow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
