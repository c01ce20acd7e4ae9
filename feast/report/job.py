"""The report's job: `python -m feast.report.job KEY` draws a run's worst frames and writes the pages."""

import json
import sys
from functools import partial
from pathlib import Path

from feast.evaluation.predictions import read_prediction
from feast.models.base import model_of
from feast.pipeline.faults import exit_on_fault
from feast.pipeline.plan import Plan
from feast.pipeline.steps import frozen_plan_link
from feast.pipeline.work import with_repairs
from feast.report.page import render_report
from feast.report.runs import render_runs
from feast.view.render import Rendering
from feast.view.sheet import encoded
from feast.view.subject import Subject
from preprocess.files import whole_folder, write_text
from preprocess.stages.ingest import INGEST

_PICTURE_SIZE = (480, 300)


def write_report(plan: Plan) -> None:
    run, root = plan.run_folder, plan.config.results.root
    with whole_folder(run / "worst", replace=True) as draft:
        for worst in json.loads((run / "metrics.json").read_bytes())["worst_frames"]:
            frame = plan.store.frame(worst["frame"])
            predicted = read_prediction(run, frame, plan.dataset)
            subject = Subject(frame, plan.dataset, [INGEST.name], predicted).thinned()
            rendering = Rendering(subject.xyz, subject.cloud.kind, _PICTURE_SIZE)
            for name, file in worst["pictures"].items():
                colouring = subject.measured[name] if name == "height" else subject.labels[name]
                (draft / Path(file).name).write_bytes(encoded(rendering.paint_large(colouring.rgb), ".jpg"))
    write_text(run / "report.html", render_report(run, model_of(plan.config).curve_titles))
    write_text(root / "index.html", render_runs(root))


if __name__ == "__main__":
    with exit_on_fault():
        frozen = Plan.read(frozen_plan_link("report", sys.argv[1]))
        with_repairs(frozen, partial(write_report, frozen))
