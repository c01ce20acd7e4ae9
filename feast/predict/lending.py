"""The margins that a job's tiles borrow from their neighbours.

A neighbour is decoded once for all that borrow from it. Its rim waits on disk, so that memory stays flat.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from feast.predict.inputs import Input
from feast.predict.labeller import Labeller
from feast.predict.margins import Margin
from feast.predict.tiling import Tiling
from preprocess.formats.point_file import PointFile
from preprocess.formats.points import read_points
from preprocess.intake.options import Options


class Lenders:
    def __init__(
        self,
        labeller: Labeller,
        options: Options,
        tiling: Tiling,
        neighbours: Mapping[Input, Sequence[Input]],
        scratch: Path,
    ) -> None:
        """`neighbours` are those of each tile, in the order in which the tiles will be labelled."""
        self._labeller, self._options, self._tiling = labeller, options, tiling
        self._neighbours, self._scratch = neighbours, scratch
        self._last_borrower = {lender: one for one, lenders in neighbours.items() for lender in lenders}
        self._rims: dict[Input, list[Path]] = {}
        self._saved = 0

    def margins(self, one: Input, file: PointFile) -> list[Margin]:
        """For a tile that has been read, and so need not be read again when it lends."""
        if one in self._last_borrower:
            self._rim(one, file)
        return [
            _loaded(path).around(self._tiling.box(one), self._labeller.config.cells)
            for lender in self._neighbours[one]
            for path in self._rim(lender)
        ]

    def release(self, one: Input) -> None:
        """Remove the rims that no later tile needs."""
        for lender in self._neighbours[one]:
            if self._last_borrower[lender] == one:
                del self._last_borrower[lender]
                for path in self._rims.pop(lender, ()):
                    path.unlink()

    def _rim(self, one: Input, file: PointFile | None = None) -> list[Path]:
        if one not in self._rims:
            rim = []
            with suppress(Exception):  # it lends nothing; its own turn explains the fault
                file = file or read_points(one.path, self._labeller.completed(self._options).columns)
                rim = self._labeller.rim(file, self._options)
            self._rims[one] = list(map(self._save, rim))
        return self._rims[one]

    def _save(self, margin: Margin) -> Path:
        self._saved += 1
        np.savez(path := self._scratch / f"{self._saved}.npz", *margin)
        return path


def _loaded(path: Path) -> Margin:
    with np.load(path) as arrays:
        return Margin(*arrays.values())
