"""Refusals of clouds that would get wrong labels. Another place or another sensor is no reason."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from preprocess.errors import InputError
from preprocess.intake.fingerprint import Fingerprint, Profile
from preprocess.intake.geometry import Sizes
from preprocess.intake.options import Options
from preprocess.intake.span import Span
from preprocess.intake.up_axis import in_file, other_axis

# Factors beyond the training data's span
_SPARSER, _FAR_SPARSER, _HOPELESS, _FAR_DENSER = 2.0, 10.0, 32.0, 50.0
_TALLER, _OTHER_OBJECT = 1.3, 8.0
_WIDER_SWEEP = 2.3  # beyond the median reach; feet give 3.3
_MORE_TILT = 3.0  # degrees
_EARTH = 1.3e7  # metres across
_GUESSED = "Its columns were guessed, and {} names them."
_FOR_ALL = "A setting holds for every cloud, so if the others are right, convert or remove this one."


def check_geometry(profile: Profile, trained: Fingerprint, options: Options, source: object) -> None:
    if not (sizes := profile.sizes) or options.force:
        return
    geometry, unit = trained.geometry, options.named("unit", "UNIT")
    units = f"Give its unit (m, cm, mm, km, ft, us-ft, in or degrees) with {unit}"
    faults: list[tuple[str | None, str]]
    if trained.kind == "object":
        faults = [(_other_size(sizes, geometry), units)]
    else:
        seen = None if options.up and "footing" not in geometry else other_axis(profile.axes, geometry)
        up = seen and in_file(seen, options.up or "z")
        faults = [
            (_nonsense(profile, sizes), "Check which columns it has, and of what type"),
            (_like_degrees(profile, sizes), f"If they are, say so with {options.named('unit', 'degrees')}"),
            (
                _rounded(profile, sizes, geometry),
                "Export it again in 64 bits or with more digits, or nearer to 0",
            ),
            (
                up and f"its ground seems to face {up}, not {options.up or 'z'}",
                f"Give {options.named('up', up or '')}",
            ),
            *((fault, units) for fault in _other_unit(profile, sizes, geometry)),
            (_tilted(profile, geometry), "Level it"),
            (_other_survey(profile, sizes, geometry), "Check its unit, train on clouds like it"),
        ]
    for fault, remedy in faults:
        if fault:
            notes = [_GUESSED.format(options.named("columns", "x,y,z,..."))] * profile.guessed_names
            notes += [_FOR_ALL] * options.in_config
            remedies = f"{remedy}, or go on as it is with {options.named('force')}."
            raise InputError(" ".join([f"{source}: {fault}.", remedies, *notes]))


def check_up(profiles: Mapping[Path, Profile], options: Options) -> None:
    """For training clouds, which have nothing to be compared with but ground as it usually is."""
    ups = {path: other_axis(one.axes, {}) for path, one in profiles.items() if one.sizes}
    tipped = {path: up for path, up in ups.items() if up}
    if 2 * len(tipped) >= len(ups) > 0 and not (options.up == "z" or options.force):
        path, seen = next(iter(tipped.items()))
        up = in_file(seen, options.up or "z")
        raise InputError(
            f"{path}: its ground seems to face {up}, not {options.up or 'z'}. "
            f"Give {options.named('up', up)}, or go on as it is with {options.named('force')}. {_FOR_ALL}"
        )


def check_voxels(trained: Fingerprint, edge: float, options: Options, source: object) -> None:
    """Training clouds in millimetres or kilometres are like each other, but unlike any voxel in metres."""
    if trained.kind == "object" or trained.unit_known or options.force or "spacing" not in trained.geometry:
        return
    spacing, extent = trained.geometry["spacing"].median, trained.geometry["extent"].median
    if spacing > _HOPELESS * edge or extent < 3 * edge:
        raise InputError(
            f"{source}: the clouds state no unit. In metres they are {extent:.3g} wide and their points lie "
            f"{spacing:.3g} apart, which does not suit voxelize.size: {edge:g}. Change that, or "
            f"give their unit with {options.named('unit', 'UNIT')}."
        )


def _against(name: str, sizes: Sizes, geometry: Mapping[str, Span]) -> str:
    subjects = {
        "spacing": "its points lie {} apart",
        "relief": "things in it stand {} high",
        "reach": "half of its points lie beyond {}",
        "extent": "it is {} wide",
    }
    return subjects[name].format(f"{getattr(sizes, name):.3g} m") + f" (the run expects {geometry[name]} m)"


def _other_size(sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    fits = "extent" not in geometry or geometry["extent"].holds(sizes.extent, _OTHER_OBJECT)
    return None if fits else _against("extent", sizes, geometry)


def _nonsense(profile: Profile, sizes: Sizes) -> str | None:
    longest = max(sizes.extent, profile.axes["z"].length)
    return f"its points spread over {longest:.2g} m" if longest > _EARTH else None


def _tilted(profile: Profile, geometry: Mapping[str, Span]) -> str | None:
    viewpoint = profile.viewpoint
    if not (viewpoint and viewpoint.sweep and viewpoint.tilt and "tilt" in geometry):
        return None
    slack = _MORE_TILT * (1 if viewpoint.found else 3)  # to one side, there may be just an embankment
    if viewpoint.tilt > geometry["tilt"].high + slack:
        return f"its ground is tilted by {viewpoint.tilt:.0f} degrees (the run expects {geometry['tilt']})"
    return None


def _like_degrees(profile: Profile, sizes: Sizes) -> str | None:
    assert profile.middle
    on_earth = max(map(abs, profile.middle[:2])) <= 360 and not profile.unit_known
    if on_earth and sizes.extent < 1 and (height := profile.axes["z"].length) > 100 * sizes.extent > 0:
        return f"it is {sizes.extent:.2g} wide and {height:.3g} high, as if x and y were degrees"
    return None


def _rounded(profile: Profile, sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    finest = min(sizes.spacing, geometry["spacing"].median if "spacing" in geometry else sizes.spacing)
    by_type, seen = profile.rounding
    # A raster's values are as far apart as its points, and no farther.
    if by_type > max(finest / 4, 0.005) or seen > 1.5 * sizes.spacing:
        return f"so far from 0, its coordinates are rounded to {max(by_type, seen):.2g} m"
    return None


def _other_unit(profile: Profile, sizes: Sizes, geometry: Mapping[str, Span]) -> Iterator[str]:
    """A sparser survey has a wider spacing too, but its trees are no taller."""
    if profile.unit_known or "spacing" not in geometry:
        return
    spacing = geometry["spacing"]
    if not spacing.low / _FAR_DENSER <= sizes.spacing <= spacing.high * _FAR_SPARSER:
        yield f"it states no unit, and {_against('spacing', sizes, geometry)}"
    if "relief" not in geometry or sizes.relief <= geometry["relief"].high * _TALLER:
        return
    if profile.viewpoint and profile.viewpoint.sweep:
        reach = geometry["reach"]
        name, larger = "reach", sizes.reach > max(reach.median * _WIDER_SWEEP, reach.high * _TALLER)
    else:
        name, larger = "spacing", sizes.spacing > spacing.high * _SPARSER
    if larger:
        faults = (_against(one, sizes, geometry) for one in (name, "relief"))
        yield f"it states no unit, {', and '.join(faults)}"


def _other_survey(profile: Profile, sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    if "spacing" not in geometry:
        return None
    high = geometry["spacing"].high
    if not geometry["spacing"].low / (10 * _HOPELESS) <= sizes.spacing <= high * _HOPELESS:
        return _against("spacing", sizes, geometry)
    even = (
        profile.viewpoint
        and "falloff" in geometry
        and 2 * profile.viewpoint.falloff < geometry["falloff"].low - 0.1
    )
    if even and sizes.spacing > high * _TALLER:
        return f"it is not one sweep of a sensor, and {_against('spacing', sizes, geometry)}"
    return None
