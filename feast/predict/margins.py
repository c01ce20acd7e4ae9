"""The points around a piece of a cloud that a run on patches reads, so that no cut changes a label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from feast.evaluation.blocks import block_groups, widest_block
from feast.predict.placing import Block
from preprocess.arrays import Array, Bool, Float32, Float64, Int32
from preprocess.capture import IGNORED
from preprocess.geometry.boxes import box_of, gaps, within
from preprocess.intake.cloud import MetricCloud
from preprocess.intake.conversion import Conversion, to_capture
from preprocess.stages.patches import CellSettings


class Margin(NamedTuple):
    xyz: Float64  # [N, 3] metres with z up, in the survey's coordinates
    features: Float32  # [N, F] as the network reads them
    is_floor: Bool  # [N] of its column of the terrain

    def around(self, box: Float64, cells: CellSettings) -> "Margin":
        """What a piece in this box [2, 3] needs: all that is near it, and farther out only the floors."""
        needed = _needed(self.xyz, self.is_floor, box, cells)
        return Margin(self.xyz[needed], self.features[needed], self.is_floor[needed])


@dataclass(frozen=True)
class SurveyTile:
    """A cloud, as blocks that lend margins to each other and to the clouds beside it."""

    cloud: MetricCloud
    conversion: Conversion
    features: Sequence[str]
    cells: CellSettings

    def blocks(self, borrowed: Sequence[Margin]) -> Iterator[Block]:
        """`borrowed` are the margins of the whole cloud."""
        xyz, far = self.cloud.xyz, self.cells.margins[1]
        for group in self._groups():
            boxes = [box_of(xyz[rows]) for rows in group]
            floors = [self._floors(rows) for rows in group] if group[1:] else []
            for rows, box in zip(group, boxes, strict=True):
                margins = [margin.around(box, self.cells) for margin in borrowed]
                for other, its_box, is_floor in zip(group, boxes, floors, strict=False):
                    if other is not rows and gaps(its_box, box).max() <= far:
                        margins += self._lent(other, is_floor, _needed(xyz[other], is_floor, box, self.cells))
                yield self._block(rows, box, margins)

    def rim(self) -> list[Margin]:
        """All that any cloud beside this one can need of it."""
        xyz, margins = self.cloud.xyz, []
        box = box_of(xyz[self.cloud.rows])
        near, far = (reach + self.cells.voxel for reach in self.cells.margins)  # boxes may overlap by that
        for rows in (rows for group in self._groups() for rows in group):
            x, y, is_floor = xyz[rows, 0], xyz[rows, 1], self._floors(rows)
            depth = np.minimum.reduce([x - box[0, 0], box[1, 0] - x, y - box[0, 1], box[1, 1] - y])
            margins += self._lent(rows, is_floor, (depth <= near) | (is_floor & (depth <= far)))
        return margins

    def _block(self, rows: Int32, box: Float64, margins: Sequence[Margin]) -> Block:
        capture = to_capture(self.cloud, rows, self.conversion, self.features)
        parts = [capture.points]
        for xyz, features, _ in margins:
            # A far floor comes twice, since one with no other point on it would be taken for noise.
            copies = np.where(within(xyz[:, :2], box, self.cells.margins[0]), 1, 2)
            parts.append(np.hstack([xyz - capture.offset, features], dtype=np.float32).repeat(copies, axis=0))
        points = np.concatenate(parts)
        added = (0, len(points) - len(rows))
        classes = np.pad(capture.classes, added, constant_values=IGNORED)
        capture = replace(capture, points=points, classes=classes, borrowed=added[1])
        return Block(np.pad(rows, added), np.arange(len(points)) < len(rows), capture)

    def _groups(self) -> Iterator[list[Int32]]:
        return block_groups(self.cloud.xyz, self.cloud.rows, widest_block(self.cells.voxel))

    def _floors(self, rows: Int32) -> Bool:
        xyz, is_floor = self.cloud.xyz[rows], np.zeros(len(rows), bool)
        origin = xyz[0].astype(np.float64)
        _, floors = self.cells.columns((xyz - origin + self.cells.grid_shift(origin)).astype(np.float32))
        is_floor[floors[floors >= 0]] = True
        return is_floor

    def _lent(self, rows: Int32, is_floor: Bool, chosen: Bool) -> list[Margin]:
        if not len(rows := rows[chosen]):
            return []
        features = to_capture(self.cloud, rows, self.conversion, self.features).points[:, 3:].copy()
        return [Margin(self.cloud.xyz[rows].astype(np.float64, copy=False), features, is_floor[chosen])]


def _needed(xyz: Array, is_floor: Bool, box: Float64, cells: CellSettings) -> Bool:
    near, far = cells.margins
    return within(xyz, box, far) & (is_floor | within(xyz[:, :2], box, near))
