"""The ingested businesses and their photos, as of one finished ingest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import positions
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.photos import photo_table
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
    photo_budget: int | None = None

    @classmethod
    def open(cls, root: Location) -> "Catalog":
        businesses = Table(root / "businesses", schemas.BUSINESSES)
        return cls(
            businesses,
            links=Table(root / "links", schemas.LINKS, businesses.marker("links")),
            files=Table(root / "files", schemas.FILES, businesses.marker("files")),
            rejects=Table(root / "rejects", schemas.REJECTS, businesses.marker("rejects")),
            photo_table=photo_table(root),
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
    def is_synthetic(self) -> bool:
        return bool(self.businesses.marker("synthetic"))

    @property
    def labelled(self) -> np.ndarray:
        return has_labels(self.truth)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Each distinct readable `photo` of each `business` (a row number of `truth`), once."""
        links = self.links.read(["business_id", "photo"]).drop_null()
        pairs = {"business": positions(links["business_id"], self.truth.index), "photo": links["photo"].to_pandas()}
        return pd.DataFrame(pairs).drop_duplicates(ignore_index=True)

    @cached_property
    def photos(self) -> pd.Index:
        return pd.Index(self.pairs["photo"].unique())

    def within(self, photo_budget: int | None) -> "Catalog":
        """A view in which each business has at most this many photos.

        They are those with the lowest hashes, so businesses that share photos choose the same ones, night after night.
        """
        if photo_budget is None:
            return self
        if photo_budget < 1:
            raise InputError("--photo-budget must be at least 1.")
        view = replace(self, photo_budget=photo_budget)
        view.truth, view.pairs = self.truth, self.pairs.sort_values("photo").groupby("business").head(photo_budget)
        return view


def has_labels(truth: pd.DataFrame) -> np.ndarray:
    """A business is labelled if any of its answers is known."""
    return truth.notna().to_numpy().any(axis=1)


def businesses_table(truth: pd.DataFrame) -> pa.Table:
    """The stored form of `Catalog.truth`."""
    values, names = truth.to_numpy(np.float32), truth.columns.to_list()
    cells = np.where(np.isnan(values), np.array(None), values == 1).tolist()
    known = ~np.isnan(values).all(axis=1)
    labels = [
        list(zip(names, row, strict=True)) if any_known else None for row, any_known in zip(cells, known, strict=True)
    ]
    return pa.table({"business_id": truth.index.to_list(), "labels": labels}, schema=schemas.BUSINESSES)
