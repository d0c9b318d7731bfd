"""Checking one photo and bringing it to the one format that later stages meet: a small, upright RGB JPEG."""

import io
import warnings
from contextlib import suppress
from dataclasses import dataclass

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, PngImagePlugin, UnidentifiedImageError

from yelp_ray.common.defaults import MAX_STORED_SIDE
from yelp_ray.common.hashing import content_hash
from yelp_ray.store.jpeg.metadata import without_metadata

MAX_PHOTO_BYTES = 128 << 20
MAX_PHOTO_PIXELS = 210_000_000
MAX_KEPT_BYTES = 512 << 10
JPEG_QUALITY = 92
_WHITE_LEVELS = (1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)))

# Not all that Pillow knows: its EPS reader, for one, runs another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"
# What makes a photo upright, for each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = MAX_PHOTO_PIXELS
# Editors leave megabytes of history in a PNG, where Pillow allows one.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY = MAX_PHOTO_BYTES


class UnreadablePhoto(Exception):
    """The message is the reason to record."""


class PassingFailure(UnreadablePhoto):
    """It says nothing about the photo, so the next ingest tries again."""

    def __init__(self, reason: str, pause_s: float | None = None) -> None:
        super().__init__(reason)
        self.pause_s = pause_s
        """If not None, another attempt may follow after at least this long."""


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
            return (_from_jpeg if content.startswith(_JPEG_START) else _from_other)(content)
    except UnidentifiedImageError:
        raise UnreadablePhoto("truncated or damaged" if content.startswith(_JPEG_START) else "not an image") from None
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise UnreadablePhoto(f"more pixels than the limit of {MAX_PHOTO_PIXELS:,}") from None
    except MemoryError:
        raise  # the machine's trouble, not the photo's
    except Exception as error:  # decoders raise many kinds of error on damaged files
        raise UnreadablePhoto(f"truncated or damaged: {error}") from None


def _from_jpeg(content: bytes) -> Photo:
    """Metadata is removed before decoding, so that nothing odd in it can get a sound photo rejected."""
    jpeg = without_metadata(content)
    orientation = 1 if len(jpeg) == len(content) else _jpeg_orientation(content)
    is_whole = jpeg.endswith(_JPEG_END)
    with Image.open(io.BytesIO(jpeg if is_whole else _with_end_marker(jpeg)), formats=["JPEG"]) as image:
        is_small = max(image.size) <= MAX_STORED_SIDE and len(content) <= MAX_KEPT_BYTES
        if not (is_whole and is_small and image.mode == "RGB" and orientation == 1):
            return _convert(image, content, orientation)
        photo = Photo(jpeg, *image.size, content_hash(content))
        _decode_cheaply(image)
        return photo


def _from_other(content: bytes) -> Photo:
    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        image.load()  # which turns a TIFF upright by itself
        orientation = 1
        with suppress(Exception):
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        return _convert(image, content, orientation)


def _jpeg_orientation(content: bytes) -> int:
    with suppress(Exception):
        return Image.open(io.BytesIO(content)).getexif().get(ExifTags.Base.Orientation, 1)
    with suppress(Exception):  # another segment has stopped Pillow, so read this one alone
        (exif := Image.Exif()).load(content[content.index(b"Exif\0\0") :][: 1 << 16])
        return exif.get(ExifTags.Base.Orientation, 1)
    return 1


def _with_end_marker(jpeg: bytes) -> bytes:
    """Some phones leave it out. If the photo is whole, the decoder needs no more, and filler changes no pixel."""
    images = [Image.open(io.BytesIO(jpeg + filler + _JPEG_END)) for filler in (b"", b"\xa5\x5a" * 64)]
    if len({_decode_cheaply(image, "RGB").tobytes() for image in images}) > 1:
        raise OSError("its last pixels are missing")
    return jpeg + _JPEG_END


def _decode_cheaply(image: Image.Image, mode: str = "L") -> Image.Image:
    """At an eighth of its size, which still reads the whole stream."""
    image.draft(mode, (1, 1))
    image.load()
    return image


def _convert(image: Image.Image, content: bytes, orientation: int) -> Photo:
    image.draft(None, (MAX_STORED_SIDE, MAX_STORED_SIDE))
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
    if orientation in _TURNS:  # Pillow's own `exif_transpose` writes the metadata again, and fails on odd entries
        image = image.transpose(_TURNS[orientation])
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
