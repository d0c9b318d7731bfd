"""Finding photo files in folders and archives, and telling when one has changed."""

import time
import zlib
from collections.abc import Container, Iterator

import pandas as pd
from pyarrow import fs

from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.normalise import MAX_PHOTO_BYTES, check_size
from yelp_ray.ingest.parsing.archives import read_members
from yelp_ray.store.location import Location

_JPEG_SUFFIXES = ("jpg", "jpeg", "jpe", "jfif", "mpo")
PHOTO_SUFFIXES = {*_JPEG_SUFFIXES, "png", "webp", "avif", "heic", "heif", "hif", "gif", "tif", "tiff", "bmp"}

# What file managers and network drives leave behind: thumbnails, bins and resource forks.
HIDDEN = r"(?:^|/)(?:\.|(?:__MACOSX|@eaDir)(?:/|$))"

MISSING = "missing"
# S3 keeps modification times to the second.
CLOCK_STEP_NS = 1_000_000_000


def stamp_of(file: fs.FileInfo) -> str:
    """Text that changes when the file does."""
    now = time.time_ns()
    # A file written just now can be written again without a new time, so its stamp must not match later.
    unsettled = f" {now}" if abs(now - file.mtime_ns) < CLOCK_STEP_NS else ""
    return f"{file.size} {file.mtime_ns}{unsettled}"


def is_unchanged(file: fs.FileInfo, stamp: str) -> bool:
    return stamp.split()[:2] == [str(file.size), str(file.mtime_ns)]


def changed_while_read(file: object) -> InputError:
    return InputError(f"{file} changed while it was being read, so nothing was committed. Run again once it is whole.")


def size_in(stamp: str) -> int:
    return int(stamp.partition(" ")[0])


def photo_id_of(path: str) -> str | None:
    """The id in a photo's file name. None for other files, such as the `._` twins that macOS leaves."""
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return stem if suffix.lower() in PHOTO_SUFFIXES and stem and not stem.startswith("._") else None


def list_photos(folder: Location) -> pd.DataFrame:
    """The photos under a folder, other than hidden ones."""
    photos = photos_among(folder.entries(recursive=True), folder)
    return photos[~photos["file"].str.removeprefix(f"{folder}/").str.contains(HIDDEN)]


def photos_among(entries: list[fs.FileInfo], folder: Location) -> pd.DataFrame:
    """The `photo_id`, `file` and `stamp` of each of a folder's entries that is a photo."""
    scheme = folder.scheme
    rows = [
        (photo_id, scheme + entry.path, stamp_of(entry))
        for entry in entries
        if (photo_id := photo_id_of(entry.path)) and entry.is_file
    ]
    return pd.DataFrame(rows, columns=["photo_id", "file", "stamp"], dtype="str")


def attach_files(links: pd.DataFrame, photos: Location) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Match the linked ids with a folder's or an archive's files. An id is only looked up, never opened as a path."""
    files = pd.DataFrame({"photo_id": links["photo_id"].unique()})
    expected = f"{photos}/" + files["photo_id"]
    if (info := photos.info()).is_file:
        files = files.assign(file=expected, stamp=stamp_of(info), archive=str(photos))
    else:
        found = list_photos(photos)
        found = found[is_among(found["photo_id"], files["photo_id"])]
        if len(clashes := found[found["photo_id"].duplicated(keep=False)]):
            first, second = clashes.sort_values(["photo_id", "file"])["file"].head(2)
            raise InputError(f"{first} and {second} have the same photo id. Remove or rename one.")
        files = files.merge(found, on="photo_id", how="left")
        # The mark keeps the missing id `1.jpg` apart from the file of the id `1`.
        files = files.assign(
            file=files["file"].fillna(expected + ".*"), stamp=files["stamp"].fillna(MISSING), archive=""
        )
    return links.drop_duplicates().merge(files[["photo_id", "file"]], on="photo_id"), files


def read_photo_file(file: Location) -> bytes:
    with file.filesystem.open_input_file(file.path) as stream:
        check_size(stream.size())
        return stream.read()


def photos_in_archive(archive: Location, wanted: Container[str]) -> Iterator[tuple[str, bytes]]:
    seen: dict[str, int] = {}
    for name, content in read_members(archive, lambda name: photo_id_of(name) in wanted, MAX_PHOTO_BYTES + 1):
        photo_id, checksum = str(photo_id_of(name)), zlib.crc32(content)
        if photo_id not in seen:
            yield photo_id, content
        if seen.setdefault(photo_id, checksum) != checksum:
            raise InputError(f"{archive} holds two different photos with the id of {name}. Remove or rename one.")
