"""The training loop. Started again, it goes on from its last checkpoint as if it had never stopped."""

import logging
import time
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
import yaml
from torch.utils.tensorboard import SummaryWriter

from feast.data.batch import to_device
from feast.data.loader import Drawn, TrainingBatches, load
from feast.evaluation.evaluate import score
from feast.evaluation.predictor import Predictor
from feast.models.blueprint import Blueprint
from feast.models.catalogue import Network, build_network
from feast.pipeline.plan import Plan
from feast.training import checkpoints
from feast.training.losses import objective
from feast.training.optimiser import learning_rate, make_optimiser
from feast.training.runtime import start_runtime
from feast.training.schedule import Schedule
from preprocess.errors import InputError
from preprocess.files import write_text
from preprocess.progress import progress

_log = logging.getLogger(__name__)


def train(plan: Plan, threads: int) -> dict[str, Any]:
    """Write model.safetensors, and return the run's summary.

    The weights are the best on validation, or the last where the held-out split is the benchmark's test.
    """
    run, epochs = plan.run_folder, plan.config.train.epochs
    write_text(run / "config.yaml", yaml.safe_dump(plan.config.model_dump(mode="json"), sort_keys=False))
    trainer = Trainer(plan, threads)
    trainer.fit()
    state, kept = trainer.progress, "best" if plan.dataset.has_validation else "last"
    checkpoints.export_weights(checkpoints.checkpoint_path(run, kept), run / "model.safetensors")
    return {
        "format_version": checkpoints.FORMAT_VERSION,
        "version": version("feast-mamba"),
        "frames": len(plan.splits["train"]),
        "steps": state.step,
        "seconds": state.seconds,
        "device": trainer.runtime.device.type,
        "rebuilt_share": state.rebuilt / (epochs * len(plan.splits["train"])),
        "kept": kept,
        "kept_epoch": state.best_epoch or epochs,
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
    return build_network(blueprint_of(plan), plan.encoder.weights if plan.encoder else None)


class Trainer:
    def __init__(self, plan: Plan, threads: int) -> None:
        self.plan, self.settings = plan, plan.config.train
        self.runtime = start_runtime(plan.config, threads)
        self.schedule = Schedule(plan.splits["train"], self.settings)
        self.model = new_model(plan).to(self.runtime.device)
        self.optimiser = make_optimiser(self.model, self.settings)
        self.progress = checkpoints.Progress()
        if (last := checkpoints.checkpoint_path(plan.run_folder, "last")).exists():
            self.progress = checkpoints.restore_checkpoint(last, self.model, self.optimiser)
            _log.info("resuming after step %d of %d", self.progress.step, self.schedule.steps)
        self._saved_at = time.monotonic()

    def fit(self) -> None:
        done, steps = self.progress.step, self.schedule.steps
        batches = self.batches()
        with (
            SummaryWriter(self.plan.run_folder / "tensorboard", purge_step=done + 1) as curves,
            progress("train", steps, "steps", done) as bar,
        ):
            while self.progress.step < steps:
                terms = self.take_step(batches)
                for name, value in terms.items():
                    curves.add_scalar(f"train/{name}", value, self.progress.step)
                bar.set_postfix(loss=terms["loss"], refresh=False)
                bar.update()
                if self.progress.step % self.schedule.steps_per_epoch == 0:
                    self._end_epoch(curves)
                if time.monotonic() - self._saved_at >= 60 * self.settings.save_minutes:
                    self._save("last")

    def batches(self) -> Iterator[Drawn]:
        make = TrainingBatches(self.plan.store(), self.plan.config, self.plan.splits["train"])
        requests = self.schedule.requests_from(self.progress.step)
        return load(make, requests, self.runtime.loader_workers)

    def take_step(self, batches: Iterator[Drawn]) -> dict[str, float]:
        """One optimiser step. Returns its mean loss terms and its learning rate."""
        step, frames = self.progress.step, self.schedule.frames_in(self.progress.step)
        torch.manual_seed(int(np.random.default_rng([self.settings.seed, step]).integers(2**63)))
        self.model.train()
        # Until there are ten, the norms average all steps, so that a short run forgets their arbitrary start.
        for module in self.model.modules():
            if isinstance(module, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                module.momentum = max(0.1, 1 / (step + 1))
        means: dict[str, torch.Tensor] = {}
        taken: list[str] = []
        while len(taken) < frames:
            drawn = next(batches)
            batch = to_device(drawn.batch, self.runtime.device)
            self.progress.rebuilt += drawn.rebuilt
            taken += batch.frame_ids
            share = len(batch.frame_ids) / frames
            prediction = self.model(batch, self.runtime.execution)
            terms = objective(prediction, batch.classes, self.plan.config.loss, step / self.schedule.steps)
            (terms["loss"] * share).backward()
            means = {name: means.get(name, 0) + value.detach() * share for name, value in terms.items()}
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip_norm, foreach=True)
        if not (norm + means["loss"]).isfinite():
            raise InputError(
                f"the loss or its gradient is not finite at step {step + 1}, on {', '.join(taken)}. "
                "The checkpoints are from before it. Lower train.lr, or look at those frames."
            )
        rate = learning_rate(self.settings, step, self.schedule.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["lr_scale"]
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.progress.step += 1
        values, sums = {name: mean.item() for name, mean in means.items()}, self.progress.epoch_sums
        self.progress.epoch_sums = {name: sums.get(name, 0) + value for name, value in values.items()}
        return values | {"lr": rate}

    def _end_epoch(self, curves: SummaryWriter) -> None:
        state, epoch = self.progress, self.progress.step // self.schedule.steps_per_epoch
        record = {name: total / self.schedule.steps_per_epoch for name, total in state.epoch_sums.items()}
        validating = epoch % self.settings.validate_every == 0 or epoch == self.settings.epochs
        if validating:
            scores = score(Predictor(self.model, self.plan, self.runtime)).summary()
            for name, value in scores.items():
                curves.add_scalar(f"val/{name}", value, state.step)
            record |= scores
        _log.info("epoch %d: %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in record.items()))
        best = max((earlier.get("miou", -1) for earlier in state.epochs), default=-1)
        state.epochs.append({"epoch": epoch, **record})
        state.epoch_sums = {}
        # Best before last: a stop between the two repeats this epoch and loses nothing.
        if validating and self.plan.dataset.has_validation and record["miou"] >= best:
            state.best_epoch = epoch
            self._save("best")
        if validating:
            self._save("last")

    def _save(self, which: str) -> None:
        now = time.monotonic()
        self.progress.seconds += now - self._saved_at
        self._saved_at = now
        path = checkpoints.checkpoint_path(self.plan.run_folder, which)
        checkpoints.save_checkpoint(path, blueprint_of(self.plan), self.model, self.optimiser, self.progress)
