"""What the cache holds for a config."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from feast.pipeline.plan import Plan
from feast.pipeline.reasons import stage_reasons, training_reasons
from preprocess.cache.reader import ShardReader
from preprocess.errors import InputError
from preprocess.files import bytes_in, whole_file


def inspect(plan: Plan, frame_id: str | None, export: Path | None, *, as_json: bool) -> None:
    summary = _frame_summary(plan, frame_id, export) if frame_id else cache_summary(plan)
    print(json.dumps(summary, indent=1) if as_json else (_frame_table if frame_id else _cache_table)(summary))


def cache_summary(plan: Plan) -> dict[str, Any]:
    stages = {name: _stage_summary(plan, name) for name in plan.config.all_stages}
    paths = plan.stage_paths("ingest")
    facts = [frame for path in paths if path.exists() for frame in ShardReader(path).attributes["facts"]]
    return {
        "preset": plan.config.preset,
        "cache": str(plan.config.cache.root),
        "run": str(plan.run_folder),
        "splits": {split: len(frames) for split, frames in plan.splits.items()},
        "frames": sum(len(shard.frames) for shard in plan.shards),
        "points": sum(frame["points"] for frame in facts),
        "points_masked": sum(frame["masked"] for frame in facts),
        "bytes": sum(stage["bytes"] for stage in stages.values()),
        "complete": all(stage["complete"] for stage in stages.values() if stage["needed"]),
        "stages": stages,
        "would_train_because": training_reasons(plan),
    }


def _stage_summary(plan: Plan, name: str) -> dict[str, Any]:
    tasks, paths, configured = plan.tasks(name), plan.stage_paths(name), plan.config.all_stages[name]
    faults = {path: ShardReader.fault_of(path, configured.stage.arrays) for path in paths if path.exists()}
    whole = [task for task in tasks if task.path in faults and not faults[task.path]]
    return {
        "key": plan.stage_key(name),
        "needed": name in plan.config.needed_stages,
        "built_in_loader": name in plan.config.loader_stages,
        "complete": len(whole) == len(paths),
        "settings": configured.described(),
        "shards": len(paths),
        "shards_built": len(whole),
        "frames": sum(len(task.shard.frames) for task in whole if not task.view),
        "bytes": sum(map(bytes_in, faults)),
        "would_run_because": stage_reasons(plan, name) if name in plan.config.needed_stages else [],
        "damage": [fault for fault in faults.values() if fault],
        "paths": list(map(str, paths)),
    }


def _frame_summary(plan: Plan, frame_id: str, export: Path | None) -> dict[str, Any]:
    built = plan.built_stages(frame_id)
    arrays: dict[str, Any] = plan[frame_id]
    if export:
        if export.suffix != ".npz":
            raise InputError(f"--export writes a NumPy archive: give {export} the ending .npz.")
        with whole_file(export) as draft, draft.open("wb") as file:
            np.savez(file, **arrays)
    shapes = {name: {"shape": array.shape, "dtype": array.dtype.name} for name, array in arrays.items()}
    unbuilt = [name for name in plan.config.needed_stages if name not in built]
    return {"frame": frame_id, "stages_not_built": unbuilt, "arrays": shapes}


def _cache_table(summary: dict[str, Any]) -> str:
    splits = ", ".join(f"{count} {split}" for split, count in summary["splits"].items())
    lines = [
        f"{summary['preset']}: {summary['frames']} frames ({splits}) in {summary['cache']}",
        f"{summary['points']:,} points ingested, {summary['points_masked']:,} masked",
        f"run: {summary['run']}",
        f"\n{'stage':<16}{'state':<12}{'shards':>8}{'frames':>8}{'MB':>10}  settings",
    ]
    for name, stage in summary["stages"].items():
        unbuilt = "to build" if stage["needed"] else "in loader" if stage["built_in_loader"] else "not needed"
        state = "complete" if stage["complete"] else unbuilt
        shards = f"{stage['shards_built']}/{stage['shards']}"
        settings = json.dumps(stage["settings"]).replace('"', "")[1:-1]
        lines.append(
            f"{name:<16}{'damaged' if stage['damage'] else state:<12}{shards:>8}{stage['frames']:>8}"
            f"{stage['bytes'] / 1e6:>10.1f}  {settings}".rstrip()
        )
    reasons = {name: stage["would_run_because"] for name, stage in summary["stages"].items()}
    for name, causes in (reasons | {"train": summary["would_train_because"]}).items():
        if causes:
            lines.append(f"{name} would run: {'; '.join(causes[:4])}" + (" ..." if causes[4:] else ""))
    return "\n".join([*lines, *(fault for stage in summary["stages"].values() for fault in stage["damage"])])


def _frame_table(summary: dict[str, Any]) -> str:
    lines = [f"{name:<24}{array['dtype']:<9}{array['shape']}" for name, array in summary["arrays"].items()]
    return "\n".join(lines + [f"{name} is not built yet" for name in summary["stages_not_built"]])
