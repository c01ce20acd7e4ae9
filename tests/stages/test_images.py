import cv2
import numpy as np
import pytest

from preprocess.images import decode_image, quick_to_decode, resized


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


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
@pytest.mark.parametrize("size", [(160, 90), (131, 97)])
def test_an_image_that_is_decoded_at_half_size_shows_the_same_places(suffix, size):
    columns, rows = np.meshgrid(*map(np.arange, size))
    encoded = cv2.imencode(suffix, np.dstack([columns, rows, rows]).astype(np.uint8))[1].tobytes()
    rough, exact = resized(decode_image(encoded, halved=True), 0.4, size), resized(decode_image(encoded), 0.4)
    np.testing.assert_allclose(rough.astype(int), exact, atol=3)  # a grey level is a pixel of the original
