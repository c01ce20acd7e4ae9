"""Opening a run's folder. It may be a stranger's, so no code that it names is imported unasked."""

from collections.abc import Collection
from pathlib import Path

from feast.config.schema import Config
from feast.config.validation import read_yaml, validate
from preprocess.errors import InputError
from preprocess.extensions import references, use_code_in

# True: all that a run names, from its own copy. Otherwise, the names that the user's own config holds too.
Trust = bool | Collection[str]
CODE = "code"  # the folder in which a run keeps the user's modules


def admit_code(values: object, run: Path, trust: Trust) -> None:
    """Call this before validating any values that came with a run."""
    named = list(dict.fromkeys(references(values)))
    if trust is True:
        if named and (run / CODE).is_dir():
            use_code_in(run / CODE)
    elif unknown := [name for name in named if name not in (trust or ())]:
        remedy = (
            f"Read it first (a run keeps a copy in {CODE}/). If you trust it, give --trust-code, or in "
            "Python trust_code=True."
            if trust is False
            else "If you trust it, put it in your working folder and name it in your own config too."
        )
        raise InputError(f"{run} needs code that is not feast-mamba's: {', '.join(unknown)}. {remedy}")


def read_run_config(run: Path, trust: Trust = False) -> Config:
    """Without the user's transforms and losses, which only training needs."""
    if not (run / "config.yaml").is_file():
        raise InputError(f"{run} is not a run: it has no config.yaml. Name a folder such as results/latest.")
    values = read_yaml(run / "config.yaml")
    values = values | {"loss": {}, "augment": values.get("augment", {}) | {"transforms": ()}}
    admit_code(values, run, trust)
    return validate(values)


def checkpoint_path(run: Path, which: str) -> Path:
    return run / "checkpoints" / f"{which}.safetensors"


def finished_weights(run: Path) -> Path:
    for name in ("config.yaml", "training.json", "model.safetensors"):
        if not (run / name).is_file():
            raise InputError(
                f"{run} is not a finished run: it has no {name}. Name a folder such as results/latest."
            )
    return run / "model.safetensors"
