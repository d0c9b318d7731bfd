"""Finding photos in the `photos` table, and reading them back."""

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.errors import YelpRayError
from yelp_ray.lookup import is_among, positions
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.table import Table, read_file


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
        raise YelpRayError(f"{(found < 0).sum():,} photos are no longer in {table.folder}. Run ingest again.")
    file = np.repeat(np.arange(len(parts)), sizes)[found]
    return pd.DataFrame(
        {
            "photo": photos.array,
            "file": pd.Categorical.from_codes(file, pd.Index([part.name for part in parts])),
            "row": found - np.cumsum([0, *sizes])[file],
        }
    )


def read_jpegs(folder: Location, places: pd.DataFrame) -> list[bytes]:
    """The bytes of the photos that `locate` found, in the order given. Each file is read once."""
    jpegs = [b""] * len(places)
    rows = places["row"].to_numpy()
    for file, wanted in places.groupby("file").indices.items():
        column = read_file(folder / file, ["jpeg"])["jpeg"]
        for position in wanted:
            jpegs[position] = column[rows[position]].as_py()
    return jpegs
