"""The training loop. Started again, it goes on from its last checkpoint as if it had never stopped."""

import logging
import math
import time
from collections.abc import Iterator
from importlib.metadata import version
from itertools import islice
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import yaml
from torch.utils.tensorboard import SummaryWriter

from feast.config.fingerprint import FORMAT_VERSION
from feast.data.loader import Drawn, TrainingBatches, load
from feast.data.samplers import AnyBatch
from feast.evaluation.evaluate import score
from feast.evaluation.predictor import Predictor
from feast.models.blueprint import Blueprint
from feast.models.catalogue import Network, build_network
from feast.pipeline.plan import Plan
from feast.training import checkpoints
from feast.training.fine_tuning import start_from
from feast.training.fingerprint import training_fingerprint
from feast.training.interruption import StoppedError, StopRequest, stop_requests
from feast.training.norms import NormWarmup
from feast.training.optimiser import IMAGE_BACKBONE, learning_rate, make_optimiser
from feast.training.runtime import naming_memory, start_runtime
from feast.training.schedule import Schedule
from feast.training.update import Outcome, accumulate_gradients, apply_gradients, share_gradients
from preprocess.errors import InputError
from preprocess.files import remove_drafts, write_text
from preprocess.progress import progress

_log = logging.getLogger(__name__)
_TRAINING_MEMORY = (
    "Lower train.voxel_budget, or set train.checkpoint_activations: true. "
    "If one frame is too much, lower train.max_points (FEAST-Mamba) or model.points (Point Cloud Mamba)."
)


def train(plan: Plan, threads: int) -> dict[str, Any]:
    """Write model.safetensors, and return the run's summary."""
    run = plan.run_folder
    trainer = Trainer(plan, threads)
    if not trainer.runtime.ranks.leads:
        trainer.fit()
        return {}
    write_text(run / "config.yaml", yaml.safe_dump(plan.config.model_dump(mode="json"), sort_keys=False))
    for which in ("last", "best"):
        remove_drafts(checkpoints.checkpoint_path(run, which))
    trainer.fit()
    state, kept = trainer.progress, "best" if trainer.keeps_best else "last"
    checkpoints.export_weights(checkpoints.checkpoint_path(run, kept), run / "model.safetensors")
    return {
        "format_version": FORMAT_VERSION,
        "version": version("feast-mamba"),
        "frames": len(plan.splits["train"]),
        "steps": state.step,
        "seconds": state.seconds,
        "device": trainer.runtime.device.type,
        "rebuilt_share": state.rebuilt / state.drawn,
        "kept": kept,
        "kept_epoch": state.best_epoch or len(state.epochs),
        "fingerprint": training_fingerprint(plan).model_dump(),
        "epochs": state.epochs,
    }


def blueprint_of(plan: Plan) -> Blueprint:
    config = plan.config
    return Blueprint(
        model=config.model.model_dump(exclude={"image_encoder"}),  # type: ignore[arg-type]  # it may be a path
        task=plan.dataset.task,
        image_architecture=plan.encoder.architecture if plan.encoder else None,
        levels=config.voxelize.levels,
        neighbours=config.neighbors.k,
        features=plan.dataset.features,
        classes=tuple(plan.dataset.class_map.names),
        categories=len(plan.dataset.categories),
    )


def new_model(plan: Plan) -> Network:
    torch.manual_seed(plan.config.train.seed)
    model = build_network(blueprint_of(plan), plan.encoder.weights if plan.encoder else None)
    if start := plan.config.train.init_from:
        start_from(start / "model.safetensors", model, blueprint_of(plan))
    return model


