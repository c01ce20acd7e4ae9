"""Which of predict's inputs are tiles of one survey, and lie beside each other."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from feast.config.schema import Config
from feast.predict.inputs import Input
from feast.predict.request import read_as_in_training
from preprocess.arrays import Array, Float64
from preprocess.cache.keys import key_of
from preprocess.formats.points import read_outline
from preprocess.geometry.boxes import box_of, gaps
from preprocess.intake.cloud import SetAside, metric_cloud
from preprocess.intake.options import Options

Boxes = Mapping[str, list[list[float]] | None]  # by a key that changes with the file


class Tiling:
    """Only a run on patches has use for neighbours. For any other, no file is opened."""

    def __init__(self, inputs: Sequence[Input], run: Config, options: Options, known: Boxes) -> None:
        self._inputs = inputs if run.patches.voxels and run.dataset.kind != "scan" and inputs[1:] else []
        self._run, self._options = run, read_as_in_training(options, run.dataset)
        self.known = dict(known)

    def box(self, one: Input) -> Float64:
        """[2, 3] in metres with z up. NaN if the file has no place on the survey's grid."""
        return self._boxes[self._numbers[one]]

    def neighbours(self, one: Input) -> list[Input]:
        if not self._inputs:
            return []
        cells, boxes = self._run.cells, self._boxes
        apart = gaps(boxes, self.box(one))
        # Another storey of a building is no neighbour.
        near = np.flatnonzero((apart[:, :2].max(axis=1) <= cells.margins[1]) & (apart[:, 2] <= cells.voxel))
        is_kin = self._families[near] == self._families[self._numbers[one]]
        found = []
        for number, kin in zip(near.tolist(), is_kin, strict=True):
            # Clouds that overlap are not tiles of one survey: they may only share a local origin.
            # Where two surveys cover one place, the tile's own wins.
            rivals = near[(near != number) & (is_kin | ~kin)]
            overlaps = gaps(boxes[rivals], boxes[number])[:, :2].max(axis=1) < -cells.voxel
            if not overlaps.any() and self._inputs[number] != one:
                found.append(self._inputs[number])
        return found

    @cached_property
    def _numbers(self) -> dict[Input, int]:
        return {one: number for number, one in enumerate(self._inputs)}

    @cached_property
    def _families(self) -> Array:
        """The files of one folder and format have the same number."""
        names = [str(one.path.parent / f"*{one.path.suffix}") for one in self._inputs]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def _boxes(self) -> Float64:
        boxes = np.full((len(self._inputs), 2, 3), np.nan)
        for box, one in zip(boxes, self._inputs, strict=True):
            with suppress(Exception):  # labelling it meets the same fault, and explains it
                if (key := key_of(str(one.path), one.stamps, repr(self._options))) not in self.known:
                    self.known[key] = self._measured(one)
                box[:] = self.known[key] or np.nan
        return boxes

    def _measured(self, one: Input) -> list[list[float]] | None:
        cloud = metric_cloud(read_outline(one.path, self._options.columns), self._options, SetAside())
        # A cloud in degrees is projected onto a grid of its own, which the next may not share.
        return None if cloud.projected or not len(cloud.rows) else box_of(cloud.xyz[cloud.rows]).tolist()
