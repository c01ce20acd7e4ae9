"""How a cloud's fields become the features that a network was trained on."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median_low
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.formats.columns import canonical_names
from preprocess.intake.options import Options
from preprocess.intake.span import Span
from preprocess.intake.values import BRIGHTNESSES, Brightness, Group, Values, groups_of, title_of

_DEPTHS = (1, 100, *(2**bits - 1 for bits in range(8, 17)))
_COLOUR_DEPTHS = (1, 255, 4095, 65535)
_BOUNDS: dict[Group, tuple[float, float]] = {COLOUR: (0, 1), NORMAL: (-np.inf, np.inf)}
_SAME_LEVEL, _SAME_TOP, _PLACES_DIFFER, _LIKE_CONTRAST, _FAR_LEVEL = 1.1, 1.3, 1.5, 2.0, 8.0  # factors


class Feature(BaseModel):
    """A feature in training, as the network read it."""

    mean: float
    lowest: float
    highest: float
    quantiles: tuple[float, ...] = ()  # each the median over the clouds
    # The rest is for intensity, colour and infrared: see Brightness.
    floor: float = 0.0
    level: Span | None = None
    top: Span | None = None
    contrast: Span | None = None
    ceiling: float | None = None  # the greatest value of most clouds, where the sensor saturates
    relative: bool = False  # the clouds shared no scale, so every cloud is brought to this level

    @property
    def bounds(self) -> tuple[float, float]:
        """Beyond these, a value would mean nothing to the network."""
        span = max(self.highest - self.lowest, abs(self.highest))
        return self.lowest - span, self.highest + span


class Scale(NamedTuple):
    factor: float = 1.0
    offset: float = 0.0
    bounds: tuple[float, float] | None = None  # to clip to, where any value lies outside
    fill: float | None = None  # for values that are missing, where any is


def by_feature(scales: Mapping[str, float], features: Collection[str]) -> dict[str, float]:
    """The user's factors, under the names of the features."""
    names = zip(scales, canonical_names(list(scales), Path("the scales")), strict=True)
    factors = {name if name in features else own: scales[name] for name, own in names}
    if unknown := set(factors) - set(features):
        raise InputError(f"the run reads no {', '.join(sorted(unknown))}, so there is nothing to scale.")
    return factors


def trained_features(
    clouds: Sequence[Mapping[str, Values]], names: Sequence[str], options: Options
) -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for group in groups_of(names):
        having = [[cloud[name] for name in group] for cloud in clouds if group[0] in cloud]
        if not having:
            features |= dict.fromkeys(group, Feature(mean=0, lowest=0, highest=0))
            continue
        scaled = [_scaled(one, _own_factor(group, one, options, "a training cloud")) for one in having]
        relative = False
        if group in BRIGHTNESSES and _given_factor(group, options) is None:
            scaled, relative = _on_one_scale(group, scaled, options.levels.get(group[0]))
        features |= {name: _feature(group, place, scaled, relative) for place, name in enumerate(group)}
    return {name: features[name] for name in names}


def feature_scales(
    cloud: Mapping[str, Values], trained: Mapping[str, Feature], options: Options, source: object
) -> dict[str, Scale]:
    """For each feature that the cloud has."""
    scales = {}
    for group in groups_of(name for name in trained if name in cloud):
        channels, features = [cloud[name] for name in group], [trained[name] for name in group]
        factor, offset = _own_factor(group, channels, options, source), 0.0
        if features[0].level and _given_factor(group, options) is None:
            more, offset = _matched(group, _scaled(channels, factor), features, options, source)
            factor *= more
        channels = _scaled(channels, factor, offset)
        if group != NORMAL and not options.force:
            _check_range(group, channels, features[0], options, source)
        for name, values, feature in zip(group, channels, features, strict=True):
            low, high = _BOUNDS.get(group, feature.bounds)
            outside = values.least < low or values.greatest > high
            fill = feature.mean if values.gaps else None
            scales[name] = Scale(factor, offset, (low, high) if outside else None, fill)
    return scales


def _given_factor(group: Group, options: Options) -> float | None:
    return next((options.scales[name] for name in group if name in options.scales), None)


def _own_factor(group: Group, channels: Sequence[Values], options: Options, source: object) -> float:
    """The user's, or else what takes colours to 0-1. Many writers put 8-bit colours into wider types."""
    if (given := _given_factor(group, options)) is not None:
        return given
    if group != COLOUR:
        return 1.0
    if (colour := Brightness.of(channels)).floor:
        raise InputError(f"{source} has colours down to {colour.floor:g}. Scale them to 0-1 or 0-255.")
    return 1 / _depth(max(colour.top, 255 * channels[0].whole), _COLOUR_DEPTHS)


def _depth(top: float, depths: Sequence[int] = _DEPTHS) -> int:
    return next((depth for depth in depths if top <= 1.01 * depth), depths[-1])


def _scaled(channels: Sequence[Values], factor: float, offset: float = 0.0) -> list[Values]:
    return [values.scaled(factor, offset) for values in channels]