class Trainer:
    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self.settings = plan, plan.config.train
        self.keeps_best = (
            self.settings.keep == "best" and plan.dataset.has_validation
        )  # never on a test split
        self.runtime = start_runtime(plan.config, threads)
        self.schedule = Schedule(plan.splits["train"], self.settings, self.runtime.ranks)
        self.model = new_model(plan).to(self.runtime.device)
        frozen = plan.encoder and not self.settings.image_lr_scale
        self._frozen = self.model.get_submodule(IMAGE_BACKBONE).requires_grad_(False) if frozen else None
        self._norms = NormWarmup(self.model, self.schedule.steps)
        self.optimiser = make_optimiser(self.model, self.settings)
        self.progress = checkpoints.Progress()
        if (last := checkpoints.checkpoint_path(plan.run_folder, "last")).exists():
            self.progress = checkpoints.restore_checkpoint(last, self.model, self.optimiser)
            _log.info("resuming after step %d of %d", self.progress.step, self.schedule.steps)
        self._saved_at = time.monotonic()

    def fit(self) -> None:
        leads, folder = self.runtime.ranks.leads, self.plan.run_folder / "tensorboard"
        with (
            TemporaryDirectory() as discarded,
            SummaryWriter(folder if leads else discarded, purge_step=self.progress.step + 1) as curves,
            stop_requests(listening=leads) as stop,
        ):
            try:
                self._loop(curves, stop)
            except StoppedError:
                self._save("last")
                raise InputError(
                    f"told to stop. Step {self.progress.step} is saved; the same command goes on from there."
                ) from None

    def _loop(self, curves: SummaryWriter, stop: StopRequest) -> None:
        done, steps = self.progress.step, self.schedule.steps
        if len(self.progress.epochs) < self.schedule.epochs_ended(done):  # stopped while validating
            self._end_epoch(curves, stop)
        batches, unread = self.batches(), []
        with progress("train", steps, "steps", done, shown=self.runtime.ranks.leads) as bar:
            for step in range(done + 1, steps + 1):
                unread.append((step, self.take_step(batches)))
                epoch_ends = self.schedule.epochs_ended(step) > self.schedule.epochs_ended(step - 1)
                stopping = stop.made
                save_due = time.monotonic() - self._saved_at >= 60 * self.settings.save_minutes
                # The device stays a step ahead, except that nothing is saved before every step is checked.
                while len(unread) > (0 if epoch_ends or save_due or stopping else 1):
                    bar.set_postfix(loss=self._record(*unread.pop(0), curves), refresh=False)
                    bar.update()
                if stopping:
                    raise StoppedError
                if save_due:
                    self._save("last")
                if epoch_ends:
                    self._end_epoch(curves, stop)

    def batches(self) -> Iterator[Drawn]:
        make = TrainingBatches(self.plan.store(), self.plan.config, self.plan.splits["train"])
        requests = self.schedule.requests_from(self.progress.step)
        return load(make, requests, self.runtime.loader_workers, pinned=self.runtime.on_gpu)

    def take_step(self, batches: Iterator[Drawn]) -> Outcome:
        config, step, steps = self.plan.config, self.progress.step, self.schedule.steps
        torch.manual_seed(
            int(np.random.default_rng([self.settings.seed, step, self.runtime.ranks.own]).integers(2**63))
        )
        self.model.train()
        if self._frozen is not None:
            self._frozen.eval()
        self._norms.prepare(step)
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate(self.settings, step, steps) * group["lr_scale"]
        frames = self.schedule.frames_in(step)
        passes = self._passes(islice(batches, self.schedule.batches_in(step)))
        with naming_memory(_TRAINING_MEMORY):
            taken, means = accumulate_gradients(
                self.model, passes, frames, config, self.runtime, step / steps
            )
            if self.runtime.ranks.count > 1:
                means = share_gradients(self.model, means, self.runtime.ranks)
            outcome = apply_gradients(self.model, self.optimiser, self.settings.clip_norm, taken, means)
        self.progress.step += 1
        return outcome

    def _passes(self, batches: Iterator[Drawn]) -> Iterator[AnyBatch]:
        for drawn in batches:
            self.progress.rebuilt += drawn.rebuilt
            self.progress.drawn += sum(len(one.frame_ids) for one in drawn.passes)
            yield from drawn.passes

    def _record(self, step: int, outcome: Outcome, curves: SummaryWriter) -> float:
        """Check and log a step, and return its loss."""
        values, sums = outcome.read(), self.progress.epoch_sums
        if not all(map(math.isfinite, values.values())):
            raise InputError(
                f"the loss or its gradient is not finite at step {step}, on {', '.join(outcome.frame_ids)}. "
                "The checkpoints are from before it. Lower train.lr, or look at those frames."
            )
        self.progress.epoch_sums = {name: sums.get(name, 0) + values[name] for name in outcome.names}
        for name, value in (
            values | {"lr": learning_rate(self.settings, step - 1, self.schedule.steps)}
        ).items():
            curves.add_scalar(f"train/{name}", value, step)
        return values["loss"]

    def _end_epoch(self, curves: SummaryWriter, stop: StopRequest) -> None:
        state, epoch = self.progress, self.schedule.epochs_ended(self.progress.step)
        steps = state.step - (epoch - 1) * self.schedule.steps_per_epoch
        record = {name: total / steps for name, total in state.epoch_sums.items()}
        validating = epoch % self.settings.validate_every == 0 or state.step == self.schedule.steps
        if validating:
            plan = self.plan
            predictor = Predictor(self.model, plan.config, plan.store(), self.runtime, plan.fingerprint)
            self.runtime.ranks.copy_from_leader(self.model.buffers())
            if not self.runtime.ranks.leads:
                return predictor.assist()
            with stop.at_once():
                scores = score(predictor, self.plan.splits["val"]).summary()
            for name, value in scores.items():
                curves.add_scalar(f"val/{name}", value, state.step)
            record |= scores
        _log.info("epoch %d: %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in record.items()))
        best = max((earlier.get("miou", -1) for earlier in state.epochs), default=-1)
        state.epochs.append({"epoch": epoch, **record})
        state.epoch_sums = {}
        # Best before last: a stop between the two repeats this epoch and loses nothing.
        if validating and self.keeps_best and record["miou"] >= best:
            state.best_epoch = epoch
            self._save("best")
        if validating:
            self._save("last")

    def _save(self, which: str) -> None:
        if not self.runtime.ranks.leads:
            return
        now = time.monotonic()
        self.progress.seconds += now - self._saved_at
        self._saved_at = now
        path = checkpoints.checkpoint_path(self.plan.run_folder, which)
        checkpoints.save_checkpoint(path, blueprint_of(self.plan), self.model, self.optimiser, self.progress)
