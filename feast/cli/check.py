"""Print an audit of the configured data."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from feast.check.device import device_lines, device_summary
from feast.check.summary import data_summary
from feast.cli.table import table
from feast.pipeline.plan import Plan
from feast.view.templates import counted, duration
from preprocess.errors import InputError
from preprocess.intake.span import Span


def check(plan: Plan, out: Path, *, as_json: bool) -> None:
    """An unusable GPU or an unreadable frame is an error, raised after the rest has been reported."""
    summary = data_summary(plan, out) | {"device": device_summary(plan.config.ops)}
    print(json.dumps(summary, indent=1) if as_json else "\n".join(_lines(summary)))
    if errors := summary["device"]["errors"] + summary["errors"]:
        raise InputError("\n".join(errors[:5] + [f"and {len(errors) - 5} more."] * (len(errors) > 5)))


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    splits, cameras, estimate = summary["splits"], summary["cameras"], summary["estimate"]
    yield summary["preset"] + " (simulated)" * summary["simulated"]
    for name, split in splits.items():
        read, points = len(split["frames_read"]), split["points_per_frame"]
        sample = "all read" if read == split["frames"] else f"an evenly spaced sample of {read} read"
        yield (
            f"{name}: {counted(split['frames'], 'frame')}, {sample}; "
            f"{points['min']:,} to {points['max']:,} points a frame, {split['points_masked']:,} masked"
        )
    if sizes := (summary["fingerprint"] or {}).get("geometry"):
        spacing, extent = (Span(*sizes[name]) for name in ("spacing", "extent"))
        yield f"the training clouds are {extent} m wide, and their points lie {spacing} m apart"
    yield from _class_table(summary)
    ranges = [[name, *(f"{x:,.3f}" for x in values.values())] for name, values in summary["ranges"].items()]
    yield from table([["value", "min", "mean", "max"], *ranges])
    if cameras["frames_with_images"]:
        each = ", ".join(f"{share:.1%}" for share in cameras["in_each_image"])
        yield f"\ncameras: {cameras['in_any_image']:.1%} of the points lie in an image (by camera: {each})"
    else:
        yield "\ncameras: none"
    costs = [
        [name, f"{cost['bytes'] / 1e6:,.1f}", duration(cost["seconds"])]
        for name, cost in (estimate["stages"] | {"total": estimate}).items()
    ]
    yield from table(
        [[f"estimate from {counted(estimate['frames_built'], 'frame')}", "MB", "on one core"], *costs]
    )
    yield from _plan_lines(summary["plan"])
    yield from ["", *device_lines(summary["device"])]
    yield f"\npictures: {', '.join(summary['pictures'])}"
    yield from [f"warning: {warning}" for warning in summary["warnings"]] or ["no warnings"]


def _plan_lines(plan: dict[str, Any]) -> Iterator[str]:
    if plan["settings"]:
        yield "\nthe plan, which any key in the config overrides:"
    for key, setting in plan["settings"].items():
        yield f"  {key}: {json.dumps(setting['value'])}\n      {setting['reason']}"
    if plan["minutes"]:
        yield f"all of it takes about {duration(60 * plan['minutes'])} on one core"


def _class_table(summary: dict[str, Any]) -> Iterator[str]:
    splits = summary["splits"]
    columns = [[f"{summary['classes_count']} read", *next(iter(splits.values()))["classes"], "(no label)"]]
    for name, split in splits.items():
        counts = [*split["classes"].values(), split["unlabelled"]]
        columns.append([name, *(f"{count:,} {count / sum(counts):6.1%}" for count in counts)])
    return table(list(zip(*columns, strict=True)))
