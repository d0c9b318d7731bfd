"""Finding photos in the `photos` table, and reading them back."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from yelp_ray.common.errors import MissingPhotosError
from yelp_ray.common.lookup import is_among, positions
from yelp_ray.common.threads import map_ahead
from yelp_ray.store import schemas
from yelp_ray.store.damage import reading
from yelp_ray.store.jpeg import byte_index
from yelp_ray.store.location import Location
from yelp_ray.store.table import READ_THREADS, Table, open_file

# Enough, at a bucket's 30 ms for each, to keep one core decoding.
BUCKET_REQUESTS_AT_ONCE = 32


def photo_table(root: Location) -> Table:
    return Table(root / "photos", schemas.PHOTOS)


def absent_from(table: Table, photos: pd.Index) -> pd.Index:
    """Those of `photos` that have no row in this table of photos or of scores."""
    return photos[~is_among(photos, table.read(["photo"])["photo"])]


def locate(table: Table, photos: pd.Index | pd.Series) -> pd.DataFrame:
    """The `file` and `row` that hold each `photo`, in the order given."""
    parts = table.read_each(["photo"])
    sizes = [file.rows for file in parts]
    found = positions(photos, pa.chunked_array([part["photo"] for part in parts.values()], pa.string()))
    if (found < 0).any():
        raise MissingPhotosError(photos[found < 0].nunique(), str(table.folder))
    file = np.repeat(np.arange(len(parts)), sizes)[found]
    return pd.DataFrame(
        {
            "photo": photos.array,
            "file": pd.Categorical.from_codes(file, pd.Index([part.name for part in parts])),
            "row": found - np.cumsum([0, *sizes])[file],
        }
    )


def locate_jpegs(table: Table, photos: pd.Index | pd.Series) -> pd.DataFrame:
    """The `file` that holds each `photo`, and the `offset` and `size` of its bytes there."""
    locations = locate(table, photos)
    ranges, rows = np.empty((len(locations), 2), np.int64), locations.pop("row").to_numpy()
    by_file = locations.groupby("file").indices
    indexes = map_ahead(lambda file: _byte_ranges(table.folder / file), by_file, READ_THREADS)
    for wanted, index in zip(by_file.values(), indexes, strict=True):
        ranges[wanted] = index[rows[wanted]]
    return locations.assign(offset=ranges[:, 0], size=ranges[:, 1])


def stored_byte_ranges(file: Location) -> np.ndarray | None:
    with open_file(file) as parquet:
        return byte_index.from_metadata(parquet.metadata.metadata)


def _byte_ranges(file: Location) -> np.ndarray:
    if (ranges := stored_byte_ranges(file)) is not None:
        return ranges
    content = file.read_bytes()  # a file of format 1 has no index
    return byte_index.find_ranges(content, pq.ParquetFile(pa.BufferReader(content)).read(["jpeg"])["jpeg"])


def read_jpegs(folder: Location, locations: pd.DataFrame, max_skipped_bytes: int = 4) -> list[memoryview]:
    """The bytes of the photos that `locate_jpegs` found, in the order given.

    Photos of one file are read in one request if no more than `max_skipped_bytes` lie between them.
    """
    jpegs = [memoryview(b"")] * len(locations)
    starts = locations["offset"].to_numpy()
    ends = starts + locations["size"].to_numpy()

    def read_from(file: str, wanted: np.ndarray) -> None:
        wanted = wanted[np.argsort(starts[wanted])]
        gaps = starts[wanted[1:]] - ends[wanted[:-1]]
        with reading(folder / file), (folder / file).open_start(int(ends[wanted[-1]])) as stream:
            for run in np.split(wanted, 1 + np.flatnonzero(gaps > max_skipped_bytes)):
                first, last = starts[run[0]], ends[run[-1]]
                content = memoryview(stream.read_at(last - first, first))
                for position in run:
                    jpegs[position] = content[starts[position] - first : ends[position] - first]

    by_file = locations.groupby("file").indices
    with ThreadPoolExecutor(BUCKET_REQUESTS_AT_ONCE) as threads:
        list((map if folder.is_local else threads.map)(read_from, by_file, by_file.values()))
    return jpegs
