"""The training loop. Started again, it goes on from its last checkpoint as if it had never stopped."""

import json
import logging
import math
import shutil
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import nn

from feast.config.fingerprint import EARLY_COPY, FORMAT_VERSION
from feast.config.runs import CODE, checkpoint_path, finished_weights
from feast.config.schema import Config
from feast.data.batch import Clouds
from feast.data.cache import Cache
from feast.data.dataset import FrameDataset
from feast.data.loader import TrainingBatch, TrainingBatches, load
from feast.evaluation.evaluate import score
from feast.evaluation.predictor import Predictor
from feast.models.base import Blueprint
from feast.models.weights import read_weights, write_weights
from feast.nn.recomputation import checkpoint_activations
from feast.runtime.runtime import naming_memory, start_runtime
from feast.training import checkpoints
from feast.training.compiling import CompiledPass
from feast.training.curves import Log, open_curves
from feast.training.fine_tuning import start_from
from feast.training.fingerprint import training_fingerprint
from feast.training.interruption import StoppedError, StopRequest, stop_requests
from feast.training.norms import NormWarmup
from feast.training.optimiser import learning_rate, make_optimiser
from feast.training.schedule import Schedule
from feast.training.update import Outcome, accumulate_gradients, apply_gradients, share_gradients
from feast.vision.frozen import feature_width
from feast.vision.stage import IMAGE_FEATURES, KEPT_ENCODER
from preprocess.cache.code import working_folder_code
from preprocess.cache.keys import key_of
from preprocess.errors import InputError
from preprocess.files import remove_drafts, whole_file, write_files, write_text
from preprocess.progress import progress

_log = logging.getLogger(__name__)
_TRAINING_MEMORY = (
    "Lower train.voxel_budget, or set train.checkpoint_activations: true. "
    "If one frame is too much, lower train.max_points, or model.points where the model has that."
)


