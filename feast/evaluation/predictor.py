"""A class for every raw point of a frame, from as many passes as that takes."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np
import torch

from feast.config.schema import Config
from feast.config.training import AugmentSettings
from feast.data.loader import EvaluationTiles, TileRequest, load
from feast.data.samplers import Sampler, Tile
from feast.evaluation.pieces import is_one_piece, pieces, room_window
from feast.evaluation.small_parts import absorb_small_parts
from feast.models.base import Prediction
from feast.runtime.runtime import Runtime, naming_memory
from preprocess.arrays import Array
from preprocess.capture import IGNORED
from preprocess.geometry.views import turn_about_z
from preprocess.intake.fingerprint import Fingerprint
from preprocess.progress import progress
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import OneFrame
from preprocess.stages.store import Frames

_EVALUATION_MEMORY = "Lower evaluate.max_points, or model.points where the model has that."
_VOTES = 10
Matrices = Sequence[Array | None]  # a pass for each, whose probabilities are summed
AS_IT_IS: Matrices = (None,)
_Classes = tuple[Array, Array, Array | None]


@dataclass(frozen=True)
class Labelled:
    """Classes in the cache's point order, the masked points included. In classification, one class."""

    frame: Frame
    truth: Array
    predicted: Array
    without_camera: Array | None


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
        self.model, self.config, self.store, self.runtime = model, config, store, runtime
        self.dataset, self._window = config.source, None if config.patches.voxels else room_window(trained)

    def label(
        self, frame_ids: Sequence[str], *, matrices: Matrices = AS_IT_IS, also_without_camera: bool = False
    ) -> Iterator[Labelled]:
        """The frames in order. With several ranks, the leader calls this while the others `assist`."""
        task = self.runtime.ranks.gather((frame_ids, matrices, also_without_camera))[0]
        with progress("label", len(frame_ids), "frames") as bar:
            for frame_id, classes in zip(frame_ids, self._from_all_ranks(*task), strict=True):
                yield Labelled(self.store.frame(frame_id), *classes)
                bar.update()

    def assist(self) -> None:
        task: Any = self.runtime.ranks.gather(None)[0]
        deque(self._from_all_ranks(*task), maxlen=0)

    def _from_all_ranks(
        self, frame_ids: Sequence[str], matrices: Matrices, also_blind: bool
    ) -> Iterator[_Classes]:
        ranks = self.runtime.ranks
        own = self._label_own(frame_ids[ranks.own :: ranks.count], matrices, also_blind)
        for _ in range(0, len(frame_ids), ranks.count):
            yield from filter(None, ranks.gather(next(own, None)))

    def _label_own(
        self, frame_ids: Sequence[str], matrices: Matrices, also_blind: bool
    ) -> Iterator[_Classes]:
        make = EvaluationTiles(self.store, self.config.model.sampler(self.config))
        counts = {
            frame_id: self._tile_count(make.sampler, self.store.frame(frame_id)) for frame_id in frame_ids
        }
        requests = (
            TileRequest(frame_id, number, matrix)
            for frame_id, count in counts.items()
            for number, matrix in product(range(count), matrices)
        )
        tiles = load(make, requests, self.runtime.loader_workers, pinned=self.runtime.on_gpu)
        self.model.eval()
        for frame_id, count in counts.items():
            frame = self.store.frame(frame_id)
            if count:
                yield self._combine(frame, tiles, count, len(matrices), also_blind)
            else:
                yield self._in_pieces(frame, matrices, also_blind)

    def _tile_count(self, sampler: Sampler, frame: Frame) -> int:
        """0 for a frame that goes in pieces."""
        return sampler.tile_count(frame) if not self._window or is_one_piece(frame, self._window) else 0

    def _in_pieces(self, frame: Frame, matrices: Matrices, also_blind: bool) -> _Classes:
        assert self._window
        truth, here = frame.load(INGEST).classes, replace(self.runtime, loader_workers=0)
        predicted, blind = np.full((2, len(truth)), IGNORED, np.int16)
        for piece in pieces(frame, self._window, self.config.all_stages):
            predictor = Predictor(self.model, self.config, OneFrame(piece.frame), here)
            _, *found = next(predictor._label_own([frame.id], matrices, also_blind))
            for classes, own in zip((predicted, blind), found, strict=True):
                if own is not None:
                    classes[piece.rows[piece.own]] = piece.frame.load(INGEST).in_file_order(own, IGNORED)[
                        piece.own
                    ]
        if not self.dataset.allows_no_label:
            fill_with_commonest(predicted)
        return truth, predicted, blind if also_blind else None

    @torch.no_grad()
    def _combine(
        self, frame: Frame, tiles: Iterator[Tile], count: int, repeats: int, also_blind: bool
    ) -> _Classes:
        cloud, dataset = frame.load(INGEST), self.dataset
        truth = cloud.classes[:1] if dataset.task == "classification" else cloud.classes
        allowed = (
            list(dataset.categories.values())[cloud.category]
            if dataset.categories
            else range(len(dataset.class_map.ids))
        )
        predicted, blind = np.full((2, len(truth)), IGNORED, np.int16)
        for _ in range(count):
            sums = torch.zeros(())
            for one in islice(tiles, repeats):
                batch = one.batch.to(self.runtime.device)
                batches = [batch, batch.without_camera()] if also_blind else [batch]
                with self.runtime.autocast(), naming_memory(_EVALUATION_MEMORY):
                    logits = torch.stack([Prediction.of(self.model(each)).logits for each in batches])
                sums = sums + logits[..., allowed.start : allowed.stop].float().softmax(dim=2)
            classes = sums.argmax(dim=2).cpu().numpy()
            if dataset.task == "parts":
                xyz = cloud.xyz[one.rows]
                classes = np.stack(
                    [absorb_small_parts(xyz, row, self.config.evaluate.smallest_part) for row in classes]
                )
            classes = classes[:, one.outputs] + allowed.start
            predicted[one.points], blind[one.points] = classes[0], classes[-1]
        if not dataset.allows_no_label:
            fill_with_commonest(predicted)
        return truth, predicted, blind if also_blind else None
