"""Image and depth files, to arrays and back."""

from collections.abc import Sequence

import cv2
import numpy as np

from preprocess.arrays import Array, UInt8
from preprocess.errors import InputError


def decode_image(encoded: bytes | UInt8, *, halved: bool = False) -> UInt8:
    """RGB [height, width, 3]. EXIF rotation is left alone, since calibration refers to the stored pixels."""
    flags = (cv2.IMREAD_REDUCED_COLOR_2 if halved else cv2.IMREAD_COLOR) | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags) if len(encoded) else None
    if image is None:
        raise ValueError("not a whole image")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB).astype(np.uint8, copy=False)


def checked_image(encoded: bytes, source: object) -> UInt8:
    """`decode_image` for a raw file, which `source` names."""
    try:
        return decode_image(encoded)
    except ValueError:
        raise InputError(f"{source} is not a whole image. Download it again, or restore it.") from None


def image_size(encoded: bytes, source: object) -> tuple[int, int]:
    """Width and height. It decodes the whole file, so that a damaged one is found."""
    height, width, _ = checked_image(encoded, source).shape
    return width, height


def encode_image(rgb: UInt8, suffix: str, options: Sequence[int] = ()) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def quick_to_decode(encoded: bytes, size: tuple[int, int]) -> bytes:
    """The same pixels. A file that saves less than half, such as a photo's PNG, becomes a plain bitmap."""
    if 2 * len(encoded) < 3 * size[0] * size[1]:
        return encoded
    return encode_image(decode_image(encoded), ".bmp")


def decode_depth(encoded: bytes | UInt8) -> Array:
    """uint16 [height, width] from a 16-bit PNG."""
    depth = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED) if len(encoded) else None
    if depth is None or depth.dtype != np.uint16 or depth.ndim != 2:
        raise ValueError("not a whole 16-bit depth image")
    return depth


def encode_depth(depth: Array) -> bytes:
    """A 16-bit PNG of uint16 [height, width]."""
    return cv2.imencode(".png", depth)[1].tobytes()


def resized(image: UInt8, scale: float, original: Sequence[int] = ()) -> UInt8:
    """`scale` applies to the `original` width and height, if the image has been shrunk already."""
    original = original or image.shape[1::-1]
    size = [max(1, round(scale * side)) for side in original]
    method = cv2.INTER_AREA if scale * (original[0] / image.shape[1]) < 0.7 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(image, size, interpolation=method), np.uint8)
