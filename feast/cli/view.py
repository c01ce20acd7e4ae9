"""Pictures of one cached frame."""

from dataclasses import replace
from pathlib import Path

from feast.evaluation.predictions import read_confidence, read_prediction
from feast.pipeline.plan import Plan
from feast.view.coordinates import file_coordinates
from feast.view.page import render_page
from feast.view.panels import sheet_rows
from feast.view.ply import write_ply
from feast.view.run_names import run_title
from feast.view.sheet import compose, write_png
from feast.view.subject import Subject
from feast.view.voxel import choose_voxel
from preprocess.errors import InputError
from preprocess.files import write_text


def view(plan: Plan, frame_id: str, out: Path, run: Path | None, voxel: int | None) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".png", ".html", ".ply"):
        raise InputError(f"give {out} the ending .png (a sheet of pictures), .html (3D) or .ply.")
    frame, stages = plan.store.frame(frame_id), plan.built_stages(frame_id)
    if unbuilt := [name for name in plan.config.needed_stages if name not in stages]:
        print(f"not shown, since they are not built yet: {', '.join(unbuilt)}")
    if skipped := [name for name in plan.config.loader_stages if name not in stages]:
        print(f"to see more, run `snakemake --cores all {' '.join(skipped)}`, which training does not need")
    subject = _with_run(Subject(frame, plan.dataset, stages), run, plan.run_folder)
    subject = replace(subject, voxel=choose_voxel(frame, stages, voxel))
    if suffix == ".png":
        title = f"{subject.title}; run {subject.run}" if subject.run else subject.title
        write_png(out, compose(title, sheet_rows(subject)))
    elif suffix == ".html":
        shown = subject.thinned()
        write_text(out, render_page(shown, file_coordinates(shown, plan.store.shard_of(frame_id))))
    else:
        write_ply(out, subject)
    print(f"wrote {out}")


def _with_run(subject: Subject, asked: Path | None, own: Path) -> Subject:
    """Only a run that was asked for must have the frame."""
    run = asked or own
    if not asked and not own.exists():
        print("no predictions are shown: this config has no run yet.")
        return subject
    try:
        predicted = read_prediction(run, subject.frame, subject.dataset)
    except InputError as error:
        if asked:
            raise
        print(f"no predictions are shown: {error}")
        return subject
    print(f"predictions from {run}")
    confidence = read_confidence(run, subject.frame)
    return replace(subject, predicted=predicted, confidence=confidence, run=run_title(run))
