"""The ingested businesses and their photos, as of one finished ingest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.business.chains import find_chains
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among, positions
from yelp_ray.store import schemas
from yelp_ray.store.damage import damaged
from yelp_ray.store.location import Location
from yelp_ray.store.photos import photo_table
from yelp_ray.store.table import Table

PINNED = {
    "files": schemas.FILES,
    "rejects": schemas.REJECTS,
    "links": schemas.LINKS,
    "labelled_since": schemas.LABELLED_SINCE,
}


@dataclass
class Catalog:
    """Ingest commits `businesses` last, with the versions of the tables that go with it.

    Opening the others at those versions hides the work of an ingest that has not finished.
    """

    businesses: Table
    pinned: dict[str, Table]
    photo_table: Table
    """Opened now, so that a long job keeps its photos when `gc` drops them from later versions."""
    photo_budget: int | None = None
    whole: "Catalog | None" = None
    """The catalog that a view within a photo budget was made from."""

    @classmethod
    def open(cls, root: Location) -> "Catalog":
        businesses = Table(root / "businesses", schemas.BUSINESSES)
        pinned = {name: Table(root / name, schema, businesses.marker(name)) for name, schema in PINNED.items()}
        for name, table in {"businesses": businesses, **pinned}.items():
            # Each ingest replaces these tables with one file.
            if table.writes < businesses.marker(f"{name}_writes") or len(table.files()) > 1:
                raise damaged(table.folder, "has lost a part of its Delta log")
        return cls(businesses, pinned, photo_table(root))

    @property
    def links(self) -> Table:
        return self.pinned["links"]

    @property
    def files(self) -> Table:
        return self.pinned["files"]

    @property
    def rejects(self) -> Table:
        return self.pinned["rejects"]

    def check(self) -> None:
        for table in (self.businesses, *self.pinned.values()):
            table.check_files()

    def holds(self, name: str, rows: pa.Table) -> bool:
        """Whether that table has just these rows, both for the stages and for outside readers of its latest version."""
        table = self.pinned.get(name, self.businesses)
        return Table(table.folder, table.schema).version == table.version and rows.equals(table.read())

    def is_settled(self, photos: Table) -> bool:
        """False between the first commit of an ingest and its last, when it may link any stored photo."""
        return photos.writes == self.businesses.marker("photos")

    @cached_property
    def truth(self) -> pd.DataFrame:
        """A row for each business and a column for each label: 1, 0, or NaN for unknown."""
        rows = self.businesses.read()
        labels = [dict(pairs or ()) for pairs in rows["labels"].to_pylist()]
        return pd.DataFrame(labels, index=pd.Index(rows["business_id"].to_pandas()), dtype=np.float32)

    def row_of(self, business_id: str) -> int:
        if business_id not in self.truth.index:
            raise InputError(f"The store has no business {business_id!r}. Ids are text, so 04944 is not 4944.")
        return self.truth.index.get_loc(business_id)

    def with_ids(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Some of `pairs`, with the user's `business_id` and `photo_id`."""
        links = self.links.read()
        ids = links.filter(is_among(links["photo"], pairs["photo"])).to_pandas()
        pairs = pairs.assign(business_id=self.truth.index[pairs["business"]])
        return pairs.merge(ids.drop_duplicates(["business_id", "photo"]), how="left")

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

    @cached_property
    def labelled_since(self) -> pd.Series:
        """For each business, a number that is larger if it got its labels in a later ingest."""
        rows = self.pinned["labelled_since"].read().to_pandas()
        return rows.set_index("business_id")["ingest"].reindex(self.truth.index, fill_value=0)

    @cached_property
    def labelled_pairs(self) -> tuple[pd.DataFrame, np.ndarray]:
        """The pairs that a model learns from and is measured on, and each business's anchor (see `find_chains`)."""
        if self.whole:
            pairs, anchors = self.whole.labelled_pairs
            return pairs[pairs.index.isin(self.pairs.index)], anchors
        pairs = self.pairs[self.labelled[self.pairs["business"]]].sort_values(["business", "photo"])
        chains = find_chains(pairs, self.truth.index, self.labelled_since.to_numpy())
        return pairs[chains.kept_pairs], chains.anchors

    @property
    def groups(self) -> np.ndarray:
        """A number for each business, which the labelled branches of a chain have in common."""
        return self.labelled_pairs[1]

    def within(self, photo_budget: int | None) -> "Catalog":
        """A view in which each business has at most this many photos.

        They are those with the lowest hashes, so businesses that share photos choose the same ones, night after night.
        """
        if not photo_budget:
            return self
        view = replace(self, photo_budget=photo_budget, whole=self)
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
