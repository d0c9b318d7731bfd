"""Photos and heat maps as data URIs, so that a page needs no other file."""

import base64
import io

import numpy as np
from PIL import Image

THUMBNAIL_SIDE = 240
# The places that mattered stay clear, and the rest of the photo is veiled this much.
VEIL = 0.75


def thumbnail(jpeg: bytes | memoryview) -> str:
    image = Image.open(io.BytesIO(jpeg))
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.info.clear()  # a comment in the file is not for the page's readers
    return _data_uri(image, "jpeg", quality=72)


def overlay(heat: np.ndarray) -> str:
    """One pixel for each place of the map, which the browser stretches over the photo."""
    warmth = (heat - heat.min()) / max(np.ptp(heat), 1e-12)
    opacity = np.interp(warmth, [0.35, 0.75], [255 * VEIL, 0])
    return _data_uri(Image.fromarray(np.dstack([np.full_like(opacity, 255), opacity]).astype(np.uint8)), "png")


def _data_uri(image: Image.Image, kind: str, **options: int) -> str:
    image.save(content := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
