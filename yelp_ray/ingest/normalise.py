"""Checking one photo and bringing it to the one format that later stages meet: a small, upright RGB JPEG."""

import io
import warnings
from dataclasses import dataclass

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from yelp_ray.common.defaults import MAX_STORED_SIDE
from yelp_ray.common.hashing import content_hash
from yelp_ray.store.jpeg_metadata import without_metadata

MAX_PHOTO_BYTES = 128 << 20
MAX_PHOTO_PIXELS = 210_000_000
MAX_KEPT_BYTES = 512 << 10
JPEG_QUALITY = 92
_WHITE_LEVELS = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))

# Not all that Pillow knows: its EPS reader, for one, runs another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PHOTO_PIXELS


class UnreadablePhoto(Exception):
    """The message is the reason to record."""


@dataclass(frozen=True)
class Photo:
    jpeg: bytes
    width: int
    height: int
    photo: str
    """The content hash. For a small JPEG it is that of the file as it came, with its metadata."""


def check_size(size: int) -> None:
    if not size:
        raise UnreadablePhoto("empty file")
    if size > MAX_PHOTO_BYTES:
        raise UnreadablePhoto(f"larger than the limit of {MAX_PHOTO_BYTES >> 20} MiB")


def normalise(content: bytes) -> Photo:
    check_size(len(content))
    try:
        with warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
                return _keep(image, content) if _is_ordinary(image, content) else _convert(image, content)
    except UnidentifiedImageError:
        raise UnreadablePhoto("not an image") from None
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise UnreadablePhoto(f"more pixels than the limit of {MAX_PHOTO_PIXELS:,}") from None
    except MemoryError:
        raise  # the machine's trouble, not the photo's
    except Exception as error:  # decoders raise many kinds of error on damaged files
        raise UnreadablePhoto(f"truncated or damaged: {error}") from None


def _is_ordinary(image: Image.Image, content: bytes) -> bool:
    return (
        (image.format, image.mode) == ("JPEG", "RGB")
        and max(image.size) <= MAX_STORED_SIDE
        and len(content) <= MAX_KEPT_BYTES
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    )


def _keep(image: Image.Image, content: bytes) -> Photo:
    photo = Photo(without_metadata(content), *image.size, content_hash(content))
    image.draft("L", (1, 1))  # the cheapest decoding that still reads the whole stream
    image.load()
    return photo


def _convert(image: Image.Image, content: bytes) -> Photo:
    image.draft(None, (MAX_STORED_SIDE, MAX_STORED_SIDE))
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    elif (
        image.format == "TIFF"
        and image.mode in ("RGB", "RGBA")
        and max(image.getexif().get(ExifTags.Base.BitsPerSample, [8])) > 8
    ):
        # Pillow keeps the top eight bits, of which a 12-bit photo fills few.
        image = _to_eight_bits(
            cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
        )
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:  # a needless copy of 200 megapixels is most of a gigabyte
        image = image.convert(mode)
    image.thumbnail((MAX_STORED_SIDE, MAX_STORED_SIDE))
    if mode == "RGBA":
        image = Image.alpha_composite(Image.new(mode, image.size, "white"), image).convert("RGB")
    image.info.clear()
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=JPEG_QUALITY)
    return Photo(jpeg.getvalue(), *image.size, content_hash(jpeg.getvalue()))


def _to_eight_bits(samples: object) -> Image.Image:
    """A file seldom says how much of its range it uses, so white is the usual limit that its pixels come near."""
    pixels = np.nan_to_num(np.asarray(samples, np.float32), posinf=0, neginf=0).clip(0)
    brightest = np.quantile(pixels, 0.99)  # highlights of a floating-point photo may go past white
    white = next((limit for limit in _WHITE_LEVELS if limit / 4 < brightest <= limit), brightest or 1)
    return Image.fromarray((pixels * (255 / white)).clip(0, 255).round().astype(np.uint8))
