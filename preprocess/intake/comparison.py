"""Refusals of clouds that would get wrong labels. Another place or another sensor is no reason."""

from collections.abc import Iterator, Mapping

from preprocess.errors import InputError
from preprocess.intake.fingerprint import Fingerprint, Profile
from preprocess.intake.geometry import Axis, Sizes
from preprocess.intake.options import Options
from preprocess.intake.span import Span

# Factors beyond the training data's span
_SPARSER, _FAR_SPARSER, _HOPELESS, _FAR_DENSER = 2.0, 10.0, 32.0, 50.0
_TALLER, _OTHER_OBJECT = 1.3, 8.0
_WIDER_SWEEP = 2.3  # beyond the median reach; feet give 3.3
_OUTDOOR_FOOTING = 0.4  # the share of points on the ground, where no training data says


def check_geometry(profile: Profile, trained: Fingerprint, options: Options, source: object) -> None:
    if not (sizes := profile.sizes) or options.force:
        return
    geometry, unit = trained.geometry, options.named("unit", "UNIT")
    units = f"Give its unit (m, cm, mm, km, ft, us-ft, in or degrees) with {unit}"
    faults: list[tuple[str | None, str]]
    if trained.kind == "object":
        faults = [(_other_size(sizes, geometry), units)]
    else:
        up = None if options.up else _other_axis(profile.axes, geometry)
        faults = [
            (_like_degrees(profile, sizes), f"If they are, say so with {options.named('unit', 'degrees')}"),
            (_rounded(profile, sizes, geometry), "Export it again with 64-bit coordinates, or nearer to 0"),
            (up and f"its ground seems to face {up}, not z", f"Give {options.named('up', up or '')}"),
            *((fault, units) for fault in _other_unit(profile, sizes, geometry)),
            (_other_survey(profile, sizes, geometry), "Train on clouds like this one"),
        ]
    for fault, remedy in faults:
        if fault:
            raise InputError(f"{source}: {fault}. {remedy}, or go on as it is with {options.named('force')}.")


def _against(name: str, sizes: Sizes, geometry: Mapping[str, Span]) -> str:
    subjects = {
        "spacing": "its points lie {} apart",
        "relief": "things in it stand {} high",
        "reach": "half of its points lie beyond {}",
        "extent": "it is {} wide",
    }
    return subjects[name].format(f"{getattr(sizes, name):.3g} m") + f" ({geometry[name]} m in training)"


def _other_size(sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    fits = "extent" not in geometry or geometry["extent"].holds(sizes.extent, _OTHER_OBJECT)
    return None if fits else _against("extent", sizes, geometry)


def _like_degrees(profile: Profile, sizes: Sizes) -> str | None:
    assert profile.middle
    on_earth = max(map(abs, profile.middle[:2])) <= 360 and not profile.unit_known
    if on_earth and sizes.extent < 1 and profile.axes["z"].length > 100 * sizes.extent > 0:
        return f"it is {sizes.extent:.2g} wide and {profile.axes['z'].length:.3g} high, as if x and y were degrees"
    return None


def _rounded(profile: Profile, sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    finest = min(sizes.spacing, geometry["spacing"].median if "spacing" in geometry else sizes.spacing)
    if profile.rounding > max(finest / 4, 0.005):
        return f"so far from 0, its 32-bit coordinates are rounded to {profile.rounding:.2g} m"
    return None


def _other_axis(axes: Mapping[str, Axis], geometry: Mapping[str, Span]) -> str | None:
    """The direction in which the cloud has the ground of the training data, if z is not that."""
    z, name = axes["z"], max(axes, key=lambda name: axes[name].footing + axes[name].hanging)
    best = axes[name]
    ground = max(best.footing, best.footing - best.standing + best.hanging)
    if "footing" in geometry:
        usual, height = geometry["footing"].median, geometry["length"].high
        lacks_ground = 2 * z.footing < min(ground, geometry["footing"].low + usual / 5)
        too_tall = best.length <= _TALLER * height and z.length > 1.5 * height
        unlike = ground > usual / 2 and (lacks_ground or too_tall)
    else:
        unlike = ground > max(_OUTDOOR_FOOTING / 2, 3 * z.footing) and best.length < z.length
    if name != "z" and unlike:
        return name if best.standing >= best.hanging else f"-{name}"
    rests_below = "standing" in geometry and geometry["standing"].median > 2 * geometry["hanging"].median
    hangs = (
        rests_below and z.hanging > max(3 * z.standing, 0.04) and z.standing < geometry["standing"].median / 2
    )
    return "-z" if hangs else None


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
        yield f"it states no unit, {_against(name, sizes, geometry)}, and {_against('relief', sizes, geometry)}"


def _other_survey(profile: Profile, sizes: Sizes, geometry: Mapping[str, Span]) -> str | None:
    if "spacing" not in geometry:
        return None
    high = geometry["spacing"].high
    if sizes.spacing > high * _HOPELESS:
        return _against("spacing", sizes, geometry)
    even = (
        profile.viewpoint
        and "falloff" in geometry
        and 2 * profile.viewpoint.falloff < geometry["falloff"].low - 0.1
    )
    if even and sizes.spacing > high * _TALLER:
        return f"it is not one sweep of a sensor, as the training scans are, and {_against('spacing', sizes, geometry)}"
    return None
