"""report.html: one self-contained page, made from a run's own files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ACCURACIES = {"oa": "Overall accuracy", "macc": "Mean accuracy"}
_HEADLINES = {
    "scenes": {"miou": "mIoU, official", "miou_present": "mIoU, classes present", **_ACCURACIES},
    "classification": _ACCURACIES,
    "parts": {"instance_miou": "Instance mIoU", "class_miou": "Class mIoU", "oa": "Point accuracy"},
}
_CURVES = {
    "loss": "Training loss",
    "miou_present": "Held-out mIoU, classes present",
    "oa": "Held-out overall accuracy",
    "cosine_range": "Mean |cosine|, voxel and range features",
    "cosine_points": "Mean |cosine|, those and point features",
}


@dataclass(frozen=True)
class Curve:
    title: str
    top: float
    points: list[tuple[float, float]]  # shares of the plot's width and height


def render_report(run_folder: Path) -> str:
    metrics, training = (
        json.loads((run_folder / name).read_bytes()) for name in ("metrics.json", "training.json")
    )
    tta = run_folder / "metrics-tta.json"
    pages = Environment(loader=PackageLoader("feast.report", "."), autoescape=True, undefined=StrictUndefined)
    pages.filters["percent"] = lambda fraction: f"{100 * fraction:.1f}"
    pages.filters["grouped"] = "{:,}".format
    return pages.get_template("report.html").render(
        run=run_folder.name,
        metrics=metrics,
        augmented=json.loads(tta.read_bytes()) if tta.exists() else None,
        headline=_HEADLINES[metrics["data"]["task"]],
        training=training,
        curves=[_curve(name, training["epochs"]) for name in _CURVES if name in training["epochs"][-1]],
        config=(run_folder / "config.yaml").read_text(encoding="utf-8"),
    )


def _curve(name: str, epochs: list[dict[str, Any]]) -> Curve:
    values = {record["epoch"]: record[name] for record in epochs if name in record}
    top = max(values.values()) or 1.0
    return Curve(_CURVES[name], top, [(epoch / len(epochs), value / top) for epoch, value in values.items()])
