"""From what a user wrote to one validated config a run."""

import math
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

from feast.config.auto.plan import Looks, with_plan
from feast.config.fingerprint import read_fingerprint
from feast.config.model import model_named
from feast.config.presets import WORKFLOW, merged, nested, overridden, preset_names, preset_values, value_at
from feast.config.runs import finished_weights, read_run_config
from feast.config.schema import Config
from feast.config.validation import validate
from preprocess.datasets.catalogue import dataset_named
from preprocess.errors import InputError
from preprocess.extensions import references

__all__ = ["WORKFLOW", "resolve_configs", "varied"]  # the Snakefile in each working folder imports WORKFLOW
_MOST_RUNS = 1000
# Scans with ids of their own are read as a folder, without the settings that count SemanticKITTI's classes.
_OWN_SCANS = {
    "dataset": {"name": "folder", "kind": "scan"},
    "loss": {"class_weights": None},
    "augment": {"kerb": 0, "paste": 0}
    | dict.fromkeys(("polarmix_classes", "ground_classes", "kerb_classes", "paste_kinds"), ()),
}


def resolve_configs(written: Mapping[str, Any], *, seeds: int = 1) -> list[Config]:
    """A config for each preset, point of the sweep, seed and fold. Each starts afresh from its own preset.

    A `train.seed` that is not a list is the first of so many `seeds`.
    """
    # YAML reads a heading whose lines are all commented out as null.
    written = {key: value for key, value in written.items() if value is not None or key == "preset"}
    sweep = dict(_axes(written.pop("sweep", {})))
    if "preset" not in written | sweep:
        stray = get_close_matches("preset", [str(key) for key in written if key != "predict"], n=1)
        hint = f" (is {stray[0]} meant to be?)" if stray else ""
        if "predict" in written:
            hint += "; only `snakemake predict` does without one, if predict.run is set"
        raise InputError(f"the config has no preset{hint}. Choose from {', '.join(preset_names())}.")
    configs: list[Config] = []
    looks: Looks = {}
    for chosen, label in _variants(written, _lists(written, "preset") | sweep):
        values = overridden(_defaults(str(chosen["preset"]), chosen, looks), chosen)
        listed = _lists(values, "train.seed", "dataset.fold")
        for variant, inner_label in _variants(values, listed):
            if isinstance(variant.get("name"), str):
                variant["name"] += label + inner_label
            config = validate(variant)
            count = 1 if "train.seed" in listed | sweep else seeds
            later = range(config.train.seed + 1, config.train.seed + count)
            configs += [config, *(varied(config, {"train": {"seed": seed}}) for seed in later)]
    return configs


def varied(config: Config, overrides: Mapping[str, Any]) -> Config:
    return validate(merged(config.model_dump(mode="json"), overrides))


def _axes(sweep: Any, prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Keys may be dotted or nested."""
    if prefix and isinstance(sweep, list):
        yield prefix[:-1], sweep
    elif isinstance(sweep, Mapping):
        for key, value in sweep.items():
            yield from _axes(value, f"{prefix}{key}.")
    else:
        key = f"sweep.{prefix}"[:-1]
        raise InputError(
            f"{key} is {sweep!r}. Give each key a list, as in `sweep: {{train.lr: [0.001, 0.003]}}`."
        )


def _lists(values: Mapping[str, Any], *keys: str) -> dict[str, list[Any]]:
    return {key: value_at(values, key) for key in keys if isinstance(value_at(values, key), list)}


def _variants(
    values: Mapping[str, Any], axes: Mapping[str, list[Any]]
) -> Iterator[tuple[dict[str, Any], str]]:
    """Every combination, with what tells it apart in a run's name."""
    for key in (key for key, choices in axes.items() if not choices):
        raise InputError(f"{key} is an empty list. Give it at least one value.")
    if (count := math.prod(map(len, axes.values()))) > _MOST_RUNS:
        raise InputError(
            f"{', '.join(axes)} make {count:,} runs. Shorten the lists to {_MOST_RUNS:,} or fewer."
        )
    for choices in product(*axes.values()):
        variant, label = dict(values), ""
        for key, choice in zip(axes, choices, strict=True):
            variant = merged(variant, nested(key, choice))
            text = re.sub(r"[^\w.-]+", "_", str(choice)).strip("_")
            label += f"-{key.rpartition('.')[2]}={text}" * (len(axes[key]) > 1)
        yield variant, label


def _defaults(preset: str, written: Mapping[str, Any], looks: Looks) -> dict[str, Any]:
    """The preset's values, as far as they suit the user's classes and data, and the run to fine-tune."""
    values = preset_values(preset)
    if value_at(values, "dataset.name") == "semantickitti" and value_at(written, "dataset.classes"):
        values = merged(values, _OWN_SCANS)
    values = with_plan(values, written, looks)
    if start := value_at(own := overridden(values, written), "train.init_from"):
        run = Path(str(start)).expanduser()
        finished_weights(run)
        shape = _shape_of(run, read_run_config(run, set(references(own))), own)
        reasons = {
            key: "It is that of the run in train.init_from."
            for key in value_at(values, "auto.reasons") or ()
            if value_at(shape, key) is not None and value_at(written, key) is None
        }
        values = merged(overridden(values, shape), {"auto": {"reasons": reasons}})
    return values


def _shape_of(run: Path, start: Config, own: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that a run's weights were made for."""
    model, dataset = (str(value_at(own, f"{key}.name")) for key in ("model", "dataset"))
    try:
        kind, task = model_named(model), dataset_named(dataset).task
    except ValueError:
        return {}  # validation explains it
    if type(start.model) is not kind:
        raise InputError(
            f"train.init_from: {run} is a {start.model.name} model, and {own['preset']} trains "
            f"{model}. Choose a preset of the same model."
        )
    same_task = start.source.task == task
    sections = start.model_dump(mode="json", include={"voxelize", "neighbors"}) if same_task else {}
    if same_task and dataset == "folder":
        features = read_fingerprint(run, start).features
        means = {name: features[name].mean for name in ("intensity", "nir") if name in features}
        sections["dataset"] = {"levels": {name: mean for name, mean in means.items() if mean > 0}}
    return sections | {"model": start.model.inherited(same_task=same_task)}
