import io
import struct

import cv2
import numpy as np
import pytest
from helpers import encoded, jpeg, on_its_side, picture, with_location
from PIL import Image, ImageOps, PngImagePlugin

from yelp_ray.common.hashing import content_hash
from yelp_ray.ingest import normalise as photos
from yelp_ray.ingest.normalise import UnreadablePhoto, normalise
from yelp_ray.vision.images import decode, decode_augmented

PICTURE = picture(0)


def distance(content, other):
    first, second = decode([normalise(content).jpeg, normalise(other).jpeg], 64).astype(float)
    return np.abs(first - second).mean()


def test_an_ordinary_jpeg_keeps_its_bytes():
    assert normalise(jpeg(0)) == photos.Photo(jpeg(0), 64, 48, content_hash(jpeg(0)))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}], ids=str)
@pytest.mark.parametrize("size", [(64, 48), (900, 600)])
def test_no_location_is_stored_and_a_small_jpeg_keeps_its_pixels_and_hash(options, size):
    plain = encoded(picture(0, size), **options)
    tagged = with_location(picture(0, size), **options) + b"a phone's clip, from Rome"
    photo = normalise(tagged)
    assert tagged.count(b"Rome") == 4 and photo.jpeg == normalise(plain).jpeg and b"Rome" not in photo.jpeg
    assert size != (64, 48) or (photo.jpeg, photo.photo) == (plain, content_hash(tagged))


@pytest.mark.parametrize(
    ("white", "dtype", "is_colour"),
    [
        (1, "f4", False),
        (255, "f4", False),
        (4095, "u2", False),
        (4095, "u2", True),
        (65535, "u2", True),
        (1023, "i4", False),
    ],
)
def test_a_tiff_of_any_depth_keeps_its_brightness(white, dtype, is_colour):
    image = PICTURE if is_colour else PICTURE.convert("L")
    pixels = (np.asarray(image) / 255 * white).astype(dtype)
    assert distance(cv2.imencode(".tiff", pixels[..., ::-1] if is_colour else pixels)[1].tobytes(), encoded(image)) < 4


@pytest.mark.parametrize(
    "content",
    [
        on_its_side(PICTURE),
        encoded(PICTURE, progressive=True),
        encoded(PICTURE.convert("CMYK")),
        encoded(PICTURE.convert("RGBA"), "PNG"),
        encoded(PICTURE.quantize(), "PNG"),
        encoded(PICTURE, "MPO", save_all=True, append_images=[picture(1)]),
        encoded(picture(0, (8000, 6000))),
        *(encoded(PICTURE, kind) for kind in ("WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP")),
    ],
    ids="rotated progressive cmyk alpha palette multi-picture 48-megapixels webp avif heif gif tiff bmp".split(),  # noqa: SIM905
)
def test_other_kinds_become_the_same_picture(content):
    assert distance(content, jpeg(0)) < 8
    photo = normalise(content)
    assert photo.width * 3 == photo.height * 4 <= 3 * photos.MAX_STORED_SIDE


def test_grey_and_tiny_photos():
    grey = PICTURE.convert("L")
    assert distance(encoded(grey), encoded(grey.convert("RGB"))) < 3
    assert distance(encoded(picture(0, (39, 29)), quality=95), jpeg(0)) < 12


def test_sixteen_bits_are_scaled_and_transparency_is_white():
    grey = PICTURE.convert("L")
    assert distance(encoded(Image.fromarray(np.asarray(grey, np.uint16) * 257), "PNG"), encoded(grey)) < 3
    assert distance(encoded(Image.new("RGBA", (9, 9)), "PNG"), encoded(Image.new("RGB", (9, 9), "white"))) < 1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty file"),
        (b"<html>404</html>", "not an image"),
        (encoded(picture(0, (400, 300)))[:4000], "truncated"),
        (encoded(picture(0, (400, 300)), progressive=True)[:4000], "truncated"),
        (encoded(picture(0, (400, 300)), "PNG")[:4000], "truncated"),
        (jpeg(0).replace(b"\x08\x00\x30\x00\x40", b"\x08\x3f\x00\x3f\x00", 1), "more pixels than the limit"),
    ],
    ids=["empty", "error page", "half", "half progressive", "half png", "huge"],
)
def test_what_is_no_photo_is_rejected_with_its_reason(content, reason):
    with pytest.raises(UnreadablePhoto, match=reason):
        normalise(content)


