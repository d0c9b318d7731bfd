"""From stored JPEG bytes to uint8 batches, shaped (photos, height, width, RGB)."""

from collections.abc import Sequence

import cv2
import numpy as np

# Parallelism comes from Ray's processes.
cv2.setNumThreads(0)


def uncropped_size(size: int) -> int:
    """The side of the square that crops of this size are cut from: 256 for 224."""
    return round(size * 256 / 224)


def scoring_size(size: int, crops: int) -> int:
    """One crop is the whole photo. Five are cut on the device, from one larger square."""
    return size if crops == 1 else uncropped_size(size)


def decode(jpegs: Sequence[bytes], size: int) -> np.ndarray:
    batch = np.empty((len(jpegs), size, size, 3), np.uint8)
    for jpeg, image in zip(jpegs, batch, strict=True):
        _decode_into(jpeg, image)
    return batch


def decode_augmented(jpegs: Sequence[bytes], size: int, rng: np.random.Generator) -> np.ndarray:
    """A random crop of each photo, mirrored half of the time."""
    batch = np.empty((len(jpegs), size, size, 3), np.uint8)
    side = uncropped_size(size)
    whole = np.empty((side, side, 3), np.uint8)
    for jpeg, image in zip(jpegs, batch, strict=True):
        _decode_into(jpeg, whole)
        top, left = rng.integers(side - size + 1, size=2)
        crop = whole[top : top + size, left : left + size]
        image[:] = cv2.flip(crop, 1) if rng.random() < 0.5 else crop
    return batch


def _decode_into(jpeg: bytes, image: np.ndarray) -> None:
    pixels = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise ValueError("A stored photo is not a JPEG.")
    # Bilinear resizing is several times faster, but skips pixels when it shrinks a lot.
    interpolation = cv2.INTER_AREA if max(pixels.shape) > 3 * len(image) else cv2.INTER_LINEAR
    cv2.resize(pixels, image.shape[:2], dst=image, interpolation=interpolation)
