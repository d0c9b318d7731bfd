"""Photo files and the photos in archives: naming them, reading them, and telling when one has changed."""

import time
import unicodedata
import zlib
from collections.abc import Iterable, Iterator

from pyarrow import fs

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.normalise import MAX_PHOTO_BYTES, PassingFailure, check_size
from yelp_ray.ingest.parsing.archives import read_members
from yelp_ray.store.location import Location

_JPEG_SUFFIXES = ("jpg", "jpeg", "jpe", "jfif", "mpo")
PHOTO_SUFFIXES = {*_JPEG_SUFFIXES, "png", "webp", "avif", "heic", "heif", "hif", "gif", "tif", "tiff", "bmp"}

# In place of a stamp: why a file cannot be read.
MISSING, DANGLING = "missing", "a link to something that is missing"
NOT_UTF8, BAD_ADDRESS = "its name is not UTF-8, so rename it", "neither a path, an s3:// URI nor a web address"
UNREADABLE = [MISSING, DANGLING, NOT_UTF8, BAD_ADDRESS]
# The stamp of a web address. It never changes, so the photo is fetched once. It starts with a typical size.
ON_THE_WEB = "50000 web"
# S3 keeps modification times to the second.
CLOCK_STEP_NS = 1_000_000_000


def stamp_of(file: fs.FileInfo) -> str:
    return stamp_from(file.size, file.mtime_ns)


def stamp_from(size: int, mtime_ns: int) -> str:
    """Text that changes when the file does."""
    now = time.time_ns()
    # A file written just now can be written again without a new time, so its stamp must not match later.
    unsettled = f" {now}" if abs(now - mtime_ns) < CLOCK_STEP_NS else ""
    return f"{size} {mtime_ns}{unsettled}"


def is_unchanged(file: fs.FileInfo, stamp: str) -> bool:
    return stamp.split()[:2] == [str(file.size), str(file.mtime_ns)]


def changed_while_read(file: object) -> InputError:
    return InputError(f"{file} changed while it was being read, so nothing was committed. Run again once it is whole.")


def size_in(stamp: str) -> int:
    return int(stamp.partition(" ")[0])


def photo_id_of(path: str) -> str | None:
    """The id in a photo's file name. None for other files, such as the `._` twins that macOS leaves."""
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    is_photo = suffix.lower() in PHOTO_SUFFIXES and stem and not stem.startswith("._")
    return unicodedata.normalize("NFC", stem) if is_photo else None  # file systems differ in how they spell accents


def read_photo_file(file: Location) -> bytes:
    try:
        with file.filesystem.open_input_file(file.path) as stream:
            check_size(stream.size())
            return stream.read()
    except FileNotFoundError:
        raise PassingFailure(MISSING) from None
    except PermissionError:
        raise PassingFailure("permission denied") from None
    except OSError as error:  # Arrow has no type for these answers of a bucket
        for sign, reason in {
            "ACCESS_DENIED": "permission denied",
            "not valid for the object's": "archived, so restore it",
        }.items():
            if sign in str(error):
                raise PassingFailure(reason) from None
        raise


def photos_in_archive(archive: Location, wanted: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    keys = {unicodedata.normalize("NFC", key): key for key in wanted}
    seen: dict[str, int] = {}
    for name, content in read_members(archive, lambda name: photo_id_of(name) in keys, MAX_PHOTO_BYTES + 1):
        photo_id, checksum = str(photo_id_of(name)), zlib.crc32(content)
        if photo_id not in seen:
            yield keys[photo_id], content
        if seen.setdefault(photo_id, checksum) != checksum:
            raise InputError(f"{archive} holds two different photos with the id of {name}. Remove or rename one.")
