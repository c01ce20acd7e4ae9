"""Opening a run's folder or exported file. It may be a stranger's, so its code is never imported unasked."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from importlib.util import decode_source
from pathlib import Path

from feast.config.exported import encoder_folder, read_exported
from feast.config.run_code import NO_CODE, RunCode, code_from, code_in
from feast.config.schema import Config
from feast.config.validation import read_yaml, validate
from feast.vision.stage import KEPT_ENCODER
from preprocess.errors import InputError
from preprocess.extensions import only_importing

# True: all that a run names, from its own copy. Otherwise, the names that the user's own config holds too.
Trust = bool | Collection[str]
CODE = "code"  # the folder in which a run keeps the user's modules


def code_of(run: Path, trust: Trust) -> RunCode:
    if trust is not True:
        return NO_CODE
    return code_from(sources_of(run)) if run.is_file() else code_in(run / CODE)


def sources_of(run: Path) -> dict[str, str]:
    """The user's modules that a run keeps, by relative path."""
    if run.is_file():
        return read_exported(run).code
    files = sorted((run / CODE).rglob("*.py"))
    return {file.relative_to(run / CODE).as_posix(): decode_source(file.read_bytes()) for file in files}


def trusting(folder: Path, trust: Trust) -> AbstractContextManager[None]:
    """Validate within this any values that came from the folder."""
    if trust is True:
        return code_of(folder, trust).in_force()
    remedy = "name it in your own config too" if trust is not False else "give --trust-code (trust_code=True)"
    place = "its metadata" if folder.is_file() else f"{CODE}/"
    return only_importing(
        trust or (),
        lambda name: (
            f"{folder} needs code that is not feast-mamba's: {name}. "
            f"Read it first; a run keeps a copy in {place}. If you trust it, {remedy}."
        ),
    )


def read_run_config(run: Path, trust: Trust = False) -> Config:
    """Without the user's transforms and losses, which only training needs."""
    check_is_run(run)
    values = read_exported(run).config if run.is_file() else read_yaml(run / "config.yaml")
    values = values | {"loss": {}, "augment": values.get("augment", {}) | {"transforms": ()}}
    with trusting(run, trust):
        return validate(values)


def check_is_run(run: Path) -> None:
    if run.is_file():
        read_exported(run)
    elif not (run / "config.yaml").is_file():
        fault = "has no config.yaml" if run.exists() else "does not exist"
        raise InputError(f"{run} is not a run: it {fault}. Name a folder such as results/latest.")


def kept_encoder(run: Path) -> Path:
    """The folder with the run's own copy of its frozen image encoder."""
    return encoder_folder(run) if run.is_file() else run.absolute() / KEPT_ENCODER


def checkpoint_path(run: Path, which: str) -> Path:
    return run / "checkpoints" / f"{which}.safetensors"


def finished_weights(run: Path) -> Path:
    check_is_run(run)
    if run.is_file():
        return run
    for name in ("training.json", "model.safetensors"):
        if not (run / name).is_file():
            raise InputError(f"{run} is not a finished run: it has no {name}. Let its training finish.")
    return run / "model.safetensors"
