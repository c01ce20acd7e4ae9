"""A camera's photo and points for SVG, where the dots stay small and sharp as the photo is enlarged."""

from dataclasses import dataclass
from itertools import groupby

from feast.view.cameras import camera_dots, scaled_size
from feast.view.colours import MAGENTA, Legend
from feast.view.render import Size, fitted
from feast.view.sheet import encoded
from feast.view.subject import Subject

_MOST_DOTS, _LONGEST_SIDE = 30_000, 2400  # for each camera, which bounds the page's size


@dataclass(frozen=True)
class Overlay:
    title: str
    size: Size  # of the camera's image, whose pixels the paths count in
    photo: bytes  # JPEG
    paths: list[tuple[list[int], str]]  # a colour, and its dots as path data
    legend: Legend


def overlay_of(subject: Subject, camera: int) -> Overlay:
    size = subject.cloud.cameras[camera].size
    photo = fitted(subject.cloud.image(camera), scaled_size(size, min(_LONGEST_SIDE / max(size), 1)))
    dots = camera_dots(subject.frame, camera, _MOST_DOTS, linked=bool(subject.sight))
    # Colours follow depth, so with the hidden points set apart, each colour is one run.
    pairs = zip(dots.rgb.tolist(), dots.pixels.tolist(), strict=True)
    runs = groupby(sorted(pairs, key=lambda dot: tuple(dot[0]) != MAGENTA), key=lambda dot: dot[0])
    paths = [(colour, "".join(f"M{u:.2f} {v:.2f}h0" for _, (u, v) in run)) for colour, run in runs]
    return Overlay(dots.title, size, encoded(photo, ".jpg"), paths, dots.legend)
