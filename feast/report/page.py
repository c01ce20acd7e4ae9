"""report.html: one self-contained page, made from a run's own files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from feast.config.presets import value_at
from feast.config.validation import flattened
from feast.report.curves import class_curves, epoch_ticks, training_curves
from feast.report.scores import HEADLINES
from feast.view.colours import ERRORS, class_colour
from feast.view.templates import templates

_FILES = (
    "metrics.json",
    "metrics-tta.json",
    "training.json",
    "config.yaml",
    "model.safetensors",
    "predictions.zarr/",
    "logs/",
)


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
    task, settings = metrics["data"]["task"], yaml.safe_load(config)
    worst = metrics.get("worst_frames", [])
    files = [file for frame in worst for file in frame["pictures"].values() if (run_folder / file).exists()]
    template = templates("feast.report").get_template("report.html")
    return template.render(
        run=run_folder.resolve().name,
        metrics=metrics,
        augmented=json.loads(tta.read_bytes()) if tta.exists() else None,
        headline=HEADLINES[task],
        training=training,
        curves=training_curves(training["epochs"], task, own_curves or {}),
        class_curves=class_curves(training["epochs"], metrics["class_points"]),
        epoch_ticks=epoch_ticks(len(training["epochs"])),
        confusion=_confusion_table(metrics),
        colours={name: class_colour(number) for number, name in enumerate(metrics["per_class"])},
        errors=ERRORS.values(),
        worst=worst,
        pictures={file: (run_folder / file).read_bytes() for file in files},
        config=config,
        seed=settings["train"]["seed"],
        plan=_plan(settings),
        patches=value_at(settings, "patches.voxels") and value_at(settings, "patches.per_epoch"),
        files=[name for name in _FILES if (run_folder / name).exists()],
    )


def _plan(settings: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Name, value and reason of each setting that was derived from the data."""
    reasons, values = (settings.get("auto") or {}).get("reasons") or {}, dict(flattened(settings))

    def value_of(name: str) -> str:
        """A whole section may have one reason."""
        inner = ((key.removeprefix(f"{name}."), values[key]) for key in values if key.startswith(f"{name}."))
        return values.get(name, ", ".join(f"{key}: {value}" for key, value in inner))

    return [(name, value_of(name), reason) for name, reason in reasons.items()]


def _confusion_table(metrics: dict[str, Any]) -> ConfusionTable:
    counts, names = np.array(metrics["confusion"]), [*metrics["per_class"], "no label"]
    totals = counts.sum(axis=1)
    columns = np.flatnonzero(counts.sum(axis=0) + np.r_[totals, 0])
    rows = [
        (names[row], [(counts[row, at], counts[row, at] / totals[row], at == row) for at in columns])
        for row in np.flatnonzero(totals)
    ]
    return ConfusionTable([names[column] for column in columns], rows)
