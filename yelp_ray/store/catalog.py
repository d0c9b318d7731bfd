"""The ingested businesses and their photos, as of one finished ingest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.table import Table


@dataclass
class Catalog:
    """Ingest commits `businesses` last, with the versions of the tables that go with it.

    Opening the others at those versions hides the work of an ingest that has not finished.
    """

    businesses: Table
    links: Table
    files: Table
    rejects: Table
    photo_table: Table
    """Opened now, so that a long job keeps its photos when `gc` drops them from later versions."""

    @classmethod
    def open(cls, root: Location) -> "Catalog":
        businesses = Table(root / "businesses", schemas.BUSINESSES)
        return cls(
            businesses,
            links=Table(root / "links", schemas.LINKS, businesses.marker("links")),
            files=Table(root / "files", schemas.FILES, businesses.marker("files")),
            rejects=Table(root / "rejects", schemas.REJECTS, businesses.marker("rejects")),
            photo_table=Table(root / "photos", schemas.PHOTOS),
        )

    def is_settled(self, photos: Table) -> bool:
        """False between the first commit of an ingest and its last, when it may link any stored photo."""
        return photos.writes == self.businesses.marker("photos")

    @cached_property
    def truth(self) -> pd.DataFrame:
        """A row for each business and a column for each label: 1, 0, or NaN for unknown."""
        rows = self.businesses.read()
        labels = [dict(pairs or ()) for pairs in rows["labels"].to_pylist()]
        return pd.DataFrame(labels, index=pd.Index(rows["business_id"].to_pandas()), dtype=np.float32)

    @property
    def labelled(self) -> np.ndarray:
        return self.truth.notna().to_numpy().any(axis=1)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each distinct readable `photo` of each `business` (a row number of `truth`), once."""
        links = self.links.read(["business_id", "photo"]).drop_null().to_pandas().drop_duplicates()
        business = self.truth.index.get_indexer(links["business_id"])
        return pd.DataFrame({"business": business, "photo": links["photo"].array})

    @cached_property
    def photos(self) -> pd.Index:
        return pd.Index(self.pairs["photo"].unique())


def businesses_table(truth: pd.DataFrame) -> pa.Table:
    """The stored form of `Catalog.truth`."""
    labels = [
        None
        if np.isnan(row).all()
        else [(name, None if np.isnan(value) else bool(value)) for name, value in zip(truth, row, strict=True)]
        for row in truth.to_numpy(np.float32)
    ]
    return pa.table({"business_id": truth.index.to_list(), "labels": labels}, schema=schemas.BUSINESSES)