def test_real_photos_of_every_format(real_data):
    files = {file.name: file.read_bytes() for file in (real_data / "photo-formats").glob("*/*.*")}
    assert decode([normalise(content).jpeg for content in files.values()], 32).std(axis=(1, 2, 3)).min() > 5
    assert distance(files["Landscape_6.jpg"], files["Landscape_1.jpg"]) < 4
    assert distance(files["pil_sample_cmyk.jpg"], files["pil_sample_rgb.jpg"]) < 20


@pytest.mark.parametrize("width", [150, 300, 640])
def test_shrinking_a_lot_averages_fine_stripes(width):
    stripes = Image.fromarray(np.tile(np.array([0, 255], np.uint8), (width, width // 2))).convert("RGB")
    assert decode([encoded(stripes, quality=95)], 32).std() < 10


@pytest.mark.parametrize("width", [50, 150, 300, 640])
def test_decoding_gives_rgb_at_every_scale(width):
    red = decode([encoded(Image.new("RGB", (width, 29), "red"))], 32)
    assert red.shape == (1, 32, 32, 3)
    assert red[0, 0, 0] == pytest.approx([255, 0, 0], abs=3)


def test_augmentation_crops_anywhere_and_mirrors_half():
    ramp = Image.fromarray(np.tile(np.arange(256, dtype=np.uint8), (256, 1))).convert("RGB")
    rows = decode_augmented([encoded(ramp, quality=98)] * 200, 224, np.random.default_rng(0))[:, 0, :, 0].astype(int)
    assert np.ptp(rows, axis=1) == pytest.approx(223, abs=3)
    assert rows.min(axis=1).min() <= 1 and rows.min(axis=1).max() >= 31
    assert 70 < (rows[:, 0] > rows[:, -1]).sum() < 130


@pytest.mark.parametrize(
    "entry",
    [
        (37380, 10, 1, struct.pack("<ii", -1, 0)),
        (282, 5, 1, bytes(8)),
        (282, 10, 1, struct.pack("<ii", -1, 0)),
        (282, 2, 8, b"72 dpi\0\0"),
    ],
    ids=["minus one over zero", "zero over zero", "signed resolution", "resolution as text"],
)
def test_an_odd_exif_entry_gets_no_photo_rejected_or_left_on_its_side(entry):
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHII", *entry[:3], 38)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4) + entry[3]
    assert distance(encoded(PICTURE.transpose(Image.Transpose.ROTATE_90), exif=exif), jpeg(0)) < 8


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
def test_each_format_is_turned_upright_once(kind, orientation):
    (exif := Image.Exif())[274] = orientation
    content = encoded(PICTURE, kind, exif=exif.tobytes())
    assert distance(content, encoded(ImageOps.exif_transpose(Image.open(io.BytesIO(content))), "BMP")) < 3


def test_a_png_with_megabytes_of_history_is_a_photo():
    (history := PngImagePlugin.PngInfo()).add_text("XML:com.adobe.xmp", "edit " * 1_000_000, zip=True)
    assert distance(encoded(PICTURE, "PNG", pnginfo=history), jpeg(0)) < 8


@pytest.mark.parametrize("size", [(600, 200), (2000, 500)])
@pytest.mark.parametrize("seed", range(4))
def test_a_trailer_in_place_of_the_end_marker_is_no_damage_but_hides_none(size, seed):
    content, trailer = encoded(picture(0, size)), b"Panorama_Info" + np.random.default_rng(seed).bytes(50_000)
    assert distance(content[:-2] + trailer, content) < 3 and b"Panorama" not in normalise(content[:-2] + trailer).jpeg
    with pytest.raises(UnreadablePhoto, match="truncated"):
        normalise(content[: len(content) // 2] + trailer)
