"""The small picture that a store keeps of each person."""

import io

import cv2
import numpy as np
from PIL import Image

from abos_models.pictures import Pixels

THUMBNAIL = (160, 160)


def thumbnail(crop: Pixels) -> bytes:
    image, file = Image.fromarray(crop), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def pixels_of(jpeg: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))
