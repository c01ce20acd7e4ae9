"""A class for every raw point of a frame, from as many passes as that takes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from feast.config.schema import Config
from feast.config.training import AugmentSettings
from feast.data.dataset import collate
from feast.data.loader import EvaluationTiles, TileRequest, load
from feast.data.samplers import Sampler, Tile
from feast.evaluation.pieces import is_one_piece, pieces, room_window
from feast.evaluation.small_parts import absorb_small_parts
from feast.evaluation.verdict import Verdict
from feast.models.base import Prediction
from feast.runtime.runtime import Runtime, naming_memory
from preprocess.arrays import Array
from preprocess.capture import IGNORED
from preprocess.errors import InputError
from preprocess.geometry.views import turn_about_z
from preprocess.intake.fingerprint import Fingerprint
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import OneFrame
from preprocess.stages.store import Frames

_EVALUATION_MEMORY = "Lower evaluate.max_points, or model.points where the model has that."
_VOTES = 10
_POINTS_A_PASS = 2**15  # of objects
Matrices = Sequence[Array | None]  # a pass for each, whose probabilities are summed
AS_IT_IS: Matrices = (None,)


@dataclass(frozen=True)
class _Wanted:
    matrices: Matrices
    also_blind: bool
    probabilities: bool


@dataclass(frozen=True)
class Labelled:
    """Classes in the cache's point order, the masked points included. In classification, one class."""

    frame: Frame
    truth: Array
    verdict: Verdict

    @property
    def predicted(self) -> Array:
        return self.verdict.classes

    @property
    def without_camera(self) -> Array | None:
        return self.verdict.without_camera


def augmentation_matrices(settings: AugmentSettings) -> list[Array | None]:
    """Only changes that the recipe trains on: right-angle turns at three scales, and one mirror image.

    A recipe that only stretches the axes gets ten such stretches, as is usual in voting on objects.
    """
    if not settings.enabled:
        return [None]
    low, high = settings.scale
    if settings.scale_per_axis and low < high and not (settings.rotate or settings.mirror):
        return [None, *map(np.diag, np.random.default_rng(0).uniform(low, high, (_VOTES, 3)))]
    scales = dict.fromkeys([1.0, (1 + low) / 2, (1 + high) / 2])
    turns = [turn_about_z(quarter * np.pi / 2) for quarter in range(4 if settings.rotate else 1)]
    matrices: list[Array | None] = [turn * scale for turn, scale in product(turns, scales)]
    return [None, *matrices[1:], *([np.diag([-1.0, 1, 1])] if settings.mirror else [])]


def fill_with_commonest(classes: Array) -> None:
    """For where every point must have a label."""
    classes[classes == IGNORED] = np.bincount(classes[classes != IGNORED], minlength=1).argmax()


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    """Along a last axis that is shorter than a CPU's vector, PyTorch's takes several times as long."""
    return logits.mT.softmax(dim=-2).mT if logits.shape[-1] < 16 else logits.softmax(dim=-1)


def _gathered(tiles: Iterator[Tile]) -> Iterator[list[Tile]]:
    group: list[Tile] = []
    for tile in tiles:
        if group and sum(one.batch.cost for one in (*group, tile)) > _POINTS_A_PASS:
            yield group
            group = []
        group.append(tile)
    if group:
        yield group


