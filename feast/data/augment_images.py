"""Random changes to an image. Each point's pixel moves along."""

from dataclasses import replace

import cv2
import numpy as np

from feast.config.training import AugmentSettings
from preprocess.arrays import UInt8
from preprocess.geometry.correspondences import Links
from preprocess.images import resized


def augment_view(
    image: UInt8, links: Links, settings: AugmentSettings, random: np.random.Generator
) -> tuple[UInt8, Links]:
    """Scale, crop, flip and recolour one camera's image. Links that leave the image are dropped."""
    size = np.array(image.shape[1::-1])
    if (scale := random.uniform(*settings.image_scale)) != 1:
        image = resized(image, scale)
    scaled = np.array(image.shape[1::-1])
    width, height = np.minimum(settings.image_crop or scaled, scaled)
    left, top = random.integers(scaled[0] - width + 1), scaled[1] - height
    image = image[top:, left : left + width]
    u = (links.pixels[:, 0] * (scaled[0] / size[0]) - left).astype(np.float32)
    v = (links.pixels[:, 1] * (scaled[1] / size[1]) - top).astype(np.float32)
    inside = (u >= 0) & (u < width) & (v >= 0) & (v < height)
    links = replace(links, pixels=np.column_stack([u, v])).take(inside)
    if random.random() < settings.image_flip:
        image = np.asarray(cv2.flip(image, 1), np.uint8)
        # To the centre of the mirrored pixel: width - u would put a point on a pixel's edge in the next one.
        links.pixels[:, 0] = width - 0.5 - np.floor(links.pixels[:, 0])
    return _jitter_colours(np.ascontiguousarray(image), settings.colour_jitter, random), links


def _jitter_colours(image: UInt8, strength: float, random: np.random.Generator) -> UInt8:
    brightness, contrast, saturation = random.uniform(1 - strength, 1 + strength, 3)
    luma = np.array([0.299, 0.587, 0.114])
    mixing = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * luma)
    lift = brightness * (1 - contrast) * (luma @ cv2.mean(image)[:3])
    return np.asarray(cv2.transform(image, np.column_stack([mixing, np.full(3, lift)])), np.uint8)
