"""Read a sample of the raw frames, and sum it up as JSON values and pictures."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from feast.check import audit
from feast.check.estimate import estimate_cache
from feast.config.presets import value_at
from feast.config.schema import Config
from feast.pipeline.plan import Plan
from feast.view.panels import overview_rows
from feast.view.sheet import compose, write_png
from feast.view.subject import Subject
from preprocess.datasets.base import RawFrame
from preprocess.errors import InputError
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST

# Frames read from each split, and frames taken through every stage
_SCENES, _OBJECTS = (16, 4), (400, 64)
_PICTURES = 3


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
        "fingerprint": plan.fingerprint and plan.fingerprint.model_dump(),
        "plan": _derived(plan.config),
        "cameras": audit.camera_coverage(audits),
        "estimate": estimate_cache(plan, frames, median(one.read_seconds for one in audits)),
        "pictures": [str(_draw(plan, frame, out)) for frame in pictured.values()],
    }
    return summary | {"warnings": list(audit.data_warnings(plan, audits, summary)), "errors": errors}


def _derived(config: Config) -> dict[str, Any]:
    values, reasons = config.model_dump(mode="json"), config.auto.reasons.items()
    settings = {key: {"value": value_at(values, key), "reason": reason} for key, reason in reasons}
    return {"settings": settings, "minutes": config.auto.estimate}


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