class Predictor:
    def __init__(
        self,
        model: torch.nn.Module,
        config: Config,
        store: Frames,
        runtime: Runtime,
        trained: Fingerprint | None = None,
    ) -> None:
        """With the fingerprint of the training data, a room that is wider than those goes in pieces."""
        if config.pretrains:
            raise InputError(
                "a run of `pretrain` has learnt no classes, so it cannot label. Name it in train.init_from, "
                "train on labelled clouds, and use that run."
            )
        self.model, self.config, self.store, self.runtime = model, config, store, runtime
        self.dataset, self._window = config.source, None if config.patches.voxels else room_window(trained)

    def label(
        self,
        frame_ids: Sequence[str],
        *,
        matrices: Matrices = AS_IT_IS,
        also_without_camera: bool = False,
        probabilities: bool = False,
    ) -> Iterator[Labelled]:
        """The frames in order. With several ranks, the leader calls this while the others `assist`."""
        wanted = _Wanted(matrices, also_without_camera, probabilities)
        task = self.runtime.ranks.gather((frame_ids, wanted))[0]
        with progress("label", len(frame_ids), "frames") as bar:
            for frame_id, verdict in zip(frame_ids, self._from_all_ranks(*task), strict=True):
                frame = self.store.frame(frame_id)
                yield Labelled(frame, self._truth(frame), verdict)
                bar.update()

    def assist(self) -> None:
        task: Any = self.runtime.ranks.gather(None)[0]
        deque(self._from_all_ranks(*task), maxlen=0)

    def _from_all_ranks(self, frame_ids: Sequence[str], wanted: _Wanted) -> Iterator[Verdict]:
        ranks = self.runtime.ranks
        own = self._label_own(frame_ids[ranks.own :: ranks.count], wanted)
        for _ in range(0, len(frame_ids), ranks.count):
            yield from filter(None, ranks.gather(next(own, None)))

    def _label_own(self, frame_ids: Sequence[str], wanted: _Wanted) -> Iterator[Verdict]:
        make = EvaluationTiles(self.store, self.config.model.sampler(self.config))
        counts = {
            frame_id: self._tile_count(make.sampler, self.store.frame(frame_id)) for frame_id in frame_ids
        }
        requests = (
            TileRequest(frame_id, number, matrix)
            for frame_id, count in counts.items()
            for number, matrix in product(range(count), wanted.matrices)
        )
        tiles = load(make, requests, self.runtime.loader_workers, pinned=self.runtime.on_gpu)
        self.model.eval()
        passes = self._passes(tiles, wanted)
        for frame_id, count in counts.items():
            frame = self.store.frame(frame_id)
            verdict = self._combine(frame, passes, count, wanted) if count else self._in_pieces(frame, wanted)
            if not self.dataset.allows_no_label:
                fill_with_commonest(verdict.classes)
            yield verdict

    def _tile_count(self, sampler: Sampler, frame: Frame) -> int:
        """0 for a frame that goes in pieces."""
        return sampler.tile_count(frame) if not self._window or is_one_piece(frame, self._window) else 0

    def _truth(self, frame: Frame) -> Array:
        classes = frame.load(INGEST).classes
        return classes[:1] if self.dataset.task == "classification" else classes

    def _blank(self, frame: Frame, wanted: _Wanted) -> Verdict:
        cloud = frame.load(INGEST)
        points = 1 if self.dataset.task == "classification" else cloud.usable + cloud.masked
        width = len(self.dataset.class_map.ids) if wanted.probabilities else 0
        return Verdict.blank(points, width, without_camera=wanted.also_blind)

    def _in_pieces(self, frame: Frame, wanted: _Wanted) -> Verdict:
        assert self._window
        verdict, here = self._blank(frame, wanted), replace(self.runtime, loader_workers=0)
        for piece in pieces(frame, self._window, self.config.all_stages):
            predictor = Predictor(self.model, self.config, OneFrame(piece.frame), here)
            found = next(predictor._label_own([frame.id], wanted))
            verdict.put_block(piece.rows, piece.own, piece.frame.load(INGEST).file_rows, found)
        return verdict

    def _passes(self, tiles: Iterator[Tile], wanted: _Wanted) -> Iterator[tuple[Tile, Tensor]]:
        """Each tile with its logits. Objects share a pass, since one alone is mostly overhead."""
        if self.dataset.task != "classification":
            yield from ((tile, self._logits([tile], wanted)) for tile in tiles)
            return
        for group in _gathered(tiles):
            yield from zip(group, self._logits(group, wanted).split(1, dim=1), strict=True)

    @torch.no_grad()
    def _logits(self, tiles: Sequence[Tile], wanted: _Wanted) -> Tensor:
        """[1, rows, classes], or [2, rows, classes] with those without the camera."""
        batch = collate([tile.batch for tile in tiles]).to(self.runtime.device)
        batches = [batch, batch.without_camera()] if wanted.also_blind else [batch]
        with self.runtime.autocast(), naming_memory(_EVALUATION_MEMORY):
            logits = [Prediction.of(self.model(each)).logits for each in batches]
        return torch.stack(logits) if wanted.also_blind else logits[0][None]

    def _combine(
        self, frame: Frame, passes: Iterator[tuple[Tile, Tensor]], count: int, wanted: _Wanted
    ) -> Verdict:
        cloud, dataset, repeats = frame.load(INGEST), self.dataset, len(wanted.matrices)
        allowed = (
            list(dataset.categories.values())[cloud.category]
            if dataset.categories
            else range(len(dataset.class_map.ids))
        )
        verdict = self._blank(frame, wanted)
        for _ in range(count):
            sums = None
            for one, logits in islice(passes, repeats):  # noqa: B007
                found = _softmax(logits[..., allowed.start : allowed.stop].float())
                sums = found if sums is None else sums.add_(found)
            assert sums is not None
            best, classes = (values.cpu().numpy() for values in sums.max(dim=2))
            if dataset.task == "parts":
                xyz = cloud.xyz[one.rows]
                classes = np.stack(
                    [absorb_small_parts(xyz, row, self.config.evaluate.smallest_part) for row in classes]
                )
                best = np.take_along_axis(sums.cpu().numpy(), classes[..., None], axis=2)[..., 0]
            verdict.classes[one.points] = classes[0, one.outputs] + allowed.start
            verdict.confidence[one.points] = best[0, one.outputs] / repeats
            if verdict.without_camera is not None:
                verdict.without_camera[one.points] = classes[1, one.outputs] + allowed.start
            if verdict.probabilities is not None:
                shares = sums[0].cpu().numpy()[one.outputs] / repeats
                verdict.probabilities[one.points, allowed.start : allowed.stop] = shares
        return verdict
