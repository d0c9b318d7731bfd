"""From stored JPEG bytes to uint8 batches, shaped (photos, height, width, RGB)."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from yelp_ray.common.defaults import MAX_STORED_SIDE
from yelp_ray.vision.sizes import uncropped_size

Jpeg = bytes | memoryview

# Parallelism comes from the callers' threads and processes.
cv2.setNumThreads(0)

# Bilinear resizing skips pixels when it shrinks by more than this. The decoder then shrinks first.
MAX_BILINEAR_RATIO = 3
_REDUCTIONS = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


def decode(jpegs: Sequence[Jpeg], size: int) -> np.ndarray:
    batch = np.empty((len(jpegs), size, size, 3), np.uint8)
    decode_into(jpegs, batch)
    return batch


def decode_into(jpegs: Sequence[Jpeg], batch: np.ndarray) -> None:
    for jpeg, image in zip(jpegs, batch, strict=True):
        _decode_one(jpeg, image)


def decode_augmented(jpegs: Sequence[Jpeg], size: int, rng: np.random.Generator) -> np.ndarray:
    """A random crop of each photo, mirrored half of the time."""
    batch = np.empty((len(jpegs), size, size, 3), np.uint8)
    side = uncropped_size(size)
    whole = np.empty((side, side, 3), np.uint8)
    for jpeg, image in zip(jpegs, batch, strict=True):
        _decode_one(jpeg, whole)
        top, left = rng.integers(side - size + 1, size=2)
        crop = whole[top : top + size, left : left + size]
        image[:] = cv2.flip(crop, 1) if rng.random() < 0.5 else crop
    return batch


def _decode_one(jpeg: Jpeg, image: np.ndarray) -> None:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | _reduction(jpeg, MAX_BILINEAR_RATIO * len(image))
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), flags)
    if pixels is None:
        raise ValueError("A stored photo is not a JPEG.")
    cv2.resize(pixels, image.shape[:2], dst=image, interpolation=cv2.INTER_LINEAR)


def _reduction(jpeg: Jpeg, longest_allowed: int) -> int:
    """OpenCV's flag for decoding at a reduced scale. Despite GRAYSCALE in its name, it leaves colour to other flags."""
    if longest_allowed >= MAX_STORED_SIDE:
        return 0
    longest = max(Image.open(io.BytesIO(jpeg)).size)
    return next(flag for factor, flag in _REDUCTIONS.items() if longest <= factor * longest_allowed)
