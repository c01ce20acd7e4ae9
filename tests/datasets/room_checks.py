import numpy as np

from preprocess.datasets.base import DatasetSettings
from preprocess.geometry.projection import project
from preprocess.geometry.room_visibility import DepthMap, visible_by_depth
from preprocess.images import decode_depth, decode_image


def opened(reader, folder, **settings):
    """A reader of folder/raw, which may be partial."""
    settings = {"name": reader.__name__.lower(), "root": folder / "raw", "partial": True} | settings
    return reader(DatasetSettings(**settings), folder / "cache")


def first_capture(dataset, split="val", *, needs_images=False):
    return dataset.read(dataset.survey([split], needs_images=needs_images).splits[split][0])


def assert_photos_fit(capture):
    """The tiny rooms are coloured by position, so a point's colour must be its pixel's."""
    for photo in capture.photos:
        projection = project(capture.points[:, :3], photo.camera)
        metres = decode_depth(photo.depth.encoded) / np.float32(photo.depth.units_per_metre)
        visible = visible_by_depth(projection, DepthMap(metres, photo.depth.intrinsics))
        column, row = projection.pixels[visible].astype(int).T
        error = (
            decode_image(photo.encoded)[row, column] - 255 * capture.points[projection.points[visible], 3:6]
        )
        assert visible.mean() > 0.6 and np.abs(error).mean() < 2.5 and metres.max() < 4
