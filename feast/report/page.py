"""report.html: one self-contained page, made from a run's own files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from feast.report.scores import HEADLINES
from feast.view.colours import ERRORS, class_colour
from feast.view.templates import templates

_HELD_OUT = {
    "scenes": {"miou_present": "Held-out mIoU, classes present", "oa": "Held-out overall accuracy"},
    "classification": {"oa": "Held-out overall accuracy", "macc": "Held-out mean accuracy"},
    "parts": {"instance_miou": "Held-out instance mIoU", "class_miou": "Held-out class mIoU"},
}


@dataclass(frozen=True)
class Curve:
    title: str
    top: float  # of the axis
    points: list[tuple[int, float]]  # epoch, value


@dataclass(frozen=True)
class ConfusionTable:
    """Without the rows and columns that hold nothing."""

    columns: list[str]
    rows: list[tuple[str, list[tuple[int, float, bool]]]]  # count, share of the row, whether it is a hit


def render_report(run_folder: Path, own_curves: Mapping[str, str] | None = None) -> str:
    """`own_curves` gives titles to the terms that the model logs."""
    metrics, training = (
        json.loads((run_folder / name).read_bytes()) for name in ("metrics.json", "training.json")
    )
    tta, config = run_folder / "metrics-tta.json", (run_folder / "config.yaml").read_text(encoding="utf-8")
    task, epochs = metrics["data"]["task"], training["epochs"]
    titles = {"loss": "Training loss", **_HELD_OUT[task], **(own_curves or {})}
    worst = metrics.get("worst_frames", [])
    files = [file for frame in worst for file in frame["pictures"].values() if (run_folder / file).exists()]
    template = templates("feast.report").get_template("report.html")
    return template.render(
        run=run_folder.resolve().name,
        metrics=metrics,
        augmented=json.loads(tta.read_bytes()) if tta.exists() else None,
        headline=HEADLINES[task],
        training=training,
        curves=[_curve(name, title, epochs) for name, title in titles.items() if name in epochs[-1]],
        class_curves=_class_curves(epochs, metrics),
        confusion=_confusion_table(metrics),
        colours={name: class_colour(number) for number, name in enumerate(metrics["per_class"])},
        errors=ERRORS.values(),
        worst=worst,
        pictures={file: (run_folder / file).read_bytes() for file in files},
        config=config,
        seed=yaml.safe_load(config)["train"]["seed"],
    )


def _curve(name: str, title: str, epochs: list[dict[str, Any]]) -> Curve:
    points = [(record["epoch"], record[name]) for record in epochs if name in record]
    highest = max(value for _, value in points) or 1.0
    unit = 10 ** np.floor(np.log10(highest))
    return Curve(title, float(next(n * unit for n in (1, 2, 4, 6, 8, 10) if n * unit >= highest)), points)


def _class_curves(epochs: list[dict[str, Any]], metrics: dict[str, Any]) -> list[Curve]:
    """Of the classes that have held-out points."""
    records = [record for record in epochs if "per_class" in record]
    return [
        Curve(name, 1.0, [(record["epoch"], record["per_class"][name]) for record in records])
        for name, points in metrics["class_points"].items()
        if points and len(records) > 1
    ]


def _confusion_table(metrics: dict[str, Any]) -> ConfusionTable:
    counts, names = np.array(metrics["confusion"]), [*metrics["per_class"], "no label"]
    totals = counts.sum(axis=1)
    columns = np.flatnonzero(counts.sum(axis=0) + np.r_[totals, 0])
    rows = [
        (names[row], [(counts[row, at], counts[row, at] / totals[row], at == row) for at in columns])
        for row in np.flatnonzero(totals)
    ]
    return ConfusionTable([names[column] for column in columns], rows)
