"""Score a finished or stopped run on any labelled data. No shard is written, and the run is not changed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from feast.config.runs import check_is_run, checkpoint_path
from feast.evaluation.scorer import Scorer
from feast.predict.labelled_data import ClassMatch, Selection, open_labelled_data
from feast.predict.labeller import Labeller
from preprocess.errors import InputError
from preprocess.intake.options import Options
from preprocess.progress import progress


def evaluate(
    run: str | os.PathLike[str],
    root: str | os.PathLike[str] | None = None,
    *,
    frames: Sequence[str] = (),
    split: str | None = None,
    dataset: str | None = None,
    classes: Mapping[str, str] | None = None,
    checkpoint: str | None = None,
    options: Options | None = None,
    device: str = "auto",
    trust_code: bool = False,
) -> dict[str, Any]:
    """The scores of metrics.json. The arguments are the options of `feast-mamba evaluate`."""
    weights = _weights_of(Path(run), checkpoint)
    if Path(run).is_file() and not root:
        raise InputError(f"{run} does not say where its data lies. Name the labelled data's folder as ROOT.")
    labeller = Labeller(run, device=device, trust_code=trust_code, weights=weights)
    match, scorer = ClassMatch(labeller.dataset.class_map, classes or {}), Scorer(labeller.dataset)
    selection = Selection(Path(root) if root else None, dataset, split, frames)
    with labeller.code.in_force(), TemporaryDirectory() as scratch:
        data = open_labelled_data(labeller, selection, match, options or Options(), Path(scratch))
        with progress("evaluate", len(data.frame_ids), "frames") as bar:
            for frame_id in data.frame_ids:
                scorer.add(*data.label(frame_id))
                bar.update()
    if not scorer.confusion.counts.any():
        raise InputError(
            f"no point of {data.title} has one of the run's classes, "
            f"{', '.join(scorer.confusion.names)}. {match.remedy}"
        )
    return scorer.scores() | {
        "confusion": scorer.confusion.counts.tolist(),
        "frames": len(data.frame_ids),
        "weights": str(weights),
        "data": data.title,
        "simulated": data.simulated,
        "not_scored": dict(match.unmatched),
    }


def _weights_of(run: Path, checkpoint: str | None) -> Path:
    """Those that the run kept. Of a stopped run, the latest."""
    check_is_run(run)
    kept = run if run.is_file() else run / "model.safetensors"
    saved = checkpoint_path(run, checkpoint or "last")
    if kept.exists() and not checkpoint:
        return kept
    if saved.exists():
        return saved
    if checkpoint == "best" and checkpoint_path(run, "last").exists():
        raise InputError(
            f"{run} has no best checkpoint. Training saves one when it validates with `train.keep: best`. "
            "Leave --checkpoint out."
        )
    remedy = "Leave --checkpoint out." if kept.exists() else "Let its training go on until it saves one."
    raise InputError(f"{run} has no {saved.relative_to(run)}. {remedy}")
