"""Why a stage or the training would run, told against the nearest thing that was built."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from feast.config.validation import read_yaml
from feast.pipeline.plan import Plan
from preprocess.cache.reader import ShardReader
from preprocess.errors import InputError
from preprocess.stages.build import ShardTask


def stage_reasons(plan: Plan, stage: str) -> list[str]:
    due = [task for task in plan.tasks(stage) if not task.path.exists()]
    return list(dict.fromkeys(reason for task in due for reason in _shard_reasons(task)))


def training_reasons(plan: Plan) -> list[str]:
    if (plan.run_folder / "training.json").exists():
        return []
    if plan.run_folder.exists():
        return ["this run is not finished"]
    wanted = plan.config.model_dump(mode="json")
    earlier = plan.config.results.root.glob(f"{plan.config.preset}-*/config.yaml")
    changes = [list(differences(read_yaml(path), wanted)) for path in earlier]
    if not changes:
        return ["this preset has no run yet"]
    return min(changes, key=len) or ["the data or the model's code changed"]


def stopped_twins(plan: Plan) -> Iterator[str]:
    """A note on each half-finished run that only changed code or data keeps from going on by itself."""
    if plan.run_folder.exists():
        return
    wanted = plan.config.model_dump(mode="json")
    for path in plan.config.results.root.glob(f"{plan.config.preset}-*/checkpoints/last.safetensors"):
        run = path.parents[1]
        with suppress(InputError):
            if not (run / "training.json").exists() and not any(
                differences(wanted, read_yaml(run / "config.yaml"))
            ):
                yield (
                    f"{run} has these settings and is half finished, but its code or data differ. "
                    "A new run starts. To go on from that one instead, name it in train.resume_from."
                )


def _shard_reasons(task: ShardTask) -> list[str]:
    candidates = []
    for path in task.path.parent.glob(f"{task.shard.name}-*.zarr"):
        try:
            built = ShardReader(path).attributes
        except InputError:
            continue
        if built["dataset"] == task.dataset.settings.name and built["view"] == task.view:
            candidates.append(_against(built, task))
    return min(candidates, key=len, default=["not built yet"])


def _against(built: Mapping[str, Any], task: ShardTask) -> list[str]:
    wanted = task.provenance()
    reasons = list(differences(built["settings"], wanted["settings"], f"{task.stage}."))
    reasons += [
        f"{name} changed" for name, key in wanted["sources"].items() if built["sources"].get(name) != key
    ]
    if built["stage_version"] != wanted["stage_version"]:
        reasons.append("a new release changed this stage")
    if not reasons and built["frames"] != [frame.id for frame in task.shard.frames]:
        return [f"shard {task.shard.name} has other frames"]
    return reasons or [f"raw files of shard {task.shard.name}, or how they are read, changed"]


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in new.items():
        if isinstance(value, Mapping) and isinstance(old.get(key), Mapping):
            yield from differences(old[key], value, f"{prefix}{key}.")
        elif key in old and old[key] != value:  # an earlier release lacks some keys
            yield f"{prefix}{key}: {old[key]} -> {value}"
