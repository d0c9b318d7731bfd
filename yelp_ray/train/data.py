"""What training needs to know about the labelled businesses, and the ids of runs and models that derive from it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from yelp_ray.business.pooling import draw_rank
from yelp_ray.business.split import Split, split_businesses
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import content_hash, short_id
from yelp_ray.recipes.schema import Deciding, Recipe, Scoring, Training
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate_jpegs
from yelp_ray.store.table import Table

# Raising it would give every recipe a new model.
NAMING_VERSION = 1


@dataclass
class TrainingData:
    """The businesses that have labels and a readable photo."""

    truth: pd.DataFrame
    pairs: pd.DataFrame
    """`business` (a row number of `truth`) and `photo`, sorted."""
    photo_table: Table
    anchors: pd.Index
    """For each business, the id that places it in the split. Businesses that share photos have the same one."""
    _samples: dict[int, "TrainingData"] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, catalog: Catalog) -> "TrainingData":
        pairs, anchors = catalog.labelled_pairs
        if pairs.empty:
            raise InputError("No business in the store has both labels and a photo. Ingest DATA with --labels FILE.")
        rows, business = np.unique(pairs["business"], return_inverse=True)
        pairs = pairs.assign(business=business).reset_index(drop=True)
        return cls(catalog.truth.iloc[rows], pairs, catalog.photo_table, catalog.truth.index[anchors[rows]])

    @property
    def labels(self) -> list[str]:
        return self.truth.columns.to_list()

    def split(self, training: Training) -> Split:
        ids = self.anchors.to_list()
        return split_businesses(ids, training.dev_share, training.holdout_share, training.fold).checked()

    @cached_property
    def photos(self) -> pd.Index:
        return pd.Index(self.pairs["photo"].unique())

    @cached_property
    def groups(self) -> np.ndarray:
        return pd.factorize(self.anchors)[0]

    @cached_property
    def locations(self) -> pd.DataFrame:
        """`pairs`, with the `file`, `offset` and `size` of each photo."""
        return locate_jpegs(self.photo_table, self.pairs["photo"]).assign(business=self.pairs["business"])

    def sample(self, training: Training) -> "TrainingData":
        """The same businesses, with at most `photos_per_business` photos each. Networks are compared on these."""
        if (limit := training.photos_per_business) is None:
            return self
        if limit not in self._samples:
            self._samples[limit] = replace(self, pairs=self.pairs[draw_rank(self.pairs, "sample") < limit])
        return self._samples[limit]

    def trains_network(self, training: Training) -> bool:
        """Whether the recipe has an epoch beyond the probe. If not, only heads are fitted on the frozen backbone."""
        return any(not stage.probe for stage, _ in training.epoch_plan(len(self.truth)))

    def is_too_small_to_fine_tune(self, recipe: Recipe) -> bool:
        """Whether dev is too small to prove that fine-tuning helps. Never true if the user has set `epochs`."""
        is_optional = recipe.keep == "proven" and recipe.has_probe and recipe.epochs is None
        return self.split(recipe).dev.sum() < recipe.min_dev_businesses and is_optional and self.trains_network(recipe)

    def feasible(self, recipe: Recipe) -> Recipe:
        """The recipe, with fine-tuning turned off if dev is too small to prove that it helps."""
        return recipe.model_copy(update={"epochs": 0}) if self.is_too_small_to_fine_tune(recipe) else recipe

    @cached_property
    def digest(self) -> str:
        chains = "".join(self.anchors[self.anchors != self.truth.index])
        return content_hash((self.truth.to_csv() + self.pairs.to_csv(index=False) + chains).encode())

    def run_id(self, run: Training) -> str:
        keys = run.model_dump(mode="json") | {"batch_size": run.base_batch_size}
        if run.weights:
            keys["weights"] = content_hash(read_weights_file(run.weights))
        return short_id(NAMING_VERSION, self.digest, keys)

    def training_id(self, recipe: Recipe) -> str:
        return short_id([self.run_id(run) for run in recipe.training_runs()], recipe.keys_of(Scoring))

    def model_id(self, recipe: Recipe) -> str:
        return short_id(self.training_id(recipe), recipe.keys_of(Deciding))


def read_weights_file(uri: str) -> bytes:
    file = Location.parse(uri)
    if not file.info().is_file:
        raise InputError(f"There is no weights file {file}.")
    return file.read_bytes()
