"""What every kind of source boils down to."""

import time
from dataclasses import dataclass

import pandas as pd
from pyarrow import fs

from yelp_ray.lookup import is_among
from yelp_ray.store.location import Location

YELP_LABELS = (
    "good_for_lunch",
    "good_for_dinner",
    "takes_reservations",
    "outdoor_seating",
    "restaurant_is_expensive",
    "has_alcohol",
    "has_table_service",
    "ambience_is_classy",
    "good_for_kids",
)
PHOTO_SUFFIXES = ("jpg", "jpeg", "png", "webp", "avif", "heic", "heif", "gif", "tif", "tiff", "bmp")

MISSING = "missing"
# S3 keeps modification times to the second.
CLOCK_STEP_NS = 1_000_000_000


@dataclass
class Source:
    root: Location
    truth: pd.DataFrame
    """A row for each business and a column for each label: 1, 0, or NaN for unknown."""
    links: pd.DataFrame
    """`business_id`, `photo_id`, and the `file` that holds the photo."""
    files: pd.DataFrame
    """`file`, `photo_id`, `stamp` (or MISSING), and the `archive` that it is in (or "")."""

    @property
    def labelled(self) -> pd.Index:
        return self.truth.index[self.truth.notna().any(axis=1)]

    @property
    def labelled_links(self) -> pd.DataFrame:
        return self.links[is_among(self.links["business_id"], self.labelled)]


def stamp_of(file: fs.FileInfo) -> str:
    """Text that changes when the file does."""
    now = time.time_ns()
    # A file written just now can be written again without a new time, so its stamp must not match later.
    unsettled = f" {now}" if abs(now - file.mtime_ns) < CLOCK_STEP_NS else ""
    return f"{file.size} {file.mtime_ns}{unsettled}"


def photo_id_of(path: str) -> str | None:
    """The id in a photo's file name. None for other files, such as the `._` twins that macOS leaves."""
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return stem if suffix.lower() in PHOTO_SUFFIXES and stem and not stem.startswith("._") else None
