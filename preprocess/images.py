import cv2
import numpy as np

from preprocess.arrays import UInt8


def decode_image(encoded: bytes | UInt8) -> UInt8:
    """RGB [height, width, 3]. EXIF rotation is left alone, since calibration refers to the stored pixels."""
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags) if len(encoded) else None
    if image is None:
        raise ValueError("not a whole image")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB).astype(np.uint8, copy=False)