def _on_one_scale(
    group: Group, clouds: list[list[Values]], wanted: float | None
) -> tuple[list[list[Values]], bool]:
    """The clouds that set the scale, and whether each had to be brought to it by its own level."""
    measured = [(channels, Brightness.of(channels)) for channels in clouds]
    level, contrast = (
        median_low(getattr(one, name) for _, one in measured) for name in ("level", "contrast")
    )
    if group == COLOUR:  # colours mean the same everywhere, so only very dark clouds are the odd ones
        return [channels for channels, one in measured if one.level >= level / 4], False
    # A cloud of one material, such as water, says little about its sensor.
    usual = [(channels, one) for channels, one in measured if one.contrast >= contrast / _LIKE_CONTRAST]
    levels, tops = Span.of(one.level for _, one in usual), Span.of(one.top for _, one in usual)
    alike = levels.high <= levels.low * _PLACES_DIFFER**2 or 0 < tops.high <= tops.low * _SAME_TOP
    as_wanted = not wanted or levels.holds(wanted, _SAME_LEVEL)
    if alike and as_wanted and len({bool(one.floor) for _, one in usual}) == 1:
        return [channels for channels, _ in usual], False
    # A power of two, so that one more cloud seldom changes how the others are read
    level = wanted or 2.0 ** round(np.log2(level))
    return [
        _scaled(channels, level / one.level, -one.floor * level / one.level) for channels, one in measured
    ], True


def _feature(group: Group, place: int, clouds: Sequence[Sequence[Values]], relative: bool) -> Feature:
    own = [channels[place] for channels in clouds]
    feature = Feature(
        mean=fmean(values.mean for values in own),
        lowest=min(values.quantiles[0] for values in own),
        highest=max(values.quantiles[-1] for values in own),
        quantiles=tuple(map(median_low, zip(*(values.quantiles for values in own), strict=True))),
    )
    if group not in BRIGHTNESSES:
        return feature
    floors, levels, tops, contrasts = zip(*map(Brightness.of, clouds), strict=True)
    level = Span.of(float(f"{level:.6g}") for level in levels)
    spans = {"level": level, "top": Span.of(tops), "contrast": Span.of(contrasts)}
    ceiling = median_low(values.greatest for values in own)
    return feature.model_copy(
        update={"floor": median_low(floors), "ceiling": ceiling, "relative": relative, **spans}
    )


def _matched(
    group: Group, channels: Sequence[Values], features: Sequence[Feature], options: Options, source: object
) -> tuple[float, float]:
    """The factor and offset that give the cloud the brightness of the training data."""
    own, trained, highest = Brightness.of(channels), features[0], max(one.highest for one in features)
    assert trained.level
    factor = trained.level.median / own.level
    if trained.relative or bool(own.floor) != bool(trained.floor):
        return factor, trained.floor - own.floor * factor
    if _fits(channels, features) or (group == COLOUR and trained.level.holds(own.level, _LIKE_CONTRAST)):
        return 1.0, 0.0
    seen = trained.lowest <= channels[0].quantiles[2] and channels[0].quantiles[-3] <= highest
    if seen and trained.contrast and own.contrast < trained.contrast.low / _LIKE_CONTRAST:
        if options.force:
            return 1.0, 0.0
        raise InputError(
            f"{source} has a mean {title_of(group)} of {own.level:.3g}, where the training clouds have "
            f"{trained.level}. It may be another scale, or one material throughout. Give the factor, "
            f"or 1 to keep the values, with {options.named_scale(group[0])}."
        )
    bits = _depth(highest) / _depth(own.top)
    reaches_top = not trained.top or own.top * bits >= trained.top.low / _SAME_LEVEL
    if reaches_top and not own.floor and _fits(_scaled(channels, bits), features):
        return bits, 0.0
    return factor, trained.floor - own.floor * factor


def _fits(channels: Sequence[Values], features: Sequence[Feature]) -> bool:
    """A network notices a tenth more brightness. Only the same ceiling shows that a place is just darker."""
    own, trained = Brightness.of(channels), features[0]
    assert trained.level
    saturates = bool(trained.ceiling) and math.isclose(
        channels[0].greatest, trained.ceiling or 0, rel_tol=0.01
    )
    near = trained.level.holds(own.level, _SAME_TOP if saturates else _SAME_LEVEL)
    return near and own.top <= max(one.highest for one in features) * _SAME_LEVEL


def _check_range(
    group: Group, channels: Sequence[Values], trained: Feature, options: Options, source: object
) -> None:
    (least, greatest), (_, _, low, _, high, _, _) = trained.bounds, channels[0].quantiles
    far = trained.level and not trained.level.holds(Brightness.of(channels).level, _FAR_LEVEL)
    if far or low < least or high > greatest:
        raise InputError(
            f"{source}: {title_of(group)} is mostly {low:.4g} to {high:.4g}, but {trained.lowest:.4g} to "
            f"{trained.highest:.4g} in training. Convert it with {options.named_scale(group[0])}, or go on "
            f"with {options.named('force')}."
        )
