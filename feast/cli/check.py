"""An audit of the configured data, from the raw files alone."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from feast.pipeline.plan import Plan
from feast.report import audit
from feast.report.estimate import estimate_cache
from feast.view.panels import overview_rows
from feast.view.sheet import compose, write_png
from feast.view.subject import Subject
from feast.view.templates import counted, duration
from preprocess.datasets.base import RawFrame
from preprocess.errors import InputError
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST

# Frames read from each split, and frames taken through every stage
_SCENES, _OBJECTS = (16, 4), (400, 64)
_PICTURES = 3


def check(plan: Plan, out: Path, *, as_json: bool) -> None:
    """A frame that cannot be read is an error, raised after the rest has been reported."""
    summary = data_summary(plan, out)
    print(json.dumps(summary, indent=1) if as_json else "\n".join(_lines(summary)))
    if errors := summary["errors"]:
        raise InputError("\n".join(errors[:5] + [f"and {len(errors) - 5} more."] * (len(errors) > 5)))


def data_summary(plan: Plan, out: Path) -> dict[str, Any]:
    to_read, to_build = _SCENES if plan.dataset.task == "scenes" else _OBJECTS
    raw = {frame.id: frame for shard in plan.shards for frame in shard.frames}
    samples = {split: audit.evenly_spaced(ids, to_read) for split, ids in plan.splits.items()}
    by_id, errors = _read(plan, [raw[name] for ids in samples.values() for name in ids])
    audits = list(by_id.values())
    by_split = {split: [by_id[name] for name in ids if name in by_id] for split, ids in samples.items()}
    frames = [audit.read_frame(plan, raw[one.id]) for one in audit.evenly_spaced(audits, to_build)]
    blind = [audit.read_frame(plan, raw[one.id]) for one in [one for one in audits if one.blind][:1]]
    pictured = {frame.id: frame for frame in blind + audit.evenly_spaced(frames, _PICTURES)}
    summary = {
        "preset": plan.config.preset,
        "simulated": plan.dataset.simulated,
        "classes_count": "objects" if plan.dataset.task == "classification" else "points",
        "splits": {name: audit.summarise_split(plan, name, read) for name, read in by_split.items() if read},
        "ranges": audit.value_ranges(plan, audits),
        "cameras": audit.camera_coverage(audits),
        "estimate": estimate_cache(plan, frames, median(one.read_seconds for one in audits)),
        "pictures": [str(_draw(plan, frame, out)) for frame in pictured.values()],
    }
    return summary | {"warnings": list(audit.data_warnings(plan, audits, summary)), "errors": errors}


def _read(plan: Plan, frames: Sequence[RawFrame]) -> tuple[dict[str, audit.FrameAudit], list[str]]:
    audits, errors = {}, {}
    with progress("check", len(frames), "frames") as bar:
        for raw in frames:
            try:
                audits[raw.id] = audit.audit_frame(plan, raw)
            except InputError as error:
                errors[raw.id] = f"frame {raw.id}: {error}"
            bar.update()
    if not audits:
        raise InputError(f"no frame of the sample can be read. The first is {errors[frames[0].id]}")
    return audits, list(errors.values())


def _draw(plan: Plan, frame: Frame, out: Path) -> Path:
    subject = Subject(frame, plan.dataset, [INGEST.name, CORRESPONDENCES.name])
    path = out / (re.sub(r"[^\w.-]", "-", frame.id) + ".png")
    write_png(path, compose(subject.title, overview_rows(subject)))
    return path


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
    yield from _class_table(summary)
    ranges = [[name, *(f"{x:,.3f}" for x in values.values())] for name, values in summary["ranges"].items()]
    yield from _table([["value", "min", "mean", "max"], *ranges])
    if cameras["frames_with_images"]:
        each = ", ".join(f"{share:.1%}" for share in cameras["in_each_image"])
        yield f"\ncameras: {cameras['in_any_image']:.1%} of the points lie in an image (by camera: {each})"
    else:
        yield "\ncameras: none"
    costs = [
        [name, f"{cost['bytes'] / 1e6:,.1f}", duration(cost["seconds"])]
        for name, cost in (estimate["stages"] | {"total": estimate}).items()
    ]
    yield from _table(
        [[f"estimate from {counted(estimate['frames_built'], 'frame')}", "MB", "on one core"], *costs]
    )
    yield f"\npictures: {', '.join(summary['pictures'])}"
    yield from [f"warning: {warning}" for warning in summary["warnings"]] or ["no warnings"]


def _class_table(summary: dict[str, Any]) -> Iterator[str]:
    splits = summary["splits"]
    columns = [[f"{summary['classes_count']} read", *next(iter(splits.values()))["classes"], "(no label)"]]
    for name, split in splits.items():
        counts = [*split["classes"].values(), split["unlabelled"]]
        columns.append([name, *(f"{count:,} {count / sum(counts):6.1%}" for count in counts)])
    return _table(list(zip(*columns, strict=True)))


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for name, *cells in rows:
        yield "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