def train(cache: Cache, run: Path, threads: int) -> dict[str, Any]:
    """Fill the folder `run`, and return the summary that training.json holds."""
    trainer, config = Trainer(cache, run, threads), cache.config
    if not trainer.runtime.ranks.leads:
        trainer.fit()
        return {}
    write_text(run / "config.yaml", yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    write_files(run / CODE, working_folder_code(config.own_code))
    known = {"format_version": FORMAT_VERSION, "fingerprint": training_fingerprint(cache).model_dump()}
    write_text(run / EARLY_COPY, json.dumps(known))
    if config.image_features.role == "input":
        config.encoding.source.copy_to(run / KEPT_ENCODER)
    for which in ("last", "best"):
        remove_drafts(checkpoint_path(run, which))
    trainer.fit()
    state, kept = trainer.progress, "best" if config.keeps_best else "last"
    weights = read_weights(checkpoint_path(run, kept), config.own_code).weights
    write_weights(run / "model.safetensors", trainer.blueprint, weights)
    summary = known | {
        "version": version("feast-mamba"),
        "frames": len(trainer.dataset.frame_ids),
        "steps": state.step,
        "seconds": state.seconds,
        "device": trainer.runtime.device.type,
        "rebuilt_share": state.rebuilt / state.drawn,
        "kept": kept,
        "kept_epoch": state.best_epoch if config.keeps_best else len(state.epochs),
        "epochs": state.epochs,
    }
    write_text(run / "training.json", json.dumps(summary, indent=1))
    return summary


def new_network(config: Config) -> tuple[Blueprint, nn.Module]:
    blueprint, image_weights = Blueprint.of(config), None
    if config.image_features.role == "input":
        blueprint = Blueprint.of(config, image_width=feature_width(config.encoding.source))
    elif not config.image_features.role and (encoder := config.encoder):
        blueprint, image_weights = Blueprint.of(config, encoder.architecture), encoder.present_weights()
    torch.manual_seed(config.train.seed)
    network = blueprint.model_copy(update={"image_weights": image_weights}).network()
    if start := config.train.init_from:
        start_from(read_weights(finished_weights(start), config.own_code), network, blueprint)
    return blueprint, network


def _frames_to_learn_from(cache: Cache) -> Cache:
    if not cache.config.image_features.role:
        return cache
    seen = [
        one for one in cache.splits["train"] if cache.store.frame(one).entry(IMAGE_FEATURES).facts["grids"]
    ]
    if not seen:
        raise InputError(
            f"no camera sees any training point of {cache.config.dataset.root}, so image_features are empty. "
            "Look at the calibration with `feast-mamba check`."
        )
    return replace(cache, splits={"train": seen}) if cache.config.pretrains else cache


class Trainer:
    def __init__(self, cache: Cache, run: Path, threads: int) -> None:
        self.cache, self.run, self.config, self.settings = cache, run, cache.config, cache.config.train
        self.runtime = start_runtime(self.config, threads)
        self.dataset = FrameDataset(_frames_to_learn_from(cache))
        self.schedule = Schedule(self.dataset.items, self.settings, self.runtime.ranks)
        self.blueprint, network = new_network(self.config)
        self.model, group_of = network.to(self.runtime.device), self.blueprint.parameter_group
        if self.settings.checkpoint_activations:
            checkpoint_activations(self.model)
        self._frozen = [
            module.requires_grad_(False)
            for name, module in self.model.named_modules()
            if not self.settings.image_lr_scale and group_of(f"{name}.") == "image_encoder"
        ]
        self._norms = NormWarmup(self.model, self.schedule.steps)
        self._forward = CompiledPass(self.model) if self.config.ops.compile else self.model
        self.optimiser = make_optimiser(self.model, group_of, self.settings)
        shards = [[shard.keys[name] for name in self.config.needed_stages] for shard in cache.shards]
        self._recipe = key_of(self.config.recipe, cache.splits, shards)
        self.progress = self._restored()
        self._saved_at = time.monotonic()

    def _restored(self) -> checkpoints.Progress:
        """From the run's own last checkpoint, or else from that of `train.resume_from`."""
        source = self.run if checkpoint_path(self.run, "last").exists() else self.settings.resume_from
        if not source:
            return checkpoints.Progress()
        file = read_weights(checkpoint_path(source, "last"), self.config.own_code)
        if source == self.run and file.notes.get("recipe", self._recipe) != self._recipe:
            raise InputError(f"{source} holds a run of other settings or data. Name another folder.")
        if (file.blueprint.classes, file.blueprint.task) != (self.blueprint.classes, self.blueprint.task):
            raise InputError(f"{source} learnt other classes. Use train.init_from, not train.resume_from.")
        state = checkpoints.restore_checkpoint(file, self.model, self.optimiser)
        _log.info("resuming after step %d of %d", state.step, self.schedule.steps)
        if source != self.run:
            if state.step >= self.schedule.steps:
                raise InputError(
                    f"{source} has taken {state.step:,} steps, and this config ends at "
                    f"{self.schedule.steps:,}. Raise train.epochs, and train.max_steps if it is set."
                )
            del state.epochs[self.schedule.epochs_ended(state.step) :]
            self._take_over(source, state)
        return state

    def _take_over(self, source: Path, state: checkpoints.Progress) -> None:
        """Its best epoch stays a candidate."""
        if not (state.best_epoch and state.best_epoch <= len(state.epochs)):
            state.best_epoch = None
        elif self.runtime.ranks.leads:
            with whole_file(checkpoint_path(self.run, "best")) as draft:
                shutil.copyfile(checkpoint_path(source, "best"), draft)

    def fit(self) -> None:
        leads = self.runtime.ranks.leads
        silent = nullcontext(lambda step, values: None)
        with (
            open_curves(self.run, self.config, self.progress.step) if leads else silent as curves,
            stop_requests(listening=leads) as stop,
        ):
            try:
                self._loop(curves, stop)
            except StoppedError:
                self._save("last")
                raise InputError(
                    f"told to stop. Step {self.progress.step} is saved; the same command goes on from there."
                ) from None

    def _loop(self, curves: Log, stop: StopRequest) -> None:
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

    def batches(self) -> Iterator[TrainingBatch]:
        make = TrainingBatches(self.dataset)
        requests = self.schedule.requests_from(self.progress.step)
        return load(make, requests, self.runtime.loader_workers, pinned=self.runtime.on_gpu)

    def take_step(self, batches: Iterator[TrainingBatch]) -> Outcome:
        config, step, steps = self.config, self.progress.step, self.schedule.steps
        torch.manual_seed(
            int(np.random.default_rng([self.settings.seed, step, self.runtime.ranks.own]).integers(2**63))
        )
        self.model.train()
        for module in self._frozen:
            module.eval()
        self._norms.prepare(step)
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate(self.settings, step, steps) * group["lr_scale"]
        frames = self.schedule.frames_in(step)
        microbatches = self._counted(islice(batches, self.schedule.batches_in(step)))
        forward = self._forward if self._norms.is_over else self.model  # each momentum would be a new graph
        with naming_memory(_TRAINING_MEMORY):
            taken, means = accumulate_gradients(
                forward, microbatches, frames, config, self.runtime, step / steps
            )
            if self.runtime.ranks.count > 1:
                means = share_gradients(self.model, means, self.runtime.ranks)
            outcome = apply_gradients(self.model, self.optimiser, self.settings.clip_norm, taken, means)
        self.progress.step += 1
        return outcome

    def _counted(self, batches: Iterator[TrainingBatch]) -> Iterator[Clouds]:
        for batch in batches:
            self.progress.rebuilt += batch.rebuilt
            self.progress.drawn += sum(len(one.frame_ids) for one in batch.microbatches)
            yield from batch.microbatches

    def _record(self, step: int, outcome: Outcome, curves: Log) -> float:
        """Check and log a step, and return its loss."""
        values, sums = outcome.read(), self.progress.epoch_sums
        if not all(map(math.isfinite, values.values())):
            raise InputError(
                f"the loss or its gradient is not finite at step {step}, on {', '.join(outcome.frame_ids)}. "
                "The checkpoints are from before it. Lower train.lr, or look at those frames."
            )
        self.progress.epoch_sums = {name: sums.get(name, 0) + values[name] for name in outcome.names}
        values["lr"] = learning_rate(self.settings, step - 1, self.schedule.steps)
        curves(step, {f"train/{name}": value for name, value in values.items()})
        return values["loss"]

    def _end_epoch(self, curves: Log, stop: StopRequest) -> None:
        state, epoch = self.progress, self.schedule.epochs_ended(self.progress.step)
        steps = state.step - (epoch - 1) * self.schedule.steps_per_epoch
        record: dict[str, Any] = {name: total / steps for name, total in state.epoch_sums.items()}
        is_candidate, per_class = self.config.keeps_best and self.schedule.is_candidate(epoch), {}
        is_due = epoch % self.settings.validate_every == 0 or state.step == self.schedule.steps
        if (is_due or is_candidate) and not self.config.pretrains:
            predictor = Predictor(
                self.model, self.config, self.cache.store, self.runtime, self.cache.fingerprint
            )
            self.runtime.ranks.copy_from_leader(self.model.buffers())
            if not self.runtime.ranks.leads:
                return predictor.assist()
            with stop.at_once():
                scorer = score(predictor, self.cache.splits["val"])
            scores, per_class = scorer.summary(), {"per_class": scorer.scores()["per_class"]}
            for group, values in (("val", scores), ("val_iou", per_class["per_class"])):
                curves(state.step, {f"{group}/{name}": value for name, value in values.items()})
            record |= scores
        _log.info("epoch %d: %s", epoch, ", ".join(f"{name} {value:.4f}" for name, value in record.items()))
        state.epochs.append({"epoch": epoch, **record, **per_class})
        state.epoch_sums = {}
        # Best before last: a stop between the two repeats this epoch and loses nothing.
        if is_candidate and record["miou"] >= state.epochs[(state.best_epoch or epoch) - 1]["miou"]:
            state.best_epoch = epoch
            self._save("best")
        if is_due or is_candidate:
            self._save("last")

    def _save(self, which: str) -> None:
        if not self.runtime.ranks.leads:
            return
        now = time.monotonic()
        self.progress.seconds += now - self._saved_at
        self._saved_at = now
        path = checkpoint_path(self.run, which)
        checkpoints.save_checkpoint(
            path, self.blueprint, self.model, self.optimiser, self.progress, self._recipe
        )
