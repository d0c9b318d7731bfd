"""What training needs to know about the labelled businesses, and the names that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from yelp_ray.business.split import Split, split_businesses
from yelp_ray.errors import InputError
from yelp_ray.hashing import content_hash, short_id
from yelp_ray.recipes.schema import Deciding, Recipe, Scoring, Training
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.models import FORMAT_VERSION
from yelp_ray.store.photos import locate
from yelp_ray.store.table import Table


@dataclass
class TrainingData:
    """The businesses that have labels and a readable photo."""

    truth: pd.DataFrame
    pairs: pd.DataFrame
    """`business` (a row number of `truth`) and `photo`, sorted."""
    photo_table: Table

    @classmethod
    def of(cls, catalog: Catalog) -> "TrainingData":
        pairs = catalog.pairs[catalog.labelled[catalog.pairs["business"]]].sort_values(["business", "photo"])
        if pairs.empty:
            raise InputError("No business in the store has both labels and a photo. Ingest DATA with --labels FILE.")
        rows, business = np.unique(pairs["business"], return_inverse=True)
        return cls(
            catalog.truth.iloc[rows], pairs.assign(business=business).reset_index(drop=True), catalog.photo_table
        )

    @property
    def labels(self) -> list[str]:
        return self.truth.columns.to_list()

    def split(self, training: Training) -> Split:
        ids = self.truth.index.to_list()
        return split_businesses(ids, training.dev_share, training.holdout_share, training.fold).checked()

    def places(self) -> pd.DataFrame:
        """`pairs`, with the `file` and `row` of each photo."""
        return locate(self.photo_table, self.pairs["photo"]).assign(business=self.pairs["business"])

    @cached_property
    def digest(self) -> str:
        return content_hash((self.truth.to_csv() + self.pairs.to_csv(index=False)).encode())

    def member_id(self, member: Training) -> str:
        keys = member.model_dump(mode="json")
        if member.weights:
            keys["weights"] = content_hash(read_weights_file(member.weights))
        return short_id(FORMAT_VERSION, self.digest, keys)

    def network_id(self, recipe: Recipe) -> str:
        return short_id([self.member_id(member) for member in recipe.members()], recipe.keys_of(Scoring))

    def model_id(self, recipe: Recipe) -> str:
        return short_id(self.network_id(recipe), recipe.keys_of(Deciding))


def read_weights_file(uri: str) -> bytes:
    file = Location.parse(uri)
    if not file.info().is_file:
        raise InputError(f"There is no weights file {file}.")
    return file.read_bytes()
