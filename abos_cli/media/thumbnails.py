"""The small picture that a store keeps of each person."""

import io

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
    return np.asarray(Image.open(io.BytesIO(jpeg)).convert("RGB"))
