import numpy as np
import pytest

from preprocess.datasets.s3dis.dataset import S3dis
from preprocess.datasets.scannet.dataset import ScanNet
from preprocess.errors import InputError
from tests.datasets.room_checks import first_capture, opened


@pytest.mark.parametrize(
    ("dataset", "room", "labels", "fourth"),
    [(S3dis, "Area_5/office_1", "segment", "beam"), (ScanNet, "val/scene0011_00", "segment20", "bed")],
)
def test_rooms_as_pointcept_prepares_them(dataset, room, labels, fourth, tmp_path):
    random, folder = np.random.default_rng(0), tmp_path / "raw" / room
    arrays = {
        "coord": random.random((50, 3), "f4") * [1, 1, 0],
        "color": random.integers(0, 256, (50, 3), "u1"),
    }
    arrays[labels] = np.repeat([3, -1], 25).reshape(-1, 1)
    folder.mkdir(parents=True)
    for name, array in arrays.items():
        np.save(folder / name, array)
    capture = first_capture(opened(dataset, tmp_path))
    np.testing.assert_allclose(
        capture.points[:, :6], np.c_[arrays["coord"], arrays["color"] / 255], atol=1e-6
    )
    np.testing.assert_allclose(np.abs(capture.points[:, 8]), 1, atol=1e-5)
    assert capture.classes.tolist() == [3] * 25 + [-1] * 25 and dataset.class_map.names[3] == fourth
    np.save(folder / "normal", np.tile([1.0, 0, 0], (50, 1)))
    assert (first_capture(opened(dataset, tmp_path)).points[:, 6] == 1).all()
    with pytest.raises(InputError, match="without images"):
        first_capture(opened(dataset, tmp_path), needs_images=True)
    (folder / f"{labels}.npy").unlink()
    with pytest.raises(InputError, match=r"lacks segment\.npy"):
        first_capture(opened(dataset, tmp_path))
