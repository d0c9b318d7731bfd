"""Listing a folder of photos so that every entry is accounted for: as a photo, a reject, or ignored by a rule."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.sources.photo_files import DANGLING, NOT_UTF8, photo_id_of, stamp_from
from yelp_ray.store.location import Location

# What operating systems, file managers and network drives leave behind: thumbnails, bins and resource forks.
_SYSTEM_NAME = re.compile(
    r"\.|(?:__MACOSX|@eaDir|[@#]recycle|#snapshot|\$RECYCLE\.BIN|RECYCLER|lost\+found|System Volume Information"
    r"|Thumbs\.db|desktop\.ini)$",
    re.IGNORECASE,
)
HIDDEN, NO_PHOTO, LOOP = "hidden, or the system's", "not named as a photo", "a link that leads back"


def is_hidden(name: str) -> bool:
    return bool(_SYSTEM_NAME.match(name))


@dataclass
class Listing:
    """Paths start at the folder that was listed."""

    photos: list[tuple[str, str]] = field(default_factory=list)
    """A path, and its stamp or else the reason why it cannot be read."""
    ignored: dict[str, str] = field(default_factory=dict)
    """The rule for each file, or for each folder that was not entered."""
    folders: set[str] = field(default_factory=set)
    """At the top level."""

    def add_file(self, path: str, size: int, mtime_ns: int) -> None:
        if photo_id_of(path):
            self.photos.append((path, stamp_from(size, mtime_ns)))
        else:
            self.ignored[path] = NO_PHOTO

    def files(self, root: Location) -> pd.DataFrame:
        """The `path`, `stamp`, `photo_id` and `file` of each photo."""
        rows = pd.DataFrame(self.photos, columns=["path", "stamp"], dtype="str")
        ids = pd.Series([photo_id_of(path) or path.rpartition("/")[2] for path, _ in self.photos], dtype="str")
        return rows.assign(photo_id=ids, file=f"{root}/" + rows["path"])


def list_folder(root: Location) -> Listing:
    listing = Listing()
    if root.is_local:
        _walk(root.path, "", listing, {os.path.realpath(root.path)}, set())
        return listing
    for entry in root.entries(recursive=True):
        names = entry.path.removeprefix(f"{root.path}/").split("/")
        if (depth := next((n for n, name in enumerate(names) if is_hidden(name)), None)) is not None:
            listing.ignored["/".join(names[: depth + 1])] = HIDDEN
        elif entry.is_file:
            listing.add_file("/".join(names), entry.size, entry.mtime_ns)
        elif len(names) == 1:
            listing.folders.add(names[0])
    return listing


def _walk(folder: str, prefix: str, listing: Listing, above: set[str], followed: set[str]) -> None:
    """Arrow's own listing drops broken links and names that are not UTF-8, and follows links in circles.

    `above` has the real paths of the folders that led here, and `followed` those of this business's links.
    """
    for entry in _entries(folder):
        name = os.fsencode(entry.name).decode(errors="backslashreplace")
        path = prefix + name
        if is_hidden(name):
            listing.ignored[path] = HIDDEN
        elif entry.is_symlink() and not Path(entry).exists():
            listing.photos.append((path, DANGLING))
        elif not entry.is_dir():
            if not entry.is_file():
                listing.ignored[path] = NO_PHOTO
            elif photo_id_of(path) and _has_undecodable_bytes(entry.path):
                listing.photos.append((path, NOT_UTF8))
            else:
                listing.add_file(path, (stat := entry.stat()).st_size, stat.st_mtime_ns)
        else:
            real = os.path.realpath(entry)
            if entry.is_symlink() and (real in followed or any(Path(one).is_relative_to(real) for one in above)):
                listing.ignored[path] = LOOP
                continue
            if not prefix:
                listing.folders.add(name)
            elif entry.is_symlink():
                followed.add(real)
            _walk(entry.path, f"{path}/", listing, above | {real}, followed if prefix else set())


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return iter(sorted(entries, key=lambda entry: entry.name))
    except PermissionError:
        raise InputError(f"{folder} cannot be listed: permission denied. Allow it, or move it out of DATA.") from None


def _has_undecodable_bytes(path: str) -> bool:
    return not path.isascii() and any("\udc80" <= character <= "\udcff" for character in path)
