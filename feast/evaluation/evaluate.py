"""Score a network on every raw point of the validation split."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from feast.data.batch import Batch, to_device
from feast.data.loader import Request, load_batches
from feast.evaluation.confusion import Confusion
from feast.models.feast_mamba import FeastMamba
from feast.pipeline.plan import Plan
from feast.training.checkpoints import FORMAT_VERSION, load_model
from feast.training.runtime import Runtime, start_runtime
from preprocess.arrays import Array
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.cache.writer import write_shard
from preprocess.datasets.base import IGNORED
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.correspondences import CORRESPONDENCES
from preprocess.stages.ingest import INGEST
from preprocess.stages.store import FrameStore

_log = logging.getLogger(__name__)
_PREDICTIONS = {
    "labels": ArraySpec(("point",), "predicted label in the dataset's own ids, in the file's point order")
}


def validate(model: FeastMamba, plan: Plan, store: FrameStore, runtime: Runtime) -> dict[str, float]:
    confusion = Confusion(model.blueprint.classes)
    for frame, batch in _validation_frames(plan, store, runtime):
        confusion.add(frame.load(INGEST).classes, _predict(model, frame, batch, runtime))
    return confusion.summary()


def evaluate(plan: Plan, threads: int) -> dict[str, Any]:
    """Write the run's predictions.zarr and return its metrics."""
    runtime = start_runtime(plan.config, threads)
    model = load_model(plan.run_folder / "model.safetensors").to(runtime.device)
    overall, with_images, without_images = (Confusion(model.blueprint.classes) for _ in range(3))
    masked = []

    def scored_predictions() -> Iterator[tuple[str, NewEntry]]:
        for frame, batch in _validation_frames(plan, plan.store(), runtime):
            cloud, predicted = frame.load(INGEST), _predict(model, frame, batch, runtime)
            overall.add(cloud.classes, predicted)
            masked.append(cloud.masked)
            if batch.camera_view:
                seen = np.unique(
                    np.concatenate([links.point[links.visible] for links in frame.load(CORRESPONDENCES)])
                )
                blind = _predict(model, frame, replace(batch, camera_view=None), runtime)
                with_images.add(cloud.classes[seen], predicted[seen])
                without_images.add(cloud.classes[seen], blind[seen])
            labels = plan.dataset.class_map.to_ids(cloud.in_file_order(predicted, IGNORED))
            yield frame.id, NewEntry({"labels": labels})

    provenance = {"run": plan.run_folder.name}
    write_shard(
        plan.run_folder / "predictions.zarr", _PREDICTIONS, scored_predictions(), provenance, replace=True
    )
    _log.info(
        "%s: %s",
        plan.run_folder,
        ", ".join(f"{name} {value:.4f}" for name, value in overall.summary().items()),
    )
    metrics = overall.scores() | {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "frames": len(masked),
        "points_masked": sum(masked),
        "confusion": overall.counts.tolist(),
        "data": {
            "simulated": plan.dataset.simulated,
            "official_splits": plan.official,
            "missing": plan.missing,
            "frames_also_trained_on": len(set(plan.splits["train"]) & set(plan.splits["val"])),
        },
        "format_version": FORMAT_VERSION,
    }
    if plan.config.model.camera:
        metrics["in_camera_view"] = {"camera_on": with_images.scores(), "camera_off": without_images.scores()}
    return metrics


def _validation_frames(plan: Plan, store: FrameStore, runtime: Runtime) -> Iterator[tuple[Frame, Batch]]:
    requests = [Request([frame_id], None) for frame_id in plan.splits["val"]]
    with progress("validate", len(requests), "frames") as bar:
        for batch in load_batches(store, plan.config, requests, runtime.loader_workers):
            yield store.frame(batch.frame_ids[0]), to_device(batch, runtime.device)
            bar.update()


@torch.no_grad()
def _predict(model: FeastMamba, frame: Frame, batch: Batch, runtime: Runtime) -> Array:
    """A class for every raw point, in the cache's order. Masked points get none."""
    classes = model.eval()(batch, runtime.execution).logits.argmax(dim=1).cpu().numpy()
    return np.pad(classes, (0, frame.load(INGEST).masked), constant_values=IGNORED)
