"""Pictures of one cached frame."""

from pathlib import Path

from feast.evaluation.predictions import read_prediction
from feast.pipeline.plan import Plan
from feast.view.page import render_page
from feast.view.panels import sheet_rows
from feast.view.ply import write_ply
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
    predicted = None
    if run or plan.run_folder.exists():
        try:
            predicted = read_prediction(run or plan.run_folder, frame, plan.dataset)
            print(f"predictions from {run or plan.run_folder}")
        except InputError as error:
            if run:
                raise
            print(f"no predictions are shown: {error}")
    else:
        print("no predictions are shown: this config has no run yet.")

    subject = Subject(frame, plan.dataset, stages, predicted, choose_voxel(frame, stages, voxel))
    if suffix == ".png":
        write_png(out, compose(subject.title, sheet_rows(subject)))
    elif suffix == ".html":
        write_text(out, render_page(subject))
    else:
        write_ply(out, subject)
    print(f"wrote {out}")
