"""Label the point files that the user names."""

from collections.abc import Sequence
from pathlib import Path

from feast.predict.failures import raise_failures
from feast.predict.files import FileLabeller
from feast.predict.inputs import find_inputs
from feast.predict.labeller import Labeller
from feast.predict.request import Request
from preprocess.errors import InputError


def predict(
    run: Path, named: Sequence[Path], out: Path, request: Request, device: str, trust_code: bool
) -> None:
    inputs = find_inputs(named, out, as_npy=request.as_npy)
    if request.cameras and len(inputs) > 1:
        raise InputError("--camera belongs to one cloud. For several, put each one's images beside it.")
    files = FileLabeller(Labeller(run, device=device, trust_code=trust_code), inputs, out, request)
    raise_failures(files.label(inputs, resume=False), len(inputs))
