"""A cloud's fields as the features that a network was trained on."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from preprocess.arrays import Array, Float32, Int32
from preprocess.datasets.base import NORMAL
from preprocess.errors import InputError
from preprocess.geometry.normals import estimate_normals

_log = logging.getLogger(__name__)
_FIELD_OF = {"remission": "intensity"}
_FULL_SCALES = (1, 255, 65535)


class Seen(NamedTuple):
    """A feature's values in training."""

    lowest: float
    mean: float
    highest: float


@dataclass(frozen=True)
class _Column:
    values: Array | None
    factor: float
    fill: float


class Features:
    def __init__(
        self,
        trained: Mapping[str, Seen],
        fields: Mapping[str, Array],
        scales: Mapping[str, float],
        source: str,
    ) -> None:
        """`scales` gives factors that the user vouches for."""
        self._columns = {}
        if unknown := set(scales) - {_FIELD_OF.get(name, name) for name in trained}:
            raise InputError(f"the run reads no {', '.join(sorted(unknown))}, so there is nothing to scale.")
        for name, seen in trained.items():
            field = _FIELD_OF.get(name, name)
            values = fields.get(field, fields.get(name))
            factor = 1 if values is None else scales.get(field) or _factor(values, seen, field, source)
            self._columns[name] = _Column(values, factor, seen.mean)
        missing = [name for name, column in self._columns.items() if column.values is None]
        self._estimates_normals = set(NORMAL) <= set(missing)
        if filled := [
            _FIELD_OF.get(name, name) for name in missing if not (self._estimates_normals and name in NORMAL)
        ]:
            _log.warning(
                "%s has no %s: the training mean stands in, and labels will be poorer.",
                source,
                ", ".join(filled),
            )

    def of(self, rows: Int32, xyz: Array) -> Float32:
        """[len(rows), F] for these rows, whose coordinates are `xyz`."""
        features = np.empty((len(rows), len(self._columns)), np.float32)
        for place, column in enumerate(self._columns.values()):
            values = column.fill if column.values is None else column.values[rows] * float(column.factor)
            features[:, place] = np.where(np.isfinite(values), values, column.fill)
        if self._estimates_normals:
            places = [list(self._columns).index(name) for name in NORMAL]
            features[:, places] = estimate_normals((xyz - np.median(xyz, axis=0)).astype(np.float32))
        return features


def _factor(values: Array, seen: Seen, field: str, source: str) -> float:
    """1, or the ratio of two usual full scales if just that brings the values into the training range."""
    finite = np.isfinite(values)
    if field in NORMAL or not finite.any():
        return 1
    low, high = (float(extreme(values[finite])) for extreme in (np.min, np.max))
    span = max(seen.highest - seen.lowest, abs(seen.highest))
    within = seen.lowest - span <= low and high <= seen.highest + span
    if within and not 0 < 100 * high < seen.highest:
        return 1
    trained_scale = next(
        (scale for scale in _FULL_SCALES if seen.lowest >= 0 and seen.highest <= scale), None
    )
    for scale in _FULL_SCALES:
        if trained_scale and low >= 0 and scale / 8 <= high <= scale and scale != trained_scale:
            _log.warning(
                "%s: %s reaches %g, so it is read as 0-%d and scaled to 0-%d.",
                source,
                field,
                high,
                scale,
                trained_scale,
            )
            return trained_scale / scale
    raise InputError(
        f"{source}: {field} runs from {low:g} to {high:g}, but the run was trained on {seen.lowest:g} to "
        f"{seen.highest:g}. Give the factor that converts it, with --scale {field}=FACTOR."
    )
