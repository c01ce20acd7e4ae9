import cv2
import numpy as np
import pytest

from preprocess.images import decode_image, quick_to_decode


def test_only_a_barely_compressed_image_becomes_a_bitmap_and_keeps_its_pixels():
    rgb = np.random.default_rng(0).integers(256, size=(31, 45, 3), dtype=np.uint8)
    noisy, plain = (cv2.imencode(".png", image[..., ::-1])[1].tobytes() for image in (rgb, rgb * 0))
    assert quick_to_decode(plain, (45, 31)) == plain
    bitmap = quick_to_decode(noisy, (45, 31))
    assert bitmap.startswith(b"BM")
    np.testing.assert_array_equal(decode_image(bitmap), rgb)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_grey_deep_and_transparent_images_keep_their_pixels(channels, dtype):
    pixels = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(5, 7, channels), dtype=dtype)
    encoded = cv2.imencode(".png", pixels)[1].tobytes()
    bitmap = quick_to_decode(encoded, (7, 5))
    assert bitmap.startswith(b"BM")
    np.testing.assert_array_equal(decode_image(bitmap), decode_image(encoded))
