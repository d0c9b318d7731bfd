"""Refusing a source that looks like an accident: an unfinished upload, the wrong folder, or unreadable photos."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.sources.source import Source
from yelp_ray.store.catalog import Catalog

MAX_LOST_SHARE = 0.2
# Among a handful of labelled or unlabelled businesses, losing one or two is ordinary.
MIN_LOST_OF_A_KIND = 3


@dataclass
class Baseline:
    """What the store held before this ingest."""

    businesses: pd.Index
    labelled: pd.Index
    links: pa.Table
    files: int

    @classmethod
    def of(cls, catalog: Catalog) -> "Baseline":
        ids, links = catalog.truth.index, catalog.links.read(["business_id", "photo"])
        return cls(ids, ids[catalog.labelled], links, catalog.files.count() + catalog.rejects.count())

    def check_listing(self, source: Source) -> None:
        """Before any photo is read."""
        is_labelled = is_among(self.links["business_id"], self.labelled)
        _check_count(source, "photo links", len(self.links), len(source.links))
        _check_count(source, "photo files", self.files, len(source.files))
        self._check_lost(
            source,
            "businesses",
            ~is_among(self.businesses, source.truth.index),
            is_among(self.businesses, self.labelled),
        )
        if (lost := (~is_among(self.labelled, source.labelled)).sum()) > MAX_LOST_SHARE * len(self.labelled):
            raise InputError(
                f"{source.root} has no labels for {lost:,} of the store's {len(self.labelled):,} labelled "
                "businesses. Nothing was changed. Name the table of labels with --labels FILE. "
                "To drop those labels from the store, pass --allow-shrink."
            )
        _check_count(source, "links of labelled businesses", is_labelled.sum(), len(source.labelled_links))

    def check_photos(self, source: Source, links: pa.Table) -> None:
        """Once they are read. Another source may have the same ids, but not the same photos."""
        keys, old = ["business_id", "photo"], self.links.drop_null()
        lost = old.append_column("row", pa.array(np.arange(len(old)))).join(
            links.select(keys), keys, join_type="left anti"
        )
        is_lost = np.isin(np.arange(len(old)), lost["row"])
        self._check_lost(source, "photos of businesses", is_lost, is_among(old["business_id"], self.labelled))

    def _check_lost(self, source: Source, what: str, is_lost: np.ndarray, is_labelled: np.ndarray) -> None:
        labelled, unlabelled = (what.replace("businesses", f"{kind} businesses") for kind in ("labelled", "unlabelled"))
        for name, lost, fewest in (
            (what, is_lost, 1),
            (labelled, is_lost[is_labelled], MIN_LOST_OF_A_KIND),
            (unlabelled, is_lost[~is_labelled], MIN_LOST_OF_A_KIND),
        ):
            if lost.sum() > MAX_LOST_SHARE * len(lost) and lost.sum() >= min(fewest, len(lost)):
                raise InputError(
                    f"{source.root} lacks {lost.sum():,} of the store's {len(lost):,} {name}, as if it were another "
                    "source or an unfinished upload. Nothing was changed. If this is meant, pass --allow-shrink."
                )


def _check_count(source: Source, what: str, before: int, now: int) -> None:
    if now < (1 - MAX_LOST_SHARE) * before:
        raise InputError(
            f"{source.root} has {now:,} {what} where the store has {before:,}, as if an upload were unfinished. "
            "Nothing was changed. If this is meant, pass --allow-shrink."
        )


def check_rejects(files: pd.DataFrame, max_share: float) -> None:
    rejects = files.dropna(subset="reason")
    if len(rejects) > max_share * len(files):
        first = rejects.iloc[0]
        raise InputError(
            f"{len(rejects):,} of {len(files):,} photos cannot be read, which is more than {max_share:.0%}, so "
            f"nothing was committed. The first is {first['file']} ({first['reason']}). "
            "Repair the source, or raise --max-rejected-share."
        )
